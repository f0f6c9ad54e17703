//! BLAS 1, BLAS 2 and expressions on the CPU.
//!
//! The family `blocks` runs any formula, a block at a time, with no temporary array. `direct` has one loop for each
//! common routine of level 1, where a whole call takes nanoseconds. Level 2 also runs on the tiles of products.

mod block;
mod cblas;
mod column;
mod direct;
mod family;
mod folds;
mod fortran;
pub(crate) mod loops;
pub(crate) mod real;
mod state;
mod sweep;

use std::hint::black_box;

use kernsmith_core::problem::Routine;
use kernsmith_core::{Config, ConfigError, DType, Device, Problem, Space, Trans, Trial};

use self::direct::Direct;
pub use self::family::{FORMULA_VERSION, family_version};
use self::loops::{Loops, STREAMS};
use self::real::Real;
use self::sweep::Sweep;
use super::{Arguments, Kernels, Prepared, Walk};
use crate::device::Processor;
use crate::vendor::Blas;
use crate::{Call, Plan, Servable};

/// A routine or an expression.
pub(crate) struct Formula(pub Problem);

impl Kernels for Formula {
    fn space(&self, device: &Device) -> Space {
        family::space(&self.0, device)
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        Ok(Box::new(FormulaPlan::new(&self.0, config, device)?))
    }

    fn blas_calls(&self, library: &Blas, _: &Device) -> Vec<(&'static str, Box<dyn Prepared>)> {
        let Problem::Blas(blas) = &self.0 else { return Vec::new() };
        let by_cblas = cblas::bind(library, blas).map(|bound| Box::new(bound) as Box<dyn Prepared>);
        let call = by_cblas.or_else(|| Some(Box::new(fortran::bind(library, blas)?)));
        call.map(|call| (blas.routine.name(), call)).into_iter().collect()
    }

    /// For gemv, the scalars of most real calls, for which libraries have their fastest paths.
    fn timed(&self, trial: Trial) -> Trial {
        let is_gemv = matches!(&self.0, Problem::Blas(blas) if blas.routine == Routine::Gemv);
        if is_gemv { trial.with_usual_scalars() } else { trial }
    }

    fn walk(&self) -> Option<Walk> {
        if let Problem::Blas(blas) = &self.0 { column::walk(blas) } else { None }
    }
}

impl Servable for FormulaPlan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        Self::new(problem, config, device).ok()
    }
}

impl Prepared for FormulaPlan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        // SAFETY: the caller's contract.
        (0..calls).for_each(|_| unsafe { black_box(self).run(black_box(arguments)) });
    }
}

impl Prepared for cblas::Bound {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        (0..calls).for_each(|_| self(black_box(arguments)));
    }
}

/// A prepared formula. Any number of threads may run one at once.
#[derive(Clone, Debug)]
pub struct FormulaPlan(Runner);

#[derive(Clone, Debug)]
enum Runner {
    Single(Typed<f32>),
    Double(Typed<f64>),
    /// With the arrays that are its A, B and C, and its beta unless that is a scalar of the call.
    Product(Box<Plan>, [usize; 3], Option<f64>),
}

#[derive(Clone, Debug)]
enum Typed<T> {
    Direct(Direct<T>),
    Sweep(Sweep<T>),
}

impl FormulaPlan {
    /// Prepares a canonical problem. Fails if the configuration is not legal for it here.
    pub fn new(problem: &Problem, config: &Config, device: &Device) -> Result<Self, ConfigError> {
        let runner = match (problem, family::product(problem)) {
            (Problem::Blas(blas), Some(gemm)) if ![family::DIRECT, family::BLOCKS].contains(&config.family()) => {
                let (arrays, beta) = match (blas.routine, blas.trans) {
                    (Routine::Ger, _) => ([1, 2, 0], Some(1.0)),
                    (_, Trans::N) => ([0, 1, 2], blas.beta_zero.then_some(0.0)),
                    (_, Trans::T) => ([1, 0, 2], blas.beta_zero.then_some(0.0)),
                };
                Some(Runner::Product(Box::new(Plan::new(&gemm, config, device)?), arrays, beta))
            }
            _ if problem.dtype() == DType::F64 => Typed::new(problem, config, device).map(Runner::Double),
            _ => Typed::new(problem, config, device).map(Runner::Single),
        };
        runner.map(Self).ok_or_else(|| ConfigError(format!("{config} cannot compute {problem} on this processor")))
    }

    /// The threads that a call uses.
    pub fn threads(&self) -> usize {
        match &self.0 {
            Runner::Single(typed) => typed.threads(),
            Runner::Double(typed) => typed.threads(),
            Runner::Product(plan, ..) => plan.threads(),
        }
    }

    /// Makes one call.
    ///
    /// # Safety
    ///
    /// There must be an address for each of the problem's operands, valid for its layout and type, and a value for each
    /// scalar. Nothing else may write an input or use an output meanwhile, and an output must overlap no other array.
    #[inline]
    pub unsafe fn run(&self, arguments: &Arguments) {
        // SAFETY: the caller's contract.
        unsafe {
            match &self.0 {
                Runner::Single(typed) => typed.run(arguments),
                Runner::Double(typed) => typed.run(arguments),
                Runner::Product(plan, arrays, beta) => {
                    let ([a, b, c], alpha) = (arrays.map(|index| arguments.arrays[index]), arguments.scalars[0]);
                    let beta = beta.unwrap_or_else(|| arguments.scalars[1]);
                    plan.run(&Call { alpha, beta, a, b, c, bias: std::ptr::null() });
                }
            }
        }
    }
}

impl<T: Real> Typed<T> {
    fn new(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        let processor = Processor::of(device)?;
        let isa = family::isas(&processor).into_iter().find(|isa| config.text("isa") == Some(isa.name()));
        let loops = Loops::of(isa.filter(|isa| isa.is_available())?);
        let threads = config.size("threads").filter(|threads| (1..=processor.threads).contains(threads))?;
        match (config.family(), problem) {
            (family::DIRECT, Problem::Blas(blas)) if direct::can_compute(blas) => {
                let has_streams = config.size("streams").filter(|streams| [1, STREAMS].contains(streams))? > 1;
                Some(Self::Direct(Direct { blas: *blas, threads, has_streams, loops }))
            }
            (family::BLOCKS, _) => {
                let block = config.size("block").filter(|block| family::BLOCK_SIZES.contains(block))?;
                Some(Self::Sweep(Sweep { fused: problem.fused()?, threads, block, loops }))
            }
            _ => None,
        }
    }

    fn threads(&self) -> usize {
        match self {
            Self::Direct(direct) => direct.threads,
            Self::Sweep(sweep) => sweep.threads,
        }
    }

    #[inline]
    unsafe fn run(&self, arguments: &Arguments) {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Direct(direct) => direct.run(arguments),
                Self::Sweep(sweep) => sweep.run(arguments),
            }
        }
    }
}
