//! The answer first: where the time goes, and whether tuning would help.

use serde::Serialize;

use super::advice::Adviser;
use super::totals::{share, time_of};
use crate::{Activity, Advice, Family, Part, Profile, Rank, Row, RowKind, Step, Totals, Tuning};

/// A possible gain below this share of the time is not worth a tuning run.
pub(super) const WORTHWHILE_SHARE: f64 = 0.05;
/// A device that idles for more than this share of the time is waiting for the host.
const HOST_BOUND_IDLE_SHARE: f64 = 0.5;

/// Whether to tune.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// There is time to win.
    Worthwhile,
    /// There is, but the device mostly waits for the host, so the step may not shorten.
    HostBound,
    /// The candidates take little time, or are near their floor.
    LittleToGain,
    /// The file has no product or convolution that the tuner takes.
    NothingToTune,
    /// The products or convolutions, if there are any, have no shapes.
    ShapesMissing,
    /// There are candidates, but no times or peaks to judge them by.
    GainUnknown,
}

/// The summary of a profile. Times are over the whole file, unless they are said to be of one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The sums, with the share whose shapes are known.
    pub totals: Totals,
    /// Busy and idle time, if the rows have start times.
    pub activity: Option<Activity>,
    /// The mean step of one device, unless a filter has left out some of its rows.
    pub step: Option<Step>,
    /// What that step is made of, the largest part first.
    pub parts: Vec<Part>,
    /// Each rank, if there are several.
    pub ranks: Vec<Rank>,
    /// The one with the most time outside collectives.
    pub slowest_rank: Option<u32>,
    /// The candidates for tuning, best first, and what is left over.
    pub tuning: Tuning,
    /// The time won if every candidate reached its floor.
    pub max_gain_ns: Option<f64>,
    /// That, as a share of the rows' time.
    pub max_gain_share: Option<f64>,
    /// Whether to tune.
    pub verdict: Verdict,
    /// The main cause and the next step.
    pub advice: Advice,
}

impl Profile {
    /// Where the time goes, and what tuning could win back.
    pub fn summary(&self) -> Summary {
        let (totals, by_rank, tuning) = (self.totals(), self.activity_by_rank(), self.tuning());
        let activity = by_rank.values().copied().reduce(Activity::plus);
        let steps_of_each = self.steps as f64 / by_rank.len() as f64;
        let step = activity.filter(|_| !self.is_partial).map(|activity| activity.step(steps_of_each));
        let rank = |(rank, activity): (&Option<u32>, &Activity)| {
            let step = activity.step(steps_of_each);
            Some(Rank { rank: (*rank)?, step, own_ns: step.length_ns - step.collectives_ns })
        };
        let ranks: Vec<_> = by_rank.iter().filter(|_| by_rank.len() > 1 && step.is_some()).filter_map(rank).collect();
        let slowest_rank = ranks.iter().max_by(|a, b| a.own_ns.total_cmp(&b.own_ns)).map(|slowest| slowest.rank);
        let max_gain_ns = tuning.candidates.iter().filter_map(|candidate| candidate.gain_ns).reduce(|a, b| a + b);
        let max_gain_share = max_gain_ns.zip(totals.time_ns).map(|(gain, time)| share(gain, time as f64));
        let tunable_share: f64 = tuning.candidates.iter().map(|candidate| candidate.share).sum();
        let on_gpu = self.rows.iter().any(|row| row.kind == RowKind::Kernel);
        let host_bound = on_gpu && step.is_some_and(|step| step.idle_ns > HOST_BOUND_IDLE_SHARE * step.length_ns);
        let verdict = if max_gain_share.unwrap_or(tunable_share) >= WORTHWHILE_SHARE {
            match max_gain_share {
                _ if host_bound => Verdict::HostBound,
                Some(_) => Verdict::Worthwhile,
                None => Verdict::GainUnknown,
            }
        } else if !self.has_shapes
            || self.lacks_shapes(Family::MatMul)
            || self.lacks_shapes(Family::Conv)
            || (self.unseen_products > 0 && tuning.candidates.is_empty())
        {
            Verdict::ShapesMissing
        } else if tuning.candidates.is_empty() {
            Verdict::NothingToTune
        } else if self.graph.is_some() {
            Verdict::GainUnknown
        } else {
            Verdict::LittleToGain
        };
        let (parts, advice) = (self.parts(step), Advice::default());
        let summary = Summary {
            totals,
            activity,
            step,
            parts,
            ranks,
            slowest_rank,
            tuning,
            max_gain_ns,
            max_gain_share,
            verdict,
            advice,
        };
        Summary { advice: Adviser { profile: self, summary: &summary }.advise(), ..summary }
    }

    /// Whether enough time to matter goes to ops of a family whose sizes or types are unknown.
    pub(super) fn lacks_shapes(&self, family: Family) -> bool {
        let is_blind = |row: &Row| row.cost.bytes.is_none() || row.work.as_ref().is_some_and(|work| work.lacks_window);
        let mut blind = self.rows.iter().filter(|row| row.family == family && is_blind(row));
        match self.graph {
            Some(_) => blind.next().is_some(),
            None => share(time_of(blind) as f64, time_of(&self.rows) as f64) >= WORTHWHILE_SHARE,
        }
    }
}
