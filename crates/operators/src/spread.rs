//! Sampling the groups of a recorded grouped product, so that it is tuned for their spread.

use std::sync::{Mutex, PoisonError};

use kernsmith_aten::Tensor;
use kernsmith_core::Problem;
use kernsmith_core::problem::Grouped;
use kernsmith_core::problem::grouped::Spread;
use kernsmith_dropin::Mode;
use kernsmith_dropin::tally::Counter;

use crate::cuda;

/// These calls reach several layers. A sample makes the host wait for the GPU, so later ones are ever further apart.
const FIRST_CALLS: u64 = 8;

/// Follows the calls of one signature.
pub struct Sampler {
    grouped: Grouped,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    calls: u64,
    /// The next call to sample.
    due: u64,
    samples: Vec<Vec<i32>>,
    /// That of the problem with the spread of all samples so far.
    counter: Option<Counter>,
}

impl Sampler {
    /// `None` unless a grouped product is being recorded.
    pub fn new(problem: &Problem) -> Option<Self> {
        let Problem::Grouped(grouped) = *problem else { return None };
        (Mode::current() == Mode::Record).then(|| Self { grouped, seen: Mutex::default() })
    }

    /// The counter for a call with these ends, once some call could be sampled.
    pub fn counter(&self, ends: &Tensor, count: impl FnOnce(&Problem) -> Counter) -> Option<Counter> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.calls += 1;
        if seen.calls >= seen.due
            && let Some(sample) = cuda::read_unless_captured(ends)
        {
            // An odd gap does not keep meeting the same layer.
            seen.due = seen.calls + if seen.calls < FIRST_CALLS { 1 } else { (seen.calls / 2) | 1 };
            seen.samples.push(sample);
            let fitted = Spread::fitted(self.grouped.rows(), &seen.samples);
            seen.counter = fitted.map(|spread| count(&Problem::Grouped(Grouped { spread, ..self.grouped })));
        }
        seen.counter
    }
}
