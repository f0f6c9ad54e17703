// An f32 GEMM on Hopper's bf16 tensor cores. Each input is cut into three bf16 pieces whose sum is exact. Of the nine
// products of pieces, six are computed: the other three are below the last bit of an f32 product. The tensor cores
// truncate their sums, so those cover one step only, and are then added up in f32 with rounding to nearest.
//
// One warpgroup loads a ring of STAGES steps, one cuts B, and CONSUMERS cut their own 64 rows of A and multiply. Blocks are
// persistent, and a unit of work is one slice of a tile.
//
// Constants: CONSUMERS, STAGES, TRADES_REGISTERS (the consumers need more than an even share).

constexpr int CONSUMER_WARPS = 4 * CONSUMERS;
constexpr bool COPIES = !A_BOXED || !B_BOXED;

// A place in the ring, with its stage's three barriers.
struct Ring {
    u8* shared;
    u32 index = 0, parity = 0;

    INLINE u8* stage() const { return shared + index * STAGE_BYTES; }
    INLINE u32 loaded() const { return shared_address(shared) + STAGES * STAGE_BYTES + 24 * index; }
    INLINE u32 is_cut() const { return loaded() + 8; }
    INLINE u32 empty() const { return loaded() + 16; }
    INLINE void advance() {
        if (++index == STAGES) index = 0, parity ^= 1;
    }
};

struct Work { u32 batch, slice; int row, column; Steps steps; };

INLINE Work locate_work(const Call& call, u32 unit) {
    // Blocks that run together take the same slice of neighbouring tiles, so that their operands meet in the L2.
    const u32 tiles = call.batch * call.tiles_m * call.tiles_n, slice = unit / tiles;
    const Tile tile = locate_tile(call, unit - slice * tiles);
    return {tile.batch, slice, int(tile.m * BM), int(tile.n * BN), steps_of_slice<BK>(call, slice)};
}

template <typename Task>
INLINE void for_own_work(const Call& call, Task task) {
#pragma unroll 1
    for (u32 unit = blockIdx.x; unit < call.batch * call.tiles_m * call.tiles_n * call.slices; unit += gridDim.x) task(locate_work(call, unit));
}

INLINE void load_steps(const Call& call, const TensorMap& map_a, const TensorMap& map_b, Ring ring, int thread) {
    constexpr int BOXED_BYTES = A_BOXED * PanelA::BYTES + B_BOXED * PanelB::BYTES;
    wait_for_previous_kernel();
    for_own_work(call, [&](const Work& work) {
#pragma unroll 1
        for (int step = 0, k = work.steps.first * BK; step < work.steps.count; step++, k += BK, ring.advance()) {
            u8* const a = ring.stage();
            u8* const b = a + PanelA::BYTES;
            wait_for_phase(ring.empty(), ring.parity ^ 1);
            if (thread < 32 && is_elected()) {
                arrive_expecting(ring.loaded(), BOXED_BYTES);
                if (A_BOXED) PanelA::load(a, map_a, work.row, k, call.stride_a ? work.batch : 0, ring.loaded());
                if (B_BOXED) PanelB::load(b, map_b, work.column, k, call.stride_b ? work.batch : 0, ring.loaded());
            }
            const int rows = int(call.m) - work.row, columns = int(call.n) - work.column, depth = int(call.k) - k;
            if (!A_BOXED) PanelA::copy(a, call.a + work.batch * call.stride_a, call.lda, work.row, k, rows, depth, thread);
            if (!B_BOXED) PanelB::copy(b, call.b + work.batch * call.stride_b, call.ldb, work.column, k, columns, depth, thread);
            if (COPIES) arrive_after_copies(ring.loaded());
        }
    });
    if (COPIES) asm volatile("cp.async.wait_all;" ::: "memory");
}

INLINE void cut_steps(const Call& call, Ring ring, int thread) {
    for_own_work(call, [&](const Work& work) {
#pragma unroll 1
        for (u32 step = 0; step < work.steps.count; step++, ring.advance()) {
            wait_for_phase(ring.loaded(), ring.parity);
            cut_b(ring.stage(), thread);
            publish_to_copy_engine();
            __syncwarp();
            if (thread % 32 == 0) arrive(ring.is_cut());
        }
    });
}

