// The textbook product, which shares no code with the candidates. For each element of C it writes the least and the
// greatest value that a candidate may give. `low` comes in holding the old C.

KERNEL(SIDE * SIDE) void reference(ulong m, ulong n, ulong k,
                                   __global const input_t *a, ulong a_offset, ulong a_m, ulong a_k, ulong stride_a,
                                   __global const input_t *b, ulong b_offset, ulong b_k, ulong b_n, ulong stride_b,
                                   ulong c_offset, ulong ldc, ulong stride_c,
                                   __global const output_t *bias, ulong bias_offset, uint epilogue,
                                   real alpha, real beta, real absolute, real relative,
                                   __global output_t *low, __global output_t *high) {
    SHARED real a_tile[SIDE][SIDE], b_tile[SIDE][SIDE];
    const uint y = get_local_id(0) / SIDE, x = get_local_id(0) % SIDE;
    const ulong down = (m + SIDE - 1) / SIDE, across = (n + SIDE - 1) / SIDE, group = get_group_id(0);
    const ulong matrix = group / (down * across), row = group / across % down * SIDE + y;
    const ulong column = group % across * SIDE + x;
    a += a_offset + matrix * stride_a;
    b += b_offset + matrix * stride_b;

    real sum = 0;
    for (ulong start = 0; start < (alpha == 0 ? 0 : k); start += SIDE) {
        a_tile[y][x] = row < m && start + x < k ? widen_input(a[row * a_m + (start + x) * a_k]) : 0;
        b_tile[y][x] = column < n && start + y < k ? widen_input(b[(start + y) * b_k + column * b_n]) : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint i = 0; i < SIDE; i++) sum += a_tile[y][i] * b_tile[i][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row >= m || column >= n) return;

    const ulong at = c_offset + matrix * stride_c + row * ldc + column;
    real value = alpha * sum;
    if (beta != 0) value += beta * widen_output(low[at]);
    if (epilogue != NO_EPILOGUE) value += widen_output(bias[bias_offset + column]);
    if (epilogue == BIAS_RELU && value < 0) value = 0;
    if (epilogue == BIAS_GELU) {
        const real cubic = value + LITERAL(0.044715) * value * value * value;
        value = value / 2 * (1 + tanh(LITERAL(0.7978845608028654) * cubic));
    }
    const real error = isfinite(value) ? absolute + relative * fabs(value) : 0;
    low[at] = narrow_output(value - error);
    high[at] = narrow_output(value + error);
}
