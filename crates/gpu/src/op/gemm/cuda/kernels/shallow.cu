// A GEMM whose K is so short that writing C is most of the work. Each thread keeps four columns of B in registers, and goes
// down the block's rows of A, which lie in shared memory. Results go straight to C.
//
// Constants: BK (at least K, and a multiple of four), BM, WARPS_M, WARPS_N, A_ALONG_K, B_ALONG_K, RUN (a thread's columns
// that are neighbours: four if C's rows are aligned for that, else one).

constexpr int THREADS = 32 * WARPS_M * WARPS_N, BN = 128 * WARPS_N;

extern "C" __global__ void __launch_bounds__(THREADS) gemm(const Call call) {
    __shared__ Quad rows_of_a[BM][BK / 4];
    const Tile tile = locate_tile(call, blockIdx.x);
    const i64 top = i64(tile.m) * BM;
    const int warp = threadIdx.x / 32, k = int(call.k), rows = places_before(call.m, top, BM);
    const i64 left = i64(tile.n) * BN + warp % WARPS_N * 128 + threadIdx.x % 32 * RUN;
    auto offset_of = [](int j) { return RUN == 4 ? j : 32 * j; };
    take_turn(call);

    // Columns past the edge repeat the last, and are never stored.
    Sum b[BK][4], bias[4];
#pragma unroll
    for (int j = 0; j < 4; j++) {
        const i64 column = min(left + offset_of(j), call.n - 1);
        const In* const from = call.b + tile.batch * call.stride_b + column * (B_ALONG_K ? call.ldb : 1);
#pragma unroll
        for (int at = 0; at < BK; at++) b[at][j] = at < k ? widen(from[at * (B_ALONG_K ? 1 : call.ldb)]) : 0;
        bias[j] = EPILOGUE ? widen(call.bias[column]) : 0;
    }
    const In* const a = call.a + tile.batch * call.stride_a + top * (A_ALONG_K ? call.lda : 1);
#pragma unroll 4
    for (int index = threadIdx.x; index < BM * BK; index += THREADS) {
        const int row = A_ALONG_K ? index / BK : index % BM, at = A_ALONG_K ? index % BK : index / BM;
        rows_of_a[row][at / 4].at[at % 4] = row < rows && at < k ? widen(a[A_ALONG_K ? row * call.lda + at : at * call.lda + row]) : 0;
    }
    __syncthreads();

    typedef Vector<Out, RUN> Run;
    const int columns = places_before(call.n, left, 128);
    Out* c = call.c + tile.batch * call.stride_c + (top + warp / WARPS_N) * call.ldc + left;
#pragma unroll 2
    for (int row = warp / WARPS_N; row < rows; row += WARPS_M, c += WARPS_M * call.ldc) {
        Sum sums[4] = {};
#pragma unroll
        for (int at = 0; at < BK; at += 4) {
            const Quad of_a = rows_of_a[row][at / 4];
#pragma unroll
            for (int i = 0; i < 16; i++) sums[i % 4] += of_a.at[i / 4] * b[at + i / 4][i % 4];
        }
#pragma unroll
        for (int j = 0; j < 4; j += RUN) {
            Run* const to = reinterpret_cast<Run*>(c + offset_of(j));
            const bool is_inside = offset_of(j) < columns;
            Run run = READS_C && is_inside ? *to : Run{};
#pragma unroll
            for (int i = 0; i < RUN; i++) run.at[i] = narrow<Out>(finish(call, sums[j + i], widen(run.at[i]), bias[j + i]));
            if (is_inside) *to = run;
        }
    }
}
