// The factors of mma.sync, for 16 x 16 pieces of a tile. It comes after `warp_mma.cuh`.

template <typename Source>
INLINE void load_left(u32 (&a)[4], const In* tile, int x, int k) {
    const int lane = threadIdx.x % 32;
    load_blocks<Source>(a[0], a[1], a[2], a[3], tile + Source::offset(x, k), lane / 8 % 2 * 8, lane / 16 * 8, lane);
}

template <typename Source>
INLINE void load_right(u32 (&b)[2][2], const In* tile, int x, int k) {
    const int lane = threadIdx.x % 32;
    load_blocks<Source>(b[0][0], b[0][1], b[1][0], b[1][1], tile + Source::offset(x, k), lane / 16 * 8, lane / 8 % 2 * 8, lane);
}

// Two neighbouring pieces of sums are already laid out as a left factor is.
INLINE void round_to_left(u32 (&a)[4], const f32 (&first)[4], const f32 (&second)[4]) {
    a[0] = pack(first[0], first[1]), a[1] = pack(first[2], first[3]);
    a[2] = pack(second[0], second[1]), a[3] = pack(second[2], second[3]);
}
