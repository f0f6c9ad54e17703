//! The search for a problem's fastest configuration.
//!
//! [`Search`] asks and is told: it never waits for a measurement, so a session can keep many searches going and
//! compile proposals ahead. [`Search::run`] is the plain loop.
//!
//! After an opening of suggestions and starts, a Gaussian process picks each proposal by expected improvement, in
//! turns from anywhere and from next to the best configuration. Forests of trees were the alternative: they need
//! more evaluations, and a problem often gets only a few dozen.

mod covariance;
mod csv_space;
mod factor;
mod kernel_tuner;
mod point;
mod pool;
mod recording;
mod sampler;
mod surrogate;
mod t4;

use std::collections::{HashMap, VecDeque};

use kernsmith_core::{Config, FailureKind, Outcome, Space, Timing};

use covariance::Covariance;
use point::{Address, Point};
use pool::Pool;
pub use recording::{Recording, RecordingError, Replay, Runs, Strategy};
use sampler::Sampler;
use surrogate::{Surrogate, Tried};

/// The draws spent on one random point, which bounds the cost where little is legal.
const DRAWS: usize = 24;
/// The opening has this many starts besides one per family or, where there are none, this many random points.
const EXTRA_STARTS: usize = 3;
const RANDOM_OPENING: usize = 8;
/// The pool is pruned back to this size. Each proposal adds a few random points and climbs a few steps.
const POOL: usize = 400;
const FRESH_POINTS: usize = 8;
const CLIMBS: usize = 2;
/// Further evaluations are expected to gain this many times what the single best one would.
const HORIZON: f64 = 3.0;
/// The search has converged when further evaluations are expected to save less than this share of the time.
const NEGLIGIBLE_GAIN: f64 = 0.003;

/// A seeded search of one space.
pub struct Search {
    sampler: Sampler,
    surrogate: Surrogate,
    pool: Pool,
    suggestions: VecDeque<Point>,
    starts: VecDeque<Point>,
    tried: Vec<Tried>,
    index_of: HashMap<Address, usize>,
    /// The tried points whose neighbours are in the pool.
    explored: Vec<usize>,
    best: Option<(Config, Timing)>,
    /// The log of the best time after each outcome.
    progress: Vec<f64>,
    /// Whether the model and the pool's scores lag behind `tried`.
    stale: bool,
    exhausted: bool,
}

impl Search {
    /// A search that knows nothing yet. This is cheap: work starts with the first proposal.
    pub fn new(space: Space, seed: u64) -> Self {
        Self::with_sampler(Sampler::new(space, Vec::new(), seed))
    }

    fn with_sampler(mut sampler: Sampler) -> Self {
        // Families take turns, and those further down the list get theirs less often.
        let mut starts = Vec::new();
        for (position, family) in sampler.space.families.iter().enumerate() {
            let addresses = family.starts.iter().filter_map(|start| Address::of(start, &sampler.space));
            starts.extend(addresses.enumerate().map(|(rank, address)| (rank * (position + 1), address)));
        }
        starts.sort_by_key(|(turn, _)| *turn);
        Self {
            starts: starts.into_iter().filter_map(|(_, address)| sampler.point(address)).collect(),
            surrogate: Surrogate::new(Covariance::new(sampler.encoder.relevance())),
            sampler,
            pool: Pool::default(),
            suggestions: VecDeque::new(),
            tried: Vec::new(),
            index_of: HashMap::new(),
            explored: Vec::new(),
            best: None,
            progress: Vec::new(),
            stale: true,
            exhausted: false,
        }
    }

    /// Has a configuration tried early, such as a similar problem's winner. Suggestions are proposed in the order
    /// given; one outside the space is ignored.
    pub fn suggest(&mut self, config: Config) {
        let point = self.point_of(&config);
        self.suggestions.extend(point);
    }

