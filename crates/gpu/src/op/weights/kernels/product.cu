// Quantised and grouped products on Hopper. One warp keeps a ring of STAGES steps filled by the copy engine, and each
// consumer multiplies 64 rows of the weights by up to BN rows of A. Blocks are persistent, unless a cluster of them shares
// the depth of one tile.
//
// Constants: STAGES, PARTS (in a stage), PART_BYTES, RESIDENT (blocks in a multiprocessor), TRADES_REGISTERS (the producer is a
// warpgroup, which gives most of its registers to the two consumers); BARRIERS_AT, POSTS_AT and ENDS_AT (offsets in shared memory).

constexpr int CONSUMERS = BM / 64;
// Whether the tensor cores read a stage after the next has been begun.
constexpr bool IS_OVERLAPPED = !IS_UNPACKED && !IS_PROMOTED;

// A place in the ring. Each stage has a barrier for "full" and one for "empty".
struct Stages {
    u8* shared;
    u32 stage = 0, parity = 0;

    INLINE u8* part(int number) const { return shared + (stage * PARTS + number) * PART_BYTES; }
    INLINE u32 full() const { return shared_address(shared) + BARRIERS_AT + 16 * stage; }
    INLINE u32 empty() const { return full() + 8; }
    INLINE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

// Tells every producer that writes to a stage that this warp has read it.
INLINE void release(u32 empty) {
    if (PAIR == 1 && empty && threadIdx.x % 32 == 0) arrive(empty);
    if (PAIR > 1 && empty && threadIdx.x % 32 < PAIR) arrive_in_block(empty, threadIdx.x % 32);
}

// The last step of a group has read on into the next group, whose rows must count as zeros.
INLINE void clear_past(const Stages& ring, int lines) {
    for (int at = threadIdx.x; at < PARTS * (BM + BN) * 8; at += 128 * CONSUMERS) {
        const int part = at / ((BM + BN) * 8), chunk = at % ((BM + BN) * 8);
        if (part * DEPTH + chunk / 8 % 64 >= lines) reinterpret_cast<Vector<u32, 4>*>(ring.part(part))[chunk] = {};
    }
    publish_to_copy_engine();
    meet_consumers();
}

// See `Units` for why an empty group takes a step.
INLINE int end_of_steps(const Tile& tile) { return IS_DYNAMIC ? max(tile.end_depth, tile.depth + 1) : tile.end_depth; }

template <int WIDTH>
INLINE void consume(const Call& call, const Tile& tile, Stages& ring, Results& results) {
    if constexpr (WIDTH > TAIL) {
        if (width_of(tile) < WIDTH) return consume<WIDTH - TAIL>(call, tile, ring, results);
    }
    Total sums[WIDTH / 2] = {};
    hold(sums);
    u32 still_read = 0;
    BlockScales scales = {call, tile};
#pragma unroll 1
    for (int depth = tile.depth; depth < end_of_steps(tile); depth += STEP, ring.advance()) {
        wait_for_phase(ring.full(), ring.parity);
        if (IS_DEPTH_GROUPED && depth + STEP > tile.end_depth) clear_past(ring, tile.end_depth - depth);
        if (IS_OVERLAPPED) begin_wgmmas();
#pragma unroll
        for (int part = 0; part < PARTS; part++) multiply_part(sums, ring.part(part), results.consumer, depth + part * DEPTH, scales);
        if (IS_OVERLAPPED) {
            commit_wgmmas();
            wait_for_wgmmas<1>();
        } else {
            // A barrier does not keep the copy engine from overtaking reads of the scales that are still on their way.
            if (HAS_SCALES_OF_ROWS) publish_to_copy_engine();
            __syncwarp();
            still_read = ring.empty();
        }
        release(still_read);
        still_read = IS_OVERLAPPED ? ring.empty() : 0;
        // The tensor cores are busy meanwhile. Leaving out every other step spreads the writes.
        if (IS_DEFERRED && results.is_pending() && depth / STEP % 2 == 0) results.store_piece();
    }
    results.store_the_rest();
    wait_for_wgmmas<0>();
    release(still_read);
    hold(sums);
    results.take(tile, sums);
}

INLINE void produce(const Call& call, const TensorMap& map_a, const TensorMap& map_b, const Tile& tile, Stages& ring, const Units& units) {
    // The answer takes a few steps to come.
    const int asks_at = max(tile.depth, (end_of_steps(tile) - 1 - tile.depth) / STEP * STEP + tile.depth - 2 * STEP);
    u32 answer = 0;
    for (int depth = tile.depth; depth < end_of_steps(tile); depth += STEP, ring.advance()) {
        if (depth == asks_at) answer = Units::ask(call);
        wait_for_phase(ring.empty(), ring.parity ^ 1);
        arrive_expecting(ring.full(), PARTS * part_bytes(call, tile));
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            load_part(call, map_a, map_b, tile, depth + part * DEPTH, shared_address(ring.part(part)), ring.full());
        }
    }
    units.post(answer);
}

extern "C" __global__ void __launch_bounds__(128 * CONSUMERS + (TRADES_REGISTERS ? 128 : 32), RESIDENT)
product(const __grid_constant__ Call call, const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b) {
    // Swizzled boxes start on multiples of 1024 bytes.
    extern __shared__ __align__(1024) u8 shared[];
    // The shuffle tells the compiler that the whole warp agrees, so descriptors can live in uniform registers.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (threadIdx.x == 128 * CONSUMERS) prefetch_map(map_a), prefetch_map(map_b);
    if (threadIdx.x < STAGES) {
        const Stages ring = {shared, threadIdx.x};
        init_barrier(ring.full(), 1);
        init_barrier(ring.empty(), 4 * CONSUMERS * PAIR);
        publish_barriers();
        publish_to_copy_engine();
    }
    if (IS_DYNAMIC && threadIdx.x < Units::POSTS) reinterpret_cast<u32*>(shared + POSTS_AT)[threadIdx.x] = 0;
    let_next_kernel_start();
    wait_for_previous_kernel();
    int* const ends = reinterpret_cast<int*>(shared + ENDS_AT);
    for (int expert = threadIdx.x; expert < EXPERTS; expert += blockDim.x) {
        ends[expert] = max(0, min(call.ends[expert], IS_DEPTH_GROUPED ? int(call.k) : int(call.m)));
    }
    __syncthreads();
    if (PAIR > 1) meet_cluster();

    Stages ring = {shared};
    Tiles tiles = {call, ends};
    Units units = {shared_address(shared) + POSTS_AT};
    Tile tile;
    if (warp >= 4 * CONSUMERS) {
        if (TRADES_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        for (; warp == 4 * CONSUMERS && tiles.find(units.unit, tile); units.advance()) {
            if (is_elected()) produce(call, map_a, map_b, tile, ring, units);
            __syncwarp();
            if (CLUSTER_SLICES > 1) return meet_cluster(), meet_cluster();
        }
    } else {
        if (TRADES_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        Results results = {call, shared, warp / 4};
        for (; tiles.find(units.unit, tile); units.advance()) {
            consume<BN>(call, tile, ring, results);
            if (CLUSTER_SLICES > 1) return;
        }
        results.store_the_rest();
    }
    // No block may leave while its partner can still arrive on its barriers.
    if (PAIR > 1) __syncwarp(), meet_cluster();
}
