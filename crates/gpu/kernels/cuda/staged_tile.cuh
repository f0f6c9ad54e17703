// Finishing a tile whose sums lie in shared memory, possibly as several partial sums. They are always added in the
// same order, so the bits repeat.
//
// Constants: STAGED_PITCH (elements from one staged row to the next).

INLINE bool slices_form_cluster(const Call& call) { return call.slices > 1 && !call.partials; }

// The hardware runs a cluster's blocks at the same time, so they can wait for each other.
INLINE void sync_cluster() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
#endif
}

// Keeps a block's shared memory alive until the whole cluster has finished with it. It publishes nothing, so it need
// not wait for the block's stores to C.
INLINE void leave_cluster() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive.relaxed;\n barrier.cluster.wait;" ::: "memory");
#endif
}

// The same shared-memory address in another block of the cluster.
INLINE const Quad* in_block(const Quad* address, u32 rank) {
#if __CUDA_ARCH__ >= 900
    asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(rank));
#endif
    return address;
}

// Where a staged tile belongs in C.
struct Place { u32 batch, slice; i64 row, column; };

// `staged` holds PLANES partial sums of ROWS x COLUMNS. Threads 0 to FINISHERS - 1 call this after a barrier of their
// own. If the slices form a cluster, the block's other threads must call sync_cluster and leave_cluster.
// The cluster holds the slices of TILES tiles, in turns.
template <int ROWS, int COLUMNS, int PLANES, int FINISHERS, int TILES = 1>
INLINE void finish_staged_tile(const Call& call, Sum* staged, const Place& place) {
    constexpr int QUADS_IN_ROW = COLUMNS / 4;
    const int quads = max(0, places_before(call.m, place.row, ROWS)) * QUADS_IN_ROW;
    const int columns = places_before(call.n, place.column, COLUMNS);
    auto quad_at = [&](u32 index, int plane) {
        return reinterpret_cast<Quad*>(staged + (plane * ROWS + index / QUADS_IN_ROW) * STAGED_PITCH) + index % QUADS_IN_ROW;
    };
    auto sum_of_planes = [&](int index) {
        Quad sums = *quad_at(index, 0);
#pragma unroll
        for (int plane = 1; plane < PLANES; plane++) add(sums, *quad_at(index, plane));
        return sums;
    };
    auto store = [&](u32 index, const Quad& sums) {
        const int row = index / QUADS_IN_ROW, column = index % QUADS_IN_ROW * 4;
        if (column >= columns) return;
        if (call.partials) {
            *partial_quad(call, place.slice, place.batch, place.row + row, place.column + column) = sums;
        } else {
            store_quad(call, place.batch, place.row + row, place.column + column, sums);
        }
    };

    if (!slices_form_cluster(call)) {
#pragma unroll 4
        for (int index = threadIdx.x; index < quads; index += FINISHERS) store(index, sum_of_planes(index));
        return;
    }

    // Each block of the cluster finishes an equal share of the tile. Another block's memory is slow to answer, so a
    // thread asks for several quads from several blocks at once.
    if (PLANES > 1) {
        for (int index = threadIdx.x; index < quads; index += FINISHERS) *quad_at(index, 0) = sum_of_planes(index);
    }
    constexpr int SHARE_OF_TWO = ROWS * QUADS_IN_ROW / (2 * FINISHERS);
    constexpr int AT_ONCE = SHARE_OF_TWO >= 8 && sizeof(Sum) == 4 ? 4 : SHARE_OF_TWO >= 2 ? 2 : 1;
    const int share = (quads + call.slices - 1) / call.slices, end = min(quads, int(place.slice + 1) * share);
    sync_cluster();
    for (int first = place.slice * share + threadIdx.x; first < end; first += AT_ONCE * FINISHERS) {
        Quad sums[AT_ONCE] = {};
        for (u32 rank = 0; rank < call.slices; rank += 4) {
            Quad parts[4 * AT_ONCE] = {};
#pragma unroll
            for (int i = 0; i < 4 * AT_ONCE; i++) {
                const int index = first + i / 4 * FINISHERS;
                if (rank + i % 4 < call.slices && index < end) parts[i] = *in_block(quad_at(index, 0), (rank + i % 4) * TILES + blockIdx.x % TILES);
            }
#pragma unroll
            for (int i = 0; i < 4 * AT_ONCE; i++) add(sums[i / 4], parts[i]);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + i * FINISHERS < end) store(first + i * FINISHERS, sums[i]);
        }
    }
    leave_cluster();
}
