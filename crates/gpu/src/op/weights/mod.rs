//! Products against a model's weights, quantised or grouped by expert. One family computes both, on Hopper.

mod cublaslt;
mod hopper;
mod product;

use std::rc::Rc;

use hopper::{DESIGN, Task};
use kernsmith_core::{Config, Family, Hardware, Problem, Trial};
pub use product::Product;

use super::{DeviceReference, Kernels, design};
use crate::runtime::cuda::{Buffer, Context};
use crate::runtime::{Capacity, Frame, Language, Plan};
use crate::vendor::VendorCall;
use crate::vendor::cublas::Cublas;
use crate::vendor::cublaslt::proposals;
use crate::vendor::pytorch::PyTorch;

/// The version of a family, if there is one of this name.
pub fn family_version(family: &str) -> Option<u32> {
    (family == DESIGN.name).then_some(DESIGN.version)
}

impl Kernels for Product {
    fn families(&self, hardware: &Hardware) -> Vec<Family> {
        Task::new(self, hardware).map_or_else(Vec::new, |task| design::families(&[&DESIGN], &task))
    }

    fn plan(&self, config: &Config, hardware: &Hardware) -> Option<Plan> {
        design::plan(&[&DESIGN], Task::new(self, hardware)?, config)
    }

    fn may_have_families(&self, hardware: &Hardware) -> bool {
        Task::new(self, hardware).is_some()
    }

    fn cublas(&self, cublas: &Rc<Cublas>) -> Vec<VendorCall<Context>> {
        let Problem::Quantized(product) = self.problem else { return Vec::new() };
        cublaslt::describe(product).map_or_else(Vec::new, |description| proposals(cublas, description))
    }

    fn pytorch(&self, pytorch: &PyTorch) -> Vec<VendorCall<Context>> {
        let (problem, pytorch) = (self.problem.clone(), *pytorch);
        let call = move |_: &Context, frame: &Frame<Buffer>| {
            // SAFETY: the frame holds this product's operands.
            pytorch.call(frame, |aten, memory| unsafe { aten.multiply(&problem, memory) })
        };
        let is_possible = kernsmith_aten::can_multiply(&self.problem);
        is_possible.then(|| (Config::new("pytorch"), Rc::new(call) as _)).into_iter().collect()
    }

    fn device_reference(&self, language: Language, _: &Capacity) -> Option<DeviceReference> {
        let tolerance: Box<dyn Fn(&Trial) -> _> = match self.problem {
            Problem::Quantized(product) => Box::new(move |trial| product.tolerance(trial)),
            Problem::Grouped(grouped) => Box::new(move |trial| grouped.tolerance(trial)),
            _ => return None,
        };
        (language == Language::Cuda).then(|| DeviceReference { plan: self.reference(), tolerance })
    }

    fn is_slow_to_capture(&self) -> bool {
        true
    }
}
