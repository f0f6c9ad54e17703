// The convolution on the host, in double precision: all of the result if that is quick, else its two ends and a random
// choice.

static const struct {
    long long pass, channels_last, epilogue, images, channels, filters, groups;
    long long size[3], window[3], stride[3], pad[3], dilation[3], output[3];
} conv = {CONV_GEOMETRY};

static long long volume(const long long *lengths) { return lengths[0] * lengths[1] * lengths[2]; }

static size_t place_of(long long outer, long long channel, long long place, long long depth, const long long *lengths) {
    return conv.channels_last ? (outer * volume(lengths) + place) * depth + channel : (outer * depth + channel) * volume(lengths) + place;
}

static size_t sample_count(void) {
    const size_t all = element_count(&operands[2]), affordable = 64 + (size_t)(1e8 * all / (FLOP_COUNT + 100.0 * all));
    return all < affordable ? all : affordable;
}

static struct sample sample_at(size_t sample, void *const *before) {
    const size_t all = element_count(&operands[2]);
    const size_t index = sample_count() == all ? sample : sample < 2 ? sample * (all - 1) : scramble(sample) % all;
    const long long channels = conv.channels / conv.groups, filters = conv.filters / conv.groups, pass = conv.pass;
    const long long *lengths = pass == 0 ? conv.output : pass == 1 ? conv.size : conv.window, *walked = pass == 2 ? conv.output : conv.window;
    const long long depth = pass == 0 ? conv.filters : pass == 1 ? conv.channels : channels, places = volume(lengths);
    const long long outer = index / depth / places, channel = (conv.channels_last ? index : index / places) % depth;
    const long long own = (conv.channels_last ? index / depth : index) % places;
    const long long group = pass == 0 ? channel / filters : pass == 1 ? channel / channels : outer / filters;

    double value = 0;
    for (long long step = 0; step < volume(walked); step++) {
        long long x = 0, y = 0, is_met = 1;
        for (long long a = 0, own_unit = places, step_unit = volume(walked); a < 3; a++) {
            const long long at = own / (own_unit /= lengths[a]) % lengths[a], other = step / (step_unit /= walked[a]) % walked[a];
            const long long reach = (pass == 2 ? at : other) * conv.dilation[a] - conv.pad[a];
            const long long out = pass == 0 ? at : pass == 1 ? (at - reach) / conv.stride[a] : other, in = out * conv.stride[a] + reach;
            is_met &= in >= 0 && in < conv.size[a] && out >= 0 && out < conv.output[a] && (pass != 1 || in == at);
            x = x * conv.size[a] + in, y = y * conv.output[a] + out;
        }
        for (long long term = 0; is_met && term < (pass == 0 ? channels : pass == 1 ? filters : conv.images); term++) {
            const long long image = pass == 2 ? term : outer, in_group = pass == 0 ? term : channel % channels;
            const long long filter = pass == 0 ? channel : pass == 1 ? group * filters + term : outer;
            const size_t at_x = place_of(image, group * channels + in_group, x, conv.channels, conv.size);
            const size_t at_w = place_of(filter, in_group, step, channels, conv.window), at_y = place_of(image, filter, y, conv.filters, conv.output);
            value += get(&operands[0], before[0], pass == 0 ? at_x : at_y) * get(&operands[1], before[1], pass == 2 ? at_x : at_w);
        }
    }
    if (conv.epilogue >= 1) value += get(&operands[OPERAND_COUNT - 1], before[OPERAND_COUNT - 1], channel);
    if (conv.epilogue == 2 && value < 0) value = 0;
    if (conv.epilogue == 3) value *= (1 + tanh(0.7978845608028654 * (value + 0.044715 * value * value * value))) / 2;
    const double error = CONV_ABSOLUTE_ERROR + CONV_RELATIVE_ERROR * fabs(value);
    const struct sample expected = {2, index, value - error, value + error};
    return expected;
}
