// A few rows times several weights, with what comes before and after the products. Its time is that of reading the weights.
//
// A tile is 16 lines, each a row of some weight. A block takes every BLOCKS-th tile, and its warps share out the depth.
// Weights go straight to registers, one chunk ahead of their use. The first chunk is asked for while the kernel before
// this one still runs. Lines l and l + 8 are partners: the epilogue of either also sees the other's sum.
//
// Given: ROWS (up to 16), DEPTH (a multiple of 8), TILES, BLOCKS, WARPS; CHUNKS of STEPS, which cover the depth;
// POINTERS, of which the first is the rows, and the next VECTORS are the norm's; IS_STAGED, IS_NORMED, IS_CENTERED.

struct Pointers {
    void* at[POINTERS];
};

struct Moments {
    float mean, variance, mean_square;
};

// These are generated.
__device__ __forceinline__ const Half* weights_of(const Pointers& p, int tile, int line);
__device__ __forceinline__ float prologue(float value, const float* vectors, Moments row);
__device__ __forceinline__ void epilogue(const Pointers& p, int tile, int line, int m, float own, float other);

constexpr int THREADS = 32 * WARPS, GROUPS = (ROWS + 7) / 8;
// Neighbouring rows in shared memory start half the banks apart.
constexpr int PITCH = IS_STAGED ? (DEPTH + 63) / 64 * 64 + 32 : DEPTH;

// The output column of a line, where partners are SPAN columns apart. With no SPAN, they are of two weights.
template <int SPAN>
__device__ __forceinline__ int column(int tile, int line) {
    const int pair = 8 * tile + line % 8;
    if constexpr (SPAN == 0) return pair;
    else return pair / SPAN * 2 * SPAN + pair % SPAN + line / 8 * SPAN;
}

__device__ __forceinline__ long long checked(long long index, long long size) {
    if (index < -size || index >= size) __assertfail("index out of bounds", "thin_products", __LINE__, "kernsmith", 1);
    return index < 0 ? index + size : index;
}

