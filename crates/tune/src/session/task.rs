//! One problem's state during a session, and how it is recovered from the store.

use std::collections::HashSet;
use std::time::Duration;

use kernsmith_core::{Config, Device, DeviceKind, Failure, FailureKind, Outcome, Problem, Space, Timing};

use super::drift::Drift;
use super::race::Entrant;
use super::{Assignment, Session, Shortfall};
use crate::search::Search;
use crate::store::{Measurement, StoreError, Winner};

/// How many configurations are tried on a CPU before the search proposes any. Its proposals are a better use of the
/// time.
const INITIAL_CONFIGS: usize = 4;
/// An initial configuration is passed over if its family expects it to take this many times the best time so far.
const HOPELESS_RATIO: f64 = 3.0;

pub(super) struct Task {
    pub problem: Problem,
    pub space: Space,
    pub restricted: bool,
    pub calls: f64,
    pub recorded_us: Option<f64>,
    pub search: Search,
    /// What to evaluate before the search proposes anything.
    pub initial: Vec<Config>,
    /// The configurations that have passed so far, fastest first.
    pub passed: Vec<(Config, Timing)>,
    pub failures: Vec<(Config, Failure)>,
    pub tried: HashSet<Config>,
    pub evaluations: usize,
    /// The vendors that it races, by their places in the testbed.
    pub vendors: Vec<usize>,
    /// A job's baselines that have not failed.
    pub baselines: Vec<Config>,
    /// The vendors' finalists, once they are chosen.
    pub rivals: Option<Vec<Entrant>>,
    /// The winner to report.
    pub winner: Option<Winner>,
    /// The winner in the store, which may be stale or outside a restricted space.
    pub stored: Option<Winner>,
    pub has_raced: bool,
    /// The configurations that the winner has already met in a race.
    pub outraced: HashSet<Config>,
    pub wants_search: bool,
    pub shortfall: Option<Shortfall>,
    pub costs: Costs,
    pub drift: Option<Drift>,
}

/// What work on a problem has cost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Costs {
    /// The longest evaluation of one of our candidates that passed, without its compile.
    pub longest: Option<Duration>,
    /// Coming to the problem: its operands and its references, with a first evaluation.
    pub arrival: Duration,
    /// A recent evaluation, with any wait for the compiler.
    pub evaluation: Duration,
    /// The last race, with its verification.
    pub race: Duration,
}

impl Task {
    /// A task that knows nothing of earlier runs.
    pub fn new(assignment: Assignment, seed: u64) -> Self {
        let Assignment { problem, space, restricted, calls, recorded_us, mut suggestions, .. } = assignment;
        suggestions.retain(|config| space.contains(config));
        let mut search = Search::new(space.clone(), seed);
        suggestions.iter().for_each(|config| search.suggest(config.clone()));

        // Each family's best guess comes before any family's second.
        let families = &space.families;
        let starts =
            (0..INITIAL_CONFIGS).flat_map(|rank| families.iter().filter_map(move |family| family.starts.get(rank)));
        let mut seen = HashSet::new();
        let initial = suggestions.iter().take(INITIAL_CONFIGS / 2).chain(starts).filter(|config| seen.insert(*config));
        Self {
            initial: initial.take(INITIAL_CONFIGS).cloned().collect(),
            problem,
            space,
            restricted,
            calls,
            recorded_us,
            search,
            passed: Vec::new(),
            failures: Vec::new(),
            tried: HashSet::new(),
            evaluations: 0,
            vendors: Vec::new(),
            baselines: Vec::new(),
            rivals: None,
            winner: None,
            stored: None,
            has_raced: false,
            outraced: HashSet::new(),
            wants_search: false,
            shortfall: None,
            costs: Costs::default(),
            drift: None,
        }
    }

    /// Adds every start of every family to the initial configurations, the most promising first. On a GPU they cost the
    /// least, since problems share their binaries and most of the search's proposals must be compiled.
    fn add_all_starts(&mut self) {
        let starts = self.space.families.iter().flat_map(|family| &family.starts);
        let mut starts: Vec<_> = starts.map(|start| (self.estimate_us(start).unwrap_or(0.0), start.clone())).collect();
        starts.retain(|(_, start)| !self.initial.contains(start));
        starts.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        self.initial.extend(starts.into_iter().map(|(_, start)| start));
    }

    fn estimate_us(&self, config: &Config) -> Option<f64> {
        Some(self.space.family_of(config)?.rules.estimate(config)?.time_us)
    }

