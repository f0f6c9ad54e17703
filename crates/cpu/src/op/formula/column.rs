//! Copying a column of a matrix that lies by rows. NumPy does that to every column of what it gives to LAPACK.
//!
//! Each element is in a cache line of its own, and often in a page of its own. So the time goes to misses, which several
//! threads can take at once, and which come all in one call of every few, when the columns reach the next line.

use kernsmith_core::problem::{Blas, Routine};
use kernsmith_tiles::prefetch_far;

use super::direct::Shared;
use crate::cut::Cut;
use crate::matrix::blocks;
use crate::op::Walk;
use crate::pool::fork_join;
use crate::scratch::CACHE_LINE;

/// A round figure for one element on one core.
pub(super) const ELEMENT_US: f64 = 4e-3;
/// The lines of a shorter column stay in the first cache.
const LEAST_LENGTH: usize = 256;

/// Whether a call is such a copy, to or from a contiguous vector.
pub(super) fn is_copy(&Blas { routine, incx, incy, dtype, .. }: &Blas) -> bool {
    routine == Routine::Copy && incx.min(incy) == 1 && incx.max(incy) as usize * dtype.bytes() >= CACHE_LINE
}

/// The calls for all the columns of its matrix, if it is long enough for those to differ from one call made again and again.
pub(super) fn walk(blas: &Blas) -> Option<Walk> {
    let step = |increment| blas.dtype.bytes() * if increment == 1 { blas.n } else { 1 };
    let walk = || Walk { calls: blas.incx.max(blas.incy) as usize, steps: vec![step(blas.incx), step(blas.incy)] };
    (is_copy(blas) && blas.n >= LEAST_LENGTH).then(walk)
}

/// The arrays must be those of the call.
pub(super) unsafe fn copy<T: Copy>(&Blas { n, incx, incy, .. }: &Blas, threads: usize, [x, y]: [Shared<T>; 2]) {
    let (line, incx, incy) = (CACHE_LINE / size_of::<T>(), incx as usize, incy as usize);
    let cut = Cut::whole(n, line).into_parts(threads);
    fork_join(cut.parts, move |share| {
        let (column, stride) = if incx > 1 { (x, incx) } else { (y, incy) };
        // The calls for one line's columns take turns to prefetch the next line of each row.
        let turn = column.0.addr() / size_of::<T>() % line;
        for rows in blocks(cut.range(share), line) {
            prefetch_far(column.at((rows.start + turn) * stride + line));
            // SAFETY: the caller's contract, and the shares do not overlap.
            rows.for_each(|at| unsafe { *y.at(at * incy) = *x.at(at * incx) });
        }
    });
}
