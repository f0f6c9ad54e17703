# shellcheck shell=bash
# What a new user does first, for the checks of installed and emulated builds. Each function works in the current folder.

examples="$PWD/examples"

# Runs a command with nothing of this shell's environment, and a home folder of its own.
as_stranger() {
    env --ignore-environment HOME="$PWD" PATH=/usr/bin:/bin "$@"
}

# Tunes a model with the given command, and sees that the results were kept.
tune_a_model() {
    cp "$examples/tiny-encoder.onnx" .
    as_stranger "$@" tune tiny-encoder.onnx --evaluations 2 --budget 10m
    as_stranger "$@" bench tiny-encoder.onnx --json >bench.json
    test "$(grep -o '"origin": "[a-z]*"' bench.json | sort -u)" = '"origin": "tuned"'
}

# Records, tunes and runs a NumPy program with the commands in the given folder.
speed_up_a_program() {
    local program=("$1/python" -c 'import numpy as np; assert (np.ones((8, 500)) @ np.ones((500, 40)) == 500).all()')
    as_stranger "$1/kernsmith" record -o calls.csv -- "${program[@]}"
    grep 'gemm:8x40x500,dtype=f64' calls.csv
    as_stranger "$1/kernsmith" tune calls.csv --evaluations 2 --budget 10m
    as_stranger "$1/kernsmith" run --require-plans -- "${program[@]}"
    # Who won the race is a matter of timing.
    as_stranger "$1/kernsmith" run --always -- "${program[@]}" 2>&1 | grep -E '[1-9] calls? served'
}
