//! The first pass, which gives every problem a verified winner before any gets more.

use std::time::Duration;

use kernsmith_core::{Config, FailureKind, Problem};

use super::race::FULL_ALLOWANCE;
use super::task::Task;
use super::trials::seconds;
use super::workers::Side;
use super::{Event, Session, SessionError, Shortfall, Stage};
use crate::worker::Halt;

/// Checking, timing and racing one candidate takes at least this many calls, counting the references. Each vendor
/// takes as many again.
const LEAST_CALLS: f64 = 20.0;
/// What a first race costs beyond its calls, and the share of its time that a problem may gain however near its floor.
const FIRST_RACE_US: f64 = 150e3;
const LEAST_GAIN: f64 = 0.05;
/// The first pass tries more than one configuration a problem only while it is on course to take this share of the
/// budget.
const SURVEY_SHARE: f64 = 0.6;
/// The share of a problem's even part of the budget that one race may take.
const RACE_SHARE: f64 = 0.06;
/// Start-up beyond this share of the budget is not counted, or a short budget would buy nothing at all.
const START_UP_SHARE: f64 = 0.5;
/// Work in progress is given up at this multiple of the budget.
const CUTOFF_RATIO: f64 = 1.15;
/// A problem whose first candidates all fail gets this many.
const MAX_FAILURES: usize = 24;

