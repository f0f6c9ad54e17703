// A cluster of blocks turns one row of logits into its loss and, in place, into the gradient of that loss.
//
// The row stays in the cluster's registers, so it is read once and written once.
// Given: CLUSTER, THREADS; CLASSES, and PITCH, a multiple of 8 that is no less; IS_SMOOTHED; IS_F32.

#if IS_F32
typedef float Logit;
#define AS_LOGIT
#else
typedef Half Logit;
#define AS_LOGIT narrowed
#endif

constexpr int WIDTH = 16 / sizeof(Logit), WARPS = CLUSTER * THREADS / 32;
constexpr int STRIDE = CLUSTER * THREADS * WIDTH, PACKS = (PITCH + STRIDE - 1) / STRIDE;
constexpr float LOWEST = -3.4e38f;

union Pack {
    uint4 words;
    Logit at[WIDTH];
};

__device__ __forceinline__ float warp_max(float value) {
    for (int lanes = 16; lanes; lanes /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, lanes));
    return value;
}

__device__ __forceinline__ float exponential(float value) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(value * 1.442695041f));
    return value;
}

// Calls `visit` with each of a thread's logits that is a class's.
template <typename Visit>
__device__ __forceinline__ void for_classes(Pack (&packs)[PACKS], int first, Visit visit) {
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            if ((p + 1) * STRIDE <= CLASSES || first + p * STRIDE + i < CLASSES) visit(packs[p].at[i]);
        }
        // Or the compiler would keep the widened row from one pass to the next, in twice the registers.
        uint4& words = packs[p].words;
        asm volatile("" : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w));
    }
}

// Each row's gradient is multiplied by its entry in `scales`. With no `scales`, the logits stay.
extern "C" __global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(THREADS, 1024 / THREADS) cross_entropy(
    Logit* logits, const long long* targets, const float* scales, float* losses, long long ignored, float smoothing) {
    asm volatile("barrier.cluster.arrive.relaxed.aligned;");
    const int index = blockIdx.x / CLUSTER, thread = blockIdx.x % CLUSTER * THREADS + threadIdx.x, lane = thread % 32;
    const int first = thread * WIDTH;
    Logit* row = logits + (long long)index * PITCH;
    Pack packs[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
        packs[p].words = first + p * STRIDE < PITCH ? *(const uint4*)(row + first + p * STRIDE) : uint4{};
    }
    const long long target = targets[index];
    const bool counts = target != ignored, is_class = target >= 0 && target < CLASSES;
    // The thread that holds the target's logit finishes the loss.
    const int wanted = counts && is_class ? target : 0;
    const bool has_target = wanted % STRIDE / WIDTH == thread;
    const float chosen = has_target ? widened(row[wanted]) : 0;

    float most = LOWEST, exponentials = 0, sum = 0;
    for_classes(packs, first, [&](Logit logit) { most = fmaxf(most, widened(logit)); });
    most = warp_max(most);
    for_classes(packs, first, [&](Logit logit) {
        exponentials += exponential(widened(logit) - most);
        if (IS_SMOOTHED) sum += widened(logit);
    });
    exponentials = warp_sum(exponentials), sum = warp_sum(sum);

    __shared__ float4 of_warp[WARPS];
    // A block's shared memory may be written once the block has started.
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
    if (lane < CLUSTER) {
        unsigned address = __cvta_generic_to_shared(of_warp + thread / 32);
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(lane));
        asm volatile("st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %3};" ::"r"(address), "f"(most), "f"(exponentials), "f"(sum));
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
    for (int warp = lane; warp < WARPS; warp += 32) most = fmaxf(most, of_warp[warp].x);
    most = warp_max(most), exponentials = sum = 0;
    for (int warp = lane; warp < WARPS; warp += 32) {
        exponentials += of_warp[warp].y * exponential(of_warp[warp].x - most), sum += of_warp[warp].z;
    }
    exponentials = warp_sum(exponentials), sum = warp_sum(sum);

    const float scale = scales && counts ? scales[index] : 0;
    const float per_exponential = scale / exponentials, to_all = scale * smoothing / CLASSES;
    auto gradient = [&](float logit) { return exponential(logit - most) * per_exponential - to_all; };
    if (scales) {
        // The logits after the last class come from weights of zero, and are their own gradient.
        for_classes(packs, first, [&](Logit& logit) { logit = AS_LOGIT(gradient(widened(logit))); });
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            if (first + p * STRIDE < PITCH) *(uint4*)(row + first + p * STRIDE) = packs[p].words;
        }
    }
    if (!has_target) return;
    if (counts && !is_class) __assertfail("a target is no class", "cross_entropy", __LINE__, "kernsmith", 1);
    // After the store of its pack, though that is of another type.
    asm volatile("" ::: "memory");
    if (scales) row[wanted] = AS_LOGIT(gradient(chosen) - scale * (1 - smoothing));
    float loss = logf(exponentials) + (1 - smoothing) * (most - chosen);
    if (IS_SMOOTHED) loss += smoothing * (most - sum / CLASSES);
    losses[index] = counts ? loss : 0;
}
