// Quantised and grouped products on Hopper. One warp keeps a ring of STAGES steps filled by the copy engine, and each
// consumer multiplies 64 rows of the weights by up to BN rows of A. Blocks are persistent, unless a cluster of them shares
// the depth of one tile.
//
// Constants: STAGES, PARTS (in a stage), PART_BYTES, RESIDENT (blocks in a multiprocessor), HAS_TAILS (see `width_of`);
// BUFFERS_AT, BARRIERS_AT and ENDS_AT (offsets in shared memory).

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

// True in one lane, always the same. Where the compiler cannot tell that a branch has one lane, it makes a loop of each copy,
// and ptxas 13.0 has been seen to lose a coordinate in those.
INLINE bool is_elected() {
    u32 is_chosen;
    asm volatile("{\n .reg .pred chosen;\n elect.sync _|chosen, 0xffffffff;\n selp.u32 %0, 1, 0, chosen;\n}" : "=r"(is_chosen));
    return is_chosen;
}

// Tells every producer that writes to a stage that this warp has read it.
INLINE void release(u32 empty) {
    if (PAIR == 1 && empty && threadIdx.x % 32 == 0) arrive(empty);
    if (PAIR > 1 && empty && threadIdx.x % 32 < PAIR) arrive_in_block(empty, threadIdx.x % 32);
}

INLINE void meet_consumers() { asm volatile("bar.sync 1, %0;" ::"n"(128 * CONSUMERS) : "memory"); }

// The last step of a group has read on into the next group, whose rows must count as zeros.
INLINE void clear_past(const Stages& ring, int lines) {
    for (int at = threadIdx.x; at < PARTS * (BM + BN) * 8; at += 128 * CONSUMERS) {
        const int part = at / ((BM + BN) * 8), chunk = at % ((BM + BN) * 8);
        if (part * DEPTH + chunk / 8 % 64 >= lines) reinterpret_cast<Vector<u32, 4>*>(ring.part(part))[chunk] = {};
    }
    publish_to_copy_engine();
    meet_consumers();
}

// Lane l holds rows 8j + 2(l % 4) and the next, for every j, of columns l / 4 and l / 4 + 8 of its warp's sixteen.
template <int N>
INLINE void store_sums(const Call& call, const Tile& tile, const Total (&sums)[N], u8* shared, int consumer) {
    const int lane = threadIdx.x % 32, left = threadIdx.x / 32 * 16 + lane / 4, rows = tile.end_row - tile.row;
    auto row_of = [&](int i) { return i / 4 * 8 + lane % 4 * 2 + i % 2; };
    if constexpr (CLUSTER_SLICES > 1) {
        // This is the block's only tile, so its sums can take the ring's place.
        Sum* const staged = reinterpret_cast<Sum*>(shared);
        meet_consumers();
#pragma unroll
        for (int i = 0; i < N; i++) staged[row_of(i) * STAGED_PITCH + left + i / 2 % 2 * 8] = as_sum(sums[i]);
        meet_consumers();
        Call of_group = call;
        of_group.m = tile.end_row;
        const Place place = {IS_DEPTH_GROUPED ? u32(tile.expert) : 0, u32(tile.slice), tile.row, tile.column};
        finish_staged_tile<BN, BM, 1, 128 * CONSUMERS>(of_group, staged, place);
    } else {
        const Column columns[2] = {{call, tile.column + left}, {call, tile.column + left + 8}};
        auto result = [&](int i) { return columns[i / 2 % 2].finish(call, as_sum(sums[i]), tile.row + row_of(i)); };
        Out* const corner = call.c + (IS_DEPTH_GROUPED * tile.expert * call.m + tile.row) * call.n + tile.column;
        if constexpr (sizeof(Out) == 4 || BN < 64) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                const int column = left + i / 2 % 2 * 8;
                if (row_of(i) < rows && tile.column + column < call.n) corner[row_of(i) * call.n + column] = result(i);
            }
        } else {
            // Through a buffer of 64 rows, from which whole lines are stored.
            constexpr int PITCH = 72;
            Out* const buffer = reinterpret_cast<Out*>(shared + BUFFERS_AT) + consumer * 64 * PITCH;
            auto meet = [&] { asm volatile("bar.sync %0, 128;" ::"r"(2 + consumer) : "memory"); };
#pragma unroll
            for (int top = 0; top < 2 * N; top += 64) {
                meet();
#pragma unroll
                for (int row = 0; row < 64; row += 16) {
                    union { Out at[8]; u32 words[4]; } own;
#pragma unroll
                    for (int i = 0; i < 8; i++) own.at[i] = result((top + row) / 2 + i);
                    const u32 to = shared_address(buffer + (row + lane / 16 * 8 + lane % 8) * PITCH + threadIdx.x % 128 / 32 * 16 + lane / 8 % 2 * 8);
                    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                                 ::"r"(to), "r"(own.words[0]), "r"(own.words[1]), "r"(own.words[2]), "r"(own.words[3]) : "memory");
                }
                meet();
#pragma unroll
                for (int down = 0; down < 64; down += 16) {
                    typedef Vector<Out, 8> Run;
                    const int row = down + threadIdx.x % 128 / 8, column = consumer * 64 + lane % 8 * 8;
                    const Run run = *reinterpret_cast<const Run*>(buffer + row * PITCH + lane % 8 * 8);
                    if (top + row < rows && tile.column + column < call.n) *reinterpret_cast<Run*>(corner + (top + row) * call.n + column) = run;
                }
            }
        }
    }
}

