# shellcheck shell=bash
# The Python package is tested beside PyPI's NumPy and SciPy, and conda-forge's PyTorch, which needs no CUDA.
# `optimize` is tested on the newest and the oldest PyTorch that it supports.
export PYTHON_TOOLS="$CI_TOOLS/python-tools" OLDEST_PYTORCH="$CI_TOOLS/pytorch-2.10"
if [ ! -x "$PYTHON_TOOLS/bin/mypy" ]; then
    micromamba create --yes --quiet --prefix "$CI_TOOLS/pytorch" --channel conda-forge pytorch-cpu=2.14
    "$CI_TOOLS/pytorch/bin/python" -m venv --system-site-packages "$PYTHON_TOOLS"
    "$PYTHON_TOOLS/bin/pip" install --quiet --ignore-installed numpy scipy pandas pytest build ruff==0.17.8 mypy==2.5.0
fi
[ -x "$PYTHON_TOOLS/bin/transformers" ] || "$PYTHON_TOOLS/bin/pip" install --quiet transformers==5.17.0
[ -x "$OLDEST_PYTORCH/bin/pytest" ] ||
    micromamba create --yes --quiet --prefix "$OLDEST_PYTORCH" --channel conda-forge python=3.11 pytorch-cpu=2.10 pytest
