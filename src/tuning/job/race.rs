//! From a job's search to its winner: the finalists race, the first is pruned, and what is left races the baselines.
//!
//! That last race is fresh, so neither the luck of the search nor the choice among finalists flatters the result.

use std::time::Duration;

use kernsmith_core::measure::{Care, Turn};
use kernsmith_core::{Candidate, Config, Failure, FailureKind, Outcome, Timing};
use kernsmith_program::job::Objective;
use kernsmith_tune::store::{self, Showing, VendorResult, Winner};

use super::Pruning;
use super::session::{Session, Stop};

/// The search's times are noisy, so this many of its best race, if they are within [`CLOSE`] of the first.
const FINALISTS: usize = 4;
const CLOSE: f64 = 1.1;
const SPAN_US: f64 = 2_000.0;
const MIN_ROUNDS: usize = 3;
const FULL_RACE: Length = Length { share: 0.07, rounds: 21 };
const PRUNING_STEP: Length = Length { share: 0.01, rounds: 7 };
/// The share of the budget by which pruning must end.
const PRUNING_END: f64 = 0.9;
/// Flags that save less than this share of the time do not matter. Up to the second share, they must also save it in
/// three rounds of four, since on a noisy machine one median is often above another by chance.
const NEGLIGIBLE: f64 = 0.01;
const DOUBTFUL: f64 = 0.15;

/// A race ends after this share of the budget or this many rounds.
struct Length {
    share: f64,
    rounds: usize,
}

/// An entrant's time in each round.
type Samples = Result<Vec<f64>, Failure>;

