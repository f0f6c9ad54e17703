//! The operations. Each is a folder that implements [`Operation`] and has a [`Declaration`], both of which
//! [`crate::problem`] lists. All else is what they share.

pub mod attention;
pub(crate) mod blas;
pub mod complex;
pub mod conv;
pub(crate) mod dense;
pub(crate) mod expr;
pub(crate) mod fields;
pub mod formula;
pub(crate) mod gemm;
pub mod grouped;
pub(crate) mod job;
mod keys;
pub mod lapack;
pub(crate) mod layout;
pub mod level3;
pub(crate) mod operand;
mod product;
pub mod quantized;
pub(crate) mod sums;

use std::fmt::Display;

use fastrand::Rng;

use self::fields::{Fields, ProblemError, parse_count};
use self::layout::{Layout, Order, Trans};
use self::operand::{Fill, Operand};
use crate::conformance::Suite;
use crate::predict::{Outline, Predictable};
use crate::trial::Bounds;
use crate::{DType, DeviceKind, Hardware, Problem, Trial};

/// The alignment past which no kernel's legality changes.
pub const FULL_ALIGN: usize = 16;

/// The arithmetic that the caller allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Math {
    /// Inputs keep all their bits.
    Full,
    /// f32 inputs may be cut to TF32.
    Tf32,
}

/// The numbers that a call takes beside its operands. A [`Trial`] gives their values.
#[derive(Clone, Debug, Default)]
pub struct Scalars {
    /// Their names. The first two take a trial's alpha and beta.
    pub names: Vec<String>,
    /// Whether the problem says that beta is zero.
    pub is_beta_zero: bool,
    /// The alpha of timed calls.
    pub timed_alpha: f64,
}

/// One problem of an operation: all that shared code knows of it. What it displays is its problem string.
pub trait Operation: Display {
    /// The operation's name.
    fn op(&self) -> &'static str;

    /// The one spelling of all problems that are the same work on this kind of device. Back ends, the store and the
    /// plan file see only this form.
    fn canonical(&self, device: DeviceKind) -> Problem;

    /// The type in which it computes. With [`Operation::math`], that names the peak which bounds its speed.
    fn dtype(&self) -> DType;

    /// The arithmetic that the caller allows.
    fn math(&self) -> Math {
        Math::Full
    }

    /// How many times that peak its own is: tensor cores multiply 8 bits twice as fast as 16.
    fn peak_ratio(&self) -> f64 {
        1.0
    }

    /// How many bf16 products give one of its own in full precision, if it has kernels that work so on tensor cores.
    fn bf16_products(&self) -> Option<f64> {
        None
    }

    /// Says so if a device has no instructions for one of its types.
    fn missing_type(&self, _: &Hardware) -> Option<&'static str> {
        None
    }

    /// The arrays that a call reads and writes.
    fn operands(&self) -> Vec<Operand>;

    /// The power of two, in bytes, that divides the address of every operand.
    fn align(&self) -> usize;

    /// The numbers that a call takes.
    fn scalars(&self) -> Scalars;

    /// Floating-point operations of one call; a multiply-add counts two.
    fn flops(&self) -> f64;

    /// The fewest bytes that one call must move.
    fn bytes(&self) -> f64;

    /// The product of the sizes that a library's caller passes, which no spelling of the problem changes. It is 0 for a
    /// problem that no library call names.
    fn volume(&self) -> u64 {
        0
    }

    /// The elements of an operand, where its [`Fill`] cannot say what they are: line after line, without padding. One that
    /// the call does not read has none. Only the host's verifier asks.
    fn input(&self, _trial: &Trial, _index: usize) -> Option<Vec<f64>> {
        None
    }

    /// The right values of each operand that is written, with `slack` times the tolerance, by code that shares nothing
    /// with any kernel. Verifiers go through [`Trial::bounds`], which refuses a list that leaves an output out.
    fn reference(&self, trial: &Trial, slack: f64) -> Vec<Bounds>;

    /// The right values at some offsets of its one result, side by side, if they can be had without all the others.
    fn sampled_reference(&self, _trial: &Trial, _offsets: &[usize]) -> Option<Bounds> {
        None
    }

    /// The trials that the conformance suite runs beside the standard ones. They are variations of a random trial.
    fn edge_trials(&self, random: Trial) -> Vec<Trial>;

    /// Its sizes and form, if problems that are near in those are much the same work. Their winners then start its search.
    fn outline(&self) -> Option<Outline> {
        None
    }

    /// What training needs, if kernels are predicted for the operation's untuned problems. It then has an outline too.
    fn predictable(&self) -> Option<&dyn Predictable> {
        None
    }

    /// What a call shows of it, if it also describes data that the host does not see, such as the sizes of groups. One
    /// kernel serves all problems that are called alike.
    fn as_called(&self) -> Option<Problem> {
        None
    }

    /// Whether programs reach it as one of PyTorch's operators, which is then its rival, rather than through a BLAS.
    fn is_operator(&self) -> bool {
        false
    }

    /// Whether it runs a user's own code, whose arithmetic is not known, and which no library serves.
    fn is_users_own(&self) -> bool {
        false
    }

    /// Whether its measurements are bytes, and not microseconds.
    fn is_of_size(&self) -> bool {
        false
    }

    /// What an earlier run must have measured for the two to be compared, on any kind of device.
    fn comparable(&self) -> Problem {
        self.canonical(DeviceKind::OpenCl)
    }

    /// The formula, if the operation lowers to one. It then needs no kernels of its own.
    fn fused(&self) -> Option<formula::Fused> {
        None
    }
}

/// How an operation's problems are made.
pub(crate) struct Declaration {
    /// What may come before the colon of a problem string.
    pub names: &'static [&'static str],
    /// The fields that it takes.
    pub keys: &'static [&'static str],
    /// Reads a whole problem string, given one of the names and the byte after the colon.
    pub parse: fn(&str, &str, usize) -> Result<Problem, ProblemError>,
    /// Takes its fields from a row of a table, given one of the names. `None` if no table can state one.
    pub from_fields: Option<FromFields>,
    /// Draws a problem for the conformance suite, given the case's number among this operation's. `None` if no back
    /// end has kernels for it.
    pub draw: Option<fn(&Suite, u64, &mut Rng) -> Problem>,
    /// The group of the conformance suite that draws it.
    pub group: &'static str,
}

type FromFields = fn(&str, &mut Fields) -> Result<Problem, ProblemError>;
