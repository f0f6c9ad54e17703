//! The race that names a winner. Finalists and vendors are timed afresh and in turns, so that the reported time is not
//! the luckiest of the search, and a drifting clock or a noisy neighbour falls on all alike.

use std::slice;
use std::time::Duration;

use kernsmith_core::measure::Care;
use kernsmith_core::{Artefact, Candidate, Config, Failure, FailureKind, Outcome, Timing};

use super::task::Task;
use super::workers::Side;
use super::{Baseline, Event, Session, SessionError};
use crate::store::{self, Measurement, RivalTimes, VendorResult, Winner};

/// What a race costs when the budget leaves room.
pub(super) const FULL_ALLOWANCE: Duration = Duration::from_millis(300);
/// Our fastest configurations race, if they are within [`CLOSE`] of the best. Under [`Care::Glance`], only the best
/// does.
const FINALISTS: usize = 3;
const CLOSE: f64 = 1.08;

/// A candidate in a race.
#[derive(Clone, Debug)]
pub(super) struct Entrant {
    pub side: Side,
    pub config: Config,
    pub expected_us: f64,
}

impl Entrant {
    pub fn new(side: Side, config: Config, expected_us: f64) -> Self {
        Self { side, config, expected_us }
    }

    pub fn candidate(&self) -> Candidate {
        match self.side {
            Side::Ours => Candidate::Generated(self.config.clone()),
            Side::Vendor(_) => Candidate::Vendor(self.config.clone()),
        }
    }
}

/// An entrant that finished.
struct Finisher {
    side: Side,
    config: Config,
    timing: Timing,
}

