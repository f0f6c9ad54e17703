#!/bin/bash
# Installs OpenBLAS, MKL, BLIS and LIBXSMM under target/, tunes cpu-gemm.csv, and prints how our kernels compare.
# It needs Debian or Ubuntu on x86-64, pip and a C compiler, but not root.
#
#     benchmarks/cpu/run.sh [BUDGET]
#
# With KERNSMITH_ISA=avx2, the peers are held to AVX2 too.
set -euo pipefail
cd "$(dirname "$0")/../.."
budget="${1:-180s}"
target="$(realpath -m "${CARGO_TARGET_DIR:-target}")"
peers="$target/peers"

if [ ! -e "$peers/libxsmm.so" ]; then
    mkdir -p "$peers"
    python3 -m pip install --quiet --no-deps --ignore-installed --prefix "$peers" scipy-openblas32 mkl intel-openmp
    (cd "$peers" && apt-get download -qq libblis4-openmp libxsmm-dev && for deb in ./*.deb; do dpkg -x "$deb" .; done)
    cc -shared -o "$peers/libxsmm.so" -Wl,--whole-archive "$peers"/usr/lib/libxsmm{,noblas}.a -Wl,--no-whole-archive -lm
fi
vendors=()
for library in libscipy_openblas.so 'libmkl_rt.so.*' libblis.so.4; do
    vendors+=(--vendor "$(find "$peers" -name "$library" -print -quit)")
done

unset OPENBLAS_CORETYPE
if [ "${KERNSMITH_ISA:-}" = avx2 ]; then
    export OPENBLAS_CORETYPE=Haswell MKL_ENABLE_INSTRUCTIONS=AVX2 LIBXSMM_TARGET=hsw
fi
cargo build --release --bin kernsmith --example xsmm
results="$(mktemp -d "$peers/results.XXXXXX")"
export KERNSMITH_STORE="$results/store.db"

"$target/release/kernsmith" tune benchmarks/cpu/cpu-gemm.csv --device cpu --budget "$budget" "${vendors[@]}" --json \
    >"$results/tune.json"
python3 benchmarks/cpu/summary.py "$results/tune.json"

# LIBXSMM's kernels use one core, so ours are tuned for one.
export KERNSMITH_THREADS=1
"$target/release/kernsmith" tune gemm:{8x8x8,16x16x16,23x23x23,32x32x32,64x64x64,96x96x96} --device cpu --vendor none \
    --budget 8s >/dev/null
"$target/release/examples/xsmm" "$peers/libxsmm.so"
echo "Every row is in $results/tune.json." >&2
