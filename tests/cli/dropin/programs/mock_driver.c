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

int cuModuleLoadData(uint64_t *module, const void *image) {
    forbid_under_capture(__func__);
    require_relaxed_mode(__func__);
    *module = mock_context;
    return 0;
}

int cuModuleGetFunction(uint64_t *function, uint64_t module, const char *name) {
    *function = 2 * module + !strcmp(name, "reduce");
    return 0;
}

struct LaunchConfig { unsigned grid[3], block[3], shared_bytes; uint64_t stream; };

/* Every kernel's first argument starts with the addresses of A, B, C, the bias and the partial sums. */
int cuLaunchKernelEx(const struct LaunchConfig *config, uint64_t function, const uint64_t **arguments) {
    if (mock_refuses_launches || function / 2 != mock_context) return 400;
    const uint64_t *call = arguments[0];
    if (function % 2 == 0)
        printf("ours stream=%lx a=%lx b=%lx c=%lx bias=%lx scratch=%lx\n", config->stream, call[0], call[1], call[2],
               call[3], call[4]);
    return 0;
}
