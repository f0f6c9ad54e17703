//! What `tune` takes from the predictor, and what it gives back to it.

use std::collections::HashMap;
use std::time::Duration;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Device, DeviceKind, Problem, Vendor};
use kernsmith_tune::learn::representatives;
use kernsmith_tune::session::{Assignment, Finding, Session, Shortfall, Testbed};
use kernsmith_tune::store::Store;
use kernsmith_tune::worker::Stopwatch;

use super::placement::assignment;
use super::{Effort, Observer, SESSION_PROBLEMS, Target, TuningError, backends, libraries};

/// Picking one session's problems may take this share of the time that is left, once it has looked at this many.
const PICKING_SHARE: f64 = 0.25;
const ALWAYS_PICKED_FROM: usize = 10_000;
/// With several sessions, each gets at least this much time for each of its problems, while the budget lasts.
const LEAST_SHARE: Duration = Duration::from_millis(250);
/// A further session is not worth starting for less.
const LEAST_SESSION: Duration = Duration::from_millis(500);
/// The problems with this share of the recorded time get this share of the budget, if this many others would wait.
const HEAD_TIME: f64 = 0.95;
const HEAD_BUDGET: f64 = 0.85;
const LONG_TAIL: usize = 16;

/// The share of the budget that is kept for training the predictor and verifying its configurations, which on a GPU
/// must also be compiled.
fn training_share(device: &Device) -> f64 {
    if device.id.kind() == DeviceKind::Cpu { 0.06 } else { 0.12 }
}

/// What the sessions of one device share.
#[derive(Clone, Copy)]
pub(super) struct Tuner<'a> {
    pub testbed: &'a Testbed,
    pub store: &'a Store,
    /// The time of all of a problem's calls in the program, where that is known.
    pub recorded_us: &'a HashMap<Problem, f64>,
    /// The libraries that each problem need not race.
    pub spared: &'a HashMap<Problem, Vec<Vendor>>,
    pub target: &'a Target,
    pub effort: &'a Effort,
    pub observer: &'a Observer<'a>,
}

impl Tuner<'_> {
    /// Tunes problems, each given with its calls. A long tail that has little of the recorded time comes last, with what
    /// the others leave of the budget.
    pub fn tune(self, problems: &[(Problem, f64)], budget: Duration) -> Result<Vec<Finding>, TuningError> {
        let times: Vec<_> = problems.iter().map(|(it, _)| self.recorded_us.get(it).copied().unwrap_or(0.0)).collect();
        let Some((head, tail)) = head_and_tail(&times) else { return tune_in_sessions(self, problems, budget) };
        let (watch, mut findings) =
            (Stopwatch::start(), vec![Finding::from(Shortfall::out_of_budget()); problems.len()]);
        for (part, share) in [(head, HEAD_BUDGET), (tail, 1.0)] {
            let budget = watch.left_of(budget).mul_f64(share);
            let some: Vec<_> = part.iter().map(|&index| problems[index].clone()).collect();
            if share < 1.0 || budget > LEAST_SESSION || self.observer.is_cancelled() {
                let found = tune_in_sessions(self, &some, budget)?;
                part.into_iter().zip(found).for_each(|(index, finding)| findings[index] = finding);
            }
        }
        Ok(findings)
    }
}

/// The places of the problems that have most of the time, and of the others, if those are many.
fn head_and_tail(times: &[f64]) -> Option<(Vec<usize>, Vec<usize>)> {
    let mut head: Vec<_> = (0..times.len()).collect();
    head.sort_by(|&a, &b| times[b].total_cmp(&times[a]));
    let mut left = Some(HEAD_TIME * times.iter().sum::<f64>()).filter(|&time| time > 0.0)?;
    let last = head.iter().position(|&index| {
        left -= times[index];
        left <= 0.0
    })?;
    let tail = head.split_off(last + 1);
    (tail.len() >= LONG_TAIL).then_some((head, tail))
}

