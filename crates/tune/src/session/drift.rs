//! Correcting times for a machine whose speed changes.
//!
//! A shared processor can run a third slower for a second at a time, while a neighbour uses the core's other thread. A
//! search would take that for a slow candidate, and the predictor would learn it. So the search times one known
//! configuration again every so often, and a race compares its entrants round by round.

use std::time::Duration;

use kernsmith_core::measure::Turn;
use kernsmith_core::{Candidate, Config, DeviceKind, Timing};

use super::Session;
use super::task::Task;
use super::workers::Side;
use crate::worker::Halt;

/// The control is timed again after this long, or after [`WAIT_RATIO`] times what that cost.
const LEAST_WAIT: Duration = Duration::from_millis(40);
const WAIT_RATIO: u32 = 5;
const SPAN_US: f64 = 1_000.0;
/// A smaller change is the noise of one sample.
const LEAST_CHANGE: f64 = 1.06;
/// No time is corrected by more than this. Past it, what slows the control need not slow another configuration.
const MOST_SLOWDOWN: f64 = 1.6;

/// How the machine's speed compares with what it was at a problem's first measurement.
#[derive(Clone, Debug)]
pub(super) struct Drift {
    /// The configuration that is timed again.
    control: Config,
    usual_us: f64,
    /// What times are divided by.
    slowdown: f64,
    due: Duration,
}

impl Session<'_> {
    /// How many times slower than usual the machine is for this task. It is measured if that is due.
    pub(super) fn slowdown(&mut self, task: &mut Task) -> Result<f64, Halt> {
        // The best configuration's time is partly luck, so it would make every later one look better than it is.
        let default = task.passed.iter().find(|(config, _)| Some(config) == task.space.default_config());
        let known =
            default.or(task.passed.first()).filter(|_| self.key.kind == DeviceKind::Cpu && !task.problem.is_of_size());
        let Some((config, timing)) = known else { return Ok(1.0) };
        let is_usable = |drift: &Drift| task.passed.iter().any(|(known, _)| *known == drift.control);
        let first = || Drift { control: config.clone(), usual_us: timing.time_us, slowdown: 1.0, due: Duration::ZERO };
        let (mut drift, start) = (task.drift.take().filter(is_usable).unwrap_or_else(first), self.clock.elapsed());
        if start >= drift.due {
            let mut time_us = self.sample(task, &drift.control, drift.usual_us)?;
            // One sample can be hit by an interruption.
            if time_us > LEAST_CHANGE * drift.slowdown * drift.usual_us {
                time_us = time_us.min(self.sample(task, &drift.control, drift.usual_us)?);
            }
            let slowdown = (time_us / drift.usual_us).clamp(1.0 / MOST_SLOWDOWN, MOST_SLOWDOWN);
            if time_us.is_finite() && !(1.0 / LEAST_CHANGE..LEAST_CHANGE).contains(&(slowdown / drift.slowdown)) {
                drift.slowdown = slowdown;
            }
            let now = self.clock.elapsed();
            drift.due = now + LEAST_WAIT.max(WAIT_RATIO * now.saturating_sub(start));
        }
        Ok(task.drift.insert(drift).slowdown)
    }

    /// A time as it would have been at the usual speed. One that leads only thanks to the correction is timed again, in
    /// turns with the best so far.
    pub(super) fn corrected(&mut self, task: &Task, config: &Config, time_us: f64, slowdown: f64) -> Result<f64, Halt> {
        let corrected_us = time_us / slowdown;
        let led = task.passed.first().filter(|(_, best)| slowdown > 1.0 && corrected_us < best.time_us);
        let Some((best, Timing { time_us: best_us, .. })) = led else { return Ok(corrected_us) };
        let mut ratio = 0.0_f64;
        for _ in 0..2 {
            ratio = ratio.max(self.sample(task, config, time_us)? / self.sample(task, best, time_us)?);
        }
        Ok(corrected_us.max(best_us * ratio).min(time_us))
    }

    /// One sample, or infinity. The race deals with a configuration that has begun to fail.
    fn sample(&mut self, task: &Task, config: &Config, expected_us: f64) -> Result<f64, Halt> {
        let (candidate, deadline) = (Candidate::Generated(config.clone()), self.deadline(task, Side::Ours));
        let turn = Turn { expected_us, span_us: SPAN_US, care: self.care };
        let sample = self.workers.turn(Side::Ours).sample(&task.problem, &candidate, turn, deadline)?;
        Ok(sample.unwrap_or(f64::INFINITY))
    }
}

/// Summarises each entrant's samples, one a round. The times are those of a round of middling speed. The spreads are
/// left as they were measured, so a verdict needs no less of a lead than before.
pub(super) fn drift_corrected(entrants: &[&[f64]]) -> Vec<Option<Timing>> {
    let median = |values: Vec<f64>| Timing::from_samples(&values).map(|timing| timing.time_us);
    let timings: Vec<_> = entrants.iter().map(|samples| Timing::from_samples(samples)).collect();
    let slowdown = |round: usize| {
        let ratios =
            entrants.iter().zip(&timings).filter_map(|(own, timing)| Some(own.get(round)? / (*timing)?.time_us));
        median(ratios.filter(|ratio| ratio.is_normal()).collect()).unwrap_or(1.0)
    };
    let rounds: Vec<_> = (0..entrants.iter().map(|samples| samples.len()).max().unwrap_or(0)).map(slowdown).collect();
    let level = |(samples, timing): (&&[f64], &Option<Timing>)| {
        let time_us = median(samples.iter().zip(&rounds).map(|(sample, slowdown)| sample / slowdown).collect())?;
        Some(Timing { time_us, ..(*timing)? })
    };
    entrants.iter().zip(&timings).map(level).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slowdown_in_the_middle_of_a_round_does_not_decide_a_race() {
        let (faster, slower) = ([10.0, 10.0, 15.0, 15.0, 15.0], [12.0, 12.0, 12.0, 18.0, 18.0]);
        let [Some(faster), Some(slower), None] = drift_corrected(&[&faster, &slower, &[]])[..] else { panic!() };
        assert!((slower.time_us / faster.time_us - 1.2).abs() < 1e-9, "{faster:?} {slower:?}");
    }
}
