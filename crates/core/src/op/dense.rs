//! What operations on triangles share: which triangle is stored, and the matrices that they are checked on.
//!
//! A random triangle is singular to working precision, and a random matrix has no known factors. So a trial draws the
//! answer, with a strong diagonal, and multiplies it out to get the question.

use fastrand::Rng;

use super::product::{self, Factor};
use super::{Fill, Layout, Operand, ProblemError};
use crate::host::round;
use crate::trial::{Data, Tolerance};
use crate::{DType, Element, FULL_ALIGN, Trial};

/// What the triangle that a call must leave alone holds. It would spoil any result that it entered.
pub(super) const UNTOUCHED: f64 = 777.0;

/// Which triangle of a matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Uplo {
    /// The diagonal and what is under it.
    Lower,
    /// The diagonal and what is over it.
    Upper,
}

impl Uplo {
    /// The other one.
    pub const fn flipped(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }

    /// Whether it has this element.
    pub const fn contains(self, row: usize, column: usize) -> bool {
        match self {
            Self::Lower => column <= row,
            Self::Upper => column >= row,
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        match text.to_ascii_lowercase().as_str() {
            "l" | "lower" => Ok(Self::Lower),
            "u" | "upper" => Ok(Self::Upper),
            _ => Err("L or U"),
        }
    }

    pub(super) fn draw(rng: &mut Rng) -> Self {
        if rng.bool() { Self::Lower } else { Self::Upper }
    }
}

/// Reads a type that BLAS and LAPACK have.
pub(super) fn real_type(text: &str) -> Result<DType, &'static str> {
    text.parse().ok().filter(|dtype| matches!(dtype, DType::F32 | DType::F64)).ok_or("f32 or f64")
}

/// Reads whether a triangle's diagonal is all ones.
pub(super) fn is_unit(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "u" | "unit" => Ok(true),
        "n" | "nonunit" => Ok(false),
        _ => Err("N or U"),
    }
}

/// One matrix.
pub(super) fn layout(lines: usize, length: usize, ld: usize) -> Layout {
    Layout { lines, length, ld, batch: 1, stride: 0 }
}

/// An operand whose values the operation [makes](super::Operation::input).
pub(super) fn operand(name: &str, element: Element, layout: Layout, is_written: bool) -> Operand {
    Operand { name: name.to_owned(), element, layout, fill: Fill::Dense, is_written }
}

/// A, B and C, of which the one at this index is written.
pub(super) fn three_operands(dtype: DType, layouts: [Layout; 3], result: usize) -> Vec<Operand> {
    (0..3).map(|at| operand(["a", "b", "c"][at], Element::Float(dtype), layouts[at], at == result)).collect()
}

/// Checks those of A, B and C.
pub(super) fn check_leading_dimensions(layouts: [Layout; 3]) -> Result<(), ProblemError> {
    match ["lda", "ldb", "ldc"].into_iter().zip(layouts).find(|(_, layout)| layout.ld < layout.length) {
        Some((key, layout)) => Err(ProblemError::new(key, layout.ld, format!("at least {}", layout.length))),
        None => Ok(()),
    }
}

/// A matrix of one line makes no use of its leading dimension.
pub(super) fn canonical_ld(layout: Layout) -> usize {
    if layout.lines <= 1 { layout.length.max(1) } else { layout.ld }
}

/// A leading dimension for the conformance suite: tight, a little over, or aligned.
pub(super) fn padded(length: usize, rng: &mut Rng) -> usize {
    [length.max(1), length + rng.usize(1..20), length.max(1).next_multiple_of(FULL_ALIGN)][rng.usize(..3)]
}

/// A matrix in f64, by rows.
#[derive(Clone, Default)]
pub(super) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<f64>,
}

