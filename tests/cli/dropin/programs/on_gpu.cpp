// Calls the real cuBLAS. It knows nothing of kernsmith, and on_gpu.sh runs it with and without.
//
// `on_gpu answers` prints a digest of what each call of levels 1 and 2 leaves behind. The inputs are small integers, so
// every order of summing gives the same bits. `on_gpu overhead` prints the host's time for a small product.
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <tuple>
#include <vector>

#define CHECK(call) \
    if (int status = (call)) std::fprintf(stderr, "%s: status %d\n", #call, status), std::exit(1)
// The routine for the elements T and the integers Int.
#define ROUTINE(single, twice) \
    std::get<(sizeof(T) == 8) + 2 * (sizeof(Int) == 8)>(std::make_tuple( \
        cublas##single##_v2, cublas##twice##_v2, cublas##single##_v2_64, cublas##twice##_v2_64))

constexpr size_t ELEMENTS = 400000;
static cublasHandle_t handle;
static cudaStream_t stream;

enum Way { HOST, DEVICE, GRAPH };
static const char *const WAYS[] = {"host", "device", "graph"};

template <class T> struct Operands {
    // A, x and y, and then room for a result.
    std::vector<T> first = std::vector<T>(3 * ELEMENTS + 4), last = first;
    T *memory;

    Operands() {
        for (T &element : first) element = std::rand() % 5 - 2;
        // A tie for iamax, at places that every increment visits.
        for (int place : {60000, 90000}) first[ELEMENTS + place] = first[ELEMENTS + place + 1] = -7;
        CHECK(cudaMalloc(&memory, first.size() * sizeof(T)));
    }

    // Makes a call with its result on the host, with it on the device, and from a graph.
    template <class Result> void check(const char *name, bool has_alpha, std::function<int(Result *)> call) {
        const size_t bytes = first.size() * sizeof(T);
        for (Way way : {HOST, DEVICE, GRAPH}) {
            Result result = 0, *on_device = reinterpret_cast<Result *>(memory + 3 * ELEMENTS + 2);
            const bool is_host_mode = way == HOST || has_alpha;
            CHECK(cudaMemcpyAsync(memory, first.data(), bytes, cudaMemcpyDefault, stream));
            CHECK(cublasSetPointerMode(handle, is_host_mode ? CUBLAS_POINTER_MODE_HOST : CUBLAS_POINTER_MODE_DEVICE));
            if (way == GRAPH) CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
            CHECK(call(is_host_mode ? &result : on_device));
            // A result on the host must be there as soon as the call returns.
            Result returned = result;
            if (way == GRAPH) {
                cudaGraph_t graph;
                cudaGraphExec_t executable;
                CHECK(cudaStreamEndCapture(stream, &graph));
                CHECK(cudaGraphInstantiate(&executable, graph, 0));
                CHECK(cudaGraphLaunch(executable, stream));
            }
            CHECK(cudaMemcpyAsync(last.data(), memory, bytes, cudaMemcpyDefault, stream));
            CHECK(cudaStreamSynchronize(stream));
            if (!is_host_mode) std::memcpy(&returned, &last[3 * ELEMENTS + 2], sizeof returned);
            unsigned long long digest = 0;
            for (size_t i = 0; i < 3 * ELEMENTS + 2; i++) digest = digest * 1000003 + (long long)last[i];
            // Only a norm is rounded.
            const int digits = std::strcmp(name, "nrm2") ? 17 : 5;
            std::printf("%s f%zu %s: %.*g %016llx\n", name, 8 * sizeof(T), WAYS[way], digits, double(returned), digest);
        }
    }
};

// f32 is contiguous. f64 has increments of both signs, and is aligned only to an element.
template <class T, class Int> void answers() {
    Operands<T> operands;
    const int odd = sizeof(T) == 8;
    T *a = operands.memory + odd, *x = a + ELEMENTS, *y = x + ELEMENTS;
    const Int n = 100003, rows = 517, columns = 600, lda = 520, incx = odd ? 3 : 1, incy = odd ? -2 : 1;
    const T alpha = 2, beta = odd ? -3 : 0;
#define CASE(name, has_alpha, Result, single, twice, ...) \
    operands.template check<Result>(name, has_alpha, [&](Result *result) -> int { \
        return ROUTINE(single, twice)(handle, __VA_ARGS__); \
    })
    CASE("axpy", true, T, Saxpy, Daxpy, n, &alpha, x, incx, y, incy);
    CASE("scal", true, T, Sscal, Dscal, n, &alpha, x, incx);
    CASE("copy", false, T, Scopy, Dcopy, n, x, incx, y, incy);
    CASE("swap", false, T, Sswap, Dswap, n, x, incx, y, incy);
    CASE("dot", false, T, Sdot, Ddot, n, x, incx, y, incy, result);
    CASE("asum", false, T, Sasum, Dasum, n, x, incx, result);
    CASE("nrm2", false, T, Snrm2, Dnrm2, n, x, incx, result);
    CASE("iamax", false, Int, Isamax, Idamax, n, x, incx, result);
    CASE("gemv", true, T, Sgemv, Dgemv, CUBLAS_OP_N, rows, columns, &alpha, a, lda, x, incx, &beta, y, incy);
    CASE("gemv^T", true, T, Sgemv, Dgemv, CUBLAS_OP_T, rows, columns, &alpha, a, lda, x, incx, &beta, y, incy);
    CASE("ger", true, T, Sger, Dger, rows, columns, &alpha, x, incx, y, incy, a, lda);
}

// A library's own function, whatever is preloaded.
template <class Function> Function *own(const char *library, const char *name) {
    return reinterpret_cast<Function *>(dlsym(dlopen(library, RTLD_NOW), name));
}

// Only the f32 product is tuned, so the f64 one is forwarded.
void overhead(bool is_recorded) {
    const int size = 64, rounds = 200, calls = 100;
    char *memory, cublas[32];
    CHECK(cudaMalloc(&memory, 3 << 20));
    CHECK(cudaMemset(memory, 0, 3 << 20));
    CHECK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST));
    const auto product = [&](auto *function, auto one) {
        using T = decltype(one);
        return [=]() -> int {
            const T zero = 0;
            return function(handle, CUBLAS_OP_N, CUBLAS_OP_N, size, size, size, &one, (T *)memory, size,
                            (T *)(memory + (1 << 20)), size, &zero, (T *)(memory + (2 << 20)), size);
        };
    };
    if (is_recorded) {
        CHECK(product(cublasSgemm_v2, 1.f)());
        return;
    }
    CUmodule module;
    CUfunction empty;
    const char *driver = "libcuda.so.1";
    const char *code = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty()\n{\nret;\n}\n";
    CHECK(own<decltype(cuModuleLoadData)>(driver, "cuModuleLoadData")(&module, code));
    CHECK(own<decltype(cuModuleGetFunction)>(driver, "cuModuleGetFunction")(&empty, module, "empty"));
    const auto launch = own<decltype(cuLaunchKernelEx)>(driver, "cuLaunchKernelEx");
    const CUlaunchConfig config = {1, 1, 1, 32, 1, 1, 0, stream, nullptr, 0};
    std::snprintf(cublas, sizeof cublas, "libcublas.so.%d", CUBLAS_VER_MAJOR);

    const std::pair<const char *, std::function<int()>> ways[] = {
        {"f64, cuBLAS itself", product(own<decltype(cublasDgemm_v2)>(cublas, "cublasDgemm_v2"), 1.0)},
        {"f64, forwarded", product(cublasDgemm_v2, 1.0)},
        {"f32, cuBLAS itself", product(own<decltype(cublasSgemm_v2)>(cublas, "cublasSgemm_v2"), 1.f)},
        {"f32, served", product(cublasSgemm_v2, 1.f)},
        {"an empty kernel", [&]() -> int { return launch(&config, empty, nullptr, nullptr); }},
    };
    std::vector<double> times[std::size(ways)];
    for (int round = 0; round < rounds; round++) {
        for (size_t way = 0; way < std::size(ways); way++) {
            // The queue never fills, so no call waits for the device.
            CHECK(cudaStreamSynchronize(stream));
            const auto start = std::chrono::steady_clock::now();
            for (int call = 0; call < calls; call++) CHECK(ways[way].second());
            times[way].push_back(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() / calls);
        }
    }
    for (size_t way = 0; way < std::size(ways); way++) {
        std::sort(times[way].begin(), times[way].end());
        std::printf("%-20s median %5.0f ns, least %5.0f ns\n", ways[way].first, times[way][rounds / 2], times[way][0]);
    }
}

int main(int count, char **words) {
    void *workspace;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cublasCreate(&handle));
    CHECK(cublasSetStream(handle, stream));
    CHECK(cudaMalloc(&workspace, 32 << 20));
    CHECK(cublasSetWorkspace(handle, workspace, 32 << 20));
    const bool is_timed = count > 1 && !std::strcmp(words[1], "overhead");
    if (!is_timed) answers<float, int>(), answers<float, int64_t>(), answers<double, int>(), answers<double, int64_t>();
    overhead(!is_timed);
    CHECK(cudaDeviceSynchronize());
}
