//! Working through a level's suite.
//!
//! Unlike a workload, a suite has no problem that matters for itself. So each gets a fixed number of evaluations and
//! one race, and starts from a predictor trained on those before it: what is measured is then mostly what the
//! predictor would have chosen, which is where its mistakes are found and mended.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::thread;
use std::time::Duration;

use kernsmith_core::measure::Care;
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Config, DeviceKind, Problem};
use serde::Serialize;

use super::task::Task;
use super::training::{SpaceOf, kind_of};
use super::workers::Side;
use super::{Assignment, Event, Session, SessionError, Stage};
use crate::learn::{self, CLOSING_SHARE, Case, Purpose, Quality, Suite, WarmStart};
use crate::worker::Halt;

/// A suite has hundreds of races, and none of them need be as sure as a workload's.
const RACE_ALLOWANCE: Duration = Duration::from_millis(40);
/// The predictor that advises is trained again whenever the examples have grown by this ratio.
const RETRAINING_RATIO: f64 = 1.5;
const FIRST_TRAINING: usize = 24;
/// How many kernels that are compiled already a problem tries, on top of its evaluations.
const MOST_BUILT: usize = 20;
/// A GPU's search proposes this many at a time.
const BATCH_SIZE: usize = 10;
/// A suite without its predictor was for nothing, so the closing may overrun the budget by this share.
const OVERTIME: f64 = 0.15;

/// What came of a suite.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LevelSummary {
    /// The problems that the device can compute.
    pub problems: usize,
    /// Those that are finished, in this run or an earlier one.
    pub finished: usize,
    /// Those for which no configuration worked.
    pub failed: usize,
    /// The configurations tried in this run.
    pub evaluations: usize,
    /// The predictor's cross-validated quality.
    pub quality: Vec<Quality>,
}

/// A problem in hand, with the batch that is being compiled for it.
struct OpenCase {
    task: Task,
    evaluations: usize,
    batch_size: usize,
    batch: Vec<Config>,
}

