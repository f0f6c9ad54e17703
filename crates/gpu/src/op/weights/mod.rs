//! Products against a model's weights, quantised or grouped by expert. Only Hopper has kernels for them.

mod cublaslt;
mod hopper;
mod packed;
mod product;

use std::rc::Rc;

use kernsmith_core::device::CudaSpec;
use kernsmith_core::problem::grouped::Form;
use kernsmith_core::problem::quantized::Scaling;
use kernsmith_core::{Config, Family, Hardware, Problem, Trial};
pub use product::Product;

use super::design::Design;
use super::{DeviceReference, Kernels, design};
use crate::runtime::cuda::{Buffer, Context};
use crate::runtime::{Capacity, Frame, Language, Plan};
use crate::vendor::VendorCall;
use crate::vendor::cublas::Cublas;
use crate::vendor::cublaslt::proposals;
use crate::vendor::pytorch::PyTorch;

/// The clock that the estimates assume.
const MHZ: f64 = 1700.0;
const DESIGNS: [&Design<Task>; 2] = [&hopper::DESIGN, &packed::DESIGN];

/// A product on a GPU that has kernels for it.
#[derive(Clone)]
struct Task {
    product: Product,
    spec: CudaSpec,
    /// The least that it moves.
    bytes: f64,
}

impl Task {
    fn new(product: &Product, hardware: &Hardware) -> Option<Self> {
        let (&Hardware::Cuda(spec), [m, n, k]) = (hardware, product.sizes) else { return None };
        // The copy engine moves whole, aligned chunks of 16 bytes.
        let line = if product.form == Form::Tn { m } else { k };
        let is_aligned = (line * product.bits()[0].min(product.bits()[1]).max(8)).is_multiple_of(128)
            && n.is_multiple_of(8)
            && (product.scaling() != Some(Scaling::Block) || (m.is_multiple_of(4) && k.is_multiple_of(512)));
        let is_countable = m.max(n).max(k) < 1 << 28 && (m / 8 + product.experts + 1) * n.div_ceil(64) < 1 << 27;
        let task = || Self { product: product.clone(), spec, bytes: product.problem.bytes() };
        (spec.capability == 90 && is_aligned && is_countable).then(task)
    }
}

/// The version of a family, if there is one of this name.
pub fn family_version(family: &str) -> Option<u32> {
    DESIGNS.iter().find(|design| design.name == family).map(|design| design.version)
}

impl Kernels for Product {
    fn families(&self, hardware: &Hardware) -> Vec<Family> {
        Task::new(self, hardware).map_or_else(Vec::new, |task| design::families(&DESIGNS, &task))
    }

    fn plan(&self, config: &Config, hardware: &Hardware) -> Option<Plan> {
        design::plan(&DESIGNS, Task::new(self, hardware)?, config)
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
