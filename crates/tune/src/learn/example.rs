//! A training example: one tuned problem, with its measurements.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use kernsmith_core::predict::{Features, Kind};
use kernsmith_core::{Config, Estimate, FailureKind, Launch, Outcome, Param, Problem, Rules, Space, Value};

/// A problem with all that was measured of it on one device.
#[derive(Clone)]
pub struct Example {
    pub(super) problem: Problem,
    pub(super) shape: Features,
    pub(super) space: Space,
    /// The log of each configuration's time over the best; infinite if it failed.
    pub(super) regrets: BTreeMap<Config, f32>,
    /// The least regret of each [kernel](Rules::kernel); infinite if any launch of it failed.
    pub(super) kernels: BTreeMap<Config, f32>,
    /// The log of the best time in microseconds.
    pub(super) log_best: f32,
    /// The log of the fastest vendor's time over the best.
    pub(super) advantage: Option<f32>,
}

/// The result of a problem's last race against the vendors.
#[derive(Clone, Debug)]
pub struct Race {
    /// Our winner.
    pub winner: Config,
    /// The fastest vendor's time over the winner's.
    pub speedup: f64,
}

impl Example {
    /// `None` if such problems are not predicted, or no configuration of its space has a time.
    ///
    /// Of several outcomes of one configuration, a failure counts if there is one, and else the first time. A later
    /// one is a finalist's, from a race under other conditions than the rest of the search had.
    pub fn new(
        problem: Problem,
        space: Space,
        outcomes: impl IntoIterator<Item = (Config, Outcome)>,
        race: Option<Race>,
    ) -> Option<Self> {
        let shape = problem.predictable().and(Features::of(&problem))?;
        let mut times = BTreeMap::<Config, f64>::new();
        for (config, outcome) in outcomes.into_iter().filter(|(config, _)| space.contains(config)) {
            match outcome {
                Ok(timing) if timing.time_us > 0.0 => _ = times.entry(config).or_insert(timing.time_us),
                Err(failure) if failure.kind != FailureKind::Surroundings => _ = times.insert(config, f64::INFINITY),
                _ => {}
            }
        }
        let best_us = times.values().copied().min_by(f64::total_cmp).filter(|it| it.is_finite())?;
        let vendor_us = race.and_then(|race| Some(race.speedup * times.get(&race.winner)?));
        let over_best = |time_us: f64| (time_us / best_us).ln() as f32;
        let regrets: BTreeMap<_, _> = times.into_iter().map(|(config, time_us)| (config, over_best(time_us))).collect();
        let mut kernels = BTreeMap::new();
        for (config, &regret) in &regrets {
            let known = kernels.entry(SpaceRules(&space).kernel(config)).or_insert(regret);
            *known = if known.is_finite() && regret.is_finite() { known.min(regret) } else { f32::INFINITY };
        }
        let advantage = vendor_us.map(over_best).filter(|it| it.is_finite());
        Some(Self { problem, shape, space, regrets, kernels, log_best: best_us.ln() as f32, advantage })
    }

    pub(super) fn rules(&self) -> SpaceRules<&Space> {
        SpaceRules(&self.space)
    }

    /// The device's rules for another problem, if they are cheap to make.
    pub(super) fn rules_of_other(&self, problem: &Problem) -> Option<Box<dyn Rules>> {
        self.space.families.first()?.rules.of_other(problem)
    }

    /// Whether its kernels are served from binaries, which are compiled for each form.
    pub(super) fn has_binaries(&self) -> bool {
        self.regrets.keys().any(|config| !self.rules().binaries(config).is_empty())
    }

    /// The kernels of which a launch failed.
    pub(super) fn failures(&self) -> impl Iterator<Item = &Config> {
        self.kernels.iter().filter_map(|(kernel, regret)| regret.is_infinite().then_some(kernel))
    }

    /// The measured configurations with their regrets, fastest first.
    pub(super) fn ranking(&self) -> Vec<(&Config, f32)> {
        let mut ranking: Vec<_> = self.regrets.iter().map(|(config, &regret)| (config, regret)).collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }
}

/// The examples of each kind of problem.
pub(super) fn by_kind<'a>(examples: impl IntoIterator<Item = &'a Example>) -> BTreeMap<&'a Kind, Vec<&'a Example>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    examples.into_iter().for_each(|example| kinds.entry(&example.shape.kind).or_default().push(example));
    kinds
}

/// The rules of all of a space's families at once, as serving applies them.
pub(super) struct SpaceRules<S>(pub S);

impl<S: Borrow<Space> + Send + Sync> SpaceRules<S> {
    /// The configuration with each number moved to the nearest that the space lists, if that is legal.
    pub fn nearest(&self, config: &Config) -> Option<Config> {
        let family = self.0.borrow().family_of(config)?;
        let nearest = |param: &Param| {
            let wanted = config.get(&param.name).or_else(|| family.starts.first()?.get(&param.name))?;
            let gap = |value: &Value| match (value, wanted) {
                (Value::Int(value), Value::Int(wanted)) => value.abs_diff(*wanted),
                _ => u64::from(value != wanted),
            };
            (0..param.values.len()).min_by_key(|&index| gap(&param.values[index]))
        };
        let indices: Vec<_> = family.params.iter().map(nearest).collect::<Option<_>>()?;
        Some(family.config_at(&indices)).filter(|config| family.rules.is_legal(config))
    }
}

impl<S: Borrow<Space> + Send + Sync> Rules for SpaceRules<S> {
    fn is_legal(&self, config: &Config) -> bool {
        self.0.borrow().family_of(config).is_some_and(|family| family.rules.is_legal(config))
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        self.0.borrow().family_of(config)?.rules.estimate(config)
    }

    fn kernel(&self, config: &Config) -> Config {
        self.0.borrow().family_of(config).map_or_else(|| config.clone(), |family| family.rules.kernel(config))
    }

    fn launches(&self, kernel: &Config, offer: &mut dyn FnMut(Launch)) {
        if let Some(family) = self.0.borrow().family_of(kernel) {
            family.rules.launches(kernel, offer);
        }
    }

    fn sound_default(&self) -> Option<Config> {
        self.0.borrow().families.first()?.rules.sound_default()
    }

    fn binaries(&self, config: &Config) -> Vec<String> {
        self.0.borrow().family_of(config).map_or(Vec::new(), |family| family.rules.binaries(config))
    }
}
