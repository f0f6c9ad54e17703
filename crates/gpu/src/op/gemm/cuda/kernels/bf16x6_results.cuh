// One thread's results: columns 8j and the next, for every j, in rows 0 and 8 from its own corner.
//
// Constants: SWAPPED (the kernel computes the transpose of C).

struct Results {
    const Call& call;
    u32 batch, slice;
    int row, column;

    static constexpr INLINE int down(int index) { return index / 2 % 2 * 8; }
    static constexpr INLINE int across(int index) { return index / 4 * 8 + index % 2; }

    static INLINE bool is_finite(f32 x) { return fabsf(x) < __int_as_float(0x7f800000); }

    // Takes LIFT out again. An infinity, a NaN or a sum past 2^96 spoils the pieces, so those sums are redone in plain f32.
    INLINE void unlift(Sums& sums, Sums& plain, Steps steps) const {
        bool is_open = false;
#pragma unroll
        for (f32& sum : sums) sum *= 1 / (LIFT * LIFT), is_open |= !is_finite(sum);
        if (!is_open || row >= call.m) return;

        const i64 a_down = A_ALONG_K ? call.lda : 1, b_across = B_ALONG_K ? call.ldb : 1;
        const int first = steps.first * BK, end = min(first + int(steps.count) * BK, int(call.k)), columns = int(call.n) - column;
#pragma unroll
        for (f32& sum : plain) sum = 0;
#pragma unroll 1
        for (int k = first; k < end && is_open; k++) {
            const f32* const a = call.a + batch * call.stride_a + row * a_down + k * (A_ALONG_K ? 1 : call.lda);
            const f32* b = call.b + batch * call.stride_b + column * b_across + k * (B_ALONG_K ? 1 : call.ldb);
            const f32 of_a[2] = {a[0], a[row + 8 < call.m ? 8 * a_down : 0]};
#pragma unroll
            for (int i = 0; i < BN / 2; i += 4, b += 8 * b_across) {
                const f32 of_b[2] = {across(i) < columns ? b[0] : 0, across(i) + 1 < columns ? b[b_across] : 0};
#pragma unroll
                for (int j = 0; j < 4; j++) plain[i + j] += of_a[j / 2] * of_b[j % 2];
            }
            if (k % BK != 0) continue;
            // A NaN stays one, so operands that are full of them cost little.
            is_open = false;
#pragma unroll
            for (int i = 0; i < BN / 2; i++) is_open |= !is_finite(sums[i]) && plain[i] == plain[i];
        }
#pragma unroll
        for (int i = 0; i < BN / 2; i++) sums[i] = is_finite(sums[i]) ? sums[i] : plain[i];
    }

    // Into C, or into the slice's partial sums, which lie as C does.
    INLINE void store(Sums& sums) const {
        const i64 lines = SWAPPED ? call.n : call.m, length = SWAPPED ? call.m : call.n;
        const i64 ld = call.partials ? (length + 3) / 4 * 4 : call.ldc;
        f32* const matrix = call.partials ? call.partials + (i64(slice) * call.batch + batch) * lines * ld : call.c + batch * call.stride_c;
        f32* const corner = matrix + (SWAPPED ? column * ld + row : row * ld + column);
        const int rows = int(call.m) - row, columns = int(call.n) - column;
        auto place = [&](int i) { return corner + (SWAPPED ? across(i) * ld + down(i) : down(i) * ld + across(i)); };
        auto is_inside = [&](int i) { return down(i) < rows && across(i) < columns; };

        if (!call.partials) {
#pragma unroll
            for (int i = 0; i < BN / 2; i++) {
                const f32 bias = EPILOGUE && is_inside(i) ? call.bias[SWAPPED ? row + down(i) : column + across(i)] : 0;
                sums[i] = finish(call, sums[i], READS_C && is_inside(i) ? *place(i) : 0, bias);
            }
        }
        const bool has_pairs = !SWAPPED && (reinterpret_cast<u64>(matrix) / 4 | ld | length) % 2 == 0;
        if (has_pairs) {
#pragma unroll
            for (int i = 0; i < BN / 2; i += 2) {
                if (is_inside(i)) *reinterpret_cast<Vector<f32, 2>*>(place(i)) = {{sums[i], sums[i + 1]}};
            }
        } else {
#pragma unroll
            for (int i = 0; i < BN / 2; i++) {
                if (is_inside(i)) *place(i) = sums[i];
            }
        }
    }
};
