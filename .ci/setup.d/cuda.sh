# shellcheck shell=bash
# NVRTC compiles the CUDA kernels, for every architecture, without a GPU.
[ -d "$CI_TOOLS/nvrtc-13.0/nvidia" ] ||
    python3 -m pip install --quiet --no-deps --target "$CI_TOOLS/nvrtc-13.0" 'nvidia-cuda-nvrtc==13.0.*'
export KERNSMITH_LIBRARY_PATH="${KERNSMITH_LIBRARY_PATH:+$KERNSMITH_LIBRARY_PATH:}$CI_TOOLS/nvrtc-13.0/nvidia/cu13/lib"
