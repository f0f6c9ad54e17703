// Writes a trial's operands, and judges what a candidate made of them.
// A work-group covers THREADS * EACH neighbouring elements.

#define FOR_EACH(i, count) \
    for (ulong i = (ulong)get_group_id(0) * THREADS * EACH + get_local_id(0), left_ = EACH; left_ > 0 && i < (count); \
         i += THREADS, left_--)

// SplitMix64's output function. It and `draw` are the twins of `Pattern` on the host.
INLINE ulong scramble(ulong x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9UL;
    x = (x ^ x >> 27) * 0x94D049BB133111EBUL;
    return x ^ x >> 31;
}

INLINE real draw(ulong key, ulong offset, uint integers, uint share) {
    const ulong bits = scramble(key + offset * 0x9E3779B97F4A7C15UL);
    const real sign = bits & 1 ? -1 : 1;
    const bool chosen = (uint)(bits >> 2 & 0x3FFFFFFF) < share;
    if (integers) return chosen ? sign : 0;
    if (chosen) return bits & 2 ? NAN : sign * INFINITY;
    return sign * (real)(bits >> (64 - DIGITS)) / (real)((ulong)1 << DIGITS);
}

KERNEL(THREADS) void poison(__global uint *words, ulong count, uint bits) {
    FOR_EACH(i, count) words[i] = bits;
}

// A value depends on its offset alone, so matrices that overlap agree about it.
KERNEL(THREADS) void fill(__global element_t *data, ulong first, ulong count, ulong length, ulong lines, ulong ld,
                          ulong stride, ulong key, uint integers, uint share) {
    FOR_EACH(i, count) {
        const ulong line = i / length, matrix = line / lines;
        const ulong offset = matrix * stride + (line - matrix * lines) * ld + (i - line * length);
        data[first + offset] = narrow_element(draw(key, offset, integers, share));
    }
}

// The words of a verdict. Each count is followed by the position of one of the elements that it counts.
#define WRONG 0
#define OVERRUN 3
#define DIGEST 6

INLINE void report(__global uint *count, ulong position) {
    if (atomic_add(count, 1u) == 0) count[1] = (uint)position, count[2] = (uint)(position >> 32);
}

// `low` and `high` are laid out as `found` is, and are poison wherever nothing may be written.
// Bounds that are NaN ask for a NaN; bounds that are both infinities accept anything that was written.
KERNEL(THREADS) void compare(__global const element_t *found, __global const element_t *low,
                             __global const element_t *high, ulong count, ulong poison_bits, __global uint *verdict) {
    ulong digest = 0;
    FOR_EACH(i, count) {
        const BITS bits = ((__global const BITS *)found)[i];
        digest += scramble(scramble(i) + bits);
        if (((__global const BITS *)low)[i] == (BITS)poison_bits) {
            if (bits != (BITS)poison_bits) report(verdict + OVERRUN, i);
            continue;
        }
#if IS_INDEX
        const bool is_right = low[i] <= found[i] && found[i] <= high[i];
#else
        const real value = widen_element(found[i]), least = widen_element(low[i]), most = widen_element(high[i]);
        const bool is_right = value != value ? least != least || (least == -INFINITY && most == INFINITY)
                                             : least <= value && value <= most;
#endif
        if (!is_right || bits == (BITS)poison_bits) report(verdict + WRONG, i);
    }
    if (digest != 0) atomic_add(verdict + DIGEST, (uint)digest), atomic_add(verdict + DIGEST + 1, (uint)(digest >> 32));
}
