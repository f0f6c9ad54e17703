#!/bin/sh
# eight_bits.sh PROGRAM: records, tunes and runs the program of eight_bits.cpp, in the current folder and with a new store.
# It fails unless cuBLASLt was raced, and our kernels take all calls but those with an alpha and give the same answers.
set -eu
export KERNSMITH_STORE="$PWD/eight_bits.db"
kernsmith record -o calls.csv -- "$1" >theirs.txt
kernsmith tune calls.csv --evaluations 1 --budget 10m
for flag in --explain --always; do
    kernsmith run $flag -- "$1" >ours.txt 2>fates.txt
    cat fates.txt
    diff theirs.txt ours.txt
    if grep -q 'another library' fates.txt; then exit 1; fi
done
grep -q '126 calls served, 21 forwarded (unsupported: 21)' fates.txt
