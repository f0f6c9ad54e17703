// The two matrices of an implicit GEMM, gathered from the tensors where they lie.
//
// An element's address is the sum of a part for its row or column and a part for its depth, and so is its place in the
// source, which tells whether it is padding. A thread keeps the first kind of part, and finds the second at each step.
//
// Constants: BM, BN, BK, THREADS; for A and for B, _VIEW, _ALONG_K (depth is contiguous in shared memory), _PITCH, _CHUNK
// (the elements of a line that a thread moves together) and _IS_WHOLE (a chunk is also one aligned piece of the tensor).

struct Part { Offset offset; Triple place; };

CONSTANT int common_divisor(int one, int other) { return other == 0 ? one : common_divisor(other, one % other); }

// One product of the batch: a group, and the taps that reach one phase of the target.
struct Product {
    int group;
    Triple first_tap, taps, first_shift;

    static CONSTANT int tap_step(int a) { return phases().at[a] / common_divisor(phases().at[a], axis(a).dilation); }

    INLINE Product(u32 matrix) : group(matrix / PHASES) {
        const Triple phase = split(matrix % PHASES, phases()).place;
#pragma unroll
        for (int a = 0; a < 3; a++) {
            auto reach = [&](int tap) { return phase.at[a] + axis(a).pad - tap * axis(a).dilation; };
            int tap = 0;
            while (phases().at[a] > 1 && tap < axis(a).window && reach(tap) % phases().at[a] != 0) tap++;
            first_tap.at[a] = tap, first_shift.at[a] = reach(tap) / phases().at[a];
            taps.at[a] = ceiling(axis(a).window - tap, tap_step(a));
        }
    }

    // The elements of a filter that this product uses, in the order in which they lie in memory.
    INLINE u32 elements() const { return taps.volume() * Source::GROUP_DEPTH; }

    // One of those: the channel within the group, in place of the image, and the count along each axis.
    INLINE Index element(u32 index) const {
        Index element = split(CHANNELS_LAST ? index / Source::GROUP_DEPTH : index, taps);
        if (CHANNELS_LAST) element.image = index % Source::GROUP_DEPTH;
        return element;
    }
};

// The source, by coarse place and by element of a filter.
struct Windows {
    static INLINE const In* tensor(const Call& call) { return PASS == WEIGHT_PASS ? call.second : call.first; }

    static INLINE Part of_place(const Product& product, u32 flat) {
        Index index = split(flat, coarse());
#pragma unroll
        for (int a = 0; a < 3; a++) {
            int& at = index.place.at[a];
            at = IS_DATA ? at + product.first_shift.at[a] : at * axis(a).stride - axis(a).pad;
        }
        return {Source::offset(index.image, product.group * Source::GROUP_DEPTH, index.place), index.place};
    }

    static INLINE Part of_element(const Product& product, u32 index) {
        Index element = product.element(index);
#pragma unroll
        for (int a = 0; a < 3; a++) {
            element.place.at[a] *= IS_DATA ? -(Product::tap_step(a) * axis(a).dilation / axis(a).stride) : axis(a).dilation;
        }
        return {Source::offset(0, element.image, element.place), element.place};
    }

    static INLINE Part across(const Product& product, u32 at) { return PASS == WEIGHT_PASS ? of_element(product, at) : of_place(product, at); }
    static INLINE Part down(const Product& product, u32 at) { return PASS == WEIGHT_PASS ? of_place(product, at) : of_element(product, at); }

    static CONSTANT bool is_padded(int a) {
        const Axis own = axis(a);
        if (IS_DATA) return own.window > 1 || own.pad > 0 || coarse_length(a) > own.output;
        return own.pad > 0 || (own.output - 1) * own.stride + (own.window - 1) * own.dilation >= own.size;
    }

    static INLINE bool is_inside(const Part& one, const Part& other) {
        bool is_inside = true;
#pragma unroll
        for (int a = 0; a < 3; a++) is_inside &= !is_padded(a) || Source::has(a, one.place.at[a] + other.place.at[a]);
        return is_inside;
    }
};

struct Unpadded {
    static INLINE bool is_inside(const Part&, const Part&) { return true; }
};

// w, by the target's channel and by element.
struct Weights : Unpadded {
    static INLINE const In* tensor(const Call& call) { return call.second; }
    static INLINE Part across(const Product& product, u32 at) { return {joining_weight(product.group, 0, at, 0)}; }

