// A quantised or grouped product on the CUDA cores, element by element from its definition. A block computes 64 x 64
// results of one group. It shares no code with the candidates.
//
// Constants: those of `call.cuh`, and WEIGHTS_ALONG_K, GROUP, INNER_TILES, and the fraction bits FRACTION_A and FRACTION_B.

INLINE f32 from_fp8(u8 code, int bits) {
    const int size = code & 0x7F, exponent = size >> bits;
    f32 value = ldexpf(size % (1 << bits) + (min(exponent, 1) << bits), max(exponent, 1) - (0x3F >> bits) - bits);
    if (size == 0x7F || (bits == 2 && size >= 0x7C)) value = __int_as_float(size == 0x7C ? 0x7F800000 : 0x7FC00000);
    return code & 0x80 ? -value : value;
}

INLINE Total from_a(const Call& call, const void* a, i64 row, i64 at) {
    const i64 offset = IS_DEPTH_GROUPED ? at * call.m + row : row * call.k + at;
    if (KIND == INT8) return static_cast<const signed char*>(a)[offset];
    if (KIND != FP8) return widen(static_cast<const In*>(a)[offset]);
    return from_fp8(static_cast<const u8*>(a)[offset], FRACTION_A) * call.scale_a[SCALING == TENSORS ? 0 : SCALING == ROWS ? row : at / 128 * call.m + row];
}

INLINE Total from_b(const Call& call, const void* b, i64 matrix, i64 row, i64 at) {
    const i64 offset = WEIGHTS_ALONG_K ? (matrix * call.n + row) * call.k + at : (matrix * call.k + at) * call.n + row;
    const In* const scales = static_cast<const In*>(call.scale_b);
    if (KIND == PLAIN) return widen(static_cast<const In*>(b)[offset]);
    if (KIND == INT8) return static_cast<const signed char*>(b)[offset];
    if (KIND == INT8_WEIGHTS) return static_cast<const signed char*>(b)[offset] * widen(scales[row]);
    if (KIND == FP8) {
        const i64 scale = SCALING == TENSORS ? 0 : SCALING == ROWS ? row : row / 128 * (call.k / 128) + at / 128;
        return from_fp8(static_cast<const u8*>(b)[offset], FRACTION_B) * static_cast<const f32*>(call.scale_b)[scale];
    }
    const i64 tile = row / 8 * (call.k / 32) + at / 32, words = INNER_TILES / 2, pair = 2 * (at / GROUP * call.n + row);
    const u32 word = static_cast<const u32*>(b)[(tile / words * 32 + row % 8 * 4 + at % 8 / 2) * words + tile % words];
    return widen(narrow<In>((int(word >> (at % 2 * 16 + at % 32 / 8 * 4) & 15) - 8) * widen(scales[pair]) + widen(scales[pair + 1])));
}

extern "C" __global__ void __launch_bounds__(256) reference(const Call call, const void* a, const void* b, Total* result) {
    __shared__ Total of_a[16][65], of_b[16][65];
    const int expert = blockIdx.y, start = EXPERTS && expert > 0 ? call.ends[expert - 1] : 0, end = EXPERTS ? call.ends[expert] : call.m;
    const i64 across = (call.n + 63) / 64, left = blockIdx.x % across * 64, top = blockIdx.x / across * 64 + (IS_DEPTH_GROUPED ? 0 : start);
    const i64 bottom = IS_DEPTH_GROUPED ? call.m : end, last = IS_DEPTH_GROUPED ? end : call.k;
    if (top >= bottom) return;
    const int x = threadIdx.x % 16, y = threadIdx.x / 16;
    Total sums[4][4] = {};
    for (i64 first = IS_DEPTH_GROUPED ? start : 0; first < last; first += 16) {
        for (int line = y; line < 64; line += 16) {
            of_a[x][line] = first + x < last && top + line < bottom ? from_a(call, a, top + line, first + x) : 0;
            of_b[x][line] = first + x < last && left + line < call.n ? from_b(call, b, IS_DEPTH_GROUPED ? 0 : expert, left + line, first + x) : 0;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 256; i++) sums[i / 4 % 4][i % 4] += of_a[i / 16][y + i / 4 % 4 * 16] * of_b[i / 16][x + i % 4 * 16];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const i64 row = top + y + i / 4 * 16, column = left + x + i % 4 * 16;
        if (row >= bottom || column >= call.n) continue;
        result[(IS_DEPTH_GROUPED * expert * call.m + row) * call.n + column] = sums[i / 4][i % 4] + Total(HAS_BIAS ? widen(call.bias[column]) : 0);
    }
}
