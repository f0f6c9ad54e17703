//! CUDA's families of products: which configurations are legal for a problem, what they cost, and what they compile to.

mod bf16x6;
mod cost;
mod hopper;
mod plan;
mod schedule;
mod settings;
mod shallow;
mod stream;
mod strip;
mod tiled;

use std::sync::Arc;

use kernsmith_core::device::CudaSpec;
use kernsmith_core::{Config, Estimate, Family, Gemm, Launch, Order, Param, Problem, Rules};
use schedule::Schedule;
use settings::Settings;

use crate::runtime::{Plan, Source};

/// How many configurations of a family start a search.
const STARTS: usize = 12;

/// A kernel design.
trait Design: Sync {
    fn name(&self) -> &'static str;

    /// Raised whenever stored times no longer hold.
    fn version(&self) -> u32;

    /// The parameters. They depend on the GPU alone, so that a winner can be tried on any other problem.
    fn params(&self, spec: &CudaSpec) -> Vec<Param>;

    /// A configuration's kernel with these settings, applied to a problem, if that is legal. All values come from the
    /// parameters.
    fn apply(&self, gemm: &Gemm, config: &Config, settings: Settings, spec: &CudaSpec) -> Option<Box<dyn Applied>>;

    /// Configurations of the kinds that tend to win, of which the estimate picks the starts. At least one is legal if
    /// any is.
    fn shortlist(&self, gemm: &Gemm, spec: &CudaSpec) -> Vec<Config>;
}

/// A legal configuration of some design, for one problem.
trait Applied {
    fn schedule(&self) -> &Schedule;
    /// The steps that K takes.
    fn steps(&self) -> usize;
    /// Whether the same binary takes any number of slices.
    fn can_be_split(&self) -> bool;
    /// Whether it treats its two factors' terms differently.
    fn is_lopsided(&self) -> bool {
        false
    }
    fn estimate(&self) -> Estimate;
    fn source(&self) -> Source;
}

const DESIGNS: [&dyn Design; 7] = [
    &hopper::Hopper,
    &bf16x6::Bf16x6,
    &tiled::Tiled::Mma,
    &tiled::Tiled::Simt,
    &stream::Stream,
    &strip::Strip,
    &shallow::Shallow,
];

fn design_of(family: &str) -> Option<&'static dyn Design> {
    DESIGNS.into_iter().find(|design| design.name() == family)
}

/// The version of a family, if there is one of this name.
pub fn family_version(family: &str) -> Option<u32> {
    design_of(family).map(|design| design.version())
}

/// The legality and cost, for one problem, of configurations from its device's spaces.
#[derive(Clone, Copy)]
pub struct ProblemRules {
    gemm: Gemm,
    spec: CudaSpec,
    /// What each launch that is offered sets it to.
    early: usize,
}

impl ProblemRules {
    pub fn new(gemm: Gemm, spec: CudaSpec) -> Self {
        Self { gemm, spec, early: if spec.capability >= 90 { settings::usual_early(&gemm) } else { 0 } }
    }

    /// The families that have a legal configuration, the likeliest first.
    pub fn families(&self) -> Vec<Family> {
        let mut ranked: Vec<_> = DESIGNS.into_iter().map(|design| (design, self.starts(design))).collect();
        ranked.retain(|(_, starts)| !starts.is_empty());
        ranked.sort_by(|one, other| one.1[0].0.total_cmp(&other.1[0].0));
        let best_us = ranked.first().map_or(0.0, |(_, starts)| starts[0].0);
        let family = |(design, starts): (&dyn Design, Vec<(f64, Config)>)| {
            // Each start costs a compile, so a family that is far behind gets only one.
            let worthwhile = starts.iter().filter(|(time_us, _)| *time_us < 1.5 * best_us).count().max(1);
            self.family(design, starts.into_iter().take(worthwhile).map(|(_, config)| config).collect())
        };
        ranked.into_iter().map(family).collect()
    }

    /// The plan of a configuration from anywhere, if it is legal for the problem.
    pub fn plan(&self, config: &Config) -> Option<Plan> {
        self.family(design_of(config.family())?, Vec::new()).indices_of(config)?;
        self.apply(config).map(|applied| plan::of(&self.gemm, &self.spec, &*applied))
    }

    fn apply(&self, config: &Config) -> Option<Box<dyn Applied>> {
        self.apply_with(config, Settings::of(config)?)
    }

    fn apply_with(&self, config: &Config, settings: Settings) -> Option<Box<dyn Applied>> {
        let is_canonical = self.gemm.order == Order::Row && self.gemm.align >= self.gemm.out.bytes();
        design_of(config.family()).filter(|_| is_canonical)?.apply(&self.gemm, config, settings, &self.spec)
    }

    fn family(&self, design: &dyn Design, starts: Vec<Config>) -> Family {
        let (name, params) = (design.name().into(), design.params(&self.spec));
        Family { name, version: design.version(), params, starts, rules: Arc::new(*self) }
    }

    /// The shortlist's best, with their times. No tile gets more than two places, since the estimate is rough.
    fn starts(&self, design: &dyn Design) -> Vec<(f64, Config)> {
        let timed = |config: Config| Some((self.estimate(&config)?.time_us, config));
        let mut ranked: Vec<_> = design.shortlist(&self.gemm, &self.spec).into_iter().filter_map(timed).collect();
        ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
        let tile = |config: &Config| ["bm", "bn", "swap"].map(|name| config.size(name));
        let mut starts: Vec<(f64, Config)> = Vec::new();
        for (time_us, config) in ranked {
            let alike = starts.iter().filter(|(_, start)| tile(start) == tile(&config));
            let has_room = config.size("bm").is_none() || alike.clone().count() < 2;
            if starts.len() < STARTS && has_room && alike.clone().all(|(_, start)| *start != config) {
                starts.push((time_us, config));
            }
        }
        starts
    }
}

impl Rules for ProblemRules {
    fn is_legal(&self, config: &Config) -> bool {
        self.apply(config).is_some()
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        self.apply(config).map(|applied| applied.estimate())
    }

    fn kernel(&self, config: &Config) -> Config {
        settings::kernel(config)
    }

    fn launches(&self, kernel: &Config, offer: &mut dyn FnMut(Launch)) {
        self.offer_launches(kernel, offer);
    }

    fn of_other(&self, problem: &Problem) -> Option<Box<dyn Rules>> {
        Some(Box::new(Self::new(*problem.as_gemm()?, self.spec)))
    }

    fn binaries(&self, config: &Config) -> Vec<String> {
        let sources = self.apply(config).map_or(Vec::new(), |applied| plan::sources(&self.gemm, &*applied));
        sources.iter().map(|source| source.key(self.spec.capability)).collect()
    }
}

/// A unit that so far defines how a product's results reach C.
fn source_for(kernel: &str, gemm: &Gemm) -> Source {
    Source::cuda(kernel, (gemm.dtype, gemm.out))
        .define("READS_C", u8::from(!gemm.beta_zero))
        .define("EPILOGUE", gemm.epilogue as u8)
        .include(include_str!("kernels/call.cuh"))
}

/// A configuration from named sizes.
fn config_of(family: &str, values: &[(&str, usize)]) -> Config {
    values.iter().fold(Config::new(family), |config, &(name, value)| config.with(name, value as i64))
}
