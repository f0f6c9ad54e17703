//! Solving with a triangle, and multiplying by one, in place.
//!
//! The right-hand sides are packed into panels first, whichever way they are stored. Substitution is then a matter of
//! tiles too: a strip of rows takes in the rows before it as one product, and each of its rows takes in the rest as a
//! tile of one row, whose scalars divide by the diagonal. No block is ever inverted, so the error is that of substitution.

use std::ops::Range;

use kernsmith_core::problem::Uplo;

use super::product::even_block;
use super::{Panels, Real, View, Worker, blocks};

/// Packing costs more than it saves on a triangle of at most this many rows, or on this many multiply-adds.
const PLAIN_SIDE: usize = 4;
const PLAIN_WORK: usize = 300;

/// One triangle of a square matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Triangle<T> {
    pub view: View<T>,
    pub uplo: Uplo,
    /// Whether its diagonal is all ones, and is not read.
    pub is_unit: bool,
}

/// What is done with a triangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Solve,
    Multiply,
}

impl<T: Real> Triangle<T> {
    pub fn lower(view: View<T>, is_unit: bool) -> Self {
        Self { view, uplo: Uplo::Lower, is_unit }
    }

    pub fn transposed(self) -> Self {
        Self { view: self.view.transposed(), uplo: self.uplo.flipped(), ..self }
    }

    /// The rows that substitution reaches in these steps: from the top of a lower triangle, and the bottom of an upper.
    #[inline(always)]
    pub(super) fn rows(&self, Range { start, end }: Range<usize>) -> Range<usize> {
        if self.uplo == Uplo::Lower { start..end } else { self.view.rows - end..self.view.rows - start }
    }

    #[inline(always)]
    unsafe fn diagonal(&self, row: usize) -> T {
        // SAFETY: the caller's contract.
        if self.is_unit { T::of(1.0) } else { unsafe { *self.view.at(row, row) } }
    }

    /// Whether no element of the diagonal is zero, infinite or NaN. Libraries differ in what they make of those.
    pub unsafe fn is_regular(&self) -> bool {
        // SAFETY: the caller's contract.
        (0..self.view.rows).all(|row| unsafe { is_normal(self.diagonal(row)) })
    }

    /// Element by element, for a small B.
    unsafe fn apply_plainly(&self, action: Action, b: View<T>) {
        let side = self.view.rows;
        for step in 0..side {
            let step = if action == Action::Solve { step } else { side - 1 - step };
            let (row, terms) = (self.rows(step..step + 1).start, self.rows(0..step));
            for column in 0..b.columns {
                // SAFETY: the caller's contract.
                unsafe {
                    let term = |sum, term| sum + *self.view.at(row, term) * *b.at(term, column);
                    let (sum, value) = (terms.clone().fold(T::of(0.0), term), &mut *b.at(row, column));
                    *value = match action {
                        Action::Solve if self.is_unit => *value - sum,
                        Action::Solve => (*value - sum) / self.diagonal(row),
                        Action::Multiply => *value * self.diagonal(row) + sum,
                    };
                }
            }
        }
    }
}

/// Whether a number and its reciprocal are both normal. It looks at the bits, and so raises no flag.
pub(crate) fn is_normal<T: Real>(value: T) -> bool {
    let [size, least] = [value.abs(), T::MIN_POSITIVE].map(|it| it.into().to_bits());
    (least..=(1.0 / T::MIN_POSITIVE.into()).to_bits()).contains(&size)
}

