//! The operations that the CPU computes. Each is a folder here, and a line in [`of`] and in [`family_version`].

pub(crate) mod complex;
pub(crate) mod conv;
mod enumerated;
pub(crate) mod formula;
pub(crate) mod gemm;
pub(crate) mod lapack;
pub(crate) mod level3;
pub(crate) mod quantized;

use kernsmith_aten::Aten;
use kernsmith_core::{Config, ConfigError, Device, Problem, Space, Trial};

use crate::vendor::Blas;

/// A problem's operation, if the CPU has kernels for it.
pub(crate) fn of(problem: &Problem) -> Option<Box<dyn Kernels>> {
    match problem {
        Problem::Gemm(gemm) => Some(Box::new(*gemm)),
        Problem::Level3(call) => Some(Box::new(*call)),
        Problem::Complex(call) => Some(Box::new(*call)),
        Problem::Lapack(call) => Some(Box::new(*call)),
        Problem::Blas(_) | Problem::Expr(_) => Some(Box::new(formula::Formula(problem.clone()))),
        Problem::Conv(conv) => Some(Box::new(*conv)),
        Problem::Quantized(product) => Some(Box::new(*product)),
        Problem::Grouped(_) | Problem::Attention(_) | Problem::Job(_) => None,
    }
}

/// This build's version of a family.
pub fn family_version(family: &str) -> Option<u32> {
    [
        gemm::family_version,
        formula::family_version,
        conv::family_version,
        level3::family_version,
        complex::family_version,
        lapack::family_version,
        quantized::family_version,
    ]
    .into_iter()
    .find_map(|version| version(family))
}

/// The configurations that can compute a canonical problem.
pub fn space(problem: &Problem, device: &Device) -> Space {
    of(problem).map(|op| op.space(device)).unwrap_or_default()
}

/// One canonical problem of an operation.
pub(crate) trait Kernels {
    fn space(&self, device: &Device) -> Space;

    /// Fails if the configuration is not legal for it here.
    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError>;

    /// The routines by which a BLAS computes it, with their names, the plain one first.
    fn blas_calls(&self, _: &Blas, _: &Device) -> Vec<(&'static str, Box<dyn Prepared>)> {
        Vec::new()
    }

    /// PyTorch's operator for it.
    fn pytorch_call(&self, _: &'static Aten) -> Option<Box<dyn Prepared>> {
        None
    }

    /// Adjusts the scalars of timed calls.
    fn timed(&self, trial: Trial) -> Trial {
        trial
    }

    /// Whether a call on the results of the last would be other work, so that each timed call needs its inputs afresh.
    fn spoils_inputs(&self) -> bool {
        false
    }

    /// How programs move on from call to call, if that decides its time.
    fn walk(&self) -> Option<Walk> {
        None
    }
}

/// Calls that each start a little further on in their operands.
pub(crate) struct Walk {
    /// How many there are before the first comes again.
    pub calls: usize,
    /// The bytes by which each operand moves.
    pub steps: Vec<usize>,
}

/// A kernel or a vendor's routine that is ready to run. Both ways of running it need the operands of its problem.
pub(crate) trait Prepared {
    /// Makes calls as a program would. The loop is here, since a call may take less time than reaching it through a
    /// pointer does.
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize);

    fn scratch_bytes(&self) -> usize {
        0
    }

    /// Makes one call with that much scratch memory, so that the verifier can guard it.
    unsafe fn run_with_scratch(&self, arguments: &Arguments, _scratch: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { self.repeat(arguments, 1) }
    }
}

/// The arguments of one call, in the order of the problem's operands.
#[derive(Clone, Copy, Debug)]
pub struct Arguments<'a> {
    /// Each array's lowest address.
    pub arrays: &'a [*mut u8],
    /// The scalars.
    pub scalars: &'a [f64],
}

// SAFETY: a plan gives each thread its own elements to write.
unsafe impl Sync for Arguments<'_> {}
