# shellcheck shell=bash
# Other systems are built for with the oldest Rust that is supported, which checks that too. Without their
# dependencies, these packages use the system's linker.
targets_packages=(qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
dpkg -s "${targets_packages[@]}" >/dev/null 2>&1 ||
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends "${targets_packages[@]}"; }
export OLDEST_RUST="$CI_TOOLS/rust-1.94.0"
[ -d "$OLDEST_RUST/lib/rustlib/aarch64-unknown-linux-gnu" ] ||
    micromamba create --yes --quiet --prefix "$OLDEST_RUST" --channel conda-forge --no-deps rust=1.94.0 \
        rust-std-{x86_64-unknown-linux-gnu,aarch64-unknown-linux-gnu}=1.94.0 \
        rust-std-{aarch64-apple-darwin,x86_64-pc-windows-msvc,x86_64-linux-android}=1.94.0