    /// Whether an initial configuration is expected to be far behind, both by the clock and by the cost model's own
    /// measure.
    pub fn is_hopeless(&self, config: &Config) -> bool {
        let Some((best, timing)) = self.passed.first() else { return false };
        let best_us = timing.time_us.max(self.estimate_us(best).unwrap_or(0.0));
        self.estimate_us(config).is_some_and(|estimate_us| estimate_us > HOPELESS_RATIO * best_us)
    }

    /// Up to `count` configurations to try next: the initial configurations that are left, then the search's proposals.
    pub fn next_batch(&mut self, count: usize) -> Vec<Config> {
        let mut batch = std::mem::take(&mut self.initial);
        batch.retain(|config| !self.is_hopeless(config));
        self.initial = batch.split_off(count.min(batch.len()));
        if batch.is_empty() { self.search.propose(count) } else { batch }
    }

    /// Whether it still needs its first winner.
    pub fn needs_race(&self) -> bool {
        self.winner.is_none() && self.shortfall.is_none()
    }

    pub fn best_us(&self) -> Option<f64> {
        self.passed.first().map(|(_, timing)| timing.time_us)
    }

    pub fn family_version(&self, config: &Config) -> u32 {
        self.space.family_of(config).map_or(0, |family| family.version)
    }

    /// Takes in the search's evaluation of one of our configurations.
    pub fn learn(&mut self, config: &Config, outcome: &Outcome) {
        self.initial.retain(|initial| initial != config);
        self.passed.retain(|(known, _)| known != config);
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Surroundings) {
            return;
        }
        self.tried.insert(config.clone());
        self.evaluations += 1;
        self.search.observe(config, outcome);
        if let Ok(timing) = outcome {
            let rank = self.passed.partition_point(|(_, known)| known.time_us <= timing.time_us);
            self.passed.insert(rank, (config.clone(), *timing));
        }
    }

    pub fn give_up(&mut self, shortfall: Shortfall) {
        self.shortfall = Some(shortfall);
        self.wants_search = false;
    }

    /// Gives up on what no time could help.
    pub fn refuse_if_impossible(&mut self, device: &Device) {
        let (needed, memory) = (self.problem.footprint(), device.memory_bytes as f64);
        if needed > memory {
            let detail =
                format!("its operands take {:.1} GB, and {} has {:.1} GB", needed / 1e9, device.id, memory / 1e9);
            self.give_up(Shortfall::Failed(FailureKind::TooBig.because(detail)));
        } else if self.space.families.is_empty() {
            let why = self.problem.missing_type(&device.hardware).map(|why| format!(": {why}"));
            let detail = format!("no kernel computes this problem on {}{}", device.id, why.unwrap_or_default());
            self.give_up(Shortfall::Failed(FailureKind::Unsupported.because(detail)));
        }
    }

    /// Whether a configuration may be its winner.
    pub fn allows(&self, config: &Config) -> bool {
        self.space.contains(config) || (!self.restricted && self.baselines.contains(config))
    }

    /// The stored winner, if this build can run it within the task's space.
    pub fn incumbent(&self) -> Option<&Winner> {
        self.stored.as_ref().filter(|winner| {
            self.allows(&winner.config) && winner.family_version == self.family_version(&winner.config)
        })
    }
}

