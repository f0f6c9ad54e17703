# shellcheck shell=bash
# `cargo test` has built the executable that the browser tests drive.
KERNSMITH="$(realpath "${CARGO_TARGET_DIR:-target}/debug/kernsmith")"
export KERNSMITH
cd crates/report || exit
npm run check
npm test
