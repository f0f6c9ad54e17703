//! Complex products and substitutions, on the real tiles.
//!
//! A row of complex numbers is a row of twice as many real ones. So A and C are used where they lie, and each row of B is
//! packed as two: itself, which the real parts of A multiply, and i times itself, which the imaginary parts do. The tiles
//! then do exactly the arithmetic of the complex product. This is Van Zee's 1m method.

use kernsmith_core::problem::Uplo;

use super::product::even_block;
use super::{Diagonal, Panels, Real, View, Worker, blocks, is_normal};

/// Substitution goes element by element within triangles of at most this side.
const LEAF: usize = 8;
/// The rows of B that are packed side by side, so that it is read in long runs whichever way it lies.
const PACKED_TERMS: usize = 8;

#[inline(always)]
fn times<T: Real>([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
    [a * c - b * d, a * d + b * c]
}

/// By Smith's method, which squares neither part.
fn reciprocal<T: Real>([real, imaginary]: [T; 2]) -> [T; 2] {
    let is_mostly_real = real.abs() >= imaginary.abs();
    let (large, small) = if is_mostly_real { (real, imaginary) } else { (imaginary, real) };
    let ratio = small / large;
    let scale = T::of(1.0) / (large + small * ratio);
    if is_mostly_real { [scale, -ratio * scale] } else { [ratio * scale, -scale] }
}

impl<T: Real> View<[T; 2]> {
    /// A matrix that is by rows, as its real numbers.
    pub fn as_real(self) -> View<T> {
        View::by_rows(self.at(0, 0).cast(), self.rows, 2 * self.columns, 2 * self.row)
    }

    /// Multiplies it. With a factor of zero it is not read.
    pub unsafe fn scale_by(self, factor: [f64; 2]) {
        let lines = self.transposed_if(!self.is_by_rows());
        // SAFETY: the caller owns the matrix.
        unsafe {
            if factor[1] == 0.0 {
                return lines.as_real().scale(factor[0], None);
            }
            for row in 0..if lines.columns == 0 { 0 } else { lines.rows } {
                lines.line(row, 0..lines.columns).iter_mut().for_each(|it| *it = times(*it, factor.map(T::of)));
            }
        }
    }
}

/// A matrix that is only read, or its conjugate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Factor<T> {
    pub view: View<[T; 2]>,
    pub is_conjugate: bool,
}

impl<T: Real> Factor<T> {
    /// The same for another view.
    pub fn with(self, view: View<[T; 2]>) -> Self {
        Self { view, ..self }
    }

    #[inline(always)]
    unsafe fn get(&self, row: usize, column: usize) -> [T; 2] {
        // SAFETY: the caller's contract.
        let [real, imaginary] = unsafe { *self.view.at(row, column) };
        [real, if self.is_conjugate { -imaginary } else { imaginary }]
    }

    /// Whether each element of its diagonal has a reciprocal that is neither zero, infinite nor NaN.
    pub unsafe fn has_regular_diagonal(&self) -> bool {
        (0..self.view.rows).all(|row| {
            // SAFETY: the caller's contract. The bits of magnitudes are in their order, and comparing those raises no flag.
            let [a, b] = unsafe { self.get(row, row) }.map(T::abs);
            is_normal(if a.into().to_bits() > b.into().to_bits() { a } else { b })
        })
    }
}

