//! The operations that a GPU computes. Each is a folder here, and a line in [`of`] and in [`family_version`].

pub(crate) mod attention;
mod conv;
mod design;
mod formula;
mod gemm;
mod weights;

use std::rc::Rc;

use kernsmith_core::trial::Tolerance;
use kernsmith_core::{Config, Device, Family, Hardware, Problem, Rules, Space, Trial};

use crate::runtime::cuda::Context;
use crate::runtime::{Capacity, Language, Plan};
use crate::vendor::VendorCall;
use crate::vendor::cublas::Cublas;
use crate::vendor::pytorch::PyTorch;
#[cfg(feature = "opencl")]
use crate::{runtime::opencl::Queue, vendor::clblast::ClBlast};

/// A problem's operation, if a GPU has kernels for it.
pub(crate) fn of(problem: &Problem) -> Option<Box<dyn Kernels>> {
    match problem {
        Problem::Gemm(gemm) => Some(Box::new(*gemm)),
        Problem::Blas(blas) => Some(Box::new(formula::Formula { fused: blas.fused(), blas: Some(*blas) })),
        Problem::Expr(expr) => Some(Box::new(formula::Formula { fused: expr.fused(), blas: None })),
        Problem::Conv(conv) => Some(Box::new(*conv)),
        Problem::Quantized(product) => Some(Box::new(weights::Product::from(*product))),
        Problem::Grouped(grouped) => Some(Box::new(weights::Product::from(*grouped))),
        Problem::Attention(attention) => Some(Box::new(*attention)),
        Problem::Level3(_) | Problem::Complex(_) | Problem::Lapack(_) | Problem::Job(_) => None,
    }
}

/// This build's version of one of CUDA's families.
pub fn family_version(family: &str) -> Option<u32> {
    [
        gemm::family_version,
        formula::family_version,
        conv::family_version,
        weights::family_version,
        attention::family_version,
    ]
    .into_iter()
    .find_map(|version| version(family))
}

/// One canonical problem of an operation, on any GPU. The first two methods are enough to tune, check and export it.
pub(crate) trait Kernels {
    /// The families that can compute it, the likeliest first.
    fn families(&self, hardware: &Hardware) -> Vec<Family>;

    /// What a configuration from anywhere launches, if it is legal.
    fn plan(&self, config: &Config, hardware: &Hardware) -> Option<Plan>;

    /// False if it is quick to tell that there are no families.
    fn may_have_families(&self, _: &Hardware) -> bool {
        true
    }

    /// The rules by which a predictor may choose a kernel for a call that is being served.
    fn rules(&self, _: &Hardware) -> Option<Box<dyn Rules>> {
        None
    }

    /// The ways in which cuBLAS computes it, the default first.
    fn cublas(&self, _: &Rc<Cublas>) -> Vec<VendorCall<Context>> {
        Vec::new()
    }

    /// The same for PyTorch's operators.
    fn pytorch(&self, _: &PyTorch) -> Vec<VendorCall<Context>> {
        Vec::new()
    }

    /// The same for CLBlast.
    #[cfg(feature = "opencl")]
    fn clblast(&self, _: &ClBlast) -> Vec<VendorCall<Queue>> {
        Vec::new()
    }

    /// A reference on the device, for an operation whose reference on the host is too slow at real sizes.
    fn device_reference(&self, _: Language, _: &Capacity) -> Option<DeviceReference> {
        None
    }

    /// In its place, for results whose tolerances differ from element to element: kernels that write the least and the
    /// greatest right values. Their operands are the problem's, and then those two for each that is written. Their last
    /// scalar is the slack.
    fn device_bounds(&self, _: Language) -> Option<Plan> {
        None
    }

    /// Whether capturing a call in a CUDA graph takes so long that timing should replay one short graph.
    fn is_slow_to_capture(&self) -> bool {
        false
    }

    /// Whether the exported program can check it.
    fn can_export(&self) -> bool {
        true
    }

    /// C that defines `sample_count` and `sample_at` for an exported check, in place of a list from the host's reference.
    fn exported_samples(&self, _: &Trial) -> Option<String> {
        None
    }

    /// Whether the canonical form of this problem, which may be any spelling, takes its two inputs in the other order.
    fn swaps_inputs(&self) -> bool {
        false
    }
}

/// Kernels that share no code with the candidates, and compute the results before they are rounded.
pub(crate) struct DeviceReference {
    /// Its operands are the problem's, and then one for each that is written: the same layout, in the accumulator's type.
    pub plan: Plan,
    pub tolerance: Box<dyn Fn(&Trial) -> Tolerance>,
}

/// The configurations that can compute a canonical problem.
pub fn space(problem: &Problem, device: &Device) -> Space {
    Space { families: of(problem).map_or_else(Vec::new, |op| op.families(&device.hardware)) }
}

/// Why a problem's space is sure to be empty, if it is. It does not build the space.
pub fn why_no_kernels(problem: &Problem, hardware: &Hardware) -> Option<&'static str> {
    let may_have_any = of(problem).is_some_and(|op| op.may_have_families(hardware));
    (!may_have_any).then(|| problem.missing_type(hardware).unwrap_or("no kernel for this GPU and these sizes"))
}

/// The plan of a canonical problem, or `None` if the configuration is not legal for it.
pub fn plan(problem: &Problem, config: &Config, hardware: &Hardware) -> Option<Plan> {
    of(problem)?.plan(config, hardware)
}

/// The rules of a canonical problem, for configurations of every family, without the cost of building its space.
pub fn rules(problem: &Problem, hardware: &Hardware) -> Option<Box<dyn Rules>> {
    of(problem)?.rules(hardware)
}
