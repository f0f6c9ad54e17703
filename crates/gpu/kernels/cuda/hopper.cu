// A 16-bit GEMM for Hopper. A producer keeps a ring of STAGES steps filled in shared memory, and CONSUMERS warpgroups
// multiply them. Blocks are persistent: each takes every gridDim-th tile, so the producer loads the next tile while the
// consumers store this one. With STORE_STAGED a block takes one tile, over one slice of K.
//
// Constants: STAGES, THREADS, RESIDENT (blocks in a multiprocessor), BARRIERS_AT (their offset in shared memory),
// PRODUCER_REGISTERS and CONSUMER_REGISTERS (0 leaves the registers evenly shared).

constexpr int PAIR = PAIR_M * PAIR_N, CONSUMER_WARPS = 4 * CONSUMERS;
static_assert(PAIR == 1 || STORE != STORE_STAGED, "a cluster shares either operands or a tile's sums");

// A place in the ring. Each stage has a barrier for "full" and one for "empty".
struct Ring {
    u32 base, stage = 0, parity = 0;

    INLINE u32 offset() const { return stage * STAGE_BYTES; }
    INLINE u32 full() const { return base + BARRIERS_AT + 16 * stage; }
    INLINE u32 empty() const { return full() + 8; }
    INLINE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

// One block's share of a unit of work. In a pair, one block's tile can lie wholly outside C.
struct Work { u32 batch, slice; int row, column; Steps steps; };

INLINE u32 units_of_work(const Call& call) { return call.batch * call.tiles_m * call.tiles_n * call.slices; }

INLINE Work locate_work(const Call& call, u32 unit) {
    const u32 rank = blockIdx.x % PAIR, slice = STORE == STORE_STAGED ? unit % call.slices : 0;
    const Tile tile = locate_tile(call, STORE == STORE_STAGED ? unit / call.slices : unit);
    const int row = (tile.m * PAIR_M + rank % PAIR_M) * BM, column = (tile.n * PAIR_N + rank % PAIR_N) * BN;
    const Steps all = {0, u32(int(call.k) + BK - 1) / BK};
    return {tile.batch, slice, row, column, STORE == STORE_STAGED ? steps_of_slice<BK>(call, slice) : all};
}

INLINE void produce(const Call& call, const TensorMap& map_a, const TensorMap& map_b, u8* shared, int thread) {
    const int rank = blockIdx.x % PAIR;
    Ring ring = {shared_address(shared)};
    bool has_waited = false;
    for (u32 unit = blockIdx.x / PAIR; unit < units_of_work(call); unit += gridDim.x / PAIR) {
        const Work work = locate_work(call, unit);
        const int matrix_a = call.stride_a ? work.batch : 0, matrix_b = call.stride_b ? work.batch : 0;
        if (!has_waited) {
            const u32 ahead = thread == 0 && call.early ? min(work.steps.count, (call.early - 1) * STAGES) : 0;
            for (u32 step = work.steps.first; step < work.steps.first + ahead; step++) {
                if (!SHIFTED) PanelA::prefetch(map_a, work.row, step * BK, matrix_a, rank);
                PanelB::prefetch(map_b, work.column, step * BK, matrix_b, rank);
            }
            wait_for_previous_kernel();
            has_waited = true;
        }
#pragma unroll 1
        for (u32 step = work.steps.first; step < work.steps.first + work.steps.count; step++, ring.advance()) {
            wait_for_phase(ring.empty(), ring.parity ^ 1);
            const u32 stage = ring.base + ring.offset();
            if (thread == 0) {
                arrive_expecting(ring.full(), SHIFTED ? PanelB::BYTES : STAGE_BYTES);
                if (!SHIFTED) PanelA::load(stage, map_a, work.row, step * BK, matrix_a, rank, ring.full());
                PanelB::load(stage + A_BYTES, map_b, work.column, step * BK, matrix_b, rank, ring.full());
            }
            if (SHIFTED) {
                ShiftedPanel::copy(shared + ring.offset(), call, work.batch, work.row, step * BK, thread);
                arrive_after_copies(ring.full());
            }
        }
    }
    if (SHIFTED) asm volatile("cp.async.wait_all;" ::: "memory");
}

// Tells every producer that writes to a stage that this warp has read it.
INLINE void release(u32 empty, int lane) {
    if (PAIR == 1 && lane == 0) arrive(empty);
    if (PAIR > 1 && lane < PAIR) arrive_in_block(empty, lane);
}

INLINE void multiply(Sums (&sums)[BANDS], const Call& call, const Work& work, Ring& ring, const u8* shared, int warp, int lane) {
    const ShiftedPanel::Reader reader = ShiftedPanel::reader(call, work.batch, work.row, warp, lane);
    u32 still_read = 0;
#pragma unroll 1
    for (u32 step = 0; step < work.steps.count; step++, ring.advance()) {
        wait_for_phase(ring.full(), ring.parity);
        const u64 a = PanelA::descriptor(ring.base + ring.offset()) + warp / 4 * BANDS * PanelA::NEXT_ROWS;
        const u64 b = PanelB::descriptor(ring.base + ring.offset() + A_BYTES);
        u32 pieces[BK / 16][4];
        if (SHIFTED) ShiftedPanel::read(pieces, shared + ring.offset(), reader);
        begin_wgmmas();
#pragma unroll
        for (int piece = 0; piece < BK / 16; piece++) {
#pragma unroll
            for (int band = 0; band < BANDS; band++) {
                if (SHIFTED) {
                    wgmma(sums[band], pieces[piece], b + piece * PanelB::NEXT_PIECE);
                } else {
                    wgmma(sums[band], a + piece * PanelA::NEXT_PIECE + band * PanelA::NEXT_ROWS, b + piece * PanelB::NEXT_PIECE);
                }
            }
        }
        commit_wgmmas();
        if (SHIFTED) {
            // The next step overwrites A's registers. Meanwhile the other warpgroup keeps the tensor cores busy.
            wait_for_wgmmas<0>();
            release(ring.empty(), lane);
        } else {
            wait_for_wgmmas<1>();
            if (step > 0) release(still_read, lane);
            still_read = ring.empty();
        }
    }
    wait_for_wgmmas<0>();
    if (!SHIFTED && work.steps.count > 0) release(still_read, lane);
}

INLINE void sync_consumers() { asm volatile("bar.sync 1, %0;" ::"n"(32 * CONSUMER_WARPS) : "memory"); }

INLINE void consume(const Call& call, const TensorMap& map_c, u8* shared, int warp, int lane) {
    Ring ring = {shared_address(shared)};
    wait_for_previous_kernel();
    for (u32 unit = blockIdx.x / PAIR; unit < units_of_work(call); unit += gridDim.x / PAIR) {
        const Work work = locate_work(call, unit);
        Sums sums[BANDS] = {};
#pragma unroll
        for (int band = 0; band < BANDS; band++) pin(sums[band]);
        multiply(sums, call, work, ring, shared, warp, lane);
#pragma unroll
        for (int band = 0; band < BANDS; band++) pin(sums[band]);

        if constexpr (STORE == STORE_STAGED) {
            // This is the block's only tile, so its sums can take the ring's place.
            Sum* staged = reinterpret_cast<Sum*>(shared);
            sync_consumers();
            stage_sums(staged, sums, warp, lane);
            sync_consumers();
            Call of_c = call;
            if (SWAPPED) of_c.m = call.n, of_c.n = call.m;
            const Place place = {work.batch, work.slice, SWAPPED ? work.column : work.row, SWAPPED ? work.row : work.column};
            finish_staged_tile<SWAPPED ? BN : BM, SWAPPED ? BM : BN, 1, 32 * CONSUMER_WARPS>(of_c, staged, place);
            return;
        } else {
            u8* buffer = shared + STAGES * STAGE_BYTES + warp * WARP_BUFFER_BYTES;
            WarpResults{call, buffer, int(work.batch), work.row, work.column, warp, lane}.store(sums, map_c);
        }
    }
    wait_until_stores_have_read();
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
gemm(const __grid_constant__ Call call, const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b,
     const __grid_constant__ TensorMap map_c) {
    // Swizzled boxes start on multiples of 1024 bytes.
    extern __shared__ __align__(1024) u8 shared[];
    // The shuffle tells the compiler that the whole warp agrees, so descriptors can live in uniform registers.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;

    if (call.early) let_next_kernel_start();
    if (threadIdx.x == 32 * CONSUMER_WARPS) {
        if (!SHIFTED) prefetch_map(map_a);
        prefetch_map(map_b);
        if (STORE == STORE_BOXES) prefetch_map(map_c);
    }
    if (threadIdx.x < STAGES) {
        const Ring ring = {shared_address(shared), threadIdx.x};
        init_barrier(ring.full(), SHIFTED ? 1 + 128 : 1);
        init_barrier(ring.empty(), CONSUMER_WARPS * PAIR);
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        publish_to_copy_engine();
    }
    if (PAIR > 1) sync_cluster(); else __syncthreads();

    if (warp >= CONSUMER_WARPS) {
#if PRODUCER_REGISTERS
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
#endif
        const int thread = threadIdx.x - 32 * CONSUMER_WARPS;
        if (SHIFTED || thread == 0) produce(call, map_a, map_b, shared, thread);
        __syncwarp();
        if (STORE == STORE_STAGED && slices_form_cluster(call)) sync_cluster(), sync_cluster();
        if (PAIR > 1) sync_cluster();
    } else {
#if CONSUMER_REGISTERS
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS));
#endif
        consume(call, map_c, shared, warp, lane);
        // No block may leave while its partner can still arrive on its barriers.
        if (PAIR > 1) sync_cluster();
    }
}
