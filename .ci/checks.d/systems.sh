# shellcheck shell=bash
# The code for macOS, Windows and Android is type-checked and linted.
export PATH="$OLDEST_RUST/bin:$PATH" CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/oldest-rust"
absent="$PWD/.ci/absent-compiler.sh"
export TARGET_CC="$absent" TARGET_AR="$absent" TARGET_CC_MASM_ASM="$absent"
# The Python module has no code for any one system, and would need each one's Python.
cargo clippy --locked --keep-going --workspace --exclude kernsmith-python \
    --target aarch64-apple-darwin --target x86_64-pc-windows-msvc --target x86_64-linux-android -- -D warnings
