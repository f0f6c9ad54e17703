// A few rows of A against 4-bit weights, which go from memory straight into the tensor cores' registers. A block takes
// SIXTEENS x 16 columns of C. Its warps take parts of 128 along k in turns, and each keeps STAGES parts on their way.
//
// Constants: BN (rows: at least m, and 8 at most), SIXTEENS, WARPS, STAGES, RESIDENT (blocks that fit a multiprocessor), EARLY
// (the depth of the weights that it asks the L2 for, while the kernel before it may still run).

constexpr int DEPTH = 128, PITCH = DEPTH + 8, BM = 16 * SIXTEENS;

// Where a lane's loads start, at depth 0.
struct Sources {
    const In* a;
    const u32* words;
    const u32* pairs;
};

// What a warp holds of one part. Its rows of A pass through shared memory, since a lane needs every fourth pair. Rows past the
// last hold anything, and are never stored.
struct Part {
    Nibbles weights[2 * SIXTEENS];

    INLINE void load(const Call& call, const Sources& from, u32 depth, In* rows) {
        const u32 lane = threadIdx.x % 32, n = call.n;
        if (depth < call.k) {
#pragma unroll
            for (int eight = 0; eight < 2 * SIXTEENS; eight++) {
                const auto* const words = reinterpret_cast<const Nibbles::Words*>(from.words + (eight * call.k + depth));
#pragma unroll
                for (int i = 0; i < 4 / Nibbles::RUN; i++) weights[eight].words[i] = words[32 * i];
#pragma unroll
                for (int i = 0; i < Nibbles::GROUPS; i++) weights[eight].pairs[i] = (from.pairs + (depth / GROUP + i) * n)[8 * eight];
            }
            In* const to = rows + lane / 16 * PITCH + lane % 16 * 8;
            const In* a = from.a + depth;
#pragma unroll
            for (int top = 0; top < BN; top += 2, a += 2 * u64(call.k)) {
                if (top + lane / 16 < u32(call.m)) copy_async<16>(to + top * PITCH, a, 16);
            }
        }
        commit_copies();
    }

    INLINE void multiply(f32 (&sums)[SIXTEENS][4], const In* rows) const {
        const u32 line = shared_address(rows + threadIdx.x % BN * PITCH + threadIdx.x % 32 / 8 * 8);
#pragma unroll
        for (int at = 0; at < DEPTH; at += 32) {
            u32 of_a[4];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(of_a[0]), "=r"(of_a[1]), "=r"(of_a[2]), "=r"(of_a[3]) : "r"(line + 2 * at) : "memory");
#pragma unroll
            for (int i = 0; i < 2 * SIXTEENS; i++) {
                const int tile = i % SIXTEENS, half = i / SIXTEENS;
                u32 of_b[4];
#pragma unroll
                for (int j = 0; j < 4; j++) of_b[j] = weights[2 * tile + j % 2].unpack(at / 8 + 2 * half + j / 2);
                asm("mma.sync.aligned.m16n8k16.row.col.f32." TEXT(IN_TYPE) "." TEXT(IN_TYPE) ".f32"
                    " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : "+f"(sums[tile][0]), "+f"(sums[tile][1]), "+f"(sums[tile][2]), "+f"(sums[tile][3])
                    : "r"(of_b[0]), "r"(of_b[1]), "r"(of_b[2]), "r"(of_b[3]), "r"(of_a[2 * half]), "r"(of_a[2 * half + 1]));
            }
        }
    }
};

INLINE void prefetch_weights(const Call& call, const u32* words, const u32* pairs) {
    const u32 depth = min(call.k, u32(EARLY));
#pragma unroll 1
    for (u32 at = 16 * threadIdx.x; at < 2 * SIXTEENS * depth; at += 16 * 32 * WARPS) {
        prefetch_to_l2(words + (at / 128 % (2 * SIXTEENS) * call.k + at / (256 * SIXTEENS) * 128 + at % 128));
    }
#pragma unroll 1
    for (u32 at = threadIdx.x; at < depth / GROUP * SIXTEENS; at += 32 * WARPS) {
        prefetch_to_l2(pairs + (at / SIXTEENS * u32(call.n) + at % SIXTEENS * 16));
    }
}

// Adds up the warps' sums, always in the same order.
INLINE void finish_tile(const Call& call, u32 column, const f32 (&sums)[SIXTEENS][4], f32 (&shares)[WARPS][BN][BM + 4]) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 4 * SIXTEENS; i++) {
        const int row = lane % 4 * 2 + i % 2;
        if (row < BN) shares[threadIdx.x / 32][row][i / 2 * 8 + lane / 4] = sums[i / 4][i % 4];
    }
    __syncthreads();
#pragma unroll 1
    for (u32 at = threadIdx.x; at < u32(call.m) * BM; at += 32 * WARPS) {
        f32 sum = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) sum += shares[warp][at / BM][at % BM];
        call.c[at / BM * call.n + column + at % BM] = narrow<Out>(sum);
    }
}

struct Shared {
    In rows[WARPS][STAGES][BN * PITCH];
    f32 shares[WARPS][BN][BM + 4];
};

extern "C" __global__ void __launch_bounds__(32 * WARPS, RESIDENT) product(const Call call, const In* a, const u32* b) {
    extern __shared__ __align__(16) u8 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    const u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const u32 column = blockIdx.x * BM;
    const u32 *const words = b + column / 8 * call.k, *const pairs = static_cast<const u32*>(call.scale_b) + column;
    const Sources from = {a + lane / 16 * call.k + lane % 16 * 8, words + lane * Nibbles::RUN, pairs + lane / 4};
    if (EARLY) prefetch_weights(call, words, pairs);
    wait_for_previous_kernel();
    let_next_kernel_start();

    Part parts[STAGES];
    f32 sums[SIXTEENS][4] = {};
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) parts[stage].load(call, from, (stage * WARPS + warp) * DEPTH, shared.rows[warp][stage]);
#pragma unroll 1
    for (u32 depth = warp * DEPTH; depth < call.k;) {
#pragma unroll
        for (int stage = 0; stage < STAGES && depth < call.k; stage++, depth += WARPS * DEPTH) {
            wait_for_copies<STAGES - 1>();
            __syncwarp();
            parts[stage].multiply(sums, shared.rows[warp][stage]);
            __syncwarp();
            parts[stage].load(call, from, depth + STAGES * WARPS * DEPTH, shared.rows[warp][stage]);
        }
    }
    finish_tile(call, column, sums, shared.shares);
}
