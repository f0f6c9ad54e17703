# shellcheck shell=bash
# Vendor libraries for the CPU: BLIS, and PyPI's OpenBLAS with each width of integer.
cpu_packages=(libblis4-openmp python3-pip qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
dpkg -s "${cpu_packages[@]}" >/dev/null 2>&1 ||
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends "${cpu_packages[@]}"; }
[ -d "$CI_TOOLS/openblas/scipy_openblas64" ] ||
    python3 -m pip install --quiet --no-deps --target "$CI_TOOLS/openblas" scipy-openblas32 scipy-openblas64
for cpu_build in scipy_openblas32 scipy_openblas64; do
    export KERNSMITH_LIBRARY_PATH="${KERNSMITH_LIBRARY_PATH:+$KERNSMITH_LIBRARY_PATH:}$CI_TOOLS/openblas/$cpu_build/lib"
done

# The NEON tests need Rust's standard library for AArch64. Where rustup cannot add it, conda-forge has a whole toolchain.
if ! rustup target add aarch64-unknown-linux-gnu >/dev/null 2>&1; then
    [ -x "$CI_TOOLS/rust-aarch64/bin/cargo" ] || micromamba create --yes --quiet --prefix "$CI_TOOLS/rust-aarch64" \
        --channel conda-forge rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
    export NEON_TOOLCHAIN="$CI_TOOLS/rust-aarch64/bin"
fi
