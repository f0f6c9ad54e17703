//! Families so small that every configuration is estimated.

use std::sync::Arc;

use kernsmith_core::{Config, Family, Param, Rules};

const STARTS: usize = 4;

/// The family that starts from its best estimates, unless nothing in it is legal.
pub(super) fn family(name: &str, version: u32, params: Vec<Param>, rules: Arc<dyn Rules>) -> Option<Family> {
    let all = params.iter().fold(vec![Config::new(name)], |configs, param| {
        let with = |config: &Config| {
            Vec::from_iter(param.values.iter().map(|value| config.clone().with(param.name.clone(), value.clone())))
        };
        configs.iter().flat_map(with).collect()
    });
    let mut timed: Vec<_> =
        all.into_iter().filter_map(|config| Some((rules.estimate(&config)?.time_us, config))).collect();
    timed.sort_by(|one, other| one.0.total_cmp(&other.0));
    let starts: Vec<_> = timed.into_iter().take(STARTS).map(|(_, config)| config).collect();
    (!starts.is_empty()).then(|| Family { name: name.into(), version, params, starts, rules })
}
