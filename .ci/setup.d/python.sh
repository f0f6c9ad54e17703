# shellcheck shell=bash
# The Python package is tested beside PyPI's NumPy and SciPy, and conda-forge's PyTorch, which needs no CUDA.
export PYTHON_TOOLS="$CI_TOOLS/python-tools"
if [ ! -x "$PYTHON_TOOLS/bin/mypy" ]; then
    micromamba create --yes --quiet --prefix "$CI_TOOLS/pytorch" --channel conda-forge python=3.11 pytorch-cpu
    "$CI_TOOLS/pytorch/bin/python" -m venv --system-site-packages "$PYTHON_TOOLS"
    "$PYTHON_TOOLS/bin/pip" install --quiet --ignore-installed numpy scipy pandas pytest build ruff==0.17.8 mypy==2.5.0
fi
