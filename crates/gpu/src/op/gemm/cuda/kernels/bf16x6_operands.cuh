// How f32 operands get into shared memory, 32 steps of K at a time, and are cut into bf16 pieces there.
//
// Constants: BM, BN; A_ALONG_K, B_ALONG_K (K is contiguous); A_BOXED, B_BOXED (the copy engine can load it).

constexpr int BK = 32, PIECES = 3;

// Every input is multiplied by this, so that the pieces of a subnormal one do not underflow.
constexpr f32 LIFT = 65536;

// Cuts two neighbours along K. The pieces of each add up to exactly LIFT times it, unless they overflow.
INLINE void cut(f32 low, f32 high, u32& first, u32& second, u32& third) {
    u32* const pieces[PIECES] = {&first, &second, &third};
    low *= LIFT, high *= LIFT;
#pragma unroll
    for (u32* piece : pieces) {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(*piece) : "f"(high), "f"(low));
        low -= __uint_as_float(*piece << 16), high -= __uint_as_float(*piece & 0xffff0000);
    }
}

// An operand as it is in memory, in swizzled lines of 32 elements. If K is not contiguous, each 32 of the panel's width
// have a box of BK lines.
template <int WIDTH, bool ALONG_K, bool BOXED>
struct Panel {
    static constexpr int BOXES = ALONG_K ? 1 : (WIDTH + 31) / 32, LINES = ALONG_K ? WIDTH : BOXES * BK, BYTES = 128 * LINES;

    static INLINE int offset(int line, int position) { return 128 * line + (4 * position ^ line % 8 * 16); }

    // N neighbours along K, from a multiple of N.
    template <int N>
    static INLINE Vector<f32, N> read(const u8* panel, int across, int k) {
        if (ALONG_K) return *reinterpret_cast<const Vector<f32, N>*>(panel + offset(across, k));
        Vector<f32, N> values;
#pragma unroll
        for (int i = 0; i < N; i++) values.at[i] = *reinterpret_cast<const f32*>(panel + offset(across / 32 * BK + k + i, across % 32));
        return values;
    }

    static INLINE void load(u8* panel, const TensorMap& map, int start, int k, int matrix, u32 barrier) {
#pragma unroll
        for (int box = 0; box < BOXES; box++) {
            const Corner corner = ALONG_K ? Corner{k, start, matrix} : Corner{start + 32 * box, k, matrix};
            load_box<1>(shared_address(panel) + box * 128 * BK, map, corner, barrier);
        }
    }

    // The same for an operand at any alignment, by 128 threads. `width` and `depth` are what is left of the matrix.
    static INLINE void copy(u8* panel, const f32* matrix, i64 ld, int start, int k, int width, int depth, int thread) {
        const int warp = thread / 32, lane = thread % 32, lines = ALONG_K ? width : depth, length = ALONG_K ? depth : width;
        const f32* const own = matrix + ((ALONG_K ? start : k) + warp) * ld + (ALONG_K ? k : start) + lane;
#pragma unroll
        for (int box = 0; box < BOXES; box++) {
            const f32* from = own + 32 * box;
#pragma unroll 8
            for (int line = warp; line < LINES / BOXES + warp; line += 4, from += 4 * ld) {
                const bool is_inside = line < lines && 32 * box + lane < length;
                copy_async<4>(panel + offset(box * BK + line, lane), is_inside ? from : matrix, is_inside ? 4 : 0);
            }
        }
    }
};

typedef Panel<BM, A_ALONG_K, A_BOXED> PanelA;
typedef Panel<BN, B_ALONG_K, B_BOXED> PanelB;

// A stage has both panels, and then B's pieces in swizzled lines of BK elements.
constexpr int PIECES_AT = PanelA::BYTES + PanelB::BYTES, PIECE_BYTES = 2 * BK * BN;
constexpr int STAGE_BYTES = (PIECES_AT + PIECES * PIECE_BYTES + 1023) / 1024 * 1024;

// A step is two wgmmas deep. In each, lane l has the pairs l % 4 and l % 4 + 4 of A's eight. Any order of K will do if B
// has the same, so an A that is contiguous along K gives each lane four neighbours, which it reads without bank conflicts.
typedef u32 PiecesOfA[2][PIECES][4];

INLINE void cut_a(PiecesOfA& pieces, const u8* stage, int row, int lane) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int half = i / 2, lower = i % 2;
        Vector<f32, 2> pairs[2];
        if (A_ALONG_K) {
            const Vector<f32, 4> four = PanelA::read<4>(stage, row + 8 * lower, lane % 4 * 8 + 4 * half);
            pairs[0] = {{four.at[0], four.at[1]}}, pairs[1] = {{four.at[2], four.at[3]}};
        }
#pragma unroll
        for (int far = 0; far < 2; far++) {
            if (!A_ALONG_K) pairs[far] = PanelA::read<2>(stage, row + 8 * lower, 16 * half + 8 * far + lane % 4 * 2);
            const int at = 2 * far + lower;
            cut(pairs[far].at[0], pairs[far].at[1], pieces[half][0][at], pieces[half][1][at], pieces[half][2][at]);
        }
    }
}

// Each of 128 threads takes half a step of a column at a time.
INLINE void cut_b(u8* stage, int thread) {
#pragma unroll
    for (int first = 0; first < 2 * BN; first += 128) {
        const int index = first + thread, column = index % BN, half = index / BN;
        if (2 * BN % 128 != 0 && index >= 2 * BN) break;
        Vector<f32, 4> fours[4];
#pragma unroll
        for (int i = 0; i < 4; i++) fours[i] = PanelB::read<4>(stage + PanelA::BYTES, column, A_ALONG_K ? 8 * i + 4 * half : 16 * half + 4 * i);
#pragma unroll
        for (int far = 0; far < 2; far++) {
            Vector<u32, 4> chunks[PIECES];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const f32* pair = A_ALONG_K ? fours[i].at + 2 * far : fours[2 * far + i / 2].at + i % 2 * 2;
                cut(pair[0], pair[1], chunks[0].at[i], chunks[1].at[i], chunks[2].at[i]);
            }
            u8* to = stage + PIECES_AT + 2 * BK * column + 16 * (2 * half + far ^ column / 2 % 4);
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) *reinterpret_cast<Vector<u32, 4>*>(to + piece * PIECE_BYTES) = chunks[piece];
        }
    }
}
