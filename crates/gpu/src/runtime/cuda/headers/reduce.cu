// Adds the slices of a split K, in a fixed order, and finishes the results.
//
// A block has 256 threads. threadIdx.x picks a quad of C, and the blockDim.y threads of one quad share its slices.

extern "C" __global__ void __launch_bounds__(256) reduce(const Call call) {
    __shared__ Quad shares[256];
    const i64 quads_in_row = (call.n + 3) / 4, quads = call.batch * call.m * quads_in_row;
    const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    const i64 line = index / quads_in_row;
    const u32 batch = u32(line / call.m);
    let_next_kernel_start();
    wait_for_previous_kernel();

    Quad sums = {};
    if (index < quads) {
        const Quad* partials = reinterpret_cast<const Quad*>(call.partials) + index;
        for (u32 first = threadIdx.y; first < call.slices; first += 8 * blockDim.y) {
            Quad parts[8] = {};
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const u32 slice = first + i * blockDim.y;
                if (slice < call.slices) parts[i] = partials[slice * quads];
            }
#pragma unroll
            for (int i = 0; i < 8; i++) add(sums, parts[i]);
        }
    }
    shares[threadIdx.y * blockDim.x + threadIdx.x] = sums;
    __syncthreads();
    if (threadIdx.y > 0 || index >= quads) return;
#pragma unroll 8
    for (u32 other = 1; other < blockDim.y; other++) add(sums, shares[other * blockDim.x + threadIdx.x]);
    store_quad(call, batch, line - batch * call.m, (index - line * quads_in_row) * 4, sums);
}
