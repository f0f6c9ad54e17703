//! The answer first: where the time goes, and whether tuning would help.

use foldhash::HashMap;
use serde::Serialize;

use super::totals::{share, time_of};
use crate::{Family, Profile, RowKind, Totals, Tuning};

/// A possible gain below this share of the time is not worth a tuning run.
const WORTHWHILE_SHARE: f64 = 0.05;
/// A device that idles for more than this share of the time is waiting for the host.
const HOST_BOUND_IDLE_SHARE: f64 = 0.5;

/// How a trace's devices spent the time from their first row to their last, summed over devices and ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Activity {
    /// The GPUs, or the ranks of a trace that used none.
    pub devices: u64,
    /// The time in which at least one row ran.
    pub busy_ns: u64,
    /// The rest.
    pub idle_ns: u64,
}

/// Whether to tune.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// There is time to win.
    Worthwhile,
    /// There is, but the device mostly waits for the host, so the step may not shorten.
    HostBound,
    /// The products take little time, or are near their floor.
    LittleToGain,
    /// The file has no product that the tuner takes.
    NothingToTune,
    /// The products, if there are any, have no shapes.
    ShapesMissing,
    /// There are products, but no times or peaks to judge them by.
    GainUnknown,
}

impl Verdict {
    /// The verdict as a sentence.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Worthwhile => "Tuning is worth trying: run `kernsmith tune` on this file.",
            Self::HostBound => {
                "Tuning can cut the GPU's time, but the GPU idled for most of this trace, waiting on the host or on \
                 the profiler. The step will shorten only once it does not, as with a larger batch or CUDA graphs."
            }
            Self::LittleToGain => "Tuning will not help much: the matrix products have under 5% of the time to give.",
            Self::NothingToTune => "Tuning will not help: there is no matrix product that the tuner takes.",
            Self::ShapesMissing => "Whether tuning would help is unknown: the matrix products have no shapes.",
            Self::GainUnknown => "The gain is unknown until it is measured: run `kernsmith tune` on this file.",
        }
    }
}

/// The summary of a profile. Times are over the whole file; divide by `tuning.steps` for one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The sums, with the share whose shapes are known.
    pub totals: Totals,
    /// Busy and idle time, if the rows have start times.
    pub activity: Option<Activity>,
    /// The candidates for tuning, best first, and what is left over.
    pub tuning: Tuning,
    /// The time won if every candidate reached its floor.
    pub max_gain_ns: Option<f64>,
    /// That, as a share of the rows' time.
    pub max_gain_share: Option<f64>,
    /// Whether to tune.
    pub verdict: Verdict,
}

impl Profile {
    /// Where the time goes, and what tuning could win back.
    pub fn summary(&self) -> Summary {
        let (totals, activity, tuning) = (self.totals(), self.activity(), self.tuning());
        let max_gain_ns = tuning.candidates.iter().filter_map(|candidate| candidate.gain_ns).reduce(|a, b| a + b);
        let max_gain_share = max_gain_ns.zip(totals.time_ns).map(|(gain, time)| share(gain, time as f64));
        let tunable_share: f64 = tuning.candidates.iter().map(|candidate| candidate.share).sum();
        let on_gpu = self.rows.iter().any(|row| row.kind == RowKind::Kernel);
        let host_bound = on_gpu && activity.is_some_and(|activity| activity.idle_share() > HOST_BOUND_IDLE_SHARE);
        let verdict = if max_gain_share.unwrap_or(tunable_share) >= WORTHWHILE_SHARE {
            match max_gain_share {
                _ if host_bound => Verdict::HostBound,
                Some(_) => Verdict::Worthwhile,
                None => Verdict::GainUnknown,
            }
        } else if totals.matmul_flops.is_none() || self.products_lack_shapes() {
            Verdict::ShapesMissing
        } else if tuning.candidates.is_empty() {
            Verdict::NothingToTune
        } else if self.graph.is_some() {
            Verdict::GainUnknown
        } else {
            Verdict::LittleToGain
        };
        Summary { totals, activity, tuning, max_gain_ns, max_gain_share, verdict }
    }

    /// Whether enough time to matter goes to products whose sizes or types are unknown.
    fn products_lack_shapes(&self) -> bool {
        let mut blind = self.rows.iter().filter(|row| row.family == Family::MatMul && row.cost.bytes.is_none());
        match self.graph {
            Some(_) => blind.next().is_some(),
            None => share(time_of(blind) as f64, time_of(&self.rows) as f64) >= WORTHWHILE_SHARE,
        }
    }

    fn activity(&self) -> Option<Activity> {
        let mut devices: HashMap<_, Vec<(i64, i64)>> = HashMap::default();
        for row in &self.rows {
            let start = row.start_ns?;
            let end = start.saturating_add_unsigned(row.span_ns?);
            devices.entry((row.rank, row.device)).or_default().push((start, end));
        }
        let mut activity = Activity { devices: devices.len() as u64, ..Activity::default() };
        for mut spans in devices.into_values() {
            spans.sort_unstable();
            let mut reached = spans[0].0;
            for (start, end) in spans {
                let resumed = start.max(reached);
                activity.idle_ns = activity.idle_ns.saturating_add(resumed.abs_diff(reached));
                reached = end.max(resumed);
                activity.busy_ns = activity.busy_ns.saturating_add(reached.abs_diff(resumed));
            }
        }
        (activity.devices > 0).then_some(activity)
    }
}

impl Activity {
    /// The idle time as a share of all.
    pub fn idle_share(&self) -> f64 {
        share(self.idle_ns as f64, self.busy_ns as f64 + self.idle_ns as f64)
    }
}