impl Session<'_> {
    /// Gives a winner to each task that has none, as far as the budget goes.
    pub(super) fn survey(&mut self, tasks: &mut [Task]) -> Result<(), SessionError> {
        let busy = tasks.iter().filter(|task| task.needs_race() || task.wants_search).count();
        if busy == 0 {
            return Ok(());
        }
        let budget = self.budget;
        self.race_allowance = budget.mul_f64(RACE_SHARE / busy as f64).min(FULL_ALLOWANCE);
        let mut waiting: Vec<_> = tasks.iter_mut().filter(|task| task.needs_race()).collect();
        self.put_in_order(&mut waiting);
        self.prepare(compile_order(&waiting))?;
        // A new device's floors are known only now.
        self.put_in_order(&mut waiting);
        self.clock.excuse(self.clock.elapsed().saturating_sub(budget.mul_f64(START_UP_SHARE)));

        for task in &mut waiting {
            let least = self.least_cost(task);
            if least > budget {
                let why = format!("verifying and timing it takes at least {least:.1?}; raise --budget");
                self.tell(Event::Warning(&format!("{} is left out: {why}", task.problem)));
                task.give_up(Shortfall::OutOfBudget(why));
            }
        }
        waiting.retain(|task| task.needs_race());

        let (total, cutoff) = (waiting.len(), budget.mul_f64(CUTOFF_RATIO));
        let (start, span) = (self.clock.elapsed(), self.remaining());
        // The first problem is never cut off, so that every run makes progress.
        for (done, task) in waiting.into_iter().enumerate() {
            if done > 0 && self.clock.elapsed() + self.least_cost(task) > cutoff {
                continue;
            }
            self.tell(Event::Working { problem: &task.problem, stage: Stage::Survey { done, total } });
            let on_suite_until = start + span.mul_f64(SURVEY_SHARE * (done + 1) as f64 / total as f64);
            self.first_race(task, task.wants_search.then_some(on_suite_until))?;
            self.clock.cut_off_at(Some(cutoff));
        }
        self.clock.cut_off_at(Some(cutoff));
        Ok(())
    }

    /// Races each task's initial configurations, with no search and no budget.
    pub(super) fn race_each(&mut self, tasks: &mut [Task]) -> Result<(), SessionError> {
        let mut waiting: Vec<_> = tasks.iter_mut().filter(|task| task.needs_race()).collect();
        let total = waiting.len();
        if !self.recording {
            waiting.iter_mut().for_each(|task| task.initial.truncate(1));
        }
        if total > 0 {
            self.prepare(compile_order(&waiting))?;
        }
        for (done, task) in waiting.into_iter().enumerate() {
            self.tell(Event::Working { problem: &task.problem, stage: Stage::Survey { done, total } });
            self.first_race(task, None)?;
        }
        Ok(())
    }

    /// First come the tasks with the most recorded time to gain, for what their first race costs. Those that were not
    /// timed follow, the cheapest first.
    fn put_in_order(&self, tasks: &mut [&mut Task]) {
        let worth = |task: &Task| {
            let Some(recorded_us) = task.recorded_us else { return 0.0 };
            let gain_us = (recorded_us - task.calls * self.floor_us(&task.problem)).max(LEAST_GAIN * recorded_us);
            gain_us / (FIRST_RACE_US + 2.0 * LEAST_CALLS * recorded_us / task.calls.max(1.0))
        };
        tasks.sort_by(|a, b| worth(b).total_cmp(&worth(a)).then(a.problem.flops().total_cmp(&b.problem.flops())));
    }

    fn least_cost(&self, task: &Task) -> Duration {
        seconds((1 + task.vendors.len()) as f64 * LEAST_CALLS * self.floor_us(&task.problem) / 1e6)
    }

    /// Evaluates the task's initial configurations and races them. After the first that passes, initial configurations
    /// are tried only until `extras_until` on the clock, and the rest are left for the search; with no such time, all
    /// are tried.
    fn first_race(&mut self, task: &mut Task, extras_until: Option<Duration>) -> Result<(), SessionError> {
        if let Err(failure) = self.workers.turn(Side::Ours).open(&task.problem)? {
            task.give_up(Shortfall::Failed(failure));
            return Ok(());
        }
        // What is built goes first, and gives the compilers time for the rest.
        for may_wait in [false, true] {
            for config in task.initial.clone() {
                if task.initial.contains(&config) && self.is_worth_trying(task, &config, extras_until, may_wait)? {
                    self.evaluate_initial(task, &config)?;
                }
            }
        }
        loop {
            while task.passed.is_empty() && task.wants_search && task.failures.len() < MAX_FAILURES {
                let Some(config) = task.search.propose(1).pop() else { break };
                self.evaluate(task, &config)?;
            }
            let had_finalists = !task.passed.is_empty();
            match self.race(task)? {
                Ok(()) => return Ok(()),
                Err(failure) if had_finalists && failure.kind != FailureKind::Surroundings => {}
                Err(failure) => {
                    task.give_up(Shortfall::Failed(failure));
                    return self.retire_if_outdated(task);
                }
            }
        }
    }

    fn is_worth_trying(
        &mut self,
        task: &Task,
        config: &Config,
        until: Option<Duration>,
        may_wait: bool,
    ) -> Result<bool, Halt> {
        let Some(until) = until.filter(|_| !task.passed.is_empty()) else { return Ok(true) };
        Ok(self.clock.elapsed() < until
            && self.may_evaluate(task)
            && !task.is_hopeless(config)
            && (may_wait || self.workers.turn(Side::Ours).is_built(&task.problem, config)?))
    }

    fn evaluate_initial(&mut self, task: &mut Task, config: &Config) -> Result<(), SessionError> {
        self.evaluate(task, config)?;
        let is_faulty = task
            .failures
            .last()
            .is_some_and(|(failed, failure)| failed == config && failure.kind != FailureKind::Surroundings);
        if is_faulty { self.disqualify(task, config) } else { Ok(()) }
    }

    /// Retires a stored winner that this build's kernels no longer include.
    fn retire_if_outdated(&self, task: &Task) -> Result<(), SessionError> {
        if task.stored.is_some() && task.incumbent().is_none() && !task.restricted {
            self.store.retire_winner(&self.key, &task.problem)?;
        }
        Ok(())
    }
}

/// Every task's first initial configuration, which none can do without, then the others in the order in which they are
/// reached.
fn compile_order(tasks: &[&mut Task]) -> Vec<(Problem, Config)> {
    let initial = |skipped: usize, most: usize| {
        tasks.iter().flat_map(move |task| {
            task.initial.iter().skip(skipped).take(most).map(|config| (task.problem.clone(), config.clone()))
        })
    };
    initial(0, 1).chain(initial(1, usize::MAX)).collect()
}
