//! The loops around the tiles: over tasks, then bands of rows, blocks of columns, blocks of terms and blocks of rows.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::block::{Corners, Extent, Packing, Tiles};
use super::results::{Region, Sums};
use super::{Call, Plan};
use crate::cut::Cut;
use crate::op::gemm::family::blocking::{Blocking, Target, Weights};
use crate::op::gemm::family::strided::Strides;
use crate::op::gemm::family::tasks::Task;
use crate::pool::fork_join;

/// Fewer partial sums than this are added by the caller sooner than another thread could begin.
const SHARED_SUMS: usize = 6_000;

/// The calls for a task that is a single block of each of its matrices, worked out once.
#[derive(Clone, Debug)]
pub(super) struct Whole {
    task: Task,
    pack_a: Option<Packing>,
    pack_b: Option<Packing>,
    pub tiles: Tiles,
}

impl Whole {
    /// One for each task, or none unless every task is a single block that goes straight to C.
    pub fn of_tasks(blocking: &Blocking) -> Vec<Self> {
        let Blocking { schedule, shape, tasks, .. } = blocking;
        let fits = [(tasks.m, blocking.mc), (tasks.n, blocking.nc), (tasks.k, blocking.kc)];
        if blocking.target != Target::C || !fits.iter().all(|(cut, block)| (1..=*block).contains(&cut.longest())) {
            return Vec::new();
        }
        let whole = |task: Task| {
            let extent = Extent { rows: task.rows.len(), columns: task.columns.len(), depth: shape.k };
            Self {
                task,
                pack_a: schedule.pack_a.then(|| Packing::of_a(blocking, extent)),
                pack_b: schedule.pack_b.then(|| Packing::of_b(blocking, extent)),
                tiles: Tiles::new(blocking, extent, shape.c),
            }
        };
        (0..tasks.count()).map(|index| whole(tasks.get(index))).collect()
    }
}

/// One call of a plan, with A and B in the order in which the schedule takes them.
///
/// Whoever makes one vouches for the pointers, as [`Plan::run_in`] says; its methods stay within them.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub plan: &'a Plan,
    pub call: Call,
    pub scratch: *mut u8,
}

// SAFETY: threads only read A, B and the bias, and each writes its own tasks' results and its own share of the scratch.
unsafe impl Sync for Run<'_> {}

/// One thread's share of the scratch.
#[derive(Clone, Copy)]
struct Workspace {
    a: *mut u8,
    b: *mut u8,
    staged: *mut u8,
}

