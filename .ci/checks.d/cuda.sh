# shellcheck shell=bash
# The kernels also compile with the oldest NVRTC that is supported. `--workspace` reuses the tests' build.
oldest="$CI_TOOLS/nvrtc-12.0"
[ -d "$oldest/nvidia" ] || python3 -m pip install --quiet --no-deps --target "$oldest" 'nvidia-cuda-nvrtc-cu12==12.0.*'
KERNSMITH_LIBRARY_PATH="$oldest/nvidia/cuda_nvrtc/lib" cargo test --workspace --locked --lib -- \
    cuda::job:: cuda::tests::without_gpu:: every_kind_of_formula_compiles
