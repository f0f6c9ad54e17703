// How results over parts of the keys are merged: always in the same order, so the bits repeat.
//
// Constants: SLICES (the blocks that share a row's keys).

// NVRTC 12.0 has no stores that a barrier counts. There the whole cluster meets instead, which takes longer.
#define COUNTS_STORES (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ > 1200)

// Four columns of one row, over some of its keys. They are numbered row by row.
struct alignas(16) Partial {
    f32 sums[4], top, total;

    static constexpr int IN_ROW = WIDTH / 4;

    template <int COUNT>
    static INLINE Partial merge(const Call& call, const Partial (&parts)[COUNT]) {
        Partial all = {{}, parts[0].top, 0};
#pragma unroll
        for (int i = 1; i < COUNT; i++) all.top = fmaxf(all.top, parts[i].top);
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const f32 share = weight(call, parts[i].top, finite_top(all.top));
            all.total += share * parts[i].total;
#pragma unroll
            for (int j = 0; j < 4; j++) all.sums[j] += share * parts[i].sums[j];
        }
        return all;
    }

    INLINE void store(const Call& call, const Rows& rows, u32 number) const {
        const f32 factor = inverse_of_total(total);
        *reinterpret_cast<Vector<u32, 2>*>(rows.of(call.out, number / IN_ROW) + number % IN_ROW * 4) =
            {{pack(sums[0] * factor, sums[1] * factor), pack(sums[2] * factor, sums[3] * factor)}};
        if (number % IN_ROW == 0) store_lse(call, rows, number / IN_ROW, top, total);
    }

    static constexpr int SENT_BYTES = 24;

    // To the same address `to` in another block of the cluster, whose barrier counts the bytes.
    INLINE void send(u32 rank, u32 to, u32 barrier) const {
        asm volatile("{\n .reg .b32 to, barrier;\n"
                     " mapa.shared::cluster.u32 to, %1, %0;\n mapa.shared::cluster.u32 barrier, %2, %0;\n"
#if COUNTS_STORES
                     " st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%3, %4, %5, %6}, [barrier];\n"
                     " st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [to + 16], {%7, %8}, [barrier];\n}"
#else
                     " st.shared::cluster.v4.f32 [to], {%3, %4, %5, %6};\n st.shared::cluster.v2.f32 [to + 16], {%7, %8};\n}"
#endif
                     ::"r"(rank), "r"(to), "r"(barrier), "f"(sums[0]), "f"(sums[1]), "f"(sums[2]), "f"(sums[3]), "f"(top), "f"(total)
                     : "memory");
    }
};

// Where the slices of a partial lie in scratch memory, side by side.
INLINE u64 place_in_scratch(const Call& call, const Rows& rows, u32 number) {
    const u64 row = (u64(rows.batch) * call.heads + rows.key_head * GROUP) * call.queries + rows.first;
    return (row * Partial::IN_ROW + number) * SLICES;
}
