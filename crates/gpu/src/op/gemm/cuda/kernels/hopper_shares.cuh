// Takes the place of hopper_results.cuh and staged_tile.cuh where a cluster holds the slices of a tile. Each block finishes
// a share of the columns. A warp sends its sums, in the order of its registers, to the same warp of the block that
// finishes them, so that one warp's sums travel while another's are written or added.
//
// Constants: CONSUMERS (warpgroups that multiply), CLUSTER_SLICES.

enum { STORE_STAGED, STORE_BOXES };
static_assert(STORE == STORE_STAGED && !SWAPPED && !SHIFTED && CLUSTER_SLICES > 1, "rows lie as they do in C");

// A strip is eight columns of a warp's rows. Its padding spares the readers bank conflicts.
constexpr int BANDS = BM / CONSUMERS / 64, STRIPS = BN / 8, STRIP_BYTES = 512 * BANDS + 32;
constexpr int SHARE = (STRIPS + CLUSTER_SLICES - 1) / CLUSTER_SLICES;

// A warp's buffer has its own strips, a slot for the share that each other slice sends, and their barrier.
constexpr int INBOX_AT = STRIPS * STRIP_BYTES, SLOT_BYTES = SHARE * STRIP_BYTES;
constexpr int DELIVERED_AT = INBOX_AT + (CLUSTER_SLICES - 1) * SLOT_BYTES, WARP_BUFFER_BYTES = DELIVERED_AT + 16;

INLINE int strips_of(int slice) { return max(0, min(SHARE, STRIPS - slice * SHARE)); }

// Copies to `to` in another block, and counts the bytes on that block's barrier.
INLINE void send_share(u32 rank, u32 to, u32 from, u32 bytes, u32 barrier) {
    asm volatile("{\n .reg .b32 to, barrier;\n"
                 " mapa.shared::cluster.u32 to, %1, %0;\n mapa.shared::cluster.u32 barrier, %4, %0;\n"
                 " cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [to], [%2], %3, [barrier];\n}"
                 ::"r"(rank), "r"(to), "r"(from), "r"(bytes), "r"(barrier) : "memory");
}

INLINE void stage_sums(Sum* staged, const Sums (&sums)[BANDS], int warp, int lane) {
    constexpr int TILES = PAIR_M * PAIR_N;
    u8* const buffer = reinterpret_cast<u8*>(staged) + warp * WARP_BUFFER_BYTES;
    const u32 address = shared_address(buffer);
    const int own = blockIdx.x / TILES % CLUSTER_SLICES;
    auto write_strips = [&](bool are_own) {
        u8* const place = buffer + lane / 4 * 64 + lane % 2 * 32 + lane % 4 / 2 * 16;
#pragma unroll
        for (int i = 0; i < BANDS * STRIPS; i++) {
            const int strip = i / BANDS, band = i % BANDS;
            const f32* const four = sums[band] + 4 * strip;
            Quad* const to = reinterpret_cast<Quad*>(place + strip * STRIP_BYTES + 512 * band);
            if ((strip / SHARE == own) == are_own) *to = {{four[0], four[1], four[2], four[3]}};
        }
    };

    if (lane == 0) {
        init_barrier(address + DELIVERED_AT, 1);
        publish_barriers();
        arrive_expecting(address + DELIVERED_AT, (CLUSTER_SLICES - 1) * strips_of(own) * STRIP_BYTES);
    }
    __syncwarp();
    arrive_in_cluster();
    write_strips(false);
    publish_to_copy_engine();
    __syncwarp();
    wait_for_cluster();
#pragma unroll
    for (int slot = 0; slot < CLUSTER_SLICES - 1; slot++) {
        const int other = (own + 1 + slot) % CLUSTER_SLICES;
        if (strips_of(other) == 0 || !is_elected()) continue;
        send_share(other * TILES + blockIdx.x % TILES, address + INBOX_AT + slot * SLOT_BYTES, address + other * SLOT_BYTES,
                   strips_of(other) * STRIP_BYTES, address + DELIVERED_AT);
    }
    write_strips(true);
}

struct Place { u32 batch, slice; i64 row, column; };

// Eight lanes take four strips of two rows, and add the slices in a fixed order.
template <int, int, int, int, int>
INLINE void finish_staged_tile(const Call& call, Sum* staged, const Place& place) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const u8* const buffer = reinterpret_cast<u8*>(staged) + warp * WARP_BUFFER_BYTES;
    wait_for_phase(shared_address(buffer) + DELIVERED_AT, 0);
    // No block may leave before what it sent has arrived.
    arrive_in_cluster();
#pragma unroll
    for (int first = 0; first < SHARE; first += 4) {
        const int strip = first + lane % 8 / 2;
        const i64 column = place.column + 8 * (place.slice * SHARE + strip) + lane % 2 * 4;
        if (strip >= strips_of(place.slice) || column >= call.n) continue;
#pragma unroll
        for (int part = 0; part < 2 * BANDS; part++) {
            const int band = part / 2, upper = part % 2 * 4 + lane / 8;
            const u8* const from = buffer + strip * STRIP_BYTES + 512 * band + 64 * upper + lane % 2 * 16;
            auto read = [&](int at, int side) { return *reinterpret_cast<const Quad*>(from + at + 32 * side); };
            Quad left = read(place.slice * SLOT_BYTES, 0), right = read(place.slice * SLOT_BYTES, 1);
#pragma unroll
            for (int at = INBOX_AT; at < DELIVERED_AT; at += SLOT_BYTES) add(left, read(at, 0)), add(right, read(at, 1));
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const i64 row = place.row + (warp / 4 * BANDS + band) * 64 + warp % 4 * 16 + 8 * half + upper;
                const Quad sums = {{left.at[2 * half], left.at[2 * half + 1], right.at[2 * half], right.at[2 * half + 1]}};
                if (row < call.m) store_quad(call, place.batch, row, column, sums);
            }
        }
    }
    wait_for_cluster();
}

// The kernel names it, though no staged tile gets there.
struct WarpResults {
    const Call& call;
    u8* buffer;
    int batch, row, column, warp, lane;

    INLINE void store(Sums (&)[BANDS], const TensorMap&) const {}
};
