//! Computing a real call of level 3. Each thread has one part of the result, or of every sum.

use std::ops::Range;

use kernsmith_core::problem::level3::{Routine, Side};
use kernsmith_core::problem::{Level3, Uplo};
use kernsmith_core::{Config, ConfigError, Trans};

use super::plan::{Compute, Driver, Level3Call};
use crate::cut::Cut;
use crate::matrix::{
    Action, Diagonal, Real, Scratch, Tiling, Triangle, View, Worker, band_of_triangle, blocks, is_solved_together,
    share,
};

/// The most scratch for the parts of split sums.
const MAX_PARTS_BYTES: usize = 64 << 20;

/// What the threads share out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Split {
    /// The side of the square matrix.
    Square,
    /// The other dimension: a rank update's terms, or the vectors of B.
    Other,
}

impl Split {
    pub fn name(self) -> &'static str {
        if self == Self::Square { "square" } else { "other" }
    }

    /// Those that a call may have, the likelier first on this many threads. With one, only the first is legal.
    pub fn offered(call: &Level3, threads: usize) -> &'static [Self] {
        match call.routine {
            Routine::Trmm => &[Self::Other],
            Routine::Trsm if is_solved_together(call.order(), other_size(call), threads) => {
                &[Self::Square, Self::Other]
            }
            Routine::Trsm => &[Self::Other, Self::Square],
            _ if other_size(call) >= 2 * call.order() => &[Self::Other, Self::Square],
            _ => &[Self::Square, Self::Other],
        }
    }
}

fn other_size(call: &Level3) -> usize {
    if call.side == Side::Left { call.columns } else { call.rows }
}

pub(super) struct RealDriver {
    call: Level3,
    tiling: Tiling,
    split: Split,
    scratch: Scratch,
}

impl RealDriver {
    /// Fails if the configuration is not legal for the call.
    pub fn new(call: &Level3, config: &Config, tiling: Tiling) -> Result<Self, ConfigError> {
        call.validate().map_err(|error| ConfigError(error.to_string()))?;
        let illegal = |why: &str| ConfigError(format!("{config} cannot compute {call}: {why}"));
        let (offered, side, other) = (Split::offered(call, tiling.threads), call.order(), other_size(call));
        let named =
            offered.iter().find(|split| config.family() == super::FAMILY && config.text("split") == Some(split.name()));
        let split = *named.ok_or_else(|| illegal("it has no such split"))?;
        // One thread has one spelling, so that a search does not time the same kernel under two names.
        let parts = if split == Split::Square { side / tiling.height } else { other / tiling.kernels.lanes };
        if if tiling.threads == 1 { split != offered[0] } else { parts < tiling.threads } {
            return Err(illegal("it leaves a thread without work, or splits the work of one"));
        }
        let depth = |terms: usize| terms.min(tiling.kc);
        let scratch = match call.routine {
            Routine::Syrk | Routine::Syr2k => {
                let has_parts = split == Split::Other && tiling.threads > 1;
                let part = if has_parts { side.saturating_mul(tiling.padded(side)) } else { 0 };
                if part > MAX_PARTS_BYTES / tiling.threads / call.dtype.bytes() {
                    return Err(illegal("the parts of its sums need too much scratch memory"));
                }
                tiling.scratch([depth(other), 0, side], part, 0)
            }
            Routine::Symm => {
                tiling.scratch([depth(side), 0, call.columns], depth(side) * tiling.padded(depth(side)), 0)
            }
            Routine::Trmm | Routine::Trsm => tiling.scratch([depth(side), side, other], 0, 0),
        };
        Ok(Self { call: *call, tiling, split, scratch })
    }

    fn views<T: Real>(&self, call: &Level3Call) -> [View<T>; 3] {
        let (firsts, layouts) = (call.arrays, self.call.layouts());
        std::array::from_fn(|at| View::by_rows(firsts[at], layouts[at].lines, layouts[at].length, layouts[at].ld))
    }

    /// The triangle that stands on the left once a call for the right has been transposed.
    fn triangle<T: Real>(&self, a: View<T>) -> Triangle<T> {
        let Level3 { side, uplo, trans, is_unit, .. } = self.call;
        let stored = Triangle { view: a, uplo, is_unit };
        if (trans == Trans::T) != (side == Side::Right) { stored.transposed() } else { stored }
    }

    unsafe fn rank_update<T: Real>(
        &self,
        worker: Worker<T>,
        [a, b, c]: [View<T>; 3],
        terms: Cut,
        [alpha, beta]: [f64; 2],
    ) {
        let (Level3 { routine, rows: side, uplo, .. }, threads) = (self.call, self.tiling.threads);
        let update = |worker: Worker<T>, rows: Range<usize>, terms: Range<usize>, c: View<T>, beta: f64| {
            if routine == Routine::Syrk && rows.len() == side {
                // SAFETY: the caller's contract, and no two threads have the same C.
                return unsafe { worker.multiply_by_transpose([a.with_columns(terms), c], [alpha, beta], uplo) };
            }
            let (diagonal, c) = (Some(Diagonal::seen_from(uplo, rows.start, 0)), c.with_rows(rows.clone()));
            for (left, right, beta) in
                [(a, b, beta), (b, a, 1.0)].into_iter().take(if routine == Routine::Syrk { 1 } else { 2 })
            {
                let (left, right) = (left.part(rows.clone(), terms.clone()), right.with_columns(terms.clone()));
                // SAFETY: the caller's contract, and no two threads have the same rows of the same C.
                unsafe { worker.multiply([left, right.transposed(), c], [alpha, beta], diagonal) };
            }
        };
        if self.split == Split::Square || threads == 1 {
            return share(threads, threads, |thread, part| {
                update(worker.on(thread), self.band(part), 0..a.columns, c, beta)
            });
        }
        let sums = |part| View::<T>::by_rows(worker.on(part).own().cast(), side, side, self.tiling.padded(side));
        share(threads, threads, |thread, part| update(worker.on(thread), 0..side, terms.range(part), sums(part), 0.0));
        // The parts are added in order, so the bits repeat. A few are added sooner than another thread could begin.
        share(if side * side * threads < 20_000 { 1 } else { threads }, threads, |_, band| {
            for row in self.band(band) {
                let columns = c.columns_of(row, Some(uplo));
                // SAFETY: the bands are disjoint, and every part has been written.
                unsafe {
                    c.part(row..row + 1, columns.clone()).scale(beta, None);
                    for part in 0..threads {
                        let pairs = c.line(row, columns.clone()).iter_mut().zip(sums(part).line(row, columns.clone()));
                        pairs.for_each(|(value, sum)| *value = *value + *sum);
                    }
                }
            }
        });
    }

