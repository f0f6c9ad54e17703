//! The Cholesky factorisation of a lower triangle, which may lie by rows or by columns.
//!
//! Each function fails with the first column whose pivot is not positive. The caller must own the triangle, and the
//! worker's scratch must have been sized for it.

use std::sync::OnceLock;

use kernsmith_core::problem::Uplo;

use super::plan::PLAIN_SIDE;
use super::rows_of_a_task;
use crate::cut::Cut;
use crate::matrix::{Action, Diagonal, Panels, Real, Triangle, View, Worker, blocks, share};

/// On all threads, `block` columns at a time.
pub(super) unsafe fn factor<T: Real>(worker: Worker<T>, l: View<T>, block: usize) -> Result<(), usize> {
    let (tiling, side) = (worker.tiling, l.rows);
    // SAFETY: the caller's contract. Within each `share`, no task writes what another reads or writes.
    unsafe {
        if side <= block.max(PLAIN_SIDE) {
            return recurse(worker, l);
        }
        recurse(worker, l.part(0..block, 0..block))?;
        for columns in blocks(0..side, block).take_while(|columns| columns.end < side) {
            let (done, rest) = (columns.end, side - columns.end);
            let (diagonal, under) = (l.part(columns.clone(), columns.clone()), l.part(done..side, columns));
            // Solving leaves the block packed just as the update takes it.
            let panels = Panels::packed(worker.shared(), tiling.width, block);
            let parts = Cut::whole(rest, tiling.width).into_parts(tiling.threads);
            share(parts.parts, parts.parts, |thread, part| {
                for rows in blocks(parts.range(part), tiling.nc) {
                    let (worker, panels) = (worker.on(thread), panels.from(0, rows.start));
                    let b = under.with_rows(rows).transposed();
                    worker.pack(b, panels);
                    worker.apply_to_panels(Action::Solve, &Triangle::lower(diagonal, false), panels, b.columns);
                    worker.unpack(panels, b);
                }
            });

            // The rest is symmetric, so its transpose has the same update.
            let (trailing, next) = (l.part(done..side, done..side), block.min(rest));
            let (c, uplo) = if l.is_by_rows() { (trailing, Uplo::Lower) } else { (trailing.transposed(), Uplo::Upper) };
            let height = rows_of_a_task(tiling, rest);
            let (bands, failure) = (if next == rest { 0 } else { rest.div_ceil(height) }, OnceLock::new());
            share(tiling.threads, 1 + bands, |thread, task| {
                // After the next block on the diagonal come the bands of rows beside it, the longest first.
                let (rows, columns) = match (task, uplo) {
                    (0, _) => (0..next, 0..next),
                    (_, Uplo::Lower) => {
                        let (top, bottom) = ((bands - task) * height, rest.min((bands - task + 1) * height));
                        (top.max(next)..bottom.max(next), 0..bottom)
                    }
                    (_, Uplo::Upper) => {
                        let top = (task - 1) * height;
                        (top..rest.min(top + height), next.max(top - top % tiling.width)..rest)
                    }
                };
                let worker = worker.on(thread);
                worker.sweep_square([under, c], panels, [rows, columns], [-1.0, 1.0], uplo);
                if task == 0
                    && let Err(column) = recurse(worker, trailing.part(0..next, 0..next))
                {
                    failure.get_or_init(|| done + column);
                }
            });
            failure.into_inner().map_or(Ok(()), Err)?;
        }
    }
    Ok(())
}

/// On one thread, by halves.
unsafe fn recurse<T: Real>(worker: Worker<T>, l: View<T>) -> Result<(), usize> {
    let side = l.rows;
    // SAFETY: the caller's contract.
    unsafe {
        if side <= PLAIN_SIDE {
            return plainly(l);
        }
        let half = (side / 2).next_multiple_of(4);
        let [first, under, second] =
            [l.part(0..half, 0..half), l.part(half..side, 0..half), l.part(half..side, half..side)];
        recurse(worker, first)?;
        worker.apply(Action::Solve, &[Triangle::lower(first, false)], under.transposed(), 1.0);
        worker.multiply([under, under.transposed(), second], [-1.0, 1.0], Some(Diagonal::seen_from(Uplo::Lower, 0, 0)));
        recurse(worker, second).map_err(|column| half + column)
    }
}

/// Element by element. As in LAPACK, a pivot that fails is left on the diagonal.
unsafe fn plainly<T: Real>(l: View<T>) -> Result<(), usize> {
    for column in 0..l.rows {
        // SAFETY: the caller's contract.
        unsafe {
            let reduced =
                |row| (0..column).fold(*l.at(row, column), |rest, term| rest - *l.at(row, term) * *l.at(column, term));
            let square = reduced(column);
            if square.is_nan() || square <= T::of(0.0) {
                *l.at(column, column) = square;
                return Err(column);
            }
            *l.at(column, column) = square.sqrt();
            let reciprocal = T::of(1.0) / square.sqrt();
            (column + 1..l.rows).for_each(|row| *l.at(row, column) = reduced(row) * reciprocal);
        }
    }
    Ok(())
}
