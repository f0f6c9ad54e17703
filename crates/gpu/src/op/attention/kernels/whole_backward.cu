// The backward pass of a short sequence by wgmma. A block copies a whole head, and then its warpgroups take turns at its
// tiles: 64 keys, for their dK and dV, or 64 rows, for their dQ. So each gradient is summed in one place, and the bits repeat.
//
// Constants: HEAD_ROWS and HEAD_KEYS (rounded up to 16), ROW_STEP and KEY_STEP (how many of them a tile meets at once), RESIDENT.

struct Head {
    Swizzled<HEAD_KEYS> k, v;
    Swizzled<HEAD_ROWS> q, d_out;
    Summary summaries[(HEAD_ROWS + 63) / 64 * 64];
};

// A last tile reaches past its array. That spoils only sums which are not stored.
static_assert(sizeof(Head) <= SHARED_BYTES && sizeof(Head::k) * 2 + sizeof(Head::q) * 2 + (63 - (HEAD_ROWS - 1) % 64) * Swizzled<HEAD_ROWS>::LINE_BYTES <= SHARED_BYTES &&
              sizeof(Head::k) * 2 + (63 - (HEAD_KEYS - 1) % 64) * Swizzled<HEAD_KEYS>::LINE_BYTES <= SHARED_BYTES, "the host knows the layout's size");

// A warpgroup's 64 keys or rows, from `start` on.
template <bool OWNS_KEYS>
struct Tile {
    static constexpr int LENGTH = OWNS_KEYS ? HEAD_ROWS : HEAD_KEYS;  // of the other side
    const Call& call;
    const Rows& rows;
    const Swizzled<OWNS_KEYS ? HEAD_KEYS : HEAD_ROWS>* own;
    const Swizzled<LENGTH>* other;
    const Summary* summaries;
    int start;
    Sums sums[1 + OWNS_KEYS] = {};
    Summary of_rows[2];

    // What an owner meets on the other side.
    INLINE int begin_for(int x) const { return OWNS_KEYS && IS_CAUSAL ? (start + x) * GROUP : 0; }
    INLINE int end_for(int x) const { return OWNS_KEYS ? rows.count : IS_CAUSAL ? min(call.keys(), (start + x) / GROUP + 1) : call.keys(); }

    template <int N>
    INLINE void take(int first) {
        if (IS_CAUSAL && (first + N <= begin_for(0) || first >= end_for(63))) return;
        f32 products[2][N / 2];  // the scores, and the weights' gradients
        begin_wgmmas();
#pragma unroll
        for (int side = 0; side < 2; side++) {
#pragma unroll
            for (int k = 0; k < PADDED / 16; k++) multiply(products[side], own[side].along(start, 16 * k), other[side].along(first, 16 * k), k > 0);
            commit_wgmmas();
        }
        auto column_of = [&](int e) { return first + e / 4 * 8 + e % 2 + int(threadIdx.x % 4 * 2); };
        auto summary_of = [&](int e) { return OWNS_KEYS ? summaries[column_of(e)] : of_rows[e / 2 % 2]; };
        wait_for_wgmmas<1>();
        pin_all(products[0]);
#pragma unroll
        for (int e = 0; e < N / 2; e++) products[0][e] = power_of_two(products[0][e] * (call.scale * LOG2_E) - summary_of(e).lse);
        wait_for_wgmmas<0>();
        pin_all(products[1]);
#pragma unroll
        for (int e = 0; e < N / 2; e++) products[1][e] = products[0][e] * (products[1][e] - summary_of(e).dot);
        if (!IS_CAUSAL || first < begin_for(63) || first + N > end_for(0)) {
#pragma unroll
            for (int e = 0; e < N / 2; e++) {
                const int x = row_of_sums() + e / 2 % 2 * 8;
                if (!IS_CAUSAL && first + e / 4 * 8 < LENGTH - 16) continue;
                if (column_of(e) < begin_for(x) || column_of(e) >= end_for(x)) products[0][e] = products[1][e] = 0;
            }
        }

        // The scores' gradients meet Q or K, and the weights meet the output's gradient.
        u32 lefts[1 + OWNS_KEYS][N / 16][4];
#pragma unroll
        for (int side = 0; side < 1 + OWNS_KEYS; side++) round_to_lefts(lefts[side], products[1 - side]);
        begin_wgmmas();
#pragma unroll
        for (int i = 0; i < (1 + OWNS_KEYS) * N / 16; i++) {
            const int side = i % (1 + OWNS_KEYS), j = i / (1 + OWNS_KEYS);
            wgmma(sums[side], lefts[side][j], other[side].across(first + 16 * j));
        }
        commit_wgmmas();
        wait_for_wgmmas<0>();
        pin(sums[0]), pin(sums[OWNS_KEYS]);
    }

