// The verifier's kernels: filling operands, a plain product that shares no code with the candidates, and comparing.

// Element (matrix, row, column) lies at matrix * stride + row * row_step + column * column_step.
struct View {
    void* data;
    i64 batch, rows, columns;
    i64 stride, row_step, column_step;

    INLINE i64 elements() const { return batch * rows * columns; }
    INLINE i64 offset(i64 matrix, i64 row, i64 column) const { return matrix * stride + row * row_step + column * column_step; }
    INLINE i64 offset(i64 index) const {
        if (column_step == 1 && row_step == columns && (batch == 1 || stride == rows * columns)) return index;
        const i64 line = index / columns;
        return offset(line / rows, line % rows, index - line * columns);
    }
};

#define FOR_EACH(index, count) \
    for (i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x; index < (count); index += i64(gridDim.x) * blockDim.x)

// SplitMix64's finaliser.
INLINE u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ x >> 27) * 0x94d049bb133111ebull;
    return x ^ x >> 31;
}

struct Values {
    u64 seed;
    f32 density;     // of -1 and 1 among zeros; negative for uniform values in (-1, 1)
    f32 non_finite;  // the share of infinities and NaNs
};

// A value depends on its address alone, so matrices that overlap agree.
template <typename T>
INLINE void fill(const View& view, const Values& values) {
    FOR_EACH(index, view.elements()) {
        const i64 offset = view.offset(index);
        const u64 bits = mix(mix(values.seed) + offset * 0x9e3779b97f4a7c15ull);
        const f32 chance = u32(bits) * 0x1p-32f;
        Sum value = Sum(i64(bits)) * Sum(0x1p-63);
        if (values.density >= 0) value = chance > values.density ? 0 : value < 0 ? -1 : 1;
        if (chance < values.non_finite) value = __uint_as_float(bits >> 40 & 3 ? 0x7f800000 | u32(bits >> 63) << 31 : 0x7fc00000);
        static_cast<T*>(view.data)[offset] = narrow<T>(value);
    }
}

extern "C" __global__ void fill_input(const View view, const Values values) { fill<In>(view, values); }
extern "C" __global__ void fill_output(const View view, const Values values) { fill<Out>(view, values); }

// expected = epilogue(alpha * a * b + beta * c), dense and not yet rounded. 256 threads take a 64 x 64 tile.
extern "C" __global__ void __launch_bounds__(256)
reference(const View a, const View b, const View c, const Out* bias, Sum* expected, f64 alpha, f64 beta, int epilogue) {
    __shared__ Sum from_a[32][65], from_b[32][65];
    const i64 tiles_n = (c.columns + 63) / 64, tiles_m = (c.rows + 63) / 64;
    const i64 matrix = blockIdx.x / (tiles_m * tiles_n);
    const i64 first_row = blockIdx.x / tiles_n % tiles_m * 64, first_column = blockIdx.x % tiles_n * 64;
    const int x = threadIdx.x % 16, y = threadIdx.x / 16;
    const i64 depth = alpha == 0 ? 0 : a.columns;

    Sum sums[4][4] = {};
    for (i64 first_k = 0; first_k < depth; first_k += 32) {
        Sum next_a[8], next_b[8];
        // Neighbouring threads read neighbouring addresses, whichever way an operand lies.
        auto depth_of = [](int i, bool along_k) { return along_k ? threadIdx.x % 32 : threadIdx.x / 64 + 4 * i; };
        auto place_of = [](int i, bool along_k) { return along_k ? threadIdx.x / 32 + 8 * i : threadIdx.x % 64; };
        const bool a_along_k = a.column_step == 1, b_along_k = b.row_step == 1;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const i64 row = first_row + place_of(i, a_along_k), k_a = first_k + depth_of(i, a_along_k);
            const i64 column = first_column + place_of(i, b_along_k), k_b = first_k + depth_of(i, b_along_k);
            next_a[i] = row < c.rows && k_a < depth ? widen(static_cast<In*>(a.data)[a.offset(matrix, row, k_a)]) : 0;
            next_b[i] = column < c.columns && k_b < depth ? widen(static_cast<In*>(b.data)[b.offset(matrix, k_b, column)]) : 0;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 8; i++) {
            from_a[depth_of(i, a_along_k)][place_of(i, a_along_k)] = next_a[i];
            from_b[depth_of(i, b_along_k)][place_of(i, b_along_k)] = next_b[i];
        }
        __syncthreads();
#pragma unroll 8
        for (int k = 0; k < 32; k++) {
#pragma unroll
            for (int i = 0; i < 16; i++) sums[i / 4][i % 4] += from_a[k][y + i / 4 * 16] * from_b[k][x + i % 4 * 16];
        }
    }

#pragma unroll
    for (int i = 0; i < 16; i++) {
        const i64 row = first_row + y + i / 4 * 16, column = first_column + x + i % 4 * 16;
        if (row >= c.rows || column >= c.columns) continue;
        f64 value = alpha * sums[i / 4][i % 4];
        if (beta != 0) value += beta * widen(static_cast<Out*>(c.data)[c.offset(matrix, row, column)]);
        if (epilogue >= 1) value += widen(bias[column]);
        if (epilogue == 2 && value < 0) value = 0;
        if (epilogue == 3) value *= 0.5 + 0.5 * tanh(0.7978845608028654 * (value + 0.044715 * value * value * value));
        expected[(matrix * c.rows + row) * c.columns + column] = Sum(value);
    }
}

// All zero before a check. The "first" fields hold the complement of an index, so that the largest is the first.
struct Verdict { u64 wrong, first_wrong, touched, first_touched, digest; };

// Compares every result, and puts the poison back in its place so that `count_touched` can check all the rest.
extern "C" __global__ void compare(const View c, const Sum* expected, f64 absolute, f64 relative, Verdict* verdict) {
    u64 wrong = 0, first_wrong = 0, digest = 0;
    FOR_EACH(index, c.elements()) {
        Out* place = static_cast<Out*>(c.data) + c.offset(index);
        const Sum found = widen(*place), wanted = expected[index];
        const bool is_same = found == widen(narrow<Out>(wanted)) || (found != found && wanted != wanted);
        const bool is_close = wanted - wanted == 0 && abs(found - wanted) <= Sum(absolute) + Sum(relative) * abs(wanted);
        u64 bits = 0;
        memcpy(&bits, place, sizeof(Out));
        digest += mix(bits + mix(index));
        if (is_same || is_close) {
            bits = ~0ull;
            memcpy(place, &bits, sizeof(Out));
        } else {
            wrong++;
            first_wrong = max(first_wrong, ~u64(index));
        }
    }
    for (int distance = 16; distance; distance /= 2) digest += __shfl_xor_sync(~0u, digest, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(&verdict->digest, digest);
    if (wrong) atomicAdd(&verdict->wrong, wrong), atomicMax(&verdict->first_wrong, first_wrong);
}

// Counts the 16-byte chunks that no longer hold the poison, which is all ones.
extern "C" __global__ void count_touched(const Vector<u64, 2>* chunks, i64 count, Verdict* verdict) {
    FOR_EACH(index, count) {
        const Vector<u64, 2> chunk = chunks[index];
        if (~(chunk.at[0] & chunk.at[1])) atomicAdd(&verdict->touched, 1ull), atomicMax(&verdict->first_touched, ~u64(index));
    }
}
