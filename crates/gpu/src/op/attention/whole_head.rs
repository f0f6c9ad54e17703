//! The families of `whole_forward.cu` and `whole_backward.cu`.

use std::collections::BTreeSet;

use super::call;
use super::task::{Cost, Table, Task, params};
use crate::op::design::{AnyKernel, Design, Kernel, combinations};
use crate::runtime::cuda::headers::with_wgmma;
use crate::runtime::{Launch, Plan};

pub const FORWARD: Design<Task> = Design {
    name: "head",
    version: 1,
    params: |_| params(FORWARD_PARAMS),
    shortlist: |_| combinations(&Vec::from_iter(FORWARD_PARAMS.iter().map(|param| param.1))),
    apply: |task, values| {
        let &[bm, groups, key_step] = values else { return None };
        WholeHead::of(task, bm, groups, [0, key_step]).filter(|_| 64 * groups <= bm && bm < task.rows + 64)
    },
};

pub const BACKWARD: Design<Task> = Design {
    name: "head_gradients",
    version: 1,
    params: |_| params(BACKWARD_PARAMS),
    shortlist: |_| combinations(&Vec::from_iter(BACKWARD_PARAMS.iter().map(|param| param.1))),
    apply: |task, values| {
        let &[groups, row_step, key_step] = values else { return None };
        WholeHead::of(task, task.rows, groups, [row_step, key_step])
    },
};

const GROUPS: (&str, &[usize]) = ("groups", &[1, 2, 3, 4]);
const STEPS: &[usize] = &[16, 32, 48, 64, 80, 96, 112, 128];
const FORWARD_PARAMS: &Table = &[
    ("bm", &[64, 128, 192, 256, 320, 512, 1024]),
    GROUPS,
    ("key_step", &[16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256]),
];
const BACKWARD_PARAMS: &Table = &[GROUPS, ("row_step", STEPS), ("key_step", STEPS)];

struct WholeHead {
    task: Task,
    /// The rows of a block.
    bm: usize,
    groups: usize,
    /// The rows that a tile of keys meets at once, and the keys that a tile of rows does. A forward pass has no tiles of keys.
    steps: [usize; 2],
    /// The rows and the keys in shared memory.
    lengths: [usize; 2],
    resident: usize,
}

impl WholeHead {
    fn of(task: &Task, bm: usize, groups: usize, steps: [usize; 2]) -> Option<AnyKernel> {
        let Task { problem, spec, rows, padded, .. } = task;
        let lengths = [if problem.is_backward { *rows } else { 0 }, problem.keys].map(|it| it.next_multiple_of(16));
        // Lengths are compiled in, and every step is written out.
        let is_sound = spec.capability == 90
            && problem.bias.is_none()
            && !problem.is_decoding()
            && (0..2).all(|side| steps[side] <= lengths[side] && lengths[side] <= 10 * steps[side]);
        let mut kernel = is_sound.then(|| Self { task: task.clone(), bm, groups, steps, lengths, resident: 0 })?;
        let registers = match problem.is_backward {
            true => (padded + steps[0]).max(padded / 2 + steps[1]) + 32,
            // The first step has no sums yet, and the last no longer needs the queries.
            false if steps[1] == lengths[1] => padded / 2 + steps[1] / 2 + 32,
            false => 3 * padded / 4 + steps[1] / 2 + 48,
        };
        kernel.resident = task.resident(128 * groups, registers, kernel.shared_bytes())?;
        (groups <= kernel.tiles().iter().sum()).then(|| Box::new(kernel) as _)
    }

    /// A block's tiles of keys, and of rows.
    fn tiles(&self) -> [usize; 2] {
        [if self.task.problem.is_backward { self.task.problem.keys.div_ceil(64) } else { 0 }, self.bm.div_ceil(64)]
    }

    fn shared_bytes(&self) -> usize {
        let (padded, [rows, keys]) = (self.task.padded, self.lengths);
        // The summaries lie where a last tile may reach past its array, by up to 48 lines.
        let line_bytes = 2 << padded.trailing_zeros().min(6);
        4 * padded * (rows + keys) + if rows > 0 { (8 * rows.next_multiple_of(64)).max(48 * line_bytes) } else { 0 }
    }
}

