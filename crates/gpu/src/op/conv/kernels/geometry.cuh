// A convolution's geometry. All of it but the number of images is compiled in, so that indices are found by multiplying.
//
// Every pass reads windows of a source and walks a target: x and y, or for the data gradient dy and dx. There a stride
// splits the target into phases, each of which is a convolution of stride 1 with some of the taps. A place of one phase
// is a coarse place.
//
// Constants: PASS, CHANNELS, FILTERS, GROUPS, CHANNELS_LAST, AXIS_0 to AXIS_2, OFFSET_TYPE (holds any offset).

typedef OFFSET_TYPE Offset;
#define CONSTANT __device__ constexpr

enum { FORWARD_PASS, DATA_PASS, WEIGHT_PASS };
constexpr bool IS_DATA = PASS == DATA_PASS;

struct Axis { int size, window, stride, pad, dilation, output; };
CONSTANT Axis axis(int a) { return a == 0 ? Axis{AXIS_0} : a == 1 ? Axis{AXIS_1} : Axis{AXIS_2}; }

// A length, or a place, along depth, height and width.
struct Triple {
    int at[3];
    CONSTANT int volume() const { return at[0] * at[1] * at[2]; }
};
#define EACH_AXIS(field) Triple{{axis(0).field, axis(1).field, axis(2).field}}

CONSTANT int ceiling(int count, int unit) { return (count + unit - 1) / unit; }
CONSTANT Triple windows() { return EACH_AXIS(window); }
CONSTANT Triple phases() { return IS_DATA ? EACH_AXIS(stride) : Triple{{1, 1, 1}}; }

// A place among several images.
struct Index { int image; Triple place; };

INLINE Index split(u32 flat, Triple lengths) {
    Index index;
#pragma unroll
    for (int a = 2; a >= 0; a--) index.place.at[a] = flat % lengths.at[a], flat /= lengths.at[a];
    index.image = flat;
    return index;
}

// The shape of x or of y.
template <bool IS_INPUT>
struct Tensor {
    static CONSTANT Triple lengths() { return IS_INPUT ? EACH_AXIS(size) : EACH_AXIS(output); }
    static constexpr int DEPTH = IS_INPUT ? CHANNELS : FILTERS, GROUP_DEPTH = DEPTH / GROUPS, PLACES = lengths().volume();
    static constexpr Offset NEXT_IMAGE = Offset(DEPTH) * PLACES;
    static constexpr Offset NEXT_CHANNEL = CHANNELS_LAST ? 1 : PLACES, NEXT_PLACE = CHANNELS_LAST ? DEPTH : 1;

    // Linear in each argument, so that the parts of an address can be found apart.
    static INLINE Offset offset(int image, int channel, Triple place) {
        const Offset flat = (Offset(place.at[0]) * lengths().at[1] + place.at[1]) * lengths().at[2] + place.at[2];
        return image * NEXT_IMAGE + channel * NEXT_CHANNEL + flat * NEXT_PLACE;
    }

    static INLINE bool has(int a, int at) { return u32(at) < u32(lengths().at[a]); }
    static INLINE bool has(Triple place) { return has(0, place.at[0]) && has(1, place.at[1]) && has(2, place.at[2]); }
};

typedef Tensor<!IS_DATA> Source;
typedef Tensor<IS_DATA> Target;

CONSTANT int coarse_length(int a) { return ceiling(Target::lengths().at[a], phases().at[a]); }
CONSTANT Triple coarse() { return {{coarse_length(0), coarse_length(1), coarse_length(2)}}; }

constexpr int TAPS = windows().volume(), PHASES = phases().volume(), GROUP_CHANNELS = CHANNELS / GROUPS;

// The target's place for a coarse place, which may lie past its end.
INLINE Triple target_place(Triple place, int phase) {
    const Triple own = split(phase, phases()).place;
#pragma unroll
    for (int a = 0; a < 3; a++) place.at[a] = place.at[a] * phases().at[a] + own.at[a];
    return place;
}

// `channel` counts within the filter's group.
INLINE Offset weight_offset(int filter, int channel, int tap) {
    return Offset(filter) * GROUP_CHANNELS * TAPS + (CHANNELS_LAST ? tap * GROUP_CHANNELS + channel : channel * TAPS + tap);
}

// The weight that joins a channel of the source to one of the target, each counted within their group.
INLINE Offset joining_weight(int group, int source, int target, int tap) {
    return weight_offset(group * (FILTERS / GROUPS) + (IS_DATA ? source : target), IS_DATA ? target : source, tap);
}
