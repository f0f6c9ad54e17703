// One call of a convolution, and how its sums reach the result when it is seen as a batch of matrix products.
//
// There is a matrix for each group and phase, whose columns run along the result's contiguous dimension: coarse places by
// channels in NHWC, channels by coarse places in NCHW, and filters by their elements for the weight gradient.
//
// Constants: EPILOGUE (0 none, 1 bias, 2 bias and ReLU, 3 bias and GELU), ALIGN (the bytes that divide each operand's
// address), TAPS_FIRST (a weight gradient's columns go tap by tap, even in NCHW).

struct Call {
    const In* first;   // x or dy
    const In* second;  // w, or x for the weight gradient
    Out* result;
    const Out* bias;
    Sum* partials;  // [slice][batch][m][n rounded up to 4], or null if the sums go straight to the result
    i64 m, n;
    u32 batch;
    u32 slices;  // blocks that share one sum; without `partials` they form a cluster
    u32 images;
};

INLINE Sum bias_of(const Call& call, int channel) { return EPILOGUE ? widen(call.bias[channel]) : 0; }

INLINE Out finish(Sum x, Sum bias) {
    if (EPILOGUE >= 1) x += bias;
    if (EPILOGUE == 2) x = x < 0 ? 0 : x;  // not max(), which would lose a NaN
    if (EPILOGUE == 3) x /= 1 + exp(Sum(-1.5957691216057308) * x * (1 + Sum(0.044715) * x * x));
    return narrow<Out>(x);
}

// Four neighbouring sums of one row, from a column that is a multiple of four.
typedef Vector<Sum, 4> Quad;

INLINE void add(Quad& total, const Quad& more) {
#pragma unroll
    for (int i = 0; i < 4; i++) total.at[i] += more.at[i];
}

INLINE Quad* partial_quad(const Call& call, u32 slice, u32 matrix, i64 row, i64 column) {
    const i64 line = (i64(slice) * call.batch + matrix) * call.m + row;
    return reinterpret_cast<Quad*>(call.partials) + line * ((call.n + 3) / 4) + column / 4;
}

// The columns that follow each other in memory, starting from each multiple of their number.
constexpr bool IS_REORDERED = TAPS_FIRST && !CHANNELS_LAST && TAPS > 1;
constexpr int ADJACENT = PASS == WEIGHT_PASS ? (IS_REORDERED ? 1 : GROUP_CHANNELS * TAPS)
                         : CHANNELS_LAST     ? Target::GROUP_DEPTH
                                             : (PHASES > 1 ? 1 : Target::PLACES);
constexpr int STORED_RUN = ADJACENT % 4 == 0 && ALIGN >= alignof(Vector<Out, 4>)   ? 4
                           : ADJACENT % 2 == 0 && ALIGN >= alignof(Vector<Out, 2>) ? 2
                                                                                   : 1;

INLINE void store_quad(const Call& call, u32 matrix, u32 row, u32 first_column, const Quad& sums) {
#pragma unroll
    for (int start = 0; start < 4; start += STORED_RUN) {
        const u32 column = first_column + start;
        if (column >= u32(call.n)) break;
        const int channel = matrix / PHASES * Target::GROUP_DEPTH + (CHANNELS_LAST ? column : row);
        Offset at;
        if constexpr (PASS == WEIGHT_PASS) {
            const int filter = matrix * u32(call.m) + row;
            at = IS_REORDERED ? weight_offset(filter, column % GROUP_CHANNELS, column / GROUP_CHANNELS) : weight_offset(filter, 0, 0) + column;
        } else if constexpr (PHASES == 1) {
            const u32 flat = CHANNELS_LAST ? row : column;
            at = Target::offset(flat / Target::PLACES, channel, {{0, 0, int(flat % Target::PLACES)}});
        } else {
            const Index index = split(CHANNELS_LAST ? row : column, coarse());
            const Triple place = target_place(index.place, matrix % PHASES);
            if (!Target::has(place)) continue;
            at = Target::offset(index.image, channel, place);
        }
        Vector<Out, STORED_RUN> results;
#pragma unroll
        for (int i = 0; i < STORED_RUN; i++) results.at[i] = finish(sums.at[start + i], bias_of(call, channel + CHANNELS_LAST * i));
        *reinterpret_cast<Vector<Out, STORED_RUN>*>(call.result + at) = results;
    }
}
