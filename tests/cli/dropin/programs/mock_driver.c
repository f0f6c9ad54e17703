/* A CUDA driver that prints what it is asked to do. The stream CAPTURED is under capture while `mock_capture` is set,
 * and the calls that would break a real capture end the program. The test adds stubs for the remaining functions. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAPTURED 0x5c

uint64_t mock_context = 1, mock_capture;
int mock_refuses_launches;
static __thread int capture_mode;

static void forbid_under_capture(const char *function) {
    if (mock_capture) {
        printf("%s under capture\n", function);
        exit(9);
    }
}

static void require_relaxed_mode(const char *function) {
    if (capture_mode != 2) {
        printf("%s could break another thread's capture\n", function);
        exit(9);
    }
}

int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal < 2 ? 0 : 101; }
int cuDeviceGetName(char *name, int length, int device) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 16ul << 30; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = 16ul << 30; return 0; }
int cuCtxGetCurrent(uint64_t *context) { *context = mock_context; return 0; }
int cuCtxGetId(uint64_t context, uint64_t *id) { *id = context; return 0; }
int cuCtxGetDevice(int *device) { *device = mock_context - 1; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 16 ? 108 : attribute == 38 ? 40 << 20 : attribute == 75 ? 8 : attribute == 97 ? 163 << 10 : 0;
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return 0;
}

int cuStreamIsCapturing(uint64_t stream, int *status) { *status = stream == CAPTURED && mock_capture; return 0; }

int cuStreamGetCaptureInfo_v2(uint64_t stream, int *status, uint64_t *id) {
    *id = mock_capture;
    return cuStreamIsCapturing(stream, status);
}

int cuStreamGetId(uint64_t stream, uint64_t *id) {
    forbid_under_capture(__func__);
    *id = stream;
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    static uint64_t next = 1ul << 40;
    forbid_under_capture(__func__);
    require_relaxed_mode(__func__);
    *address = next;
    next += 1ul << 32;
    return 0;
}

/* Waiting for a stream delivers these bits: 1.5 as a float. */
static uint64_t mailbox;

int cuMemAllocHost_v2(uint64_t **address, size_t bytes) {
    require_relaxed_mode(__func__);
    *address = &mailbox;
    return 0;
}

int cuStreamSynchronize(uint64_t stream) {
    forbid_under_capture(__func__);
    printf("wait stream=%lx\n", stream);
    mailbox = 0x3fc00000;
    return 0;
}

/* A product's code is "gemm". A formula's has a letter for each parameter of its first kernel: `p` for a pointer, `f`
 * for a float, and `.` for one that is not printed. */
typedef struct { uint64_t context; const char *code; int is_helper; } Function;

int cuModuleLoadData(Function **module, const char *image) {
    forbid_under_capture(__func__);
    require_relaxed_mode(__func__);
    *module = malloc(sizeof(Function));
    **module = (Function){mock_context, strdup(image)};
    return 0;
}

int cuModuleGetFunction(Function **function, const Function *module, const char *name) {
    *function = malloc(sizeof(Function));
    **function = *module;
    (*function)->is_helper = !strcmp(name, strcmp(module->code, "gemm") ? "combine" : "reduce");
    return 0;
}

struct LaunchConfig { unsigned grid[3], block[3], shared_bytes; uint64_t stream; };

int cuLaunchKernelEx(const struct LaunchConfig *config, const Function *function, const uint64_t **arguments) {
    if (mock_refuses_launches || function->context != mock_context) return 400;
    if (function->is_helper) return 0;
    printf("ours stream=%lx", config->stream);
    if (!strcmp(function->code, "gemm")) {
        /* Its first argument starts with the addresses of A, B, C, the bias and the partial sums. */
        const uint64_t *call = arguments[0];
        printf(" a=%lx b=%lx c=%lx bias=%lx scratch=%lx", call[0], call[1], call[2], call[3], call[4]);
    }
    for (int i = 0; function->code[i]; i++) {
        if (function->code[i] == 'f') printf(" %g", *(const float *)arguments[i]);
        if (function->code[i] == 'p') printf(*arguments[i] == (uint64_t)&mailbox ? " host" : " %lx", *arguments[i]);
    }
    printf("\n");
    return 0;
}
