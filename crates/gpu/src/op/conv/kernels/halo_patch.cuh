// How a patch gets from a tensor of either layout into shared memory, and the ring of stages that it goes through.
//
// A patch is stored as [chunk of channels][slot][16 bytes], with no swizzle. Any eight slots are then one of the tensor
// cores' blocks, so a tap only adds to a descriptor's address.
//
// Constants: SOURCE_SLOTS, SOURCE_PITCH, SOURCE_RUN (see `Patch`), STAGES, STAGE_BYTES, BARRIERS_AT (their offset
// in shared memory), CONSUMERS (warpgroups that read a stage), DIRECT (whole chunks are copied asynchronously, so that
// several steps can be on their way), PRODUCER_REGISTERS and CONSUMER_REGISTERS (0 leaves the registers evenly shared).

constexpr int PRODUCERS = 128;

#if CONSUMER_REGISTERS
INLINE void give_up_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS)); }
INLINE void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS)); }
#else
INLINE void give_up_registers() {}
INLINE void take_registers() {}
#endif

// Which part of a tensor a patch holds.
struct Origin { const In* tensor; u32 images, first_slot; Triple corner; int wide_group, first_channel; };

// SLOTS by DEPTH channels, PITCH slots from one chunk to the next. Unless it is DIRECT, it passes through the registers of
// the producers, who transpose NCHW on the way, RUN slots at a time.
template <typename Shape, bool IS_STRIDED, int SLOTS, int DEPTH, int PITCH, int RUN>
struct Patch {
    static constexpr int CHUNKS = DEPTH / UNIT, RUNS = SLOTS / RUN, ITEMS = ceiling(RUNS * CHUNKS, PRODUCERS);
    static constexpr int WIDE = MERGED * Shape::GROUP_DEPTH, CHUNK_BYTES = 16 * PITCH, BYTES = CHUNKS * CHUNK_BYTES;
    // Neighbouring threads take these chunks of one run, which spreads their writes over the banks.
    static constexpr int TOGETHER = CHANNELS_LAST ? CHUNKS : 2;
    static constexpr int LINES = CHANNELS_LAST ? 1 : UNIT, WORDS = CHANNELS_LAST ? 4 : ceiling(RUN * sizeof(In), 4);
    Vector<u32, WORDS> held[ITEMS][LINES];

    struct Item { int slot, chunk; };
    static INLINE Item item(int number) {
        const u32 index = number * PRODUCERS + threadIdx.x % PRODUCERS;
        return {int(index / TOGETHER % RUNS * RUN), int(index / TOGETHER / RUNS * TOGETHER + index % TOGETHER)};
    }
    static INLINE bool is_wanted(int number) { return (number + 1) * PRODUCERS <= RUNS * CHUNKS || item(number).chunk < CHUNKS; }

    // Where an item starts in the tensor, and how many channels it has from there on.
    struct Piece { const In* start; int channels; };
    static INLINE Piece piece(const Origin& origin, int number) {
        Index index = split(origin.first_slot + item(number).slot, grid());
#pragma unroll
        for (int a = 0; a < 3; a++) index.place.at[a] = index.place.at[a] * (IS_STRIDED ? axis(a).stride : 1) + origin.corner.at[a];
        const bool is_inside = is_wanted(number) && index.image < origin.images && Shape::has(index.place);
        const int channel = origin.first_channel + item(number).chunk * UNIT;
        const In* const start = origin.tensor + Shape::offset(index.image, origin.wide_group * WIDE + channel, index.place);
        return {start, !is_inside ? 0 : WIDE % DEPTH == 0 ? UNIT : WIDE - channel};
    }

    INLINE void fetch(const Origin& origin) {
#pragma unroll
        for (int number = 0; number < ITEMS && !DIRECT; number++) {
            const Piece from = piece(origin, number);
#pragma unroll
            for (int line = 0; line < LINES; line++) {
                held[number][line] = {};
                if (line >= from.channels) continue;
                if constexpr (!CHANNELS_LAST && RUN * sizeof(In) == 2) {
                    held[number][line].at[0] = *reinterpret_cast<const u16*>(from.start + line * Shape::NEXT_CHANNEL);
                } else {
                    held[number][line] = *reinterpret_cast<const Vector<u32, WORDS>*>(from.start + line * Shape::NEXT_CHANNEL);
                }
            }
        }
    }

    INLINE void deposit(const Origin& origin, u8* to) const {
#pragma unroll
        for (int number = 0; number < ITEMS; number++) {
            Chunk* const run = reinterpret_cast<Chunk*>(to) + item(number).chunk * PITCH + item(number).slot;
            if (DIRECT) {
                const Piece from = piece(origin, number);
                if (is_wanted(number)) copy_async<16>(run, from.channels > 0 ? from.start : origin.tensor, from.channels > 0 ? 16 : 0);
                continue;
            }
            const auto& lines = held[number];
#pragma unroll
            for (int slot = 0; slot < RUN; slot++) {
                Chunk chunk;
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    if constexpr (CHANNELS_LAST) {
                        chunk.at[i] = lines[0].at[i];
                    } else if constexpr (sizeof(In) == 4) {
                        chunk.at[i] = lines[i].at[slot];
                    } else {
                        chunk.at[i] = __byte_perm(lines[2 * i].at[slot / 2], lines[2 * i + 1].at[slot / 2], slot % 2 ? 0x7632 : 0x5410);
                    }
                }
                if (is_wanted(number)) run[slot] = rounded(chunk);
            }
        }
    }
};

