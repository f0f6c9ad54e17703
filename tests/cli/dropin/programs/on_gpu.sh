#!/bin/sh
# on_gpu.sh PROGRAM: records, tunes and runs the program of on_gpu.cpp, in the current folder and with a new store.
# It fails unless our kernels take every kind of call and give cuBLAS's answers. It also prints the host's times.
set -eu
export KERNSMITH_STORE="$PWD/on_gpu.db"
kernsmith record -o calls.csv -- "$1" answers >theirs.txt
kernsmith tune calls.csv --budget 25s
for flag in --explain --always; do
    kernsmith run $flag --require-plans -- "$1" answers >ours.txt 2>fates.txt || { cat fates.txt && exit 1; }
    cat fates.txt
    diff theirs.txt ours.txt
done
kernsmith run --always -- "$1" overhead
# Only the positions that go to the device are left to cuBLAS.
grep -q ', 8 forwarded (unsupported: 8)' fates.txt
echo "all $(wc -l <ours.txt) answers agree"
