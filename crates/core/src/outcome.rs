//! What came of trying a candidate.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// A candidate's time, or why it has none.
pub type Outcome = Result<Timing, Failure>;

/// A summary of several samples of one call's time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The median.
    pub time_us: f64,
    /// The interquartile range over the median.
    pub spread: f64,
    /// How many samples there were.
    pub samples: u32,
}

impl Timing {
    /// Summarises samples; `None` if there are none.
    pub fn from_samples(samples_us: &[f64]) -> Option<Self> {
        let mut sorted = samples_us.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        let quantile = |share: f64| {
            let position = share * last as f64;
            let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
            below + (above - below) * position.fract()
        };
        let time_us = quantile(0.5);
        let spread = if time_us > 0.0 { (quantile(0.75) - quantile(0.25)) / time_us } else { 0.0 };
        Some(Self { time_us, spread, samples: sorted.len() as u32 })
    }

    /// Whether this is faster than `other` by more than the noise of the two medians, and by at least 1%.
    pub fn beats(&self, other: &Self) -> bool {
        // The standard error of a median is about its interquartile range over the root of the count.
        let error = |timing: &Self| timing.spread / f64::from(timing.samples.max(1)).sqrt();
        let margin = (2.0 * error(self).hypot(error(other))).max(0.01);
        self.time_us * (1.0 + margin) < other.time_us
    }
}

/// Why a candidate has no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    /// The device or library cannot do this problem or configuration.
    Unsupported,
    /// It did not compile or load.
    Build,
    /// An output element is wrong or was never written.
    Wrong,
    /// It wrote outside its output or scratch.
    Overrun,
    /// Its bits differ from run to run.
    Unrepeatable,
    /// It took under half the floor, which no right answer can.
    TooFast,
    /// It ended its process or poisoned its device context. The worker must be restarted.
    Crash,
    /// It outlasted its deadline.
    Hang,
    /// The problem needs more memory than the device has.
    TooBig,
    /// Memory was short, the device busy or the machine suspended. Retry, and learn nothing from it.
    Surroundings,
}

impl FailureKind {
    /// The name in the store and in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// A failure of this kind.
    pub fn because(self, detail: impl ToString) -> Failure {
        Failure { kind: self, detail: detail.to_string() }
    }
}

/// A failure, with its log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{kind}: {detail}")]
pub struct Failure {
    /// What kind it is.
    pub kind: FailureKind,
    /// What was seen: a compiler's log, the first wrong element, a signal.
    pub detail: String,
}
