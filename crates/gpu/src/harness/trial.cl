// Writes a trial's operands, and judges what a candidate made of them.
// Each kernel covers `count` elements, of which a work-group takes `run` neighbours.

#define FOR_EACH(i) \
    for (ulong i = get_group_id(0) * run + get_local_id(0), end_ = min(count, (get_group_id(0) + 1) * run); i < end_; \
         i += THREADS)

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

KERNEL(THREADS) void poison(ulong count, ulong run, __global uint *words, ulong bits) {
    FOR_EACH(i) words[i] = (uint)(bits >> i % 2 * 32);
}

// A value depends on its offset alone, so matrices that overlap agree about it.
KERNEL(THREADS) void fill(ulong count, ulong run, __global element_t *data, ulong first, ulong length, ulong lines,
                          ulong ld, ulong stride, ulong key, uint integers, uint share, uint drawn, uint set) {
    // Dividing takes longer than all the rest.
    const bool is_dense = (ld == length || lines == 1) && (stride == lines * length || count == lines * length);
    FOR_EACH(i) {
        ulong offset = i;
        if (!is_dense) {
            const ulong line = i / length, matrix = line / lines;
            offset = matrix * stride + (line - matrix * lines) * ld + (i - line * length);
        }
#if IS_INTEGER
        const ulong bits = scramble(key + offset * 0x9E3779B97F4A7C15UL);
        data[first + offset] = (uint)(bits >> 2 & 0x3FFFFFFF) < share ? 0x7F : ((uint)(bits >> 56) & drawn) | set;
#else
        data[first + offset] = narrow_element(draw(key, offset, integers, share));
#endif
    }
}

// ---- Judging ----
//
// What is expected is laid out as what is found, and is `guard` wherever nothing may be written. Each work-group writes
// a verdict of its own, which needs no atomics, whose counts would have only 32 bits.

// The words of a verdict.
#define WRONG 0
#define OVERRUN 1
#define DIGEST 2
#define FIRST_WRONG 3
#define FIRST_OVERRUN 4
#define WORDS 5
#define NO_FINDINGS {0, 0, 0, ~(ulong)0, ~(ulong)0}

INLINE ulong hashed(ulong position, BITS bits) { return scramble(scramble(position) + bits); }

INLINE void note(ulong *verdict, ulong position, BITS bits, ulong guard, bool is_result, bool is_right) {
    const bool is_written = bits != (BITS)guard;
    verdict[DIGEST] += hashed(position, bits);
    if (is_result && !(is_written && is_right) && verdict[WRONG]++ == 0) verdict[FIRST_WRONG] = position;
    if (!is_result && is_written && verdict[OVERRUN]++ == 0) verdict[FIRST_OVERRUN] = position;
}

// Merges the verdicts of a work-group's items.
INLINE void publish(const ulong *verdict, __local ulong *board, __global ulong *verdicts) {
#pragma unroll
    for (uint word = 0; word < WORDS; word++) {
        board[get_local_id(0)] = verdict[word];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) {
            ulong all = board[0];
            for (uint item = 1; item < THREADS; item++) {
                all = word < FIRST_WRONG ? all + board[item] : min(all, board[item]);
            }
            verdicts[get_group_id(0) * WORDS + word] = all;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

// For an input, which must stay as it is.
KERNEL(THREADS) void digest(ulong count, ulong run, __global const BITS *found, __global ulong *verdicts) {
    SHARED ulong board[THREADS];
    ulong verdict[WORDS] = NO_FINDINGS;
    FOR_EACH(i) verdict[DIGEST] += hashed(i, found[i]);
    publish(verdict, board, verdicts);
}

// Bounds that are NaN ask for a NaN; bounds that are both infinities accept anything that was written.
KERNEL(THREADS) void compare_bounds(ulong count, ulong run, __global const element_t *found, __global ulong *verdicts,
                                    __global const element_t *low, __global const element_t *high, ulong guard) {
    SHARED ulong board[THREADS];
    ulong verdict[WORDS] = NO_FINDINGS;
    FOR_EACH(i) {
#if IS_INTEGER
        const bool is_right = low[i] <= found[i] && found[i] <= high[i];
#else
        const real value = widen_element(found[i]), least = widen_element(low[i]), most = widen_element(high[i]);
        const bool is_right = value != value ? least != least || (least == -INFINITY && most == INFINITY)
                                             : least <= value && value <= most;
#endif
        const bool is_result = ((__global const BITS *)low)[i] != (BITS)guard;
        note(verdict, i, ((__global const BITS *)found)[i], guard, is_result, is_right);
    }
    publish(verdict, board, verdicts);
}

// The rule of `Tolerance` on the host, for a reference that is not yet rounded.
KERNEL(THREADS) void compare_reference(ulong count, ulong run, __global const element_t *found,
                                       __global ulong *verdicts, __global const real *reference, ulong guard,
                                       real absolute, real relative) {
    SHARED ulong board[THREADS];
    ulong verdict[WORDS] = NO_FINDINGS;
    FOR_EACH(i) {
#if IS_INTEGER
        const bool is_same = found[i] == ((__global const REAL_BITS *)reference)[i], is_close = false;
#else
        const real value = widen_element(found[i]), wanted = reference[i];
        const bool is_same = value == widen_element(narrow_element(wanted)) || (value != value && wanted != wanted);
        const bool is_close = isfinite(wanted) && fabs(value - wanted) <= absolute + relative * fabs(wanted);
#endif
        const bool is_result = ((__global const REAL_BITS *)reference)[i] != (REAL_BITS)guard;
        note(verdict, i, ((__global const BITS *)found)[i], guard, is_result, is_same || is_close);
    }
    publish(verdict, board, verdicts);
}
