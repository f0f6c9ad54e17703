// Attention's backward pass by mma.sync. Each gradient is summed by one warp, so there are no atomics and the bits repeat.
//
// A block owns either BM rows, and finds their dQ, or BM keys, and finds their dK and dV. Each warp keeps WM of those, while
// the other side passes through a ring of STAGES in steps of WN. Both kinds work out the same weights, one as the other's
// transpose. The blocks of a head are neighbours in the grid, so that they share what they read in the L2.
//
// Constants: BM, STAGES, RESIDENT.

constexpr int PIECES = WM / 16;
static_assert(THREADS == 32 * BM / WM, "each warp has its own rows or keys");

template <int COUNT>
struct alignas(16) KeyTile {
    In factors[2][COUNT * PITCH];  // K and V

    INLINE void fill(const Call& call, int first) {
        copy_rows<COUNT>(factors[0], call.keys() - first, [&](int row) { return call.k.row(blockIdx.z, blockIdx.y, first + row); });
        copy_rows<COUNT>(factors[1], call.keys() - first, [&](int row) { return call.v.row(blockIdx.z, blockIdx.y, first + row); });
    }
    INLINE void prepare(const Call&, int) {}
};

template <int COUNT>
struct alignas(16) RowTile {
    In factors[2][COUNT * PITCH];  // Q and the output's gradient
    In out[COUNT * PITCH];
    Summary summaries[COUNT];
    int shifts[COUNT];  // of the bias's rows

    // Four threads share a row, and each prepares only what it has copied itself. That spares a barrier.
    template <typename Visit>
    static INLINE void for_each_own_row(Visit visit) {
#pragma unroll
        for (int first = 0; first < COUNT; first += THREADS / 4) {
            if (first + THREADS / 4 <= COUNT || first + threadIdx.x / 4 < COUNT) visit(first + threadIdx.x / 4);
        }
    }

    INLINE void fill(const Call& call, int first) {
        const Rows rows(call, first, COUNT);
        for_each_own_row([&](int row) {
            for_each_chunk<1, 4>(threadIdx.x % 4, [&](int, int column) {
                const int valid = row < rows.count && column < WIDTH ? 16 : 0, at = row * PITCH + column;
                copy_async<16>(factors[0] + at, rows.of(call.q, row) + column, valid);
                copy_async<16>(factors[1] + at, rows.of(call.d_out, row) + column, valid);
                copy_async<16>(out + at, rows.of(call.out, row) + column, valid);
            });
            if (threadIdx.x % 4 == 0) copy_async<4>(&summaries[row].lse, rows.lse_of_head(call, row) + rows.query(row), row < rows.count ? 4 : 0);
        });
    }

    // Comes once this thread's copies have finished.
    INLINE void prepare(const Call& call, int first) {
        for_each_own_row([&](int row) {
            f32 dot = 0;
            for_each_chunk<1, 4>(threadIdx.x % 4, [&](int, int column) {
                dot += dot_of_chunks(factors[1] + row * PITCH + column, out + row * PITCH + column);
            });
            const Summary summary = summarise(threadIdx.x % 4 == 0 ? summaries[row].lse : 0, dot);
            if (threadIdx.x % 4 != 0) return;
            summaries[row] = summary;
            if (HAS_BIAS) shifts[row] = shift_of(Rows(call, first, COUNT).of(call.bias, row));
        });
    }
};

template <bool IS_FIRST, typename First, typename Second> struct Choice { typedef First Type; };
template <typename First, typename Second> struct Choice<false, First, Second> { typedef Second Type; };

template <bool OWNS_KEYS>
struct Block {
    static constexpr int ROWS = OWNS_KEYS ? WN : BM, KEYS = OWNS_KEYS ? BM : WN;

