//! Convolution on CUDA: its four families, its reference, and PyTorch's call.

mod depthwise;
mod geometry;
mod halo;
mod halo_grid;
mod halo_weight;
mod implicit;
mod reference;

use std::rc::Rc;

use geometry::Geometry;
use kernsmith_core::{Config, Conv, Family, Hardware, Trial};

use super::design::{self, Design, Kernel, combinations};
use super::{DeviceReference, Kernels};
use crate::runtime::cuda::{Buffer, Context};
use crate::runtime::{Capacity, Frame, Language, Plan};
use crate::vendor::VendorCall;
use crate::vendor::pytorch::PyTorch;

const DESIGNS: [&Design<Geometry>; 4] = [&halo::DESIGN, &halo_weight::DESIGN, &depthwise::DESIGN, &implicit::DESIGN];

/// The version of a family, if there is one of this name.
pub fn family_version(family: &str) -> Option<u32> {
    DESIGNS.iter().find(|design| design.name == family).map(|design| design.version)
}

impl Kernels for Conv {
    fn families(&self, hardware: &Hardware) -> Vec<Family> {
        Geometry::new(self, hardware).map_or_else(Vec::new, |geometry| design::families(&DESIGNS, &geometry))
    }

    fn plan(&self, config: &Config, hardware: &Hardware) -> Option<Plan> {
        design::plan(&DESIGNS, Geometry::new(self, hardware)?, config)
    }

    fn may_have_families(&self, hardware: &Hardware) -> bool {
        Geometry::new(self, hardware).is_some()
    }

    fn pytorch(&self, pytorch: &PyTorch) -> Vec<VendorCall<Context>> {
        let (conv, pytorch) = (*self, *pytorch);
        let call = move |_: &Context, frame: &Frame<Buffer>| {
            // SAFETY: the frame holds this convolution's operands.
            pytorch.call(frame, |aten, memory| unsafe { aten.convolve(&conv, memory) })
        };
        let is_possible = kernsmith_aten::can_convolve(self);
        is_possible.then(|| (Config::new("pytorch"), Rc::new(call) as _)).into_iter().collect()
    }

    fn device_reference(&self, language: Language, _: &Capacity) -> Option<DeviceReference> {
        let conv = *self;
        let tolerance = Box::new(move |trial: &Trial| conv.tolerance(trial));
        (language == Language::Cuda).then(|| DeviceReference { plan: reference::plan(self), tolerance })
    }

    fn is_slow_to_capture(&self) -> bool {
        true
    }

    fn exported_samples(&self, trial: &Trial) -> Option<String> {
        Some(reference::exported_samples(self, trial))
    }
}
