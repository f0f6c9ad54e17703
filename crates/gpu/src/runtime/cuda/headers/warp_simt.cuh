// A warp's WM x WN sums on CUDA cores. Its lanes form a 4 x 8 grid, and each holds (WM / 4) x (WN / 8) sums.

// The COUNT rows or columns that a lane holds, among LANES lanes.
template <typename Operand, int COUNT, int LANES>
struct Strip {
    // Shared memory is read in vectors along its contiguous direction: along K, or over RUN neighbours.
    static constexpr int RUN = Operand::ALONG_K ? 1 : COUNT % 4 == 0 ? 4 : COUNT % 2 == 0 ? 2 : 1;
    Sum at[4][COUNT];

    static INLINE int place(int lane, int i) { return (i / RUN * LANES + lane) * RUN + i % RUN; }

    INLINE void load(const In* from, int lane) {
        if constexpr (Operand::ALONG_K) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                const auto run = *reinterpret_cast<const Vector<In, 4>*>(from + Operand::offset(place(lane, i), 0));
#pragma unroll
                for (int k = 0; k < 4; k++) at[k][i] = widen(run.at[k]);
            }
        } else {
#pragma unroll
            for (int k = 0; k < 4; k++) {
#pragma unroll
                for (int i = 0; i < COUNT; i += RUN) {
                    const auto run = *reinterpret_cast<const Vector<In, RUN>*>(from + Operand::offset(place(lane, i), k));
#pragma unroll
                    for (int j = 0; j < RUN; j++) at[k][i + j] = widen(run.at[j]);
                }
            }
        }
    }
};

struct WarpTile {
    static constexpr int DEPTH = 4, ROWS = WM / 4, COLUMNS = WN / 8;
    typedef Strip<PanelA, ROWS, 4> StripA;
    typedef Strip<PanelB, COLUMNS, 8> StripB;
    struct Fragments { StripA a; StripB b; };

    Sum sums[ROWS][COLUMNS] = {};

    static INLINE void load(Fragments& fragments, const In* a, const In* b, int lane) {
        fragments.a.load(a, lane / 8);
        fragments.b.load(b, lane % 8);
    }

    INLINE void multiply(const Fragments& fragments) {
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
#pragma unroll
            for (int i = 0; i < ROWS; i++) {
#pragma unroll
                for (int j = 0; j < COLUMNS; j++) sums[i][j] += fragments.a.at[k][i] * fragments.b.at[k][j];
            }
        }
    }

    INLINE void stage(Sum* to, int lane) const {
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) {
                to[StripA::place(lane / 8, i) * STAGED_PITCH + StripB::place(lane % 8, j)] = sums[i][j];
            }
        }
    }
};
