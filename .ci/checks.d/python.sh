# shellcheck shell=bash
# Installs the Python package as a user does, in the profile that the other steps have built, and tests it.
venv="$CI_TOOLS/python-package"
[ -x "$venv/bin/mypy" ] || { python3 -m venv "$venv" && "$venv/bin/pip" install -q numpy scipy pandas pytest ruff==0.17.8 mypy==2.5.0; }
KERNSMITH_BUILD_PROFILE=dev "$venv/bin/pip" install -q --force-reinstall --no-deps .
"$venv/bin/ruff" format --no-cache --check .
"$venv/bin/ruff" check --no-cache .
"$venv/bin/mypy" --cache-dir=/dev/null crates/python/kernsmith
# PyTorch and ONNX are not installed here, so what the scripts take from them has no type.
for scripts in benchmarks/* examples crates/workload/checks; do
    "$venv/bin/mypy" --cache-dir="$venv/mypy-cache" --ignore-missing-imports --allow-subclassing-any \
        --allow-untyped-decorators "$scripts"
done
"$venv/bin/pytest" -q -rs -p no:cacheprovider crates/python/tests
