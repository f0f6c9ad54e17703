// The forward pass and the data gradient on Hopper's tensor cores. The source is loaded once for all the taps of a patch,
// and NCHW is transposed on its way into shared memory. Each consumer multiplies 64 filters by BN slots. Blocks are
// persistent, so the producers load the next tile while the consumers store this one.
//
// Constants: TEAMS (of consumers, which take turns so that one stores while the other multiplies), KEPT (a block has one
// tile of filters, which stays in shared memory), TARGET_RUN (the places that are stored together, in NCHW), TAP_COUNTS (that
// patches have), PATCH_AT (an offset in a stage), BUFFERS_AT and KEPT_AT (offsets in shared memory), RESIDENT (blocks in a
// multiprocessor).

constexpr int TAP_BYTES = BK * BM * sizeof(In), CHANNEL_TILES = GROUPS / MERGED * TARGET_TILES;

// A unit of work is one tile in every phase.
struct Unit {
    u32 tile, first_slot;

    INLINE Unit(u32 unit) : tile(unit % CHANNEL_TILES), first_slot(unit / CHANNEL_TILES * BN) {}
    INLINE bool exists(const Call& call) const { return first_slot < call.images * grid().volume(); }
};

INLINE void multiply(Sums& sums, u64 a, u64 b) {
    if constexpr (sizeof(In) == 2) {
        wgmma(sums, a, b);
    } else {
        asm volatile("wgmma.mma_async.sync.aligned.m64n" TEXT(BN) "k8.f32.tf32.tf32 {" SUM_REGISTERS "}, " INPUT_0 ", " INPUT_1 ", 1, 1, 1;"
                     : SUM_OPERANDS(sums) : "l"(a), "l"(b));
    }
}

INLINE void produce(const Call& call, const u8* packed, u8* shared) {
    Ring ring = {shared_address(shared)};
    SourcePatch patch;
    for (u32 number = blockIdx.x; Unit(number).exists(call); number += gridDim.x) {
        const Unit unit(number);
#pragma unroll 1
        for (int step = 0; step < PATCH_COUNT * SOURCE_TILES; step++, ring.advance()) {
            const PatchOfTaps& own = PATCHES[step / SOURCE_TILES];
            const int source_tile = step % SOURCE_TILES;
            const Origin origin = {call.first, call.images, unit.first_slot, own.corner, int(unit.tile / TARGET_TILES), source_tile * BK};
            patch.fetch(origin);
            wait_for_phase(ring.empty(), ring.parity ^ 1);
            if (DIRECT) patch.deposit(origin, shared + ring.offset() + PATCH_AT);
            if (threadIdx.x % PRODUCERS == 0) {
                // The kernel before this one packs the weights, and lets this one start only when all else is there.
                const bool is_first = number == blockIdx.x && step == 0;
                if (is_first) wait_for_previous_kernel();
                const int first_tap = KEPT ? 0 : source_tile * TAP_COUNT + own.first_tap;
                const u32 bytes = (KEPT ? is_first * SOURCE_TILES * TAP_COUNT : own.taps) * TAP_BYTES;
                const u8* const weights = packed + u64(unit.tile * SOURCE_TILES * TAP_COUNT + first_tap) * TAP_BYTES;
                arrive_expecting(ring.full(), bytes);
                if (bytes) load_bytes(ring.base + (KEPT ? KEPT_AT : ring.offset()), weights, bytes, ring.full());
            }
            if (!DIRECT) patch.deposit(origin, shared + ring.offset() + PATCH_AT);
            ring.hand_over();
        }
    }
    Ring::drain();
}

// One result straight from its definition.
INLINE Out recompute(const Call& call, const Index& index, int channel) {
    const int group = channel / Target::GROUP_DEPTH;
    Sum sum = 0;
#pragma unroll 1
    for (int tap = 0; tap < TAPS; tap++) {
        Triple place = split(tap, windows()).place;
        bool is_met = true;
#pragma unroll
        for (int a = 0; a < 3; a++) {
            const int target = index.place.at[a], reach = place.at[a] * axis(a).dilation - axis(a).pad;
            is_met &= (target - reach) % phases().at[a] == 0;
            place.at[a] = IS_DATA ? (target - reach) / axis(a).stride : target * axis(a).stride + reach;
        }
#pragma unroll 1
        for (int source = 0; is_met && Source::has(place) && source < Source::GROUP_DEPTH; source++) {
            sum += widen(call.first[Source::offset(index.image, group * Source::GROUP_DEPTH + source, place)]) *
                   widen(call.second[joining_weight(group, source, channel % Target::GROUP_DEPTH, tap)]);
        }
    }
    return finish(sum, bias_of(call, channel));
}

