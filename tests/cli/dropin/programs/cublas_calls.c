/* A plug-in that makes one call of cuBLAS, or changes one setting, for each word that it is given. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mock_cublas.h"

enum { F32 = 0, BF16 = 14, COMPUTE_32F = 68, A = 0xa000, B = 0xb000, C = 0xc000, BIAS = 0xd000 };
enum { INT8 = 3, INT32 = 10, E4M3 = 28, E5M2 = 29, COMPUTE_32I = 72 };
enum { RESULT = 0xe004, LONG = 1 << 24 };

extern uint64_t mock_context, mock_capture, mock_free_bytes, mock_word, mock_element;
extern int mock_refuses_launches, mock_version, mock_major, mock_mps_share, mock_context_share;
void mock_destroy_graph(uint64_t graph);

static const float one = 1, zero = 0;
static Handle handle;
static Descriptor operation = {{[0] = COMPUTE_32F, [3] = 1, [6] = 2, [7] = 4, [8] = BIAS, [26] = -1}};
static uint64_t workspace, y = C, proposal[12];
static float alpha = 2;
static int increment = 1;

/* Reading a scalar that is on the device would crash. */
static const float *scalar(const float *value) { return handle.pointer_mode ? (const float *)8 : value; }

static Descriptor layout(int rows, int columns) { return (Descriptor){{F32, 0, rows, columns, rows, 1}}; }

static int matmul(int m, int n, int k, const float *beta, uint64_t c) {
    Descriptor a = layout(k, m), b = layout(k, n), d = layout(m, n);
    return cublasLtMatmul(NULL, &operation, &one, A, &a, B, &b, beta, c, &d, C, &d, proposal, workspace, 64 << 20,
                          handle.stream);
}

/* For 8-bit calls. The word `set_N=V` changes its attribute N. */
static Descriptor narrow = {{[0] = COMPUTE_32F, [3] = 1, [6] = 2, [7] = 1, [8] = BIAS, [17] = 0xe000, [18] = 0xf000, [26] = -1}};
static int narrow_ld = 512;

static int matmul_narrow(int rows_type, int weights_type, int result_type, const void *alpha, const float *beta) {
    Descriptor a = {{weights_type, 0, 512, 256, narrow_ld, 1}}, b = {{rows_type, 0, 512, 24, 512, 1}};
    Descriptor d = {{result_type, 0, 256, 24, 256, 1}}, operation = narrow;
    if (rows_type == INT8) operation.at[0] = COMPUTE_32I, operation.at[1] = INT32, operation.at[17] = operation.at[18] = 0;
    return cublasLtMatmul(NULL, &operation, alpha, A, &a, B, &b, beta, y, &d, y, &d, NULL, 0, 0, handle.stream);
}

static int heuristic(int reduction_schemes, int wanted) {
    Descriptor any = layout(1, 1), preference = {{[3] = reduction_schemes}};
    int count;
    return cublasLtMatmulAlgoGetHeuristic(NULL, &operation, &any, &any, &any, &any, &preference, wanted, proposal, &count);
}

static int sgemm(int m, int n, int k, uint64_t c) {
    return cublasSgemm_v2(&handle, 1, 0, m, n, k, scalar(&one), A, k, B, k, &zero, c, m);
}

static int gemm_ex(int algorithm) {
    return cublasGemmEx(&handle, 1, 0, 96, 64, 32, &one, A, F32, 32, B, F32, 32, &zero, C, F32, 96, COMPUTE_32F,
                        algorithm);
}

/* A result's neighbour is printed too, since it must not change. */
static int dot(void) {
    float results[2] = {-1, -1};
    int status = cublasSdot_v2(&handle, LONG, B, 1, C, 1, handle.pointer_mode ? (float *)RESULT : results);
    printf("result %a %g\n", results[0], results[1]);
    return status;
}

static int iamax(int is_wide) {
    union { int narrow[2]; int64_t wide; } result = {{-1, -1}};
    int status = is_wide ? cublasIsamax_v2_64(&handle, 999, B, 1, &result.wide)
                         : cublasIsamax_v2(&handle, 999, B, 1, result.narrow);
    printf("result %x %d\n", result.narrow[0], result.narrow[1]);
    return status;
}

static void *deep(void *unused) { return (void *)(long)sgemm(32, 32, 65536, C); }

