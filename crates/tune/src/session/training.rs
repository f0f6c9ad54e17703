//! What a session learns from the store, and the predictor that it leaves there.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::predict::{Features, Kind, Model, Predictor};
use kernsmith_core::{Binary, Config, Deflated, DeviceKind, Failure, FailureKind, Problem, Space};

use super::task::Task;
use super::{Assignment, Session, SessionError};
use crate::learn::{self, Example, Purpose, Race, WarmStart};
use crate::store::{Bar, StoreError, Winner};

/// A back end's function from a canonical problem to its whole space.
pub type SpaceOf<'a> = &'a dyn Fn(&Problem) -> Space;

/// What one stored problem adds to a training: on one core, and shared among all of them. A portfolio of compiled
/// kernels is judged on many more probes.
const SERIAL: Duration = Duration::from_millis(6);
const SHARED: Duration = Duration::from_millis(14);
const SHARED_OF_COMPILED: Duration = Duration::from_millis(70);
/// One shape says nothing about how the winner changes with the shape.
const LEAST_EXAMPLES: usize = 2;

impl Session<'_> {
    /// Has each unfinished search start from the predictor and from the winners of the nearest shapes and devices.
    pub fn warm_start(&self, assignments: &mut [Assignment]) -> Result<(), SessionError> {
        let warm_start = self.stored_warm_start()?;
        for assignment in assignments {
            assignment.suggestions.extend(warm_start.suggestions(&assignment.problem, &assignment.space));
        }
        Ok(())
    }

    /// Trains the models for these problems afresh, verifies and stores them, if that can be done by `deadline` on the
    /// session's clock. Otherwise the stored ones stay. Stored models that have a ranker where the default is now served
    /// are trained afresh too.
    pub fn train(&mut self, tuned: &[Problem], space_of: SpaceOf, deadline: Duration) -> Result<(), SessionError> {
        let stored = self.predictor_in_service()?;
        let mut kinds: BTreeSet<_> = tuned.iter().filter_map(kind_of).collect();
        let ranked: BTreeSet<_> = stored.models.iter().filter(|it| it.ranker.is_trained()).map(|it| &it.kind).collect();
        if self.key.kind == DeviceKind::Cpu && !ranked.is_empty() {
            let winners = self.winners_where(|kind| ranked.contains(kind))?;
            let has_default = |it: &&Problem| space_of(it).families.iter().any(|it| it.rules.sound_default().is_some());
            kinds.extend(winners.iter().map(|(problem, _)| problem).take(1).filter(has_default).filter_map(kind_of));
        }
        if kinds.is_empty() {
            return Ok(());
        }
        // An operation's types share a ranker. One that is trained alone would forget what the others taught it.
        let is_shared = |kind: &Kind| {
            let (own, others): (Vec<_>, Vec<_>) = stored.models.iter().partition(|model| model.kind == *kind);
            own.iter().any(|own| others.iter().any(|other| other.ranker == own.ranker))
        };
        let all = self.winners_where(|kind| kinds.iter().any(|tuned| tuned.op == kind.op))?;
        let mut fewest = all.clone();
        fewest.retain(|(problem, _)| kind_of(problem).is_some_and(|kind| kinds.contains(&kind) && !is_shared(&kind)));
        let affordable =
            [all, fewest].into_iter().find(|it| self.clock.elapsed() + self.training_time(it.len()) <= deadline);
        match affordable.filter(|_| !self.clock.is_cancelled()) {
            Some(winners) => self.train_and_store(&self.examples(winners, space_of)?, space_of, deadline),
            None => Ok(()),
        }
    }

    /// About how long it takes to train on some stored problems.
    pub(super) fn training_time(&self, problems: usize) -> Duration {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(16);
        let shared = if self.key.kind == DeviceKind::Cuda { SHARED_OF_COMPILED } else { SHARED };
        (SERIAL + shared / cores as u32) * problems as u32
    }

    pub(super) fn stored_warm_start(&self) -> Result<WarmStart, StoreError> {
        let mut warm_start = WarmStart::new(self.stored_predictor()?);
        // A short budget may buy only the first suggestion, and a winner for fewer threads would leave cores idle.
        let is_alike = |device: &&DeviceKey| (device.kind, device.threads) == (self.key.kind, self.key.threads);
        for device in self.store.devices()?.iter().filter(is_alike) {
            let add = if *device == self.key { WarmStart::add_winner } else { WarmStart::add_foreign_winner };
            for (problem, winner) in self.store.winners(device)?.winners {
                add(&mut warm_start, &problem, winner.config);
            }
        }
        Ok(warm_start)
    }

    /// One that cannot be read counts as none, so that training replaces it.
    fn stored_predictor(&self) -> Result<Predictor, StoreError> {
        let stored = self.store.predictor(&self.key)?;
        Ok(stored.and_then(|stored| Predictor::from_bytes(&stored.model).ok()).unwrap_or_default())
    }

    /// The stored one, or an empty one if that was verified under another driver or compiler.
    fn predictor_in_service(&self) -> Result<Predictor, StoreError> {
        let (stored, software) = (self.stored_predictor()?, self.testbed.device.software.clone());
        Ok(if stored.software == software { stored } else { Predictor { software, models: Vec::new() } })
    }

    /// The stored winners of the wanted kinds that have enough to learn from.
    pub(super) fn winners_where(
        &self,
        is_wanted: impl Fn(&Kind) -> bool,
    ) -> Result<Vec<(Problem, Winner)>, StoreError> {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for (problem, winner) in self.store.winners(&self.key)?.winners {
            if let Some(kind) = kind_of(&problem).filter(&is_wanted) {
                by_kind.entry(kind).or_default().push((problem, winner));
            }
        }
        Ok(by_kind.into_values().filter(|winners| winners.len() >= LEAST_EXAMPLES).flatten().collect())
    }

    pub(super) fn examples(
        &self,
        winners: Vec<(Problem, Winner)>,
        space_of: SpaceOf,
    ) -> Result<Vec<Example>, StoreError> {
        let mut examples = Vec::new();
        for (problem, winner) in winners {
            examples.extend(self.example(&problem, &winner, space_of(&problem))?);
        }
        Ok(examples)
    }

    /// What a problem's measurements teach, as far as they are of this build's kernels and this driver.
    pub(super) fn example(
        &self,
        problem: &Problem,
        winner: &Winner,
        space: Space,
    ) -> Result<Option<Example>, StoreError> {
        let mut measurements = self.store.measurements(&self.key, problem)?;
        measurements.retain(|it| {
            let is_current = space.family_of(&it.config).is_some_and(|family| family.version == it.family_version);
            it.vendor.is_none() && is_current && it.software == self.testbed.device.software
        });
        let outcomes = measurements.into_iter().map(|it| (it.config, it.outcome));
        let speedup = winner.best_vendor().map(|(_, times)| times.timing.time_us / winner.timing.time_us);
        let race =
            speedup.filter(|_| !winner.is_unconfirmed()).map(|speedup| Race { winner: winner.config.clone(), speedup });
        Ok(Example::new(problem.clone(), space, outcomes, race))
    }

    /// Trains, checks new members on edge shapes, and stores these models beside the stored ones of other kinds.
    pub(super) fn train_and_store(
        &mut self,
        examples: &[Example],
        space_of: SpaceOf,
        deadline: Duration,
    ) -> Result<(), SessionError> {
        let earlier = self.predictor_in_service()?;
        let mut trained = learn::train(examples, &earlier, Purpose::Service);
        if trained.models.is_empty() {
            return Ok(());
        }
        let wanted = learn::edge_checks(&mut trained, &earlier, examples, self.key.kind, space_of);
        let (checks, binaries) = self.check_edges(wanted, deadline)?;
        learn::keep_verified(&mut trained, &earlier, &checks);

        // The checks may have withdrawn some of its members.
        let mut stored = self.predictor_in_service()?;
        let served = |model: &Model| model.verified.values().map(Vec::len).sum::<usize>();
        for model in trained.models {
            let old = stored.models.extract_if(.., |old| old.kind == model.kind).next();
            let old = old.filter(|old| old.ranker.is_trained() == model.ranker.is_trained());
            // A portfolio with holes would choose worse than the whole one that it is to replace.
            stored
                .models
                .push(old.filter(|old| !checks.not_run.is_empty() && served(old) > served(&model)).unwrap_or(model));
        }
        Ok(self.save_predictor(&stored, binaries)?)
    }

    /// Takes a kernel that failed on a problem out of the stored predictor and its successors.
    pub(super) fn withdraw(&self, problem: &Problem, kernel: &Config, family_version: u32) -> Result<(), StoreError> {
        if kind_of(problem).is_none() {
            return Ok(());
        }
        let software = self.testbed.device.software.clone();
        self.store
            .add_bar(&self.key, &Bar { software, kernel: kernel.clone(), family_version, problem: problem.clone() })
    }

    /// The same for a configuration of a task, if the failure is one that a program must never meet.
    pub(super) fn withdraw_if_harmful(
        &self,
        task: &Task,
        config: &Config,
        failure: &Failure,
    ) -> Result<(), StoreError> {
        use FailureKind::{Crash, Hang, Overrun, TooFast, Wrong};
        match task.space.family_of(config).filter(|_| matches!(failure.kind, Wrong | Overrun | TooFast | Crash | Hang))
        {
            Some(family) => self.withdraw(&task.problem, &family.rules.kernel(config), family.version),
            None => Ok(()),
        }
    }

    /// Stores a predictor with its binaries, which are among the new ones or stored already.
    fn save_predictor(&self, predictor: &Predictor, mut new: BTreeMap<String, Deflated>) -> Result<(), StoreError> {
        let mut needed = Vec::new();
        for key in predictor.models.iter().flat_map(|model| &model.binaries).collect::<BTreeSet<_>>() {
            let code = new.remove(key).map_or_else(|| self.store.binary(key), |code| Ok(Some(code)))?;
            needed.extend(code.map(|code| Binary { key: key.clone(), code }));
        }
        self.store.save_predictor(&self.key, predictor.to_bytes(), &needed)
    }
}

/// Has one task's search try the present winners of the tasks nearest to it, which are compiled already.
pub(super) fn borrow_winners(tasks: &mut [Task], index: usize) {
    let mut warm_start = WarmStart::new(Predictor::default());
    for (_, task) in tasks.iter().enumerate().filter(|&(other, _)| other != index) {
        task.winner.iter().for_each(|winner| warm_start.add_winner(&task.problem, winner.config.clone()));
    }
    let task = &mut tasks[index];
    warm_start.suggestions(&task.problem, &task.space).into_iter().for_each(|config| task.search.suggest(config));
}

pub(super) fn kind_of(problem: &Problem) -> Option<Kind> {
    problem.predictable().and_then(|_| Features::of(problem)).map(|shape| shape.kind)
}
