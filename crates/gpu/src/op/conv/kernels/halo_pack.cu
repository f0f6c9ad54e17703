// Lays the weights out as `conv_halo` wants them in shared memory, so that it loads each step's with one copy:
// [wide group][tile of the target's channels][tile of the source's][tap][chunk][BM][UNIT].

extern "C" __global__ void __launch_bounds__(256) conv_pack(const In* weights, Chunk* packed) {
    wait_for_previous_kernel();
    let_next_kernel_start();
    const u32 index = blockIdx.x * 256 + threadIdx.x;
    const Index inner = split(index, {{TAP_COUNT, BK / UNIT, BM}}), outer = split(inner.image, {{1, TARGET_TILES, SOURCE_TILES}});
    if (outer.image >= GROUPS / MERGED) return;
    const int target = outer.place.at[1] * BM + inner.place.at[2], group = target / Target::GROUP_DEPTH;
    union { Chunk chunk; In at[UNIT]; } line = {};
#pragma unroll
    for (int i = 0; i < UNIT; i++) {
        const Element source = element_of(outer.place.at[2] * BK + inner.place.at[1] * UNIT + i, PATCH_TAPS[inner.place.at[0]], group);
        if (group < MERGED && source.tap >= 0) {
            line.at[i] = weights[joining_weight(outer.image * MERGED + group, source.channel, target % Target::GROUP_DEPTH, source.tap)];
        }
    }
    packed[index] = rounded(line.chunk);
}
