//! What a call is checked on, and its result in f64, from four real products of separate real and imaginary parts.

use super::{Complex, Form, Routine, Side};
use crate::Trial;
use crate::op::dense::{Draw, Matrix, UNTOUCHED, Uplo};
use crate::trial::Tolerance;

/// A complex matrix: its real part and its imaginary one.
pub(super) struct Parts([Matrix; 2]);

fn times([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    [a * c - b * d, a * d + b * c]
}

impl Parts {
    fn filled(rows: usize, columns: usize, value: f64) -> Self {
        Self([(); 2].map(|()| Matrix::from_fn(rows, columns, |_, _| value)))
    }

    fn drawn(draw: &Draw, operand: u64, rows: usize, columns: usize) -> Self {
        Self([0, 1].map(|part| draw.dense(2 * operand + part, rows, columns)))
    }

    fn at(&self, row: usize, column: usize) -> [f64; 2] {
        self.0.each_ref().map(|part| part.at(row, column))
    }

    fn map(&self, change: impl Fn(usize, usize, [f64; 2]) -> [f64; 2]) -> Self {
        Self([0, 1].map(|part| self.0[0].map(|row, column, _| change(row, column, self.at(row, column))[part])))
    }

    fn in_form(self, form: Form) -> Self {
        let turned = Self(self.0.map(|part| part.transposed_if(form != Form::N)));
        if form == Form::C { turned.map(|_, _, [real, imaginary]| [real, -imaginary]) } else { turned }
    }

    fn times(&self, other: &Self) -> Self {
        let ([a, b], [c, d]) = (&self.0, &other.0);
        let (bd, bc) = (b.times(d), b.times(c));
        Self([
            a.times(c).map(|row, column, ac| ac - bd.at(row, column)),
            a.times(d).map(|row, column, ad| ad + bc.at(row, column)),
        ])
    }

    /// Its numbers in the order in which BLAS stores them.
    pub fn interleaved(&self) -> Vec<f64> {
        self.0[0].values.iter().zip(&self.0[1].values).flat_map(|(&real, &imaginary)| [real, imaginary]).collect()
    }
}

impl Complex {
    /// A, B or C before the call. Whatever the call must not read is NaN, but for the imaginary parts of a Hermitian
    /// diagonal, which BLIS multiplies by zero.
    pub(super) fn stored(&self, trial: &Trial, index: usize) -> Parts {
        let (draw, layout) = (Draw { trial, dtype: self.dtype }, self.layouts()[index]);
        let (unread, drawn) = (
            || Parts::filled(layout.lines, layout.length, f64::NAN),
            || Parts::drawn(&draw, index as u64, layout.lines, layout.length),
        );
        match (index, self.routine) {
            (2, Routine::Herk) => if self.beta_zero { unread() } else { drawn() }.map(|row, column, value| match self
                .uplo
                .contains(row, column)
            {
                true if row == column => [value[0], UNTOUCHED],
                true => value,
                false => [UNTOUCHED; 2],
            }),
            (2, _) if self.beta_zero => unread(),
            (2, _) => drawn(),
            _ if trial.alpha == 0.0 || layout.span() == 0 => unread(),
            (0, Routine::Trsm) => self.triangle(&draw).map(|row, column, value| {
                let is_read = self.uplo.contains(row, column) && !(self.is_unit && row == column);
                if is_read { value } else { [f64::NAN; 2] }
            }),
            (_, Routine::Trsm) => {
                let a = self.triangle(&draw).in_form(self.forms[0]);
                if self.side == Side::Left { a.times(&drawn()) } else { drawn().times(&a) }
            }
            _ => drawn(),
        }
    }

    /// The operand that is written, after the call, and how close it must be.
    pub(super) fn answer(&self, trial: &Trial) -> (Parts, Tolerance) {
        let (draw, [alpha, beta]) = (Draw { trial, dtype: self.dtype }, self.widened([trial.alpha, trial.beta]));
        if self.routine == Routine::Trsm {
            let x = Parts::drawn(&draw, 1, self.m, self.n).map(|_, _, value| times(alpha, value));
            return (x, draw.substitution_tolerance(2 * self.order()).times(2.0));
        }
        let factor = |index: usize| self.stored(trial, index).in_form(self.forms[index]);
        let product = match self.routine {
            _ if trial.alpha == 0.0 => Parts::filled(self.m, self.n, 0.0),
            Routine::Herk => factor(0).times(&factor(0).in_form(Form::C)),
            _ => factor(0).times(&factor(1)),
        };
        let (c, is_update) = (self.stored(trial, 2), self.routine == Routine::Herk);
        let result = product.map(|row, column, value| {
            let (new, old) = (times(alpha, value), c.at(row, column));
            let old = if is_update && row == column { [old[0], 0.0] } else { old };
            let kept = if self.beta_zero { [0.0; 2] } else { times(beta, old) };
            match is_update {
                true if !self.uplo.contains(row, column) => [UNTOUCHED; 2],
                true if row == column => [new[0] + kept[0], 0.0],
                _ => [new[0] + kept[0], new[1] + kept[1]],
            }
        });
        // As for a real update, but each part has twice the terms, and alpha is larger.
        let terms = 4.0 * self.k as f64;
        (result, draw.tolerance(4.0 * terms + 64.0, 16.0 + 2.0 * terms.sqrt()))
    }

    /// The whole of a triangular A. In the exact trial, each element of its diagonal is real or imaginary.
    fn triangle(&self, draw: &Draw) -> Parts {
        let (side, is_unit) = (self.order(), self.is_unit);
        let lower = Parts([6, 7].map(|number| draw.lower(number, side, side, is_unit)));
        let lower = lower.map(|row, column, [real, imaginary]| match row % 3 {
            _ if row != column => [real / 2.0, imaginary / 2.0],
            _ if is_unit => [1.0, 0.0],
            0 if !draw.is_exact() => [real, -imaginary],
            1 => [0.0, imaginary],
            _ => [-real, 0.0],
        });
        lower.in_form(if self.uplo == Uplo::Upper { Form::T } else { Form::N })
    }
}
