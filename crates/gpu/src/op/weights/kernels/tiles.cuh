// Which tile of the result a unit of work is. The groups' ends are read on the device, so the host knows only how many units
// there can be, and any that are too many find no tile.
//
// Constants: BM (columns of C in a tile), BN (rows), STEP (the depth of a stage), CLUSTER_SLICES, PAIR (2 if
// neighbouring blocks take neighbouring columns, and load their rows of A together).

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
        tile.row += (top + in_band % height) * BN, tile.column = (in_band / height * PAIR + blockIdx.x % PAIR) * BM;

        const u32 steps = (tile.end_depth - tile.depth + STEP - 1) / STEP, start = tile.depth;
        tile.depth = start + steps * tile.slice / CLUSTER_SLICES * STEP;
        tile.end_depth = min(u32(tile.end_depth), start + steps * (tile.slice + 1) / CLUSTER_SLICES * STEP);
        return true;
    }
};

// The rows that a tile multiplies: at the end of a group, only as many pieces of 64 as it needs.
INLINE int width_of(const Tile& tile) { return HAS_TAILS ? min(BN, (tile.end_row - tile.row + 63) / 64 * 64) : BN; }
