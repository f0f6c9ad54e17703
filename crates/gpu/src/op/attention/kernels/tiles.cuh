// Rows of a head in shared memory, and their ways to and from the tensor cores. It comes before `warp_mma.cuh`.
//
// Constants: THREADS.

constexpr int PADDED = (WIDTH + 15) / 16 * 16, CHUNKS = PADDED / 8;
// An odd number of 16-byte chunks, so that eight rows lie in different banks.
constexpr int PITCH = PADDED + 8;
constexpr f32 LOG2_E = 1.4426950408889634f;

// Query heads that share their keys are one matrix, whose row `query * GROUP + member` reads each key once for all. These
// are `count` of its rows, for the batch and the head of keys that the grid's z and y give.
struct Rows {
    u32 batch, key_head, first;
    int count;

    INLINE Rows(const Call& call, u32 first, u32 most)
        : batch(blockIdx.z), key_head(blockIdx.y), first(first), count(min(most, call.queries * GROUP - first)) {}
    INLINE u32 query(int row) const { return (first + row) / GROUP; }
    INLINE u32 head(int row) const { return key_head * GROUP + (first + row) % GROUP; }
    INLINE In* of(const Tensor& tensor, int row) const { return tensor.row(batch, head(row), query(row)); }
    INLINE f32* lse_of_head(const Call& call, int row) const { return call.lse + (u64(batch) * call.heads + head(row)) * call.lse_pitch; }
};

// A tile as a factor of a product that sums along its rows, or across them.
template <int ROW_PITCH = PITCH>
struct Along {
    static constexpr bool ALONG_K = true;
    static INLINE int offset(int x, int k) { return x * ROW_PITCH + k; }
};
template <int ROW_PITCH = PITCH>
struct Across {
    static constexpr bool ALONG_K = false;
    static INLINE int offset(int x, int k) { return k * ROW_PITCH + x; }
};
typedef Along<> PanelA, PanelB;

INLINE f32 power_of_two(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE u32 pack(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn." TEXT(IN_TYPE) "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// Has TEAM threads call `visit(row, column)` for each 16-byte chunk of ROWS rows.
template <int ROWS, int TEAM, int IN_ROW = CHUNKS, typename Visit>
INLINE void for_each_chunk(u32 thread, Visit visit) {
#pragma unroll
    for (int first = 0; first < ROWS * IN_ROW; first += TEAM) {
        if (first + TEAM > ROWS * IN_ROW && first + thread >= ROWS * IN_ROW) break;
        if (TEAM % IN_ROW == 0) visit(first / IN_ROW + thread / IN_ROW, thread % IN_ROW * 8);
        else visit((first + thread) / IN_ROW, (first + thread) % IN_ROW * 8);
    }
}

// Starts to copy `count` rows, whose addresses `row_at` gives. The rest of the tile becomes zero.
template <int ROWS, typename RowAt>
INLINE void copy_rows(In* tile, int count, RowAt row_at) {
    for_each_chunk<ROWS, THREADS>(threadIdx.x, [&](int row, int column) {
        const bool is_there = row < count && (WIDTH == PADDED || column < WIDTH);
        copy_async<16>(tile + row * PITCH + column, row_at(row) + column, is_there ? 16 : 0);
    });
}

INLINE void prefetch_row(const In* row) {
#pragma unroll
    for (int column = 0; column < WIDTH; column += 32) prefetch_to_l2(row + column);
}

// A bias's rows start anywhere, so each is copied from the 16-byte boundary before its first element.
INLINE int shift_of(const In* bias) { return u32(u64(bias)) % 16 / 2; }

template <int ROWS, int COLUMNS, typename RowAt>
INLINE void copy_bias(In* tile, int rows, int columns, RowAt row_at) {
    for_each_chunk<ROWS, THREADS, COLUMNS / 8 + 1>(threadIdx.x, [&](int row, int column) {
        const In* const first = row_at(row);
        const int valid = row < rows ? max(0, min(8, columns + shift_of(first) - column)) : 0;
        copy_async<16>(tile + row * (COLUMNS + 8) + column, first - shift_of(first) + column, 2 * valid);
    });
}

// Rounds a warp's 16 rows of sums, and stores `count` of them in whole chunks. They pass through `tile`, which is the warp's own.
template <typename RowAt>
INLINE void store_rows(const f32 (&sums)[CHUNKS][4], const f32 (&factors)[2], In* tile, int count, RowAt row_at) {
    const int lane = threadIdx.x % 32;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2 * CHUNKS; i++) {
        const f32* const pair = sums[i / 2] + i % 2 * 2;
        *reinterpret_cast<u32*>(tile + (lane / 4 + i % 2 * 8) * PITCH + i / 2 * 8 + lane % 4 * 2) =
            pack(pair[0] * factors[i % 2], pair[1] * factors[i % 2]);
    }
    __syncwarp();
    for_each_chunk<16, 32, WIDTH / 8>(lane, [&](int row, int column) {
        typedef Vector<u32, 4> Chunk;
        if (row < count) *reinterpret_cast<Chunk*>(row_at(row) + column) = *reinterpret_cast<Chunk*>(tile + row * PITCH + column);
    });
}
