//! Families whose parameters are all sizes, and whose first candidates are picked by an estimate.

use std::sync::Arc;

use kernsmith_core::{Config, Estimate, Family, Param, Rules};

use crate::runtime::Plan;

/// How many configurations of a family start a search.
const STARTS: usize = 8;

/// A kernel design for `T`, which is a problem on a GPU. Its functions take and give a configuration as the values of its parameters, in their order.
pub struct Design<T> {
    pub name: &'static str,
    /// Raised whenever stored times no longer hold.
    pub version: u32,
    /// They depend on the GPU alone, so that a winner can be tried on any other problem. The first two give the tile.
    pub params: fn(&T) -> Vec<Param>,
    /// Configurations of the kinds that tend to win, of which the estimate picks the starts.
    pub shortlist: fn(&T) -> Vec<Vec<usize>>,
    /// The kernel of a configuration, if that is legal.
    pub apply: fn(&T, &[usize]) -> Option<AnyKernel>,
}

pub type AnyKernel = Box<dyn Kernel>;

/// A legal configuration of some design, for one problem.
pub trait Kernel {
    /// A rough time, for ranking.
    fn time_us(&self) -> f64;
    fn plan(&self) -> Plan;
}

/// Every choice of one value from each list.
pub fn combinations(lists: &[&[usize]]) -> Vec<Vec<usize>> {
    lists.iter().fold(vec![Vec::new()], |heads, list| {
        heads.iter().flat_map(|head| list.iter().map(move |&value| [head, &[value][..]].concat())).collect()
    })
}

/// One design's legality and cost for one problem.
struct DesignRules<T: 'static> {
    design: &'static Design<T>,
    task: T,
    params: Vec<Param>,
}

impl<T> DesignRules<T> {
    fn new(design: &'static Design<T>, task: T) -> Self {
        Self { design, params: (design.params)(&task), task }
    }

    fn apply(&self, config: &Config) -> Option<Box<dyn Kernel>> {
        let value = |param: &Param| {
            config.size(&param.name).filter(|_| param.values.iter().any(|it| Some(it) == config.get(&param.name)))
        };
        let values = self.params.iter().map(value).collect::<Option<Vec<_>>>()?;
        (self.design.apply)(&self.task, &values).filter(|_| values.len() == config.values().len())
    }

    /// The shortlist's best, with their times. No tile gets more than two places, since the estimate is rough.
    fn starts(&self) -> Vec<(f64, Config)> {
        let timed = |values: Vec<usize>| Some(((self.design.apply)(&self.task, &values)?.time_us(), values));
        let mut ranked: Vec<_> = (self.design.shortlist)(&self.task).into_iter().filter_map(timed).collect();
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

impl<T: Send + Sync> Rules for DesignRules<T> {
    fn is_legal(&self, config: &Config) -> bool {
        self.apply(config).is_some()
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        self.apply(config).map(|kernel| Estimate::of_time(kernel.time_us()))
    }
}

/// The families of those designs that can compute a task, the likeliest first.
pub fn families<T: Clone + Send + Sync>(designs: &[&'static Design<T>], task: &T) -> Vec<Family> {
    let all = designs.iter().map(|design| DesignRules::new(design, task.clone())).map(|rules| (rules.starts(), rules));
    let mut ranked: Vec<_> = all.filter(|(starts, _)| !starts.is_empty()).collect();
    ranked.sort_by(|one, other| one.0[0].0.total_cmp(&other.0[0].0));
    let best_us = ranked.first().map_or(0.0, |(starts, _)| starts[0].0);
    let family = |(starts, rules): (Vec<(f64, Config)>, DesignRules<T>)| {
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

/// What a configuration from anywhere launches, if it is legal.
pub fn plan<T>(designs: &[&'static Design<T>], task: T, config: &Config) -> Option<Plan> {
    let design = designs.iter().find(|design| design.name == config.family())?;
    Some(DesignRules::new(design, task).apply(config)?.plan())
}
