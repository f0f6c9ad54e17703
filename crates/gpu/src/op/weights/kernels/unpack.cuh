// Turning 8- and 4-bit weights into the activations' type, two in each word.
//
// Constants: IS_BF16, GROUP (weights that share a scale and a zero) and INNER_TILES (of PyTorch's packing).

#if KIND >= INT8_WEIGHTS
// Small integers are exact in the low bits of MAGIC.
constexpr u32 MAGIC = IS_BF16 ? 0x43004300 : 0x64006400;

INLINE u32 with_magic(u32 bits, u32 mask) {
    u32 both;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(both) : "r"(bits), "r"(mask), "r"(MAGIC));
    return both;
}

INLINE u32 minus(u32 one, u32 other) {
    asm("sub." TEXT(IN_TYPE) "x2 %0, %0, %1;" : "+r"(one) : "r"(other));
    return one;
}

INLINE u32 unpack_bytes(u16 two) {
    const u32 spread = __byte_perm(two, 0, 0x4140);
    return minus(with_magic(spread, 0x007F007F), with_magic(spread, 0x00800080));
}

// A lane's share of 8 rows of 4-bit weights, 128 deep. The packing has put it into the lane's own words, RUN side by side.
struct Nibbles {
    static constexpr int RUN = INNER_TILES / 2, GROUPS = GROUP < 128 ? 128 / GROUP : 1;
    typedef Vector<u32, RUN> Words;
    Words words[4 / RUN];
    // Each group's scale and zero.
    u32 pairs[GROUPS];

    // Its two weights among the i-th eight.
    INLINE u32 unpack(int i) const {
        const u32 level = minus(with_magic(words[i / 4 / RUN].at[i / 4 % RUN] >> i % 4 * 4, 0x000F000F), MAGIC + 0x00080008);
        const u32 pair = pairs[8 * i / GROUP];
        u32 weights;
        asm("fma.rn." TEXT(IN_TYPE) "x2 %0, %1, %2, %3;" : "=r"(weights)
            : "r"(level), "r"(__byte_perm(pair, 0, 0x1010)), "r"(__byte_perm(pair, 0, 0x3232)));
        return weights;
    }
};
#endif
