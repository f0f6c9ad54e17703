# shellcheck shell=bash
# Vendor libraries for the CPU: BLIS, and PyPI's OpenBLAS with each width of integer.
cpu_packages=(libblis4-openmp python3-pip)
dpkg -s "${cpu_packages[@]}" >/dev/null 2>&1 ||
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends "${cpu_packages[@]}"; }
[ -d "$CI_TOOLS/openblas/scipy_openblas64" ] ||
    python3 -m pip install --quiet --no-deps --target "$CI_TOOLS/openblas" scipy-openblas32 scipy-openblas64
for cpu_build in scipy_openblas32 scipy_openblas64; do
    export KERNSMITH_LIBRARY_PATH="${KERNSMITH_LIBRARY_PATH:+$KERNSMITH_LIBRARY_PATH:}$CI_TOOLS/openblas/$cpu_build/lib"
done