// One consumer's tile on its way to the target, through a buffer that is laid out as the target is.
struct Results {
    static constexpr int SLOTS = 128 / sizeof(Out), LINE = CHANNELS_LAST ? 64 : SLOTS, PITCH = LINE + UNIT;
    static constexpr int LINES = CHANNELS_LAST ? SLOTS : 64, RUN = CHANNELS_LAST ? UNIT : TARGET_RUN;
    static constexpr int ACROSS = LINE / RUN, DOWN = 128 / ACROSS;
    typedef Vector<Out, RUN> Run;

    const Call& call;
    Out* buffer;
    int warpgroup, phase;
    u32 first_slot;
    int first_channel, channels;

    INLINE void meet() const { asm volatile("bar.sync %0, 128;" ::"r"(1 + warpgroup) : "memory"); }

    // Calls `visit(index, channel, place in the buffer)` for each run that this thread stores, of the slots from `start` on.
    template <typename Visit>
    INLINE void for_each_run(int start, Visit visit) const {
        const int position = threadIdx.x % ACROSS * RUN;
#pragma unroll
        for (int down = 0; down < LINES; down += DOWN) {
            const int line = down + threadIdx.x % 128 / ACROSS;
            const int slot = start + (CHANNELS_LAST ? line : position), channel = CHANNELS_LAST ? position : line;
            Index index = split(first_slot + slot, grid());
            index.place = target_place(index.place, phase);
            const bool is_inside = slot < BN && index.image < call.images && Target::has(index.place);
            if (is_inside && (WIDE_TARGET % BM == 0 || channel < channels)) visit(index, first_channel + channel, line * PITCH + position);
        }
    }

    INLINE Out* address(const Index& index, int channel) const { return call.result + Target::offset(index.image, channel, index.place); }

    // Puts sixteen slots of a warp's sixteen rows into the buffer. Lane l holds slots 2(l % 4) and the next, and those
    // eight further on, of rows l / 4 and l / 4 + 8.
    INLINE void stage(const f32* sums, const Sum (&biases)[2], int first) const {
        const int lane = threadIdx.x % 32, top = threadIdx.x % 128 / 32 * 16;
        union { Vector<Out, 2> at[4]; u32 words[4]; } pairs;
#pragma unroll
        for (int i = 0; i < 4; i++) pairs.at[i] = {{finish(sums[2 * i], biases[i % 2]), finish(sums[2 * i + 1], biases[i % 2])}};
        if constexpr (sizeof(Out) == 2) {
            // Each lane names one line of one of four 8 x 8 blocks.
            const int row = top + lane / 8 % 2 * 8, slot = first + lane / 16 * 8;
            const u32 to = shared_address(buffer + (CHANNELS_LAST ? slot * PITCH + row : row * PITCH + slot) + lane % 8 * PITCH);
            store_matrices<CHANNELS_LAST>(to, pairs.words);
        }
#pragma unroll
        for (int i = 0; i < 4 && sizeof(Out) == 4; i++) {
            const int row = top + lane / 4 + i % 2 * 8, slot = first + lane % 4 * 2 + i / 2 * 8;
            if (CHANNELS_LAST) {
                buffer[slot * PITCH + row] = pairs.at[i].at[0], buffer[(slot + 1) * PITCH + row] = pairs.at[i].at[1];
            } else {
                *reinterpret_cast<Vector<Out, 2>*>(buffer + row * PITCH + slot) = pairs.at[i];
            }
        }
    }

    INLINE void store(const Sums& sums) const {
        const int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
        Sum biases[2];
#pragma unroll
        for (int half = 0; half < 2; half++) biases[half] = row + 8 * half < channels ? bias_of(call, first_channel + row + 8 * half) : 0;
        bool has_nan = false;
#pragma unroll
        for (int start = 0; start < BN; start += SLOTS) {
            meet();
#pragma unroll
            for (int slot = 0; slot < SLOTS && start + slot < BN; slot += 16) stage(sums + (start + slot) / 2, biases, slot);
            meet();
            for_each_run(start, [&](const Index& index, int channel, int at) {
                const Run run = *reinterpret_cast<const Run*>(buffer + at);
                *reinterpret_cast<Run*>(address(index, channel)) = run;
#pragma unroll
                for (int i = 0; i < RUN && MERGED * FOLD > 1; i++) has_nan |= isnan(widen(run.at[i]));
            });
        }
        // Merging and folding multiply by zeros that no filter has. An infinity makes NaN of those, which must not stay.
#pragma unroll 1
        for (int at = 0; has_nan && at < ceiling(BN, SLOTS) * RUN; at++) {
            for_each_run(at / RUN * SLOTS, [&](Index index, int channel, int) {
                (CHANNELS_LAST ? channel : index.place.at[2]) += at % RUN;
                Out& result = *address(index, channel);
                if (isnan(widen(result))) result = recompute(call, index, channel);
            });
        }
    }
};

