/* A BLAS as PyTorch carries it: Fortran's routines and a few of MKL's additions, but no plain CBLAS.
 * With WITH_POOL it is an OpenBLAS with threads of its own instead. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef WITH_POOL
int openblas_get_parallel(void) { return 1; }
int openblas_get_num_threads(void) { return 2; }

int gotoblas_pthread(int threads, void *(*entry)(void *), char *argument, int stride) {
    pthread_t other;
    printf("pool of %d, ", threads);
    pthread_create(&other, NULL, entry, argument + stride);
    entry(argument);
    return pthread_join(other, NULL);
}
#else
int MKL_Get_Max_Threads(void) { return 2; }
int MKL_Set_Num_Threads_Local(int threads) { return 0; }
#endif

double ddot_(const int *n, const double *x, const int *incx, const double *y, const int *incy) {
    double sum = 0;
    for (int i = 0; i < *n; i++) sum += x[i] * y[i];
    return sum;
}

float sdot_(const int *n, const float *x, const int *incx, const float *y, const int *incy) {
    float sum = 0;
    for (int i = 0; i < *n; i++) sum += x[i] * y[i];
    return sum;
}

static float element(const void *matrix, int at, int is_bf16) {
    if (!is_bf16) return ((const float *)matrix)[at];
    const unsigned bits = ((const unsigned short *)matrix)[at] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Column-major. */
static void multiply(int is_bf16, int turns_a, int turns_b, int m, int n, int k, float alpha, const void *a, int lda,
                     const void *b, int ldb, float beta, float *c, int ldc) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            float sum = 0;
            for (int l = 0; l < k; l++)
                sum += element(a, turns_a ? l + i * lda : i + l * lda, is_bf16) *
                       element(b, turns_b ? j + l * ldb : l + j * ldb, is_bf16);
            c[i + j * ldc] = alpha * sum + (beta ? beta * c[i + j * ldc] : 0);
        }
}

static void in_order(int is_bf16, int order, int op_a, int op_b, int m, int n, int k, float alpha, const void *a, int lda,
                     const void *b, int ldb, float beta, float *c, int ldc) {
    if (order == 102) multiply(is_bf16, op_a != 111, op_b != 111, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
    else multiply(is_bf16, op_b != 111, op_a != 111, n, m, k, alpha, b, ldb, a, lda, beta, c, ldc);
}

void sgemm_(const char *op_a, const char *op_b, const int *m, const int *n, const int *k, const float *alpha,
            const float *a, const int *lda, const float *b, const int *ldb, const float *beta, float *c, const int *ldc) {
    multiply(0, *op_a != 'N', *op_b != 'N', *m, *n, *k, *alpha, a, *lda, b, *ldb, *beta, c, *ldc);
}

void cblas_gemm_bf16bf16f32(int order, int op_a, int op_b, int m, int n, int k, float alpha, const void *a, int lda,
                            const void *b, int ldb, float beta, float *c, int ldc) {
    in_order(1, order, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

/* One group. */
void cblas_sgemm_batch(int order, const int *op_a, const int *op_b, const int *m, const int *n, const int *k,
                       const float *alpha, const float **a, const int *lda, const float **b, const int *ldb,
                       const float *beta, float **c, const int *ldc, int groups, const int *batch) {
    for (int i = 0; i < *batch; i++)
        in_order(0, order, *op_a, *op_b, *m, *n, *k, *alpha, a[i], *lda, b[i], *ldb, *beta, c[i], *ldc);
}
