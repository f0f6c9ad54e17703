//! The space of a family that has a [`Tiling`] and one parameter of its own.

use std::sync::Arc;

use kernsmith_core::{Config, DType, Device, Param, Space};

use super::Tiling;
use crate::device::Processor;

/// Such a family, for one problem.
pub(crate) struct Family {
    pub name: &'static str,
    pub version: u32,
    pub dtype: DType,
    pub flops: f64,
    pub own: Param,
}

impl Family {
    /// `complete` gives a tiling the likely values of the family's own parameter, the likeliest first.
    pub fn space(
        self,
        device: &Device,
        complete: impl Fn(&Config) -> Vec<Config>,
        is_legal: impl Fn(&Config, Tiling) -> bool + Send + Sync + 'static,
    ) -> Space {
        let (Self { name, version, dtype, flops, own }, Some(processor)) = (self, Processor::of(device)) else {
            return Space::default();
        };
        let rules = move |config: &Config| Tiling::new(config, &processor, dtype).is_ok_and(|it| is_legal(config, it));
        let starts = Tiling::starts(name, &processor, dtype, flops).iter().flat_map(complete).filter(&rules).collect();
        let params = Tiling::params(&processor, dtype).into_iter().chain([own]).collect();
        let family = kernsmith_core::Family { name: name.into(), version, params, starts, rules: Arc::new(rules) };
        Space { families: vec![family] }
    }
}
