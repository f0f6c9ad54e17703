# shellcheck shell=bash
# The reference BLAS and LAPACK with their testers, and a Fortran compiler check the drop-in library; Python runs the package.
dropin_packages=(gfortran libblas3 libblas-test liblapack3 liblapack-test python3-venv)
dpkg -s "${dropin_packages[@]}" >/dev/null 2>&1 || { apt-get update -qq && apt-get install -y -qq "${dropin_packages[@]}"; }
