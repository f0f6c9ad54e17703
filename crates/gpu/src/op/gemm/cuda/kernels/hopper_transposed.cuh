// Takes the place of hopper_results.cuh for a kernel that computes the transpose of C, and stores it by the copy engine. A
// tile's width, which can be any multiple of 8, then fits the rows of C. Lane l holds columns 8j + 2(l % 4) and the next, for
// every j, in rows l / 4 and l / 4 + 8 of each of its warp's BANDS groups of 16 rows.
//
// Constants: CONSUMERS (warpgroups that multiply), PASS (columns that a warp's buffer holds at once, which divide BN).

enum { STORE_STAGED, STORE_BOXES };

constexpr int BANDS = BM / CONSUMERS / 64, WARP_BUFFER_BYTES = 32 * BANDS * PASS;
static_assert(STORE == STORE_BOXES && SWAPPED && BN % PASS == 0, "a box must not reach into the next tile");

// The kernel names it, though only a staged tile gets there.
INLINE void stage_sums(Sum*, const Sums (&)[BANDS], int, int) {}

// One warp's rows of a tile, on their way through its own buffer in shared memory. No warp waits for another.
struct WarpResults {
    const Call& call;
    u8* buffer;
    int batch, row, column, warp, lane;

    INLINE int top_of(int band) const { return row + (warp / 4 * BANDS + band) * 64 + warp % 4 * 16; }

    // The two results from column `at` on, in the upper or lower half of a band. Those past an edge are never stored.
    INLINE u32 finish_pair(const Sums& sums, int band, int half, int at) const {
        const int own_row = min(top_of(band) + 8 * half + lane / 4, int(call.m) - 1);
        f32 results[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const i64 own_column = min(column + at + lane % 4 * 2 + i, int(call.n) - 1);
            const f32 old = READS_C ? widen(call.c[batch * call.stride_c + own_column * call.ldc + own_row]) : 0;
            results[i] = finish(call, sums[at / 2 + 2 * half + i], old, EPILOGUE ? widen(call.bias[own_row]) : 0);
        }
        u32 pair;
        asm("cvt.rn." TEXT(IN_TYPE) "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(results[1]), "f"(results[0]));
        return pair;
    }

    INLINE void store(Sums (&sums)[BANDS], const TensorMap& map) const {
        // A line of a box has 32 bytes. The swizzle swaps its halves in every other group of four lines.
        const u32 own_line = shared_address(buffer) + lane % 8 * 32 + (lane / 8 ^ lane / 4) % 2 * 16;
#pragma unroll
        for (int first = 0; first < BN; first += PASS) {
            u32 pairs[BANDS][PASS / 4];
#pragma unroll
            for (int i = 0; i < BANDS * PASS / 4; i++) pairs[i % BANDS][i / BANDS] = finish_pair(sums[i % BANDS], i % BANDS, i / BANDS % 2, first + i / BANDS / 2 * 8);
            wait_until_stores_have_read();
            __syncwarp();
#pragma unroll
            for (int i = 0; i < BANDS * PASS / 8; i++) {
                const u32* const two = pairs[i / (PASS / 8)] + i % (PASS / 8) * 2;
                asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(own_line + 256 * i), "r"(two[0]), "r"(two[1]) : "memory");
            }
            publish_to_copy_engine();
            __syncwarp();
#pragma unroll
            for (int band = 0; band < BANDS && lane == 0; band++) {
                store_box(map, {top_of(band), column + first, batch}, shared_address(buffer) + band * 32 * PASS);
            }
            commit_stores();
        }
        __syncwarp();
    }
};
