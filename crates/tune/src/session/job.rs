//! What a user's job adds to a session: baselines in place of vendors, its own timeout, and a last race.

use std::time::Duration;

use kernsmith_core::{Config, FailureKind};

use super::task::Task;
use super::{Assignment, Finding, Pruning, Session, SessionError, Shortfall, unless_out_of_time};
use crate::worker::JobSetup;

/// The search's share of the budget. The rest is for the last race and, where there are flags, for pruning them.
const SEARCH_SHARE: f64 = 0.85;
const FLAG_SEARCH_SHARE: f64 = 0.6;
const LAST_RACE_SHARE: f64 = 0.07;

/// A kernel or a program of the user's.
#[derive(Clone, Debug)]
pub struct Job {
    /// What the worker runs.
    pub setup: JobSetup,
    /// The longest that one evaluation may take.
    pub deadline: Duration,
    /// What runs in every race. One that wins is the winner, unless the space is restricted.
    pub baselines: Vec<Baseline>,
    /// Whether its configurations are compiler flags, of which the winner keeps only those that matter.
    pub tunes_flags: bool,
}

/// A configuration to beat, which need not be in the space.
#[derive(Clone, Debug)]
pub struct Baseline {
    /// Its name, under which it is stored where a vendor would be. Without one, it stands for the untuned default.
    pub name: Option<String>,
    /// The configuration.
    pub config: Config,
}

impl Session<'_> {
    /// Like [`Session::tune`], for the testbed's job. A job's winner is served to nobody but is copied into a build, so
    /// it is pruned, and then raced once more: neither the search's luck nor the choice among finalists flatters that
    /// race.
    pub fn tune_job(&mut self, assignment: Assignment) -> Result<(Finding, Option<Pruning>), SessionError> {
        let tunes_flags = self.testbed.job.as_ref().is_some_and(|job| job.tunes_flags);
        let search_share = if tunes_flags { FLAG_SEARCH_SHARE } else { SEARCH_SHARE };
        let (budget, mut pruning) = (self.budget, None);
        let mut findings = self.run_tasks(vec![self.resume(assignment, 1)?], |session, tasks| {
            session.survey(tasks)?;
            if !tasks[0].wants_search || tasks[0].winner.is_none() {
                return Ok(());
            }
            session.budget = budget.mul_f64(search_share);
            let searched = session.search(tasks);
            session.budget = budget;
            unless_out_of_time(searched.and_then(|()| {
                pruning = tunes_flags.then(|| session.prune(&mut tasks[0])).transpose()?.flatten();
                session.race_last(&mut tasks[0])
            }))?;
            session.close_job(tasks)
        })?;
        Ok((findings.remove(0), pruning))
    }

    fn race_last(&mut self, task: &mut Task) -> Result<(), SessionError> {
        if task.shortfall.is_some() || task.evaluations < 2 {
            return Ok(());
        }
        self.race_allowance = self.budget.mul_f64(LAST_RACE_SHARE);
        if let Err(failure) = self.race(task)? {
            task.give_up(Shortfall::Failed(failure));
        }
        Ok(())
    }

    fn close_job(&mut self, tasks: &mut [Task]) -> Result<(), SessionError> {
        let task = &mut tasks[0];
        match task.shortfall.clone() {
            // A source was edited, so the winner is of a program that is no more.
            Some(Shortfall::Failed(failure)) if failure.kind == FailureKind::Surroundings => task.winner = None,
            None if task.evaluations < 2 && self.may_evaluate(task) && !task.next_batch(1).is_empty() => {
                let why = "the budget allowed only one evaluation, so nothing was tuned; raise --budget".to_owned();
                task.give_up(Shortfall::OutOfBudget(why));
                task.winner = None;
                // A default that met no rival is no winner for `bench` or for a warm start.
                if task.stored.take_if(|stored| stored.evaluations < 2).is_some() {
                    self.store.retire_winner(&self.key, &task.problem)?;
                }
            }
            _ => {}
        }
        self.mark_finished(tasks)
    }
}
