/* A CUDA driver that prints what it is asked to do. The stream CAPTURED is under capture while `mock_capture` is set,
 * and the calls that would break a real capture end the program. The test adds stubs for the remaining functions. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAPTURED 0x5c
#define PER_THREAD 2
#define GREEN 0x96

uint64_t mock_context = 1, mock_capture;
uint64_t mock_free_bytes = 16ul << 30, mock_word = 0x3fc00000, mock_element;
int mock_refuses_launches, mock_version = 13000, mock_major = 9, mock_mps_share, mock_context_share;
static __thread int capture_mode;

static void forbid_under_capture(const char *function) {
    if (mock_capture) {
        printf("%s under capture\n", function);
        exit(9);
    }
}

static void require_relaxed_mode(const char *function) {
    if (capture_mode != 2) {
        printf("%s could break a capture\n", function);
        exit(9);
    }
}

int cuDriverGetVersion(int *version) { *version = mock_version; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal < 2 ? 0 : 101; }
int cuDeviceGetName(char *name, int length, int device) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 16ul << 30; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = mock_free_bytes; return 0; }
int cuCtxGetCurrent(uint64_t *context) { *context = mock_context; return 0; }
int cuCtxGetId(uint64_t context, uint64_t *id) { *id = context; return 0; }
int cuCtxGetDevice(int *device) { *device = mock_context - 1; return 0; }
int cuCtxGetExecAffinity(int *affinity, int type) { affinity[1] = mock_context_share; return affinity[1] ? 0 : 224; }
int cuStreamGetGreenCtx(uint64_t stream, uint64_t *green) { *green = stream == GREEN; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int values[256] = {[16] = mock_mps_share ?: 108, [38] = 40 << 20, [75] = mock_major, [97] = 163 << 10,
                             [133] = mock_mps_share != 0};
    *value = values[attribute];
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return 0;
}

int cuStreamIsCapturing(uint64_t stream, int *status) {
    *status = (stream == CAPTURED || stream == PER_THREAD) && mock_capture;
    return 0;
}

int cuStreamGetCaptureInfo_v2(uint64_t stream, int *status, uint64_t *id, uint64_t *graph) {
    *id = *graph = mock_capture;
    return cuStreamIsCapturing(stream, status);
}

int cuStreamGetId(uint64_t stream, uint64_t *id) {
    forbid_under_capture(__func__);
    *id = stream;
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    static uint64_t next = 1ul << 40;
    require_relaxed_mode(__func__);
    *address = next;
    next += 1ul << 32;
    return 0;
}

int cuMemAllocManaged(uint64_t *address, size_t bytes, unsigned flags) {
    cuMemAlloc_v2(address, bytes);
    *address += 0xaa00;
    return 0;
}

int cuMemAllocAsync(uint64_t *address, size_t bytes, uint64_t stream) { *address = 0xbb00; return 0; }
int cuMemFreeAsync(uint64_t address, uint64_t stream) { return printf("free %lx\n", address) < 0; }

typedef struct { void *data; void (*destroy)(void *); uint64_t graph; } UserObject;
static UserObject objects[256];
static int object_count;

int cuUserObjectCreate(UserObject **object, void *data, void (*destroy)(void *)) {
    *object = &objects[object_count++];
    **object = (UserObject){data, destroy};
    return 0;
}

int cuGraphRetainUserObject(uint64_t graph, UserObject *object) { object->graph = graph; return 0; }

void mock_destroy_graph(uint64_t graph) {
    for (int i = 0; i < object_count; i++)
        if (objects[i].graph == graph) objects[i].destroy(objects[i].data);
}

/* Waiting for a stream delivers `mock_word`, which is 1.5 as a float, or after a copy `mock_element`. */
static uint64_t pinned, is_copying;

int cuMemcpyDtoHAsync_v2(uint64_t *to, uint64_t from, size_t bytes, uint64_t stream) {
    is_copying = 1;
    return printf("copy %lx\n", from) < 0;
}

int cuMemAllocHost_v2(uint64_t **address, size_t bytes) {
    require_relaxed_mode(__func__);
    *address = &pinned;
    return 0;
}

int cuStreamSynchronize(uint64_t stream) {
    forbid_under_capture(__func__);
    printf("wait stream=%lx\n", stream);
    pinned = is_copying ? mock_element : mock_word;
    is_copying = 0;
    return 0;
}

/* A product's code is "gemm", or "qgemm" if it has 8 bits. A formula's has a letter for each parameter of its first kernel: `p` for a pointer, `f`
 * for a float, and `.` for one that is not printed. */
typedef struct { uint64_t context; const char *code; int is_helper; } Function;

int cuModuleLoadData(Function **module, const char *image) {
    require_relaxed_mode(__func__);
    *module = malloc(sizeof(Function));
    **module = (Function){mock_context, strdup(image)};
    return 0;
}

int cuModuleGetFunction(Function **function, const Function *module, const char *name) {
    *function = malloc(sizeof(Function));
    **function = *module;
    (*function)->is_helper = strcmp(module->code, "gemm") ? !strcmp(name, "combine") : !strncmp(name, "re", 2);
    return 0;
}

struct LaunchConfig { unsigned grid[3], block[3], shared_bytes; uint64_t stream; unsigned (*attributes)[18], count; };

int cuLaunchKernelEx(const struct LaunchConfig *config, const Function *function, const uint64_t **arguments) {
    if (mock_refuses_launches || function->context != mock_context) return 400;
    if (function->is_helper) return 0;
    for (unsigned i = 0; getenv("MOCK_ATTRIBUTES") && i < config->count; i++)
        printf("attribute %u\n", config->attributes[i][0]);
    printf("ours stream=%lx", config->stream);
    if (!strcmp(function->code, "gemm")) {
        /* Its first argument starts with the addresses of A, B, C, the bias and the partial sums. */
        const uint64_t *call = arguments[0];
        /* A repacked A is at the start of the scratch. */
        const uint64_t scratch = call[0] == 0xb000 ? call[4] : call[0];
        printf(" a=%lx b=%lx c=%lx bias=%lx scratch=%lx", call[0], call[1], call[2], call[3], scratch);
    }
    /* The addresses of C, of B's and A's scales, and of the bias. */
    for (int i = 0; !strcmp(function->code, "qgemm") && i < 4; i++) printf(" %lx", arguments[0][i]);
    for (int i = 0; function->code[i]; i++) {
        if (function->code[i] == 'f') printf(" %g", *(const float *)arguments[i]);
        if (function->code[i] == 'p') printf(*arguments[i] == (uint64_t)&pinned ? " host" : " %lx", *arguments[i]);
    }
    printf("\n");
    return 0;
}
