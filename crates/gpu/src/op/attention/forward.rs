//! The family of `forward.cu`.

use super::call;
use super::task::{Cost, Table, Task, params};
use crate::op::design::{AnyKernel, Design, Kernel, combinations};
use crate::runtime::cuda::headers::BARRIERS;
use crate::runtime::cuda::sizing::{CLUSTER_MULTIPROCESSORS, MAX_CLUSTER};
use crate::runtime::{Address, Arg, Grid, Launch, Plan};

pub const DESIGN: Design<Task> = Design { name: "attention", version: 1, params: |_| params(PARAMS), shortlist, apply };

const SLICES: &[usize] = &[1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128];
const PARAMS: &Table = &[
    ("slices", SLICES),
    ("bm", &[16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 224, 256]),
    ("wm", &[16, 32]),
    ("wn", &[16, 32, 48, 64, 128]),
    ("key_warps", &[1, 2, 4, 8]),
    ("stages", &[1, 2, 3, 4]),
    ("cluster", &[0, 1]),
    ("early", &[0, 1]),
];
/// The size of `Partial` in `partials.cuh`.
const PARTIAL_BYTES: usize = 32;

fn shortlist(task: &Task) -> Vec<Vec<usize>> {
    let [slices, bm, wm, wn, key_warps, stages, cluster, early] = std::array::from_fn(|index| PARAMS[index].1);
    let whole = combinations(&[&[1], bm, wm, wn, &[1], stages, &[0], &[1]]);
    let shared = || combinations(&[slices, &[16, 32, 64], &[16], &[16, 32, 64], key_warps, stages, cluster, early]);
    whole.into_iter().chain(task.problem.is_decoding().then(shared).into_iter().flatten()).collect()
}

struct Forward {
    task: Task,
    slices: usize,
    bm: usize,
    wm: usize,
    wn: usize,
    key_warps: usize,
    stages: usize,
    is_cluster: bool,
    is_early: bool,
    resident: usize,
}

fn apply(task: &Task, values: &[usize]) -> Option<AnyKernel> {
    let &[slices, bm, wm, wn, key_warps, stages, cluster, early] = values else { return None };
    let (is_cluster, slice) = (cluster == 1, task.problem.keys.div_ceil(slices).next_multiple_of(16));
    let is_sound =
        bm.is_multiple_of(wm) && (!is_cluster || (task.spec.capability >= 90 && (2..=MAX_CLUSTER).contains(&slices)));
    let is_useful = bm < task.rows + wm
        && (key_warps - 1) * wn < slice
        && (wn <= 32 || wn < 2 * slice)
        && (stages - 1) * key_warps * wn < slice
        && (slices == 1
            || (16 * slices <= task.problem.keys
                && task.heads() * task.rows.div_ceil(bm) <= 8 * task.spec.multiprocessors));
    let mut kernel = (is_sound && is_useful).then(|| Forward {
        task: task.clone(),
        slices,
        bm,
        wm,
        wn,
        key_warps,
        stages,
        is_cluster,
        is_early: early == 1,
        resident: 0,
    })?;
    let registers =
        wm / 16 * (3 * task.padded / 4 + wn / 2 + 6) + 26 + wn / 4 + if task.problem.bias.is_some() { 8 } else { 0 };
    kernel.resident = task.resident(kernel.threads(), registers, kernel.layout()[2])?;
    (!is_cluster || slices <= CLUSTER_MULTIPROCESSORS * kernel.resident).then(|| Box::new(kernel) as _)
}

impl Forward {
    fn threads(&self) -> usize {
        32 * self.key_warps * self.bm / self.wm
    }

    fn blocks(&self) -> usize {
        self.task.rows.div_ceil(self.bm) * self.slices
    }

    fn is_merged(&self) -> bool {
        self.key_warps * self.slices > 1
    }

    /// Where the inbox and its barrier start in shared memory, and its size.
    fn layout(&self) -> [usize; 3] {
        let (Task { problem, padded, .. }, bn) = (&self.task, self.key_warps * self.wn);
        let stage = 2 * bn * (padded + 8) + problem.bias.map_or(0, |_| self.bm * (bn + 8));
        let staged = if self.is_merged() { 4 * self.key_warps * self.bm * (padded + 4) } else { 0 };
        let inbox = staged.max(2 * (self.bm * (padded + 8) + self.stages * stage));
        let barrier = inbox + (self.bm * problem.width / 4).next_multiple_of(self.slices) * PARTIAL_BYTES;
        [inbox, barrier, if self.is_cluster { barrier + 8 } else { inbox }]
    }
}

