// Finishing a tile whose sums lie in shared memory, possibly as several partial sums. They are always added in the
// same order, so the bits repeat.
//
// Constants: STAGED_PITCH (elements from one staged row to the next), CLUSTER_SLICES (the slices of K whose blocks form
// a cluster; 1 if there is none).

// Copies to the same address `to` in another block, and counts the bytes on that block's barrier.
INLINE void send_to_block(u32 rank, u32 to, u32 from, u32 bytes, u32 barrier) {
    asm volatile("{\n .reg .b32 to, barrier;\n"
                 " mapa.shared::cluster.u32 to, %1, %0;\n mapa.shared::cluster.u32 barrier, %4, %0;\n"
                 " cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [to], [%2], %3, [barrier];\n}"
                 ::"r"(rank), "r"(to), "r"(from), "r"(bytes), "r"(barrier) : "memory");
}

// Where a staged tile belongs in C.
struct Place { u32 batch, slice; i64 row, column; };

// `staged` holds PLANES partial sums of ROWS x COLUMNS. Threads 0 to FINISHERS - 1 call this after a barrier of their
// own. In a cluster, which holds the slices of TILES tiles in turns, the block's other threads call meet_cluster twice.
template <int ROWS, int COLUMNS, int PLANES, int FINISHERS, int TILES = 1>
INLINE void finish_staged_tile(const Call& call, Sum* staged, const Place& place) {
    constexpr u32 QUADS_IN_ROW = COLUMNS / 4;
    const int rows = max(0, places_before(call.m, place.row, ROWS)), columns = places_before(call.n, place.column, COLUMNS);
    auto quad_at = [](Sum* tile, u32 index) {
        return reinterpret_cast<Quad*>(tile + index / QUADS_IN_ROW * STAGED_PITCH) + index % QUADS_IN_ROW;
    };
    auto sum_of_planes = [&](u32 index) {
        Quad sums = *quad_at(staged, index);
#pragma unroll
        for (int plane = 1; plane < PLANES; plane++) add(sums, *quad_at(staged + plane * ROWS * STAGED_PITCH, index));
        return sums;
    };
    auto store = [&](u32 index, const Quad& sums) {
        const int row = index / QUADS_IN_ROW, column = index % QUADS_IN_ROW * 4;
        if (column >= columns) return;
        if (CLUSTER_SLICES == 1 && call.partials) {
            *partial_quad(call, place.slice, place.batch, place.row + row, place.column + column) = sums;
        } else {
            store_quad(call, place.batch, place.row + row, place.column + column, sums);
        }
    };

    if constexpr (CLUSTER_SLICES == 1) {
#pragma unroll 4
        for (u32 index = threadIdx.x; index < rows * QUADS_IN_ROW; index += FINISHERS) store(index, sum_of_planes(index));
    } else {
        // Each block finishes an equal share of the rows. The others send their parts of it to its inbox, which follows
        // the staged tile: the copy engine does that much faster than threads can read another block's memory.
        constexpr int SLOT = (ROWS + CLUSTER_SLICES - 1) / CLUSTER_SLICES * STAGED_PITCH, ROW_BYTES = STAGED_PITCH * sizeof(Sum);
        Sum* const inbox = staged + PLANES * ROWS * STAGED_PITCH;
        const u32 delivered = shared_address(inbox + (CLUSTER_SLICES - 1) * SLOT), own = place.slice;
        const int share = (rows + CLUSTER_SLICES - 1) / CLUSTER_SLICES;
        auto rows_of = [&](u32 slice) { return max(0, min(share, rows - int(slice) * share)); };

        if (PLANES > 1) {
            for (u32 index = threadIdx.x; index < rows * QUADS_IN_ROW; index += FINISHERS) *quad_at(staged, index) = sum_of_planes(index);
        }
        if (threadIdx.x == 0) {
            init_barrier(delivered, 1);
            publish_barriers();
            arrive_expecting(delivered, (CLUSTER_SLICES - 1) * rows_of(own) * ROW_BYTES);
        }
        publish_to_copy_engine();
        asm volatile("bar.sync 1, %0;" ::"n"(FINISHERS) : "memory");
        meet_cluster();
        if (threadIdx.x == 0) {
#pragma unroll
            for (int slot = 0; slot < CLUSTER_SLICES - 1; slot++) {
                const u32 other = (own + 1 + slot) % CLUSTER_SLICES;
                if (rows_of(other) == 0) continue;
                send_to_block(other * TILES + blockIdx.x % TILES, shared_address(inbox + slot * SLOT),
                              shared_address(staged + other * share * STAGED_PITCH), rows_of(other) * ROW_BYTES, delivered);
            }
        }
        wait_for_phase(delivered, 0);

        // No block may leave before what it sent has arrived.
        arrive_in_cluster();
        const u32 first = own * share * QUADS_IN_ROW;
#pragma unroll 2
        for (u32 index = threadIdx.x; index < rows_of(own) * QUADS_IN_ROW; index += FINISHERS) {
            Quad sums = *quad_at(staged, first + index);
#pragma unroll
            for (int slot = 0; slot < CLUSTER_SLICES - 1; slot++) add(sums, *quad_at(inbox + slot * SLOT, index));
            store(first + index, sums);
        }
        wait_for_cluster();
    }
}
