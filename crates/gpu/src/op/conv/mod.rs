//! Convolution on CUDA: its four families, its reference, and PyTorch's call.

mod depthwise;
mod geometry;
mod halo;
mod halo_grid;
mod halo_weight;
mod implicit;
mod reference;

use std::rc::Rc;
use std::sync::Arc;

use geometry::Geometry;
use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, Conv, Estimate, Family, Hardware, Param, Rules, Trial};

use super::{DeviceReference, Kernels};
use crate::runtime::cuda::{Buffer, Context};
use crate::runtime::{Capacity, Frame, Language, Plan};
use crate::vendor::VendorCall;
use crate::vendor::pytorch::PyTorch;

/// How many configurations of a family start a search.
const STARTS: usize = 8;

/// A kernel design. Its functions take and give a configuration as the values of its parameters, in their order.
struct Design {
    name: &'static str,
    /// Raised whenever stored times no longer hold.
    version: u32,
    /// They depend on the GPU alone, so that a winner can be tried on any other problem. The first two give the tile.
    params: fn(&CudaSpec) -> Vec<Param>,
    /// Configurations of the kinds that tend to win, of which the estimate picks the starts.
    shortlist: fn(&Geometry) -> Vec<Vec<usize>>,
    /// The kernel of a configuration, if that is legal.
    apply: fn(&Geometry, &[usize]) -> Option<AnyKernel>,
}

type AnyKernel = Box<dyn Kernel>;

/// A legal configuration of some design, for one problem.
trait Kernel {
    /// A rough time, for ranking.
    fn time_us(&self) -> f64;
    fn plan(&self) -> Plan;
}

const DESIGNS: [&Design; 4] = [&halo::DESIGN, &halo_weight::DESIGN, &depthwise::DESIGN, &implicit::DESIGN];

fn design_of(family: &str) -> Option<&'static Design> {
    DESIGNS.into_iter().find(|design| design.name == family)
}

/// The version of a family, if there is one of this name.
pub fn family_version(family: &str) -> Option<u32> {
    design_of(family).map(|design| design.version)
}

/// Every choice of one value from each list.
fn combinations(lists: &[&[usize]]) -> Vec<Vec<usize>> {
    lists.iter().fold(vec![Vec::new()], |heads, list| {
        heads.iter().flat_map(|head| list.iter().map(move |&value| [head, &[value][..]].concat())).collect()
    })
}

/// One design's legality and cost for one problem.
struct DesignRules {
    design: &'static Design,
    geometry: Geometry,
    params: Vec<Param>,
}

impl DesignRules {
    fn new(design: &'static Design, geometry: Geometry) -> Self {
        Self { design, geometry, params: (design.params)(&geometry.spec) }
    }

    fn apply(&self, config: &Config) -> Option<Box<dyn Kernel>> {
        let value = |param: &Param| {
            config.size(&param.name).filter(|_| param.values.iter().any(|it| Some(it) == config.get(&param.name)))
        };
        let values = self.params.iter().map(value).collect::<Option<Vec<_>>>()?;
        (self.design.apply)(&self.geometry, &values).filter(|_| values.len() == config.values().len())
    }

    /// The shortlist's best, with their times. No tile gets more than two places, since the estimate is rough.
    fn starts(&self) -> Vec<(f64, Config)> {
        let timed = |values: Vec<usize>| Some(((self.design.apply)(&self.geometry, &values)?.time_us(), values));
        let mut ranked: Vec<_> = (self.design.shortlist)(&self.geometry).into_iter().filter_map(timed).collect();
        ranked.sort_by(|one, other| one.0.total_cmp(&other.0).then_with(|| one.1.cmp(&other.1)));
        ranked.dedup();
        let mut starts: Vec<(f64, Vec<usize>)> = Vec::new();
        for (time_us, values) in ranked {
            if starts.len() < STARTS && starts.iter().filter(|(_, start)| start[..2] == values[..2]).count() < 2 {
                starts.push((time_us, values));
            }
        }
        let config = |values: Vec<usize>| {
            let named = self.params.iter().zip(values);
            named.fold(Config::new(self.design.name), |config, (param, value)| {
                config.with(param.name.clone(), value as i64)
            })
        };
        starts.into_iter().map(|(time_us, values)| (time_us, config(values))).collect()
    }
}

impl Rules for DesignRules {
    fn is_legal(&self, config: &Config) -> bool {
        self.apply(config).is_some()
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        self.apply(config).map(|kernel| Estimate::of_time(kernel.time_us()))
    }
}

impl Kernels for Conv {
    fn families(&self, hardware: &Hardware) -> Vec<Family> {
        let Some(geometry) = Geometry::new(self, hardware) else { return Vec::new() };
        let all = DESIGNS.map(|design| DesignRules::new(design, geometry)).map(|rules| (rules.starts(), rules));
        let mut ranked: Vec<_> = all.into_iter().filter(|(starts, _)| !starts.is_empty()).collect();
        ranked.sort_by(|one, other| one.0[0].0.total_cmp(&other.0[0].0));
        let best_us = ranked.first().map_or(0.0, |(starts, _)| starts[0].0);
        let family = |(starts, rules): (Vec<(f64, Config)>, DesignRules)| {
            // Each start costs a compile, so a family that is far behind gets only one.
            let worthwhile = starts.iter().filter(|(time_us, _)| *time_us < 1.7 * best_us).count().max(1);
            Family {
                name: rules.design.name.into(),
                version: rules.design.version,
                params: rules.params.clone(),
                starts: starts.into_iter().take(worthwhile).map(|(_, config)| config).collect(),
                rules: Arc::new(rules),
            }
        };
        ranked.into_iter().map(family).collect()
    }

    fn plan(&self, config: &Config, hardware: &Hardware) -> Option<Plan> {
        Some(DesignRules::new(design_of(config.family())?, Geometry::new(self, hardware)?).apply(config)?.plan())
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
