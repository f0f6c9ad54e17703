// ---- The reducer: the Euclidean norm ----
//
// Blue's method: terms whose squares would overflow or underflow are scaled, and summed apart from the others.

typedef struct {
    real tiny, usual, huge, padding;
} state_t;

INLINE state_t one_term(real term, index_t position) {
    const bool is_tiny = fabs(term) < 1 / NORM_LIMIT, is_huge = fabs(term) > NORM_LIMIT;
    const real scaled = term * (is_tiny ? NORM_SCALE : is_huge ? 1 / NORM_SCALE : 1), square = scaled * scaled;
    const state_t state = {is_tiny ? square : 0, is_tiny || is_huge ? 0 : square, is_huge ? square : 0, 0};
    return state;
}

INLINE state_t no_terms(void) { return one_term(0, 0); }

INLINE state_t merged(state_t x, state_t y) {
    const state_t state = {x.tiny + y.tiny, x.usual + y.usual, x.huge + y.huge, 0};
    return state;
}

INLINE real outcome(state_t state) {
    // `hypot` would let an infinity hide a NaN.
    if (state.usual != state.usual) return state.usual;
    return hypot(hypot(sqrt(state.huge) * NORM_SCALE, sqrt(state.usual)), sqrt(state.tiny) * (1 / NORM_SCALE));
}
