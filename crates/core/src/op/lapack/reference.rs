//! What a call is checked on: the product of drawn factors, and a right-hand side that is made from a drawn solution.

use fastrand::Rng;

use super::Lapack;
use crate::Trial;
use crate::op::Trans;
use crate::op::dense::{Draw, Matrix, UNTOUCHED};
use crate::trial::Bounds;

/// The factors of a trial. A is L·U, with its rows exchanged.
struct Factors {
    l: Matrix,
    u: Matrix,
    /// The row that changes places with each, from the first on.
    pivots: Vec<usize>,
}

impl Lapack {
    /// An operand before the call. One that is only written has no values.
    pub(super) fn before(&self, trial: &Trial, index: usize) -> Vec<f64> {
        let draw = Draw { trial, dtype: self.dtype };
        let matrix = match index {
            0 if self.routine.factors() => {
                let factors = self.factors(&draw);
                self.stored(factors.exchanged(factors.l.times(&factors.u), true))
            }
            0 => self.packed(&self.factors(&draw)),
            1 if self.nrhs > 0 => {
                let (factors, x) = (self.factors(&draw), self.solution(&draw));
                match self.trans {
                    Trans::N => factors.exchanged(factors.l.times(&factors.u.times(&x)), true),
                    Trans::T => {
                        factors.u.transposed().times(&factors.l.transposed().times(&factors.exchanged(x, false)))
                    }
                }
            }
            2 if !self.routine.factors() => return self.trial_pivots().iter().map(|&row| (row + 1) as f64).collect(),
            _ => return Vec::new(),
        };
        matrix.transposed().values
    }

    /// The right values of the operands that are written.
    pub(super) fn after(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        let (draw, [a, b, ..]) = (Draw { trial, dtype: self.dtype }, self.layouts());
        let tolerance = draw.substitution_tolerance(self.m.min(self.n)).times(slack);
        let near = |layout, matrix: Matrix| Bounds::around(self.dtype, layout, &matrix.transposed().values, tolerance);
        let exactly = |bytes: Vec<u8>| Bounds { low: bytes.clone(), high: bytes };
        let (solution, info) = (near(b, self.solution(&draw)), exactly(0u64.to_ne_bytes().into()));
        if !self.routine.factors() {
            return vec![solution, info];
        }
        let factors = self.factors(&draw);
        let pivots = exactly(factors.pivots.iter().flat_map(|&row| (row as u64 + 1).to_ne_bytes()).collect());
        vec![near(a, self.packed(&factors)), solution, pivots, info]
    }

    /// The pivots of every trial, counted from 0. They are as scattered as those of a random matrix.
    pub fn trial_pivots(&self) -> Vec<usize> {
        let mut rng = Rng::with_seed(self.m as u64);
        (0..self.pivots()).map(|row| rng.usize(row..self.m)).collect()
    }

    fn solution(&self, draw: &Draw) -> Matrix {
        draw.dense(2, self.m, self.nrhs)
    }

    /// All of L under its diagonal is well below 1, so partial pivoting has no choice but these pivots.
    fn factors(&self, draw: &Draw) -> Factors {
        let (side, is_cholesky) = (self.m.min(self.n), self.routine.is_cholesky());
        let l = draw.lower(0, self.m, side, !is_cholesky);
        let signed = |lower: Matrix| lower.map(|_, column, value| if column % 3 == 1 { -value } else { value });
        let u = if is_cholesky { l.transposed() } else { signed(draw.lower(1, self.n, side, false)).transposed() };
        Factors { l, u, pivots: self.trial_pivots() }
    }

    /// The factors as they replace A.
    fn packed(&self, Factors { l, u, .. }: &Factors) -> Matrix {
        let both = |row, column| if row > column { l.at(row, column) } else { u.at(row, column) };
        self.stored(Matrix::from_fn(self.m, self.n, both))
    }

    /// What is stored of a whole A.
    fn stored(&self, a: Matrix) -> Matrix {
        if self.routine.is_cholesky() { a.triangle(self.uplo, UNTOUCHED) } else { a }
    }
}

impl Factors {
    /// A matrix with the pivots' exchanges made in its rows, or undone.
    fn exchanged(&self, mut matrix: Matrix, undoes: bool) -> Matrix {
        let (count, length) = (self.pivots.len(), matrix.columns);
        for row in (0..count).map(|step| if undoes { count - 1 - step } else { step }) {
            (0..length)
                .for_each(|column| matrix.values.swap(row * length + column, self.pivots[row] * length + column));
        }
        matrix
    }
}
