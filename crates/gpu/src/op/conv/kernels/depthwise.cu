// A convolution in which each channel has its own filter, on the CUDA cores. A thread takes a tile of ROWS x COLUMNS places
// of the target. It reads each line of the source that the tile needs once, through the L1, and keeps a plane of the
// filter in registers. With one spatial axis, ROWS_ARE_IMAGES.
//
// A block has LANES threads across the channels, each with OWN of them, and THREADS / LANES tiles at a time.
//
// Constants: those, and SOURCE_RUN and TARGET_RUN (the places of a line that move together, in NCHW).

constexpr int SLOTS = THREADS / LANES, BLOCK_CHANNELS = LANES * OWN, CHANNEL_BLOCKS = ceiling(CHANNELS, BLOCK_CHANNELS);
constexpr int HEIGHT = axis(1).window, WIDTH = axis(2).window, PLANE = HEIGHT * WIDTH;
static_assert(ROWS % phases().at[1] == 0 && COLUMNS % phases().at[2] == 0, "every tile has the same phases");

constexpr int NOWHERE = -(1 << 30);
CONSTANT int round_down(int at, int unit) { return at - (at % unit + unit) % unit; }

// The place of the source that a tap reads for a place of the target. Moving a tile only adds to it.
CONSTANT int source_of(int a, int target, int tap) {
    const Axis own = axis(a);
    if (!IS_DATA) return target * own.stride + tap * own.dilation - own.pad;
    const int reach = target + own.pad - tap * own.dilation;
    return reach % own.stride == 0 ? reach / own.stride : NOWHERE;
}
CONSTANT int moved_by(int a, int start) { return IS_DATA ? start / axis(a).stride : start * axis(a).stride; }

// The first and the last place that a tile of this length may read.
CONSTANT int lowest(int a) {
    const Axis own = axis(a);
    return IS_DATA ? round_down(own.pad - (own.window - 1) * own.dilation, own.stride) / own.stride : -own.pad;
}
CONSTANT int highest(int a, int length) {
    return IS_DATA ? (length - 1 + axis(a).pad) / axis(a).stride : source_of(a, length - 1, axis(a).window - 1);
}

// The tap along the height that joins a row of the tile to a line of the source.
CONSTANT int tap_between(int row, int line) {
    for (int tap = 0; tap < HEIGHT; tap++) {
        if (source_of(1, row, tap) == line) return tap;
    }
    return NOWHERE;
}

constexpr int FIRST = round_down(lowest(2), SOURCE_RUN), SPAN = round_down(highest(2, COLUMNS), SOURCE_RUN) + SOURCE_RUN - FIRST;

// One line of one channel, or of a thread's few.
template <typename Shape, int RUN>
struct Line {
    typedef Vector<In, RUN * OWN> Run;
    Offset start;
    bool is_inside;

    INLINE Line(const Call& call, int image, int channel, int depth, int row, int column)
        : start(Shape::offset(ROWS_ARE_IMAGES ? row : image, channel, {{depth, ROWS_ARE_IMAGES ? 0 : row, column}})),
          is_inside(ROWS_ARE_IMAGES ? u32(row) < call.images : Shape::has(1, row)) {}

    template <int LENGTH>
    INLINE void read(Sum (&values)[LENGTH][OWN], const In* tensor, int column) const {
        const In* const from = tensor + start;
#pragma unroll
        for (int at = 0; at < LENGTH; at += RUN) {
            Run run = {};
            if (is_inside && Shape::has(2, column + at)) run = *reinterpret_cast<const Run*>(from + at * Shape::NEXT_PLACE);
#pragma unroll
            for (int i = 0; i < RUN * OWN; i++) values[at + i / OWN][i % OWN] = widen(run.at[i]);
        }
    }
};

// A thread's channels and its tiles. Neighbouring threads read neighbouring addresses.
struct Worker {
    static constexpr int ACROSS = ceiling(Target::lengths().at[2], COLUMNS), DOWN = ceiling(Target::lengths().at[1], ROWS);
    int lane, slot, channel;
    u32 part;

