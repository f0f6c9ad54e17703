// A warp's WM x WN sums on tensor cores, by mma.sync, in pieces of 16 x 8.
//
// Constants: MMA_BITS. 16 takes f16 or bf16. 32 rounds f32 to TF32, and is used only where the caller allows that.
// 64 takes f64, or f32 widened to f64: that loses nothing, and data-centre GPUs do it as fast as their f32 FMA.

#if MMA_BITS == 16
typedef u32 Operand;  // two elements
typedef f32 Total;
#elif MMA_BITS == 32
typedef u32 Operand;
typedef f32 Total;
#else
typedef f64 Operand;
typedef f64 Total;
#endif

INLINE void mma(Total (&d)[4], const Operand (&a)[4], const Operand (&b)[2]) {
#if MMA_BITS < 64
    asm(
#if MMA_BITS == 16
        "mma.sync.aligned.m16n8k16.row.col.f32." TEXT(IN_TYPE) "." TEXT(IN_TYPE) ".f32"
#else
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#elif __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
    // Ampere has only the quarter-sized f64 instruction.
#pragma unroll
    for (int i = 0; i < 4; i++) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(d[i % 2 * 2]), "+d"(d[i % 2 * 2 + 1]) : "d"(a[i]), "d"(b[i / 2]));
    }
#endif
}

#if MMA_BITS == 16
// Loads four 8 x 8 blocks. Lanes 8i to 8i + 7 address block i, whose corner is at row or column `x` and depth `k`.
template <typename Source>
INLINE void load_blocks(u32& r0, u32& r1, u32& r2, u32& r3, const In* from, int x, int k, int lane) {
    if constexpr (Source::ALONG_K) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r0), "=r"(r1), "=r"(r2), "=r"(r3)
                     : "r"(shared_address(from + Source::offset(x + lane % 8, k))) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r0), "=r"(r1), "=r"(r2), "=r"(r3)
                     : "r"(shared_address(from + Source::offset(x, k + lane % 8))) : "memory");
    }
}
#elif MMA_BITS == 32
INLINE Operand operand(In x) {
    u32 rounded;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
    return rounded;
}
#else
INLINE Operand operand(In x) { return x; }
#endif

struct WarpTile {
    static constexpr int DEPTH = MMA_BITS == 16 ? 16 : 8, ROWS = WM / 16, COLUMNS = WN / 8;
    struct Fragments { Operand a[ROWS][4], b[COLUMNS][2]; };

    Total sums[ROWS][COLUMNS][4] = {};

    static INLINE void load(Fragments& fragments, const In* a, const In* b, int lane) {
#if MMA_BITS == 16
        static_assert(COLUMNS % 2 == 0, "B is loaded two pieces at a time");
        const int odd = lane / 8 % 2 * 8, upper = lane / 16 * 8;
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            Operand(&piece)[4] = fragments.a[i];
            load_blocks<PanelA>(piece[0], piece[1], piece[2], piece[3], a, 16 * i + odd, upper, lane);
        }
#pragma unroll
        for (int j = 0; j < COLUMNS; j += 2) {
            Operand(&left)[2] = fragments.b[j], (&right)[2] = fragments.b[j + 1];
            load_blocks<PanelB>(left[0], left[1], right[0], right[1], b, 8 * j + upper, odd, lane);
        }
#else
        a += PanelA::offset(lane / 4, lane % 4);
        b += PanelB::offset(lane / 4, lane % 4);
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
#pragma unroll
            for (int r = 0; r < 4; r++) fragments.a[i][r] = operand(a[PanelA::offset(16 * i + r % 2 * 8, r / 2 * 4)]);
        }
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
#pragma unroll
            for (int r = 0; r < 2; r++) fragments.b[j][r] = operand(b[PanelB::offset(8 * j, 4 * r)]);
        }
#endif
    }

    INLINE void multiply(const Fragments& fragments) {
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) mma(sums[i][j], fragments.a[i], fragments.b[j]);
        }
    }

    INLINE void stage(Sum* to, int lane) const {
        to += lane / 4 * STAGED_PITCH + lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < 2 * ROWS; i++) {
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) {
                const Total* pair = sums[i / 2][j] + i % 2 * 2;
                *reinterpret_cast<Vector<Sum, 2>*>(to + 8 * i * STAGED_PITCH + 8 * j) = {{Sum(pair[0]), Sum(pair[1])}};
            }
        }
    }
};