template <int WIDTH>
INLINE void consume(const Call& call, const Tile& tile, Stages& ring, int consumer) {
    if constexpr (HAS_TAILS && WIDTH > 64) {
        if (width_of(tile) < WIDTH) return consume<WIDTH - 64>(call, tile, ring, consumer);
    }
    Total sums[WIDTH / 2] = {};
    hold(sums);
    u32 still_read = 0;
#pragma unroll 1
    for (int depth = tile.depth; depth < tile.end_depth; depth += STEP, ring.advance()) {
        wait_for_phase(ring.full(), ring.parity);
        if (IS_DEPTH_GROUPED && depth + STEP > tile.end_depth) clear_past(ring, tile.end_depth - depth);
        if (IS_OVERLAPPED) begin_wgmmas();
#pragma unroll
        for (int part = 0; part < PARTS; part++) multiply_part(sums, ring.part(part), consumer, depth + part * DEPTH);
        if (IS_OVERLAPPED) {
            commit_wgmmas();
            wait_for_wgmmas<1>();
        } else {
            // A barrier does not keep the copy engine from overtaking reads of the scales that are still on their way.
            if (SCALING == BLOCKS) publish_to_copy_engine();
            __syncwarp();
            still_read = ring.empty();
        }
        release(still_read);
        still_read = IS_OVERLAPPED ? ring.empty() : 0;
    }
    wait_for_wgmmas<0>();
    release(still_read);
    hold(sums);
    store_sums(call, tile, sums, ring.shared, consumer);
}

INLINE void produce(const Call& call, const TensorMap& map_a, const TensorMap& map_b, const Tile& tile, Stages& ring) {
    for (int depth = tile.depth; depth < tile.end_depth; depth += STEP, ring.advance()) {
        wait_for_phase(ring.empty(), ring.parity ^ 1);
        arrive_expecting(ring.full(), PARTS * part_bytes(call, tile));
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            load_part(call, map_a, map_b, tile, depth + part * DEPTH, shared_address(ring.part(part)), ring.full());
        }
    }
}

extern "C" __global__ void __launch_bounds__(128 * CONSUMERS + 32, RESIDENT)
product(const __grid_constant__ Call call, const __grid_constant__ TensorMap map_a, const __grid_constant__ TensorMap map_b) {
    // Swizzled boxes start on multiples of 1024 bytes.
    extern __shared__ __align__(1024) u8 shared[];
    // The shuffle tells the compiler that the whole warp agrees, so descriptors can live in uniform registers.
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
    if (threadIdx.x == 128 * CONSUMERS) prefetch_map(map_a), prefetch_map(map_b);
    if (threadIdx.x < STAGES) {
        const Stages ring = {shared, threadIdx.x};
        init_barrier(ring.full(), 1);
        init_barrier(ring.empty(), 4 * CONSUMERS * PAIR);
        publish_barriers();
        publish_to_copy_engine();
    }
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
    Tile tile;
    for (u32 unit = blockIdx.x; tiles.find(unit, tile); unit += gridDim.x) {
        if (warpgroup < CONSUMERS) {
            consume<BN>(call, tile, ring, warpgroup);
        } else {
            if (is_elected()) produce(call, map_a, map_b, tile, ring);
            __syncwarp();
            if (CLUSTER_SLICES > 1) meet_cluster(), meet_cluster();
        }
        if (CLUSTER_SLICES > 1) return;
    }
    // No block may leave while its partner can still arrive on its barriers.
    if (PAIR > 1) __syncwarp(), meet_cluster();
}
