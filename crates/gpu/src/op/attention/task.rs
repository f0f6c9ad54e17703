//! What attention's families share: a problem on a GPU, how many blocks fit it, and the time that they take.

use kernsmith_core::device::CudaSpec;
use kernsmith_core::problem::{Attention, Operation};
use kernsmith_core::{Hardware, Param};

use super::call;
use crate::runtime::cuda::headers::{ASYNC_COPY, WARP_MMA};
use crate::runtime::cuda::sizing::fitting_blocks;
use crate::runtime::{Machine, Source};

const MHZ: f64 = 1700.0;
/// The most blocks along a grid's y and z.
const GRID_SIDE: usize = 65_535;

/// The names and values of a family's parameters.
pub type Table = [(&'static str, &'static [usize])];

pub fn params(table: &Table) -> Vec<Param> {
    table.iter().map(|(name, values)| Param::sizes(name, values.iter().copied())).collect()
}

/// Attention on a GPU that has kernels for it.
#[derive(Clone)]
pub struct Task {
    pub problem: Attention,
    pub spec: CudaSpec,
    /// The queries of all the heads that share one of keys.
    pub rows: usize,
    /// A row's length in shared memory and in the tensor cores.
    pub padded: usize,
    /// The least that it moves.
    bytes: f64,
}

/// What a block costs.
pub struct Cost {
    /// The blocks for each head of keys.
    pub blocks: usize,
    pub resident: usize,
    /// The cycles for which it keeps a multiprocessor's busiest unit busy.
    pub busy: f64,
    /// The cycles that it takes alone.
    pub alone: f64,
    /// What it reads from the L2.
    pub bytes: f64,
}

impl Task {
    pub fn new(problem: &Attention, hardware: &Hardware) -> Option<Self> {
        let (&Hardware::Cuda(spec), rows) = (hardware, problem.queries * problem.group()) else { return None };
        let is_countable = problem.batch.max(problem.kv_heads) <= GRID_SIDE && rows <= 1 << 24;
        let task = || Self {
            problem: *problem,
            spec,
            rows,
            padded: problem.width.next_multiple_of(16),
            bytes: problem.bytes(),
        };
        (spec.capability >= 80 && problem.is_within_reach() && is_countable).then(task)
    }

    /// The heads of keys in the batch.
    pub fn heads(&self) -> usize {
        self.problem.batch * self.problem.kv_heads
    }

    /// The share of the scores that is computed.
    pub fn share_seen(&self) -> f64 {
        if self.problem.is_causal { 0.65 } else { 1.0 }
    }

    /// The blocks that a multiprocessor holds, if any. Each of its four schedulers has its own registers.
    pub fn resident(&self, threads: usize, registers: usize, shared_bytes: usize) -> Option<usize> {
        let most_warps = if matches!(self.spec.capability, 80 | 90) { 64 } else { 48 };
        let warps = (4 * (512 / registers.next_multiple_of(8))).min(most_warps);
        let blocks = (32 * warps / threads).min(fitting_blocks(shared_bytes, &self.spec)).min(16);
        (blocks > 0 && registers <= 256 && threads <= 1024).then_some(blocks)
    }

    pub fn time_us(&self, cost: &Cost) -> f64 {
        let blocks = (self.heads() * cost.blocks) as f64;
        let each = (blocks / self.spec.multiprocessors as f64).ceil();
        let together = each.min(cost.resident as f64);
        let busy = cost.busy.max(cost.bytes / 32.0);
        let cycles = (each / together).ceil() * cost.alone;
        let bandwidth = 1.5 * Machine::nvidia(self.spec.multiprocessors, MHZ as usize).bytes_per_us;
        // Whatever bounds it, the others are never hidden wholly.
        let bounds = [cycles / MHZ, each * busy / MHZ, self.bytes / bandwidth];
        1.0 + bounds.iter().map(|time| time.powi(3)).sum::<f64>().cbrt()
    }

    /// A unit that so far has `tiles.cuh` and `softmax.cuh`.
    pub fn unit(&self, kernel: &str, threads: usize) -> Source {
        (call::unit(&self.problem, kernel).define("THREADS", threads).include(ASYNC_COPY))
            .include(include_str!("kernels/tiles.cuh"))
            .include(include_str!("kernels/softmax.cuh"))
    }

    /// The same with mma.sync, for warps that each have a tile of these sizes.
    pub fn mma_unit(&self, kernel: &str, threads: usize, [wm, wn]: [usize; 2]) -> Source {
        let constants = [("MMA_BITS", 16), ("WM", wm), ("WN", wn), ("STAGED_PITCH", self.padded + 4)];
        self.unit(kernel, threads)
            .define_all(&constants)
            .include(WARP_MMA)
            .include(include_str!("kernels/fragments.cuh"))
    }
}
