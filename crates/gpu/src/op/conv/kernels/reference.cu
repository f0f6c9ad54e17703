// The textbook convolution, which shares no code with the candidates. `sharers` threads add up each result, which is
// written before it is rounded to its type.

struct Geometry {
    i64 pass, channels_last, epilogue, images, channels, filters, groups;
    i64 size[3], window[3], stride[3], pad[3], dilation[3], output[3];
};

// An element of a tensor of `depth` channels.
struct Element { i64 outer, channel; int at[3]; };

INLINE i64 offset_of(const Geometry& g, const Element& element, i64 depth, const i64 (&lengths)[3]) {
    const i64 places = lengths[0] * lengths[1] * lengths[2], place = (element.at[0] * lengths[1] + element.at[1]) * lengths[2] + element.at[2];
    return g.channels_last ? (element.outer * places + place) * depth + element.channel : (element.outer * depth + element.channel) * places + place;
}

INLINE Element element_at(const Geometry& g, i64 offset, i64 depth, const i64 (&lengths)[3]) {
    Element element;
    if (g.channels_last) element.channel = offset % depth, offset /= depth;
    for (int a = 2; a >= 0; a--) element.at[a] = offset % lengths[a], offset /= lengths[a];
    if (!g.channels_last) element.channel = offset % depth, offset /= depth;
    element.outer = offset;
    return element;
}

extern "C" __global__ void __launch_bounds__(256)
conv_reference(const Geometry g, const In* first, const In* second, const In* bias, Sum* reference, u64 results, u32 sharers) {
    __shared__ f64 shares[256];
    const u64 index = (u64(blockIdx.x) * 256 + threadIdx.x) / sharers;
    const i64 group_channels = g.channels / g.groups, group_filters = g.filters / g.groups;
    const Element own = g.pass == 0   ? element_at(g, index, g.filters, g.output)
                        : g.pass == 1 ? element_at(g, index, g.channels, g.size)
                                      : element_at(g, index, group_channels, g.window);
    const i64 group = g.pass == 0 ? own.channel / group_filters : g.pass == 1 ? own.channel / group_channels : own.outer / group_filters;

    // Each term is a place of the window, or of y, and then a channel, a filter or an image.
    const i64 (&walked)[3] = g.pass == 2 ? g.output : g.window;
    const u32 places = index < results ? walked[0] * walked[1] * walked[2] : 0;
    f64 sum = 0;
    for (u32 place = threadIdx.x % sharers; place < places; place += sharers) {
        Element x = {own.outer, group * group_channels}, w = {group * group_filters, 0}, y = {own.outer, group * group_filters};
        bool is_met = true;
        for (u32 a = 3, rest = place; a-- > 0; rest /= u32(walked[a])) {
            const int at = rest % u32(walked[a]), stride = g.stride[a];
            w.at[a] = g.pass == 2 ? own.at[a] : at;
            const int reach = w.at[a] * g.dilation[a] - g.pad[a];
            y.at[a] = g.pass == 0 ? own.at[a] : g.pass == 1 ? (own.at[a] - reach) / stride : at;
            x.at[a] = y.at[a] * stride + reach;
            is_met &= x.at[a] >= 0 && x.at[a] < g.size[a] && y.at[a] >= 0 && y.at[a] < g.output[a] && (g.pass != 1 || x.at[a] == own.at[a]);
        }
        if (!is_met) continue;
        auto x_at = [&](i64 image, i64 channel) { return offset_of(g, {image, channel, {x.at[0], x.at[1], x.at[2]}}, g.channels, g.size); };
        auto w_at = [&](i64 filter, i64 channel) { return offset_of(g, {filter, channel, {w.at[0], w.at[1], w.at[2]}}, group_channels, g.window); };
        auto y_at = [&](i64 image, i64 filter) { return offset_of(g, {image, filter, {y.at[0], y.at[1], y.at[2]}}, g.filters, g.output); };
        auto first_at = [&](i64 term) { return g.pass == 0 ? x_at(x.outer, x.channel + term) : g.pass == 1 ? y_at(y.outer, y.channel + term) : y_at(term, own.outer); };
        auto second_at = [&](i64 term) {
            return g.pass == 0 ? w_at(own.channel, term) : g.pass == 1 ? w_at(w.outer + term, own.channel % group_channels) : x_at(term, x.channel + own.channel);
        };
        const In *one = first + first_at(0), *other = second + second_at(0);
        const i64 next_one = first_at(1) - first_at(0), next_other = second_at(1) - second_at(0);
        const i64 terms = g.pass == 0 ? group_channels : g.pass == 1 ? group_filters : g.images;
        for (i64 term = 0; term < terms; term++) sum += f64(widen(one[term * next_one])) * widen(other[term * next_other]);
    }

    shares[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x % sharers > 0 || index >= results) return;
    for (u32 other = 1; other < sharers; other++) sum += shares[threadIdx.x + other];
    if (g.epilogue >= 1) sum += widen(bias[own.channel]);
    if (g.epilogue == 2 && sum < 0) sum = 0;
    if (g.epilogue == 3) sum *= (1 + tanh(0.7978845608028654 * (sum + 0.044715 * sum * sum * sum))) / 2;
    reference[index] = Sum(sum);
}
