//! Timing a race's entrants in turns, for as many rounds as its result needs.

use kernsmith_core::measure::{Care, Turn};
use kernsmith_core::{DeviceKind, Failure, FailureKind, Outcome, Timing};

use super::drift::drift_corrected;
use super::race::Entrant;
use super::task::Task;
use super::workers::Side;
use super::{Session, SessionError};
use crate::store::STEADY_SPREAD;

/// Fewer rounds than this give no spread. Rounds that are [`CHEAP_ROUND_US`] or shorter get two more, except
/// under [`Care::Glance`].
const MIN_ROUNDS: usize = 3;
const CHEAP_ROUND_US: f64 = 30_000.0;
const MAX_ROUNDS: usize = 31;
/// A race ends early once the medians of its leaders are known to this share.
const PRECISION: f64 = 0.005;
/// A race in which one side leads, but not beyond the noise, may take this many times its rounds to reach a verdict.
const OVERTIME_RATIO: usize = 3;

/// An entrant's time in each round.
type Samples = Result<Vec<f64>, Failure>;

impl Session<'_> {
    /// Each entrant's time in a race, or why it has none.
    pub(super) fn run_rounds(&mut self, task: &Task, entrants: &[Entrant]) -> Result<Vec<Outcome>, SessionError> {
        let samples = self.sample_rounds(task, entrants)?;
        let floor_us = self.floor_us(&task.problem);
        let outcome = |((entrant, timing), samples): ((&Entrant, Option<Timing>), Samples)| {
            let timing = samples.map(|_| timing.expect("a race has rounds"))?;
            if entrant.side == Side::Ours && timing.time_us < floor_us / 2.0 {
                let detail = format!("{:.3} us in a race, with a floor of {floor_us:.3} us", timing.time_us);
                return Err(FailureKind::TooFast.because(detail));
            }
            Ok(timing)
        };
        Ok(entrants.iter().zip(timings(&samples)).zip(samples).map(outcome).collect())
    }

    pub(super) fn sample_rounds(&mut self, task: &Task, entrants: &[Entrant]) -> Result<Vec<Samples>, SessionError> {
        // A processor shares its cores with the system, so its turns must be longer to be as steady.
        let span_us = if self.key.kind == DeviceKind::Cpu { 2_000.0 } else { 1_000.0 };
        // A turn warms up for as long as it then times.
        let round_us: f64 = entrants.iter().map(|entrant| 2.0 * entrant.expected_us.max(span_us)).sum();
        let least = if round_us <= CHEAP_ROUND_US && self.care != Care::Glance { MIN_ROUNDS + 2 } else { MIN_ROUNDS };
        let allowed = ((self.race_allowance.as_secs_f64() * 1e6 / round_us) as usize).max(least);

        let mut samples: Vec<Samples> = vec![Ok(Vec::new()); entrants.len()];
        for round in 1..=MAX_ROUNDS.min(OVERTIME_RATIO * allowed) {
            // Every other round runs backwards, so that no one always follows the same rival.
            for place in 0..entrants.len() {
                let index = if round % 2 == 1 { place } else { entrants.len() - 1 - place };
                let (entrant, Ok(so_far)) = (&entrants[index], &mut samples[index]) else { continue };
                let deadline = self.deadline(task, entrant.side);
                let turn = Turn { expected_us: entrant.expected_us, span_us, care: self.care };
                match self.workers.turn(entrant.side).sample(&task.problem, &entrant.candidate(), turn, deadline)? {
                    Ok(time_us) => so_far.push(time_us),
                    Err(failure) => samples[index] = Err(failure),
                }
            }
            let standings = Standings::of(task, entrants, &samples);
            let has_overtime = self.budget.is_zero() || self.remaining().as_secs_f64() * 1e6 > 4.0 * round_us;
            let is_over =
                if round < allowed { standings.are_precise() } else { !(standings.are_open() && has_overtime) };
            if (round >= least && is_over) || task.problem.is_of_size() {
                break;
            }
        }
        Ok(samples)
    }
}

fn timings(samples: &[Samples]) -> Vec<Option<Timing>> {
    drift_corrected(&samples.iter().map(|samples| samples.as_deref().unwrap_or_default()).collect::<Vec<_>>())
}

/// The leaders of the two sides so far.
struct Standings {
    ours: Option<Timing>,
    theirs: Option<Timing>,
}

impl Standings {
    fn of(task: &Task, entrants: &[Entrant], samples: &[Samples]) -> Self {
        let timings = timings(samples);
        let is_rival = |entrant: &Entrant| entrant.side != Side::Ours || task.baselines.contains(&entrant.config);
        let leader = |is_ours: bool| {
            let side = entrants.iter().zip(&timings).filter(|(entrant, _)| is_rival(entrant) != is_ours);
            side.filter_map(|(_, timing)| *timing).min_by(|a, b| a.time_us.total_cmp(&b.time_us))
        };
        Self { ours: leader(true), theirs: leader(false) }
    }

    fn are_precise(&self) -> bool {
        self.ours.iter().chain(&self.theirs).all(|timing| timing.spread <= PRECISION * f64::from(timing.samples).sqrt())
    }

    /// Whether only noise stands between the leader and a win.
    fn are_open(&self) -> bool {
        let steady = |timing: Timing| Timing { spread: 0.0, ..timing };
        let is_held_back = |one: Timing, other: Timing| steady(one).beats(&steady(other)) && !one.beats(&other);
        // Two disturbed samples in five spoil a spread, and two in fifteen do not.
        let is_unsteady =
            |one: Timing, other: Timing| one.beats(&other) && one.spread.max(other.spread) > STEADY_SPREAD;
        self.ours.zip(self.theirs).is_some_and(|(ours, theirs)| {
            is_held_back(ours, theirs) || is_held_back(theirs, ours) || is_unsteady(ours, theirs)
        })
    }
}