impl<T: Real> Worker<'_, T> {
    /// Applies each triangle in turn to alpha·B, from the left. The caller must own B, and the worker's scratch must have
    /// been sized for it.
    pub unsafe fn apply(self, action: Action, triangles: &[Triangle<T>], b: View<T>, alpha: f64) {
        // SAFETY: the caller's contract. Each block has at most `nc` columns.
        unsafe {
            if b.rows == 0 || b.columns == 0 {
                return;
            }
            b.transposed_if(!b.is_by_rows()).scale(alpha, None);
            if Self::is_plain(b.rows, b.columns) {
                return triangles.iter().for_each(|triangle| triangle.apply_plainly(action, b));
            }
            for columns in blocks(0..b.columns, even_block(b.columns, self.tiling.nc, self.tiling.width)) {
                let b = b.with_columns(columns);
                let panels = self.pack_own(b);
                triangles.iter().for_each(|triangle| self.apply_to_panels(action, triangle, panels, b.columns));
                self.unpack(panels, b);
            }
        }
    }

    /// Whether a B of this size is too small for tiles, and so needs no scratch.
    pub fn is_plain(rows: usize, columns: usize) -> bool {
        let work = rows.saturating_mul(rows).saturating_mul(columns) / 2;
        work <= PLAIN_WORK || (rows <= PLAIN_SIDE && columns <= 2 * PLAIN_SIDE)
    }

    /// The same for a B that is packed. Multiplying takes the steps of solving in reverse.
    pub unsafe fn apply_to_panels(self, action: Action, triangle: &Triangle<T>, b: Panels<T>, columns: usize) {
        let (side, height) = (triangle.view.rows, self.tiling.height);
        // SAFETY: the caller's contract.
        let take_in = |later, earlier| unsafe { self.take_in(action, triangle, b, columns, [later, earlier]) };
        // SAFETY: as above.
        let finish =
            |step, strip: &Range<usize>| unsafe { self.finish_row(action, triangle, b, columns, strip.start..step) };
        if action == Action::Solve {
            for block in blocks(0..side, self.tiling.kc) {
                for strip in blocks(block.clone(), height) {
                    take_in(strip.clone(), block.start..strip.start);
                    strip.clone().for_each(|step| finish(step, &strip));
                }
                take_in(block.end..side, block);
            }
        } else {
            for block in blocks(0..side, self.tiling.kc).rev() {
                take_in(block.end..side, block.clone());
                for strip in blocks(block.clone(), height).rev() {
                    strip.clone().rev().for_each(|step| finish(step, &strip));
                    take_in(strip.clone(), block.start..strip.start);
                }
            }
        }
    }

    /// Takes what the rows of some steps contribute into the rows of later ones.
    #[inline]
    pub(super) unsafe fn take_in(
        self,
        action: Action,
        triangle: &Triangle<T>,
        b: Panels<T>,
        columns: usize,
        [later, earlier]: [Range<usize>; 2],
    ) {
        let sign = if action == Action::Solve { -1.0 } else { 1.0 };
        let (rows, terms) = (triangle.rows(later), triangle.rows(earlier));
        let (from, to) = (b.from(terms.start, 0), b.from(rows.start, 0));
        // SAFETY: the caller's contract, and the rows that are read are not those that are written.
        unsafe { self.sweep_panels(triangle.view.part(rows, terms), from, to, columns, [sign, 1.0]) };
    }

    /// Gives the row that follows these steps what they contribute, and its element of the diagonal.
    #[inline]
    unsafe fn finish_row(
        self,
        action: Action,
        triangle: &Triangle<T>,
        b: Panels<T>,
        columns: usize,
        steps: Range<usize>,
    ) {
        let (row, terms) = (triangle.rows(steps.end..steps.end + 1).start, triangle.rows(steps));
        // SAFETY: the caller's contract.
        unsafe {
            let (diagonal, a) = (triangle.diagonal(row), triangle.view.part(row..row + 1, terms.clone()));
            let update = |alpha: T, beta: T| match terms.is_empty() {
                true if beta == T::of(1.0) => {}
                true => b.change_row(row, columns, |value| value * beta),
                false => self.strip(a, b.from(terms.start, 0), b.from(row, 0), columns, [alpha.into(), beta.into()]),
            };
            match action {
                Action::Multiply => update(T::of(1.0), diagonal),
                Action::Solve if is_normal(diagonal) => update(T::of(-1.0) / diagonal, T::of(1.0) / diagonal),
                Action::Solve => {
                    update(T::of(-1.0), T::of(1.0));
                    b.change_row(row, columns, |value| value / diagonal);
                }
            }
        }
    }
}
