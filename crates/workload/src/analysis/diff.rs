//! What changed between two profiles.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use crate::{By, Group, Profile, Text, Totals};

/// One profile's part of a change, for one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Side {
    /// The calls.
    pub calls: f64,
    /// Their time.
    pub time_ns: Option<f64>,
    /// Their FLOPs.
    pub flops: Option<f64>,
    /// Their bytes.
    pub bytes: Option<f64>,
}

/// One op and shape, before and after.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The op, or whatever else the rows were grouped by.
    pub name: Text,
    /// The shape, if the rows were grouped by it and it is known.
    pub params: Option<String>,
    /// In the first profile; `None` if it is new.
    pub before: Option<Side>,
    /// In the second; `None` if it is gone.
    pub after: Option<Side>,
    /// The change of time, if both profiles have times.
    pub delta_time_ns: Option<f64>,
    /// The change of FLOPs, if they are known.
    pub delta_flops: Option<f64>,
}

/// The differences between two profiles. Rows are for one step, so that traces of different lengths compare.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diff {
    /// What differs, the largest change first.
    pub rows: Vec<Change>,
    /// The groups that are the same in both.
    pub unchanged: u64,
    /// The sums over the first profile.
    pub before: Totals,
    /// The sums over the second.
    pub after: Totals,
    /// The steps of each.
    pub steps: [u64; 2],
    /// Whether rows were matched by op alone, because one profile has no shapes.
    pub shapes_ignored: bool,
}

impl Diff {
    /// Compares two profiles group by group.
    pub fn between(before: &Profile, after: &Profile, by: By) -> Self {
        let totals = [before, after].map(Profile::totals);
        let has_shapes = totals.each_ref().map(|totals| totals.flops.or(totals.bytes).is_some());
        let shapes_ignored = by == By::Shape && has_shapes[0] != has_shapes[1];
        let by = if shapes_ignored { By::Op } else { by };
        let mut pairs: HashMap<_, [Option<Side>; 2]> = HashMap::default();
        for (side, profile) in [before, after].into_iter().enumerate() {
            for group in profile.groups(by) {
                pairs.entry(key(&group, by)).or_default()[side] = Some(Side::of(&group, profile.steps));
            }
        }
        let timed = totals.iter().all(|totals| totals.time_ns.is_some());
        let groups = pairs.len();
        let mut rows: Vec<Change> = (pairs.into_iter())
            .filter(|(_, [before, after])| before != after)
            .map(|((name, params), [before, after])| {
                let delta = |figure: fn(Side) -> Option<f64>| {
                    Some(after.map_or(Some(0.0), figure)? - before.map_or(Some(0.0), figure)?)
                };
                let delta_time_ns = delta(|side| side.time_ns).filter(|_| timed);
                Change { name, params, before, after, delta_time_ns, delta_flops: delta(|side| side.flops) }
            })
            .collect();
        rows.sort_by_cached_key(|change| {
            let size = change.delta_time_ns.or(change.delta_flops).unwrap_or(0.0).abs() as u64;
            (Reverse(size), change.name.clone(), change.params.clone())
        });
        let (unchanged, steps) = ((groups - rows.len()) as u64, [before.steps, after.steps]);
        let [before, after] = totals;
        Self { rows, unchanged, before, after, steps, shapes_ignored }
    }
}

fn key(group: &Group<'_>, by: By) -> (Text, Option<String>) {
    let row = group.first;
    let name = match by {
        By::Op | By::Shape => row.op_or_name().clone(),
        By::Kernel => row.name.clone(),
        By::Layer => row.layer.join(":").into(),
        By::Family => row.family.name().into(),
        By::Rank => row.rank.map(|rank| rank.to_string()).unwrap_or_default().into(),
    };
    (name, row.params().filter(|_| by == By::Shape).map(str::to_owned))
}

impl Side {
    fn of(group: &Group<'_>, steps: u64) -> Self {
        let each_step = |amount: u64| amount as f64 / steps as f64;
        Self {
            calls: each_step(group.calls),
            time_ns: group.time_ns.map(each_step),
            flops: group.cost.flops.map(each_step),
            bytes: group.cost.bytes.map(each_step),
        }
    }
}
