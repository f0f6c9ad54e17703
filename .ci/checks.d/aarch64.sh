# shellcheck shell=bash
# Linux on AArch64, under emulation. That is too slow for unoptimised kernels. With `build`, it only builds.
source .ci/main-job.sh
export PATH="$OLDEST_RUST/bin:$PATH" CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/oldest-rust"
emulate=(qemu-aarch64 -L /usr/aarch64-linux-gnu)
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="${emulate[*]}"
# With the same packages and features in both commands, the second compiles nothing.
flags=(--locked --workspace --exclude kernsmith-python --target aarch64-unknown-linux-gnu)
flags+=(--config 'profile.dev.package.kernsmith-core.opt-level=1' --config 'profile.dev.package.kernsmith-cpu.opt-level=1')
flags+=(--config 'profile.dev.package.kernsmith-tune.opt-level=0')
cargo build "${flags[@]}" --lib --bins --test cpu
[ "${1:-}" != build ] || exit 0
cargo test "${flags[@]}" --test cpu -- conformance:: plans::

built="$(realpath "$CARGO_TARGET_DIR/aarch64-unknown-linux-gnu/debug")"
programs="$PWD/tests/cli/dropin/programs"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

# The kernel need not know how to start a foreign executable, so the worker is started through a script too.
printf '#!/bin/sh\nexec %s %q "$@"\n' "${emulate[*]}" "$built/kernsmith" >kernsmith
chmod +x kernsmith
as_stranger ./kernsmith devices | grep neon
tune_a_model env KERNSMITH_WORKER="$work/kernsmith" ./kernsmith

# The drop-in library serves one call and passes another on, each through this architecture's trampoline.
aarch64-linux-gnu-gcc -o load "$programs/load.c"
aarch64-linux-gnu-gcc -shared -fPIC -DINT=int -o libopenblas.so "$programs/mock_blas.c"
aarch64-linux-gnu-gcc -shared -fPIC -DINT=int -o calls.so "$programs/blas_calls.c" "$work/libopenblas.so"
call_blas() {
    as_stranger "$@" "${emulate[@]}" -E LD_PRELOAD="$built/libkernsmith_blas.so" ./load ./calls.so -- fortran cblas syrk
}
test "$(call_blas KERNSMITH_MODE=always)" = $'16 40\n16 40\nsyrk '
test "$(call_blas)" = $'host32 16 40\nhost32 16 40\nsyrk '
