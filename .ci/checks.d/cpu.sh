# shellcheck shell=bash
# The Rust API builds without the command line's or the server's dependencies, and its example runs.
dependencies="$(cargo tree --locked --package kernsmith --no-default-features --edges normal --prefix none)"
if grep -E '^(clap|axum|tokio|rusqlite|indicatif) ' <<<"$dependencies"; then
    echo "the Rust API depends on the above" >&2
    exit 1
fi
cargo run --locked --no-default-features --example ndarray
