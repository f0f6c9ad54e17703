//! The family of `packed.cu`.

use kernsmith_core::Param;

use super::{MHZ, Task};
use crate::op::design::{AnyKernel, Design, Kernel, combinations};
use crate::runtime::cuda::headers::ASYNC_COPY;
use crate::runtime::cuda::sizing::fitting_blocks;
use crate::runtime::{Address, Arg, Grid, Launch, Plan};

pub(super) const DESIGN: Design<Task> = Design { name: "packed", version: 1, params, shortlist, apply };

const PARAMS: [(&str, &[usize]); 5] = [
    ("bm", &[16, 32, 64]),
    ("warps_k", &[4, 8, 16]),
    ("stages", &[1, 2, 3, 4]),
    ("resident", &[1, 2, 3, 4, 8]),
    ("early", &[0, 4096]),
];
const MAX_ROWS: usize = 8;

fn params(_: &Task) -> Vec<Param> {
    PARAMS.map(|(name, values)| Param::sizes(name, values.iter().copied())).into()
}

fn shortlist(_: &Task) -> Vec<Vec<usize>> {
    combinations(&PARAMS.map(|(_, values)| values))
}

struct Packed {
    task: Task,
    bm: usize,
    rows: usize,
    warps: usize,
    stages: usize,
    resident: usize,
    early: usize,
}

fn apply(task: &Task, values: &[usize]) -> Option<AnyKernel> {
    let (&[bm, warps, stages, resident, early], [m, n, k]) = (values, task.product.sizes) else { return None };
    // Tiles and parts are whole, and offsets among the weights have 32 bits.
    let is_whole = n.is_multiple_of(bm) && k.is_multiple_of(128) && n / 8 * k < 1 << 31;
    if task.product.bits()[1] != 4 || m > MAX_ROWS || !is_whole {
        return None;
    }
    let kernel = Packed { task: task.clone(), bm, rows: m.next_power_of_two(), warps, stages, resident, early };
    let registers = stages * bm / 8 * (4 + 128usize.div_ceil(task.product.packing()[0])) + bm / 4 + 30;
    let fits = registers <= 2048 / (warps * resident) && fitting_blocks(kernel.shared_bytes(), &task.spec) >= resident;
    fits.then(|| Box::new(kernel) as _)
}

impl Packed {
    /// The size of `Shared`.
    fn shared_bytes(&self) -> usize {
        self.warps * self.rows * (272 * self.stages + 4 * (self.bm + 4))
    }

    fn blocks(&self) -> usize {
        self.task.product.sizes[1] / self.bm
    }
}

impl Kernel for Packed {
    fn time_us(&self) -> f64 {
        let ([m, _, k], sms) = (self.task.product.sizes, self.task.spec.multiprocessors);
        let (tiles, turns) = (self.blocks().div_ceil(sms), k.div_ceil(128 * self.warps));
        let (together, rounds) = (tiles.min(self.resident), tiles.div_ceil(self.resident));
        // In cycles. Few warps hide few stalls.
        let unpacking =
            (3 * tiles * self.bm * turns * self.warps) as f64 * (1.0 + 4.0 / (together * self.warps) as f64);
        let loading_a = (tiles * m * k / 12) as f64;
        let waiting = (1000 * rounds * turns.div_ceil(self.stages)) as f64;
        2.0 + (unpacking.max(loading_a) + 0.4 * waiting) / MHZ - 1e-5 * self.early as f64
    }

    fn plan(&self) -> Plan {
        #[rustfmt::skip]
        let source = self.task.product.unit("product").define_all(&[
            ("BN", self.rows), ("SIXTEENS", self.bm / 16), ("WARPS", self.warps), ("STAGES", self.stages), ("RESIDENT", self.resident),
            ("EARLY", self.early),
        ]);
        let mut source = source
            .include(ASYNC_COPY)
            .include(include_str!("kernels/unpack.cuh"))
            .include(include_str!("kernels/packed.cu"));
        source.shared_bytes = self.shared_bytes();
        let [a, b] = [0, 1].map(|index| Arg::Pointer(Address::Operand(index)));
        let (grid, args) =
            (Grid::linear(self.blocks(), 32 * self.warps), vec![self.task.product.call(Address::Null), a, b]);
        Plan { launches: vec![Launch::new("product", grid.overlapping(), args)], ..Plan::of(source) }
    }
}
