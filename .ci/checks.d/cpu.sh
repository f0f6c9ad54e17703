# shellcheck shell=bash
# The Rust API builds without the command line's or the server's dependencies, and its example runs.
dependencies="$(cargo tree --locked --package kernsmith --no-default-features --edges normal --prefix none)"
if grep -E '^(clap|axum|tokio|rusqlite|indicatif) ' <<<"$dependencies"; then
    echo "the Rust API depends on the above" >&2
    exit 1
fi
cargo run --locked --no-default-features --example ndarray

# The NEON kernels, under emulation. That is too slow for unoptimised code.
export PATH="${NEON_TOOLCHAIN:+$NEON_TOOLCHAIN:}$PATH"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
cargo test --locked --package kernsmith-cpu --test cpu --target aarch64-unknown-linux-gnu \
    --config 'profile.dev.package.kernsmith-core.opt-level=1' --config 'profile.dev.package.kernsmith-cpu.opt-level=1' \
    -- conformance:: plans::