impl Session<'_> {
    /// Tunes what is left of a suite within the budget, then trains, verifies and stores the predictor.
    ///
    /// The caller [publishes](crate::store::Store::publish) the plan.
    pub fn tune_level(&mut self, suite: &Suite, space_of: SpaceOf) -> Result<LevelSummary, SessionError> {
        // A suite counts evaluations, so a search that an earlier budget finished may still have to go on.
        self.effort.budget = Some(Duration::MAX);
        (self.care, self.race_allowance) = match self.key.kind {
            DeviceKind::Cuda => (Care::Glance, Duration::ZERO),
            DeviceKind::Cpu | DeviceKind::OpenCl => (Care::Brief, RACE_ALLOWANCE),
        };
        let mut summary = LevelSummary::default();
        let ended = self.prepare(Vec::new()).and_then(|()| {
            self.clock.cut_off_at(Some(self.budget));
            match self.work_through(suite, space_of, &mut summary) {
                Ok(()) | Err(SessionError::Halt(Halt::OutOfTime)) => self.close(suite, space_of, &mut summary),
                Err(error) => Err(error),
            }
        });
        self.clock.cut_off_at(None);
        match ended {
            Ok(()) | Err(SessionError::Halt(Halt::Cancelled | Halt::OutOfTime)) => Ok(summary),
            Err(error) => Err(error),
        }
    }

    fn work_through(
        &mut self,
        suite: &Suite,
        space_of: SpaceOf,
        summary: &mut LevelSummary,
    ) -> Result<(), SessionError> {
        // On a GPU several problems take turns, so that the others' batches compile while one is timed.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let in_hand = if self.key.kind == DeviceKind::Cpu { 1 } else { cores.clamp(4, 24) };
        let mut cases = suite.cases.iter();
        let (mut warm_start, mut examples, mut next_training) = (self.stored_warm_start()?, Vec::new(), FIRST_TRAINING);
        let mut open_cases = VecDeque::new();
        summary.problems = suite.cases.len();
        while self.remaining() > self.closing_time(examples.len()) {
            let newcomer = if open_cases.len() < in_hand { cases.next() } else { None };
            let mut open = match newcomer {
                Some(case) => self.open_case(case, space_of, &warm_start)?,
                None => match open_cases.pop_front() {
                    Some(open) => open,
                    None => break,
                },
            };
            let OpenCase { task, evaluations, batch_size, batch } = &mut open;
            if !batch.is_empty() {
                let stage = Stage::Survey { done: summary.finished + summary.failed, total: summary.problems };
                self.tell(Event::Working { problem: &task.problem, stage });
                if examples.len() >= next_training {
                    warm_start.set_predictor(learn::train(&examples, &Predictor::default(), Purpose::WarmStart));
                    next_training = (examples.len() as f64 * RETRAINING_RATIO) as usize;
                }
                self.evaluate_all(task, batch)?;
                summary.evaluations += batch.len();
            }
            let is_unfinished = !batch.is_empty() || task.winner.is_none();
            let left = if task.shortfall.is_some() { 0 } else { evaluations.saturating_sub(task.evaluations) };
            *batch = task.search.propose(left.div_ceil(left.div_ceil(*batch_size).max(1)));
            if !batch.is_empty() {
                let wanted = batch.iter().map(|config| (task.problem.clone(), config.clone()));
                self.workers.turn(Side::Ours).compile_ahead(wanted.collect())?;
                open_cases.push_back(open);
                continue;
            }
            if is_unfinished && task.shortfall.is_none() && self.race(task)?.is_err() {
                task.winner = None;
            }
            match &task.winner {
                Some(winner) => {
                    summary.finished += 1;
                    warm_start.add_winner(&task.problem, winner.config.clone());
                    examples.extend(self.example(&task.problem, winner, space_of(&task.problem))?);
                }
                None if task.space.families.is_empty() => summary.problems -= 1,
                None => summary.failed += 1,
            }
        }
        Ok(())
    }

    /// What the budget keeps back for the closing. A run that resumes a long suite must still get further.
    fn closing_time(&self, examples: usize) -> Duration {
        let budget = self.budget;
        (2 * self.training_time(examples)).clamp(budget.mul_f64(CLOSING_SHARE), budget / 2)
    }

    fn open_case(&mut self, case: &Case, space_of: SpaceOf, warm_start: &WarmStart) -> Result<OpenCase, SessionError> {
        let problem = &case.problem;
        let mut evaluations = self.effort.max_evaluations.unwrap_or(case.evaluations);
        let space = space_of(problem);
        // The default is the baseline, and each family's best guess lets in what the predictor has not met yet.
        let guesses = space.families.iter().filter_map(|family| family.starts.first().cloned());
        let advice = warm_start.suggestions(problem, &space);
        let mut suggestions = distinct(space.default_config().cloned().into_iter().chain(advice).chain(guesses));
        let is_done = self.store.winner(&self.key, problem)?.is_some_and(|winner| winner.evaluations >= evaluations);
        if self.key.kind == DeviceKind::Cuda && self.effort.max_evaluations.is_none() && !is_done {
            let paid_for = evaluations.min(suggestions.len());
            suggestions = distinct(suggestions.into_iter().chain(warm_start.contenders(problem, &space)));
            let spare = suggestions.split_off(paid_for);
            suggestions.extend(self.built_among(problem, spare)?);
            evaluations += suggestions.len() - paid_for;
        }
        // Suggestions need no outcomes, and each further batch opens the problem again.
        let batch_size = match self.key.kind {
            DeviceKind::Cpu => 1,
            _ if case.is_short => suggestions.len().max(BATCH_SIZE),
            _ => BATCH_SIZE,
        };
        let mut task = self.resume(Assignment { suggestions, ..Assignment::new(problem.clone(), space) }, 1)?;
        task.refuse_if_impossible(&self.testbed.device);
        Ok(OpenCase { task, evaluations, batch_size, batch: Vec::new() })
    }

    /// The first few that need no compiling. The GPU would only wait for the compiler, so it may as well time these.
    fn built_among(&mut self, problem: &Problem, configs: Vec<Config>) -> Result<Vec<Config>, Halt> {
        let mut built = Vec::new();
        for config in configs {
            if built.len() < MOST_BUILT && self.workers.turn(Side::Ours).is_built(problem, &config)? {
                built.push(config);
            }
        }
        Ok(built)
    }

    fn evaluate_all(&mut self, task: &mut Task, configs: &[Config]) -> Result<(), SessionError> {
        if let Err(failure) = self.workers.turn(Side::Ours).open(&task.problem)? {
            task.give_up(super::Shortfall::Failed(failure));
            return Ok(());
        }
        configs.iter().try_for_each(|config| self.evaluate(task, config))
    }

    /// Leaves a predictor trained on everything, and cross-validates it if there is time.
    fn close(&mut self, suite: &Suite, space_of: SpaceOf, summary: &mut LevelSummary) -> Result<(), SessionError> {
        let kinds: BTreeSet<_> = suite.cases.iter().filter_map(|case| kind_of(&case.problem)).collect();
        let examples = self.examples(self.winners_where(|kind| kinds.contains(kind))?, space_of)?;
        let deadline = self.budget.mul_f64(1.0 + OVERTIME);
        self.train_and_store(&examples, space_of, deadline)?;
        summary.quality = self.cross_validate(suite, &examples, space_of, deadline)?;
        Ok(())
    }
}

fn distinct(configs: impl Iterator<Item = Config>) -> Vec<Config> {
    let mut seen = HashSet::new();
    configs.filter(|config| seen.insert(config.clone())).collect()
}