    INLINE void run() {
        if (!OWNS_KEYS) of_rows[0] = summaries[start + row_of_sums()], of_rows[1] = summaries[start + row_of_sums() + 8];
        take_steps<LENGTH, OWNS_KEYS ? ROW_STEP : KEY_STEP>(*this);
        const int x = start + row_of_chunks();
        if (OWNS_KEYS) {
            store_sums(sums[0], {call.scale, call.scale}, call.d_k.row(rows.batch, rows.key_head, x), x < call.keys());
            store_sums(sums[OWNS_KEYS], {1, 1}, call.d_v.row(rows.batch, rows.key_head, x), x < call.keys());
        } else {
            store_sums(sums[0], {call.scale, call.scale}, rows.of(call.d_q, x), x < rows.count);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) backward(const __grid_constant__ Call call) {
    extern __shared__ __align__(1024) u8 shared[];
    Head& head = *reinterpret_cast<Head*>(shared);
    const Rows rows(call, 0, HEAD_ROWS);
    let_next_kernel_start();
    wait_for_previous_kernel();

    head.k.fill(call.keys(), [&](u32 row) { return call.k.row(rows.batch, rows.key_head, row); });
    head.v.fill(call.keys(), [&](u32 row) { return call.v.row(rows.batch, rows.key_head, row); });
    head.q.fill(rows.count, [&](u32 row) { return rows.of(call.q, row); });
    head.d_out.fill(rows.count, [&](u32 row) { return rows.of(call.d_out, row); });
    commit_copies();
    // Four threads share a row. All their loads are under way before any is used.
    constexpr int PASSES = (4 * HEAD_ROWS + THREADS - 1) / THREADS;
    f32 dots[PASSES] = {}, lses[PASSES];
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) {
        const int row = min(pass * (THREADS / 4) + threadIdx.x / 4, rows.count - 1);
        lses[pass] = rows.lse_of_head(call, row)[rows.query(row)];
        for_each_chunk<1, 4, WIDTH / 8>(threadIdx.x % 4, [&](int, int column) {
            dots[pass] += dot_of_chunks(rows.of(call.out, row) + column, rows.of(call.d_out, row) + column);
        });
    }
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) {
        const Summary summary = summarise(lses[pass], dots[pass]);
        const int row = pass * (THREADS / 4) + threadIdx.x / 4;
        if (threadIdx.x % 4 == 0 && row < HEAD_ROWS) head.summaries[row] = summary;
    }
    wait_for_copies<0>();
    publish_to_copy_engine();
    __syncthreads();

    constexpr int KEY_TILES = (HEAD_KEYS + 63) / 64, TILES = KEY_TILES + (HEAD_ROWS + 63) / 64;
#pragma unroll 1
    for (int tile = __shfl_sync(~0u, threadIdx.x / 128, 0); tile < TILES; tile += GROUPS) {
        if (tile < KEY_TILES) Tile<true>{call, rows, &head.k, &head.q, head.summaries, 64 * tile}.run();
        else Tile<false>{call, rows, &head.q, &head.k, head.summaries, 64 * (tile - KEY_TILES)}.run();
    }
}
