//! Rows summed by op, kernel, layer, shape or family.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use strum::EnumString;

use super::totals::share;
use crate::profile::add_known;
use crate::{Bound, Cost, Peaks, Profile, Row};

/// What the rows of a group have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = unknown_key)]
pub enum By {
    /// The op; for rows that no op launched, the kernel's name.
    Op,
    /// The kernel's short name.
    Kernel,
    /// The whole path of modules.
    Layer,
    /// The op and its params.
    Shape,
    /// The op's family.
    Family,
    /// The rank.
    Rank,
}

fn unknown_key(_: &str) -> String {
    "expected op, kernel, layer, shape, family or rank".to_owned()
}

/// The sums over some rows.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// The first of them, which has what they have in common.
    pub first: &'a Row,
    /// That row's position in the profile.
    pub index: usize,
    /// How many they are.
    pub rows: u64,
    /// The calls of ops that they belong to.
    pub calls: u64,
    /// Their time; `None` in a model.
    pub time_ns: Option<u64>,
    /// Their cost, as far as it is known.
    pub cost: Cost,
    /// The time of those whose cost is known, which is what rates are taken over.
    pub known_time_ns: u64,
    /// The sum of their floors, where they have one.
    pub floor_ns: Option<f64>,
    /// The sum of their times above the floor.
    pub above_ns: Option<f64>,
    /// The floors set by arithmetic less those set by memory.
    compute_lead_ns: f64,
}

impl<'a> Group<'a> {
    /// One row alone.
    pub fn of(index: usize, row: &'a Row, peaks: Option<&Peaks>) -> Self {
        let floor = peaks.and_then(|peaks| peaks.floor(row));
        let lead = floor.map(|floor| if floor.bound == Some(Bound::Compute) { floor.time_ns } else { -floor.time_ns });
        Self {
            first: row,
            index,
            rows: 1,
            calls: 1,
            time_ns: row.time_ns,
            cost: row.cost,
            known_time_ns: row.work.as_ref().and(row.time_ns).unwrap_or(0),
            floor_ns: floor.map(|floor| floor.time_ns),
            // Data that stays in a cache can beat the floor.
            above_ns: floor.zip(row.time_ns).map(|(floor, time)| (time as f64 - floor.time_ns).max(0.0)),
            compute_lead_ns: lead.unwrap_or(0.0),
        }
    }

    fn add(&mut self, other: &Self, new_call: bool) {
        let sum = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(|a, b| a + b);
        self.rows += other.rows;
        self.calls += u64::from(new_call);
        self.time_ns = add_known(self.time_ns, other.time_ns);
        self.cost = self.cost.plus(other.cost);
        self.known_time_ns = self.known_time_ns.saturating_add(other.known_time_ns);
        self.floor_ns = sum(self.floor_ns, other.floor_ns);
        self.above_ns = sum(self.above_ns, other.above_ns);
        self.compute_lead_ns += other.compute_lead_ns;
    }

    /// The resource that sets most of the floor.
    pub fn bound(&self) -> Option<Bound> {
        let bound = if self.compute_lead_ns > 0.0 { Bound::Compute } else { Bound::Memory };
        (self.floor_ns? > 0.0).then_some(bound)
    }

    /// The rate of arithmetic reached.
    pub fn flops_per_second(&self) -> Option<f64> {
        self.rate(self.cost.flops?)
    }

    /// The bandwidth reached.
    pub fn bytes_per_second(&self) -> Option<f64> {
        self.rate(self.cost.bytes?)
    }

    fn rate(&self, amount: u64) -> Option<f64> {
        (self.known_time_ns > 0).then(|| 1e9 * amount as f64 / self.known_time_ns as f64)
    }

    /// What shares are shares of: time, or in a model FLOPs.
    pub(crate) fn weight(&self) -> u64 {
        self.time_ns.or(self.cost.flops).unwrap_or(0)
    }

    /// Its share of a profile's [`Profile::weight`].
    pub(crate) fn share_of(&self, whole: u64) -> f64 {
        share(self.weight() as f64, whole as f64)
    }
}

impl Profile {
    /// The rows summed, the most time (in a model, FLOPs) first.
    pub fn groups(&self, by: By) -> Vec<Group<'_>> {
        match by {
            By::Op => self.grouped(|row| Some(row.op_or_name())),
            By::Kernel => self.grouped(|row| Some(&row.name)),
            By::Layer => self.grouped(|row| Some(&row.layer)),
            By::Shape => self.grouped(|row| Some((row.op_or_name(), row.params()))),
            By::Family => self.grouped(|row| Some(row.family)),
            By::Rank => self.grouped(|row| Some(row.rank)),
        }
    }

    /// Sums the rows that have a key, by that key.
    pub fn grouped<'a, K: Hash + Eq>(&'a self, key: impl Fn(&'a Row) -> Option<K>) -> Vec<Group<'a>> {
        let mut groups: Vec<Group<'a>> = Vec::new();
        let mut positions = HashMap::default();
        let mut calls = HashSet::default();
        for (index, row) in self.rows.iter().enumerate() {
            let Some(key) = key(row) else { continue };
            let position = *positions.entry(key).or_insert(groups.len());
            let new_call = calls.insert((position, row.call));
            let alone = Group::of(index, row, self.peaks.as_ref());
            match groups.get_mut(position) {
                Some(group) => group.add(&alone, new_call),
                None => groups.push(alone),
            }
        }
        groups.sort_by_key(|group| Reverse(group.weight()));
        groups
    }

    /// All time, or in a model all FLOPs.
    pub(crate) fn weight(&self) -> u64 {
        self.rows.iter().filter_map(|row| row.time_ns.or(row.cost.flops)).fold(0, u64::saturating_add)
    }
}
