//! The complex routines of level 3. Their one family, `paired`, is put together from [`crate::matrix`].

mod driver;
mod vendor;

use kernsmith_core::problem::complex::Routine;
use kernsmith_core::problem::{Complex, Operation};
use kernsmith_core::{Config, ConfigError, Device, Param, Space, Trial};

use self::driver::ComplexDriver;
use super::level3::Level3Plan;
use super::{Kernels, Prepared};
use crate::matrix::Family;
use crate::vendor::Blas;

const FAMILY: &str = "paired";
const VERSION: u32 = 1;

pub fn family_version(name: &str) -> Option<u32> {
    (name == FAMILY).then_some(VERSION)
}

impl Kernels for Complex {
    fn space(&self, device: &Device) -> Space {
        let (call, splits) = (*self, driver::splits(self));
        let own = Param::choices("split", splits);
        let family = Family { name: FAMILY, version: VERSION, dtype: self.dtype, flops: self.flops(), own };
        let mut likely = splits.to_vec();
        if self.m.max(self.n) / 4 <= self.m.min(self.n) {
            likely.sort_by_key(|&split| split != driver::GRID);
        }
        let with_splits = |start: &Config| likely.iter().map(|&split| start.clone().with("split", split)).collect();
        family.space(device, with_splits, move |config, tiling| ComplexDriver::new(&call, config, tiling).is_ok())
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        Ok(Box::new(plan(self, config, device)?))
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

pub(super) fn plan(call: &Complex, config: &Config, device: &Device) -> Result<Level3Plan, ConfigError> {
    Level3Plan::new(config, device, call.dtype, |tiling| ComplexDriver::new(call, config, tiling))
}