impl Session<'_> {
    pub(super) fn decide(&mut self) -> Result<Winner, Stop> {
        // Each pass that names no winner has disqualified a configuration.
        while let Some(best_us) = self.passed.first().map(|(_, timing)| timing.time_us) {
            let close = self.passed.iter().take(FINALISTS).filter(|(_, timing)| timing.time_us <= CLOSE * best_us);
            let finalists: Vec<_> = close.map(|(config, _)| config.clone()).collect();
            let Some(first) = self.fastest(&finalists)? else { continue };
            let pruned = if self.placed.job.tunes_flags() { self.prune(&first)? } else { first.clone() };
            match self.crown(&pruned)? {
                Ok(winner) => return Ok(winner),
                Err(failure) => self.rank(&first, &Err(failure)),
            }
        }
        let (_, failure) = self.failures.first().cloned().unwrap_or_else(|| {
            let advice = "all failed in an earlier run; `store list --all` has their logs, and --retune tries again";
            (self.default_config(), FailureKind::Unsupported.because(advice))
        });
        Err(failure.kind.because(format!("no configuration works: {}", failure.detail)).into())
    }

    fn fastest(&mut self, finalists: &[Config]) -> Result<Option<Config>, Stop> {
        if let [only] = finalists {
            return Ok(Some(only.clone()));
        }
        let mut finishers = Vec::new();
        for (config, outcome) in finalists.iter().zip(self.race(finalists)?) {
            self.record(config, &outcome, true)?;
            self.rank(config, &outcome);
            finishers.extend(outcome.ok().map(|timing| (config, timing.time_us)));
        }
        Ok(finishers.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map(|(config, _)| config.clone()))
    }

    /// Resets to its default each flag that does not matter. Most do not, so they are tried in groups, which are halved
    /// when they do. Each step is held against the winner itself, so that small losses cannot add up.
    fn prune(&mut self, winner: &Config) -> Result<Config, Stop> {
        let default = self.default_config();
        let changed: Vec<_> = default.values().filter(|(name, value)| winner.get(name) != Some(value)).collect();
        let (mut pruned, mut dropped, mut last) = (winner.clone(), 0, Duration::ZERO);
        let mut groups: Vec<_> = std::iter::once(&changed[..]).filter(|group| !group.is_empty()).collect();
        while self.clock.elapsed() + last < self.budget.mul_f64(PRUNING_END)
            && let Some(group) = groups.pop()
        {
            let start = self.clock.elapsed();
            let plainer = group.iter().fold(pruned.clone(), |config, &(name, value)| config.with(name, value.clone()));
            if self.is_as_good(&plainer, winner)? {
                (pruned, dropped) = (plainer, dropped + group.len());
            } else if group.len() > 1 {
                let (first, second) = group.split_at(group.len() / 2);
                groups.extend([second, first]);
            }
            last = self.clock.elapsed().saturating_sub(start);
        }
        self.pruning = Some(Pruning { dropped, complete: groups.is_empty() });
        Ok(pruned)
    }

    fn is_as_good(&mut self, plainer: &Config, winner: &Config) -> Result<bool, Stop> {
        let samples = self.run_rounds(&[plainer.clone(), winner.clone()], PRUNING_STEP)?;
        self.record(plainer, &outcome_of(samples[0].clone()), true)?;
        let [Ok(plainer), Ok(winner)] = &samples[..] else { return Ok(false) };
        Ok(match self.placed.job.objective() {
            Objective::Size => plainer[0] <= winner[0],
            Objective::Time | Objective::CpuTime => !is_slower(plainer, winner),
        })
    }

    /// Races a configuration against the baselines, and then checks it once more.
    pub(super) fn crown(&mut self, config: &Config) -> Result<Result<Winner, Failure>, Stop> {
        let job = &self.placed.job;
        let baselines = job.baselines();
        let mut entrants = vec![config.clone()];
        entrants.extend(baselines.iter().filter(|baseline| *baseline != config).cloned());
        let mut outcomes = self.race(&entrants)?;
        if outcomes[0].is_ok() {
            let (terms, deadline) = (self.terms(), self.deadline());
            let verified = self.worker.verify(&self.problem, &Candidate::Generated(config.clone()), terms, deadline)?;
            outcomes[0] = verified.and(outcomes[0].clone());
        }
        entrants.iter().zip(&outcomes).try_for_each(|(entrant, outcome)| self.record(entrant, outcome, true))?;

        let timing_of = |wanted: &Config| {
            entrants.iter().zip(&outcomes).find(|(entrant, _)| *entrant == wanted).and_then(|(_, it)| it.clone().ok())
        };
        let rival = |baseline: &Config| VendorResult {
            name: self.name_of(baseline),
            version: String::new(),
            build: String::new(),
            showing: timing_of(baseline).map(|timing| Showing {
                config: baseline.clone(),
                timing,
                default_us: timing.time_us,
            }),
        };
        let (vendors, untuned) = if job.tunes_flags() {
            (baselines.iter().map(rival).collect(), None)
        } else {
            (Vec::new(), timing_of(&baselines[0]))
        };
        Ok(outcomes[0].clone().map(|timing| Winner {
            config: config.clone(),
            family_version: self.placed.space.families[0].version,
            software: self.placed.device.software.clone(),
            raced_at: store::now(),
            timing,
            untuned_us: untuned.map(|timing| timing.time_us),
            vendors,
            repeatable: !self.effort.allow_unrepeatable,
            scratch_bytes: 0,
            binaries: Vec::new(),
            evaluations: 0,
            finished_budget_s: None,
        }))
    }

    fn race(&mut self, entrants: &[Config]) -> Result<Vec<Outcome>, Stop> {
        Ok(self.run_rounds(entrants, FULL_RACE)?.into_iter().map(outcome_of).collect())
    }

    /// Times the entrants in turns.
    fn run_rounds(&mut self, entrants: &[Config], Length { share, rounds }: Length) -> Result<Vec<Samples>, Stop> {
        let candidates: Vec<_> = entrants.iter().cloned().map(Candidate::Generated).collect();
        let mut samples = Vec::new();
        for candidate in &candidates {
            samples.push(self.worker.load(&self.problem, candidate)?.map(|()| Vec::new()));
        }
        let (end, deadline) = (self.clock.elapsed() + self.budget.mul_f64(share), self.deadline());
        let guess_us = self.passed.first().map_or(SPAN_US, |(_, timing)| timing.time_us);
        let rounds = if self.placed.job.objective() == Objective::Size { 1 } else { rounds };
        for round in (0..rounds).take_while(|&round| round < MIN_ROUNDS || self.clock.elapsed() < end) {
            // Every other round runs backwards, so that no one always follows the same rival.
            for place in 0..entrants.len() {
                let index = if round % 2 == 0 { place } else { entrants.len() - 1 - place };
                let Ok(so_far) = &mut samples[index] else { continue };
                let expected_us = so_far.last().copied().unwrap_or(guess_us);
                let turn = Turn { expected_us, span_us: SPAN_US, care: Care::Full };
                match self.worker.sample(&self.problem, &candidates[index], turn, deadline)? {
                    Ok(time_us) => so_far.push(time_us),
                    Err(failure) => samples[index] = Err(failure),
                }
            }
        }
        Ok(samples)
    }
}

fn outcome_of(samples: Samples) -> Outcome {
    Ok(Timing::from_samples(&samples?).expect("a race has rounds"))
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
    fn a_steady_loss_counts_and_a_change_of_pace_does_not() {
        let winner = [7.0, 7.0, 7.0, 5.5, 5.5, 5.5, 5.5];
        assert!(is_slower(&winner.map(|time| 1.03 * time), &winner));
        assert!(!is_slower(&winner.map(|time| 1.005 * time), &winner));
        assert!(!is_slower(&[7.1, 6.9, 7.0, 7.0, 5.6, 5.4, 5.7], &winner));
    }
}
