// A 16-bit product on Hopper, with any pointwise formula of its results and of other tensors as its epilogue.
//
// Blocks are persistent, and two of them, one above the other, load their common weights once. In each, one warp feeds
// a ring of stages, and two warpgroups multiply a tile of 128 x BN. They leave it in shared memory, rounded as a
// product of its own would be. The other warps apply the formula while the next tile is multiplied. With two PRODUCTS,
// as in a gate, each has half of the tile's columns.
//
// Constants: WIDTH and DEPTH (of each product), PRODUCTS, HAS_BIAS, STAGES, THREADS. VECTORS(X) and MATRICES(X)
// call X(number, type) for each operand of the formula, numbered on from the products. RESULTS(X) calls
// X(number, type, tensor, its width, first column) for each of its results. OPERANDS, TENSORS and VALUES count the
// operands, the tensors written, and the results.

INLINE void formula(const f32 (&in)[PRODUCTS + OPERANDS], f32 (&out)[VALUES]);

constexpr int BM = 128, BK = 64, COLUMNS = BN / PRODUCTS, STEPS = (DEPTH + BK - 1) / BK;
constexpr int CONSUMER_WARPS = 8, EPILOGUE_WARPS = THREADS / 32 - CONSUMER_WARPS - 1;
// The tile's rows are padded, so that eight of them lie in different banks.
constexpr int A_BYTES = BM * 2 * BK, STAGE_BYTES = A_BYTES + BN * 2 * BK, TILE_PITCH = 2 * BN + 16;
constexpr int TILE_AT = STAGES * STAGE_BYTES, BARRIERS_AT = TILE_AT + BM * TILE_PITCH;
static_assert(B_ALONG_K || COLUMNS % 64 == 0, "a box of weights belongs to one product");

struct Pointer { u8* at; i64 pitch; };

// The pointers are those of the biases, the operands and the tensors written.
struct Call { i64 rows; Pointer pointers[HAS_BIAS * PRODUCTS + OPERANDS + TENSORS]; };

struct Maps { TensorMap rows, weights[PRODUCTS]; };

// A place in a ring of buffers, each with a barrier for "full" and one for "empty".
template <int LENGTH>
struct Ring {
    u32 barriers, index = 0, parity = 0;

    INLINE u32 full() const { return barriers + 16 * index; }
    INLINE u32 empty() const { return full() + 8; }
    INLINE void advance() {
        if (++index == LENGTH) index = 0, parity ^= 1;
    }
};

struct Shared {
    u8* memory;

    INLINE u32 address() const { return shared_address(memory); }
    INLINE Ring<STAGES> stages() const { return {address() + BARRIERS_AT}; }
    INLINE Ring<1> tile() const { return {address() + BARRIERS_AT + 16 * STAGES}; }
};

// A block's tiles. Eight rows of pairs are walked together, so that their operands meet in the L2.
struct Tiles {
    static constexpr u32 ACROSS = (WIDTH + COLUMNS - 1) / COLUMNS, GROUP = 8;
    u32 down, index = blockIdx.x / 2;

    INLINE Tiles(const Call& call) : down(u32(call.rows + 2 * BM - 1) / (2 * BM)) {}
    INLINE bool are_left() const { return index < down * ACROSS; }
    INLINE void advance() { index += gridDim.x / 2; }

    INLINE int2 row_and_column() const {
        const u32 first = index / (GROUP * ACROSS) * GROUP, in_group = index % (GROUP * ACROSS);
        const u32 rows = max(min(GROUP, down - first), 1u);
        return {int((2 * (first + in_group % rows) + blockIdx.x % 2) * BM), int(in_group / rows * COLUMNS)};
    }
};

