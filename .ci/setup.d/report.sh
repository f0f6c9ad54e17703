# shellcheck shell=bash
# The pages are type-checked, linted and tested in Chromium, under Node 20.11 or later.
command -v chromium >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; }
(cd crates/report && npm ci --no-audit --no-fund --silent)
