//! What one tuned problem teaches.

use std::collections::BTreeMap;

use kernsmith_core::predict::{Kind, Shape};
use kernsmith_core::{Config, Estimate, FailureKind, Outcome, Problem, Rules, Space};

/// A problem with all that was measured of it on one device.
#[derive(Clone)]
pub struct Lesson {
    pub(super) problem: Problem,
    pub(super) shape: Shape,
    pub(super) space: Space,
    /// The log of each configuration's time over the best; infinite if it failed.
    pub(super) regrets: BTreeMap<Config, f32>,
    /// The log of the fastest vendor's time over the best.
    pub(super) advantage: Option<f32>,
}

impl Lesson {
    /// `None` if the problem has no shape, or no configuration of its space has a time.
    ///
    /// Of several outcomes of one configuration, a failure counts if there is one, and else the time with the most
    /// samples. `vendor_us` is the fastest vendor's time.
    pub fn new(
        problem: Problem,
        space: Space,
        outcomes: impl IntoIterator<Item = (Config, Outcome)>,
        vendor_us: Option<f64>,
    ) -> Option<Self> {
        let shape = Shape::of(&problem)?;
        let mut times = BTreeMap::<Config, (u32, f64)>::new();
        for (config, outcome) in outcomes.into_iter().filter(|(config, _)| space.contains(config)) {
            let (samples, time_us) = match outcome {
                Ok(timing) if timing.time_us > 0.0 => (timing.samples, timing.time_us),
                Err(failure) if failure.kind != FailureKind::Surroundings => (u32::MAX, f64::INFINITY),
                _ => continue,
            };
            let known = times.entry(config).or_default();
            if samples >= known.0 {
                *known = (samples, time_us);
            }
        }
        let best_us = times.values().map(|&(_, time_us)| time_us).min_by(f64::total_cmp).filter(|it| it.is_finite())?;
        let over_best = |time_us: f64| (time_us / best_us).ln() as f32;
        let regrets = times.into_iter().map(|(config, (_, time_us))| (config, over_best(time_us))).collect();
        Some(Self { problem, shape, space, regrets, advantage: vendor_us.map(over_best).filter(|it| it.is_finite()) })
    }

    /// The problem.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The measured configurations with their regrets, fastest first.
    pub(super) fn ranking(&self) -> Vec<(&Config, f32)> {
        let mut ranking: Vec<_> = self.regrets.iter().map(|(config, &regret)| (config, regret)).collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }
}

/// The lessons of each kind of problem.
pub(super) fn by_kind(lessons: &[Lesson]) -> BTreeMap<&Kind, Vec<&Lesson>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    lessons.iter().for_each(|lesson| kinds.entry(&lesson.shape.kind).or_default().push(lesson));
    kinds
}

/// The rules of all of a space's families at once.
pub(super) struct SpaceRules<'a>(pub &'a Space);

impl Rules for SpaceRules<'_> {
    fn is_legal(&self, config: &Config) -> bool {
        self.0.contains(config)
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        self.0.family_of(config)?.rules.estimate(config)
    }
}
