//! The LU factorisation with partial pivoting. It sees A's transpose, so each *line* here is a column of A.
//!
//! Each function returns the first line whose pivot is zero, and goes on past it as LAPACK does. The caller must own the
//! matrix and the pivots, and the worker's scratch must have been sized for them.

use std::ops::Range;
use std::sync::OnceLock;

use super::plan::PLAIN_SIDE;
use super::rows_of_a_task;
use crate::matrix::{Action, Panels, Real, Triangle, View, Worker, blocks, is_normal, share};

/// The recursion ends at this many lines.
const LEAF: usize = 4;

/// LAPACK's pivots: for each step, the row that changed places with that step's, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Pivots {
    /// Where they are.
    pub first: *mut u8,
    /// Whether they have 64 bits, and not 32.
    pub is_wide: bool,
}

// SAFETY: a step's pivot is written by one thread, before any other reads it.
unsafe impl Sync for Pivots {}

impl Pivots {
    /// A step's row, counted from 0.
    #[inline(always)]
    pub(super) unsafe fn get(self, step: usize) -> usize {
        // SAFETY: the caller's contract.
        unsafe {
            match self.is_wide {
                true => self.first.cast::<i64>().add(step).read_unaligned() as usize,
                false => self.first.cast::<i32>().add(step).read_unaligned() as usize,
            }
        }
        .wrapping_sub(1)
    }

    #[inline(always)]
    pub(super) unsafe fn set(self, step: usize, row: usize) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.is_wide {
                true => self.first.cast::<i64>().add(step).write_unaligned(row as i64 + 1),
                false => self.first.cast::<i32>().add(step).write_unaligned(row as i32 + 1),
            }
        }
    }

    /// Makes the exchanges of these steps in each line.
    #[inline]
    pub(super) unsafe fn exchange<T: Real>(self, lines: View<T>, steps: impl Iterator<Item = usize> + Clone) {
        for line in (0..lines.rows).map(|line| lines.at(line, 0)) {
            // SAFETY: the caller's contract.
            steps.clone().for_each(|step| unsafe { line.add(step).swap(line.add(self.get(step))) });
        }
    }
}

/// On all threads, `block` lines at a time.
pub(super) unsafe fn factor<T: Real>(worker: Worker<T>, a: View<T>, pivots: Pivots, block: usize) -> Option<usize> {
    let (tiling, length, steps) = (worker.tiling, a.columns, a.rows.min(a.columns));
    // SAFETY: the caller's contract. Each task has its own lines, and reads only those of the last block, its pivots and
    // its packed copy, which no task writes.
    unsafe {
        if a.rows <= block {
            let zero = recurse(worker, a, pivots, 0..steps);
            eliminate(worker, a, pivots, 0..steps, steps..a.rows);
            return zero;
        }
        let (zero, room) = (OnceLock::new(), block * length.next_multiple_of(tiling.width));
        let panels = |lines: &Range<usize>| {
            Panels::packed(worker.shared().add(lines.start / block % 2 * room), tiling.width, lines.len())
        };
        let factor_and_pack = |worker: Worker<T>, lines: Range<usize>| {
            recurse(worker, a, pivots, lines.clone()).map(|line| zero.set(line));
            worker.pack(a.part(lines.clone(), lines.end..length), panels(&lines));
        };
        factor_and_pack(worker, 0..block.min(steps));
        for done in blocks(0..steps, block) {
            let next = done.end..steps.min(done.end + block);
            let height = rows_of_a_task(tiling, a.rows - next.end);
            share(tiling.threads, 1 + (a.rows - next.end).div_ceil(height), |thread, task| {
                let lines = match task {
                    0 if next.is_empty() => return,
                    0 => next.clone(),
                    _ => next.end + (task - 1) * height..a.rows.min(next.end + task * height),
                };
                let worker = worker.on(thread);
                let u = substitute(worker, a, pivots, done.clone(), lines.clone());
                worker.sweep(u, panels(&done), a.part(lines.clone(), done.end..length), [-1.0, 1.0], None);
                if task == 0 {
                    factor_and_pack(worker, lines);
                }
            });
        }
        // Each block still lacks the exchanges of those after it.
        share(tiling.threads, steps.div_ceil(block) - 1, |_, task| {
            pivots.exchange(a.with_rows(task * block..(task + 1) * block), (task + 1) * block..steps);
        });
        zero.into_inner()
    }
}

