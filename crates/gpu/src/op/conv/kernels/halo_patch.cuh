// How a patch gets from a tensor of either layout into shared memory, and the ring of stages that it goes through.
//
// A patch is stored as [chunk of channels][slot][16 bytes], with no swizzle. Any eight slots are then one of the tensor
// cores' blocks, so a tap only adds to a descriptor's address.
//
// Constants: STAGES, STAGE_BYTES, BARRIERS_AT (their offset in shared memory), CONSUMERS (warpgroups that multiply).

constexpr int PRODUCERS = 128;

// SLOTS by DEPTH channels, PITCH slots from one chunk to the next. It passes through the registers of the producers, who
// transpose NCHW on the way, RUN slots at a time.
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

    INLINE void fetch(const In* tensor, u32 images, u32 first_slot, Triple corner, int wide_group, int first_channel) {
#pragma unroll
        for (int number = 0; number < ITEMS; number++) {
            Index index = split(first_slot + item(number).slot, grid());
#pragma unroll
            for (int a = 0; a < 3; a++) index.place.at[a] = index.place.at[a] * (IS_STRIDED ? axis(a).stride : 1) + corner.at[a];
            const bool is_inside = is_wanted(number) && index.image < images && Shape::has(index.place);
            const int channel = first_channel + item(number).chunk * UNIT;
            const In* const from = tensor + Shape::offset(index.image, wide_group * WIDE + channel, index.place);
#pragma unroll
            for (int line = 0; line < LINES; line++) {
                held[number][line] = {};
                if (!is_inside || (WIDE % DEPTH != 0 && channel + line >= WIDE)) continue;
                if constexpr (!CHANNELS_LAST && RUN * sizeof(In) == 2) {
                    held[number][line].at[0] = *reinterpret_cast<const u16*>(from + line * Shape::NEXT_CHANNEL);
                } else {
                    held[number][line] = *reinterpret_cast<const Vector<u32, WORDS>*>(from + line * Shape::NEXT_CHANNEL);
                }
            }
        }
    }

    INLINE void deposit(u8* to) const {
#pragma unroll
        for (int number = 0; number < ITEMS; number++) {
            Chunk* const run = reinterpret_cast<Chunk*>(to) + item(number).chunk * PITCH + item(number).slot;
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

    // A stage is full after one arrival from each warp of producers and `others`.
    static INLINE void set_up(u8* shared, int others) {
        if (threadIdx.x < STAGES) {
            const Ring ring = {shared_address(shared), threadIdx.x};
            init_barrier(ring.full(), PRODUCERS / 32 + others);
            init_barrier(ring.empty(), 4 * CONSUMERS);
            publish_barriers();
            publish_to_copy_engine();
        }
        __syncthreads();
    }

    // The tensor cores read shared memory as the copy engine does.
    INLINE void hand_over() const {
        publish_to_copy_engine();
        __syncwarp();
        if (threadIdx.x % 32 == 0) arrive(full());
    }

    // Waits for a step, has `issue` multiply it, and frees the step before, whose "empty" barrier is `still_read`.
    template <typename Issue>
    INLINE void consume(u32& still_read, Issue issue) {
        wait_for_phase(full(), parity);
        begin_wgmmas();
        issue(base + offset());
        commit_wgmmas();
        wait_for_wgmmas<1>();
        if (still_read && threadIdx.x % 32 == 0) arrive(still_read);
        still_read = empty();
        advance();
    }
};