impl Kernel for WholeHead {
    fn time_us(&self) -> f64 {
        let (width, is_backward, tiles) = (self.task.padded as f64, self.task.problem.is_backward, self.tiles());
        // A tile's cycles on the tensor cores, and on its warps' schedulers.
        let of_tile = |side: usize| {
            let (length, step) = (self.lengths[side] as f64 * self.task.share_seen(), self.steps[side].max(1));
            let steps = self.lengths[side].div_ceil(step) as f64 * self.task.share_seen();
            let products = if is_backward { 4 - side } else { 2 } as f64;
            let narrow = if is_backward && step < 64 { 1.25 } else { 1.0 };
            let others = 4.0 * length + steps * (60.0 + if is_backward { 0.0 } else { width / 2.0 }) + 3.0 * width;
            [products * length * width / 32.0 * narrow, others, 150.0 * steps].map(|cycles| cycles * tiles[side] as f64)
        };
        let [multiplying, others, gaps] = [0, 1, 2].map(|unit| of_tile(0)[unit] + of_tile(1)[unit]);
        let (count, bytes) = (tiles[0] + tiles[1], 4.0 * width * (self.lengths[1] + self.bm) as f64);
        let share = count.div_ceil(self.groups) as f64 / count as f64;
        self.task.time_us(&Cost {
            blocks: self.task.rows.div_ceil(self.bm),
            resident: self.resident,
            busy: multiplying.max(others) + 0.3 * multiplying.min(others),
            alone: 1500.0 + bytes / 32.0 + share * (multiplying + 1.3 * others + gaps),
            bytes,
        })
    }

    fn plan(&self) -> Plan {
        let (Task { problem, rows, padded, .. }, threads) = (&self.task, 128 * self.groups);
        let (name, kernel) = match problem.is_backward {
            true => ("backward", include_str!("kernels/whole_backward.cu")),
            false => ("forward", include_str!("kernels/whole_forward.cu")),
        };
        #[rustfmt::skip]
        let mut source = with_wgmma(self.task.unit(name, threads), *padded, [true, false]).define_all(&[
            ("GROUPS", self.groups), ("ROW_STEP", self.steps[0]), ("KEY_STEP", self.steps[1]), ("HEAD_ROWS", self.lengths[0]),
            ("HEAD_KEYS", self.lengths[1]), ("BM", self.bm.next_multiple_of(64)), ("RESIDENT", self.resident),
            ("SHARED_BYTES", self.shared_bytes()),
        ]);
        let of_side = |side: usize| [self.steps[side], self.lengths[side].checked_rem(self.steps[side]).unwrap_or(0)];
        let widths: BTreeSet<_> = (0..2).flat_map(of_side).filter(|&width| width > 0).collect();
        for &width in &widths {
            let numbered =
                |first: usize, count| Vec::from_iter((first..first + count).map(|it| format!("%{it}"))).join(", ");
            let inputs = match problem.is_backward {
                true => numbered(width / 2, 2),
                false => format!("{{{}}}, {}", numbered(width / 2, 4), numbered(width / 2 + 4, 1)),
            };
            let totals = Vec::from_iter((0..width / 2).map(|index| format!("ACCESS(sums[{index}])")));
            source = (source
                .define(&format!("OPERANDS_{width}"), format!("\"{{{}}}, {inputs}\"", numbered(0, width / 2))))
            .define(&format!("TOTALS_{width}(ACCESS)"), totals.join(", "));
        }
        source = source.define("EACH_WIDTH(DO)", String::from_iter(widths.iter().map(|width| format!("DO({width}) "))));
        source.shared_bytes = self.shared_bytes();
        let grid = call::grid(problem, rows.div_ceil(self.bm), threads).overlapping();
        let launches = vec![Launch::new(name, grid, vec![call::argument(problem)])];
        Plan { launches, ..Plan::of(source.include(include_str!("kernels/whole_head.cuh")).include(kernel)) }
    }
}