impl Kernel for Forward {
    fn time_us(&self) -> f64 {
        let Task { problem, rows, padded, .. } = &self.task;
        let (width, pieces, has_bias) = (*padded as f64, (self.wm / 16) as f64, f64::from(problem.bias.is_some()));
        let slice = problem.keys.div_ceil(self.slices).next_multiple_of(16);
        let steps = slice.div_ceil(self.key_warps * self.wn) as f64 * self.task.share_seen();
        let chunks = (slice / 16) as f64 * self.task.share_seen();
        let row_warps = rows.div_ceil(self.wm) as f64 / rows.div_ceil(self.bm) as f64;

        // What a warp issues for 16 keys, and for the rest of a step; and what the block issues to copy a step.
        let chunk = pieces * (width / 4.0 + 48.0 + 24.0 * has_bias) + width / 8.0;
        let step = pieces * (width / 2.0 + 30.0) + 25.0;
        let copies = (self.key_warps * self.wn) as f64 * (width / 4.0 + has_bias * self.bm as f64 / 3.0) / 32.0 * 6.0;
        let (warps, fixed) = ((self.threads() / 32) as f64, 150.0 + pieces * 1.5 * width);
        let issued =
            row_warps * (chunks * chunk + steps * self.key_warps as f64 * step) + steps * copies + warps * fixed;
        let multiplying = row_warps * chunks * width * (0.4 * pieces).max(0.5);
        let waits = 1300.0 * (steps / self.stages as f64).max(1.0);
        // Clusters cannot use every multiprocessor. Slices beyond one for each only add to the merging.
        let usable = self.task.spec.multiprocessors as f64 * if self.is_cluster { 0.8 } else { 1.0 };
        let crowding = ((self.task.heads() * self.blocks()) as f64 / usable).ceil() - 1.0;
        let merging_us = match self.slices {
            1 => 0.1 * f64::from(self.is_merged()) + 0.05 * f64::from(self.is_early == self.is_merged()),
            slices if self.is_cluster => 0.5 + 0.01 * slices as f64 + 0.8 * crowding + 0.3 * f64::from(self.is_early),
            slices => 1.3 + 0.02 * slices as f64 + 1.5 * crowding + f64::from(!self.is_early),
        };
        let working = 3.0 * issued / (row_warps * self.key_warps as f64);
        merging_us
            + self.task.time_us(&Cost {
                blocks: self.blocks(),
                resident: self.resident,
                busy: issued / 3.0 + multiplying,
                alone: if self.stages == 1 { waits + working } else { (1300.0 + working).max(waits) },
                bytes: 4.0 * width * (16.0 * chunks + row_warps * self.wm as f64 / self.slices as f64),
            })
    }

    fn plan(&self) -> Plan {
        let (Task { problem, rows, .. }, [inbox_at, barrier_at, shared_bytes]) = (&self.task, self.layout());
        #[rustfmt::skip]
        let mut source = self.task.mma_unit("forward", self.threads(), [self.wm, self.wn]).define_all(&[
            ("BM", self.bm), ("KEY_WARPS", self.key_warps), ("STAGES", self.stages), ("SLICES", self.slices), ("RESIDENT", self.resident),
            ("IS_CLUSTER", self.is_cluster.into()), ("INBOX_AT", inbox_at), ("BARRIER_AT", barrier_at), ("IS_EARLY", self.is_early.into()),
        ]);
        source = source
            .include(BARRIERS)
            .include(include_str!("kernels/partials.cuh"))
            .include(include_str!("kernels/forward.cu"));
        source.shared_bytes = shared_bytes;

        let (mut plan, is_combined) = (Plan::of(source), self.slices > 1 && !self.is_cluster);
        let args =
            vec![call::argument(problem), Arg::Pointer(if is_combined { Address::Scratch(0) } else { Address::Null })];
        let cluster = if self.is_cluster { self.slices } else { 1 };
        let grid = Grid { cluster, ..call::grid(problem, self.blocks(), self.threads()) };
        plan.launches.push(Launch::new("forward", grid.overlapping(), args.clone()));
        if is_combined {
            let sharers = 1 << self.slices.trailing_zeros().min(3);
            let threads = sharers * problem.width / 4;
            let source =
                self.task.unit("combine", threads).define_all(&[("SLICES", self.slices), ("SHARERS", sharers)]);
            plan.sources
                .push(source.include(include_str!("kernels/partials.cuh")).include(include_str!("kernels/combine.cu")));
            plan.reserve(self.task.heads() * rows * problem.width / 4 * self.slices, PARTIAL_BYTES);
            plan.launches.push(Launch {
                source: 1,
                ..Launch::new("combine", call::grid(problem, *rows, threads).overlapping(), args)
            });
        }
        plan
    }
}
