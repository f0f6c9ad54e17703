//! The one way in which a candidate is verified and timed, on every back end.

use serde::{Deserialize, Serialize};

use crate::trial::Data;
use crate::{Backend, Candidate, Digest, Failure, FailureKind, Outcome, Problem, Timing, Trial};

/// A candidate gets no more samples during the search once they have taken this long.
const SEARCH_US: f64 = 30_000.0;
/// About how long a thread can lose its core for.
const INTERRUPTION_US: f64 = 5_000.0;
/// A candidate this much slower than the best so far is a clear loser.
const LOSER_RATIO: f64 = 1.25;
/// Vendors may sum in narrower types than we do. Their check only proves that we call them rightly.
const VENDOR_SLACK: f64 = 256.0;

/// How well a time is to be known. To the predictor, many rough times are worth more than a few good ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Care {
    /// For a problem that matters for itself.
    #[default]
    Full,
    /// The least of a few short samples.
    Brief,
    /// One short sample, for a back end whose times repeat and which warms up by itself.
    Glance,
}

impl Care {
    /// How long a sample of the search lasts, so that the clock's own cost and grain vanish in it, and the most samples.
    fn sampling(self) -> (f64, usize) {
        match self {
            Self::Full => (1_000.0, 5),
            Self::Brief => (600.0, 3),
            Self::Glance => (400.0, 1),
        }
    }
}

/// The terms on which a candidate is judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// The problem's floor on this device; 0 if it is unknown.
    pub floor_us: f64,
    /// The best time so far, against which clear losers are stopped early.
    pub best_us: Option<f64>,
    /// Whether a kernel's bits may differ from run to run.
    pub allow_unrepeatable: bool,
    /// How well its time is to be known.
    pub care: Care,
}

/// A candidate's turn in a race.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// About how long one call takes.
    pub expected_us: f64,
    /// About how long calls are timed for.
    pub span_us: f64,
    /// How well the time is to be known.
    pub care: Care,
}

/// Checks and times a candidate during the search.
///
/// A clear loser gets only the exact trial and one sample, and without full care none gets another trial. Whatever is to
/// be served must also pass [`verify`].
pub fn evaluate(backend: &mut dyn Backend, problem: &Problem, candidate: &Candidate, terms: &Terms) -> Outcome {
    backend.load(candidate)?;
    check_first(backend, problem, candidate)?;

    let (span_us, most) = terms.care.sampling();
    let guess_us = terms.best_us.filter(|&best_us| terms.care == Care::Glance && best_us > 0.0);
    let estimate_us = guess_us.map_or_else(|| backend.time(1), Ok)?;
    let is_loser = |time_us: f64| terms.best_us.is_some_and(|best_us| time_us > LOSER_RATIO * best_us);
    let calls = calls_for(span_us, estimate_us);
    let mut samples = vec![if calls > 1 || guess_us.is_some() { backend.time(calls)? } else { estimate_us }];
    // One sample can be hit by an interruption. A second is worth its cost unless the call is long, or far behind and
    // longer than an interruption.
    let is_beyond_doubt = is_loser(samples[0] / 2.0) && is_loser(samples[0] - INTERRUPTION_US / calls as f64);
    if is_loser(samples[0]) && !is_beyond_doubt && samples[0] < SEARCH_US {
        samples[0] = samples[0].min(backend.time(calls)?);
    }
    if !is_loser(samples[0]) {
        let calls = calls_for(span_us, samples[0]);
        while samples.len() < most && samples.iter().sum::<f64>() * (calls as f64) < SEARCH_US {
            samples.push(backend.time(calls)?);
        }
        if matches!(candidate, Candidate::Generated(_)) && terms.care == Care::Full {
            check_random(backend, problem, terms)?;
        }
    }

    let mut timing = Timing::from_samples(&samples).expect("one sample is always taken");
    // Interruptions only ever add time, and can hit most of a few short samples.
    if terms.care != Care::Full {
        timing.time_us = samples.iter().copied().fold(timing.time_us, f64::min);
    }
    if timing.time_us < terms.floor_us / 2.0 {
        let detail = format!("{:.3} us is under half the floor of {:.3} us", timing.time_us, terms.floor_us);
        return Err(FailureKind::TooFast.because(detail));
    }
    Ok(timing)
}

/// Runs every check on a candidate, as is done to a winner after its last timing.
pub fn verify(
    backend: &mut dyn Backend,
    problem: &Problem,
    candidate: &Candidate,
    terms: &Terms,
) -> Result<(), Failure> {
    backend.load(candidate)?;
    check_first(backend, problem, candidate)?;
    match candidate {
        Candidate::Generated(_) => check_random(backend, problem, terms),
        Candidate::Vendor(_) => Ok(()),
    }
}

/// The time of one call, averaged over a turn.
pub fn sample(backend: &mut dyn Backend, candidate: &Candidate, turn: Turn) -> Result<f64, Failure> {
    backend.load(candidate)?;
    let calls = calls_for(turn.span_us, turn.expected_us);
    if turn.expected_us < SEARCH_US && turn.care != Care::Glance {
        // The rival before this turn left the caches, clocks and thread pools in its own state.
        backend.time(calls)?;
    }
    backend.time(calls)
}

/// Runs the loaded candidate on one trial.
pub fn check(backend: &mut dyn Backend, trial: &Trial, slack: f64) -> Result<Digest, Failure> {
    backend.fill(trial)?;
    backend.run()?;
    backend.compare(slack)
}

fn check_first(backend: &mut dyn Backend, problem: &Problem, candidate: &Candidate) -> Result<Digest, Failure> {
    match candidate {
        Candidate::Generated(_) => check(backend, &Trial::standard(Data::Integers, problem), 1.0),
        Candidate::Vendor(_) => check(backend, &Trial::standard(Data::Random, problem), VENDOR_SLACK),
    }
}

fn check_random(backend: &mut dyn Backend, problem: &Problem, terms: &Terms) -> Result<(), Failure> {
    let trial = Trial::standard(Data::Random, problem);
    let first = check(backend, &trial, 1.0)?;
    if !terms.allow_unrepeatable && check(backend, &trial, 1.0)? != first {
        return Err(FailureKind::Unrepeatable.because("two runs on the same inputs gave different bits"));
    }
    Ok(())
}

/// The calls that fill a span, as a power of two so that a back end can reuse what it prepared for a count.
fn calls_for(span_us: f64, call_us: f64) -> usize {
    ((0.75 * span_us / call_us.max(0.002)) as usize).max(1).next_power_of_two()
}
