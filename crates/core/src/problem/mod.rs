//! What is to be computed: everything that tells two real calls apart, and its printed form `OP:SIZES[,key=value...]`.

mod fields;
mod gemm;
mod gemm_text;
mod geometry;
mod job;
mod operand;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use fields::{Fields, ProblemError, parse_count};
pub use gemm::{Epilogue, Gemm, Layout, Math, Order, Trans};
pub use job::Job;
pub use operand::{Element, Operand};

use crate::{DType, DeviceKind};

/// One operation at one shape. What it prints parses back to an equal problem, and that text is its stored form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Problem {
    /// A matrix product, or a strided batch of them.
    Gemm(Gemm),
    /// A user's own kernel or program.
    Job(Job),
}

impl Problem {
    /// Builds a problem from named values, such as a CSV row. Sizes are the fields `m`, `n` and `k`.
    pub fn from_fields(op: &str, mut fields: Fields) -> Result<Self, ProblemError> {
        let problem = match op.trim().to_ascii_lowercase().as_str() {
            "gemm" => Self::Gemm(gemm_text::parse(&mut fields)?),
            _ => return Err(ProblemError::new("op", op, "gemm")),
        };
        fields.finish()?;
        Ok(problem)
    }

    /// Whether some operation takes a field of this name.
    pub fn is_field(name: &str) -> bool {
        gemm_text::KEYS.contains(&fields::normalise(name).as_str())
    }

    /// The operation's name.
    pub fn op(&self) -> &'static str {
        match self {
            Self::Gemm(_) => "gemm",
            Self::Job(_) => "job",
        }
    }

    /// The product, if this is one.
    pub fn as_gemm(&self) -> Option<&Gemm> {
        match self {
            Self::Gemm(gemm) => Some(gemm),
            _ => None,
        }
    }

    /// The one spelling of all problems that are the same work on this kind of device. Back ends, the store and the
    /// plan file see only this form.
    pub fn canonical(&self, device: DeviceKind) -> Self {
        match self {
            Self::Gemm(gemm) => {
                let workspace = gemm.workspace.filter(|_| device == DeviceKind::OpenCl);
                Self::Gemm(Gemm { workspace, ..gemm.canonical() })
            }
            Self::Job(_) => self.clone(),
        }
    }

    /// The type of the inputs.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Gemm(gemm) => gemm.dtype,
            Self::Job(_) => DType::F32,
        }
    }

    /// The arrays that a call reads and writes.
    pub fn operands(&self) -> Vec<Operand> {
        match self {
            Self::Gemm(gemm) => gemm.operands(),
            Self::Job(_) => Vec::new(),
        }
    }

    /// The power of two, in bytes, that divides the address of every operand.
    pub fn align(&self) -> usize {
        self.as_gemm().map_or(Gemm::FULL_ALIGN, |gemm| gemm.align)
    }

    /// The arithmetic that the caller allows.
    pub fn math(&self) -> Math {
        self.as_gemm().map_or(Math::Full, |gemm| gemm.math)
    }

    /// Floating-point operations of one call; a multiply-add counts two.
    pub fn flops(&self) -> f64 {
        match self {
            Self::Gemm(gemm) => gemm.flops(),
            Self::Job(_) => 0.0,
        }
    }

    /// The fewest bytes that one call must move.
    pub fn bytes(&self) -> f64 {
        match self {
            Self::Gemm(gemm) => gemm.bytes(),
            Self::Job(_) => 0.0,
        }
    }

    /// The memory that one set of operands spans, padding included.
    pub fn footprint(&self) -> f64 {
        match self {
            Self::Gemm(gemm) => gemm.footprint(),
            Self::Job(_) => 0.0,
        }
    }
}

impl From<Gemm> for Problem {
    fn from(gemm: Gemm) -> Self {
        Self::Gemm(gemm)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gemm(gemm) => gemm.fmt(f),
            Self::Job(job) => job.fmt(f),
        }
    }
}

impl FromStr for Problem {
    type Err = ProblemError;

    /// Reads a problem string or a MIOpenGEMM geometry string.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if geometry::resembles(text) {
            return geometry::parse(text).map(Self::Gemm);
        }
        let Some((op, rest)) = text.split_once(':') else {
            return Err(ProblemError::new("problem", text, "OP:SIZES[,key=value...], such as gemm:128x768x3072"));
        };
        if op == "job" {
            return job::parse(rest).map(Self::Job);
        }
        if !op.trim().eq_ignore_ascii_case("gemm") {
            return Err(ProblemError::new("op", op, "gemm"));
        }
        Self::from_fields(op, Fields::from_text(rest, &["m", "n", "k"])?)
    }
}

impl From<Problem> for String {
    fn from(problem: Problem) -> Self {
        problem.to_string()
    }
}

impl TryFrom<String> for Problem {
    type Error = ProblemError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
