// The forward pass of a short sequence by wgmma. A block copies a head's keys and values, and then its warpgroups take turns
// at BM rows, 64 at a time. Queries and results go between registers and global memory, which leaves room for more blocks.
//
// Constants: BM, HEAD_KEYS (rounded up to 16), KEY_STEP (the keys of one step of the running softmax), RESIDENT.

typedef Vector<u32, 4> Queries[PADDED / 16];

// Starts to load a thread's chunks of the 64 rows from `start` on.
INLINE void load_queries(Queries& q, const Call& call, const Rows& rows, int start) {
    const In* const row = rows.of(call.q, min(start + row_of_chunks(), rows.count - 1));
#pragma unroll
    for (int piece = 0; piece < PADDED / 16; piece++) {
        const bool is_there = WIDTH == PADDED || column_of_chunk(piece) < WIDTH;
        q[piece] = is_there ? *reinterpret_cast<const Vector<u32, 4>*>(row + column_of_chunk(piece)) : Vector<u32, 4>{};
    }
}

// A warpgroup's 64 rows, from the block's row `start` on.
struct Tile {
    const Call& call;
    const Rows& rows;
    const Swizzled<HEAD_KEYS>&keys, &values;
    const Queries& q;
    int start;
    Sums sums = {};
    f32 top[2] = {-INF, -INF}, total[2] = {};

    // The first key that a row does not see.
    INLINE int end_for(int row) const { return IS_CAUSAL ? min(call.keys(), rows.query(start + row) + 1) : call.keys(); }

    template <int N>
    INLINE void take(int first) {
        if (IS_CAUSAL && first > 0 && first >= end_for(63)) return;
        f32 scores[N / 2];
        begin_wgmmas();
#pragma unroll
        for (int k = 0; k < PADDED / 16; k++) multiply(scores, q[k].at, keys.along(first, 16 * k), k > 0);
        commit_wgmmas();
        wait_for_wgmmas<0>();
        pin_all(scores);

        if (!IS_CAUSAL || first + N > end_for(0)) {
#pragma unroll
            for (int e = 0; e < N / 2; e++) {
                const int key = first + e / 4 * 8 + e % 2;
                if ((IS_CAUSAL || key >= HEAD_KEYS - 16) && key >= end_for(row_of_sums() + e / 2 % 2 * 8) - int(threadIdx.x % 4 * 2)) scores[e] = -INF;
            }
        }
#pragma unroll
        for (int r = 0; r < 2; r++) {
            f32 tops[2] = {top[r], top[r]};
#pragma unroll
            for (int e = 0; e < N / 4; e++) tops[e % 2] = fmaxf(tops[e % 2], scores[e / 2 * 4 + 2 * r + e % 2]);
            f32 new_top = fmaxf(tops[0], tops[1]);
            new_top = fmaxf(new_top, __shfl_xor_sync(~0u, new_top, 1));
            new_top = fmaxf(new_top, __shfl_xor_sync(~0u, new_top, 2));
            if (first > 0) {
                const f32 shrink = weight(call, top[r], finite_top(new_top));
                total[r] *= shrink;
#pragma unroll
                for (int e = 0; e < PADDED / 4; e++) sums[e / 2 * 4 + 2 * r + e % 2] *= shrink;
            }
            top[r] = new_top;
        }
#pragma unroll
        for (int e = 0; e < N / 2; e++) {
            scores[e] = weight(call, scores[e], finite_top(top[e / 2 % 2]));
            total[e / 2 % 2] += scores[e];
        }
        u32 weights[N / 16][4];
        round_to_lefts(weights, scores);
        pin(sums);
        begin_wgmmas();
#pragma unroll
        for (int j = 0; j < N / 16; j++) wgmma(sums, weights[j], values.across(first + 16 * j));
        commit_wgmmas();
        wait_for_wgmmas<0>();
        pin(sums);
    }

    INLINE void store() {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            total[r] += __shfl_xor_sync(~0u, total[r], 1);
            total[r] += __shfl_xor_sync(~0u, total[r], 2);
        }
        const int row = start + row_of_chunks(), is_second = threadIdx.x % 2;
        store_sums(sums, {inverse_of_total(total[0]), inverse_of_total(total[1])}, rows.of(call.out, row), row < rows.count);
        if (threadIdx.x % 4 < 2 && row < rows.count) store_lse(call, rows, row, is_second ? top[1] : top[0], is_second ? total[1] : total[0]);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) forward(const __grid_constant__ Call call) {
    extern __shared__ __align__(1024) u8 shared[];
    Swizzled<HEAD_KEYS>&keys = *reinterpret_cast<Swizzled<HEAD_KEYS>*>(shared), &values = (&keys)[1];
    const Rows rows(call, blockIdx.x * BM, BM);
    let_next_kernel_start();
    wait_for_previous_kernel();

    Queries q;
    int start = __shfl_sync(~0u, threadIdx.x / 128, 0) * 64;
    load_queries(q, call, rows, start);
    keys.fill(call.keys(), [&](u32 row) { return call.k.row(rows.batch, rows.key_head, row); });
    values.fill(call.keys(), [&](u32 row) { return call.v.row(rows.batch, rows.key_head, row); });
    commit_copies();
    for (int row = 64 * GROUPS + threadIdx.x; row < rows.count; row += THREADS) prefetch_row(rows.of(call.q, row));
    wait_for_copies<0>();
    publish_to_copy_engine();
    __syncthreads();

#pragma unroll 1
    for (; start < rows.count; start += 64 * GROUPS) {
#pragma unroll
        for (int piece = 0; piece < PADDED / 16; piece++) transpose_in_quad(q[piece].at);
        Tile tile = {call, rows, keys, values, q, start};
        take_steps<HEAD_KEYS, KEY_STEP>(tile);
        if (BM > 64 * GROUPS) load_queries(q, call, rows, start + 64 * GROUPS);
        tile.store();
        if (BM == 64 * GROUPS) break;
    }
}