    INLINE Worker()
        : lane(CHANNELS_LAST ? threadIdx.x % LANES : threadIdx.x / SLOTS),
          slot(CHANNELS_LAST ? threadIdx.x / LANES : threadIdx.x % SLOTS),
          channel(blockIdx.x % CHANNEL_BLOCKS * BLOCK_CHANNELS + lane * OWN),
          part(blockIdx.x / CHANNEL_BLOCKS) {}

    // Calls `visit` with the corner of each tile, when a block has `repeats` for each thread.
    template <typename Visit>
    INLINE void for_each_tile(const Call& call, u32 repeats, Visit visit) const {
        constexpr int DEPTHS = Target::lengths().at[0];
        const u32 tiles = (ROWS_ARE_IMAGES ? ceiling(call.images, ROWS) : call.images * DEPTHS * DOWN) * ACROSS;
        const u32 end = channel < CHANNELS ? min(tiles, (part + 1) * repeats * SLOTS) : 0;
#pragma unroll 1
        for (u32 tile = part * repeats * SLOTS + slot; tile < end; tile += SLOTS) {
            Index corner = split(tile, {{DEPTHS, DOWN, ACROSS}});
            corner.place.at[1] = (ROWS_ARE_IMAGES ? corner.image : corner.place.at[1]) * ROWS;
            corner.place.at[2] *= COLUMNS;
            visit(corner);
        }
    }
};

// Calls `visit(row, column, tap, values)` for each product with one line of the source, from this row of the tile on.
template <int LINE, int ROW, typename Visit>
INLINE void for_each_product_of_line(const Sum (&values)[SPAN][OWN], Visit visit) {
    constexpr int TAP = tap_between(ROW, LINE);
    if constexpr (TAP != NOWHERE) {
#pragma unroll
        for (int tap = 0; tap < WIDTH; tap++) {
#pragma unroll
            for (int column = 0; column < COLUMNS; column++) {
                const int at = source_of(2, column, tap);
                if (at != NOWHERE) visit(ROW, column, TAP * WIDTH + tap, values[at - FIRST]);
            }
        }
    }
    if constexpr (ROW + 1 < ROWS) for_each_product_of_line<LINE, ROW + 1>(values, visit);
}

// The same for a tile and one plane of the source, from this line on.
template <int LINE = lowest(1), typename Visit>
INLINE void for_each_product(const Call& call, const In* source, int channel, const Index& corner, int depth, Visit visit) {
    const int top = moved_by(1, corner.place.at[1]), left = moved_by(2, corner.place.at[2]) + FIRST;
    Sum values[SPAN][OWN];
    Line<Source, SOURCE_RUN>(call, corner.image, channel, depth, top + LINE, left).read(values, source, left);
    for_each_product_of_line<LINE, 0>(values, visit);
    if constexpr (LINE < highest(1, ROWS)) for_each_product<LINE + 1>(call, source, channel, corner, depth, visit);
}

#if PASS != 2

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) conv_depthwise(const Call call, u32 repeats) {
    // The block's filters, tap by tap. The odd pitch spreads their transposition over the banks.
    constexpr int PITCH = BLOCK_CHANNELS | 1;
    extern __shared__ __align__(16) u8 shared[];
    Sum* const filters = reinterpret_cast<Sum*>(shared);
    const Worker worker;
    wait_for_previous_kernel();
    let_next_kernel_start();

    const int first_channel = worker.channel - worker.lane * OWN;
#pragma unroll 4
    for (int at = threadIdx.x; at < min(BLOCK_CHANNELS, CHANNELS - first_channel) * TAPS; at += THREADS) {
        filters[at % TAPS * PITCH + at / TAPS] = widen(call.second[first_channel * TAPS + at]);
    }
    __syncthreads();
    if (worker.channel >= CHANNELS) return;
    Sum weights[PLANE][OWN], biases[OWN];
    auto take_plane = [&](int plane) {
#pragma unroll
        for (int i = 0; i < PLANE * OWN; i++) weights[i / OWN][i % OWN] = filters[(plane * PLANE + i / OWN) * PITCH + worker.lane * OWN + i % OWN];
    };
    if (TAPS == PLANE) take_plane(0);
#pragma unroll
    for (int i = 0; i < OWN; i++) biases[i] = bias_of(call, worker.channel + i);

    worker.for_each_tile(call, repeats, [&](const Index& corner) {
        Sum sums[ROWS][COLUMNS][OWN] = {};
#pragma unroll 1
        for (int plane = 0; plane < TAPS / PLANE; plane++) {
            const int depth = source_of(0, corner.place.at[0], plane);
            if (!Source::has(0, depth)) continue;
            if (TAPS > PLANE) take_plane(plane);
            for_each_product(call, call.first, worker.channel, corner, depth, [&](int row, int column, int tap, const Sum (&values)[OWN]) {
#pragma unroll
                for (int i = 0; i < OWN; i++) sums[row][column][i] += values[i] * weights[tap][i];
            });
        }
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            typedef Line<Target, TARGET_RUN> Results;
            const int left = corner.place.at[2];
            const Results line(call, corner.image, worker.channel, corner.place.at[0], corner.place.at[1] + row, left);
            Out* const to = call.result + line.start;
#pragma unroll
            for (int at = 0; at < COLUMNS; at += TARGET_RUN) {
                Results::Run run;
#pragma unroll
                for (int i = 0; i < TARGET_RUN * OWN; i++) run.at[i] = finish(sums[row][at + i / OWN][i % OWN], biases[i % OWN]);
                if (line.is_inside && Target::has(2, left + at)) *reinterpret_cast<Results::Run*>(to + at * Target::NEXT_PLACE) = run;
            }
        }
    });
}