impl Session<'_> {
    /// A task with the testbed's rivals. One of its suggestions may be a baseline.
    pub(super) fn task(&self, assignment: Assignment) -> Task {
        let baselines: Vec<_> =
            self.testbed.job.iter().flat_map(|job| &job.baselines).map(|it| it.config.clone()).collect();
        let first = assignment.suggestions.first().filter(|first| baselines.contains(first)).cloned();
        let required = self.testbed.required_vendors();
        let vendors = (0..required.len()).filter(|&index| !assignment.spared.contains(&required[index])).collect();
        let mut task = Task { vendors, baselines, ..Task::new(assignment, self.effort.seed) };
        task.initial.splice(..0, first.filter(|first| !task.space.contains(first)));
        task
    }

    /// The same with its stored winner, whose verdicts a new race must renew, or the programs that rely on them lose
    /// them.
    fn stored_task(&self, assignment: Assignment) -> Result<Task, StoreError> {
        let mut task = self.task(assignment);
        task.stored = self.store.winner(&self.key, &task.problem)?;
        let earlier = task.stored.iter().flat_map(|winner| &winner.vendors);
        let has_raced = |index: &usize| earlier.clone().any(|raced| raced.is_library(&self.testbed.vendors[*index]));
        task.vendors =
            (0..self.testbed.vendors.len()).filter(|it| task.vendors.contains(it) || has_raced(it)).collect();
        Ok(task)
    }

    /// A task that goes on from where earlier runs left the problem, as one of so many that share the budget.
    pub(super) fn resume(&self, assignment: Assignment, problems: usize) -> Result<Task, StoreError> {
        let mut task = self.stored_task(assignment)?;
        let incumbent = task.incumbent().cloned();
        let is_finished =
            |winner: &Winner| winner.is_finished(self.effort.budget, problems, self.effort.max_evaluations);
        task.wants_search = self.effort.retune || !incumbent.as_ref().is_some_and(is_finished);
        task.winner = incumbent.clone().filter(|winner| !self.effort.retune && self.is_fresh(&task, winner));

        if task.wants_search && self.key.kind != DeviceKind::Cpu {
            task.add_all_starts();
            // Of a few evaluations, the last are better spent next to the best so far.
            task.initial.truncate(self.effort.max_evaluations.map_or(usize::MAX, |most| INITIAL_CONFIGS.max(most / 2)));
        }
        if self.effort.retune {
            task.initial
                .splice(..0, incumbent.map(|winner| winner.config).filter(|config| task.space.contains(config)));
        } else if !task.wants_search && task.winner.is_none() {
            self.start_from_past_races(&mut task)?;
        } else if task.wants_search {
            self.replay_history(&mut task)?;
        }
        Ok(task)
    }

    /// A task that races the stored winner again.
    pub(super) fn recall(&self, assignment: Assignment) -> Result<Task, StoreError> {
        let mut task = self.stored_task(assignment)?;
        self.start_from_past_races(&mut task)?;
        Ok(task)
    }

    /// Whether a winner's race still holds: nothing was upgraded, no new vendor has come, and no win awaits a steady
    /// race.
    pub(super) fn is_fresh(&self, task: &Task, winner: &Winner) -> bool {
        let has_raced =
            |&index: &usize| winner.vendors.iter().any(|raced| raced.is_build(&self.testbed.vendors[index]));
        winner.software == self.testbed.device.software
            && (winner.repeatable || self.effort.allow_unrepeatable)
            && task.vendors.iter().all(has_raced)
            && !winner.is_unconfirmed()
    }

    /// The stored measurements of our kernels as this build has them.
    fn history(&self, task: &Task) -> Result<Vec<Measurement>, StoreError> {
        let mut history = self.store.measurements(&self.key, &task.problem)?;
        history.retain(|past| {
            past.vendor.is_none()
                && task.space.contains(&past.config)
                && past.family_version == task.family_version(&past.config)
        });
        Ok(history)
    }

    fn replay_history(&self, task: &mut Task) -> Result<(), StoreError> {
        let mut history = self.history(task)?;
        let is_excused =
            |failure: &Failure| failure.kind == FailureKind::Unrepeatable && self.effort.allow_unrepeatable;
        history.retain(|past| {
            past.software == self.testbed.device.software && !past.outcome.as_ref().is_err_and(is_excused)
        });
        // Each configuration's latest outcome counts. A race's is used only if it is a failure.
        let mut seen = HashSet::new();
        let latest = history.iter().rev().filter(|past| !past.raced || past.outcome.is_err());
        for past in latest.filter(|past| seen.insert(&past.config)).collect::<Vec<_>>().into_iter().rev() {
            task.learn(&past.config, &past.outcome);
        }
        task.outraced = history.iter().filter(|past| past.raced).map(|past| past.config.clone()).collect();
        let incumbent = task.incumbent().map(|winner| winner.config.clone());
        task.initial.splice(..0, incumbent.filter(|config| task.space.contains(config) && !seen.contains(config)));
        Ok(())
    }

    /// Has a task evaluate the stored winner and the fastest others of past races, and nothing else.
    fn start_from_past_races(&self, task: &mut Task) -> Result<(), StoreError> {
        let history = self.history(task)?;
        let mut raced: Vec<_> = history
            .iter()
            .filter(|past| past.raced)
            .filter_map(|past| Some((past.outcome.as_ref().ok()?, &past.config)))
            .collect();
        raced.sort_by(|(a, _), (b, _)| a.time_us.total_cmp(&b.time_us));
        let contenders = task
            .incumbent()
            .map(|winner| &winner.config)
            .into_iter()
            .chain(raced.into_iter().map(|(_, config)| config));
        let mut seen = HashSet::new();
        task.initial = contenders.filter(|config| seen.insert(*config)).take(INITIAL_CONFIGS).cloned().collect();
        Ok(())
    }
}
