// How a consumer's sums leave its registers. Lane l holds rows 8j + 2(l % 4) and the next, for every j, of columns l / 4 and
// l / 4 + 8 of its warp's sixteen.
//
// Constants: BUFFERS_AT (an offset in shared memory), IS_DEFERRED (a tile is stored while the next is multiplied).

INLINE void meet_consumers() { asm volatile("bar.sync 1, %0;" ::"n"(2 * BM) : "memory"); }

INLINE int row_of_sum(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }
INLINE int column_of_sum(int i) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }

// The results of one consumer. Those of 16 bits wait here, and then pass through a buffer in pieces of 64 rows, from which
// whole lines are stored.
struct Results {
    static constexpr bool IS_BUFFERED = CLUSTER_SLICES == 1 && sizeof(Out) == 2 && BN >= 64;
    static constexpr int PITCH = 72, WORDS = (BN + 63) / 64 * 16;

    const Call& call;
    u8* shared;
    int consumer;
    int rows = 0, columns = 0, stored = 0;
    Out* corner = nullptr;
    u32 words[WORDS] = {};

    INLINE i64 offset(int row, int column) const { return SWAPPED ? column * call.m + row : row * call.n + column; }

    template <int N>
    INLINE void take(const Tile& tile, const Total (&sums)[N]) {
        if constexpr (CLUSTER_SLICES > 1) {
            // This is the block's only tile, so its sums can take the ring's place.
            Sum* const staged = reinterpret_cast<Sum*>(shared);
            meet_consumers();
#pragma unroll
            for (int i = 0; i < N; i++) staged[row_of_sum(i) * STAGED_PITCH + column_of_sum(i)] = as_sum(sums[i]);
            meet_consumers();
            Call of_group = call;
            if (!IS_DEPTH_GROUPED) of_group.m = tile.end_row;
            const Place place = {IS_DEPTH_GROUPED ? u32(tile.expert) : 0, u32(tile.slice), tile.row, tile.column};
            finish_staged_tile<BN, BM, 1, 2 * BM>(of_group, staged, place);
        } else {
            const Column own[2] = {{call, tile.column + column_of_sum(0)}, {call, tile.column + column_of_sum(2)}};
            auto result = [&](int i) { return own[i / 2 % 2].finish(call, as_sum(sums[i]), tile.row + row_of_sum(i)); };
            rows = tile.end_row - tile.row, columns = int(call.n) - tile.column, stored = 0;
            corner = call.c + IS_DEPTH_GROUPED * tile.expert * call.m * call.n + offset(tile.row, tile.column);
            if constexpr (IS_BUFFERED) {
#pragma unroll
                for (int i = 0; i < WORDS; i++) words[i] = 2 * i < N ? narrow_pair(result(2 * i), result(2 * i + 1)) : 0;
#pragma unroll
                for (int piece = 0; !IS_DEFERRED && piece < (N + 31) / 32 && is_pending(); piece++) store_piece();
            } else {
#pragma unroll
                for (int i = 0; i < N; i++) {
                    if (row_of_sum(i) < rows && column_of_sum(i) < columns) corner[offset(row_of_sum(i), column_of_sum(i))] = narrow<Out>(result(i));
                }
            }
        }
    }

    static INLINE u32 narrow_pair(f32 low, f32 high) {
        u32 pair = 0;
        if constexpr (IS_BUFFERED) asm("cvt.rn." TEXT(OUT_TYPE) "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }

    INLINE bool is_pending() const { return stored < rows; }

    // A line of the buffer lies as a row of C does. If that is one of the kernel's columns, no warp needs another's.
    INLINE void store_piece() {
        const int lane = threadIdx.x % 32, own = threadIdx.x / 32 % 4 * 16;
        Out* const buffer = reinterpret_cast<Out*>(shared + BUFFERS_AT) + consumer * 64 * PITCH;
        auto meet = [&] {
            if (SWAPPED) __syncwarp();
            if (!SWAPPED) asm volatile("bar.sync %0, 128;" ::"r"(2 + consumer) : "memory");
        };
        meet();
        const int row = lane / 16 * 8, column = own + lane / 8 % 2 * 8;
        const u32 to = shared_address(buffer + (SWAPPED ? (column + lane % 8) * PITCH + row : (row + lane % 8) * PITCH + column));
        // A register's index cannot vary.
#pragma unroll
        for (int piece = 0; piece < WORDS / 16; piece++) {
            if (stored != 64 * piece) continue;
#pragma unroll
            for (int i = 0; i < 4; i++) store_matrices<!SWAPPED>(to + 32 * i * (SWAPPED ? 1 : PITCH), words + 16 * piece + 4 * i);
        }
        meet();
        const int line = own + lane / 8, position = lane % 8 * 8;
        const int top = stored + (SWAPPED ? position : line), left = consumer * 64 + (SWAPPED ? line : position);
        Out* const first = corner + offset(top, left);
#pragma unroll
        for (int down = 0; down < 16; down += 4) {
            const bool is_inside = top + !SWAPPED * down < rows && left + SWAPPED * down < columns;
            copy_out(first + down * (SWAPPED ? call.m : call.n), shared_address(buffer + (line + down) * PITCH + position), is_inside);
        }
        stored += 64;
    }

    // With no branch, so that the reads can run ahead of the writes.
    static INLINE void copy_out(Out* to, u32 from, bool is_wanted) {
        asm volatile("{\n .reg .pred wanted;\n .reg .v4 .b32 run;\n setp.ne.u32 wanted, %2, 0;\n"
                     " ld.shared.v4.b32 run, [%1];\n @wanted st.global.v4.b32 [%0], run;\n}"
                     ::"l"(to), "r"(from), "r"(u32(is_wanted)) : "memory");
    }

    INLINE void store_the_rest() {
#pragma unroll 1
        while (IS_DEFERRED && is_pending()) store_piece();
    }
};
