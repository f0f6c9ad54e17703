# shellcheck shell=bash
# Installs the Python package as a user does, in the profile that the other steps have built, and tests it.
venv="$CI_TOOLS/python-package"
[ -x "$venv/bin/mypy" ] || { python3 -m venv "$venv" && "$venv/bin/pip" install -q numpy scipy pandas pytest ruff==0.17.8 mypy==2.5.0; }
KERNSMITH_BUILD_PROFILE=dev "$venv/bin/pip" install -q --force-reinstall --no-deps .
"$venv/bin/ruff" format --no-cache --check setup.py crates/python examples/programs
"$venv/bin/ruff" check --no-cache setup.py crates/python examples/programs
"$venv/bin/mypy" --cache-dir=/dev/null crates/python/kernsmith
"$venv/bin/pytest" -q -rs -p no:cacheprovider crates/python/tests
