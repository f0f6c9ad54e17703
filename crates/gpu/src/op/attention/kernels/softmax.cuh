// The softmax and its gradient, as all kernels compute them.

// Scores are scaled only as they are exponentiated, unless a bias is added to them.
INLINE f32 unit_of_scores(const Call& call) { return HAS_BIAS ? 1 : call.scale; }

// The difference comes first: it is exact near the top, however large both are.
INLINE f32 weight(const Call& call, f32 score, f32 top) { return power_of_two((score - top) * (unit_of_scores(call) * LOG2_E)); }

// What to subtract from scores. While all are masked, it gives them weights of 0, and not NaN. The lowest finite
// biases mask as -inf does, since they overflow in PyTorch's kernels.
INLINE f32 finite_top(f32 top) { return top * LOG2_E == -INF ? 0 : top; }

INLINE f32 inverse_of_total(f32 total) { return total == 0 ? 0 : __fdividef(1, total); }

INLINE void store_lse(const Call& call, const Rows& rows, int row, f32 top, f32 total) {
    if (!call.lse) return;
    f32* const of_head = rows.lse_of_head(call, row);
    of_head[rows.query(row)] = total == 0 ? call.empty_lse : top * unit_of_scores(call) + __logf(total);
    if (rows.query(row) + 1 < call.queries) return;
#pragma unroll 1
    for (u32 gap = call.queries; gap < call.lse_pitch; gap++) of_head[gap] = INF;
}

// What the gradient needs of a row: its log-sum-exp, and the dot product of its output with that output's gradient.
struct alignas(8) Summary { f32 lse, dot; };

INLINE f32 dot_of_chunks(const In* one, const In* other) {
    const Vector<u32, 4> left = *reinterpret_cast<const Vector<u32, 4>*>(one), right = *reinterpret_cast<const Vector<u32, 4>*>(other);
    f32 dot = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) dot += widen(In{u16(left.at[i / 2] >> i % 2 * 16)}) * widen(In{u16(right.at[i / 2] >> i % 2 * 16)});
    return dot;
}

// Four neighbouring threads each have a part of the dot product. A row whose keys are all masked gets weights of 0,
// whichever infinity the forward pass left.
INLINE Summary summarise(f32 lse, f32 dot) {
    dot += __shfl_xor_sync(~0u, dot, 1);
    dot += __shfl_xor_sync(~0u, dot, 2);
    return {lse == -INF ? INF : HAS_BIAS ? lse : lse * LOG2_E, dot};
}
