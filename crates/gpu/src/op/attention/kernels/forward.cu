// Attention's forward pass by mma.sync, with a running softmax. A block takes BM rows and one slice of their keys, which
// pass through a ring of STAGES in steps of BN. Each warp takes WM of the rows, and WN of each step's keys.
//
// Short sequences have one warp along the keys and one slice, so a warp finishes its own rows. Decoding has too few rows to
// fill a GPU: there, warps and blocks share out the keys. Blocks merge their slices in a cluster, or leave that to `combine`.
//
// Constants: BM, KEY_WARPS, STAGES, RESIDENT, IS_CLUSTER, STAGED_PITCH; INBOX_AT and BARRIER_AT, in bytes of shared
// memory; IS_EARLY (the next kernel may start at once, though its blocks then spread less evenly).

constexpr int BN = KEY_WARPS * WN, PIECES = WM / 16;
constexpr int BIAS_AT = 2 * BN * PITCH, BIAS_PITCH = BN + 8, STAGE = BIAS_AT + HAS_BIAS * BM * BIAS_PITCH;
static_assert(THREADS == 32 * KEY_WARPS * BM / WM, "each warp has its own rows and keys");

// A warp's rows so far. A thread has two rows of each piece, and shares each row with three others.
struct Running {
    u32 q[PIECES][PADDED / 16][4];
    f32 sums[PIECES][CHUNKS][4] = {}, top[2 * PIECES], total[2 * PIECES] = {};
    int bias_at[2 * PIECES];  // where the thread's first element of each row is in a stage
    int end[2 * PIECES];      // the first key that each row does not see

    // Takes in WN keys from `first` on. At an edge, no row sees more than `live` of them.
    template <bool IS_EDGE>
    INLINE void take(const Call& call, const In* keys, const In* stage, int first, int live) {
        f32 scores[PIECES][WN / 8][4] = {};
#pragma unroll
        for (int j = 0; j < WN / 16; j++) {
            if (IS_EDGE && 16 * j >= live) break;
#pragma unroll
            for (int k = 0; k < PADDED / 16; k++) {
                u32 b[2][2];
                load_right<Along<>>(b, keys, 16 * j, 16 * k);
#pragma unroll
                for (int i = 0; i < 2 * PIECES; i++) mma(scores[i / 2][2 * j + i % 2], q[i / 2][k], b[i % 2]);
            }
        }

        f32 new_top[2 * PIECES];
#pragma unroll
        for (int r = 0; r < 2 * PIECES; r++) new_top[r] = top[r];
#pragma unroll
        for (int j = 0; j < WN / 8; j++) {
            if (IS_EDGE && j % 2 == 0 && 8 * j >= live) break;
#pragma unroll
            for (int e = 0; e < 4 * PIECES; e++) {
                const int r = e / 2, column = 8 * j + e % 2;
                f32& score = scores[e / 4][j][e % 4];
                if (HAS_BIAS) score = score * call.scale + widen(stage[bias_at[r] + column]);
                if (IS_EDGE && column >= end[r] - first - int(threadIdx.x % 4 * 2)) score = -INF;
                new_top[r] = fmaxf(new_top[r], score);
            }
        }
#pragma unroll
        for (int r = 0; r < 2 * PIECES; r++) {
            new_top[r] = fmaxf(new_top[r], __shfl_xor_sync(~0u, new_top[r], 1));
            new_top[r] = fmaxf(new_top[r], __shfl_xor_sync(~0u, new_top[r], 2));
            const f32 shrink = weight(call, top[r], finite_top(new_top[r]));
            top[r] = new_top[r], new_top[r] = finite_top(new_top[r]);
            total[r] *= shrink;
#pragma unroll
            for (int c = 0; c < 2 * CHUNKS; c++) sums[r / 2][c / 2][r % 2 * 2 + c % 2] *= shrink;
        }

#pragma unroll
        for (int j = 0; j < WN / 16; j++) {
            if (IS_EDGE && 16 * j >= live) break;
            u32 weights[PIECES][4];
#pragma unroll
            for (int i = 0; i < PIECES; i++) {
#pragma unroll
                for (int e = 0; e < 8; e++) {
                    f32& score = scores[i][2 * j + e / 4][e % 4];
                    score = weight(call, score, new_top[2 * i + e / 2 % 2]);
                    total[2 * i + e / 2 % 2] += score;
                }
                round_to_left(weights[i], scores[i][2 * j], scores[i][2 * j + 1]);
            }
#pragma unroll
            for (int c = 0; c < PADDED / 16; c++) {
                u32 b[2][2];
                load_right<Across<>>(b, keys + BN * PITCH, 16 * c, 16 * j);
#pragma unroll
                for (int i = 0; i < 2 * PIECES; i++) mma(sums[i / 2][2 * c + i % 2], weights[i / 2], b[i % 2]);
            }
        }
    }
};