impl Session<'_> {
    /// Races the task's finalists, verifies the winner, and stores it. Fails if no configuration is left.
    pub(super) fn race(&mut self, task: &mut Task) -> Result<Result<(), Failure>, SessionError> {
        let raced = self.race_once(task)?;
        // What disturbed it may have passed. If not, the next run races it again.
        let is_unconfirmed = raced.is_ok() && task.winner.as_ref().is_some_and(Winner::is_unconfirmed);
        let has_time = self.budget.is_zero() || self.remaining() > 2 * task.costs.race;
        if is_unconfirmed && has_time && self.care == Care::Full { self.race_once(task) } else { Ok(raced) }
    }

    fn race_once(&mut self, task: &mut Task) -> Result<Result<(), Failure>, SessionError> {
        if task.rivals.is_none() && !task.passed.is_empty() {
            match self.choose_rivals(task)? {
                Ok(rivals) => task.rivals = Some(rivals),
                Err(failure) => return Ok(Err(failure)),
            }
        }
        // Each pass that names no winner has disqualified a configuration.
        while !task.passed.is_empty() {
            let start = self.clock.elapsed();
            let entrants = self.entrants(task);
            // With one thread each, all entrants lose alike to other processes. A size loses nothing.
            let before = (self.key.threads > 1 && !task.problem.is_of_size()).then(|| self.workers.usage());
            let outcomes = self.run_rounds(task, &entrants)?;
            let contended = before.is_some_and(|before| self.workers.usage().is_contended_since(&before));
            let disturbance = outcomes
                .iter()
                .filter_map(|outcome| outcome.as_ref().err())
                .find(|failure| failure.kind == FailureKind::Surroundings);
            if let Some(failure) = disturbance {
                return Ok(Err(failure.clone()));
            }
            let finishers = self.record_race(task, entrants, outcomes)?;
            let mut ours: Vec<_> =
                finishers.iter().filter(|it| it.side == Side::Ours && self.may_win(task, &it.config)).collect();
            ours.sort_by(|a, b| a.timing.time_us.total_cmp(&b.timing.time_us));
            let Some(first) = ours.first() else { continue };
            match self.verify(task, &first.config)? {
                Ok(artefact) => {
                    task.costs.race = self.clock.elapsed().saturating_sub(start);
                    let winner = Winner { contended, ..self.winner(task, first, &finishers, &artefact) };
                    return self.declare(task, winner, &finishers, &artefact).map(Ok);
                }
                Err(failure) if failure.kind == FailureKind::Surroundings => return Ok(Err(failure)),
                Err(_) => {}
            }
        }
        Ok(Err(task.failures.last().map_or_else(
            || {
                FailureKind::Unsupported
                    .because("no stored or legal configuration works; `tune --retune` searches afresh")
            },
            |(config, failure)| failure.kind.because(format!("{} ({config})", failure.detail)),
        )))
    }

    /// A bench reports the configuration that it was asked to time, even if a baseline is faster.
    fn may_win(&self, task: &Task, config: &Config) -> bool {
        task.passed.iter().any(|(passed, _)| passed == config) || (self.recording && task.allows(config))
    }

    fn entrants(&self, task: &Task) -> Vec<Entrant> {
        let rivals = task.rivals.as_deref().unwrap_or_default();
        let best_us = task.best_us().unwrap_or_default();
        let holder = task.winner.as_ref().or(task.incumbent()).map(|winner| &winner.config);
        let untuned = task.space.default_config().filter(|_| rivals.is_empty() && task.baselines.is_empty());
        let finalists = if self.care == Care::Glance { 1 } else { FINALISTS };
        let is_in = |rank: usize, config: &Config, timing: &Timing| {
            (rank < finalists && timing.time_us <= CLOSE * best_us) || [holder, untuned].contains(&Some(config))
        };
        let ours = task.passed.iter().enumerate().filter(|(rank, (config, timing))| is_in(*rank, config, timing));
        let ours = ours.map(|(_, (config, timing))| Entrant::new(Side::Ours, config.clone(), timing.time_us));
        let mut entrants: Vec<_> = ours.collect();
        for baseline in &task.baselines {
            if entrants.iter().all(|entrant| entrant.config != *baseline) {
                entrants.push(Entrant::new(Side::Ours, baseline.clone(), best_us));
            }
        }
        entrants.extend_from_slice(rivals);
        entrants
    }

    fn record_race(
        &self,
        task: &mut Task,
        entrants: Vec<Entrant>,
        outcomes: Vec<Outcome>,
    ) -> Result<Vec<Finisher>, SessionError> {
        let (mut finishers, mut measurements) = (Vec::new(), Vec::new());
        for (Entrant { side, config, .. }, outcome) in entrants.into_iter().zip(outcomes) {
            measurements.push(Measurement { raced: true, ..self.measurement(task, side, &config, outcome.clone()) });
            match (outcome, side) {
                (Ok(timing), _) => finishers.push(Finisher { side, config, timing }),
                (Err(_), Side::Ours) => self.disqualify(task, &config)?,
                (Err(_), Side::Vendor(_)) => {}
            }
        }
        self.record(task, &measurements)?;
        Ok(finishers)
    }

    /// Runs every check once more, since a fault can show only after many calls.
    fn verify(&mut self, task: &mut Task, config: &Config) -> Result<Result<Artefact, Failure>, SessionError> {
        let (terms, deadline) = (self.terms(task), self.deadline(task, Side::Ours));
        let verified = self.workers.turn(Side::Ours).verify(
            &task.problem,
            &Candidate::Generated(config.clone()),
            terms,
            deadline,
        )?;
        if let Some(failure) = verified.as_ref().err().filter(|failure| failure.kind != FailureKind::Surroundings) {
            let measurement =
                Measurement { raced: true, ..self.measurement(task, Side::Ours, config, Err(failure.clone())) };
            self.record(task, slice::from_ref(&measurement))?;
            self.disqualify(task, config)?;
        }
        Ok(verified)
    }

    /// Takes a configuration that has failed out of the running, and out of service.
    pub(super) fn disqualify(&self, task: &mut Task, config: &Config) -> Result<(), SessionError> {
        task.passed.retain(|(known, _)| known != config);
        task.baselines.retain(|known| known != config);
        task.winner.take_if(|winner| winner.config == *config);
        if task.stored.take_if(|winner| winner.config == *config).is_some() {
            self.store.retire_winner(&self.key, &task.problem)?;
        }
        Ok(())
    }

    fn winner(&self, task: &Task, first: &Finisher, finishers: &[Finisher], artefact: &Artefact) -> Winner {
        let timing_of = |config: &Config| {
            finishers.iter().find(|it| it.side == Side::Ours && it.config == *config).map(|finisher| finisher.timing)
        };
        let mut vendors: Vec<_> =
            task.vendors.iter().map(|&index| self.vendor_result(task, index, finishers)).collect();
        let mut untuned = task.space.default_config().filter(|_| self.testbed.job.is_none());
        for Baseline { name, config } in self.testbed.job.iter().flat_map(|job| &job.baselines) {
            let times = |timing: Timing| RivalTimes {
                config: config.clone(),
                timing,
                default_us: timing.time_us,
                is_as_recorded: false,
            };
            match name.clone() {
                Some(name) => {
                    vendors.push(VendorResult { name, times: timing_of(config).map(times), ..Default::default() })
                }
                None => untuned = Some(config),
            }
        }
        // Racing again without a search changes nothing about how far the search got.
        let earlier = task.stored.as_ref().filter(|_| !task.wants_search);
        Winner {
            config: first.config.clone(),
            family_version: task.family_version(&first.config),
            software: self.testbed.device.software.clone(),
            raced_at: store::now(),
            timing: first.timing,
            untuned_us: untuned.and_then(timing_of).map(|timing| timing.time_us),
            vendors,
            contended: false,
            repeatable: !self.effort.allow_unrepeatable,
            scratch_bytes: artefact.scratch_bytes,
            binaries: artefact.binaries.iter().map(|binary| binary.key.clone()).collect(),
            evaluations: earlier.map_or(task.evaluations, |earlier| earlier.evaluations),
            finished_budget_s: earlier.and_then(|earlier| earlier.finished_budget_s),
            finished_share_s: earlier.and_then(|earlier| earlier.finished_share_s),
        }
    }

    /// Makes a race's winner the task's, and stores it.
    fn declare(
        &self,
        task: &mut Task,
        winner: Winner,
        finishers: &[Finisher],
        artefact: &Artefact,
    ) -> Result<(), SessionError> {
        let ours = || finishers.iter().filter(|it| it.side == Side::Ours).map(|finisher| &finisher.config);
        task.outraced.extend(ours().cloned());
        // A busy machine says nothing against a win that a steady race confirmed.
        let is_confirmed = |stored: &&Winner| {
            stored.rival_times().any(|times| stored.beats(times))
                && self.is_fresh(task, stored)
                && ours().any(|config| *config == stored.config)
        };
        if !winner.is_steady()
            && let Some(confirmed) = task.incumbent().filter(is_confirmed).cloned()
        {
            self.tell(Event::Warning(&format!("{}: the machine is busy, so its earlier race stands", task.problem)));
            task.winner = Some(confirmed);
            return Ok(());
        }
        // The best of a restricted space must not displace a better kernel from outside it.
        let is_outclassed = task.restricted
            && task
                .stored
                .as_ref()
                .is_some_and(|stored| !task.space.contains(&stored.config) && !winner.timing.beats(&stored.timing));
        if self.recording && !is_outclassed {
            self.store.save_winner(&self.key, &task.problem, &winner, &artefact.binaries)?;
            task.stored = Some(winner.clone());
        }
        self.tell(Event::Raced { problem: &task.problem, winner: &winner });
        (task.winner, task.has_raced) = (Some(winner), true);
        Ok(())
    }

    fn vendor_result(&self, task: &Task, index: usize, finishers: &[Finisher]) -> VendorResult {
        let ways = || finishers.iter().filter(|finisher| finisher.side == Side::Vendor(index));
        let best = ways().min_by(|a, b| a.timing.time_us.total_cmp(&b.timing.time_us));
        VendorResult {
            times: best.zip(ways().next()).map(|(best, default)| RivalTimes {
                config: best.config.clone(),
                timing: best.timing,
                default_us: default.timing.time_us,
                is_as_recorded: task.recorded_us.is_some_and(|all_us| best.timing.time_us * task.calls <= all_us),
            }),
            ..VendorResult::of(&self.testbed.vendors[index], self.workers.version(index).unwrap_or_default())
        }
    }
}
