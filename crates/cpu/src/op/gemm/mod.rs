//! Matrix products.
//!
//! - `family` says which configurations can compute one, and what each should cost.
//! - `plan` runs one: it shares the product among threads, cuts each share into blocks that fit the caches, packs
//!   operands where the configuration says so, and calls the register tiles of `kernsmith-tiles`.

pub(crate) mod family;
pub(crate) mod plan;
mod vendor;

use std::hint::black_box;
use std::ptr;

use kernsmith_core::{Config, ConfigError, Device, Gemm, Problem, Rules, Space, Trial};

use self::family::schedule::Tile;
use self::plan::{Call, Plan};
use self::vendor::{Routine, Style};
use super::{Arguments, Kernels, Prepared};
use crate::Servable;
use crate::vendor::Blas;

pub fn family_version(name: &str) -> Option<u32> {
    [Tile::Outer, Tile::Dot].iter().any(|tile| tile.name() == name).then_some(family::FAMILY_VERSION)
}

impl Kernels for Gemm {
    fn space(&self, device: &Device) -> Space {
        family::space(self, device)
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        Ok(Box::new(Plan::new(self, config, device)?))
    }

    fn blas_calls(&self, blas: &Blas, device: &Device) -> Vec<(&'static str, Box<dyn Prepared>)> {
        let call = |style: Style| {
            let (routine, mut epilogue) = (Routine::new(blas, self, style)?, None);
            if self.epilogue.has_bias() {
                epilogue = Some(Plan::new(self, &family::default_config(self, device)?, device).ok()?);
            }
            Some((style.name(), Box::new(VendorCall { routine, epilogue }) as Box<dyn Prepared>))
        };
        Style::ALL.into_iter().filter_map(call).collect()
    }

    /// The scalars of most real calls, for which libraries have their fastest paths.
    fn timed(&self, trial: Trial) -> Trial {
        trial.with_usual_scalars()
    }
}

impl Servable for Plan {
    fn prepare(problem: &Problem, config: &Config, device: &Device) -> Option<Self> {
        Self::new(problem.as_gemm()?, config, device).ok()
    }

    fn rules(problem: &Problem, device: &Device) -> Option<Box<dyn Rules>> {
        Some(Box::new(family::rules(problem.as_gemm()?, device)?))
    }
}

impl Call {
    /// The call of a product's operands: A, B, C and perhaps a bias.
    pub fn of(Arguments { arrays, scalars }: &Arguments) -> Self {
        let bias = arrays.get(3).map_or(ptr::null(), |bias| bias.cast_const());
        Self { alpha: scalars[0], beta: scalars[1], a: arrays[0], b: arrays[1], c: arrays[2], bias }
    }
}

impl Prepared for Plan {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        let call = Call::of(arguments);
        // SAFETY: the caller's contract.
        (0..calls).for_each(|_| unsafe { black_box(self).run(black_box(&call)) });
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes()
    }

    unsafe fn run_with_scratch(&self, arguments: &Arguments, scratch: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { self.run_in(&Call::of(arguments), Some(scratch)) }
    }
}

/// CBLAS has no epilogues, so a library's users make a second pass; here it is our own.
struct VendorCall {
    routine: Routine,
    epilogue: Option<Plan>,
}

impl Prepared for VendorCall {
    unsafe fn repeat(&self, arguments: &Arguments, calls: usize) {
        let call = Call::of(arguments);
        // SAFETY: the caller's contract.
        (0..calls).for_each(|_| unsafe {
            self.routine.run(black_box(&call));
            self.epilogue.iter().for_each(|plan| plan.run_epilogue(&call));
        });
    }
}
