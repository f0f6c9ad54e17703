//! The complex routines of level 3 that programs spend their time in: products, Hermitian updates and triangular solves.

mod edge_cases;
mod reference;
mod text;

use super::dense::{self, Uplo};
use super::keys::check_sizes;
use super::level3::Side;
use super::{Declaration, FULL_ALIGN, Fields, Layout, Operand, Operation, ProblemError, Scalars};
use crate::trial::{Bounds, Data};
use crate::{DType, DeviceKind, Problem, Trial};

/// Each routine of [`Routine::ALL`], in single and in double precision.
const NAMES: [&str; 6] = ["cgemm", "zgemm", "cherk", "zherk", "ctrsm", "ztrsm"];

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &NAMES,
    keys: &[],
    parse: |name, text, start| {
        Problem::from_fields(name, Fields::from_text(&text[start..], named(name).0.size_names())?)
    },
    from_fields: Some(|name, fields| text::parse(named(name), fields).map(Problem::Complex)),
    draw: Some(|suite, turn, rng| Problem::Complex(edge_cases::draw(suite, turn, rng))),
    group: "complex",
};

fn named(name: &str) -> (Routine, DType) {
    let index = NAMES.iter().position(|&known| known == name).expect("only the declared names are passed");
    (Routine::ALL[index / 2], [DType::F32, DType::F64][index % 2])
}

/// A routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Routine {
    /// C = alpha·op(A)·op(B) + beta·C.
    Gemm,
    /// C = alpha·op(A)·op(A)ᴴ + beta·C, in one triangle. The scalars are real, and so is the diagonal.
    Herk,
    /// B = alpha·op(A)⁻¹·B, or with a triangular A on the right.
    Trsm,
}

impl Routine {
    /// Every routine.
    pub const ALL: [Self; 3] = [Self::Gemm, Self::Herk, Self::Trsm];

    const fn size_names(self) -> &'static [&'static str] {
        match self {
            Self::Gemm => &["m", "n", "k"],
            Self::Herk => &["n", "k"],
            Self::Trsm => &["m", "n"],
        }
    }
}

/// What op does to a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Form {
    /// Nothing.
    N,
    /// It transposes it.
    T,
    /// It transposes and conjugates it.
    C,
}

impl Form {
    /// Its letter in BLAS.
    pub const fn letter(self) -> u8 {
        b"NTC"[self as usize]
    }
}

/// One call, on row-major matrices. A field that its routine does not take has the value that [`Complex::new`] gives it.
///
/// Its operands are arrays of real numbers, with each element's real part before its imaginary one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Complex {
    /// The routine.
    pub routine: Routine,
    /// The rows of the result.
    pub m: usize,
    /// Its columns.
    pub n: usize,
    /// The terms of each sum; 0 for a solve.
    pub k: usize,
    /// The type of each part of an element: f32 or f64.
    pub dtype: DType,
    /// The op of A and of B.
    pub forms: [Form; 2],
    /// Where a triangular A stands.
    pub side: Side,
    /// The stored triangle: C's in an update, and A's in a solve.
    pub uplo: Uplo,
    /// Whether a triangle's diagonal is all ones, and is not read.
    pub is_unit: bool,
    /// The leading dimensions of A, B and C, in complex elements.
    pub lds: [usize; 3],
    /// Whether beta is zero, so that C is never read.
    pub beta_zero: bool,
}

impl Complex {
    /// The default call of this size: on the left, lower, not transposed, tight, and with a beta of zero.
    pub fn new(routine: Routine, [m, n, k]: [usize; 3], dtype: DType) -> Self {
        let (forms, side, uplo) = ([Form::N; 2], Side::Left, Uplo::Lower);
        Self { routine, m, n, k, dtype, forms, side, uplo, is_unit: false, lds: [0; 3], beta_zero: true }.tight()
    }

    /// This call with no padding between rows.
    pub fn tight(self) -> Self {
        Self { lds: self.layouts().map(|layout| layout.length.max(1)), ..self }
    }

    /// The side of the Hermitian or triangular matrix.
    pub fn order(&self) -> usize {
        if self.side == Side::Left { self.m } else { self.n }
    }