/// Takes the most arithmetic first. Of a very large workload, the problems that lie next to tuned ones are left to the
/// predictor.
fn tune_in_sessions(tuner: Tuner, problems: &[(Problem, f64)], budget: Duration) -> Result<Vec<Finding>, TuningError> {
    let Tuner { testbed, recorded_us, spared, target, observer, .. } = tuner;
    let watch = Stopwatch::start();
    let left = || watch.left_of(budget);
    let mut findings: Vec<Option<Finding>> = vec![None; problems.len()];
    let mut picks = representatives(problems);
    while picks.len() > 0 && !observer.is_cancelled() && (picks.len() == problems.len() || left() > LEAST_SESSION) {
        let (waiting, mut picked, until) = (picks.len(), Vec::new(), left().mul_f64(1.0 - PICKING_SHARE));
        for (seen, (index, is_tuned)) in picks.by_ref().enumerate() {
            if is_tuned {
                picked.push(index);
            } else {
                findings[index] = Some(Shortfall::Predicted.into());
            }
            if picked.len() == SESSION_PROBLEMS
                || observer.is_cancelled()
                || (seen > ALWAYS_PICKED_FROM && left() <= until)
            {
                break;
            }
        }
        let covered = waiting - picks.len();
        if picked.len() < covered {
            let (near, all) = (covered - picked.len(), problems.len());
            let warning = format!("{near} of {all} problems are so near to others that they are predicted, not tuned");
            observer.warn(&warning);
        }
        picked.sort_unstable();
        let assign = |called: &(Problem, f64)| Assignment {
            recorded_us: recorded_us.get(&called.0).copied(),
            spared: spared.get(&called.0).cloned().unwrap_or_default(),
            ..assignment(called, &testbed.device, &target.fixes)
        };
        let assignments = picked.iter().map(|&index| assign(&problems[index])).collect();
        let share = left().mul_f64(covered as f64 / waiting as f64).max(LEAST_SHARE * picked.len() as u32);
        let found = tune_and_train(tuner, assignments, share.min(left()))?;
        picked.into_iter().zip(found).for_each(|(index, finding)| findings[index] = Some(finding));
    }
    let unreached = if observer.is_cancelled() { Shortfall::Interrupted } else { Shortfall::out_of_budget() };
    Ok(findings.into_iter().map(|finding| finding.unwrap_or_else(|| unreached.clone().into())).collect())
}

/// One session: tunes from warm starts, then trains the predictor on what was found.
fn tune_and_train(tuner: Tuner, mut tuned: Vec<Assignment>, budget: Duration) -> Result<Vec<Finding>, TuningError> {
    let (Tuner { store, target, effort, observer, .. }, mut testbed) = (tuner, tuner.testbed.clone());
    let problems: Vec<_> = tuned.iter().map(|assignment| assignment.problem.clone()).collect();
    if target.vendors.is_empty() {
        let key = DeviceKey::of(&testbed.device);
        let stored = problems.iter().map(|problem| store.winner(&key, problem)).collect::<Result<Vec<_>, _>>()?;
        libraries::add_earlier(&mut testbed, stored.iter().flatten());
    }

    let device = testbed.device.clone();
    let searching = budget.mul_f64(1.0 - training_share(&device));
    let mut session = Session::new(testbed, store, observer)?.with_budget(searching, effort);
    session.warm_start(&mut tuned)?;
    let findings = session.tune(tuned)?;
    let is_news = |finding: &Finding| finding.result.is_ok() && !finding.reused;
    let news: Vec<_> =
        problems.into_iter().zip(&findings).filter_map(|(it, found)| is_news(found).then_some(it)).collect();
    session.train(&news, &|problem| backends::space(problem, &device), budget)?;
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_tail_of_recorded_problems_is_put_last() {
        let times = |tiny: usize| [vec![1.0; tiny], vec![400.0, 0.0, 550.0]].concat();
        let (head, tail) = head_and_tail(&times(40)).unwrap();
        assert_eq!((head, tail.len()), (vec![42, 40], 41));
        assert_eq!((head_and_tail(&times(4)), head_and_tail(&[0.0; 99])), (None, None));
    }
}
