//! What `optimize` found, in the words that the terminal and the page share.

use super::{Optimized, Unit};
use crate::words::{self, counted};

/// A smaller difference between two starts is noise.
const NOTICEABLE_S: f64 = 0.1;

impl Optimized {
    /// The verdict first, then its costs and where the time goes.
    pub fn sentences(&self) -> Vec<String> {
        let time = |seconds: Option<f64>| seconds.map_or("-".to_owned(), |seconds| words::time(seconds * 1e6));
        let mut sentences = Vec::new();
        let unit = if self.unit == Unit::Step { "A step" } else { "The program" };
        let is_changed = self.changes.iter().any(|change| change.kept);
        match (self.plain_s, self.speedup) {
            (Some(_), Some(speedup)) if is_changed => {
                let (plain, now) = (time(self.plain_s), time(self.optimized_s));
                sentences.push(format!("{unit} takes {now} in place of {plain}: {speedup:.2}x as fast."));
            }
            _ if is_changed => {
                sentences.push("The budget had no room to time the whole program, so its gain is not known.".to_owned())
            }
            (Some(_), _) => sentences.push(format!("Nothing helped. {unit} takes {}.", time(self.plain_s))),
            (None, _) => sentences.push("Nothing helped.".to_owned()),
        }
        if let Some(steps) = self.steps_to_repay.filter(|_| self.startup_s >= Some(NOTICEABLE_S)) {
            let steps = counted(steps as usize, "step");
            sentences.push(format!("Starting takes {} longer, which is repaid after {steps}.", time(self.startup_s)));
        }
        if let Some((plain, now)) = self.plain_peak_bytes.zip(self.optimized_peak_bytes).filter(|_| is_changed) {
            let [plain, now] = [plain, now].map(|bytes| bytes as f64 / f64::from(1 << 30));
            sentences.push(format!("Its GPU memory peaks at {now:.1} GiB in place of {plain:.1} GiB."));
        }
        let total: f64 = self.remaining.iter().map(|part| part.seconds).sum();
        let shares = self.remaining.iter().map(|part| (100.0 * part.seconds / total, &part.what));
        let shares: Vec<_> =
            shares.filter(|(share, _)| *share >= 0.5).map(|(share, what)| format!("{share:.0}% {what}")).collect();
        if !shares.is_empty() {
            sentences.push(format!("The time goes to: {}.", shares.join("; ")));
        }
        sentences
    }
}