static int perform(const char *word) {
    const char *equals = strchr(word, '=');
    uint64_t value = equals ? strtoul(equals + 1, NULL, 16) : 0;
#define IS(name) (strcspn(word, "=") == strlen(name) && !strncmp(word, name, strlen(name)))
    if (IS("sgemm")) return sgemm(96, 64, 32, C);
    if (IS("misaligned")) return sgemm(96, 64, 32, C + 4);
    if (IS("negative")) return sgemm(-1, 64, 32, C);
    if (IS("in_place")) return sgemm(96, 64, 32, A);
    if (IS("null")) return sgemm(96, 64, 32, 0);
    if (IS("scale_only")) return cublasSgemm_v2(&handle, 1, 0, 96, 64, 32, &zero, A, 32, B, 32, &zero, C, 96);
    if (IS("deep")) return sgemm(32, 32, 65536, C);
    if (IS("gram")) return cublasSgemm_v2(&handle, 1, 0, 256, 256, 512, &one, A, 512, A + value, 512, &zero, C, 256);
    pthread_t other;
    if (IS("deep_elsewhere")) return pthread_create(&other, NULL, deep, NULL) || pthread_join(other, NULL);
    if (IS("vocabulary"))
        return cublasGemmEx(&handle, 1, 0, 768, 1024, 50257, &one, A, BF16, 50257, B, BF16, 50257, &zero, C, BF16, 768,
                            COMPUTE_32F, 99);
    if (IS("schemes")) return heuristic(value, 1);
    if (IS("bad_query")) return heuristic(0, 0);
    if (IS("ex")) return gemm_ex(equals ? (int)value : -1);
    if (IS("syrk")) return cublasSsyrk_v2(&handle, 0, 0, 8, 8, &one, A, 8, &zero, C, 9);
    if (IS("lt")) return matmul(96, 64, 32, &zero, 0);
    if (IS("lt_apart")) return matmul(96, 64, 32, &one, C + 0x100000);
    if (IS("lt_deep")) return matmul(32, 32, 65536, &zero, C);
    if (IS("fp8")) return matmul_narrow(E4M3, E4M3, equals ? value : BF16, scalar(&one), &zero);
    if (IS("fp8_mixed")) return matmul_narrow(E5M2, E4M3, F32, &one, &zero);
    if (IS("fp8_alpha")) return matmul_narrow(E4M3, E4M3, BF16, &alpha, &zero);
    if (IS("fp8_beta")) return matmul_narrow(E4M3, E4M3, BF16, &one, &one);
    if (IS("int8")) return matmul_narrow(INT8, INT8, equals ? value : INT32, &(int){1}, &zero);
    if (IS("strided"))
        return cublasGemmStridedBatchedEx_64(&handle, 0, 1, 16, 24, 8, &one, A, BF16, 16, 0, B, BF16, 32, 1ll << 33,
                                             &one, C, F32, 16, 384, 5, COMPUTE_32F, 99);
    if (IS("axpy")) return cublasSaxpy_v2(&handle, 999, scalar(&alpha), B, 1, y, increment);
    if (IS("scal")) return cublasSscal_v2(&handle, 999, scalar(&alpha), B, increment);
    if (IS("swap")) return cublasDswap_v2_64(&handle, 999, B + 8, 3, y, -2);
    if (IS("dot")) return dot();
    if (IS("iamax")) return iamax(value);
    if (IS("gemv")) return cublasSgemv_v2(&handle, 0, 20, 30, scalar(&alpha), A, 24, B, 1, scalar(&one), y, increment);
    if (IS("ger")) return cublasSger_v2(&handle, 20, 30, scalar(&alpha), B, 2, y, increment, A, 20);
    if (IS("stream")) handle.stream = value;
    else if (IS("pointer_mode")) handle.pointer_mode = value;
    else if (IS("math_mode")) handle.math_mode = value;
    else if (IS("multiprocessors")) handle.multiprocessors = value;
    else if (IS("epilogue")) operation.at[7] = value;
    else if (IS("scale")) operation.at[17] = value;
    else if (IS("counters")) operation.at[30] = value;
    else if (!strncmp(word, "set_", 4)) narrow.at[atoi(word + 4)] = value;
    else if (IS("ld")) narrow_ld = value;
    else if (IS("major")) mock_major = value;
    else if (IS("workspace")) workspace = value;
    else if (IS("alpha")) alpha = value;
    else if (IS("increment")) increment = value;
    else if (IS("y")) y = value;
    else if (IS("context")) mock_context = value;
    else if (IS("capture")) mock_capture = value;
    else if (IS("refuse")) mock_refuses_launches = value;
    else if (IS("invariance")) operation.at[41] = value;
    else if (IS("destroy")) mock_destroy_graph(value);
    else if (IS("free")) mock_free_bytes = value;
    else if (IS("word")) mock_word = value;
    else if (IS("element")) mock_element = value;
    else if (IS("driver")) mock_version = atoi(equals + 1);
    else if (IS("mps_share")) mock_mps_share = value;
    else if (IS("context_share")) mock_context_share = value;
    else abort();
    return 0;
}

void plug_in(char **words) {
    for (; *words; words++) {
        int status = perform(*words);
        if (status) printf("status %d\n", status);
    }
}
