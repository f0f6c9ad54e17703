//! Substitution on all threads. A thread that solves for its own right-hand sides reads the whole triangle, which takes
//! most of the time if they are few. Here each reads only some rows of it.

use std::ops::Range;

use super::product::even_block;
use super::{Action, Panels, Real, Triangle, View, Worker, blocks, share};
use crate::cut::Cut;

/// The least and the most rows that are solved for at once, while most threads wait.
const STEP: (usize, usize) = (48, 128);

/// Whether that is likely to be the faster way for a triangle of this side.
pub(crate) fn is_solved_together(side: usize, columns: usize, threads: usize) -> bool {
    threads > 1 && side >= 3 * STEP.1 && columns <= 8 * threads
}

impl<T: Real> Worker<'_, T> {
    /// Solves as [`Self::apply`] does, under the same contract, but on all threads. It must be the first thread's worker.
    pub unsafe fn solve_together(self, triangles: &[Triangle<T>], b: View<T>, alpha: f64) {
        let (tiling, side) = (self.tiling, b.rows);
        let step = (side / tiling.threads).clamp(STEP.0, STEP.1).next_multiple_of(tiling.height).min(tiling.kc);
        let in_parts = |size: usize, grain: usize, work: &(dyn Fn(Worker<T>, Range<usize>) + Sync)| {
            let cut = Cut::whole(size, grain).into_parts(tiling.threads);
            share(cut.parts, cut.parts, |thread, part| work(self.on(thread), cut.range(part)));
        };
        for columns in blocks(0..b.columns, even_block(b.columns, tiling.nc, tiling.width)) {
            let (b, panels) = (b.with_columns(columns), Panels::packed(self.packed_b(), tiling.width, side));
            // SAFETY: the caller's contract. Each part writes only its own panels, or its own rows after those solved for.
            unsafe {
                in_parts(b.columns, tiling.width, &|worker, columns| {
                    let (panels, b) = (panels.from(0, columns.start), b.with_columns(columns));
                    b.transposed_if(!b.is_by_rows()).scale(alpha, None);
                    worker.pack(b, panels);
                });
                for (triangle, steps) in triangles.iter().flat_map(|it| blocks(0..side, step).map(move |s| (it, s))) {
                    let (done, solved) = (steps.end, triangle.rows(steps.clone()));
                    let diagonal = Triangle { view: triangle.view.part(solved.clone(), solved.clone()), ..*triangle };
                    in_parts(b.columns, tiling.width, &|worker, columns| {
                        let panels = panels.from(solved.start, columns.start);
                        worker.apply_to_panels(Action::Solve, &diagonal, panels, columns.len());
                    });
                    in_parts(side - done, tiling.height, &|worker, later| {
                        let later = done + later.start..done + later.end;
                        worker.take_in(Action::Solve, triangle, panels, b.columns, [later, steps.clone()]);
                    });
                }
                in_parts(b.columns, tiling.width, &|worker, columns| {
                    worker.unpack(panels.from(0, columns.start), b.with_columns(columns));
                });
            }
        }
    }
}
