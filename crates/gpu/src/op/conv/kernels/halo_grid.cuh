// The grid on which Hopper's convolutions work. Each image's coarse places are padded and laid end to end as slots, so
// that a tap reads the slot a fixed number further on. A patch is a run of slots with the halo that its taps reach. Taps
// that a stride or a far axis keeps apart read different patches.
//
// Narrow groups are merged into one wide group, whose filters are zero outside their own channels. The patches of a source
// with few channels can be folded into one, which has all their channels; a filter is zero where a patch lacks a tap.
//
// Constants: GRID (slots along each axis), PATCH_LIST, TAP_LIST, MERGED (groups in a wide group), FOLD and FOLD_LIST (the
// folded patches, and their corners), BM (the target's channels in a tile), BK (the source's channels in a patch).

// Slot 0 holds the source's place `corner`. The patches of one phase follow each other, and so do the taps of one patch.
struct PatchOfTaps { Triple corner; int phase, first_tap, taps; };
struct Tap { int shift, in_window[FOLD]; };  // -1 where a folded patch lacks it
__constant__ const PatchOfTaps PATCHES[] = {PATCH_LIST};
__constant__ const Tap PATCH_TAPS[] = {TAP_LIST};
[[maybe_unused]] constexpr int PATCH_COUNT = sizeof PATCHES / sizeof PATCHES[0], TAP_COUNT = sizeof PATCH_TAPS / sizeof PATCH_TAPS[0];

CONSTANT Triple grid() { return {{GRID}}; }

CONSTANT Triple folded_corner(int patch) {
    constexpr Triple corners[] = {FOLD_LIST};
    return corners[patch];
}

// The channels in 16 bytes, which are a line of one of the tensor cores' 8 x 8 blocks.
constexpr int UNIT = 16 / sizeof(In);
constexpr int WIDE_SOURCE = MERGED * FOLD * Source::GROUP_DEPTH, WIDE_TARGET = MERGED * Target::GROUP_DEPTH;
constexpr int SOURCE_TILES = ceiling(WIDE_SOURCE, BK), TARGET_TILES = ceiling(WIDE_TARGET, BM);

// What a channel of a patch is to a tap, for the filters of one of the merged groups. `tap` is -1 if it is nothing.
struct Element { int channel, tap; };
INLINE Element element_of(u32 channel, const Tap& tap, int group) {
    const u32 part = channel / Source::GROUP_DEPTH - group;
    return {int(channel % Source::GROUP_DEPTH), part < FOLD ? tap.in_window[part] : -1};
}

typedef Vector<u32, 4> Chunk;

// The tensor cores would cut an f32 short, where cuDNN rounds it.
INLINE Chunk rounded(Chunk chunk) {
#pragma unroll
    for (int i = 0; i < 4 && sizeof(In) == 4; i++) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(chunk.at[i]) : "f"(__uint_as_float(chunk.at[i])));
    return chunk;
}
