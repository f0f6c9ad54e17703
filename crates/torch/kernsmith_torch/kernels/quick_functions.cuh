// Functions for epilogues, whose few warps must keep up with the tensor cores. They take about half the instructions of
// CUDA's own. Their errors are a few units in the last place of an f32 near 1, and under a tenth of one in 16 bits.

INLINE f32 quick_exp2(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE f32 quick_exp(f32 x) { return quick_exp2(x * 1.44269504f); }

// For an x of at least 1.
INLINE f32 quick_inverse(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Near zero, this and the next would lose their digits in the difference.
INLINE f32 quick_tanh(f32 x) { return fabsf(x) < 0x1p-7f ? x : 1 - 2 * quick_inverse(quick_exp2(x * 2.88539008f) + 1); }

// The polynomial is a minimax fit of -log2(erfc(x)) / x up to 4, and goes on growing.
INLINE f32 quick_erf(f32 x) {
    constexpr f32 TERMS[] = {-4.93335363e-4f, 1.63645972e-3f, 5.49748365e-4f, -2.80730855e-2f, 0.148408011f, 0.918429792f, 1.62790787f};
    f32 sum = 5.14328058e-5f;
#pragma unroll
    for (const f32 term : TERMS) sum = sum * fabsf(x) + term;
    return fabsf(x) < 0x1p-7f ? x * 1.12837917f : copysignf(1 - quick_exp2(-fabsf(x) * sum), x);
}
