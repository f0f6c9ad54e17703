//! Matrix products: CUDA's seven families, OpenCL's one, the vendors' calls and the reference.

#[cfg(feature = "opencl")]
mod clblast;
mod cublas;
mod cuda;
mod opencl;
mod reference;

use std::rc::Rc;

pub use cuda::family_version;
use kernsmith_core::{Config, Family, Gemm, Hardware, Order, Rules, Trial};

use super::{DeviceReference, Kernels};
use crate::runtime::cuda::Context;
use crate::runtime::{Capacity, Language, Plan};
use crate::vendor::VendorCall;
use crate::vendor::cublas::Cublas;
#[cfg(feature = "opencl")]
use crate::{runtime::opencl::Queue, vendor::clblast::ClBlast};

impl Kernels for Gemm {
    fn families(&self, hardware: &Hardware) -> Vec<Family> {
        match *hardware {
            Hardware::Cuda(spec) => cuda::ProblemRules::new(*self, spec).families(),
            Hardware::OpenCl(spec) => opencl::Product { gemm: *self, spec }.family().into_iter().collect(),
            Hardware::Cpu(_) => Vec::new(),
        }
    }

    fn plan(&self, config: &Config, hardware: &Hardware) -> Option<Plan> {
        match *hardware {
            Hardware::Cuda(spec) => cuda::ProblemRules::new(*self, spec).plan(config),
            Hardware::OpenCl(spec) => opencl::Product { gemm: *self, spec }.plan(config),
            Hardware::Cpu(_) => None,
        }
    }

    fn rules(&self, hardware: &Hardware) -> Option<Box<dyn Rules>> {
        let Hardware::Cuda(spec) = *hardware else { return None };
        Some(Box::new(cuda::ProblemRules::new(*self, spec)))
    }

    fn cublas(&self, cublas: &Rc<Cublas>) -> Vec<VendorCall<Context>> {
        cublas::calls(self, cublas)
    }

    #[cfg(feature = "opencl")]
    fn clblast(&self, clblast: &ClBlast) -> Vec<VendorCall<Queue>> {
        clblast::calls(self, clblast)
    }

    fn device_reference(&self, language: Language, capacity: &Capacity) -> Option<DeviceReference> {
        let gemm = *self;
        let tolerance = Box::new(move |trial: &Trial| gemm.tolerance(trial));
        Some(DeviceReference { plan: reference::plan(self, language, capacity), tolerance })
    }

    fn is_slow_to_capture(&self) -> bool {
        true
    }

    fn exported_samples(&self, trial: &Trial) -> Option<String> {
        Some(reference::exported_samples(self, trial))
    }

    fn swaps_inputs(&self) -> bool {
        self.order == Order::Col
    }
}
