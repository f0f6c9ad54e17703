//! The cost model that all families share. Its constants are an H100's; elsewhere it still ranks configurations well
//! enough to start a search.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Estimate, Gemm};

use super::Schedule;

const CYCLES_PER_US: f64 = 1700.0;
/// Device memory's bandwidth, in bytes a microsecond, for each multiprocessor that the chip has.
const MEMORY_RATE_PER_SM: f64 = 23_000.0;
/// The bytes that a multiprocessor can take from the L2 in a cycle.
const L2_BYTES_PER_CYCLE: f64 = 52.0;
/// From asking device memory to having the answer, under load.
const LATENCY_US: f64 = 0.9;
const LAUNCH_US: f64 = 1.2;
const CLUSTER_SUM_US: f64 = 0.8;

/// What one block does for one tile.
pub struct TileWork {
    /// Rows and columns of the kernel's tile, and the depth of a step.
    pub shape: [usize; 3],
    /// The cycles for which one step keeps its multiprocessor's busiest unit busy.
    pub step_cycles: f64,
    /// The bytes that one step loads.
    pub step_bytes: f64,
    /// Steps whose loads are in flight at once.
    pub steps_in_flight: f64,
    /// The cycles from one tile's last step to the next one's first, which only another resident block can fill.
    pub turnaround_cycles: f64,
    /// Blocks that share a multiprocessor.
    pub resident: usize,
    /// Tiles that one unit of the schedule stands for.
    pub pair: usize,
}

pub fn estimate(gemm: &Gemm, spec: &CudaSpec, schedule: &Schedule, tile: &TileWork) -> Estimate {
    let [rows, columns, depth] = tile.shape;
    let tiles = (schedule.tiles[0] * schedule.tiles[1] * gemm.batch * tile.pair) as f64;
    let blocks = (tiles * schedule.slices as f64).max(1.0);
    let steps = gemm.k.div_ceil(depth).div_ceil(schedule.slices) as f64;
    // A cluster must lie within one group of multiprocessors, which leaves some of them over.
    let sms = spec.multiprocessors as f64 * if schedule.cluster > 2 && tile.resident == 1 { 0.9 } else { 1.0 };
    let per_sm = (blocks / sms).ceil();
    let together = per_sm.min(tile.resident as f64);

    let step_cycles = tile.step_cycles.max(tile.step_bytes / L2_BYTES_PER_CYCLE);
    let rounds = (per_sm / together).ceil();
    let busy_us = (per_sm * steps * step_cycles + rounds * tile.turnaround_cycles / together.sqrt()) / CYCLES_PER_US;
    let waiting_us = rounds * (steps / tile.steps_in_flight).max(1.0) * LATENCY_US;
    let memory_rate = MEMORY_RATE_PER_SM * spec.multiprocessors as f64;
    let memory_us = gemm.bytes() / memory_rate;
    // The three overlap, but not perfectly.
    let main_us = [busy_us, waiting_us, memory_us].map(|time| time.powi(4)).iter().sum::<f64>().sqrt().sqrt();

    let [packed_a, packed_b, partials] = schedule.scratch(gemm).map(|bytes| bytes as f64);
    let helper_us = |bytes: f64| if bytes > 0.0 { LAUNCH_US + 2.0 * bytes / memory_rate } else { 0.0 };
    let cluster_us = if schedule.slices > 1 && !schedule.has_partials() { CLUSTER_SUM_US } else { 0.0 };
    let padded_flops = 2.0 * blocks * steps * (rows * columns * depth) as f64;
    Estimate {
        time_us: LAUNCH_US + main_us + cluster_us + helper_us(packed_a + packed_b) + helper_us(partials),
        padding: (padded_flops / gemm.flops().max(1.0)).max(1.0),
        waves: blocks / (sms * tile.resident as f64),
        bytes_moved: blocks * steps * tile.step_bytes
            + tiles * (rows * columns * gemm.out.bytes()) as f64
            + 2.0 * (packed_a + packed_b + partials),
    }
}
