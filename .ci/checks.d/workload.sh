# shellcheck shell=bash
cargo build --locked --quiet
PYTHONPATH="$ONNX_PYTHONPATH" \
    python3 crates/workload/checks/onnx_operators.py "${CARGO_TARGET_DIR:-target}/debug/kernsmith"
