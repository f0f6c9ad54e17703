//! Products and substitutions on parts of matrices, from which level 3 and the factorisations are put together.
//!
//! They use the outer tiles of GEMM, but not its plans: their blocks have another size at every step, and some end at a
//! diagonal. A function runs on one thread, in that thread's [`Worker`], unless it says otherwise.
//!
//! - `view` has the matrices, and `tiling` the part of a configuration that says how they are cut up. `family`
//!   makes a space of that.
//! - `product` multiplies, and `triangle` solves with a triangle or multiplies by one. `complex` does the same with
//!   complex numbers.
//! - `together` solves on all threads, for right-hand sides that are too few to share out.

mod complex;
mod family;
mod product;
mod tiling;
mod together;
mod triangle;
mod view;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use kernsmith_core::problem::Uplo;

pub(crate) use complex::Factor;
pub(crate) use family::Family;
pub(crate) use product::Diagonal;
pub(crate) use tiling::{Scratch, Tiling, Worker};
pub(crate) use together::is_solved_together;
pub(crate) use triangle::{Action, Triangle, is_normal};
pub(crate) use view::{Panels, View};

pub(crate) use crate::op::formula::real::Real;
use crate::pool::fork_join;

/// A range in pieces of `size`, and a last that may be shorter.
pub(crate) fn blocks(Range { start, end }: Range<usize>, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (start..end).step_by(size).map(move |first| first..end.min(first + size))
}

/// The rows of a triangle that make one of so many equal parts of it, in whole strips of this height.
pub(crate) fn band_of_triangle(side: usize, uplo: Uplo, height: usize, part: usize, parts: usize) -> Range<usize> {
    // In integers, since the caller's rounding mode and flags are in force.
    let from_tip = |parts_above: usize| {
        let rows = ((side as u128).pow(2) * parts_above as u128 / parts as u128).isqrt() as usize;
        if parts_above == parts { side } else { rows - rows % height }
    };
    let [near, far] = [part, part + 1].map(from_tip);
    if uplo == Uplo::Lower { near..far } else { side - far..side - near }
}

/// Calls `work` with a thread's number and each number below `tasks`. The first tasks go to the first threads, and each
/// further one to whichever is free.
pub(crate) fn share(threads: usize, tasks: usize, work: impl Fn(usize, usize) + Sync) {
    let threads = threads.min(tasks);
    let (next, work) = (&AtomicUsize::new(threads), &work);
    fork_join(threads, move |thread| {
        let mut task = thread;
        while task < tasks {
            work(thread, task);
            task = if tasks > threads { next.fetch_add(1, Ordering::Relaxed) } else { tasks };
        }
    });
}