    /// Up to `count` legal configurations, none proposed or observed before; none once the space is exhausted.
    pub fn propose(&mut self, count: usize) -> Vec<Config> {
        let mut proposals = Vec::new();
        while proposals.len() < count && !self.exhausted {
            match self.opening().or_else(|| self.most_promising()).or_else(|| self.any_untried()) {
                Some(point) => {
                    proposals.push(point.address.config(&self.sampler.space));
                    self.mark_tried(point);
                }
                None => self.exhausted = true,
            }
        }
        proposals
    }

    /// Learns an outcome, whether of a proposal or of an earlier run. A later outcome replaces an earlier one.
    ///
    /// A failure of the surroundings teaches nothing, and retrying it is up to the caller.
    pub fn observe(&mut self, config: &Config, outcome: &Outcome) {
        let log_time = match outcome {
            Ok(timing) if timing.time_us.is_finite() => timing.time_us.max(f64::MIN_POSITIVE).ln(),
            Err(failure) if failure.kind == FailureKind::Surroundings => return,
            _ => f64::INFINITY,
        };
        let Some(point) = self.point_of(config) else { return };
        let index = self.mark_tried(point);
        let is_first = self.tried[index].log_time.replace(log_time).is_none();
        self.tried[index].timing = outcome.as_ref().ok().filter(|_| log_time.is_finite()).copied();
        let leader = self.leaders(1).first().map(|&leader| &self.tried[leader]);
        self.best = leader.and_then(|it| Some((it.point.address.config(&self.sampler.space), it.timing?)));
        if is_first {
            self.progress.push(leader.and_then(|it| it.log_time).unwrap_or(f64::INFINITY));
        }
    }

    /// The share of the best time that further evaluations are likely to save: 1 at first, 0 when exhausted.
    pub fn expected_gain(&mut self) -> f64 {
        if self.exhausted {
            return 0.0;
        }
        let Some(&now) = self.progress.last().filter(|time| time.is_finite()) else { return 1.0 };
        let evaluations = self.evaluations();
        // A model fitted to few points is too sure of itself.
        let ignorance = (evaluations as f64 + 1.0).powf(-1.5);
        if self.tried.len() < self.opening_length() {
            return ignorance;
        }
        self.refresh();
        let foreseen = self.pool.best(|_| true).map_or(0.0, |contender| contender.promise) * HORIZON;
        // Gains that the model did not foresee tend to come in runs.
        let recent = 0.25 * (self.progress[evaluations - 1 - evaluations / 4] - now).min(1.0);
        foreseen.max(recent).max(ignorance).min(1.0)
    }

    /// Whether more evaluations are unlikely to pay.
    pub fn has_converged(&mut self) -> bool {
        self.expected_gain() < NEGLIGIBLE_GAIN
    }

    /// The fastest configuration observed.
    pub fn best(&self) -> Option<(&Config, &Timing)> {
        self.best.as_ref().map(|(config, timing)| (config, timing))
    }

    /// How many configurations have an outcome.
    pub fn evaluations(&self) -> usize {
        self.progress.len()
    }

    /// Evaluates `batch` proposals at a time until `evaluations` outcomes are known or nothing is left.
    pub fn run(&mut self, mut evaluate: impl FnMut(&Config) -> Outcome, evaluations: usize, batch: usize) {
        while self.evaluations() < evaluations && !self.exhausted {
            for config in self.propose(batch.min(evaluations - self.evaluations())) {
                self.observe(&config, &evaluate(&config));
            }
        }
    }

    fn point_of(&mut self, config: &Config) -> Option<Point> {
        let address = Address::of(config, &self.sampler.space)?;
        self.sampler.point(address)
    }

    fn mark_tried(&mut self, point: Point) -> usize {
        self.stale = true;
        self.pool.remove(&point.address);
        *self.index_of.entry(point.address.clone()).or_insert_with(|| {
            self.tried.push(Tried { point, log_time: None, timing: None });
            self.tried.len() - 1
        })
    }

    /// The fastest tried points, by index.
    fn leaders(&self, count: usize) -> Vec<usize> {
        let timed = self.tried.iter().enumerate().filter_map(|(index, it)| Some((it.timing?.time_us, index)));
        let mut timed: Vec<_> = timed.collect();
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        timed.into_iter().take(count).map(|(_, index)| index).collect()
    }