// A branch among a step's instructions would have the tensor cores drain at each step, so each number of taps has its own loop.
template <int OWN_TAPS, int... OTHERS>
INLINE void multiply_patch(Sums& sums, Ring& ring, u32& still_read, const PatchOfTaps& patch, int consumer) {
    if constexpr (sizeof...(OTHERS) > 0) {
        if (patch.taps != OWN_TAPS) return multiply_patch<OTHERS...>(sums, ring, still_read, patch, consumer);
    }
#pragma unroll 1
    for (int source_tile = 0; source_tile < SOURCE_TILES; source_tile++) {
        ring.consume(still_read, [&](u32 stage) {
            const u32 weights = KEPT ? ring.base + KEPT_AT + (source_tile * TAP_COUNT + patch.first_tap) * TAP_BYTES : stage;
            const u64 a = describe_plain(weights + consumer * 64 * 16, BM * 16, 128);
            const u64 b = describe_plain(stage + PATCH_AT, SourcePatch::CHUNK_BYTES, 128);
#pragma unroll
            for (int tap = 0; tap < OWN_TAPS; tap++) {
                const int shift = PATCH_TAPS[patch.first_tap + tap].shift;
#pragma unroll
                for (int chunk = 0; chunk < BK / UNIT; chunk += 2) {
                    multiply(sums, a + (tap * TAP_BYTES / 16 + chunk * BM), b + (shift + chunk * SOURCE_PITCH));
                }
            }
        });
    }
}

// A team starts to multiply when the other has started its last step. It could not tell the ring's rounds apart earlier.
INLINE void wait_for_turn(int team) { asm volatile("bar.sync %0, %1;" ::"r"(8 + team), "n"(256 * CONSUMERS) : "memory"); }
INLINE void pass_turn(int team) { asm volatile("bar.arrive %0, %1;" ::"r"(9 - team), "n"(256 * CONSUMERS) : "memory"); }

INLINE void consume(const Call& call, u8* shared, int warpgroup) {
    Ring ring = {shared_address(shared)};
    Out* const buffer = reinterpret_cast<Out*>(shared + BUFFERS_AT) + warpgroup * Results::LINES * Results::PITCH;
    const int team = warpgroup / CONSUMERS, consumer = warpgroup % CONSUMERS;
    u32 turn = 0;
    for (u32 number = blockIdx.x; Unit(number).exists(call); number += gridDim.x) {
        const Unit unit(number);
        int patch = 0;
#pragma unroll 1
        for (int phase = 0; phase < PHASES; phase++, turn++) {
            auto has_patch = [&] { return patch < PATCH_COUNT && (PHASES == 1 || PATCHES[patch].phase == phase); };
            if (TEAMS > 1 && turn % TEAMS != team) {
                for (; has_patch(); patch++) {
                    for (int source_tile = 0; source_tile < SOURCE_TILES; source_tile++) ring.advance();
                }
                continue;
            }
            if (TEAMS > 1 && turn > 0) wait_for_turn(team);
            Sums sums = {};
            pin(sums);
            u32 still_read = 0;
#pragma unroll 1
            for (; has_patch(); patch++) {
                const PatchOfTaps& own = PATCHES[PATCH_COUNT == 1 ? 0 : patch];
                multiply_patch<TAP_COUNTS>(sums, ring, still_read, own, consumer);
            }
            if (TEAMS > 1) pass_turn(team);
            wait_for_wgmmas<0>();
            if (still_read && threadIdx.x % 32 == 0) arrive(still_read);
            pin(sums);
            const int in_group = unit.tile % TARGET_TILES * BM + consumer * 64;
            const int first_channel = unit.tile / TARGET_TILES * WIDE_TARGET + in_group;
            Results{call, buffer, warpgroup, phase, unit.first_slot, first_channel, WIDE_TARGET - in_group}.store(sums);
        }
    }
}

extern "C" __global__ void __launch_bounds__(128 * CONSUMERS * TEAMS + PRODUCERS, RESIDENT) conv_halo(const Call call, const u8* packed) {
    extern __shared__ __align__(128) u8 shared[];
    // The shuffle tells the compiler that the whole warp agrees, so descriptors can live in uniform registers.
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
    Ring::set_up(shared, 1);
    let_next_kernel_start();
    if (warpgroup == CONSUMERS * TEAMS) {
        give_up_registers();
        produce(call, packed, shared);
    } else {
        take_registers();
        consume(call, shared, warpgroup);
    }
}