// Merges what the warps have staged, and then the slices.
INLINE void merge_and_store(const Call& call, const Rows& rows, u8* shared, Partial* scratch) {
    const u32 slice = blockIdx.x % SLICES, count = rows.count * Partial::IN_ROW;
#if IS_CLUSTER
    // Partial n is finished by block n % SLICES. A block leaves only when all that is sent to it has arrived.
    Partial* const inbox = reinterpret_cast<Partial*>(shared + INBOX_AT);
    const u32 delivered = shared_address(shared + BARRIER_AT), own = (count + SLICES - 1 - slice) / SLICES;
    if (threadIdx.x == 0) arrive_expecting(delivered, own * (SLICES - 1) * Partial::SENT_BYTES);
    wait_for_cluster();
#endif
    for (u32 number = threadIdx.x; number < count; number += THREADS) {
        Partial parts[KEY_WARPS];
#pragma unroll
        for (int i = 0; i < KEY_WARPS; i++) {
            const f32* const row = reinterpret_cast<f32*>(shared) + (i * BM + number / Partial::IN_ROW) * STAGED_PITCH;
            const Vector<f32, 4> sums = reinterpret_cast<const Vector<f32, 4>*>(row)[number % Partial::IN_ROW];
            parts[i] = {{sums.at[0], sums.at[1], sums.at[2], sums.at[3]}, row[PADDED], row[PADDED + 1]};
        }
        const Partial merged = Partial::merge(call, parts);
#if IS_CLUSTER
        Partial* const place = inbox + number / SLICES * SLICES + slice;
        if (number % SLICES == slice) *place = merged;
        else merged.send(number % SLICES, shared_address(place), delivered);
#else
        if (SLICES == 1) merged.store(call, rows, number);
        else scratch[place_in_scratch(call, rows, number) + slice] = merged;
#endif
    }
#if IS_CLUSTER
    __syncthreads();
#if COUNTS_STORES
    wait_for_phase(delivered, 0);
#else
    asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
#endif
    for (u32 index = threadIdx.x; index < own; index += THREADS) {
        Partial::merge(call, reinterpret_cast<Partial(*)[SLICES]>(inbox)[index]).store(call, rows, index * SLICES + slice);
    }
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) forward(const __grid_constant__ Call call, Partial* scratch) {
    extern __shared__ __align__(128) u8 shared[];
    In* const queries = reinterpret_cast<In*>(shared);
    In* const ring = queries + BM * PITCH;
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const int own_row = warp / KEY_WARPS * WM, own_key = warp % KEY_WARPS * WN;
    const Rows rows(call, blockIdx.x / SLICES * BM, BM);
    const int seen = IS_CAUSAL ? min(call.keys(), rows.query(rows.count - 1) + 1) : call.keys();
    const int share = (seen + 16 * SLICES - 1) / (16 * SLICES) * 16;
    const int begin = blockIdx.x % SLICES * share, end = min(seen, begin + share);
    const In* const k = call.k.row(rows.batch, rows.key_head, 0);
    const In* const v = call.v.row(rows.batch, rows.key_head, 0);

#if IS_CLUSTER
    if (threadIdx.x == 0) init_barrier(shared_address(shared + BARRIER_AT), 1), publish_barriers();
    arrive_in_cluster();
#endif
    if (IS_EARLY) let_next_kernel_start();
    if (KEY_WARPS * SLICES > 1) {
        // Decoding is a chain of latencies. That of its first loads, and of its results' pages, passes while the last kernel ends.
        if (threadIdx.x < rows.count) {
            prefetch_row(rows.of(call.q, threadIdx.x)), prefetch_to_l2(rows.of(call.out, threadIdx.x));
            if (call.lse) prefetch_to_l2(rows.lse_of_head(call, threadIdx.x));
        }
        for (u32 key = begin + threadIdx.x / 2; int(key) < min(end, begin + BN); key += THREADS / 2) {
            prefetch_row(threadIdx.x % 2 ? v + u64(key) * u32(call.v.pitch) : k + u64(key) * u32(call.k.pitch));
        }
    }
    wait_for_previous_kernel();

    auto fill = [&](In* stage, int first) {
        copy_rows<BN>(stage, end - first, [&](int row) { return k + u64(u32(first + row)) * u32(call.k.pitch); });
        copy_rows<BN>(stage + BN * PITCH, end - first, [&](int row) { return v + u64(u32(first + row)) * u32(call.v.pitch); });
        if (HAS_BIAS) {
            copy_bias<BM, BN>(stage + BIAS_AT, rows.count, min(BN, end - first), [&](int row) { return rows.of(call.bias, row) + first; });
        }
    };
    copy_rows<BM>(queries, rows.count, [&](int row) { return rows.of(call.q, row); });
#pragma unroll 1
    for (int stage = 0; stage < STAGES; stage++) {
        if (begin + stage * BN < end) fill(ring + stage * STAGE, begin + stage * BN);
        commit_copies();
    }

    Running running;
#pragma unroll
    for (int r = 0; r < 2 * PIECES; r++) {
        const int row = own_row + 8 * r + lane / 4;
        running.top[r] = -INF;
        running.end[r] = IS_CAUSAL ? min(end, rows.query(row) + 1) : end;
        running.bias_at[r] = BIAS_AT + row * BIAS_PITCH + shift_of(rows.of(call.bias, row)) + own_key + lane % 4 * 2;
    }
    const int least_end = IS_CAUSAL ? min(end, rows.query(own_row) + 1) : end;
    const int most_end = own_row >= rows.count ? 0 : IS_CAUSAL ? min(end, rows.query(own_row + WM - 1) + 1) : end;

    wait_for_copies<STAGES - 1>();
    __syncthreads();
#pragma unroll
    for (int i = 0; i < PIECES * PADDED / 16; i++) {
        load_left<Along<>>(running.q[i % PIECES][i / PIECES], queries, own_row + i % PIECES * 16, i / PIECES * 16);
    }
#pragma unroll 1
    for (int first = begin, turn = 0; first < end; turn = turn + 1 == STAGES ? 0 : turn + 1) {
        In* const stage = ring + turn * STAGE;
        const int own = first + own_key;
        if (own < most_end) {
            if (own + WN <= least_end) running.take<false>(call, stage + own_key * PITCH, stage, own, WN);
            else running.take<true>(call, stage + own_key * PITCH, stage, own, most_end - own);
        }
        if (first + STAGES * BN < end) {
            __syncthreads();  // every warp has read the stage
            fill(stage, first + STAGES * BN);
        }
        first += BN;
        if (first >= end) break;
        commit_copies();
        wait_for_copies<STAGES - 1>();
        __syncthreads();
    }
    if (!IS_EARLY) let_next_kernel_start();

#pragma unroll
    for (int r = 0; r < 2 * PIECES; r++) {
        running.total[r] += __shfl_xor_sync(~0u, running.total[r], 1);
        running.total[r] += __shfl_xor_sync(~0u, running.total[r], 2);
    }
    if constexpr (KEY_WARPS == 1 && SLICES == 1) {
#pragma unroll
        for (int i = 0; i < PIECES; i++) {
            const int first = own_row + 16 * i;
            const f32 factors[2] = {inverse_of_total(running.total[2 * i]), inverse_of_total(running.total[2 * i + 1])};
            store_rows(running.sums[i], factors, queries + first * PITCH, rows.count - first,
                       [&](int row) { return rows.of(call.out, first + row); });
            // Of the four threads that share two rows, two each store one's.
            const int row = first + lane % 4 * 8 + lane / 4;
            if (lane % 4 < 2 && row < rows.count) {
                store_lse(call, rows, row, lane % 4 ? running.top[2 * i + 1] : running.top[2 * i],
                          lane % 4 ? running.total[2 * i + 1] : running.total[2 * i]);
            }
        }
    } else {
        __syncthreads();  // the staged rows take the place of the queries and the ring
#pragma unroll
        for (int r = 0; r < 2 * PIECES; r++) {
            const int row = own_row + 8 * r + lane / 4;
            if (row >= rows.count) break;
            auto* const to = reinterpret_cast<Vector<f32, 2>*>(shared) + (warp % KEY_WARPS * BM + row) * (STAGED_PITCH / 2);
#pragma unroll
            for (int c = 0; c < CHUNKS; c++) to[4 * c + lane % 4] = {{running.sums[r / 2][c][r % 2 * 2], running.sums[r / 2][c][r % 2 * 2 + 1]}};
            if (lane % 4 == 0) to[PADDED / 2] = {{running.top[r], running.total[r]}};
        }
        __syncthreads();
        merge_and_store(call, rows, shared, scratch);
    }
}
