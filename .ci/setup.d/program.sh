# shellcheck shell=bash
# clang emits the IR that features are counted in, and is one of the two compilers whose flags are tuned.
command -v clang >/dev/null || { apt-get update -qq && apt-get install -y -qq clang; }
