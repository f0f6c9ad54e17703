// One part of a stage: DEPTH steps along k of B, of A and of their scales. How it is loaded, and how it is multiplied.
//
// Constants: DEPTH, A_AT and SCALES_AT (offsets in a part), WEIGHTS_ALONG_K, BOX_ROWS (of A), IS_PROMOTED (each part's
// sums are added in f32), RUNS, SHAPE and MODIFIERS (of the instruction), and, since inline assembly cannot count,
// EACH_WIDTH with REGISTERS_, TOTALS_ and INPUTS_ of each.

constexpr bool IS_UNPACKED = KIND == INT8_WEIGHTS || KIND == INT4_WEIGHTS;
// A box has lines of 128 bytes. One that lies across k has 64 of them.
constexpr int LINE = KIND == FP8 || KIND == INT8 ? 128 : 64, BOX_BYTES = 64 * 128;
// Whether each part brings block scales along. A swapped kernel needs so few that it reads them itself.
constexpr bool HAS_SCALES_OF_ROWS = SCALING == BLOCKS && !SWAPPED;
constexpr int GROUPS_IN_PART = GROUP < DEPTH ? DEPTH / GROUP : 1;

#define INSTRUCTION(WIDTH) "wgmma.mma_async.sync.aligned.m64n" #WIDTH SHAPE " " REGISTERS_##WIDTH ", " INPUTS_##WIDTH MODIFIERS ";"
#if KIND >= INT8_WEIGHTS
#define DEFINE_MULTIPLY(WIDTH) \
    INLINE void multiply(Total (&sums)[WIDTH / 2], const u32 (&b)[4], u64 a) { \
        asm volatile(INSTRUCTION(WIDTH) : TOTALS_##WIDTH : "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "l"(a)); \
    }
#else
#define DEFINE_MULTIPLY(WIDTH) \
    template <bool ADDS = true> \
    INLINE void multiply(Total (&sums)[WIDTH / 2], u64 b, u64 a) { \
        asm volatile(INSTRUCTION(WIDTH) : TOTALS_##WIDTH : "l"(b), "l"(a), "n"(int(ADDS))); \
    }
#endif
EACH_WIDTH(DEFINE_MULTIPLY)

// Keeps the compiler from moving uses of the sums across this point, since it cannot see that wgmma is asynchronous.
template <int N>
INLINE void hold(f32 (&sums)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int N>
INLINE void hold(int (&sums)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+r"(sums[i])::"memory");
}

// The bytes of the scales that lie along a tile's edge.
INLINE u32 edge_bytes(const Call& call, const Tile& tile) {
    return 4 * (KIND == INT4_WEIGHTS ? min(BM, int(call.n) - tile.column) : min(BN, int(call.m) - tile.row));
}

INLINE u32 part_bytes(const Call& call, const Tile& tile) {
    const u32 scales = KIND == INT4_WEIGHTS ? GROUPS_IN_PART * edge_bytes(call, tile) : HAS_SCALES_OF_ROWS ? edge_bytes(call, tile) + 16 : 0;
    return A_AT + DEPTH / LINE * width_of(tile) * 128 + scales;
}

// Boxes read zeros past the end of k, and the scales there repeat the last.
INLINE void load_part(const Call& call, const TensorMap& map_a, const TensorMap& map_b, const Tile& tile, int depth, u32 to, u32 barrier) {
    const int matrix = IS_DEPTH_GROUPED ? 0 : tile.expert, last = call.k - 1;
    if (KIND == INT4_WEIGHTS) {
        load_box<1>(to, map_b, {0, depth / 32, tile.column / 8}, barrier);
    } else if (WEIGHTS_ALONG_K) {
        load_box<1>(to, map_b, {depth, tile.column, matrix}, barrier);
    } else {
#pragma unroll
        for (int box = 0; box < BM / 64; box++) load_box<1>(to + box * BOX_BYTES, map_b, {tile.column + 64 * box, depth, matrix}, barrier);
    }
#pragma unroll
    for (int line = 0; line < DEPTH / LINE; line++) {
#pragma unroll 1
        for (int row = blockIdx.x % PAIR * BOX_ROWS; row < width_of(tile); row += PAIR * BOX_ROWS) {
            const Corner corner = IS_DEPTH_GROUPED ? Corner{tile.row + row, depth, 0} : Corner{depth + line * LINE, tile.row + row, 0};
            load_box<PAIR>(to + A_AT + (line * BN + row) * 128, map_a, corner, barrier);
        }
    }
    const u32* const scale_b = static_cast<const u32*>(call.scale_b);
#pragma unroll
    for (int group = 0; group < GROUPS_IN_PART && KIND == INT4_WEIGHTS; group++) {
        const u32* const pairs = scale_b + min(depth + group * GROUP, last) / GROUP * call.n + tile.column;
        load_bytes(to + SCALES_AT + group * BM * 4, pairs, edge_bytes(call, tile), barrier);
    }
    if (HAS_SCALES_OF_ROWS) {
        const int block = min(depth, last) / 128;
        load_bytes(to + SCALES_AT, scale_b + (tile.column / 128 * (call.k / 128) + block) / 4 * 4, 16, barrier);
        load_bytes(to + SCALES_AT + 16, call.scale_a + block * call.m + tile.row, edge_bytes(call, tile), barrier);
    }
}

INLINE u32 swizzled(u32 offset) { return offset ^ (offset >> 7 & 7) << 4; }

#if KIND >= INT8_WEIGHTS
// The tensor cores' fragments of rows l / 4 and l / 4 + 8 of this warp's sixteen, for each 16 of the depth.
INLINE void unpack(u32 (&pieces)[DEPTH / 16][4], const u8* part) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int row = threadIdx.x / 32 * 16 + 8 * half + lane / 4;
        Nibbles own;
#pragma unroll
        for (int i = 0; i < 4 / Nibbles::RUN && KIND == INT4_WEIGHTS; i++) {
            own.words[i] = *reinterpret_cast<const Nibbles::Words*>(part + swizzled(row / 8 * 512 + (32 * i + lane) * sizeof(Nibbles::Words)));
        }
#pragma unroll
        for (int i = 0; i < GROUPS_IN_PART && KIND == INT4_WEIGHTS; i++) own.pairs[i] = reinterpret_cast<const u32*>(part + SCALES_AT)[i * BM + row];
#pragma unroll
        for (int i = 0; i < DEPTH / 8; i++) {
            const u16* const bytes = reinterpret_cast<const u16*>(part + swizzled(row * 128 + 8 * i + lane % 4 * 2));
            pieces[i / 2][i % 2 * 2 + half] = KIND == INT4_WEIGHTS ? own.unpack(i) : unpack_bytes(*bytes);
        }
    }
}
#endif

// The block scales of a swapped kernel, for a lane's two columns and each 128 rows. They are read one part ahead.
struct BlockScales {
    static constexpr int BLOCKS_DOWN = (BN + 127) / 128;
    const Call& call;
    u32 columns[2], rows[BLOCKS_DOWN];
    f32 of_columns[2], of_rows[BLOCKS_DOWN], products[2 * BLOCKS_DOWN];

    INLINE BlockScales(const Call& call, const Tile& tile) : call(call) {
#pragma unroll
        for (int i = 0; i < 2; i++) columns[i] = min(tile.column + column_of_sum(2 * i), int(call.n) - 1);
#pragma unroll
        for (int i = 0; i < BLOCKS_DOWN; i++) rows[i] = min(tile.row + 128 * i, int(call.m) - 1) / 128;
        read(tile.depth);
    }

    INLINE void read(u32 depth) {
        if (SCALING != BLOCKS || !SWAPPED) return;
        auto load = [](f32& scale, const f32* from) { asm volatile("ld.global.f32 %0, [%1];" : "=f"(scale) : "l"(from)); };
        const u32 block = min(depth, call.k - 1) / 128;
#pragma unroll
        for (int i = 0; i < 2; i++) load(of_columns[i], static_cast<const f32*>(call.scale_b) + block * call.n + columns[i]);
#pragma unroll
        for (int i = 0; i < BLOCKS_DOWN; i++) load(of_rows[i], call.scale_a + u64(rows[i]) * (call.k / 128) + block);
    }

    INLINE void move_to(int depth) {
        if (SCALING != BLOCKS || !SWAPPED) return;
#pragma unroll
        for (int i = 0; i < 2 * BLOCKS_DOWN; i++) products[i] = of_columns[i % 2] * of_rows[i / 2];
        hold(products);
        read(depth + DEPTH);
    }

    INLINE f32 of_sum(int i) const { return products[i / 64 * 2 + i / 2 % 2]; }
};

// Adds a part to the sums. Unless they are promoted or the weights unpacked, the tensor cores are still at it afterwards.
template <int N>
INLINE void multiply_part(Total (&sums)[N], const u8* part, int consumer, int depth, BlockScales& scales) {
    const u64 a = describe<128>(shared_address(part) + A_AT, BOX_BYTES);
#if KIND >= INT8_WEIGHTS
    u32 pieces[DEPTH / 16][4];
    unpack(pieces, part);
    begin_wgmmas();
#pragma unroll
    for (int i = 0; i < DEPTH / 16; i++) multiply(sums, pieces[i], a + (i / 4 * BN * 8 + i % 4 * 2));
    commit_wgmmas();
    wait_for_wgmmas<0>();
#else
    // Descriptors count in 16 bytes.
    constexpr int NEXT_A = IS_DEPTH_GROUPED ? 128 : 2, NEXT_B = WEIGHTS_ALONG_K ? 2 : 128;
    const u64 b = describe<128>(shared_address(part) + consumer * BOX_BYTES, BOX_BYTES);
#if IS_PROMOTED
    // There are not registers enough for two sets of a wide tile's sums, so it is multiplied in two RUNS of rows.
    constexpr int OWN = N / RUNS;
    const f32* const brought = reinterpret_cast<const f32*>(part + SCALES_AT);
#pragma unroll
    for (int run = 0; run < RUNS; run++) {
        Total own[OWN];
        begin_wgmmas();
        multiply<false>(own, b, a + run * OWN * 16);
#pragma unroll
        for (int i = 1; i < 4; i++) multiply(own, b + i * NEXT_B, a + run * OWN * 16 + i * NEXT_A);
        commit_wgmmas();
        if (run == 0) scales.move_to(depth);
        const f32 of_b = HAS_SCALES_OF_ROWS ? brought[depth / 128 % 4] : 1;
        wait_for_wgmmas<0>();
        hold(own);
#pragma unroll
        for (int i = run * OWN; i < (run + 1) * OWN; i++) {
            f32 scale = 1;
            if (HAS_SCALES_OF_ROWS) scale = of_b * reinterpret_cast<const Vector<f32, 2>*>(brought + 4)[i / 4 * 4 + threadIdx.x % 4].at[i % 2];
            if (SCALING == BLOCKS && SWAPPED) scale = scales.of_sum(i);
            sums[i] += own[i - run * OWN] * scale;
        }
        if (RUNS > 1) hold(sums);
    }
#else
#pragma unroll
    for (int i = 0; i < 4; i++) multiply(sums, b + i * NEXT_B, a + i * NEXT_A);
#endif
#endif
}
