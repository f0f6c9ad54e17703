# shellcheck shell=bash
# Each crate is built from its own archive, where the workspace's profile does not apply.
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
mkdir -p "${CARGO_TARGET_DIR:-target}"
# Cargo would reuse the crates that an earlier run unpacked from the same path, however they have changed.
ln -s "$(realpath "${CARGO_TARGET_DIR:-target}")" "$work/target"
CARGO_PROFILE_DEV_DEBUG=false cargo package --quiet --workspace --locked --allow-dirty --target-dir "$work/target"
