/* A cuBLAS that prints the calls which reach it, with their last arguments. */
#include <stdio.h>
#include <string.h>

#include "mock_cublas.h"

size_t cublasLtGetVersion(void) { return 130102; }
int cublasGetStream_v2(Handle *handle, uint64_t *stream) { *stream = handle->stream; return 0; }
int cublasGetPointerMode_v2(Handle *handle, int *mode) { *mode = handle->pointer_mode; return 0; }
int cublasGetMathMode(Handle *handle, int *mode) { *mode = handle->math_mode; return 0; }
int cublasGetSmCountTarget(Handle *handle, int *count) { *count = handle->multiprocessors; return 0; }

/* `wide` has a bit for each attribute of 64 bits. Like the real getters, this refuses any other size. */
static int get(Descriptor *descriptor, uint64_t wide, int attribute, void *value, size_t bytes) {
    if (attribute >= 64 || bytes != (wide >> attribute & 1 ? 8 : 4)) return 7;
    memcpy(value, &descriptor->at[attribute], bytes);
    return 0;
}

int cublasLtMatmulDescGetAttribute(Descriptor *descriptor, int attribute, void *value, size_t bytes) {
    /* Whether sums are fast is one byte. */
    if (attribute == 25) return bytes == 1 ? *(char *)value = descriptor->at[25], 0 : 7;
    return get(descriptor, 1 << 8 | 0x1f << 10 | 0x1f << 17 | 3 << 29 | 1ul << 36, attribute, value, bytes);
}

int cublasLtMatrixLayoutGetAttribute(Descriptor *descriptor, int attribute, void *value, size_t bytes) {
    return get(descriptor, 7 << 2 | 3 << 6, attribute, value, bytes);
}

int cublasLtMatmulPreferenceGetAttribute(Descriptor *descriptor, int attribute, void *value, size_t bytes) {
    return get(descriptor, 1 << 1, attribute, value, bytes);
}

/* It proposes the same algorithm whatever is preferred. */
int cublasLtMatmulAlgoGetHeuristic(void *handle, Descriptor *operation, Descriptor *a, Descriptor *b, Descriptor *c,
                                   Descriptor *d, Descriptor *preference, int wanted, uint64_t *results, int *count) {
    if (wanted < 1) return 7;
    results[0] = 21;
    *count = 1;
    return 0;
}

int cublasSgemm_v2(Handle *handle, int op_a, int op_b, int m, int n, int k, const float *alpha, uint64_t a, int lda,
                   uint64_t b, int ldb, const float *beta, uint64_t c, int ldc) {
    printf("cublas c=%lx ldc=%d\n", c, ldc);
    return m < 0 ? 7 : 0;
}

/* This one calls another of the library's exported functions, which must not count as a second call. */
int cublasGemmEx(Handle *handle, int op_a, int op_b, int m, int n, int k, const void *alpha, uint64_t a, int type_a,
                 int lda, uint64_t b, int type_b, int ldb, const void *beta, uint64_t c, int type_c, int ldc,
                 int compute, int algorithm) {
    return cublasSgemm_v2(handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

int cublasGemmStridedBatchedEx_64(Handle *handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k,
                                  const void *alpha, uint64_t a, int type_a, int64_t lda, long long stride_a,
                                  uint64_t b, int type_b, int64_t ldb, long long stride_b, const void *beta,
                                  uint64_t c, int type_c, int64_t ldc, long long stride_c, int64_t batch, int compute,
                                  int algorithm) {
    printf("cublas batch=%ld algorithm=%d\n", batch, algorithm);
    return 0;
}

int cublasLtMatmul(void *handle, Descriptor *operation, const void *alpha, uint64_t a, Descriptor *layout_a,
                   uint64_t b, Descriptor *layout_b, const void *beta, uint64_t c, Descriptor *layout_c, uint64_t d,
                   Descriptor *layout_d, const void *algorithm, uint64_t workspace, size_t bytes, uint64_t stream) {
    printf("cublas stream=%lx\n", stream);
    return 0;
}

int cublasSsyrk_v2(Handle *handle, int fill, int op, int n, int k, const float *alpha, uint64_t a, int lda,
                   const float *beta, uint64_t c, int ldc) {
    printf("cublas c=%lx ldc=%d\n", c, ldc);
    return 0;
}