// The source's folded patches. A thread gathers whole slots, element by element.
struct FoldedPatch {
    static constexpr int ITEMS = ceiling(SOURCE_SLOTS, PRODUCERS), CHUNK_BYTES = 16 * SOURCE_PITCH;
    u32 held[ITEMS][BK];

    static INLINE int slot(int number) { return number * PRODUCERS + threadIdx.x % PRODUCERS; }

    INLINE void fetch(const Origin& origin) {
#pragma unroll
        for (int number = 0; number < ITEMS; number++) {
            Index index = split(origin.first_slot + slot(number), grid());
#pragma unroll
            for (int a = 0; a < 3; a++) index.place.at[a] *= axis(a).stride;
            const In* const start = origin.tensor + Source::offset(index.image, 0, index.place);
#pragma unroll
            for (int channel = 0; channel < BK; channel++) {
                held[number][channel] = 0;
                if (channel >= WIDE_SOURCE) continue;
                const Triple corner = folded_corner(channel / Source::GROUP_DEPTH);
                bool is_inside = slot(number) < SOURCE_SLOTS && index.image < origin.images;
#pragma unroll
                for (int a = 0; a < 3; a++) is_inside &= Source::has(a, index.place.at[a] + corner.at[a]);
                const void* const from = start + Source::offset(0, channel % Source::GROUP_DEPTH, corner);
                if (is_inside) held[number][channel] = sizeof(In) == 2 ? *static_cast<const u16*>(from) : *static_cast<const u32*>(from);
            }
        }
    }

    INLINE void deposit(const Origin&, u8* to) const {
#pragma unroll
        for (int at = 0; at < ITEMS * BK; at += UNIT) {
            const u32* const own = held[at / BK] + at % BK;
            Chunk chunk;
#pragma unroll
            for (int i = 0; i < 4; i++) chunk.at[i] = sizeof(In) == 2 ? __byte_perm(own[2 * i], own[2 * i + 1], 0x5410) : own[i];
            if (slot(at / BK) < SOURCE_SLOTS) reinterpret_cast<Chunk*>(to)[at % BK / UNIT * SOURCE_PITCH + slot(at / BK)] = rounded(chunk);
        }
    }
};

#if FOLD > 1
typedef FoldedPatch SourcePatch;
#else
typedef Patch<Source, !IS_DATA, SOURCE_SLOTS, BK, SOURCE_PITCH, SOURCE_RUN> SourcePatch;
#endif

// Describes an operand with no swizzle, by the bytes from one 8 x 8 block to the next along K, and along M or N.
INLINE u64 describe_plain(u32 address, u32 next_k, u32 next_rows) {
    return (address & 0x3ffff) >> 4 | u64(next_k >> 4) << 16 | u64(next_rows >> 4) << 32;
}

// A place in the ring. Each stage has a barrier for "full" and one for "empty".
struct Ring {
    u32 base, stage = 0, parity = 0;

    INLINE u32 offset() const { return stage * STAGE_BYTES; }
    INLINE u32 full() const { return base + BARRIERS_AT + 16 * stage; }
    INLINE u32 empty() const { return full() + 8; }
    INLINE void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }

    // A stage is full after one arrival from each warp of producers, from each thread's copies, and from `others`.
    static INLINE void set_up(u8* shared, int others) {
        if (threadIdx.x < STAGES) {
            const Ring ring = {shared_address(shared), threadIdx.x};
            init_barrier(ring.full(), PRODUCERS / 32 + DIRECT * PRODUCERS + others);
            init_barrier(ring.empty(), 4 * CONSUMERS);
            publish_barriers();
            publish_to_copy_engine();
        }
        __syncthreads();
    }

    // The tensor cores read shared memory as the copy engine does.
    INLINE void hand_over() const {
        if (DIRECT) arrive_after_copies(full());
        if (!DIRECT || FOLD > 1) publish_to_copy_engine();
        __syncwarp();
        if (threadIdx.x % 32 == 0) arrive(full());
    }

    // Copies must not outlive their thread.
    static INLINE void drain() { commit_copies(), wait_for_copies<0>(); }

    INLINE void wait_until_full() const {
        wait_for_phase(full(), parity);
        if (DIRECT) publish_to_copy_engine();
    }

    // Waits for a step, has `issue` multiply it, and frees the step before, whose "empty" barrier is `still_read`.
    template <typename Issue>
    INLINE void consume(u32& still_read, Issue issue) {
        wait_until_full();
        begin_wgmmas();
        issue(base + offset());
        commit_wgmmas();
        wait_for_wgmmas<1>();
        if (still_read && threadIdx.x % 32 == 0) arrive(still_read);
        still_read = empty();
        advance();
    }
};