impl Run<'_> {
    /// Computes every task. Which thread does which has no effect on the result.
    pub unsafe fn all(&self, threads: usize) {
        let (run, next) = (*self, &AtomicUsize::new(threads));
        fork_join(threads, move |thread| {
            let tasks = &run.plan.blocking.tasks;
            let (count, mut index) = (tasks.count(), thread);
            while index < count {
                // SAFETY: each index below the count is drawn once, and each thread has a workspace of its own.
                unsafe {
                    match run.plan.wholes.get(index) {
                        Some(whole) => run.whole(whole, run.workspace(thread)),
                        None => run.task(&tasks.get(index), run.workspace(thread)),
                    }
                }
                index = if count > threads { next.fetch_add(1, Ordering::Relaxed) } else { count };
            }
        });
        if self.plan.blocking.target == Target::Parts {
            // SAFETY: every part has been written.
            unsafe { self.add_parts(threads) };
        }
    }

    fn workspace(&self, thread: usize) -> Workspace {
        let sizes = &self.plan.scratch;
        let a = self.scratch.wrapping_add(sizes.parts + thread * sizes.per_thread());
        Workspace { a, b: a.wrapping_add(sizes.a), staged: a.wrapping_add(sizes.a + sizes.b) }
    }

    unsafe fn task(&self, task: &Task, workspace: Workspace) {
        let blocking = &self.plan.blocking;
        for matrix in task.matrices.clone() {
            for rows in blocks(&task.rows, blocking.band) {
                for columns in blocks(&task.columns, blocking.nc) {
                    // SAFETY: the region lies within the task.
                    unsafe { self.region(&Region { matrix, rows: rows.clone(), columns }, task, workspace) };
                }
            }
        }
    }

    unsafe fn whole(&self, whole: &Whole, workspace: Workspace) {
        let (row, column) = (whole.task.rows.start, whole.task.columns.start);
        for matrix in whole.task.matrices.clone() {
            let (a, b, c) = (self.a_at(matrix, row, 0), self.b_at(matrix, 0, column), self.c_at(matrix, row, column));
            // SAFETY: these are the corners of the block that `whole` was made for.
            unsafe {
                let a = whole.pack_a.as_ref().map_or(a, |packing| packing.run(a, workspace.a));
                let b = whole.pack_b.as_ref().map_or(b, |packing| packing.run(b, workspace.b));
                whole.tiles.run(Corners { a, b, c }, self.call.alpha, self.call.beta);
            }
        }
    }

    /// Sums the task's terms over one band of rows and one block of columns.
    unsafe fn region(&self, region: &Region, task: &Task, workspace: Workspace) {
        let blocking = &self.plan.blocking;
        let Blocking { schedule, target, .. } = *blocking;
        let Region { matrix, rows: band, columns } = region;
        let sums = match target {
            Target::C => Sums { first: self.c_at(*matrix, band.start, columns.start), ..Sums::none(blocking.shape.c) },
            Target::Staged => {
                let strides = Strides { row: blocking.padded(columns.len()), column: 1, matrix: 0 };
                Sums { first: workspace.staged, strides, parts: 1 }
            }
            Target::Parts => self.parts(region, task.part),
        };
        let mut last: Option<(Extent, Tiles)> = None;
        let mut beta = if target == Target::C { self.call.beta } else { 0.0 };
        // SAFETY: each block lies within the region, and is no larger than those that the workspace was sized for.
        unsafe {
            for terms in blocks(&task.terms, blocking.kc) {
                let extent = Extent { rows: band.len(), columns: columns.len(), depth: terms.len() };
                let b = self.b_at(*matrix, terms.start, columns.start);
                let b = if schedule.pack_b { Packing::of_b(blocking, extent).run(b, workspace.b) } else { b };
                for rows in blocks(band, blocking.mc) {
                    let extent = Extent { rows: rows.len(), ..extent };
                    let a = self.a_at(*matrix, rows.start, terms.start);
                    let a = if schedule.pack_a { Packing::of_a(blocking, extent).run(a, workspace.a) } else { a };
                    let c = sums.first.add((rows.start - band.start) * sums.strides.row * blocking.shape.sum_bytes());
                    let (_, tiles) = match &last {
                        Some(same) if same.0 == extent => same,
                        _ => last.insert((extent, Tiles::new(blocking, extent, sums.strides))),
                    };
                    tiles.run(Corners { a, b, c }, self.call.alpha, beta);
                    if terms.end == task.terms.end && target != Target::Parts {
                        self.finish(&Region { rows, ..region.clone() }, Sums { first: c, ..sums });
                    }
                }
                beta = 1.0;
            }
        }
    }

    /// The parts of a region's sums, from this one on.
    fn parts(&self, region: &Region, part: usize) -> Sums {
        let blocking = &self.plan.blocking;
        let (shape, row) = (&blocking.shape, blocking.padded(blocking.shape.n));
        let strides = Strides { row, column: 1, matrix: blocking.part_stride() };
        let first = strides.offset(part, region.matrix * shape.m + region.rows.start, region.columns.start);
        Sums {
            first: self.scratch.wrapping_add(first * shape.sum_bytes()),
            strides,
            parts: blocking.tasks.k.parts - part,
        }
    }

    unsafe fn add_parts(&self, threads: usize) {
        let Blocking { shape, kernels, .. } = &self.plan.blocking;
        let threads = if self.plan.blocking.sums_in_parts() < SHARED_SUMS { 1 } else { threads };
        let rows = Cut::whole(shape.m, 1).into_parts(threads);
        let columns = Cut::whole(shape.n, kernels.lanes).into_parts(threads / rows.parts);
        fork_join(rows.parts * columns.parts, |share| {
            for matrix in 0..shape.batch {
                let region =
                    Region { matrix, rows: rows.range(share % rows.parts), columns: columns.range(share / rows.parts) };
                // SAFETY: the shares' regions are disjoint, and lie within C.
                unsafe { self.finish(&region, self.parts(&region, 0)) };
            }
        });
    }

    fn a_at(&self, matrix: usize, row: usize, term: usize) -> *const u8 {
        let shape = &self.plan.blocking.shape;
        self.call.a.wrapping_add(shape.a.offset(matrix, row, term) * shape.input.bytes())
    }

    fn b_at(&self, matrix: usize, term: usize, column: usize) -> *const u8 {
        let Blocking { shape, weights, width, .. } = &self.plan.blocking;
        self.call.b.wrapping_add(match weights {
            Weights::AsStored => shape.b.offset(matrix, term, column) * shape.input.bytes(),
            Weights::Packed => (column * shape.k + term * width) * shape.sum_bytes(),
        })
    }

    pub fn c_at(&self, matrix: usize, row: usize, column: usize) -> *mut u8 {
        let shape = &self.plan.blocking.shape;
        self.call.c.wrapping_add(shape.c.offset(matrix, row, column) * shape.output.bytes())
    }
}

/// A range in pieces of `size`, and a last that may be shorter.
pub(super) fn blocks(range: &Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let Range { mut start, end } = *range;
    std::iter::from_fn(move || {
        let block = start..end.min(start.saturating_add(size));
        start = block.end;
        (!block.is_empty()).then_some(block)
    })
}
