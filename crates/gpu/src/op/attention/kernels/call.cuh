// One call of attention. Its lengths and strides are arguments, so one binary serves a cache as it grows.
//
// Constants: WIDTH (of a head), GROUP (query heads for each head of keys), IS_CAUSAL, HAS_BIAS.

// An array of batch x heads x rows, whose rows are contiguous. Strides are in elements.
struct Tensor {
    In* start;
    i64 batch, head, pitch;

    INLINE In* row(u32 in_batch, u32 of_head, u32 index) const {
        return start + in_batch * batch + of_head * head + u64(index) * u32(pitch);
    }
};

struct Call {
    Tensor q, k, v, out, bias;
    Tensor d_out, d_q, d_k, d_v;  // the gradients, in a backward pass
    f32* lse;                     // each query's log-sum-exp; null if a forward pass need not write it
    u32 lse_pitch;                // from one head's to the next. A forward pass fills the gap with infinity
    u32 heads, queries;
    int planned_keys, missing_keys;
    f32 scale;                    // positive
    f32 empty_lse;                // that of a query whose keys are all masked

    INLINE u32 keys() const { return planned_keys - missing_keys; }
};

#define INF __int_as_float(0x7f800000)
