//! A PyTorch program's time from each call of a model to the next, and what two such runs say about each other.

use std::collections::BTreeMap;

use kernsmith_core::Timing;
use serde::Deserialize;

/// What `kernsmith_torch/optimize/survey.py` reports.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Timeline {
    intervals: Vec<Interval>,
    /// The steps of its optimizer, else its calls of `generate`, else those of its busiest model.
    pub steps: usize,
    /// Whether it takes gradients.
    pub trains: bool,
    /// The calls after which it was stopped, unless it ran to its end.
    pub stopped_after: Option<usize>,
    /// Whether the budget stopped it before it had shown enough.
    pub is_cut_short: bool,
    /// The most memory that PyTorch held on a GPU.
    pub peak_bytes: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
struct Interval {
    /// Stands for the module, and the form and the sizes of its inputs.
    call: String,
    seconds: f64,
    /// False while anything was being set up.
    is_steady: bool,
}

/// A step of the plain program and of the changed one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub plain_s: f64,
    pub changed_s: f64,
    /// What the changed program spent on setting up, beyond what the plain one did.
    pub startup_s: f64,
}

impl Timeline {
    pub fn has_steps(&self) -> bool {
        self.intervals.iter().filter(|interval| interval.is_steady).count() >= 2
    }

    pub fn calls(&self) -> usize {
        self.intervals.len() + 1
    }

    /// The steady time of each kind of call. A first call with new sizes is slow, so it counts only if it is alone.
    fn medians(&self) -> BTreeMap<&str, f64> {
        let mut samples: BTreeMap<&str, Vec<Option<f64>>> = BTreeMap::new();
        for interval in &self.intervals {
            samples.entry(&interval.call).or_default().push(interval.is_steady.then_some(interval.seconds));
        }
        let median = |all: &[Option<f64>]| Timing::from_samples(&all.iter().flatten().copied().collect::<Vec<_>>());
        let steady = |all: &[Option<f64>]| Some(median(&all[1..]).or_else(|| median(all))?.time_us);
        samples.iter().filter_map(|(&call, all)| Some((call, steady(all)?))).collect()
    }

    /// The time of all calls, each taken at its kind's steady time.
    fn steady_s(&self, medians: &BTreeMap<&str, f64>) -> f64 {
        let known: Vec<_> = self.intervals.iter().filter_map(|interval| medians.get(&*interval.call)).collect();
        known.iter().copied().sum::<f64>() * self.calls() as f64 / known.len() as f64
    }

    fn setup_s(&self) -> f64 {
        let medians = self.medians();
        let extra = |interval: &Interval| interval.seconds - medians.get(&*interval.call).unwrap_or(&0.0);
        self.intervals.iter().filter(|interval| !interval.is_steady).map(extra).sum()
    }

    /// One step, when nothing is being set up.
    pub fn step_s(&self) -> f64 {
        self.steady_s(&self.medians()) / self.steps.max(1) as f64
    }

    /// Compares call by call where both runs made the same calls, as they do unless the program shuffles unseeded.
    pub fn compare(&self, changed: &Self) -> Comparison {
        let (mut ours, mut theirs) = (changed.medians(), self.medians());
        let kinds = theirs.len();
        ours.retain(|call, _| theirs.contains_key(call));
        theirs.retain(|call, _| ours.contains_key(call));
        let plain_s = self.step_s();
        let changed_s = if 2 * theirs.len() >= kinds.max(1) {
            plain_s * self.steady_s(&ours) / self.steady_s(&theirs)
        } else {
            changed.step_s()
        };
        Comparison { plain_s, changed_s, startup_s: (changed.setup_s() - self.setup_s()).max(0.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(steps: usize, calls: &[(&str, f64, bool)]) -> Timeline {
        let interval = |&(call, seconds, is_steady): &(&str, _, _)| Interval { call: call.into(), seconds, is_steady };
        Timeline { intervals: calls.iter().map(interval).collect(), steps, ..Timeline::default() }
    }

    #[test]
    fn setting_up_is_counted_apart_from_the_steps() {
        let plain = timeline(5, &[("a", 3.0, false), ("a", 2.0, true), ("a", 2.0, true), ("a", 2.0, true)]);
        let changed = timeline(5, &[("a", 10.0, false), ("a", 4.0, false), ("a", 1.0, true), ("a", 1.0, true)]);
        assert_eq!(plain.compare(&changed), Comparison { plain_s: 2.0, changed_s: 1.0, startup_s: 11.0 });
    }

    #[test]
    fn a_kind_of_call_that_one_run_never_made_steadily_does_not_count_as_a_gain() {
        let plain = timeline(4, &[("short", 1.0, true), ("long", 9.0, true), ("short", 1.0, true)]);
        let changed = timeline(4, &[("short", 1.0, true), ("long", 20.0, false), ("short", 1.0, true)]);
        let Comparison { plain_s, changed_s, .. } = plain.compare(&changed);
        assert_eq!(plain_s, changed_s);
    }
}
