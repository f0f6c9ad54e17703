//! What is to be computed: everything that tells two real calls apart, and its printed form `OP:SIZES[,key=value...]`.
//!
//! This is the registry of operations. One that is listed here is parsed, stored, verified, reported and put through the
//! conformance suite with no further word.

use std::ops::Deref;
use std::str::FromStr;

pub use crate::op::attention::{self, Attention};
pub use crate::op::blas::{Blas, Routine};
pub use crate::op::complex::{self, Complex};
pub use crate::op::conv::{self, Conv};
pub use crate::op::dense::Uplo;
pub use crate::op::expr::Expr;
pub use crate::op::fields::{Fields, ProblemError, parse_count};
pub use crate::op::gemm::Gemm;
pub use crate::op::grouped::{self, Grouped};
pub use crate::op::job::Job;
pub use crate::op::lapack::{self, Lapack};
pub use crate::op::layout::{Layout, Order, Trans};
pub use crate::op::level3::{self, Level3};
pub use crate::op::operand::{Fill, Operand};
pub use crate::op::quantized::{self, Quantized};
pub use crate::op::sums::Epilogue;
use derive_more::{Display, From};

use crate::op::{Declaration, blas, expr, fields, gemm, job};
pub use crate::op::{FULL_ALIGN, Math, Operation, Scalars, formula as fused};

/// One operation at one shape. What it prints parses back to an equal problem, and that text is its stored form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, From)]
pub enum Problem {
    /// A matrix product, or a strided batch of them.
    #[from]
    Gemm(Gemm),
    /// A routine of BLAS level 1 or 2.
    Blas(Blas),
    /// A fused expression.
    Expr(Expr),
    /// A convolution, or one of its gradients.
    Conv(Conv),
    /// A symmetric or triangular routine of BLAS level 3.
    Level3(Level3),
    /// A complex routine of BLAS level 3.
    Complex(Complex),
    /// A factorisation or a solver of LAPACK.
    Lapack(Lapack),
    /// A product with 8- or 4-bit factors.
    Quantized(Quantized),
    /// One product for each expert of a mixture.
    Grouped(Grouped),
    /// Attention, or its gradients.
    Attention(Attention),
    /// A user's own kernel or program.
    Job(Job),
}

pub(crate) const OPERATIONS: [Declaration; 11] = [
    gemm::DECLARATION,
    blas::DECLARATION,
    expr::DECLARATION,
    conv::DECLARATION,
    level3::DECLARATION,
    complex::DECLARATION,
    lapack::DECLARATION,
    quantized::DECLARATION,
    grouped::DECLARATION,
    attention::DECLARATION,
    job::DECLARATION,
];

/// What `tune --level` calls `blas1`, `blas2` and `blas3`.
pub const LEVEL_CLASSES: [crate::level::Class; 3] =
    [blas::level::VECTORS, blas::level::MATRIX_VECTOR, gemm::level::PRODUCTS];

impl Deref for Problem {
    type Target = dyn Operation;

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Gemm(gemm) => gemm,
            Self::Blas(blas) => blas,
            Self::Expr(expr) => expr,
            Self::Conv(conv) => conv,
            Self::Level3(call) => call,
            Self::Complex(call) => call,
            Self::Lapack(call) => call,
            Self::Quantized(product) => product,
            Self::Grouped(grouped) => grouped,
            Self::Attention(attention) => attention,
            Self::Job(job) => job,
        }
    }
}

impl Problem {
    /// Builds a problem from named values, such as a CSV row. Sizes are the fields `m`, `n` and `k`.
    pub fn from_fields(op: &str, mut fields: Fields) -> Result<Self, ProblemError> {
        let (name, declaration) = declared(op)?;
        let problem = declaration.from_fields.ok_or_else(|| unknown(op))?(name, &mut fields)?;
        fields.finish()?;
        Ok(problem)
    }

    /// Whether some operation takes a field of this name.
    pub fn is_field(name: &str) -> bool {
        let key = fields::normalise(name);
        OPERATIONS.iter().any(|declaration| declaration.keys.contains(&key.as_str()))
    }

    /// Whether only a convolution takes a field of this name. These are common words, such as `size` and `pass`, which
    /// mean something else in the row of another operation.
    pub fn is_convolution_field(name: &str) -> bool {
        let key = fields::normalise(name);
        let takers = OPERATIONS.iter().filter(|declaration| declaration.keys.contains(&key.as_str()));
        takers.map(|declaration| declaration.group).eq([conv::GROUP])
    }

    /// The memory that one set of operands spans, padding included.
    pub fn footprint(&self) -> f64 {
        self.operands().iter().map(|operand| operand.layout.span() as f64 * operand.element.bytes()).sum()
    }
}

/// The operation that a text names, with its own spelling of the name.
fn declared(op: &str) -> Result<(&'static str, &'static Declaration), ProblemError> {
    let mut names =
        OPERATIONS.iter().flat_map(|declaration| declaration.names.iter().map(move |&name| (name, declaration)));
    names.find(|(name, _)| name.eq_ignore_ascii_case(op.trim())).ok_or_else(|| unknown(op))
}

fn unknown(op: &str) -> ProblemError {
    let mut names: Vec<_> =
        OPERATIONS.iter().filter(|it| it.from_fields.is_some()).flat_map(|it| it.names).copied().collect();
    let last = names.pop().unwrap_or_default();
    ProblemError::new("op", op, format!("{} or {last}", names.join(", ")))
}

impl FromStr for Problem {
    type Err = ProblemError;

    /// Reads a problem string or a MIOpenGEMM geometry string.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if gemm::geometry::resembles(text) {
            return gemm::geometry::parse(text).map(Self::Gemm);
        }
        let Some((op, _)) = text.split_once(':') else {
            return Err(ProblemError::new("problem", text, "OP:SIZES[,key=value...], such as gemm:128x768x3072"));
        };
        let (name, declaration) = declared(op)?;
        (declaration.parse)(name, text, op.len() + 1)
    }
}

crate::text::serde_as_text!(Problem);
