// cuBLASLt's FP8 and int8 products of small integers, whose sums are exact. It prints a hash of each result, from a plain call
// and from a graph, and on standard error the time of a call in that graph.
#include <cublasLt.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

static bool has_failed;
#define CHECK(call) \
    if (int status = call) has_failed = fprintf(stderr, "line %d: status %d\n", __LINE__, status)

enum Scales { NONE, TENSOR, ROWS, BLOCKS };

struct Case {
    const char* name;
    cudaDataType weights, rows, result;
    Scales scales;
    bool has_bias, is_fast;
    float alpha;
};

constexpr size_t M = 32, N = 1024, K = 4096, WORKSPACE_BYTES = 32 << 20;
constexpr int CALLS = 20;

template <typename T> T* drawn(size_t count, std::vector<T> among) {
    std::vector<T> values(count);
    for (T& value : values) value = among[rand() % among.size()];
    T* address;
    CHECK(cudaMalloc(&address, count * sizeof(T)));
    CHECK(cudaMemcpy(address, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    return address;
}

static uint8_t* factors(size_t count, cudaDataType type) {
    if (type == CUDA_R_8I) return drawn<uint8_t>(count, {0x80, 0x7F, 3, 0xFE});
    const uint8_t one = type == CUDA_R_8F_E4M3 ? 0x38 : 0x3C;
    return drawn<uint8_t>(count, {0, 0, 0, one, uint8_t(one | 0x80)});
}

template <typename T> void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, T value) {
    CHECK(cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value));
}

static cublasLtMatmulDesc_t describe(const Case& it) {
    const bool is_integer = it.result == CUDA_R_32I;
    cublasLtMatmulDesc_t operation;
    CHECK(cublasLtMatmulDescCreate(&operation, is_integer ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                                   is_integer ? CUDA_R_32I : CUDA_R_32F));
    set(operation, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t(it.is_fast));
    if (it.scales != NONE) {
        set(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, drawn<float>(N, {0.5, 1, 2}));
        set(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, drawn<float>(M * K / 128, {0.5, 1, 2}));
    }
    if (it.scales >= ROWS) {
        const auto rows = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
        set(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, it.scales == ROWS ? rows : CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
        set(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, it.scales == ROWS ? rows : CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
    }
    if (it.has_bias) {
        set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
        set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, drawn<uint16_t>(N, {0x4000, 0xC000}));
    }
    return operation;
}

// It also spoils the result, so that the next must be written afresh.
static void print_hash(const Case& it, uint16_t* result, cudaStream_t stream) {
    std::vector<uint16_t> halves(2 * M * N);
    CHECK(cudaMemcpyAsync(halves.data(), result, 4 * M * N, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaMemsetAsync(result, 1, 4 * M * N, stream));
    CHECK(cudaStreamSynchronize(stream));
    uint64_t hash = 0;
    // Zeros may differ in their signs.
    for (uint16_t half : halves) hash = hash * 1000003 + (half == 0x8000 ? 0 : half);
    printf("%s %lx\n", it.name, hash);
}

static void run(const Case& it, cublasLtHandle_t library, void* workspace, cudaStream_t stream) {
    const auto operation = describe(it);
    cublasLtMatrixLayout_t layouts[3];
    CHECK(cublasLtMatrixLayoutCreate(&layouts[0], it.weights, K, N, K));
    CHECK(cublasLtMatrixLayoutCreate(&layouts[1], it.rows, K, M, K));
    CHECK(cublasLtMatrixLayoutCreate(&layouts[2], it.result, N, M, N));
    const uint8_t *weights = factors(N * K, it.weights), *rows = factors(M * K, it.rows);
    uint16_t* result = drawn<uint16_t>(2 * M * N, {0x0101});
    const int zero = 0, whole_alpha = it.alpha;
    const void* alpha = it.result == CUDA_R_32I ? static_cast<const void*>(&whole_alpha) : &it.alpha;
    const auto call = [&] {
        CHECK(cublasLtMatmul(library, operation, alpha, weights, layouts[0], rows, layouts[1], &zero, result, layouts[2],
                             result, layouts[2], nullptr, workspace, WORKSPACE_BYTES, stream));
    };
    CHECK(cudaDeviceSynchronize());
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < CALLS; i++) call();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    call();
    print_hash(it, result, stream);

    cudaEvent_t events[2];
    for (cudaEvent_t& event : events) {
        CHECK(cudaEventCreate(&event));
        CHECK(cudaGraphLaunch(replay, stream));
        CHECK(cudaEventRecord(event, stream));
    }
    print_hash(it, result, stream);
    float elapsed_ms;
    CHECK(cudaEventElapsedTime(&elapsed_ms, events[0], events[1]));
    fprintf(stderr, "%s: %.1f us\n", it.name, 1e3 * elapsed_ms / CALLS);
}

int main() {
    const auto E4M3 = CUDA_R_8F_E4M3, E5M2 = CUDA_R_8F_E5M2, BF16 = CUDA_R_16BF;
    const Case cases[] = {
        {"unscaled", E4M3, E4M3, BF16, NONE, false, false, 1},
        {"tensor", E4M3, E4M3, BF16, TENSOR, false, false, 1},
        {"mixed", E4M3, E5M2, CUDA_R_32F, TENSOR, false, true, 1},
        {"rows", E4M3, E4M3, CUDA_R_16F, ROWS, true, false, 1},
        {"blocks", E4M3, E4M3, BF16, BLOCKS, false, false, 1},
        {"int8", CUDA_R_8I, CUDA_R_8I, CUDA_R_32I, NONE, false, false, 1},
        {"alpha", E4M3, E4M3, BF16, TENSOR, false, false, 2},
    };
    cublasLtHandle_t library;
    cudaStream_t stream;
    void* workspace;
    CHECK(cublasLtCreate(&library));
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMalloc(&workspace, WORKSPACE_BYTES));
    for (const Case& it : cases) run(it, library, workspace, stream);
    return has_failed;
}
