// One call of a quantised or grouped product, and how its sums become results. B, the weights, lies along the 64-wide side
// of the tensor cores' tile, so that a few rows of A waste none of it. A kernel that is SWAPPED computes the transpose: it
// is given A as its weights, with their scales, and n as its m.
//
// Constants: KIND; SCALING, HAS_BIAS and SWAPPED; EXPERTS (0 with no groups), IS_DEPTH_GROUPED (groups cut k, not m).

#define PLAIN 0
#define FP8 1
#define INT8 2
#define INT8_WEIGHTS 3
#define INT4_WEIGHTS 4

// What has a scale that is applied to the sums.
enum { NOTHING, TENSORS, ROWS, BLOCKS };

struct Call {
    Out* c;
    const void* scale_b;
    const f32* scale_a;
    const Out* bias;
    const int* ends;
    u32* handed_out;  // see `Units`
    Sum* partials;  // always null: slices of k form a cluster
    i64 m, n;
    u32 k;
};

// An int32 sum travels in the bits of an f32.
#if KIND == INT8
typedef int Total;
INLINE Sum as_sum(Total total) { return __int_as_float(total); }
INLINE Sum plus(Sum one, Sum other) { return __int_as_float(__float_as_int(one) + __float_as_int(other)); }
#else
typedef f32 Total;
INLINE Sum as_sum(Total total) { return total; }
INLINE Sum plus(Sum one, Sum other) { return one + other; }
#endif

// What the results of one column share. Places past an edge repeat the last, since they are never stored.
struct Column {
    f32 scale, bias;

    INLINE Column(const Call& call, int column) : scale(1), bias(0) {
        column = min(column, int(call.n) - 1);
        if (KIND == INT8_WEIGHTS) scale = widen(static_cast<const In*>(call.scale_b)[column]);
        if (SCALING == ROWS) scale = __ldg(static_cast<const f32*>(call.scale_b) + column);
        if (SCALING == TENSORS) scale = __ldg(static_cast<const f32*>(call.scale_b)) * __ldg(call.scale_a);
        if (HAS_BIAS && !SWAPPED) bias = widen(call.bias[column]);
    }

    INLINE Sum finish(const Call& call, Sum sum, int row) const {
        row = min(row, int(call.m) - 1);
        if (KIND == INT8_WEIGHTS || SCALING == ROWS || SCALING == TENSORS) sum *= scale;
        if (SCALING == ROWS) sum *= __ldg(call.scale_a + row);
        return HAS_BIAS ? sum + (SWAPPED ? widen(call.bias[row]) : bias) : sum;
    }
};

typedef Vector<Sum, 4> Quad;

INLINE void add(Quad& total, const Quad& more) {
#pragma unroll
    for (int i = 0; i < 4; i++) total.at[i] = plus(total.at[i], more.at[i]);
}

INLINE Quad* partial_quad(const Call&, u32, u32, i64, i64) { return nullptr; }

INLINE void store_quad(const Call& call, u32 matrix, i64 row, i64 column, const Quad& sums) {
    Vector<Out, 4> results;
#pragma unroll
    for (int i = 0; i < 4; i++) results.at[i] = narrow<Out>(Column(call, column + i).finish(call, sums.at[i], row));
    *reinterpret_cast<Vector<Out, 4>*>(call.c + (matrix * call.m + row) * call.n + column) = results;
}
