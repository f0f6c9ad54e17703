//! LAPACK's Cholesky and LU factorisations, and the solvers that use them.

mod edge_cases;
mod reference;
mod text;

use super::dense::{self, Uplo};
use super::keys::check_sizes;
use super::{Declaration, FULL_ALIGN, Fields, Layout, Operand, Operation, ProblemError, Scalars, Trans};
use crate::trial::Bounds;
use crate::{DType, DeviceKind, Element, Problem, Trial};

/// In the order of [`Routine::ALL`].
const NAMES: [&str; 6] = ["potrf", "potrs", "posv", "getrf", "getrs", "gesv"];

pub(crate) const DECLARATION: Declaration = Declaration {
    names: &NAMES,
    keys: &["nrhs"],
    parse: |name, text, start| {
        Problem::from_fields(name, Fields::from_text(&text[start..], Routine::named(name).size_names())?)
    },
    from_fields: Some(|name, fields| text::parse(Routine::named(name), fields).map(Problem::Lapack)),
    draw: Some(|suite, turn, rng| Problem::Lapack(edge_cases::draw(suite, turn, rng))),
    group: "lapack",
};

/// A routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Routine {
    /// Replaces a triangle of a positive definite A by its Cholesky factor.
    Potrf,
    /// Replaces B by A⁻¹·B, given that factor.
    Potrs,
    /// Both.
    Posv,
    /// Replaces A by L and U, with partial pivoting.
    Getrf,
    /// Replaces B by op(A)⁻¹·B, given those factors and the pivots.
    Getrs,
    /// Both.
    Gesv,
}

impl Routine {
    /// Every routine.
    pub const ALL: [Self; 6] = [Self::Potrf, Self::Potrs, Self::Posv, Self::Getrf, Self::Getrs, Self::Gesv];

    /// Its name in LAPACK, without the letter of a type.
    pub const fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|routine| routine.name() == name).expect("only the declared names are passed")
    }

    /// Whether its factors are Cholesky's, and not L and U.
    pub const fn is_cholesky(self) -> bool {
        matches!(self, Self::Potrf | Self::Potrs | Self::Posv)
    }

    /// Whether it replaces A by its factors.
    pub const fn factors(self) -> bool {
        !matches!(self, Self::Potrs | Self::Getrs)
    }

    /// Whether it takes a B.
    pub const fn solves(self) -> bool {
        !matches!(self, Self::Potrf | Self::Getrf)
    }

    const fn size_names(self) -> &'static [&'static str] {
        match self {
            Self::Potrf => &["n"],
            Self::Getrf => &["m", "n"],
            _ => &["n", "nrhs"],
        }
    }
}

/// One call, on column-major matrices. A field that its routine does not take has the value that [`Lapack::new`] gives it.
///
/// Its operands are A, B, the pivots and `info`, of which some may be empty. The last two count from 1, in 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lapack {
    /// The routine.
    pub routine: Routine,
    /// The rows of A, which only `getrf` has apart from its columns.
    pub m: usize,
    /// The columns of A.
    pub n: usize,
    /// The columns of B.
    pub nrhs: usize,
    /// f32 or f64.
    pub dtype: DType,
    /// The stored triangle of a symmetric A.
    pub uplo: Uplo,
    /// op, for `getrs`.
    pub trans: Trans,
    /// A's leading dimension.
    pub lda: usize,
    /// B's leading dimension.
    pub ldb: usize,
}

impl Lapack {
    /// The default call of this size: lower, not transposed, and tight.
    pub fn new(routine: Routine, [m, n, nrhs]: [usize; 3], dtype: DType) -> Self {
        Self { routine, m, n, nrhs, dtype, uplo: Uplo::Lower, trans: Trans::N, lda: m.max(1), ldb: m.max(1) }
    }

    /// The pivots that it reads or writes.
    pub fn pivots(&self) -> usize {
        if self.routine.is_cholesky() { 0 } else { self.m.min(self.n) }
    }

    fn layouts(&self) -> [Layout; 4] {
        let (a, b) = (dense::layout(self.n, self.m, self.lda), dense::layout(self.nrhs, self.m, self.ldb));
        [a, b, dense::layout(1, self.pivots(), self.pivots()), dense::layout(1, 1, 1)]
    }

    /// Checks that the fields describe a call that can exist.
    pub fn validate(&self) -> Result<(), ProblemError> {
        check_sizes([("n", self.n), ("m", self.m), ("nrhs", self.nrhs)])?;
        match [("lda", self.lda), ("ldb", self.ldb)].into_iter().find(|&(_, ld)| ld < self.m.max(1)) {
            Some((key, ld)) => Err(ProblemError::new(key, ld, format!("at least {}", self.m.max(1)))),
            None => Ok(()),
        }
    }
}

impl Operation for Lapack {
    fn op(&self) -> &'static str {
        self.routine.name()
    }

    fn canonical(&self, _: DeviceKind) -> Problem {
        let [lda, ldb] =
            [(self.n, self.lda), (self.nrhs, self.ldb)].map(|(lines, ld)| if lines <= 1 { self.m.max(1) } else { ld });
        Problem::Lapack(Self { lda, ldb, ..*self })
    }

    fn dtype(&self) -> DType {
        self.dtype
    }

    fn operands(&self) -> Vec<Operand> {
        let ([a, b, pivots, info], real, factors) =
            (self.layouts(), Element::Float(self.dtype), self.routine.factors());
        vec![
            dense::operand("a", real, a, factors),
            dense::operand("b", real, b, true),
            dense::operand("pivots", Element::U64, pivots, factors),
            dense::operand("info", Element::U64, info, true),
        ]
    }

    fn align(&self) -> usize {
        FULL_ALIGN
    }

    fn scalars(&self) -> Scalars {
        Scalars::default()
    }

    fn flops(&self) -> f64 {
        let [long, short, nrhs] = [self.m.max(self.n), self.m.min(self.n), self.nrhs].map(|size| size as f64);
        let factoring = short * short * if self.routine.is_cholesky() { short / 3.0 } else { long - short / 3.0 };
        2.0 * short * short * nrhs + if self.routine.factors() { factoring } else { 0.0 }
    }

    fn bytes(&self) -> f64 {
        let a = self.m as f64 * self.n as f64 / if self.routine.is_cholesky() { 2.0 } else { 1.0 };
        let passes = if self.routine.factors() { 2.0 } else { self.nrhs.min(1) as f64 };
        (passes * a + 2.0 * self.m as f64 * self.nrhs as f64) * self.dtype.bytes() as f64
    }

    fn volume(&self) -> u64 {
        (self.m as u64).wrapping_mul(self.n as u64)
    }

    fn input(&self, trial: &Trial, index: usize) -> Option<Vec<f64>> {
        Some(self.before(trial, index))
    }

    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds> {
        self.after(trial, slack)
    }

    fn edge_trials(&self, random: Trial) -> Vec<Trial> {
        vec![random]
    }
}
