// The weight gradient on Hopper's tensor cores. A block multiplies 64 filters of dy by BK channels of x, for all the taps of
// one patch, over its slice of the slots, STEP at a time. Each consumer has up to EACH of those taps. dy is loaded as a
// patch too, which makes it zero in the slots that are padding.
//
// Constants: STEP, EACH, TARGET_PITCH and TARGET_RUN (see `Patch`), PATCH_AT (the source's offset in a stage), HELD (dy is
// read into registers, once for all of a consumer's taps).

typedef Patch<Target, false, STEP, BM, TARGET_PITCH, TARGET_RUN> TargetPatch;

// Blocks of one slice read the same slots, and are neighbours.
struct Work {
    int patch, source_tile, target_tile, wide_group;
    u32 slice, first_step, steps;

    INLINE Work(const Call& call) {
        const Index index = split(blockIdx.x, {{TARGET_TILES, SOURCE_TILES, PATCH_COUNT}});
        target_tile = index.place.at[0], source_tile = index.place.at[1], patch = index.place.at[2];
        wide_group = index.image % (GROUPS / MERGED), slice = index.image / (GROUPS / MERGED);
        const u32 all = (call.images * grid().volume() + STEP - 1) / STEP, each = all / call.slices, longer = all % call.slices;
        first_step = slice * each + min(slice, longer), steps = each + (slice < longer);
    }
};

INLINE void produce(const Call& call, const Work& work, u8* shared) {
    Ring ring = {shared_address(shared)};
    SourcePatch source;
    TargetPatch target;
#pragma unroll 1
    for (u32 step = work.first_step; step < work.first_step + work.steps; step++, ring.advance()) {
        const Origin gradients = {call.first, call.images, step * STEP, {}, work.wide_group, work.target_tile * BM};
        const Origin windows = {call.second, call.images, step * STEP, PATCHES[work.patch].corner, work.wide_group, work.source_tile * BK};
        target.fetch(gradients), source.fetch(windows);
        wait_for_phase(ring.empty(), ring.parity ^ 1);
        target.deposit(gradients, shared + ring.offset()), source.deposit(windows, shared + ring.offset() + PATCH_AT);
        ring.hand_over();
    }
    Ring::drain();
}

INLINE void store(const Call& call, const Work& work, const Sums& sums, const Tap& tap) {
    // Lane l holds channels 8j + 2(l % 4) and the next, for every j, of filters l / 4 and l / 4 + 8 of its warp's sixteen.
    constexpr int RUN = Source::GROUP_DEPTH % 2 == 0 ? 2 : 1;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int filter = work.target_tile * BM + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
        const int group = filter / Target::GROUP_DEPTH;
        if (group >= MERGED) continue;
        Sum* const line = partial_quad(call, work.slice, work.wide_group * MERGED + group, filter % Target::GROUP_DEPTH, 0)->at;
#pragma unroll
        for (int i = 0; i < BK / 4; i += RUN) {
            const Element element = element_of(work.source_tile * BK + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2, tap, group);
            Vector<Sum, RUN> run;
#pragma unroll
            for (int j = 0; j < RUN; j++) run.at[j] = sums[i / 2 * 4 + 2 * half + i % 2 + j];
            if (element.tap >= 0) *reinterpret_cast<Vector<Sum, RUN>*>(line + element.tap * Source::GROUP_DEPTH + element.channel) = run;
        }
    }
}

INLINE void consume(const Call& call, const Work& work, u8* shared, int consumer) {
    Ring ring = {shared_address(shared)};
    const PatchOfTaps& patch = PATCHES[work.patch];
    // A consumer with too few taps repeats the last, since the tensor cores' instructions cannot be skipped cheaply.
    auto tap_of = [&](int i) -> const Tap& { return PATCH_TAPS[patch.first_tap + min(consumer * EACH + i, patch.taps - 1)]; };
    Sums sums[EACH] = {};
#pragma unroll
    for (int i = 0; i < EACH; i++) pin(sums[i]);
    u32 still_read = 0;
#pragma unroll 1
    for (u32 step = 0; step < work.steps; step++) {
        if (HELD) {
            // Each lane names one slot of one of four 8 x 8 blocks. The other consumers keep the tensor cores busy while
            // this one waits for its registers.
            const int lane = threadIdx.x % 32, chunk = threadIdx.x % 128 / 32 * 2 + lane / 8 % 2;
            const u32 stage = ring.base + ring.offset(), own = stage + chunk * TargetPatch::CHUNK_BYTES + (lane / 16 * 8 + lane % 8) * 16;
            const u64 b = describe_plain(stage + PATCH_AT, 128, SourcePatch::CHUNK_BYTES);
            ring.wait_until_full();
#pragma unroll
            for (int slot = 0; slot < STEP; slot += 32) {
                u32 a[2][4];
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                                 : "=r"(a[half][0]), "=r"(a[half][1]), "=r"(a[half][2]), "=r"(a[half][3])
                                 : "r"(own + (slot + 16 * half) * 16) : "memory");
                }
                begin_wgmmas();
#pragma unroll
                for (int i = 0; i < 2 * EACH; i++) wgmma(sums[i % EACH], a[i / EACH], b + (slot + i / EACH * 16 + tap_of(i % EACH).shift));
                commit_wgmmas();
                wait_for_wgmmas<0>();
            }
            if (lane == 0) arrive(ring.empty());
            ring.advance();
            continue;
        }
        ring.consume(still_read, [&](u32 stage) {
            const u64 a = describe_plain(stage, 128, TargetPatch::CHUNK_BYTES);
            const u64 b = describe_plain(stage + PATCH_AT, 128, SourcePatch::CHUNK_BYTES);
#pragma unroll
            for (int slot = 0; slot < STEP; slot += 16) {
#pragma unroll
                for (int i = 0; i < EACH; i++) wgmma(sums[i], a + slot, b + (slot + tap_of(i).shift));
            }
        });
    }
    wait_for_wgmmas<0>();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        pin(sums[i]);
        if (consumer * EACH + i < patch.taps) store(call, work, sums[i], tap_of(i));
    }
}

extern "C" __global__ void __launch_bounds__(128 * CONSUMERS + PRODUCERS, 1) conv_halo(const Call call) {
    extern __shared__ __align__(128) u8 shared[];
    // The shuffle tells the compiler that the whole warp agrees, so descriptors can live in uniform registers.
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
    const Work work(call);
    Ring::set_up(shared, 0);
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (warpgroup == CONSUMERS) {
        give_up_registers();
        produce(call, work, shared);
    } else {
        take_registers();
        consume(call, work, shared, warpgroup);
    }
}
