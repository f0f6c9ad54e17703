# shellcheck shell=bash
# It checks the executable that is named, or else the one that `cargo test` has built.
for check in onnx_operators onnx_runtime; do
    PYTHONPATH="$ONNX_PYTHONPATH" \
        python3 "crates/workload/checks/$check.py" "${1:-${CARGO_TARGET_DIR:-target}/debug/kernsmith}" || exit
done
