//! The symmetric and triangular routines of level 3. Their one family, `panels`, is put together from [`crate::matrix`].

mod driver;
pub(super) mod plan;
mod vendor;

use kernsmith_core::problem::level3::Routine;
use kernsmith_core::problem::{Level3, Operation};
use kernsmith_core::{Config, ConfigError, Device, Param, Space, Trans, Trial};

use self::driver::{RealDriver, Split};
pub use self::plan::{Level3Call, Level3Plan};
use super::{Kernels, Prepared};
use crate::matrix::Family;
use crate::vendor::Blas;

const FAMILY: &str = "panels";
const VERSION: u32 = 1;

pub fn family_version(name: &str) -> Option<u32> {
    (name == FAMILY).then_some(VERSION)
}

impl Kernels for Level3 {
    fn space(&self, device: &Device) -> Space {
        let (call, splits) = (*self, Vec::from_iter(Split::offered(self, 1).iter().map(|split| split.name())));
        let own = Param::choices("split", &splits);
        let family = Family { name: FAMILY, version: VERSION, dtype: self.dtype, flops: self.flops(), own };
        // A long A whose next block is prefetched needs room in the cache for two.
        let is_streamed = self.routine == Routine::Syrk && self.trans == Trans::T && self.columns > 4 * self.rows;
        let with_splits = |start: &Config| {
            let is_halved = is_streamed && start.size("nc").is_some_and(|nc| (nc / 2 + 1..=nc).contains(&call.rows));
            let start = if is_halved { start.clone().with("kc", 128) } else { start.clone() };
            let splits = Split::offered(&call, start.size("threads").unwrap_or(1));
            splits.iter().map(|split| start.clone().with("split", split.name())).collect()
        };
        family.space(device, with_splits, move |config, tiling| RealDriver::new(&call, config, tiling).is_ok())
    }

    fn prepare(&self, config: &Config, device: &Device) -> Result<Box<dyn Prepared>, ConfigError> {
        Ok(Box::new(plan(self, config, device)?))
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

fn plan(call: &Level3, config: &Config, device: &Device) -> Result<Level3Plan, ConfigError> {
    Level3Plan::new(config, device, call.dtype, |tiling| RealDriver::new(call, config, tiling))
}
