//! The complex routines of level 3. Their one family, `paired`, is put together from [`crate::matrix`].

mod plan;
mod vendor;

use std::hint::black_box;

use kernsmith_core::problem::complex::Routine;
use kernsmith_core::problem::{Complex, Operation};
use kernsmith_core::{Config, ConfigError, Device, Param, Problem, Space, Trial};

pub use self::plan::{ComplexCall, ComplexPlan};
use super::{Arguments, Kernels, Prepared};
use crate::Servable;
use crate::matrix::Family;
use crate::vendor::Blas;

const FAMILY: &str = "paired";
const VERSION: u32 = 1;

pub fn family_version(name: &str) -> Option<u32> {
    (name == FAMILY).then_some(VERSION)
}

impl Kernels for Complex {
    fn space(&self, device: &Device) -> Space {
        let (call, splits) = (*self, plan::splits(self));
        let own = Param::choices("split", splits);
        let family = Family { name: FAMILY, version: VERSION, dtype: self.dtype, flops: self.flops(), own };
        let with_splits = |start: &Config| splits.iter().map(|&split| start.clone().with("split", split)).collect();
        family.space(device, with_splits, move |config, tiling| ComplexPlan::of(&call, config, tiling).is_ok())
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        Ok(Box::new(ComplexPlan::new(self, config, device)?))
    }

    fn blas_calls(&self, library: &Blas, _: &Device) -> Vec<(&'static str, Box<dyn Prepared>)> {
        vendor::bind(library, self).map(|call| (self.op(), Box::new(call) as _)).into_iter().collect()
    }

    fn timed(&self, trial: Trial) -> Trial {
        trial.with_usual_scalars()
    }

    fn spoils_inputs(&self) -> bool {
        self.routine == Routine::Trsm
    }
}

impl Servable for ComplexPlan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        let Problem::Complex(call) = problem else { return None };
        Self::new(call, config, device).ok()
    }
}

impl ComplexCall {
    /// The call of a problem's operands.
    fn of(problem: &Complex, Arguments { arrays, scalars }: &Arguments) -> Self {
        let [alpha, beta] = problem.widened([scalars[0], scalars[1]]);
        Self { alpha, beta, arrays: [arrays[0], arrays[1], arrays[2]] }
    }
}

impl Prepared for ComplexPlan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        let call = ComplexCall::of(&self.call, arguments);
        // SAFETY: the caller's contract. The check is part of what a program pays for.
        (0..calls).for_each(|_| unsafe {
            black_box(self.is_regular(&call));
            self.run(black_box(&call));
        });
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, scratch: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(&ComplexCall::of(&self.call, arguments), Some(scratch)) }
    }
}
