//! The symmetric and triangular routines of level 3. Their one family, `panels`, is put together from [`crate::matrix`].

mod plan;
mod vendor;

use std::hint::black_box;

use kernsmith_core::problem::{Level3, Operation};
use kernsmith_core::{Config, ConfigError, Device, Param, Problem, Space, Trial};

pub use self::plan::Level3Plan;
use self::plan::Split;
use super::{Arguments, Kernels, Prepared};
use crate::matrix::Family;
use crate::vendor::Blas;
use crate::{Call, Servable};

const FAMILY: &str = "panels";
const VERSION: u32 = 1;

pub fn family_version(name: &str) -> Option<u32> {
    (name == FAMILY).then_some(VERSION)
}

impl Kernels for Level3 {
    fn space(&self, device: &Device) -> Space {
        let (call, splits) = (*self, Vec::from_iter(Split::offered(self).iter().map(|split| split.name())));
        let own = Param::choices("split", &splits);
        let family = Family { name: FAMILY, version: VERSION, dtype: self.dtype, flops: self.flops(), own };
        let with_splits = |start: &Config| splits.iter().map(|&split| start.clone().with("split", split)).collect();
        family.space(device, with_splits, move |config, tiling| Level3Plan::of(&call, config, tiling).is_ok())
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        Ok(Box::new(Level3Plan::new(self, config, device)?))
    }

    fn blas_calls(&self, library: &Blas, _: &Device) -> Vec<(&'static str, Box<dyn Prepared>)> {
        vendor::bind(library, self).map(|call| (self.routine.name(), Box::new(call) as _)).into_iter().collect()
    }

    fn timed(&self, trial: Trial) -> Trial {
        trial.with_usual_scalars()
    }

    fn spoils_inputs(&self) -> bool {
        self.routine.is_triangular()
    }
}

impl Servable for Level3Plan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        let Problem::Level3(call) = problem else { return None };
        Self::new(call, config, device).ok()
    }
}

impl Prepared for Level3Plan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        let call = Call::of(arguments);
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
        unsafe { self.run_in(&Call::of(arguments), Some(scratch)) }
    }
}
