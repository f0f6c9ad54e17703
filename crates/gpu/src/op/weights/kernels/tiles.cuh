// Which tile of the result a unit of work is. The groups' ends are read on the device, so the host knows only how many units
// there can be, and any that are too many find no tile.
//
// Constants: BM (columns of C in a tile), BN (rows), STEP (the depth of a stage), CLUSTER_SLICES, PAIR (2 if
// neighbouring blocks take neighbouring columns, and load their rows of A together), TAIL (what a tile's rows are
// rounded up to: BN, or less where groups cut m).

// Tiles that run together share this many tiles of rows, and so a part of each operand that fits the L2.
constexpr u32 BAND = 8;

struct Tile {
    int expert, row, end_row, column, slice;
    // Where its sums start and end along k.
    int depth, end_depth;
};

// A warp's place among the groups. Units must come in rising order.
struct Tiles {
    const Call& call;
    const int* ends;
    int first_expert = 0;
    u32 units_before = 0;

    // No group leaves the matrix, whatever the ends hold.
    INLINE int end_of(int expert) const { return expert < 0 ? 0 : ends[min(expert, EXPERTS - 1)]; }

    INLINE bool find(u32 unit, Tile& tile) {
        const u32 across = (u32(call.n) + PAIR * BM - 1) / (PAIR * BM);
        tile = {0, 0, int(call.m), 0, int(unit % CLUSTER_SLICES), 0, int(call.k)};
        unit /= CLUSTER_SLICES * PAIR;
        if (IS_DEPTH_GROUPED) {
            const u32 each = (u32(call.m) + BN - 1) / BN * across;
            tile.expert = unit / each, unit %= each;
            if (tile.expert >= EXPERTS) return false;
            tile.depth = end_of(tile.expert - 1), tile.end_depth = max(tile.depth, end_of(tile.expert));
        } else if (EXPERTS > 0) {
            // Each lane looks at one group.
            for (const int lane = threadIdx.x % 32;; first_expert += 32) {
                if (first_expert >= EXPERTS) return false;
                const int start = end_of(first_expert + lane - 1), end = max(start, end_of(first_expert + lane));
                const u32 own = (end - start + BN - 1) / BN * across;
                u32 through = own;
#pragma unroll
                for (int back = 1; back < 32; back *= 2) {
                    const u32 earlier = __shfl_up_sync(~0u, through, back);
                    if (lane >= back) through += earlier;
                }
                if (const u32 past = __ballot_sync(~0u, units_before + through > unit)) {
                    const int owner = __ffs(past) - 1;
                    tile.expert = first_expert + owner;
                    tile.row = __shfl_sync(~0u, start, owner), tile.end_row = __shfl_sync(~0u, end, owner);
                    unit -= units_before + __shfl_sync(~0u, through - own, owner);
                    break;
                }
                units_before += __shfl_sync(~0u, through, 31);
            }
        }
        const u32 down = (tile.end_row - tile.row + BN - 1) / BN;
        if (unit >= down * across) return false;
        const u32 top = unit / (BAND * across) * BAND, height = min(BAND, down - top), in_band = unit - top * across;
        tile.column = (in_band / height * PAIR + blockIdx.x % PAIR) * BM;
        // A group's tiles share its rows evenly, since a narrow one would wait for its weights.
        const u32 pieces = (tile.end_row - tile.row + TAIL - 1) / TAIL, own = top + in_band % height;
        const u32 each = TAIL == BN ? 1 : pieces / down, longer = TAIL == BN ? 0 : pieces - each * down;
        tile.row += (own * each + min(own, longer)) * TAIL;
        tile.end_row = min(tile.end_row, tile.row + int(each + (own < longer)) * TAIL);

        const u32 steps = (tile.end_depth - tile.depth + STEP - 1) / STEP, start = tile.depth;
        tile.depth = start + steps * tile.slice / CLUSTER_SLICES * STEP;
        tile.end_depth = min(u32(tile.end_depth), start + steps * (tile.slice + 1) / CLUSTER_SLICES * STEP);
        return true;
    }
};

// The rows that a tile multiplies.
INLINE int width_of(const Tile& tile) { return TAIL == BN ? BN : (tile.end_row - tile.row + TAIL - 1) / TAIL * TAIL; }

// The units of a block. Tiles of uneven groups take uneven times, so if IS_DYNAMIC, a block that is nearly done asks for the next.
// One producer of a pair asks, and posts the answer in both blocks. Every tile has a step, so the ring of stages keeps it
// fewer than POSTS tiles ahead of any reader, and units rise, so a reader can tell a new post from an old one.
struct Units {
    static constexpr u32 POSTS = 16;
    u32 posts, unit = blockIdx.x, count = 0;

    static INLINE u32 ask(const Call& call) { return IS_DYNAMIC && blockIdx.x % PAIR == 0 ? atomicAdd(call.handed_out, PAIR) : 0; }

    INLINE void post(u32 answer) const {
#pragma unroll
        for (u32 rank = 0; rank < PAIR && IS_DYNAMIC && blockIdx.x % PAIR == 0; rank++) {
            asm volatile("{\n .reg .b32 remote;\n mapa.shared::cluster.u32 remote, %0, %1;\n st.relaxed.cluster.shared::cluster.u32 [remote], %2;\n}"
                         ::"r"(posts + 4 * (count % POSTS)), "r"(rank), "r"(gridDim.x + answer + rank) : "memory");
        }
    }

    INLINE void advance() {
        u32 next = IS_DYNAMIC ? 0 : unit + gridDim.x;
        while (IS_DYNAMIC && next <= unit) {
            asm volatile("ld.relaxed.cluster.shared::cta.u32 %0, [%1];" : "=r"(next) : "r"(posts + 4 * (count % POSTS)) : "memory");
            next = __shfl_sync(~0u, next, 0);
        }
        unit = next, count++;
    }
};
