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
// own. If the slices form a cluster, the block's other threads must call sync_cluster twice.
template <int ROWS, int COLUMNS, int PLANES, int FINISHERS>
INLINE void finish_staged_tile(const Call& call, const Sum* staged, const Place& place) {
    constexpr int QUADS_IN_ROW = COLUMNS / 4;
    const bool in_cluster = slices_form_cluster(call);
    const int quads = places_before(call.m, place.row, ROWS) * QUADS_IN_ROW;
    const int columns = places_before(call.n, place.column, COLUMNS);
    // Each block of a cluster finishes an equal share of the tile.
    const int share = in_cluster ? (quads + call.slices - 1) / call.slices : quads;
    const int first = in_cluster ? place.slice * share : 0, end = min(quads, first + share);

    if (in_cluster) sync_cluster();
#pragma unroll 2
    for (int index = first + threadIdx.x; index < end; index += FINISHERS) {
        const int row = index / QUADS_IN_ROW, column = index % QUADS_IN_ROW * 4;
        if (column >= columns) continue;
        Quad sums = {};
#pragma unroll
        for (int plane = 0; plane < PLANES; plane++) {
            const Quad* quad = reinterpret_cast<const Quad*>(staged + (plane * ROWS + row) * STAGED_PITCH + column);
            if (!in_cluster) {
                add(sums, *quad);
                continue;
            }
            for (u32 rank = 0; rank < call.slices; rank += 4) {
                Quad parts[4] = {};
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    if (rank + i < call.slices) parts[i] = *in_block(quad, rank + i);
                }
#pragma unroll
                for (int i = 0; i < 4; i++) add(sums, parts[i]);
            }
        }
        if (call.partials) {
            *partial_quad(call, place.slice, place.batch, place.row + row, place.column + column) = sums;
        } else {
            store_quad(call, place.batch, place.row + row, place.column + column, sums);
        }
    }
    // No block may leave while another still reads its shared memory.
    if (in_cluster) sync_cluster();
}