    fn has_starts(&self) -> bool {
        self.sampler.space.default_config().is_some()
    }

    /// How many points are tried before the model takes over.
    fn opening_length(&self) -> usize {
        if self.has_starts() { self.sampler.space.families.len() + EXTRA_STARTS } else { RANDOM_OPENING }
    }

    /// The next suggestion, start or, in a space without starts, the loneliest of a few random points.
    fn opening(&mut self) -> Option<Point> {
        let is_new = |point: &Point| !self.index_of.contains_key(&point.address);
        if let Some(point) = std::iter::from_fn(|| self.suggestions.pop_front()).find(is_new) {
            return Some(point);
        }
        if self.tried.len() >= self.opening_length() && self.best.is_some() {
            return None;
        }
        if self.has_starts() {
            return std::iter::from_fn(|| self.starts.pop_front()).find(is_new);
        }
        let crowding = |point: &Point| self.tried.iter().map(|it| point.nearness(&it.point)).sum::<f32>();
        let drawn = (0..10).filter_map(|_| self.sampler.draw(DRAWS)).filter(is_new);
        drawn.min_by(|a, b| crowding(a).total_cmp(&crowding(b)))
    }

    fn most_promising(&mut self) -> Option<Point> {
        self.add_random(FRESH_POINTS);
        self.refresh();
        let leader = self.leaders(1).first().map(|&leader| self.tried[leader].point.address.clone());
        let is_local = |address: &Address| leader.as_ref().and_then(|leader| address.changes_from(leader)) == Some(1);
        if self.pool.contenders().len() > POOL * 5 / 4 {
            self.pool.prune(POOL, is_local);
        }
        if self.tried.len() % 2 == 1
            && let Some(contender) = self.pool.best(|contender| is_local(&contender.point.address))
        {
            return Some(contender.point.clone());
        }
        for _ in 0..CLIMBS {
            let Some(summit) = self.pool.best(|contender| !contender.explored) else { break };
            summit.explored = true;
            let summit = summit.point.address.clone();
            self.add_neighbours(&summit);
            self.pool.score(&self.surrogate, &self.tried, false);
        }
        self.pool.best(|_| true).map(|contender| contender.point.clone())
    }

    fn any_untried(&mut self) -> Option<Point> {
        self.sampler.sweep(|address| self.index_of.contains_key(address))
    }

    /// Brings the model and the pool up to date with what was tried.
    fn refresh(&mut self) {
        if self.explored.is_empty() && self.pool.contenders().len() < POOL / 2 {
            self.add_random(POOL);
        }
        for start in self.starts.clone() {
            self.add(start);
        }
        for leader in self.leaders(3) {
            if !self.explored.contains(&leader) {
                self.explored.push(leader);
                self.add_neighbours(&self.tried[leader].point.address.clone());
            }
        }
        if self.stale {
            self.surrogate.update(&self.tried);
        }
        self.pool.score(&self.surrogate, &self.tried, std::mem::take(&mut self.stale));
    }

    fn add(&mut self, point: Point) {
        if !self.index_of.contains_key(&point.address) {
            self.pool.add(point);
        }
    }

    fn add_neighbours(&mut self, centre: &Address) {
        let is_known = |address: &Address| self.index_of.contains_key(address) || self.pool.contains(address);
        self.sampler.neighbours(centre, is_known).into_iter().for_each(|point| self.pool.add(point));
    }

    /// Adds random points or, where draws find nothing legal, variations of known ones.
    fn add_random(&mut self, count: usize) {
        for _ in 0..count {
            let point = self.sampler.draw(DRAWS).or_else(|| {
                let contender = self.sampler.rng.choice(self.pool.contenders()).map(|it| &it.point);
                let parent = contender.or(self.tried.last().map(|it| &it.point))?;
                (0..DRAWS).find_map(|_| self.sampler.mutate(&parent.address, 3))
            });
            point.into_iter().for_each(|point| self.add(point));
        }
    }
}
