//! Putting one candidate to a worker, and keeping what comes back.

use std::slice;
use std::time::Duration;

use kernsmith_core::measure::Terms;
use kernsmith_core::{Candidate, Config, FailureKind, Outcome, Problem};

use super::task::Task;
use super::workers::Side;
use super::{Event, Session, SessionError};
use crate::store::{self, Measurement};
use crate::worker::Halt;

/// A first evaluation computes the references with plain code, which can be this far from the floor.
const FLOORS_FOR_A_FIRST_EVALUATION: f64 = 1_000.0;
/// An evaluation this many times longer than any that passed is no contender, even if it would end.
const LONGEST_RATIO: u32 = 10;
/// A library loads and tunes its own kernels at their first call.
const VENDOR_PATIENCE_RATIO: u32 = 5;
/// Limits that still look low after this many measurements are right, and the candidate is wrong.
const MAX_LIMIT_MEASUREMENTS: usize = 3;

impl Session<'_> {
    /// Starts the workers, has the tasks' first configurations compiled, and makes sure that the limits are known.
    pub(super) fn prepare(&mut self, wanted: Vec<(Problem, Config)>) -> Result<(), SessionError> {
        for warning in self.workers.start(&self.testbed, &self.clock)? {
            self.tell(Event::Warning(&warning));
        }
        // Busy compilers would lower the limits of a device that is the processor itself.
        if self.testbed.job.is_none() && (self.limits.is_none() || self.effort.retune) {
            self.measure_limits()?;
        }
        Ok(self.workers.turn(Side::Ours).compile_ahead(wanted)?)
    }

    fn measure_limits(&mut self) -> Result<(), SessionError> {
        self.limit_measurements += 1;
        let measured = self.workers.turn(Side::Ours).limits()?.map_err(|failure| {
            Halt::NoWorker(format!("cannot measure the limits of {}: {}", self.testbed.device.id, failure.detail))
        })?;
        self.limits = Some(match self.store.raise_limits(&self.key, &measured) {
            Ok(raised) => raised,
            // Timing alone works on a store that cannot be written.
            Err(_) if !self.recording => measured,
            Err(error) => return Err(error.into()),
        });
        Ok(())
    }

    pub(super) fn terms(&self, task: &Task) -> Terms {
        let floor_us = self.floor_us(&task.problem);
        Terms { floor_us, best_us: task.best_us(), allow_unrepeatable: self.effort.allow_unrepeatable, care: self.care }
    }

    pub(super) fn deadline(&self, task: &Task, side: Side) -> Duration {
        let unseen = seconds(FLOORS_FOR_A_FIRST_EVALUATION * self.floor_us(&task.problem) / 1e6);
        if let Some(job) = &self.testbed.job {
            // A program's back end stops its own runs, and keeps their logs.
            let longest = task.costs.longest.filter(|_| !job.tunes_flags);
            return longest
                .map_or(job.deadline, |longest| job.deadline.min(self.testbed.patience + LONGEST_RATIO * longest));
        }
        match (side, task.costs.longest) {
            (Side::Ours, Some(longest)) => self.testbed.patience + LONGEST_RATIO * longest,
            (Side::Ours, None) => self.testbed.patience + unseen,
            (Side::Vendor(_), _) => VENDOR_PATIENCE_RATIO * self.testbed.patience + unseen,
        }
    }

    /// Checks and times one of our configurations, and lets the task learn from it.
    pub(super) fn evaluate(&mut self, task: &mut Task, config: &Config) -> Result<(), SessionError> {
        let start = self.clock.elapsed();
        let slowdown = self.slowdown(task)?;
        let mut outcome = self.outcome_of(task, config, slowdown)?;
        // The limits may have been measured while the device was busy or cold.
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::TooFast)
            && self.limit_measurements < MAX_LIMIT_MEASUREMENTS
        {
            self.measure_limits()?;
            outcome = self.outcome_of(task, config, slowdown)?;
        }
        if let Ok(timing) = &mut outcome {
            timing.time_us = self.corrected(task, config, timing.time_us, slowdown)?;
        }
        task.costs.evaluation = self.clock.elapsed().saturating_sub(start);
        task.learn(config, &outcome);
        let measurement = self.measurement(task, Side::Ours, config, outcome);
        self.record(task, slice::from_ref(&measurement))
    }

    fn outcome_of(&mut self, task: &mut Task, config: &Config, slowdown: f64) -> Result<Outcome, Halt> {
        let terms = Terms { best_us: task.best_us().map(|best_us| slowdown * best_us), ..self.terms(task) };
        let deadline = self.deadline(task, Side::Ours);
        let candidate = Candidate::Generated(config.clone());
        let worker = self.workers.turn(Side::Ours);
        if let Err(failure) = worker.load(&task.problem, &candidate)? {
            return Ok(Err(failure));
        }
        let start = self.clock.elapsed();
        let outcome = worker.evaluate(&task.problem, &candidate, terms, deadline)?;
        if outcome.is_ok() {
            let took = self.clock.elapsed().saturating_sub(start);
            task.costs.arrival = if task.costs.longest.is_none() { took } else { task.costs.arrival };
            task.costs.longest = task.costs.longest.max(Some(took));
        }
        Ok(outcome)
    }

    /// A measurement of the search, taken now.
    pub(super) fn measurement(&self, task: &Task, side: Side, config: &Config, outcome: Outcome) -> Measurement {
        let (vendor, family_version, software) = match side {
            Side::Ours => (None, task.family_version(config), self.testbed.device.software.as_str()),
            Side::Vendor(index) => {
                (Some(self.testbed.vendors[index].name.clone()), 0, self.workers.version(index).unwrap_or_default())
            }
        };
        let (config, software) = (config.clone(), software.to_owned());
        Measurement { taken_at: store::now(), vendor, config, raced: false, family_version, software, outcome }
    }

    /// Commits measurements, except failures of the surroundings, which say nothing about a candidate.
    pub(super) fn record(&self, task: &mut Task, measurements: &[Measurement]) -> Result<(), SessionError> {
        let ours = measurements.iter().filter(|measurement| measurement.vendor.is_none());
        for (config, failure) in ours.filter_map(|ours| Some((ours.config.clone(), ours.outcome.clone().err()?))) {
            if self.recording {
                self.withdraw_if_harmful(task, &config, &failure)?;
            }
            task.failures.push((config, failure));
        }

        let mut lasting = measurements.to_vec();
        lasting.retain(|measurement| {
            !measurement.outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Surroundings)
        });
        if self.recording {
            self.store.record(&self.key, &task.problem, &lasting)?;
        }
        lasting.iter().for_each(|measurement| self.tell(Event::Measured { problem: &task.problem, measurement }));
        Ok(())
    }
}

/// A duration that is safe to add to, however absurd the problem that it was estimated for.
pub(super) fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.clamp(0.0, 1e9)).unwrap_or_default()
}
