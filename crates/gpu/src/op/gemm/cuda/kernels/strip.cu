// A GEMM for a few rows of A, with B contiguous along n: B goes from memory straight into registers, once. A block takes a
// strip of columns over one slice of K. LANES threads lie across the strip, and the others take other lines of it.
//
// Constants: BM (at least m), LANES, THREADS, UNROLL (16-byte loads in flight per thread), A_ALONG_K,
// RESIDENT (blocks in a multiprocessor).

constexpr int CHUNK = 16 / sizeof(In), COLUMNS = LANES * CHUNK, LINES = THREADS / LANES, WARPS = THREADS / 32;
union Chunk { Vector<u32, 4> words; In at[CHUNK]; };

// Volatile, so that no load is moved before the wait for the previous kernel.
INLINE Chunk load_chunk(const In* from, bool is_inside) {
    Chunk chunk = {};
    u32(&w)[4] = chunk.words.at;
    if (is_inside) asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(from));
    return chunk;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) gemm(const Call call) {
    extern __shared__ __align__(16) u8 shared[];
    const u32 slice = blockIdx.x % call.slices, strip = blockIdx.x / call.slices, batch = strip / call.tiles_n;
    const Place place = {batch, slice, 0, i64(strip - batch * call.tiles_n) * COLUMNS};
    const Steps steps = steps_of_slice<LINES>(call, slice);
    const int first = steps.first * LINES, end = min(int(call.k), int(first + steps.count * LINES));
    const In* const corner = call.b + batch * call.stride_b + place.column;
    prefetch_panel<false>(call, corner + first * call.ldb, call.ldb, places_before(call.n, place.column, COLUMNS), end - first, {0, 1, THREADS});

    // Rows and columns past the edge repeat the last, and are never stored.
    const In* const b = corner + min(i64(threadIdx.x % LANES * CHUNK), call.n - CHUNK - place.column);
    const In* a[BM];
#pragma unroll
    for (int i = 0; i < BM; i++) a[i] = call.a + batch * call.stride_a + min(i64(i), call.m - 1) * (A_ALONG_K ? call.lda : 1);
    take_turn(call);

    Sum sums[BM][CHUNK] = {};
#pragma unroll 1
    for (int line = first + threadIdx.x / LANES; line < end; line += UNROLL * LINES) {
        Chunk from_b[UNROLL];
        In from_a[UNROLL][BM];
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
            const i64 at = line + u * LINES;
            from_b[u] = load_chunk(b + at * call.ldb, at < end);
#pragma unroll
            for (int i = 0; i < BM; i++) from_a[u][i] = at < end ? a[i][at * (A_ALONG_K ? 1 : call.lda)] : In{};
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
#pragma unroll
            for (int i = 0; i < BM * CHUNK; i++) sums[i / CHUNK][i % CHUNK] += widen(from_a[u][i / CHUNK]) * widen(from_b[u].at[i % CHUNK]);
        }
    }

    // Add up each warp's lines, and then the warps'.
    Sum* const staged = reinterpret_cast<Sum*>(shared);
#pragma unroll
    for (int i = 0; i < BM * CHUNK; i++) {
        Sum sum = sums[i / CHUNK][i % CHUNK];
#pragma unroll
        for (int distance = 16; distance >= LANES; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
        const int lane = threadIdx.x % 32, row = threadIdx.x / 32 * BM + i / CHUNK;
        if (lane < LANES) staged[row * STAGED_PITCH + lane * CHUNK + i % CHUNK] = sum;
    }
    __syncthreads();
    finish_staged_tile<BM, COLUMNS, WARPS, THREADS>(call, staged, place);
}