/// Turns the tops of some lines into their part of U, given the factored lines before them, and returns that part.
unsafe fn substitute<T: Real>(
    worker: Worker<T>,
    a: View<T>,
    pivots: Pivots,
    done: Range<usize>,
    lines: Range<usize>,
) -> View<T> {
    let (l, u) = (a.part(done.clone(), done.clone()).transposed(), a.part(lines.clone(), done.clone()));
    // SAFETY: the caller's contract.
    unsafe {
        pivots.exchange(a.with_rows(lines), done);
        worker.apply(Action::Solve, &[Triangle::lower(l, true)], u.transposed(), 1.0);
    }
    u
}

/// The same, and updates the rest of those lines.
unsafe fn eliminate<T: Real>(worker: Worker<T>, a: View<T>, pivots: Pivots, done: Range<usize>, lines: Range<usize>) {
    let under = done.end..a.columns;
    // SAFETY: the caller's contract.
    unsafe {
        let u = substitute(worker, a, pivots, done.clone(), lines.clone());
        worker.multiply([u, a.part(done, under.clone()), a.part(lines, under)], [-1.0, 1.0], None);
    }
}

/// On one thread, by halves. The exchanges are made only in these lines.
unsafe fn recurse<T: Real>(worker: Worker<T>, a: View<T>, pivots: Pivots, lines: Range<usize>) -> Option<usize> {
    // SAFETY: the caller's contract.
    unsafe {
        if lines.len() <= LEAF || a.columns - lines.start <= PLAIN_SIDE {
            return line_by_line(worker, a, pivots, lines);
        }
        let middle = lines.start + (lines.len() / 2).next_multiple_of(LEAF);
        let (first, second) = (lines.start..middle, middle..lines.end);
        let zero = recurse(worker, a, pivots, first.clone());
        eliminate(worker, a, pivots, first.clone(), second.clone());
        let later_zero = recurse(worker, a, pivots, second.clone());
        pivots.exchange(a.with_rows(first), second);
        zero.or(later_zero)
    }
}

/// Each line takes in those before it, and then finds its pivot. It needs no scratch.
unsafe fn line_by_line<T: Real>(worker: Worker<T>, a: View<T>, pivots: Pivots, lines: Range<usize>) -> Option<usize> {
    let (first, length, mut zero) = (lines.start, a.columns, None);
    for line in lines {
        // SAFETY: the caller's contract. The slices are of different lines.
        unsafe {
            pivots.exchange(a.with_rows(line..line + 1), first..line);
            // Tiles take what lies under U, if that is long enough to repay the call.
            let plain_end = if length - line > PLAIN_SIDE { line } else { length };
            for step in first..line {
                let (factor, below) = (*a.at(line, step), step + 1..plain_end);
                let pairs = a.line(line, below.clone()).iter_mut().zip(a.line(step, below));
                pairs.for_each(|(value, l)| *value = *value - *l * factor);
            }
            if plain_end < length && first < line {
                let [l, c] = [first..line, line..line + 1]
                    .map(|it| Panels::in_place(a.part(it, line..length), worker.tiling.width));
                worker.strip(a.part(line..line + 1, first..line), l, c, length - line, [-1.0, 1.0]);
            }

            pivots.set(line, line + position_of_largest(a.line(line, line..length)));
            pivots.exchange(a.with_rows(first..line + 1), line..line + 1);
            let (pivot, under) = (*a.at(line, line), a.line(line, line + 1..length));
            if is_normal(pivot) {
                let reciprocal = T::of(1.0) / pivot;
                under.iter_mut().for_each(|value| *value = *value * reciprocal);
            } else if pivot != T::of(0.0) {
                under.iter_mut().for_each(|value| *value = *value / pivot);
            } else {
                zero = zero.or(Some(line));
            }
        }
    }
    zero
}

/// The first of the greatest magnitude, as in BLAS. A run that holds nothing greater is passed over by vectors.
fn position_of_largest<T: Real>(values: &[T]) -> usize {
    const RUN: usize = 16;
    let (mut position, mut largest) = (0, values[0].abs());
    let mut look_through = |start: usize, run: &[T], largest: &mut T| {
        for (offset, value) in run.iter().enumerate() {
            if value.abs() > *largest {
                (position, *largest) = (start + offset, value.abs());
            }
        }
    };
    let (runs, rest) = values.as_chunks::<RUN>();
    for (index, run) in runs.iter().enumerate() {
        if run.iter().fold(false, |any, value| any | (value.abs() > largest)) {
            look_through(index * RUN, run, &mut largest);
        }
    }
    look_through(values.len() - rest.len(), rest, &mut largest);
    position
}
