// What the two wgmma kernels share. Each keeps a whole head in shared memory, so its warpgroups never wait for each other.
//
// Constants: GROUPS (of four warps); EACH_WIDTH(DO), and for each width of a step OPERANDS_n and TOTALS_n.

static_assert(THREADS == 128 * GROUPS && BN == PADDED, "the shared wgmma adds to whole rows");

// ROWS rows, cut into boxes of swizzled lines. wgmma reads the same tile along its rows, or across them.
template <int ROWS>
struct Swizzled {
    static constexpr int LINE_BYTES = PADDED % 64 == 0 ? 128 : PADDED % 32 == 0 ? 64 : 32, BOX_BYTES = ROWS * LINE_BYTES;
    u8 bytes[ROWS * PADDED * 2];

    template <typename RowAt>
    INLINE void fill(int count, RowAt row_at) {
        for_each_chunk<ROWS, THREADS>(threadIdx.x, [&](u32 row, u32 column) {
            const u32 in_box = row * LINE_BYTES + 2 * column % LINE_BYTES;
            copy_async<16>(bytes + 2 * column / LINE_BYTES * BOX_BYTES + (in_box ^ (in_box >> 3 & LINE_BYTES - 16)),
                           row_at(row) + column, row < count && (WIDTH == PADDED || column < WIDTH) ? 16 : 0);
        });
    }
    INLINE u64 at(int offset) const { return describe<LINE_BYTES>(shared_address(bytes), BOX_BYTES) + offset / 16; }
    INLINE u64 along(int row, int k) const { return at(2 * k / LINE_BYTES * BOX_BYTES + row * LINE_BYTES + 2 * k % LINE_BYTES); }
    INLINE u64 across(int row) const { return at(row * LINE_BYTES); }
};

// Sets or adds to the products of 64 rows with a step's, over 16 columns. The left factor is in registers in a forward pass.
#if IS_BACKWARD
typedef u64 Left;
#define LEFT(a) "l"(a)
#define FORM ", 1, 1, 0, 0;"
#else
typedef u32 Left[4];
#define LEFT(a) "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])
#define FORM ", 1, 1, 0;"
#endif
#define MULTIPLY(N, ADDS, ACCESS) \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TEXT(IN_TYPE) "." TEXT(IN_TYPE) " " OPERANDS_##N \
                 ", " #ADDS FORM : TOTALS_##N(ACCESS) : LEFT(a), "l"(b))
#define DEFINE_MULTIPLY(N) \
    INLINE void multiply(f32 (&sums)[N / 2], const Left& a, u64 b, bool adds) { \
        if (adds) MULTIPLY(N, 1, "+f"); \
        else MULTIPLY(N, 0, "=f"); \
    }
EACH_WIDTH(DEFINE_MULTIPLY)

template <int N>
INLINE void pin_all(f32 (&sums)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

// Has a tile take the steps that cover LENGTH. The last may be shorter.
template <int LENGTH, int STEP, typename Tile>
INLINE void take_steps(Tile& tile) {
#pragma unroll
    for (int first = 0; first + STEP <= LENGTH; first += STEP) tile.template take<STEP>(first);
    if constexpr (LENGTH % STEP != 0) tile.template take<LENGTH % STEP>(LENGTH / STEP * STEP);
}

template <int N>
INLINE void round_to_lefts(u32 (&lefts)[N / 8][4], const f32 (&sums)[N]) {
#pragma unroll
    for (int i = 0; i < N / 2; i++) lefts[i / 4][i % 4] = pack(sums[2 * i], sums[2 * i + 1]);
}

// Among four neighbouring threads, trades a 16 x 16 piece's fragments for one 16-byte chunk each, or back.
INLINE void transpose_in_quad(u32 (&words)[4]) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int bit = 1 + i / 2, low = bit == 1 ? i * 2 : i % 2;
        const bool is_high = threadIdx.x & bit;
        const u32 word = __shfl_xor_sync(~0u, is_high ? words[low] : words[low + bit], bit);
        words[low] = is_high ? word : words[low], words[low + bit] = is_high ? words[low + bit] : word;
    }
}

// The row of a warpgroup's 64 that a thread's sums start in, and the one that its chunks are in.
INLINE int row_of_sums() { return threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4; }
INLINE int row_of_chunks() { return row_of_sums() + threadIdx.x % 2 * 8; }
INLINE int column_of_chunk(int piece) { return 16 * piece + threadIdx.x % 4 / 2 * 8; }

// Rounds a warpgroup's sums and stores them. `row` is that of the thread's chunks.
INLINE void store_sums(const Sums& sums, const f32 (&factors)[2], In* row, bool is_there) {
#pragma unroll
    for (int piece = 0; piece < PADDED / 16; piece++) {
        Vector<u32, 4> chunk;
#pragma unroll
        for (int i = 0; i < 4; i++) chunk.at[i] = pack(sums[8 * piece + 2 * i] * factors[i % 2], sums[8 * piece + 2 * i + 1] * factors[i % 2]);
        transpose_in_quad(chunk.at);
        if (is_there && (WIDTH == PADDED || column_of_chunk(piece) < WIDTH)) *reinterpret_cast<Vector<u32, 4>*>(row + column_of_chunk(piece)) = chunk;
    }
}