    /// How A, B and C are stored, in complex elements. One that the routine does not take is empty.
    pub fn layouts(&self) -> [Layout; 3] {
        let Self { m, n, k, forms, .. } = *self;
        let stored = |form, rows, columns| if form == Form::N { [rows, columns] } else { [columns, rows] };
        let shapes = match self.routine {
            Routine::Gemm => [stored(forms[0], m, k), stored(forms[1], k, n), [m, n]],
            Routine::Herk => [stored(forms[0], m, k), [0; 2], [m, n]],
            Routine::Trsm => [[self.order(); 2], [m, n], [0; 2]],
        };
        std::array::from_fn(|index| dense::layout(shapes[index][0], shapes[index][1], self.lds[index]))
    }

    fn real_layouts(&self) -> [Layout; 3] {
        self.layouts().map(|it| dense::layout(it.lines, 2 * it.length, it.ld.saturating_mul(2)))
    }

    /// The call that these arguments make on column-major matrices. In a product, A and B change places.
    pub fn of_column_major(self) -> Self {
        let Self { m, n, forms: [a, b], lds: [lda, ldb, ldc], uplo, .. } = self;
        match self.routine {
            Routine::Gemm => Self { m: n, n: m, forms: [b, a], lds: [ldb, lda, ldc], ..self },
            Routine::Herk => {
                Self { forms: [if a == Form::N { Form::C } else { Form::N }, b], uplo: uplo.flipped(), ..self }
            }
            Routine::Trsm => Self { m: n, n: m, side: self.side.flipped(), uplo: uplo.flipped(), ..self },
        }
    }

    /// Checks that the fields describe a call that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        check_sizes([("n", self.n), ("m", self.m), ("k", self.k)])?;
        dense::check_leading_dimensions(self.layouts())
    }

    /// The complex alpha and beta that a trial's real ones stand for. Those that programs pass stay real.
    pub fn widened(&self, scalars: [f64; 2]) -> [[f64; 2]; 2] {
        let is_real = |scalar: f64| self.routine == Routine::Herk || scalar == 0.0 || scalar == 1.0;
        scalars.map(|scalar| [scalar, if is_real(scalar) { 0.0 } else { -2.0 * scalar }])
    }

    /// The place of the result among the operands.
    const fn result(&self) -> usize {
        if matches!(self.routine, Routine::Trsm) { 1 } else { 2 }
    }
}

impl Operation for Complex {
    fn op(&self) -> &'static str {
        NAMES[2 * self.routine as usize + usize::from(self.dtype == DType::F64)]
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        Problem::Complex(Self { lds: self.layouts().map(dense::canonical_ld), ..*self })
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn operands(&self) -> Vec<Operand> {
        dense::three_operands(self.dtype, self.real_layouts(), self.result())
    }

    fn align(&self) -> usize {
        FULL_ALIGN
    }

    fn scalars(&self) -> Scalars {
        Scalars { names: vec!["alpha".into(), "beta".into()], is_beta_zero: self.beta_zero, timed_alpha: 1.0 }
    }

    fn flops(&self) -> f64 {
        let terms = match self.routine {
            Routine::Gemm => self.k as f64,
            Routine::Herk => self.k as f64 / 2.0,
            Routine::Trsm => self.order() as f64 / 2.0,
        };
        8.0 * self.m as f64 * self.n as f64 * terms
    }

    fn bytes(&self) -> f64 {
        let [a, b, c] = self.real_layouts().map(|layout| layout.lines as f64 * layout.length as f64);
        let passes = if self.beta_zero { 1.0 } else { 2.0 };
        let numbers = match self.routine {
            _ if self.m == 0 || self.n == 0 => 0.0,
            Routine::Gemm => a + b + passes * c,
            Routine::Herk => a + passes * c / 2.0,
            Routine::Trsm => a / 2.0 + 2.0 * b,
        };
        numbers * self.dtype.bytes() as f64
    }

    fn volume(&self) -> u64 {
        let [m, n, k] = [self.m, self.n, self.k].map(|size| size as u64);
        match self.routine {
            Routine::Gemm => m.wrapping_mul(n).wrapping_mul(k),
            Routine::Herk => n.wrapping_mul(k),
            Routine::Trsm => m.wrapping_mul(n),
        }
    }

    fn input(&self, trial: &Trial, index: usize) -> Option<Vec<f64>> {
        Some(self.stored(trial, index).interleaved())
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        let (result, tolerance) = self.answer(trial);
        let layout = self.real_layouts()[self.result()];
        vec![Bounds::around(self.dtype, layout, &result.interleaved(), tolerance.times(slack))]
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        vec![random.with_usual_scalars(), Trial { alpha: 0.0, data: Data::NonFinite, ..random }]
    }
}