INLINE void produce(const Call& call, const Maps& maps, Shared shared) {
    const int rank = blockIdx.x % 2;
    Ring<STAGES> ring = shared.stages();
    for (Tiles tiles(call); tiles.are_left(); tiles.advance()) {
        const auto [row, column] = tiles.row_and_column();
#pragma unroll 1
        for (int k = 0; k < DEPTH; k += BK, ring.advance()) {
            wait_for_phase(ring.empty(), ring.parity ^ 1);
            arrive_expecting(ring.full(), STAGE_BYTES);
            const u32 a = shared.address() + ring.index * STAGE_BYTES, b = a + A_BYTES;
            load_box<1>(a, maps.rows, {k, row, 0}, ring.full());
            // Each block loads half the lines of each box of weights, for both.
            if (B_ALONG_K) {
                const int line = rank * (BN / 2);
                load_box<2>(b + line * 2 * BK, maps.weights[line / COLUMNS], {k, column + line % COLUMNS, 0}, ring.full());
            } else {
                const int line = rank * (BK / 2);
#pragma unroll
                for (int at = 0; at < BN; at += 64) {
                    const Corner corner = {column + at % COLUMNS, k + line, 0};
                    load_box<2>(b + at * 2 * BK + line * 128, maps.weights[at / COLUMNS], corner, ring.full());
                }
            }
        }
    }
    // No block may leave while its partner can still arrive on its barriers.
    for (int stage = 0; stage < STAGES; stage++, ring.advance()) wait_for_phase(ring.empty(), ring.parity ^ 1);
}