    struct Stage {
        typename Choice<OWNS_KEYS, RowTile<WN>, KeyTile<WN>>::Type tile;
#if HAS_BIAS
        In bias[ROWS * (KEYS + 8)];
#endif
    };
    typename Choice<OWNS_KEYS, KeyTile<BM>, RowTile<BM>>::Type own;
    Stage ring[STAGES];

    INLINE void fill(const Call& call, Stage& stage, int own_first, int first) {
        stage.tile.fill(call, first);
#if HAS_BIAS
        const Rows rows(call, OWNS_KEYS ? first : own_first, ROWS);
        const int key = OWNS_KEYS ? own_first : first;
        copy_bias<ROWS, KEYS>(stage.bias, rows.count, min(KEYS, call.keys() - key), [&](int row) { return rows.of(call.bias, row) + key; });
#endif
    }

    INLINE const RowTile<ROWS>& rows_in(const Stage& stage) const {
        if constexpr (OWNS_KEYS) return stage.tile;
        else return own;
    }

    INLINE void run(const Call& call, int own_first) {
        const int lane = threadIdx.x % 32, strip = __shfl_sync(~0u, threadIdx.x / 32, 0) * WM, all_rows = call.queries * GROUP;
        const int own_count = (OWNS_KEYS ? call.keys() : all_rows) - own_first, strip_first = own_first + strip;
        // What owners from `first` to `last` meet on the other side.
        auto begin_for = [&](int first) { return OWNS_KEYS && IS_CAUSAL ? first * GROUP : 0; };
        auto end_for = [&](int last) -> int { return OWNS_KEYS ? all_rows : IS_CAUSAL ? min(call.keys(), last / GROUP + 1) : call.keys(); };
        const int begin = begin_for(own_first), end = end_for(own_first + BM - 1);
        const int strip_begin = begin_for(strip_first), strip_end = strip < own_count ? end_for(strip_first + WM - 1) : 0;
        const int whole_begin = begin_for(strip_first + WM - 1), whole_end = end_for(strip_first);

        own.fill(call, own_first);
#pragma unroll 1
        for (int turn = 0; turn < STAGES; turn++) {
            if (begin + turn * WN < end) fill(call, ring[turn], own_first, begin + turn * WN);
            commit_copies();
        }
        wait_for_copies<STAGES - 1>();
        own.prepare(call, own_first);
        if (begin < end) ring[0].tile.prepare(call, begin);
        __syncthreads();

        u32 held[2][PIECES][PADDED / 16][4];
#pragma unroll
        for (int i = 0; i < 2 * PIECES * PADDED / 16; i++) {
            const int piece = i / 2 % PIECES, k = i / 2 / PIECES;
            if (HOLDS) load_left<Along<>>(held[i % 2][piece][k], own.factors[i % 2], strip + 16 * piece, 16 * k);
        }
        f32 sums[1 + OWNS_KEYS][PIECES][CHUNKS][4] = {};

        // Takes in 16 of a stage's rows or keys, from `at` on. They are the other side's `first` and those that follow.
        auto take = [&](const Stage& stage, int at, int first) {
            f32 products[2][PIECES][2][4] = {};  // the scores, and the weights' gradients
#pragma unroll
            for (int step = 0; step < 2 * PADDED / 16; step++) {
                const int side = step % 2, k = step / 2;
                u32 b[2][2];
                load_right<Along<>>(b, stage.tile.factors[side], at, 16 * k);
#pragma unroll
                for (int i = 0; i < PIECES; i++) {
                    if (!HOLDS) load_left<Along<>>(held[side][i][k], own.factors[side], strip + 16 * i, 16 * k);
                    mma(products[side][i][0], held[side][i][k], b[0]), mma(products[side][i][1], held[side][i][k], b[1]);
                }
            }
            // The sums' element e is at x on the block's own side, and at y among these 16.
            auto x_of = [&](int e) { return strip + e / 8 * 16 + e / 2 % 2 * 8 + lane / 4; };
            auto y_of = [&](int e) { return e / 4 % 2 * 8 + lane % 4 * 2 + e % 2; };
            auto element = [&](int side, int e) -> f32& { return products[side][e / 8][e / 4 % 2][e % 4]; };
#pragma unroll
            for (int e = 0; e < 8 * PIECES; e++) {
                const int row = OWNS_KEYS ? at + y_of(e) : x_of(e);
                const Summary summary = rows_in(stage).summaries[row];
#if HAS_BIAS
                const In bias = stage.bias[row * (KEYS + 8) + rows_in(stage).shifts[row] + (OWNS_KEYS ? x_of(e) : at + y_of(e))];
                element(0, e) = power_of_two((element(0, e) * call.scale + widen(bias) - summary.lse) * LOG2_E);
#else
                element(0, e) = power_of_two(element(0, e) * (call.scale * LOG2_E) - summary.lse);
#endif
                element(1, e) = element(0, e) * (element(1, e) - summary.dot);
            }
            if (first < whole_begin || first + 16 > whole_end) {
#pragma unroll
                for (int e = 0; e < 8 * PIECES; e++) {
                    const int x = own_first + x_of(e), y = first + y_of(e);
                    if (y < begin_for(x) || y >= end_for(x)) element(0, e) = element(1, e) = 0;
                }
            }
            // The scores' gradients meet Q or K, and the weights meet the output's gradient.
#pragma unroll
            for (int side = 0; side < 1 + OWNS_KEYS; side++) {
                u32 a[PIECES][4];
#pragma unroll
                for (int i = 0; i < PIECES; i++) round_to_left(a[i], products[1 - side][i][0], products[1 - side][i][1]);
#pragma unroll
                for (int c = 0; c < PADDED / 16; c++) {
                    u32 b[2][2];
                    load_right<Across<>>(b, stage.tile.factors[side], 16 * c, at);
#pragma unroll
                    for (int i = 0; i < 2 * PIECES; i++) mma(sums[side][i / 2][2 * c + i % 2], a[i / 2], b[i % 2]);
                }
            }
        };

#pragma unroll 1
        for (int first = begin, turn = 0; first < end;) {
#pragma unroll 1
            for (int at = max(0, strip_begin - first); at < min(WN, strip_end - first); at += 16) take(ring[turn], at, first + at);
            if (first + STAGES * WN < end) {
                __syncthreads();  // every warp has read the stage
                fill(call, ring[turn], own_first, first + STAGES * WN);
            }
            first += WN, turn = turn + 1 == STAGES ? 0 : turn + 1;
            if (first >= end) break;
            commit_copies();
            wait_for_copies<STAGES - 1>();
            ring[turn].tile.prepare(call, first);
            __syncthreads();
        }

#pragma unroll
        for (int i = 0; i < (1 + OWNS_KEYS) * PIECES; i++) {
            const int side = i / PIECES, first = strip + i % PIECES * 16;
            const f32 factor = side == 0 ? call.scale : 1;
            store_rows(sums[side][i % PIECES], {factor, factor}, own.factors[side] + first * PITCH, own_count - first, [&](int row) {
                if (OWNS_KEYS) return (side == 0 ? call.d_k : call.d_v).row(blockIdx.z, blockIdx.y, own_first + first + row);
                return Rows(call, own_first, BM).of(call.d_q, first + row);
            });
        }
    }
};

static_assert(sizeof(Block<true>) <= SHARED_BYTES && sizeof(Block<false>) <= SHARED_BYTES, "the host knows the layout's size");

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) backward(const __grid_constant__ Call call) {
    extern __shared__ __align__(128) u8 shared[];
    const u32 key_blocks = (call.keys() + BM - 1) / BM;
    let_next_kernel_start();
    wait_for_previous_kernel();
    if (blockIdx.x < key_blocks) reinterpret_cast<Block<true>*>(shared)->run(call, blockIdx.x * BM);
    else reinterpret_cast<Block<false>*>(shared)->run(call, (blockIdx.x - key_blocks) * BM);
}