    /// The rows of C's triangle that make one thread's equal share of it.
    fn band(&self, part: usize) -> Range<usize> {
        band_of_triangle(self.call.rows, self.call.uplo, self.tiling.height, part, self.tiling.threads)
    }
}

impl Driver for RealDriver {
    fn scratch(&self) -> Scratch {
        self.scratch
    }
}

impl<T: Real> Compute<T> for RealDriver {
    unsafe fn is_regular(&self, call: &Level3Call) -> bool {
        // SAFETY: the caller's contract.
        !self.call.routine.is_triangular() || unsafe { self.triangle(self.views::<T>(call)[0]).is_regular() }
    }

    unsafe fn compute(&self, worker: Worker<T>, call: &Level3Call) {
        let (Level3 { routine, rows, columns, side, uplo, trans, .. }, [a, b, c]) = (self.call, self.views::<T>(call));
        let (scalars @ [alpha, beta], threads) = ([call.alpha[0], call.beta[0]], self.tiling.threads);
        let is_right = side == Side::Right;
        let others = Cut::whole(other_size(&self.call), self.tiling.kernels.lanes).into_parts(threads);
        // SAFETY: the caller's contract, and the threads' parts are disjoint.
        unsafe {
            match routine {
                Routine::Trmm | Routine::Trsm if alpha == 0.0 => b.scale(0.0, None),
                Routine::Trmm | Routine::Trsm => {
                    let action = if routine == Routine::Trsm { Action::Solve } else { Action::Multiply };
                    let (triangle, b) = (self.triangle(a), b.transposed_if(is_right));
                    if self.split == Split::Square {
                        return worker.solve_together(&[triangle], b, alpha);
                    }
                    share(threads, threads, |thread, part| {
                        worker.on(thread).apply(action, &[triangle], b.with_columns(others.range(part)), alpha);
                    });
                }
                _ if alpha == 0.0 || rows == 0 || columns == 0 => {
                    c.scale(beta, routine.is_rank_update().then_some(uplo));
                }
                Routine::Symm => {
                    let (lower, [b, c]) =
                        (a.transposed_if(uplo == Uplo::Upper), [b, c].map(|it| it.transposed_if(is_right)));
                    let squares = Cut::whole(c.rows, self.tiling.height).into_parts(threads);
                    share(threads, threads, |thread, part| {
                        let (rows, columns) = match self.split {
                            Split::Square => (squares.range(part), 0..c.columns),
                            Split::Other => (0..c.rows, others.range(part)),
                        };
                        let [b, c] = [b, c].map(|it| it.with_columns(columns.clone()));
                        symmetric_product(worker.on(thread), [lower, b, c], rows, scalars);
                    });
                }
                Routine::Syrk | Routine::Syr2k => {
                    let [a, b] =
                        [a, if routine == Routine::Syrk { a } else { b }].map(|it| it.transposed_if(trans == Trans::T));
                    self.rank_update(worker, [a, b, c], others, scalars);
                }
            }
        }
    }
}

/// These rows of C = alpha·A·B + beta·C, given the lower triangle of a symmetric A.
unsafe fn symmetric_product<T: Real>(
    worker: Worker<T>,
    [lower, b, c]: [View<T>; 3],
    rows: Range<usize>,
    scalars: [f64; 2],
) {
    let within = |start: usize, end: usize| start.clamp(rows.start, rows.end)..end.clamp(rows.start, rows.end);
    for terms in blocks(0..lower.rows, worker.tiling.kc) {
        let (above, across, below) =
            (within(0, terms.start), within(terms.start, terms.end), within(terms.end, lower.rows));
        // Only the block that the diagonal crosses is neither stored nor the transpose of what is.
        let crossed =
            View::<T>::by_rows(worker.own().cast(), across.len(), terms.len(), worker.tiling.padded(terms.len()));
        // SAFETY: the caller's contract, and the worker has room of its own for that block.
        unsafe {
            for (line, row) in across.clone().enumerate() {
                let pairs = crossed.line(line, 0..terms.len()).iter_mut().zip(terms.clone());
                pairs.for_each(|(value, term)| *value = *lower.at(row.max(term), row.min(term)));
            }
            let mirrored = lower.transposed().part(above.clone(), terms.clone());
            for (a, rows) in [(mirrored, above), (crossed, across), (lower.part(below.clone(), terms.clone()), below)] {
                let scalars = [scalars[0], if terms.start == 0 { scalars[1] } else { 1.0 }];
                worker.multiply([a, b.with_rows(terms.clone()), c.with_rows(rows)], scalars, None);
            }
        }
    }
}