impl Matrix {
    pub fn from_fn(rows: usize, columns: usize, mut value: impl FnMut(usize, usize) -> f64) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        for row in 0..if columns == 0 { 0 } else { rows } {
            values.extend((0..columns).map(|column| value(row, column)));
        }
        Self { rows, columns, values }
    }

    pub fn at(&self, row: usize, column: usize) -> f64 {
        self.values[row * self.columns + column]
    }

    /// The matrix of what a function makes of each element's place and value.
    pub fn map(&self, change: impl Fn(usize, usize, f64) -> f64) -> Self {
        Self::from_fn(self.rows, self.columns, |row, column| change(row, column, self.at(row, column)))
    }

    pub fn transposed(&self) -> Self {
        // A few rows at a time, so that each cache line is read and written once.
        const BAND: usize = 16;
        let mut values = vec![0.0; self.values.len()];
        for top in (0..if self.columns == 0 { 0 } else { self.rows }).step_by(BAND) {
            for column in 0..self.columns {
                (top..self.rows.min(top + BAND))
                    .for_each(|row| values[column * self.rows + row] = self.at(row, column));
            }
        }
        Self { rows: self.columns, columns: self.rows, values }
    }

    pub fn transposed_if(self, is_wanted: bool) -> Self {
        if is_wanted { self.transposed() } else { self }
    }

    /// One triangle, with this value in the other.
    pub fn triangle(&self, uplo: Uplo, elsewhere: f64) -> Self {
        self.map(|row, column, value| if uplo.contains(row, column) { value } else { elsewhere })
    }

    pub fn times(&self, other: &Self) -> Self {
        assert_eq!(self.columns, other.rows);
        self.times_factor(Factor { values: &other.values, steps: [other.columns, 1] }, other.columns)
    }

    pub fn times_transpose_of(&self, other: &Self) -> Self {
        assert_eq!(self.columns, other.columns);
        self.times_factor(Factor { values: &other.values, steps: [1, other.columns] }, other.rows)
    }

    fn times_factor(&self, other: Factor, columns: usize) -> Self {
        let (own, mut values) =
            (Factor { values: &self.values, steps: [self.columns, 1] }, vec![0.0; self.rows * columns]);
        product::multiply([own, other], [columns, self.columns], 1.0, &mut values);
        Self { rows: self.rows, columns, values }
    }
}

/// Draws the matrices of one trial. Each depends only on the trial and on the number that it is asked for by.
pub(super) struct Draw<'a> {
    pub trial: &'a Trial,
    pub dtype: DType,
}

impl Draw<'_> {
    pub fn is_exact(&self) -> bool {
        self.trial.data == Data::Integers
    }

    fn rng(&self, number: u64) -> Rng {
        Rng::with_seed(self.trial.seed.wrapping_mul(64).wrapping_add(number))
    }

    /// Elements between -1 and 1. In the exact trial they are integers, so few that no sum of their products is rounded.
    pub fn dense(&self, number: u64, rows: usize, columns: usize) -> Matrix {
        let (mut rng, density) = (self.rng(number), f64::from(1 << 20) / rows.max(columns) as f64);
        Matrix::from_fn(rows, columns, |_, _| match self.is_exact() {
            true if density < 1.0 && rng.f64() > density => 0.0,
            true => rng.i8(-1..=1).into(),
            false => round(self.dtype, 2.0 * rng.f64() - 1.0),
        })
    }

    /// A lower triangle or trapezium. Its diagonal is from 1 to 2, or is 1, and all under that is smaller.
    ///
    /// A random one is well conditioned. An exact one is not, but has only powers of two on its diagonal, so substitution
    /// makes no error for it to magnify.
    pub fn lower(&self, number: u64, rows: usize, columns: usize, is_unit: bool) -> Matrix {
        let scale = if self.is_exact() { 0.5 } else { 0.5 / (columns as f64).sqrt() };
        self.dense(number, rows, columns).map(|row, column, value| match row.cmp(&column) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal if is_unit => 1.0,
            std::cmp::Ordering::Equal => round(self.dtype, 1.0 + value.abs()),
            std::cmp::Ordering::Greater => round(self.dtype, scale * value),
        })
    }

    /// How close a factor or a solution must be, for triangles of this side.
    pub fn substitution_tolerance(&self, side: usize) -> Tolerance {
        // Each element has that many roundings of a value near 1, and the triangles' condition is under 10.
        self.tolerance(128.0 + 32.0 * (side as f64).sqrt(), 0.0)
    }

    /// A tolerance, in units of the type's roundoff. The exact trial has none.
    pub fn tolerance(&self, absolute: f64, relative: f64) -> Tolerance {
        Tolerance { absolute, relative }.times(if self.is_exact() { 0.0 } else { self.dtype.roundoff() })
    }
}
