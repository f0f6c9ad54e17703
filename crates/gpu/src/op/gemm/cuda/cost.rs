//! The cost model that all families share. Its constants, and the families' own, were fitted to times on an H100;
//! elsewhere they only rank the configurations that start a search.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Estimate, Gemm};

use super::schedule::Schedule;
use crate::runtime::cuda::sizing::{fitting_blocks, usable_multiprocessors};

/// The clock that is left when the tensor cores draw all the power allowed.
const CYCLES_PER_US: f64 = 1530.0;
/// Device memory's bandwidth, in bytes a microsecond, for each multiprocessor that the chip has.
const MEMORY_RATE_PER_SM: f64 = 23_700.0;
/// The bytes that a multiprocessor can take from the L2 in a cycle.
const L2_BYTES_PER_CYCLE: f64 = 58.0;
/// The bytes that the whole L2 gives in a microsecond, for each multiprocessor, from lines that start within a sector.
const STRADDLING_RATE_PER_SM: f64 = 22_700.0;
/// From asking device memory to having the answer, under load.
const LATENCY_US: f64 = 0.95;
const LAUNCH_US: f64 = 1.6;
const CLUSTER_SUM_US: f64 = 0.8;

/// What one block does for one tile.
pub struct TileWork {
    /// Rows and columns of the kernel's tile, and the depth of a step.
    pub shape: [usize; 3],
    /// The cycles for which one step keeps its multiprocessor's busiest unit busy.
    pub step_cycles: f64,
    /// The bytes that one step loads.
    pub step_bytes: f64,
    /// Those that it takes from the L2 in lines that start within a sector.
    pub straddling_bytes: f64,
    /// The bytes in a piece of a line of A and of B, as one copy moves it.
    pub line_bytes: [f64; 2],
    /// Steps whose loads are in flight at once.
    pub steps_in_flight: f64,
    /// The cycles that it takes to store a tile.
    pub turnaround_cycles: f64,
    /// Whether the next tile is multiplied meanwhile.
    pub hides_turnaround: bool,
    /// Blocks that share a multiprocessor.
    pub resident: usize,
    pub shared_bytes: usize,
}

pub fn estimate(gemm: &Gemm, spec: &CudaSpec, schedule: &Schedule, tile: &TileWork) -> Estimate {
    let [rows, columns, depth] = tile.shape;
    let tiles = (schedule.tiles[0] * schedule.tiles[1] * gemm.batch * schedule.pair) as f64;
    let blocks = (tiles * schedule.slices as f64).max(1.0);
    let steps = gemm.k.div_ceil(depth).div_ceil(schedule.slices) as f64;
    let sms = usable_multiprocessors(spec, schedule.cluster(), tile.resident);
    // Blocks that do not all fit at once leave a second round of their own.
    let fitting = sms * tile.resident as f64;
    let per_sm = match schedule.cluster() {
        3.. if blocks > fitting => (blocks / fitting).ceil() * tile.resident as f64,
        _ => (blocks / sms).ceil(),
    };
    let together = per_sm.min(tile.resident as f64);

    let step_cycles = tile.step_cycles.max(tile.step_bytes / L2_BYTES_PER_CYCLE);
    let rounds = (per_sm / together).ceil();
    // Large clusters of small blocks crowd onto some multiprocessors and leave others idle.
    let crowding: f64 = if schedule.cluster() > 2 && tile.resident > 1 { 1.15 } else { 1.0 };
    let hidden = if tile.hides_turnaround { tile.turnaround_cycles.min(steps * step_cycles) } else { 0.0 };
    let turnarounds = rounds * tile.turnaround_cycles - (rounds - 1.0) * hidden;
    let busy_us = (per_sm * steps * step_cycles * crowding + turnarounds) / CYCLES_PER_US;
    let waiting_us = rounds * (steps / tile.steps_in_flight).max(1.0) * LATENCY_US;
    let memory_rate = MEMORY_RATE_PER_SM * spec.multiprocessors as f64;
    let straddling_us = blocks * steps * tile.straddling_bytes / (STRADDLING_RATE_PER_SM * spec.multiprocessors as f64);
    let memory_us = (gemm.bytes() / memory_rate * crowding.sqrt()).max(straddling_us);
    // The three overlap, but not perfectly.
    let main_us = [busy_us, waiting_us, memory_us].map(|time| time.powi(4)).iter().sum::<f64>().sqrt().sqrt();

    let [packed_a, packed_b, partials] = schedule.scratch(gemm).map(|bytes| bytes as f64);
    let helper_us = |bytes: f64| if bytes > 0.0 { LAUNCH_US + 1.5 * bytes / memory_rate } else { 0.0 };
    let cluster_us = if schedule.in_cluster { CLUSTER_SUM_US } else { 0.0 };
    let padded_flops = 2.0 * blocks * steps * (rows * columns * depth) as f64;
    let (packing_us, adding_us) = (helper_us(packed_a + packed_b), helper_us(partials));
    let time_us = LAUNCH_US + main_us + cluster_us + packing_us + adding_us;
    let [m, n] = if schedule.swapped { [gemm.n, gemm.m] } else { [gemm.m, gemm.n] }.map(|size| size.max(1) as f64);
    let terms = [
        tile.resident as f64,
        blocks / spec.multiprocessors as f64,
        per_sm * spec.multiprocessors as f64 / blocks,
        // Room to spare lets the next kernel's blocks in early, but also lets them crowd onto some multiprocessors.
        tile.resident as f64 / per_sm,
        steps,
        steps / tile.steps_in_flight,
        tile.step_cycles * L2_BYTES_PER_CYCLE / tile.step_bytes,
        tile.step_bytes * tile.steps_in_flight * together,
        schedule.threads as f64 * together,
        m / rows as f64,
        n / columns as f64,
        (m / rows as f64).ceil() * rows as f64 / m,
        (n / columns as f64).ceil() * columns as f64 / n,
        fitting_blocks(tile.shared_bytes, spec).min(2048 / schedule.threads) as f64 / per_sm,
        busy_us / time_us,
        waiting_us / time_us,
        memory_us / time_us,
        turnarounds / CYCLES_PER_US / time_us,
        packing_us / time_us,
        adding_us / time_us,
        tile.line_bytes[0],
        tile.line_bytes[1],
    ];
    Estimate {
        padding: (padded_flops / gemm.flops().max(1.0)).max(1.0),
        waves: blocks / fitting,
        bytes_moved: blocks * steps * tile.step_bytes
            + tiles * (rows * columns * gemm.out.bytes()) as f64
            + 2.0 * (packed_a + packed_b + partials),
        ..Estimate::of_time(time_us)
    }
    .with_terms(terms)
}
