// One operand of the tiled kernel: a panel of WIDTH rows of A, or columns of B, copied BK steps of K at a time.
// Shared memory keeps the orientation of global memory, with a PITCH that spreads a warp's reads over the banks.
//
// Constants: BM, BN, BK, THREADS; for A and for B, _ALONG_K (K is contiguous), _PITCH, and _ALIGN (the bytes that
// divide the address of every line).

template <int WIDTH, bool IS_ALONG_K, int LINE_PITCH, int ALIGN>
struct Panel {
    static constexpr bool ALONG_K = IS_ALONG_K;
    static constexpr int PITCH = LINE_PITCH;
    static constexpr int LINES = ALONG_K ? WIDTH : BK, LENGTH = ALONG_K ? BK : WIDTH;
    static constexpr int ELEMENTS = LINES * PITCH;
    static constexpr int CHUNK = ALIGN / sizeof(In), CHUNKS_IN_LINE = LENGTH / CHUNK;
    static constexpr int CHUNKS = LINES * CHUNKS_IN_LINE, ROUNDS = (CHUNKS + THREADS - 1) / THREADS;
    static_assert(LENGTH % CHUNK == 0 && PITCH % CHUNK == 0, "lines are whole chunks");

    const In* next;  // the first element of the next step
    i64 ld;
    int width;       // how much of WIDTH lies inside the matrix

    INLINE Panel(const In* matrix, i64 ld, i64 start, i64 end, i64 first_k)
        : next(matrix + (ALONG_K ? start * ld + first_k : first_k * ld + start)),
          ld(ld),
          width(places_before(end, start, WIDTH)) {}

    // The place in shared memory of row or column `x`, at depth `k`.
    static INLINE int offset(int x, int k) { return ALONG_K ? x * PITCH + k : k * PITCH + x; }

    // Starts copying the next step, of which `depth` lies inside the matrix. The rest becomes zeros.
    INLINE void copy_step(In* to, int depth) {
        if (width == WIDTH && depth == BK) {
            copy<true>(to, LINES, LENGTH);
        } else {
            copy<false>(to, ALONG_K ? width : depth, ALONG_K ? depth : width);
        }
        next += ALONG_K ? BK : BK * ld;
    }

    template <bool IS_WHOLE>
    INLINE void copy(In* to, int lines, int length) const {
        // When the threads cover whole lines, each keeps its position and only steps from line to line.
        constexpr bool KEEPS_POSITION = THREADS % CHUNKS_IN_LINE == 0;
        constexpr int UNROLLED = ROUNDS <= 16 ? ROUNDS : 8;
        const int own_line = threadIdx.x / CHUNKS_IN_LINE, own_position = threadIdx.x % CHUNKS_IN_LINE * CHUNK;
        const In* own = next + own_line * ld + own_position;
#pragma unroll UNROLLED
        for (int round = 0; round < ROUNDS; round++) {
            const u32 index = threadIdx.x + round * THREADS;
            if (CHUNKS % THREADS != 0 && index >= CHUNKS) break;
            const int line = KEEPS_POSITION ? own_line + round * (THREADS / CHUNKS_IN_LINE) : index / CHUNKS_IN_LINE;
            const int position = KEEPS_POSITION ? own_position : index % CHUNKS_IN_LINE * CHUNK;
            const In* from = KEEPS_POSITION ? own : next + line * ld + position;
            const int valid = IS_WHOLE ? CHUNK : line < lines ? max(0, min(length - position, CHUNK)) : 0;
            copy_async<ALIGN>(to + line * PITCH + position, valid ? from : next, valid * sizeof(In));
            own += THREADS / CHUNKS_IN_LINE * ld;
        }
    }
};

typedef Panel<BM, A_ALONG_K, A_PITCH, A_ALIGN> PanelA;
typedef Panel<BN, B_ALONG_K, B_PITCH, B_ALIGN> PanelB;
