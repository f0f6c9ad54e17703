//! The search for a problem's fastest configuration.
//!
//! [`Search`] asks and is told: it never waits for a measurement, so a session can keep many searches going and
//! compile proposals ahead. [`Search::run`] is the plain loop over an [`Evaluator`].

use std::collections::{HashSet, VecDeque};

use kernsmith_core::{Config, FailureKind, Outcome, Space, Timing};

/// Whatever can judge configurations of one problem: a worker process, or a replay of recorded times.
pub trait Evaluator {
    /// The outcome of each configuration, in order. Fewer outcomes than configurations end the search.
    fn evaluate(&mut self, configs: &[Config]) -> Vec<Outcome>;
}

/// A seeded search of one space.
pub struct Search {
    space: Space,
    rng: fastrand::Rng,
    queue: VecDeque<Config>,
    seen: HashSet<Config>,
    best: Option<(Config, Timing)>,
    evaluations: usize,
    exhausted: bool,
}

impl Search {
    /// A search that knows nothing yet. This is cheap: work starts with the first proposal.
    pub fn new(space: Space, seed: u64) -> Self {
        let queue = space.families.iter().flat_map(|family| family.starts.iter().cloned()).collect();
        let rng = fastrand::Rng::with_seed(seed);
        Self { space, rng, queue, seen: HashSet::new(), best: None, evaluations: 0, exhausted: false }
    }

    /// Has a configuration tried early, such as a similar problem's winner. One outside the space is ignored.
    pub fn suggest(&mut self, config: Config) {
        if self.space.contains(&config) {
            self.queue.push_front(config);
        }
    }

    /// Up to `count` legal configurations, none proposed or observed before; none once the space is exhausted.
    pub fn propose(&mut self, count: usize) -> Vec<Config> {
        let mut proposals = Vec::new();
        let mut misses = 0;
        while proposals.len() < count && misses < 200 && !self.space.families.is_empty() {
            let family = &self.space.families[self.rng.usize(..self.space.families.len())];
            match self.queue.pop_front().or_else(|| family.sample(&mut self.rng)) {
                Some(config) if self.seen.insert(config.clone()) => proposals.push(config),
                _ => misses += 1,
            }
        }
        self.exhausted = proposals.len() < count;
        proposals
    }

    /// Learns an outcome, whether of a proposal or of an earlier run.
    ///
    /// A failure of the surroundings teaches nothing, and retrying it is up to the caller.
    pub fn observe(&mut self, config: &Config, outcome: &Outcome) {
        if !self.space.contains(config) || outcome.as_ref().is_err_and(|f| f.kind == FailureKind::Surroundings) {
            return;
        }
        self.seen.insert(config.clone());
        self.evaluations += 1;
        if let Ok(timing) = outcome
            && self.best.as_ref().is_none_or(|(_, best)| timing.time_us < best.time_us)
        {
            self.best = Some((config.clone(), *timing));
        }
    }

    /// The share of the best time that further evaluations are likely to save: 1 at first, 0 when exhausted.
    pub fn expected_gain(&mut self) -> f64 {
        if self.exhausted { 0.0 } else { 1.0 / (1 + self.evaluations) as f64 }
    }

    /// Whether more evaluations are unlikely to pay.
    pub fn has_converged(&mut self) -> bool {
        self.expected_gain() < 0.003
    }

    /// The fastest configuration observed.
    pub fn best(&self) -> Option<(&Config, &Timing)> {
        self.best.as_ref().map(|(config, timing)| (config, timing))
    }

    /// How many outcomes were observed.
    pub fn evaluations(&self) -> usize {
        self.evaluations
    }

    /// Evaluates `batch` proposals at a time until `evaluations` outcomes are known or nothing is left.
    pub fn run(&mut self, evaluator: &mut dyn Evaluator, evaluations: usize, batch: usize) {
        while self.evaluations() < evaluations {
            let configs = self.propose(batch.min(evaluations - self.evaluations()));
            let outcomes = evaluator.evaluate(&configs);
            configs.iter().zip(&outcomes).for_each(|(config, outcome)| self.observe(config, outcome));
            if configs.is_empty() || outcomes.len() < configs.len() {
                break;
            }
        }
    }
}