/// For each function, the caller must own what is written, and the worker's scratch must have been sized for the real
/// product of twice the terms and twice the columns.
impl<T: Real> Worker<'_, T> {
    /// C = alpha·A·B + beta·C, for sums of at least one term. With a diagonal, C must be by rows.
    pub unsafe fn multiply_complex(
        self,
        [a, b]: [Factor<T>; 2],
        c: View<[T; 2]>,
        (alpha, mut beta): ([f64; 2], f64),
        diagonal: Option<Diagonal>,
    ) {
        let (tiling, depth) = (self.tiling, a.view.columns);
        // SAFETY: the caller's contract. Each block is at most `kc` by `nc` real numbers, and lies within the matrices.
        unsafe {
            if !c.is_by_rows() {
                let turned = [b, a].map(|factor| factor.with(factor.view.transposed()));
                return self.multiply_complex(turned, c.transposed(), (alpha, beta), None);
            }
            if c.rows == 0 {
                return;
            }
            let reached = diagonal.map_or(0..c.columns, |diagonal| diagonal.reach(&(0..c.rows), 0..c.columns));
            // The tiles apply a real alpha, and packing applies any other.
            let (packed_alpha, alpha) = if alpha[1] == 0.0 { (None, alpha[0]) } else { (Some(alpha.map(T::of)), 1.0) };
            for terms in blocks(0..depth, even_block(depth, tiling.kc / 2, 1)) {
                for columns in blocks(reached.clone(), even_block(reached.len(), tiling.nc / 2, tiling.width / 2)) {
                    let b = b.with(b.view.part(terms.clone(), columns.clone()));
                    let panels = match packed_alpha {
                        None => self.expand(b, a.is_conjugate, |value| value),
                        Some(alpha) => self.expand(b, a.is_conjugate, |value| times(value, alpha)),
                    };
                    for rows in blocks(0..c.rows, tiling.mc()) {
                        let edge = diagonal.map(|it| it.moved(rows.start, columns.start));
                        if edge.is_none_or(|edge| !edge.reach(&(0..rows.len()), 0..columns.len()).is_empty()) {
                            let a = self.gather(a.view.part(rows.clone(), terms.clone()));
                            let c = c.part(rows, columns.clone()).as_real();
                            self.sweep(a, panels, c, [alpha, beta], edge.map(Diagonal::of_pairs));
                        }
                    }
                }
                beta = 1.0;
            }
        }
    }

    /// Packs a block of B with two rows for each of its own.
    unsafe fn expand(self, b: Factor<T>, is_a_conjugate: bool, change: impl Fn([T; 2]) -> [T; 2]) -> Panels<T> {
        let width = self.tiling.width;
        let panels = Panels::packed(self.packed_b(), width, 2 * b.view.rows);
        for terms in blocks(0..b.view.rows, PACKED_TERMS) {
            for columns in blocks(0..b.view.columns, width / 2) {
                let first = panels.from(0, 2 * columns.start).first.cast::<[T; 2]>();
                for term in terms.clone() {
                    for (offset, column) in columns.clone().enumerate() {
                        // SAFETY: the caller's contract.
                        unsafe {
                            let ([real, imaginary], to) =
                                (change(b.get(term, column)), first.add(term * width + offset));
                            *to = [real, imaginary];
                            *to.add(width / 2) = if is_a_conjugate { [imaginary, -real] } else { [-imaginary, real] };
                        }
                    }
                }
            }
        }
        panels
    }

    /// A block of A as real rows, which are copied if it lies by columns.
    unsafe fn gather(self, a: View<[T; 2]>) -> View<T> {
        if a.is_by_rows() {
            return a.as_real();
        }
        let ld = self.tiling.padded(2 * a.columns) / 2;
        let packed = View::<[T; 2]>::by_rows(self.packed_a().cast(), a.rows, a.columns, ld);
        for column in 0..a.columns {
            // SAFETY: the scratch has room for a block of rows.
            (0..a.rows).for_each(|row| unsafe { *packed.at(row, column) = *a.at(row, column) });
        }
        packed.as_real()
    }

    /// Replaces B by A⁻¹·B for a triangular A, by halves.
    pub unsafe fn solve_complex(self, a: Factor<T>, uplo: Uplo, is_unit: bool, b: View<[T; 2]>) {
        let side = b.rows;
        // SAFETY: the caller's contract, and the rows of B that a product reads are not those that it writes.
        unsafe {
            if side <= LEAF {
                return substitute(a, uplo, is_unit, b);
            }
            let half = (side / 2).next_multiple_of(LEAF);
            let (first, second) =
                if uplo == Uplo::Lower { (0..half, half..side) } else { (side - half..side, 0..side - half) };
            let [solved, rest] = [&first, &second].map(|rows| b.with_rows(rows.clone()));
            self.solve_complex(a.with(a.view.part(first.clone(), first.clone())), uplo, is_unit, solved);
            let factors = [a.with(a.view.part(second.clone(), first)), Factor { view: solved, is_conjugate: false }];
            self.multiply_complex(factors, rest, ([-1.0, 0.0], 1.0), None);
            self.solve_complex(a.with(a.view.part(second.clone(), second)), uplo, is_unit, rest);
        }
    }
}

unsafe fn substitute<T: Real>(a: Factor<T>, uplo: Uplo, is_unit: bool, b: View<[T; 2]>) {
    let (side, zero) = (b.rows, [T::of(0.0); 2]);
    let row_of = |step: usize| if uplo == Uplo::Lower { step } else { side - 1 - step };
    let mut steps = [[zero; LEAF]; LEAF];
    // SAFETY: the caller's contract. Only the stored triangle is read.
    unsafe {
        for (step, line) in steps.iter_mut().enumerate().take(side) {
            (0..step).for_each(|term| line[term] = a.get(row_of(step), row_of(term)));
            if !is_unit {
                line[step] = reciprocal(a.get(row_of(step), row_of(step)));
            }
        }
        for column in 0..b.columns {
            let mut solved = [zero; LEAF];
            for (step, line) in steps.iter().enumerate().take(side) {
                let value = b.at(row_of(step), column);
                let terms = line[..step].iter().zip(&solved).map(|(&factor, &x)| times(factor, x));
                let rest = terms.fold(*value, |rest, term| [rest[0] - term[0], rest[1] - term[1]]);
                solved[step] = if is_unit { rest } else { times(rest, line[step]) };
                *value = solved[step];
            }
        }
    }
}
