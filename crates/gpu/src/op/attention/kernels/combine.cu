// Merges the slices in scratch memory. Each block has one row, and SHARERS threads share each of its partials.
//
// Constants: SHARERS, a power of two that divides SLICES.

extern "C" __global__ void __launch_bounds__(THREADS) combine(const __grid_constant__ Call call, const Partial* scratch) {
    const Rows rows(call, blockIdx.x, 1);
    const u32 number = threadIdx.x / SHARERS;
    const u32 sharers = ((1u << SHARERS) - 1) << (threadIdx.x % 32 / SHARERS * SHARERS);
    let_next_kernel_start();
    wait_for_previous_kernel();
    Partial parts[SLICES / SHARERS];
#pragma unroll
    for (int i = 0; i < SLICES / SHARERS; i++) parts[i] = scratch[place_in_scratch(call, rows, number) + i * SHARERS + threadIdx.x % SHARERS];
    Partial pair[2] = {Partial::merge(call, parts)};
#pragma unroll
    for (int distance = 1; distance < SHARERS; distance *= 2) {
        auto across = [&](f32 own) { return __shfl_xor_sync(sharers, own, distance); };
        const Partial& own = pair[0];
        pair[1] = {{across(own.sums[0]), across(own.sums[1]), across(own.sums[2]), across(own.sums[3])}, across(own.top), across(own.total)};
        pair[0] = Partial::merge(call, pair);
    }
    if (threadIdx.x % SHARERS == 0) pair[0].store(call, rows, number);
}