// Weights are read once, and should push nothing else out of the caches.
__device__ __forceinline__ uint4 streamed(const Half* address, bool is_wanted) {
    uint4 words = {};
    unsigned long long policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    if (is_wanted) {
        asm volatile("ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                     : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                     : "l"(address), "l"(policy));
    }
    return words;
}

__device__ __forceinline__ void mma(float (&c)[4], uint4 a, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." HALF_NAME "." HALF_NAME ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// Where a thread's eight terms of a step start. Both operands use this order, so it need not be the one that mma names.
// Two steps of a warp fill a cache line.
__device__ __forceinline__ int depth_of(int chunk, int step) {
    return ((chunk * STEPS + step) / 2 * WARPS + threadIdx.x / 32) * 64 + step % 2 * 32 + threadIdx.x % 4 * 8;
}

// A team of warps stages each row.
constexpr int TEAM = ROWS == 1 ? WARPS : ROWS == 2 ? WARPS / 2 : ROWS <= 4 ? WARPS / 4 : WARPS / 8;

// The mean over a row, from each thread's sum. Each call of a kernel has a slot of its own, and needs one barrier.
__device__ __forceinline__ float team_mean(float sum, int slot) {
    __shared__ float of_warp[2][WARPS];
    sum = warp_sum(sum);
    if (TEAM == 1) return sum / DEPTH;
    if (threadIdx.x % 32 == 0) of_warp[slot][threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (int warp = 0; warp < TEAM; warp++) sum += of_warp[slot][threadIdx.x / 32 / TEAM * TEAM + warp];
    return sum / DEPTH;
}

template <typename Visit>
__device__ __forceinline__ void for_packs(int m, Visit visit) {
#pragma unroll 4
    for (int k = threadIdx.x % (32 * TEAM) * 8; m < ROWS && k < DEPTH; k += 32 * TEAM * 8) visit(k);
}

// Copies the rows to shared memory, and normalizes them. A thread reads back only what it wrote.
__device__ __forceinline__ void stage(const Pointers& p, Half* staged) {
    for (int first = 0; first < ROWS; first += WARPS / TEAM) {
        const int m = first + threadIdx.x / 32 / TEAM;
        Half* row = staged + m * PITCH;
        float sum = 0;
        for_packs(m, [&](int k) {
            const Eight pack = eight_at((const Half*)p.at[0] + m * DEPTH + k);
            *(uint4*)(row + k) = pack.words;
            for (Half half : pack.at) sum += IS_CENTERED ? widened(half) : widened(half) * widened(half);
        });
        if (!IS_NORMED) continue;
        Moments moments = {};
        if (IS_CENTERED) {
            moments.mean = team_mean(sum, 0), sum = 0;
            for_packs(m, [&](int k) {
                const Eight pack = eight_at(row + k);
                for (Half half : pack.at) sum += (widened(half) - moments.mean) * (widened(half) - moments.mean);
            });
        }
        moments.variance = team_mean(sum, 1);
        moments.mean_square = moments.variance + moments.mean * moments.mean;
        for_packs(m, [&](int k) {
            Eight pack = eight_at(row + k), vectors[VECTORS + 1];
            for (int v = 0; v < VECTORS; v++) vectors[v] = eight_at((const Half*)p.at[1 + v] + k);
#pragma unroll
            for (int i = 0; i < 8; i++) {
                float entries[VECTORS + 1];
                for (int v = 0; v < VECTORS; v++) entries[v] = widened(vectors[v].at[i]);
                pack.at[i] = narrowed(prologue(widened(pack.at[i]), entries, moments));
            }
            *(uint4*)(row + k) = pack.words;
        });
    }
    __syncthreads();
}

// Two blocks fit on a multiprocessor: this kernel's, or one of them the next kernel's.
extern "C" __global__ void __launch_bounds__(THREADS, 2) thin_products(const Pointers p) {
    __shared__ __align__(16) Half staged[IS_STAGED ? ROWS * PITCH : 8];
    // Tiles take turns with two of these, so one barrier for each tile is enough.
    __shared__ float sums[2][WARPS][ROWS][16];
    const int line = threadIdx.x % 32 / 4;

    const Half* lines[2] = {weights_of(p, blockIdx.x, line), weights_of(p, blockIdx.x, line + 8)};
    uint4 weights[STEPS][2];
    auto load = [&](int chunk, int step, bool is_wanted) {
        const int k = depth_of(chunk, step);
        for (int half = 0; half < 2; half++) weights[step][half] = streamed(lines[half] + k, is_wanted && k < DEPTH);
    };
    for (int v = 0; v < VECTORS; v++) {
        for (int k = 64 * threadIdx.x; k < DEPTH; k += 64 * THREADS) {
            asm volatile("prefetch.global.L2 [%0];" ::"l"((const Half*)p.at[1 + v] + k));
        }
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) load(0, step, true);

    // From here on, what earlier kernels wrote may be read, and what they read may be overwritten.
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
    if (IS_STAGED) stage(p, staged);
    const Half* rows = IS_STAGED ? staged : (const Half*)p.at[0];

#pragma unroll 1
    for (int tile = blockIdx.x, turn = 0; tile < TILES; tile += BLOCKS, turn ^= 1) {
        float c[GROUPS][4] = {};
#pragma unroll 1
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            const bool ends_tile = chunk == CHUNKS - 1, has_next = !ends_tile || tile + BLOCKS < TILES;
            if (ends_tile && has_next) {
                for (int half = 0; half < 2; half++) lines[half] = weights_of(p, tile + BLOCKS, line + 8 * half);
            }
#pragma unroll
            for (int step = 0; step < STEPS; step++) {
                const int k = depth_of(chunk, step);
                const uint4 upper = weights[step][0], lower = weights[step][1];
#pragma unroll
                for (int group = 0; group < GROUPS; group++) {
                    const int m = 8 * group + line;
                    const uint4 x = m < ROWS && k < DEPTH ? eight_at(rows + m * PITCH + k).words : uint4{};
                    mma(c[group], {upper.x, lower.x, upper.y, lower.y}, x.x, x.y);
                    mma(c[group], {upper.z, lower.z, upper.w, lower.w}, x.z, x.w);
                }
                load(ends_tile ? 0 : chunk + 1, step, has_next);
            }
        }
#pragma unroll
        for (int i = 0; i < 4 * GROUPS; i++) {
            const int m = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
            if (m < ROWS) sums[turn][threadIdx.x / 32][m][line + i % 4 / 2 * 8] = c[i / 4][i % 4];
        }
        __syncthreads();
        if (threadIdx.x < 16 * ROWS) {
            const int m = threadIdx.x / 16, own = threadIdx.x % 16;
            float totals[2] = {};
            for (int warp = 0; warp < WARPS; warp++) {
                totals[0] += sums[turn][warp][m][own], totals[1] += sums[turn][warp][m][own ^ 8];
            }
            epilogue(p, tile, own, m, totals[0], totals[1]);
        }
    }
}

