// Any convolution on any NVIDIA GPU, as a matrix product whose operands are never written out. A block computes a BM x BN
// tile over one slice of the depth. The arithmetic and the finish are those of GEMM's tiled kernel.
//
// Constants: WM, WN (a warp's part of the tile), WARPS_K (warps that share each step's depth), STAGES,
// RESIDENT (blocks that must fit in a multiprocessor's registers).

constexpr int WARPS_M = BM / WM, WARPS_N = BN / WN;
constexpr int WARP_DEPTH = BK / WARPS_K, WARP_PIECES = WARP_DEPTH / WarpTile::DEPTH;
constexpr int STAGE_ELEMENTS = PanelA::ELEMENTS + PanelB::ELEMENTS;
static_assert(THREADS == 32 * WARPS_M * WARPS_N * WARPS_K, "every warp has a part");

// Blocks that read the same part of the source are neighbours, so that it is still in the L2.
INLINE Place locate(const Call& call) {
    constexpr bool ROWS_ARE_PLACES = CHANNELS_LAST && PASS != WEIGHT_PASS;
    constexpr u32 CHANNEL_TILES = ceiling(Target::GROUP_DEPTH, ROWS_ARE_PLACES ? BN : BM), MATRICES = GROUPS * PHASES;
    const u32 tile = blockIdx.x / call.slices, inner = tile % CHANNEL_TILES, outer = tile / CHANNEL_TILES / MATRICES;
    const u32 row = ROWS_ARE_PLACES ? outer : inner, column = ROWS_ARE_PLACES ? inner : outer;
    return {tile / CHANNEL_TILES % MATRICES, blockIdx.x % call.slices, row * BM, column * BN};
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) conv_implicit(const Call call) {
    extern __shared__ __align__(16) u8 shared[];
    In* const stages = reinterpret_cast<In*>(shared);

    const Place place = locate(call);
    const Product product(place.batch);
    const u32 depth = PASS == WEIGHT_PASS ? call.images * Target::PLACES : product.elements();
    const u32 all_steps = (depth + BK - 1) / BK, each = all_steps / call.slices, longer = all_steps % call.slices;
    const u32 first_step = place.slice * each + min(place.slice, longer), steps = each + (place.slice < longer);
    PanelA a(call, product, place.row, call.m);
    PanelB b(call, product, place.column, call.n);
    wait_for_previous_kernel();
    let_next_kernel_start();

    // Fill the pipeline. A group of copies is committed even when it is empty, so that waiting can count groups.
    auto fetch = [&](u32 step, int stage) {
        if (step < steps) {
            a.fetch(stages + stage * STAGE_ELEMENTS, product, (first_step + step) * BK, depth);
            b.fetch(stages + stage * STAGE_ELEMENTS + PanelA::ELEMENTS, product, (first_step + step) * BK, depth);
        }
        commit_copies();
    };
    auto deposit = [&](u32 step, int stage) {
        if (step < steps) a.deposit(stages + stage * STAGE_ELEMENTS), b.deposit(stages + stage * STAGE_ELEMENTS + PanelA::ELEMENTS);
    };
#pragma unroll 1
    for (int stage = 0; stage < STAGES - 1; stage++) fetch(stage, stage), deposit(stage, stage);

    // Multiply. The barrier publishes this step, and frees the stage of the step before.
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int warp_row = warp / WARPS_N % WARPS_M * WM, warp_column = warp % WARPS_N * WN, plane = warp / (WARPS_M * WARPS_N);
    const In* const own_a = stages + PanelA::offset(warp_row, plane * WARP_DEPTH);
    const In* const own_b = stages + PanelA::ELEMENTS + PanelB::offset(warp_column, plane * WARP_DEPTH);
    WarpTile warp_tile;
    int stage = 0, freed = STAGES - 1;
#pragma unroll 1
    for (u32 step = 0; step < steps; step++) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
#pragma unroll
        for (int piece = 0; piece < WARP_PIECES; piece++) {
            const int k = piece * WarpTile::DEPTH;
            WarpTile::Fragments fragments;
            WarpTile::load(fragments, own_a + stage * STAGE_ELEMENTS + PanelA::offset(0, k),
                           own_b + stage * STAGE_ELEMENTS + PanelB::offset(0, k), lane);
            if (piece == 0) fetch(step + STAGES - 1, freed);
            warp_tile.multiply(fragments);
        }
        deposit(step + STAGES - 1, freed);
        freed = stage;
        stage = stage + 1 == STAGES ? 0 : stage + 1;
    }

    __syncthreads();
    Sum* const staged = reinterpret_cast<Sum*>(shared);
    warp_tile.stage(staged + (plane * BM + warp_row) * STAGED_PITCH + warp_column, lane);
    __syncthreads();
    finish_staged_tile<BM, BN, WARPS_K, THREADS>(call, staged, place);
}
