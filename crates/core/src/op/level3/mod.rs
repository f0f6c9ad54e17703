//! The routines of BLAS level 3 that have a symmetric or a triangular matrix.

mod edge_cases;
pub(super) mod keys;
mod reference;
mod text;

use super::dense::{self, Uplo};
use super::keys::check_sizes;
use super::{Declaration, FULL_ALIGN, Fields, Layout, Operand, Operation, ProblemError, Scalars, Trans};
use crate::trial::{Bounds, Data};
use crate::{DType, DeviceKind, Problem, Trial};

/// In the order of [`Routine::ALL`].
const NAMES: [&str; 5] = ["syrk", "syr2k", "symm", "trmm", "trsm"];

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &NAMES,
    keys: &["side", "uplo", "diag"],
    parse: |name, text, start| {
        Problem::from_fields(name, Fields::from_text(&text[start..], &Routine::named(name).size_names())?)
    },
    from_fields: Some(|name, fields| text::parse(Routine::named(name), fields).map(Problem::Level3)),
    draw: Some(|suite, turn, rng| Problem::Level3(edge_cases::draw(suite, turn, rng))),
    group: "level3",
};

/// A routine. With [`Side::Right`], A is the second factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Routine {
    /// C = alpha·op(A)·op(A)ᵀ + beta·C, in one triangle.
    Syrk,
    /// C = alpha·(op(A)·op(B)ᵀ + op(B)·op(A)ᵀ) + beta·C, in one triangle.
    Syr2k,
    /// C = alpha·A·B + beta·C, for a symmetric A.
    Symm,
    /// B = alpha·op(A)·B, for a triangular A.
    Trmm,
    /// B = alpha·op(A)⁻¹·B, for a triangular A.
    Trsm,
}

impl Routine {
    /// Every routine.
    pub const ALL: [Self; 5] = [Self::Syrk, Self::Syr2k, Self::Symm, Self::Trmm, Self::Trsm];

    /// Its name in BLAS, without the letter of a type.
    pub const fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|routine| routine.name() == name).expect("only the declared names are passed")
    }

    /// Whether it updates a triangle of C.
    pub const fn is_rank_update(self) -> bool {
        matches!(self, Self::Syrk | Self::Syr2k)
    }

    /// Whether A is triangular, and the result replaces B.
    pub const fn is_triangular(self) -> bool {
        matches!(self, Self::Trmm | Self::Trsm)
    }

    const fn size_names(self) -> [&'static str; 2] {
        if self.is_rank_update() { ["n", "k"] } else { ["m", "n"] }
    }
}

/// On which side of B the square matrix stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    /// It comes first.
    Left,
    /// It comes second.
    Right,
}

impl Side {
    /// The other one.
    pub const fn flipped(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        match text.to_ascii_lowercase().as_str() {
            "l" | "left" => Ok(Self::Left),
            "r" | "right" => Ok(Self::Right),
            _ => Err("L or R"),
        }
    }
}

/// One call, on row-major matrices. A field that its routine does not take has the value that [`Level3::new`] gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Level3 {
    /// The routine.
    pub routine: Routine,
    /// The rows of op(A) in a rank update, which BLAS calls N, and otherwise those of B.
    pub rows: usize,
    /// The columns of the same matrix.
    pub columns: usize,
    /// f32 or f64.
    pub dtype: DType,
    /// Where A stands.
    pub side: Side,
    /// The stored triangle: C's in a rank update, and otherwise A's.
    pub uplo: Uplo,
    /// op.
    pub trans: Trans,
    /// Whether a triangle's diagonal is all ones, and is not read.
    pub is_unit: bool,
    /// The leading dimensions of A, B and C.
    pub lds: [usize; 3],
    /// Whether beta is zero, so that C is never read.
    pub beta_zero: bool,
}

impl Level3 {
    /// The default call of this size: on the left, lower, not transposed, tight, and with a beta of zero.
    pub fn new(routine: Routine, rows: usize, columns: usize, dtype: DType) -> Self {
        let (side, uplo, trans) = (Side::Left, Uplo::Lower, Trans::N);
        Self { routine, rows, columns, dtype, side, uplo, trans, is_unit: false, lds: [0; 3], beta_zero: true }.tight()
    }