INLINE u32 narrow_pair(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn." TEXT(IN_TYPE) "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// A tile's biases, spread over a warp, which loads them a tile ahead.
struct Biases {
    u32 pairs[BN / 64] = {};

    INLINE void load(const Call& call, int column, int lane) {
#pragma unroll
        for (int i = 0; i < HAS_BIAS * BN / 64; i++) {
            const int at = 64 * i + 2 * lane, own = min(column + at % COLUMNS, WIDTH - 2);
            pairs[i] = *reinterpret_cast<const u32*>(call.pointers[at / COLUMNS].at + 2 * own);
        }
    }

    // Lane l sums columns 8j + 2(l % 4) and the next, for every j, in two rows.
    INLINE void start(Sums& sums, int lane) const {
#pragma unroll
        for (int j = 0; j < BN / 8; j++) {
            const u32 pair = HAS_BIAS ? __shfl_sync(~0u, pairs[j / 8], j % 8 * 4 + lane % 4) : 0;
            sums[4 * j] = sums[4 * j + 2] = HAS_BIAS ? widen(In{u16(pair)}) : 0;
            sums[4 * j + 1] = sums[4 * j + 3] = HAS_BIAS ? widen(In{u16(pair >> 16)}) : 0;
        }
    }
};

INLINE void multiply(const Call& call, Shared shared, int warp, int lane) {
    Ring<STAGES> ring = shared.stages();
    Ring<1> tile = shared.tile();
    const auto release = [&](u32 empty) {
        if (lane < 2) arrive_in_block(empty, lane);
    };
    Tiles tiles(call);
    Biases biases;
    biases.load(call, tiles.row_and_column().y, lane);
    for (; tiles.are_left(); tile.advance()) {
        Sums sums;
        biases.start(sums, lane);
        pin(sums);
        tiles.advance();
        biases.load(call, tiles.row_and_column().y, lane);
        u32 still_read = 0;
#pragma unroll 1
        for (int step = 0; step < STEPS; step++, ring.advance()) {
            wait_for_phase(ring.full(), ring.parity);
            const u32 stage = shared.address() + ring.index * STAGE_BYTES;
            const u64 a = describe<128>(stage + warp / 4 * (A_BYTES / 2), 16);
            const u64 b = describe<128>(stage + A_BYTES, B_ALONG_K ? 16 : 64 * 2 * BK);
            begin_wgmmas();
#pragma unroll
            for (int k = 0; k < BK; k += 16) wgmma(sums, a + (2 * k >> 4), b + ((B_ALONG_K ? 2 : 128) * k >> 4));
            commit_wgmmas();
            wait_for_wgmmas<1>();
            if (step > 0) release(still_read);
            still_read = ring.empty();
        }
        wait_for_wgmmas<0>();
        release(still_read);
        pin(sums);

        wait_for_phase(tile.empty(), tile.parity ^ 1);
        const u32 line = shared.address() + TILE_AT + (16 * warp + lane % 16) * TILE_PITCH + lane / 16 * 16;
#pragma unroll
        for (int at = 0; at < BN; at += 16) {
            u32 words[4];
#pragma unroll
            for (int i = 0; i < 4; i++) words[i] = narrow_pair(sums[at / 2 + 2 * i], sums[at / 2 + 2 * i + 1]);
            store_matrices<false>(line + 2 * at, words);
        }
        __syncwarp();
        if (lane == 0) arrive(tile.full());
    }
}

// The epilogue's threads take eight columns at a time, held as whole words.
template <typename T>
struct Eight {
    Vector<u32, 2 * sizeof(T)> words;

    INLINE f32 operator[](int i) const {
        const u32 bits = words.at[i * sizeof(T) / 4] >> i * sizeof(T) % 4 * 8;
        return sizeof(T) == 4 ? __uint_as_float(bits) : sizeof(T) == 2 ? widen(In{u16(bits)}) : u8(bits) != 0;
    }

    static INLINE Eight of(const f32 (&values)[8]) {
        Eight eight = {};
#pragma unroll
        for (int i = 0; i < 8; i++) {
            if (sizeof(T) == 4) eight.words.at[i] = __float_as_uint(values[i]);
            if (sizeof(T) == 2 && i % 2) eight.words.at[i / 2] = narrow_pair(values[i - 1], values[i]);
            if (sizeof(T) == 1) eight.words.at[i / 4] |= u32(values[i] != 0) << i % 4 * 8;
        }
        return eight;
    }

    // Without a branch, so that the compiler may mix the instructions of several rows.
    INLINE void store(T* to, bool is_wanted) const {
        const u32* w = words.at;
        if constexpr (sizeof(T) == 1) {
            if (is_wanted) *reinterpret_cast<Eight*>(to) = *this;
        } else {
#pragma unroll
            for (int i = 0; i < 2 * sizeof(T); i += 4) {
                asm volatile("{\n .reg .pred p;\n setp.ne.u32 p, %5, 0;\n @p st.global.v4.u32 [%0], {%1, %2, %3, %4};\n}"
                             ::"l"(to + i), "r"(w[i]), "r"(w[i + 1]), "r"(w[i + 2]), "r"(w[i + 3]), "r"(u32(is_wanted)));
            }
        }
    }
};

template <typename T>
INLINE const Eight<T>* operand(const Call& call, int number, i64 row, int column) {
    const Pointer& pointer = call.pointers[HAS_BIAS * PRODUCTS + number - PRODUCTS];
    return reinterpret_cast<const Eight<T>*>(pointer.at + row * pointer.pitch + column * sizeof(T));
}

#define DECLARE(number, T) Eight<T> at##number;
#define LOAD(number, T) at##number = *operand<T>(call, number, row, column);
#define READ(number, T) in[number] = at##number[i];
#define DEFINE_OPERANDS(Name, LIST)                                            \
    struct Name {                                                              \
        LIST(DECLARE)                                                          \
        INLINE void load(const Call& call, int row, int column) { LIST(LOAD) } \
        INLINE void read(f32* in, int i) const { LIST(READ) }                  \
    }
DEFINE_OPERANDS(Vectors, VECTORS);
DEFINE_OPERANDS(Matrices, MATRICES);

// What the formula reads of one row, other than vectors.
struct Row {
    Eight<In> products[PRODUCTS];
    Matrices matrices;

    INLINE void load_products(const u8* sums) {
#pragma unroll
        for (int p = 0; p < PRODUCTS; p++) products[p] = *reinterpret_cast<const Eight<In>*>(sums + p * 2 * COLUMNS);
    }

    INLINE void finish(const Call& call, const Vectors& vectors, i64 row, int column, bool is_inside) const {
        f32 results[VALUES][8];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            f32 in[PRODUCTS + OPERANDS], out[VALUES];
#pragma unroll
            for (int p = 0; p < PRODUCTS; p++) in[p] = products[p][i];
            vectors.read(in, i), matrices.read(in, i);
            formula(in, out);
#pragma unroll
            for (int value = 0; value < VALUES; value++) results[value][i] = out[value];
        }
        const Pointer* tensors = call.pointers + HAS_BIAS * PRODUCTS + OPERANDS;
#define STORE(number, T, tensor, width, first) \
    Eight<T>::of(results[number]).store(reinterpret_cast<T*>(tensors[tensor].at) + row * width + first + column, is_inside);
        RESULTS(STORE)
    }
};

