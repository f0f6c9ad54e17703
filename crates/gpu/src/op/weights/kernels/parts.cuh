// One part of a stage: DEPTH steps along k of B, of A and of their scales. How it is loaded, and how it is multiplied.
//
// Constants: DEPTH, A_AT and SCALES_AT (offsets in a part), WEIGHTS_ALONG_K, GROUP and INNER_TILES (of 4-bit weights),
// IS_PROMOTED (each part's sums are added in f32), SHAPE and MODIFIERS (of the instruction), and, since inline assembly
// cannot count, EACH_WIDTH with REGISTERS_, TOTALS_ and INPUTS_ of each.

constexpr bool IS_UNPACKED = KIND == INT8_WEIGHTS || KIND == INT4_WEIGHTS;
// A box has lines of 128 bytes. One that lies across k has 64 of them.
constexpr int LINE = KIND == FP8 || KIND == INT8 ? 128 : 64, BOX_ROWS = BN < 64 ? BN : 64, BOX_BYTES = 64 * 128;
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

INLINE void load_bytes(u32 to, const void* from, u32 bytes, u32 barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(to), "l"(from), "r"(bytes), "r"(barrier) : "memory");
}

// The bytes of the scales that lie along a tile's edge.
INLINE u32 edge_bytes(const Call& call, const Tile& tile) {
    return 4 * (KIND == INT4_WEIGHTS ? min(BM, int(call.n) - tile.column) : min(BN, int(call.m) - tile.row));
}

INLINE u32 part_bytes(const Call& call, const Tile& tile) {
    const u32 scales = KIND == INT4_WEIGHTS ? GROUPS_IN_PART * edge_bytes(call, tile) : SCALING == BLOCKS ? edge_bytes(call, tile) + 16 : 0;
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
    if (SCALING == BLOCKS) {
        const int block = min(depth, last) / 128;
        load_bytes(to + SCALES_AT, scale_b + (tile.column / 128 * (call.k / 128) + block) / 4 * 4, 16, barrier);
        load_bytes(to + SCALES_AT + 16, call.scale_a + block * call.m + tile.row, edge_bytes(call, tile), barrier);
    }
}

INLINE u32 swizzled(u32 offset) { return offset ^ (offset >> 7 & 7) << 4; }

#if KIND >= INT8_WEIGHTS
// Two numbers of the activations' type in each word. Small integers are exact in the low bits of MAGIC.
constexpr u32 MAGIC = IS_BF16 ? 0x43004300 : 0x64006400;

INLINE u32 with_magic(u32 bits, u32 mask) {
    u32 both;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(both) : "r"(bits), "r"(mask), "r"(MAGIC));
    return both;
}

INLINE u32 minus(u32 one, u32 other) {
    asm("sub." TEXT(IN_TYPE) "x2 %0, %0, %1;" : "+r"(one) : "r"(other));
    return one;
}

// The tensor cores' fragments of rows l / 4 and l / 4 + 8 of this warp's sixteen, for each 16 of the depth.
INLINE void unpack(u32 (&pieces)[DEPTH / 16][4], const u8* part) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int row = threadIdx.x / 32 * 16 + 8 * half + lane / 4;
        if constexpr (KIND == INT8_WEIGHTS) {
#pragma unroll
            for (int i = 0; i < DEPTH / 8; i++) {
                const u32 bytes = __byte_perm(*reinterpret_cast<const u16*>(part + swizzled(row * 128 + 8 * i + lane % 4 * 2)), 0, 0x4140);
                pieces[i / 2][i % 2 * 2 + half] = minus(with_magic(bytes, 0x007F007F), with_magic(bytes, 0x00800080));
            }
        } else {
            // The packing has put each lane's nibbles into its own words.
            typedef Vector<u32, INNER_TILES / 2> Words;
            constexpr int RUN = INNER_TILES / 2;
            Words words[4 / RUN];
#pragma unroll
            for (int i = 0; i < 4 / RUN; i++) words[i] = *reinterpret_cast<const Words*>(part + swizzled(row / 8 * 512 + (32 * i + lane) * sizeof(Words)));
#pragma unroll
            for (int i = 0; i < DEPTH / 8; i++) {
                const u32 pair = reinterpret_cast<const u32*>(part + SCALES_AT)[8 * i / GROUP * BM + row];
                const u32 level = minus(with_magic(words[i / 4 / RUN].at[i / 4 % RUN] >> i % 4 * 4, 0x000F000F), MAGIC + 0x00080008);
                asm("fma.rn." TEXT(IN_TYPE) "x2 %0, %1, %2, %3;" : "=r"(pieces[i / 2][i % 2 * 2 + half])
                    : "r"(level), "r"(__byte_perm(pair, 0, 0x1010)), "r"(__byte_perm(pair, 0, 0x3232)));
            }
        }
    }
}
#endif

// Adds a part to the sums. Unless they are promoted or the weights unpacked, the tensor cores are still at it afterwards.
template <int N>
INLINE void multiply_part(Total (&sums)[N], const u8* part, int consumer, int depth) {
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
    Total own[N];
    begin_wgmmas();
    multiply<false>(own, b, a);
#pragma unroll
    for (int i = 1; i < 4; i++) multiply(own, b + i * NEXT_B, a + i * NEXT_A);
    commit_wgmmas();
    const f32* const scales = reinterpret_cast<const f32*>(part + SCALES_AT);
    const f32 of_b = SCALING == BLOCKS ? scales[depth / 128 % 4] : 1;
    wait_for_wgmmas<0>();
    hold(own);
#pragma unroll
    for (int i = 0; i < N; i++) {
        const f32 scale = SCALING == BLOCKS ? of_b * reinterpret_cast<const Vector<f32, 2>*>(scales + 4)[i / 4 * 4 + threadIdx.x % 4].at[i % 2] : 1;
        sums[i] += own[i] * scale;
    }
#else
#pragma unroll
    for (int i = 0; i < 4; i++) multiply(sums, b + i * NEXT_B, a + i * NEXT_A);
#endif
#endif
}