    /// This call with no padding between rows.
    pub fn tight(self) -> Self {
        Self { lds: self.layouts().map(|layout| layout.length.max(1)), ..self }
    }

    /// The side of the symmetric or triangular matrix.
    pub fn order(&self) -> usize {
        if self.side == Side::Left { self.rows } else { self.columns }
    }

    /// How A, B and C are stored. One that the routine does not take is empty.
    pub fn layouts(&self) -> [Layout; 3] {
        let (square, none, given) = ([self.order(); 2], [0; 2], [self.rows, self.columns]);
        let factor = if self.trans == Trans::N { given } else { [self.columns, self.rows] };
        let shapes = match self.routine {
            Routine::Syrk => [factor, none, square],
            Routine::Syr2k => [factor, factor, square],
            Routine::Symm => [square, given, given],
            Routine::Trmm | Routine::Trsm => [square, given, none],
        };
        std::array::from_fn(|index| dense::layout(shapes[index][0], shapes[index][1], self.lds[index]))
    }

    /// The call that these arguments make on column-major matrices, which are the transposes of row-major ones.
    pub fn of_column_major(self) -> Self {
        let uplo = self.uplo.flipped();
        if self.routine.is_rank_update() {
            return Self { uplo, trans: self.trans.flipped(), ..self };
        }
        Self { uplo, side: self.side.flipped(), rows: self.columns, columns: self.rows, ..self }
    }

    /// Checks that the fields describe a call that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        let [first, second] = self.routine.size_names();
        check_sizes([(first, self.rows), (second, self.columns)])?;
        dense::check_leading_dimensions(self.layouts())
    }

    /// The place of the result among the operands.
    const fn result(&self) -> usize {
        if self.routine.is_triangular() { 1 } else { 2 }
    }
}

impl Operation for Level3 {
    fn op(&self) -> &'static str {
        self.routine.name()
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        Problem::Level3(Self { lds: self.layouts().map(dense::canonical_ld), ..*self })
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn operands(&self) -> Vec<Operand> {
        dense::three_operands(self.dtype, self.layouts(), self.result())
    }

    fn align(&self) -> usize {
        FULL_ALIGN
    }

    fn scalars(&self) -> Scalars {
        Scalars { names: vec!["alpha".into(), "beta".into()], is_beta_zero: self.beta_zero, timed_alpha: 1.0 }
    }

    fn flops(&self) -> f64 {
        let triangle = self.rows as f64 * self.columns as f64 * self.order() as f64;
        if matches!(self.routine, Routine::Syr2k | Routine::Symm) { 2.0 * triangle } else { triangle }
    }

    fn bytes(&self) -> f64 {
        let (full, triangle) = (self.rows as f64 * self.columns as f64, (self.order() as f64).powi(2) / 2.0);
        let passes = if self.beta_zero { 1.0 } else { 2.0 };
        let elements = match self.routine {
            Routine::Syrk => full + passes * triangle,
            Routine::Syr2k => 2.0 * full + passes * triangle,
            _ if full == 0.0 => 0.0,
            Routine::Symm => triangle + (1.0 + passes) * full,
            Routine::Trmm | Routine::Trsm => triangle + 2.0 * full,
        };
        elements * self.dtype.bytes() as f64
    }

    fn volume(&self) -> u64 {
        (self.rows as u64).wrapping_mul(self.columns as u64)
    }

    fn input(&self, trial: &Trial, index: usize) -> Option<Vec<f64>> {
        Some(self.stored(trial, index).values)
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        let (result, tolerance) = self.answer(trial);
        vec![Bounds::around(self.dtype, self.layouts()[self.result()], &result.values, tolerance.times(slack))]
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        vec![random.with_usual_scalars(), Trial { alpha: 0.0, data: Data::NonFinite, ..random }]
    }
}
