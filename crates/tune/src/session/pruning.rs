//! Resetting to its default each of a winner's flags that does not matter.

use std::time::Duration;

use kernsmith_core::{Config, Timing};
use serde::{Deserialize, Serialize};

use super::race::Entrant;
use super::task::Task;
use super::workers::Side;
use super::{Session, SessionError};
use crate::store::Measurement;

/// The shares of the budget that one comparison takes, and by which pruning must end.
const STEP_SHARE: f64 = 0.01;
const END_SHARE: f64 = 0.9;
/// Flags that save less than this share of the time do not matter. Up to the second share, they must also save it in
/// three rounds of four, since on a noisy machine one median is often above another by chance.
const NEGLIGIBLE: f64 = 0.01;
const DOUBTFUL: f64 = 0.15;

/// How the winner's flags were pruned.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pruning {
    /// How many made no difference, and were dropped.
    pub dropped: usize,
    /// Whether there was time to try them all.
    pub complete: bool,
}

impl Session<'_> {
    /// Leaves the pruned winner as the task's only finalist. Most flags do not matter, so they are tried in groups,
    /// which are halved when they do. Each step is held against the winner itself, so that small losses cannot add up.
    pub(super) fn prune(&mut self, task: &mut Task) -> Result<Option<Pruning>, SessionError> {
        let winner = task.winner.clone().filter(|winner| task.space.contains(&winner.config));
        let Some((winner, default)) = winner.zip(task.space.default_config().cloned()) else { return Ok(None) };
        let changed: Vec<_> = default.values().filter(|(name, value)| winner.config.get(name) != Some(value)).collect();
        let (mut pruned, mut dropped, mut last) = (winner.config.clone(), 0, Duration::ZERO);
        let mut groups: Vec<_> = std::iter::once(&changed[..]).filter(|group| !group.is_empty()).collect();
        self.race_allowance = self.budget.mul_f64(STEP_SHARE);
        while self.clock.elapsed() + last < self.budget.mul_f64(END_SHARE)
            && let Some(group) = groups.pop()
        {
            let start = self.clock.elapsed();
            let plainer = group.iter().fold(pruned.clone(), |config, &(name, value)| config.with(name, value.clone()));
            if self.is_as_good(task, &plainer, &winner.config, winner.timing.time_us)? {
                (pruned, dropped) = (plainer, dropped + group.len());
            } else if group.len() > 1 {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
            }
            last = self.clock.elapsed().saturating_sub(start);
        }
        task.passed = vec![(pruned, winner.timing)];
        Ok(Some(Pruning { dropped, complete: groups.is_empty() }))
    }

    fn is_as_good(
        &mut self,
        task: &mut Task,
        plainer: &Config,
        winner: &Config,
        expected_us: f64,
    ) -> Result<bool, SessionError> {
        let entrants = [plainer, winner].map(|config| Entrant::new(Side::Ours, config.clone(), expected_us));
        let samples = self.sample_rounds(task, &entrants)?;
        let outcome = samples[0].clone().map(|samples| Timing::from_samples(&samples).expect("a race has rounds"));
        let measurement = Measurement { raced: true, ..self.measurement(task, Side::Ours, plainer, outcome) };
        self.record(task, &[measurement])?;
        let [Ok(plainer), Ok(winner)] = &samples[..] else { return Ok(false) };
        Ok(if task.problem.is_of_size() { plainer[0] <= winner[0] } else { !is_slower(plainer, winner) })
    }
}

/// Compares round by round, so that a change in the machine's speed falls on both.
fn is_slower(times: &[f64], others: &[f64]) -> bool {
    let mut losses: Vec<_> = times.iter().zip(others).map(|(time, other)| time / other - 1.0).collect();
    losses.sort_by(f64::total_cmp);
    let (lower_quartile, median) = (losses[losses.len() / 4], losses[losses.len() / 2]);
    median > DOUBTFUL || (median > NEGLIGIBLE && lower_quartile > 0.0)
}

#[cfg(test)]
mod tests {
    use super::is_slower;

    #[test]
    fn a_steady_loss_counts_and_a_change_of_speed_does_not() {
        let winner = [7.0, 7.0, 7.0, 5.5, 5.5, 5.5, 5.5];
        assert!(is_slower(&winner.map(|time| 1.03 * time), &winner));
        assert!(!is_slower(&winner.map(|time| 1.005 * time), &winner));
        assert!(!is_slower(&[7.1, 6.9, 7.0, 7.0, 5.6, 5.4, 5.7], &winner));
    }
}
