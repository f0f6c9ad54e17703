//! What a call is checked on, and its result in f64 by code that shares nothing with our kernels.

use super::{Level3, Routine, Side};
use crate::Trial;
use crate::op::Trans;
use crate::op::dense::{Draw, Matrix, UNTOUCHED, Uplo};
use crate::trial::Tolerance;

impl Level3 {
    /// A, B or C before the call. Whatever the call must not read is NaN.
    pub(super) fn stored(&self, trial: &Trial, index: usize) -> Matrix {
        let (draw, layout) = (Draw { trial, dtype: self.dtype }, self.layouts()[index]);
        let unread = || Matrix::from_fn(layout.lines, layout.length, |_, _| f64::NAN);
        match (index, self.routine) {
            (2, routine) => {
                let c = if self.beta_zero { unread() } else { draw.dense(2, layout.lines, layout.length) };
                if routine.is_rank_update() { c.triangle(self.uplo, UNTOUCHED) } else { c }
            }
            _ if trial.alpha == 0.0 || layout.span() == 0 => unread(),
            (_, Routine::Syrk | Routine::Syr2k) => self.factor(&draw, index).transposed_if(self.trans == Trans::T),
            (0, _) => {
                let a = self.square(&draw).triangle(self.uplo, f64::NAN);
                a.map(|row, column, value| if self.is_unit && row == column { f64::NAN } else { value })
            }
            (_, Routine::Trsm) => self.product(&draw).map(|_, _, value| value / trial.alpha),
            _ => self.factor(&draw, 1),
        }
    }

    /// The operand that is written, after the call, and how close it must be.
    pub(super) fn answer(&self, trial: &Trial) -> (Matrix, Tolerance) {
        let (draw, Trial { alpha, beta, .. }) = (Draw { trial, dtype: self.dtype }, *trial);
        if self.routine == Routine::Trsm {
            let x = self.factor(&draw, 1).map(|_, _, value| if alpha == 0.0 { 0.0 } else { value });
            return (x, draw.substitution_tolerance(self.order()));
        }
        let c = self.stored(trial, 2);
        let result = self.product(&draw).map(|row, column, value| match self.routine {
            Routine::Syrk | Routine::Syr2k if !self.uplo.contains(row, column) => UNTOUCHED,
            _ if self.beta_zero => alpha * value,
            _ => alpha * value + beta * c.at(row, column),
        });
        // As for a product, but the terms on a rank update's diagonal have one sign, so its partial sums grow faster.
        let terms = if self.routine.is_rank_update() { 2 * self.columns } else { self.order() } as f64;
        (result, draw.tolerance(4.0 * terms + 32.0, 16.0 + 2.0 * terms.sqrt()))
    }

    /// op(A) or op(B) of a rank update, and otherwise B, or the solution that replaces it.
    fn factor(&self, draw: &Draw, index: usize) -> Matrix {
        draw.dense(index as u64, self.rows, self.columns)
    }

    /// The whole of a symmetric or triangular A.
    fn square(&self, draw: &Draw) -> Matrix {
        let side = self.order();
        if self.routine == Routine::Symm {
            let any = draw.dense(0, side, side);
            return any.map(|row, column, _| any.at(row.max(column), row.min(column)));
        }
        // Every third row changes its sign, since a diagonal may have either.
        let lower = draw.lower(0, side, side, self.is_unit);
        let lower = lower.map(|row, _, value| if row % 3 == 1 && !self.is_unit { -value } else { value });
        lower.transposed_if(self.uplo == Uplo::Upper)
    }

    /// The routine's product, without its scalars.
    fn product(&self, draw: &Draw) -> Matrix {
        match self.routine {
            Routine::Syrk => {
                let a = self.factor(draw, 0);
                a.times_transpose_of(&a)
            }
            Routine::Syr2k => {
                let half = self.factor(draw, 0).times_transpose_of(&self.factor(draw, 1));
                half.map(|row, column, value| value + half.at(column, row))
            }
            _ => {
                let (a, b) = (self.square(draw).transposed_if(self.trans == Trans::T), self.factor(draw, 1));
                if self.side == Side::Left { a.times(&b) } else { b.times(&a) }
            }
        }
    }
}
