#!/bin/sh
# on_gpu.sh PROGRAM: records, tunes and runs the program of on_gpu.cpp, in the current folder and with a new store.
# It fails unless our kernels take every kind of call and give cuBLAS's answers. It ends with the host's times.
set -eu
export KERNSMITH_STORE="$PWD/on_gpu.db"
kernsmith record -o calls.csv -- "$1" answers >theirs.txt
kernsmith tune calls.csv --budget 25s
kernsmith run --always --explain --require-plans -- "$1" answers >ours.txt 2>fates.txt || { cat fates.txt; exit 1; }
cat fates.txt
kernsmith run --always -- "$1" overhead
diff theirs.txt ours.txt
for routine in axpy scal copy swap dot asum nrm2 iamax gemv ger; do
    [ "$(grep -c " x $routine:.*: served" fates.txt)" -ge 2 ] || { echo "$routine was not served" && exit 1; }
done
echo "all $(wc -l <ours.txt) answers agree"
