// The least and the greatest right value of each of attention's results, from the definition and in f64, as the host's
// reference finds them. It shares no code with the candidates. A block has one row of one result, and a thread one column.
//
// Constants: those of `call.cuh`, and IS_BACKWARD.

// Laid out as the results: the output and the log-sum-exp, or the gradients of Q, K and V.
struct Limits { void* ends[3][2]; };
struct Errors { f64 slack, relative, least, lse; };

INLINE f64 dot(const In* one, const In* other) {
    f64 sum = 0;
    for (int chunk = 0; chunk < WIDTH / 8; chunk++) {
        const Vector<u32, 4> left = reinterpret_cast<const Vector<u32, 4>*>(one)[chunk], right = reinterpret_cast<const Vector<u32, 4>*>(other)[chunk];
#pragma unroll
        for (int i = 0; i < 8; i++) sum += widen(In{u16(left.at[i / 2] >> i % 2 * 16)}) * widen(In{u16(right.at[i / 2] >> i % 2 * 16)});
    }
    return sum;
}

template <typename T>
INLINE void write_range(void* const (&ends)[2], i64 at, f64 value, f64 error, bool is_open) {
    static_cast<T*>(ends[0])[at] = narrow<T>(is_open ? -INF : f32(value - error));
    static_cast<T*>(ends[1])[at] = narrow<T>(is_open ? INF : f32(value + error));
}

extern "C" __global__ void __launch_bounds__(256) reference(const Call call, const __grid_constant__ Limits limits, const Errors errors) {
    __shared__ f64 weights[256], doubts[256];
    const u32 batch = blockIdx.z, key_head = blockIdx.y, rows = call.queries * GROUP, keys = call.keys(), column = threadIdx.x;
    const int result = blockIdx.x < rows ? 0 : 1 + (blockIdx.x - rows) / keys;
    const u32 own = result == 0 ? blockIdx.x : (blockIdx.x - rows) % keys, terms = result == 0 ? keys : rows;
    auto head_of = [&](u32 term) { return key_head * GROUP + (result == 0 ? own : term) / call.queries; };
    auto query_of = [&](u32 term) { return (result == 0 ? own : term) % call.queries; };
    auto key_of = [&](u32 term) { return result == 0 ? term : own; };
    auto by_query = [&](const Tensor& tensor, u32 term) { return tensor.row(batch, head_of(term), query_of(term)); };
    auto by_key = [&](const Tensor& tensor, u32 term) { return tensor.row(batch, key_head, key_of(term)); };
    auto lse_at = [&](u32 term) { return (i64(batch) * call.heads + head_of(term)) * call.lse_pitch + query_of(term); };

    f64 value = 0, error = 0, size = 0, total = 0;
    bool is_open = false;
    for (u32 first = 0; first < terms; first += 256) {
        if (const u32 term = first + threadIdx.x; term < terms) {
            const f64 bias = HAS_BIAS ? widen(by_query(call.bias, term)[key_of(term)]) : 0;
            f64 weight = exp(call.scale * dot(by_query(call.q, term), by_key(call.k, term)) + bias), doubt = 0;
            if (IS_BACKWARD) weight /= exp(f64(call.lse[lse_at(term)]));
            if (IS_BACKWARD && result < 2) {
                const In* const d_out = by_query(call.d_out, term);
                doubt = weight * WIDTH * 0x1p-22;
                weight *= dot(d_out, by_key(call.v, term)) - dot(d_out, by_query(call.out, term));
            }
            weights[threadIdx.x] = weight, doubts[threadIdx.x] = doubt;
        }
        __syncthreads();
#pragma unroll 4
        for (u32 term = first; term < min(terms, first + 256) && column < WIDTH; term++) {
            const In* const factor = result == 0 ? by_key(IS_BACKWARD ? call.k : call.v, term) : by_query(result == 1 ? call.q : call.d_out, term);
            const f64 element = widen(factor[column]), weight = weights[term - first];
            if (IS_CAUSAL && key_of(term) > query_of(term)) {
                is_open |= !isfinite(element);
            } else {
                value += weight * element, total += weight, size += fabs(element);
                error += (errors.relative * fabs(weight) + doubts[term - first]) * fabs(element);
            }
        }
        __syncthreads();
    }
    if (column >= WIDTH) return;

    const f64 scale = IS_BACKWARD && result < 2 ? call.scale : 1, divisor = IS_BACKWARD || total == 0 ? 1 : total;
    const Tensor& tensor = !IS_BACKWARD ? call.out : result == 0 ? call.d_q : result == 1 ? call.d_k : call.d_v;
    const i64 at = (result == 0 ? by_query(tensor, 0) : by_key(tensor, 0)) - tensor.start + column;
    value *= scale / divisor;
    write_range<In>(limits.ends[result], at, value, errors.slack * scale * (error / divisor + errors.least * size), is_open || isinf(value));
    if (!IS_BACKWARD && column == 0) {
        write_range<f32>(limits.ends[1], lse_at(0), log(total), errors.slack * errors.lse, isinf(total) || (total == 0 && errors.slack > 1));
    }
}