    static INLINE Part down(const Product& product, u32 at) {
        if (!IS_DATA) return {Offset(at)};
        const Index element = product.element(at);
        int tap = 0;
#pragma unroll
        for (int a = 0; a < 3; a++) tap = tap * axis(a).window + product.first_tap.at[a] + element.place.at[a] * Product::tap_step(a);
        return {joining_weight(0, element.image, 0, tap)};
    }
};

// dy in the weight gradient, by filter and by place.
struct Gradients : Unpadded {
    static INLINE const In* tensor(const Call& call) { return call.first; }
    static INLINE Part across(const Product& product, u32 at) { return {Target::offset(0, product.group * Target::GROUP_DEPTH + at, {})}; }
    static INLINE Part down(const Product&, u32 at) { return {Target::offset(at / Target::PLACES, 0, {{0, 0, int(at % Target::PLACES)}})}; }
};

// WIDTH rows of A, or columns of B, copied BK steps of depth at a time. Whole chunks go by asynchronous copies. Others
// are read element by element, and wait in registers while the step before is multiplied.
template <typename View, int WIDTH, bool IS_ALONG_K, int PITCH, int CHUNK, bool IS_WHOLE>
struct Panel {
    static constexpr bool ALONG_K = IS_ALONG_K;
    static constexpr int LINES = ALONG_K ? WIDTH : BK, LENGTH = ALONG_K ? BK : WIDTH, ELEMENTS = LINES * PITCH;
    static constexpr int ACROSS = LENGTH / CHUNK, DOWN = THREADS / ACROSS, ROUNDS = ceiling(LINES, DOWN);
    static constexpr int PIECES = IS_WHOLE ? 1 : CHUNK, KEPT = ALONG_K ? ROUNDS : PIECES, FOUND = ALONG_K ? PIECES : ROUNDS;
    static_assert(THREADS % ACROSS == 0 && (LINES < DOWN || LINES % DOWN == 0), "a round copies whole lines");

    const In* tensor;
    Part kept[KEPT];
    In held[ROUNDS][PIECES];

    static INLINE int offset(int x, int k) { return ALONG_K ? x * PITCH + k : k * PITCH + x; }
    static INLINE int line(int round) { return threadIdx.x / ACROSS + round * DOWN; }
    static INLINE int position(int piece) { return threadIdx.x % ACROSS * CHUNK + piece; }
    static INLINE bool is_idle() { return LINES < DOWN && line(0) >= LINES; }

    // Rows and columns past the end repeat the last, since their sums are never stored.
    INLINE Panel(const Call& call, const Product& product, u32 start, u32 end) : tensor(View::tensor(call)) {
        const u32 last = end - (IS_WHOLE && !ALONG_K ? CHUNK : 1);
#pragma unroll
        for (int i = 0; i < KEPT; i++) kept[i] = View::across(product, min(start + (ALONG_K ? line(i) : position(i)), last));
    }

    INLINE void fetch(In* stage, const Product& product, u32 start, u32 end) {
        if (is_idle()) return;
#pragma unroll
        for (int j = 0; j < FOUND; j++) {
            const u32 depth = start + (ALONG_K ? position(j) : line(j));
            const Part found = View::down(product, depth);
#pragma unroll
            for (int i = 0; i < KEPT; i++) {
                const int round = ALONG_K ? i : j, piece = ALONG_K ? j : i;
                const bool is_inside = depth < end && View::is_inside(kept[i], found);
                const Offset at = kept[i].offset + found.offset;
                if constexpr (IS_WHOLE) {
                    constexpr int BYTES = CHUNK * sizeof(In);
                    copy_async<BYTES>(stage + line(round) * PITCH + position(0), tensor + (is_inside ? at : 0), is_inside ? BYTES : 0);
                } else {
                    held[round][piece] = {};
                    if (is_inside) held[round][piece] = tensor[at];
                }
            }
        }
    }

    INLINE void deposit(In* stage) const {
        if (IS_WHOLE || is_idle()) return;
#pragma unroll
        for (int round = 0; round < ROUNDS; round++) {
            Vector<In, PIECES> chunk;
#pragma unroll
            for (int piece = 0; piece < PIECES; piece++) chunk.at[piece] = held[round][piece];
            *reinterpret_cast<Vector<In, PIECES>*>(stage + line(round) * PITCH + position(0)) = chunk;
        }
    }
};

typedef Panel<A_VIEW, BM, A_ALONG_K, A_PITCH, A_CHUNK, A_IS_WHOLE> PanelA;
typedef Panel<B_VIEW, BN, B_ALONG_K, B_PITCH, B_CHUNK, B_IS_WHOLE> PanelB;
