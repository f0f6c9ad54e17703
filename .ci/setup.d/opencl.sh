# shellcheck shell=bash
# PoCL is an OpenCL device on any processor, Oclgrind checks kernels for races, and CLBlast is the vendor.
# Exported programs are built against the OpenCL headers.
opencl_packages=(pocl-opencl-icd ocl-icd-opencl-dev oclgrind libclblast1)
dpkg -s "${opencl_packages[@]}" >/dev/null 2>&1 ||
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends "${opencl_packages[@]}"; }