template <bool ADDS>
INLINE void multiply_pieces(Sums& sums, const u32 (&a)[4], u64 b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n" TEXT(BN) "k16.f32.bf16.bf16 {" SUM_REGISTERS "}, "
                 "{" INPUT_0 ", " INPUT_1 ", " INPUT_2 ", " INPUT_3 "}, " INPUT_4 ", " INPUT_5 ", 1, 1, 0;"
                 : SUM_OPERANDS(sums) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(ADDS)));
}

INLINE void multiply_step(Sums& sums, const PiecesOfA& a, const u8* stage) {
    // The smallest products come first, so that only the last two lose bits that count.
    constexpr int OF_A[6] = {2, 1, 0, 1, 0, 0}, OF_B[6] = {0, 1, 2, 0, 1, 0};
    const u64 b = describe<2 * BK>(shared_address(stage) + PIECES_AT, 16);
    begin_wgmmas();
#pragma unroll
    for (int i = 0; i < 12; i++) {
        const u64 own_b = b + (OF_B[i / 2] * PIECE_BYTES + i % 2 * 32) / 16;
        if (i == 0) multiply_pieces<false>(sums, a[0][OF_A[0]], own_b);
        if (i > 0) multiply_pieces<true>(sums, a[i % 2][OF_A[i / 2]], own_b);
    }
    commit_wgmmas();
    wait_for_wgmmas<0>();
    pin(sums);
}

INLINE void prefetch_first_work(const Call& call) {
    const Work work = locate_work(call, blockIdx.x);
    const i64 k = i64(work.steps.first) * BK, depth = min(call.k - k, i64(work.steps.count) * BK);
    const In* a = call.a + work.batch * call.stride_a + (A_ALONG_K ? work.row * call.lda + k : k * call.lda + work.row);
    const In* b = call.b + work.batch * call.stride_b + (B_ALONG_K ? work.column * call.ldb + k : k * call.ldb + work.column);
    prefetch_panel<A_ALONG_K>(call, a, call.lda, places_before(call.m, work.row, BM), depth, {u32(work.column) / BN, call.tiles_n, 2 * BM});
    prefetch_panel<B_ALONG_K>(call, b, call.ldb, places_before(call.n, work.column, BN), depth, {u32(work.row) / BM, call.tiles_m, 2 * BM});
}

INLINE void consume(const Call& call, Ring ring, int warp, int lane) {
    const int row = 16 * warp + lane / 4;
    if (call.early > 1) prefetch_first_work(call);
    take_turn(call);
    Sums of_step = {};
    for_own_work(call, [&](const Work& work) {
        Sums sums = {};
#pragma unroll 1
        for (u32 step = 0; step < work.steps.count; step++, ring.advance()) {
            PiecesOfA a;
            wait_for_phase(ring.loaded(), ring.parity);
            cut_a(a, ring.stage(), row, lane);
            wait_for_phase(ring.is_cut(), ring.parity);
            multiply_step(of_step, a, ring.stage());
            if (lane == 0) arrive(ring.empty());
#pragma unroll
            for (int i = 0; i < BN / 2; i++) sums[i] += of_step[i];
        }
        const Results results = {call, work.batch, work.slice, work.row + row, work.column + lane % 4 * 2};
        results.unlift(sums, of_step, work.steps);
        results.store(sums);
        __syncwarp();
    });
}

extern "C" __global__ void __launch_bounds__(128 * (CONSUMERS + 2), 1)
gemm(const __grid_constant__ Call call, const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b,
     const __grid_constant__ TensorMap) {
    extern __shared__ __align__(1024) u8 shared[];
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), thread = threadIdx.x % 128;
    if (threadIdx.x == 32) {
        if (A_BOXED) prefetch_map(map_a);
        if (B_BOXED) prefetch_map(map_b);
    }
    if (threadIdx.x < STAGES) {
        const Ring ring = {shared, threadIdx.x};
        init_barrier(ring.loaded(), COPIES ? 1 + 128 : 1);
        init_barrier(ring.is_cut(), 4);
        init_barrier(ring.empty(), CONSUMER_WARPS);
        publish_barriers();
        publish_to_copy_engine();
    }
    __syncthreads();

    if (warp < CONSUMER_WARPS) {
        if (TRADES_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 200;");
        consume(call, {shared}, warp, thread % 32);
    } else if (warp < CONSUMER_WARPS + 4) {
        if (TRADES_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
        cut_steps(call, {shared}, thread);
    } else {
        if (TRADES_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
        if (COPIES || warp == CONSUMER_WARPS + 4) load_steps(call, map_a, map_b, {shared}, thread);
    }
}
