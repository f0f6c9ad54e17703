//! The family of `backward.cu`.

use super::call;
use super::task::{Cost, Table, Task, params};
use crate::op::design::{AnyKernel, Design, Kernel, combinations};
use crate::runtime::{Launch, Plan};

pub const DESIGN: Design<Task> = Design {
    name: "attention_gradients",
    version: 1,
    params: |_| params(PARAMS),
    shortlist: |_| combinations(&Vec::from_iter(PARAMS.iter().map(|param| param.1))),
    apply,
};

const PARAMS: &Table = &[
    ("bm", &[16, 32, 48, 64, 80, 96, 112, 128, 160, 224, 256]),
    ("wm", &[16, 32]),
    ("wn", &[16, 32, 48, 64]),
    ("stages", &[1, 2, 3]),
    ("holds", &[0, 1]),
];

struct Backward {
    task: Task,
    bm: usize,
    wm: usize,
    wn: usize,
    stages: usize,
    /// Whether a warp's own rows or keys stay in registers.
    holds: bool,
    resident: usize,
}

fn apply(task: &Task, values: &[usize]) -> Option<AnyKernel> {
    let (&[bm, wm, wn, stages, holds], longest) = (values, task.rows.max(task.problem.keys)) else { return None };
    let is_useful = bm.is_multiple_of(wm) && bm < longest + wm && wn < longest + 16 && (stages - 1) * wn < longest;
    let mut kernel =
        is_useful.then(|| Backward { task: task.clone(), bm, wm, wn, stages, holds: holds == 1, resident: 0 })?;
    let registers = wm / 16 * (task.padded + holds * task.padded / 2 + 22) + 40;
    // The widest heads spill, whatever the tile.
    let registers = if wm == 16 && holds == 0 { registers.min(255) } else { registers };
    kernel.resident = task.resident(kernel.threads(), registers, kernel.shared_bytes())?;
    Some(Box::new(kernel))
}

impl Backward {
    fn threads(&self) -> usize {
        32 * self.bm / self.wm
    }

    fn blocks(&self) -> usize {
        self.task.rows.div_ceil(self.bm) + self.task.problem.keys.div_ceil(self.bm)
    }

    /// The size of the larger kind of `Block`.
    fn shared_bytes(&self) -> usize {
        let row_bytes = 2 * (self.task.padded + 8);
        let (of_keys, of_rows) = (2 * row_bytes, 3 * row_bytes + 12);
        let bias = |rows: usize, keys: usize| self.task.problem.bias.map_or(0, |_| 2 * rows * (keys + 8));
        let owning_keys = self.bm * of_keys + self.stages * (self.wn * of_rows + bias(self.wn, self.bm));
        owning_keys.max(self.bm * of_rows + self.stages * (self.wn * of_keys + bias(self.bm, self.wn)))
    }
}

impl Kernel for Backward {
    fn time_us(&self) -> f64 {
        let Task { problem, rows, padded, .. } = &self.task;
        let (width, pieces, has_bias) = (*padded as f64, (self.wm / 16) as f64, f64::from(problem.bias.is_some()));
        // Means over the two kinds of block.
        let each = |count: &dyn Fn(usize, usize) -> usize| {
            (count(*rows, problem.keys) + count(problem.keys, *rows)) as f64 / self.blocks() as f64
                * self.task.share_seen()
        };
        let chunks = each(&|own, other| own.div_ceil(self.wm) * other.div_ceil(16));
        let steps = each(&|own, other| own.div_ceil(self.bm) * other.div_ceil(self.wn));
        let loads = width / 16.0 * (3.5 + if self.holds { 0.0 } else { 2.0 * pieces });
        let chunk = pieces * (0.44 * width + 40.0 + 32.0 * has_bias) + loads + 12.0;
        let (warps, bytes) = ((self.threads() / 32) as f64, 5.0 * width * (steps * self.wn as f64 + self.bm as f64));
        let issued = chunks * chunk + bytes / 40.0 + warps * (200.0 + 3.0 * pieces * width + 30.0 * steps);
        let waits = 1300.0 * if self.stages == 1 { steps } else { 1.0 };
        self.task.time_us(&Cost {
            blocks: self.blocks(),
            resident: self.resident,
            busy: issued / 3.0 + chunks * (0.7 * pieces * width).max(4.0 * loads),
            alone: waits + 3.0 * issued / warps,
            bytes,
        })
    }

    fn plan(&self) -> Plan {
        let (problem, shared_bytes) = (&self.task.problem, self.shared_bytes());
        #[rustfmt::skip]
        let mut source = self.task.mma_unit("backward", self.threads(), [self.wm, self.wn]).define_all(&[
            ("BM", self.bm), ("STAGES", self.stages), ("HOLDS", self.holds.into()), ("RESIDENT", self.resident), ("SHARED_BYTES", shared_bytes),
        ]);
        source.shared_bytes = shared_bytes;
        let grid = call::grid(problem, self.blocks(), self.threads()).overlapping();
        let launches = vec![Launch::new("backward", grid, vec![call::argument(problem)])];
        Plan { launches, ..Plan::of(source.include(include_str!("kernels/backward.cu"))) }
    }
}