// The tensor cores keep shared memory so busy that reading it takes hundreds of cycles. So a thread loads one group of
// rows while it computes another. Rows past the edge reread the last one, and are not stored.
INLINE void finish(const Call& call, Shared shared, int thread) {
    constexpr int LANES = COLUMNS / 8, DOWN = 32 * EPILOGUE_WARPS / LANES;
    constexpr int GROUP = sizeof(Row) <= 48 ? 3 : sizeof(Row) <= 80 ? 2 : 1;
    const int first = thread / LANES, across = thread % LANES * 8;
    const u8* sums = shared.memory + TILE_AT + 2 * across;
    Ring<1> tile = shared.tile();
    for (Tiles tiles(call); tiles.are_left(); tiles.advance(), tile.advance()) {
        const int2 corner = tiles.row_and_column();
        const int top = min(corner.x, int(call.rows) - 1), column = min(corner.y + across, WIDTH - 8);
        const int rows = min(int(call.rows) - corner.x, BM), last = max(rows, 1) - 1;
        const int own_rows = first < DOWN && corner.y + across < WIDTH ? rows : 0;
        Vectors vectors;
        Row next[GROUP];
        vectors.load(call, 0, column);
#pragma unroll
        for (int i = 0; i < GROUP; i++) next[i].matrices.load(call, top + min(first + i * DOWN, last), column);
        wait_for_phase(tile.full(), tile.parity);
#pragma unroll
        for (int i = 0; i < GROUP; i++) next[i].load_products(sums + min(first + i * DOWN, last) * TILE_PITCH);
#pragma unroll 1
        for (int start = 0; start < BM; start += GROUP * DOWN) {
            Row group[GROUP];
#pragma unroll
            for (int i = 0; i < GROUP; i++) group[i] = next[i];
            if (start + GROUP * DOWN < BM) {
#pragma unroll
                for (int i = 0; i < GROUP; i++) {
                    const int row = min(start + first + (GROUP + i) * DOWN, last);
                    next[i].load_products(sums + row * TILE_PITCH);
                    next[i].matrices.load(call, top + row, column);
                }
            } else {
                __syncwarp();
                if (thread % 32 == 0) arrive(tile.empty());
            }
#pragma unroll
            for (int i = 0; i < GROUP; i++) {
                const int row = start + first + i * DOWN;
                group[i].finish(call, vectors, top + row, column, row < own_rows);
            }
        }
    }
}

extern "C" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(THREADS, 1)
large_product(const __grid_constant__ Maps maps, const __grid_constant__ Call call) {
    // Swizzled boxes start on multiples of 1024 bytes.
    extern __shared__ __align__(1024) u8 memory[];
    const Shared shared = {memory};
    // The shuffle tells the compiler that the whole warp agrees, so descriptors can live in uniform registers.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    if (threadIdx.x <= STAGES) {
        const bool is_tile = threadIdx.x == STAGES;
        const Ring<STAGES> ring = {shared.stages().barriers, threadIdx.x};
        init_barrier(ring.full(), is_tile ? CONSUMER_WARPS : 1);
        init_barrier(ring.empty(), is_tile ? EPILOGUE_WARPS : 2 * CONSUMER_WARPS);
        publish_barriers();
        publish_to_copy_engine();
    }
    __syncthreads();
    meet_cluster();

    if (warp < CONSUMER_WARPS) {
        multiply(call, shared, warp, lane);
    } else if (warp > CONSUMER_WARPS) {
        finish(call, shared, threadIdx.x - 32 * (CONSUMER_WARPS + 1));
    } else if (is_elected()) {
        produce(call, maps, shared);
    }
}