#else

// A block sums one plane of its filters, chosen by blockIdx.y, over its part of the tiles. That is one slice of `partials`.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) conv_depthwise(const Call call, u32 repeats) {
    constexpr int PITCH = BLOCK_CHANNELS | 1;
    extern __shared__ __align__(16) u8 shared[];
    Sum* const totals = reinterpret_cast<Sum*>(shared);
    const Worker worker;
    wait_for_previous_kernel();
    let_next_kernel_start();

    Sum sums[PLANE][OWN] = {};
    worker.for_each_tile(call, repeats, [&](const Index& corner) {
        const int depth = source_of(0, corner.place.at[0], blockIdx.y), left = corner.place.at[2];
        if (!Source::has(0, depth)) return;
        Sum gradients[ROWS][COLUMNS][OWN];
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            const Line<Target, TARGET_RUN> line(call, corner.image, worker.channel, corner.place.at[0], corner.place.at[1] + row, left);
            line.read(gradients[row], call.first, left);
        }
        for_each_product(call, call.second, worker.channel, corner, depth, [&](int row, int column, int tap, const Sum (&values)[OWN]) {
#pragma unroll
            for (int i = 0; i < OWN; i++) sums[tap][i] += values[i] * gradients[row][column][i];
        });
    });

    // Add up the threads of each channel in a fixed order: within a warp, and then warp after warp.
    constexpr int NEXT_SLOT = CHANNELS_LAST ? LANES : 1, FITTING = NEXT_SLOT < 32 ? 32 / NEXT_SLOT : 1;
    constexpr int IN_WARP = SLOTS < FITTING ? SLOTS : FITTING;
#pragma unroll
    for (int apart = 1; apart < IN_WARP; apart *= 2) {
#pragma unroll
        for (int i = 0; i < PLANE * OWN; i++) sums[i / OWN][i % OWN] += __shfl_xor_sync(~0u, sums[i / OWN][i % OWN], apart * NEXT_SLOT);
    }
#pragma unroll 1
    for (int slot = 0; slot < SLOTS; slot += IN_WARP) {
        if (worker.slot == slot) {
#pragma unroll
            for (int i = 0; i < PLANE * OWN; i++) {
                Sum& total = totals[i / OWN * PITCH + worker.lane * OWN + i % OWN];
                total = (slot > 0 ? total : 0) + sums[i / OWN][i % OWN];
            }
        }
        __syncthreads();
    }
    const int first_channel = worker.channel - worker.lane * OWN;
    for (int at = threadIdx.x; at < min(BLOCK_CHANNELS, CHANNELS - first_channel) * PLANE; at += THREADS) {
        Sum* const line = partial_quad(call, worker.part, 0, first_channel + at / PLANE, 0)->at;
        line[blockIdx.y * PLANE + at % PLANE] = totals[at % PLANE * PITCH + at / PLANE];
    }
}

#endif
