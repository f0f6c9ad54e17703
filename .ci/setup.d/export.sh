# shellcheck shell=bash
# Exported CUDA programs are built with nvcc. Without their dependencies, these packages use the system's compiler.
nvcc_root="$CI_TOOLS/nvcc-13.0"
if [ ! -e "$nvcc_root/targets/x86_64-linux/nvvm" ]; then
    micromamba create -q -y -p "$nvcc_root" -c conda-forge --no-deps \
        cuda-{nvcc-tools,nvcc-impl,crt-tools,nvvm-tools,nvvm-impl,cudart-static}=13.0 \
        cuda-{nvcc-dev,crt-dev,cudart-dev,cudart-static,cccl}_linux-64=13.0
    ln -s ../../nvvm "$nvcc_root/targets/x86_64-linux/nvvm"
fi
export PATH="$PATH:$nvcc_root/bin"
