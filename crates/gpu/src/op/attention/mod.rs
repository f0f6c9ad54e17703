//! Attention, from Ampere on. `forward` and `backward` stream tiles through mma.sync, for any length and with any bias.
//! On Hopper, `whole_head` keeps a short sequence in shared memory, for wgmma.

mod backward;
mod call;
mod forward;
mod task;
mod whole_head;

use std::rc::Rc;

pub use call::Placement;
use kernsmith_aten::BackEnd;
use kernsmith_core::problem::Attention;
use kernsmith_core::{Config, Family, Hardware};
use task::Task;

use super::Kernels;
use super::design::{self, Design};
use crate::runtime::cuda::{Buffer, Context};
use crate::runtime::{Frame, Language, Plan};
use crate::vendor::VendorCall;
use crate::vendor::pytorch::PyTorch;

const FORWARD: [&Design<Task>; 2] = [&forward::DESIGN, &whole_head::FORWARD];
const BACKWARD: [&Design<Task>; 2] = [&backward::DESIGN, &whole_head::BACKWARD];

/// The version of a family, if there is one of this name.
pub fn family_version(family: &str) -> Option<u32> {
    FORWARD.iter().chain(&BACKWARD).find(|design| design.name == family).map(|design| design.version)
}

fn designs(problem: &Attention) -> &'static [&'static Design<Task>] {
    if problem.is_backward { &BACKWARD } else { &FORWARD }
}

impl Kernels for Attention {
    fn families(&self, hardware: &Hardware) -> Vec<Family> {
        Task::new(self, hardware).map_or_else(Vec::new, |task| design::families(designs(self), &task))
    }

    fn plan(&self, config: &Config, hardware: &Hardware) -> Option<Plan> {
        design::plan(designs(self), Task::new(self, hardware)?, config)
    }

    fn may_have_families(&self, hardware: &Hardware) -> bool {
        Task::new(self, hardware).is_some()
    }

    fn pytorch(&self, pytorch: &PyTorch) -> Vec<VendorCall<Context>> {
        let (problem, pytorch) = (*self, *pytorch);
        let way = |back_end: BackEnd| {
            let call = move |_: &Context, frame: &Frame<Buffer>| {
                // SAFETY: the frame holds this problem's operands. A vendor's trials lack no keys.
                pytorch.call(frame, |aten, memory| unsafe { aten.attend(back_end, &problem, memory) })
            };
            (Config::new("pytorch").with("back_end", back_end.name()), Rc::new(call) as _)
        };
        BackEnd::ALL.into_iter().filter(|back_end| back_end.accepts(self)).map(way).collect()
    }

    fn device_bounds(&self, language: Language) -> Option<Plan> {
        (language == Language::Cuda).then(|| call::reference(self))
    }

    fn is_slow_to_capture(&self) -> bool {
        true
    }

    fn can_export(&self) -> bool {
        false
    }
}
