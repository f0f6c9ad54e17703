// 16-bit floats, which are bf16 if IS_BF16 and else f16. NVRTC finds no headers, so they are held as bits.

typedef unsigned short Half;

// What one thread moves in one instruction.
union __align__(16) Eight {
    uint4 words;
    Half at[8];
};

#if IS_BF16
#define HALF_NAME "bf16"
#else
#define HALF_NAME "f16"
#endif

__device__ __forceinline__ float widened(float value) { return value; }

__device__ __forceinline__ float widened(Half half) {
#if IS_BF16
    return __uint_as_float((unsigned)half << 16);
#else
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
#endif
}

__device__ __forceinline__ Half narrowed(float value) {
    Half half;
    asm("cvt.rn." HALF_NAME ".f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

__device__ __forceinline__ float rounded(float value) { return widened(narrowed(value)); }

__device__ __forceinline__ Eight eight_at(const Half* address) { return {*(const uint4*)address}; }

__device__ __forceinline__ float warp_sum(float value) {
    for (int lanes = 16; lanes; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
    return value;
}

