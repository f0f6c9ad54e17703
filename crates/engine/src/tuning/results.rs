//! Results as users see them. These structs are the JSON of `tune` and `bench`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Config, Device, DeviceId, Limits, Problem};
use kernsmith_dispatch::Origin;
use kernsmith_tune::session::{Finding, Shortfall};
use kernsmith_tune::store::{VendorResult, Winner};
use serde::{Deserialize, Serialize};

use crate::input::Row;

/// What a run found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Results {
    /// The devices used.
    pub devices: Vec<DeviceSummary>,
    /// One per input row and kind of device, in input order.
    pub results: Vec<ResultRow>,
    /// How long the run took.
    pub elapsed_s: f64,
    /// Whether it was cancelled.
    pub interrupted: bool,
}

/// A device of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceSummary {
    /// Its name on this machine.
    pub id: DeviceId,
    /// Its chip.
    pub model: String,
    /// The threads allowed on a CPU.
    pub threads: Option<usize>,
    /// The driver and compiler.
    pub software: String,
}

impl DeviceSummary {
    /// What its results are stored under.
    pub fn key(&self) -> DeviceKey {
        DeviceKey { kind: self.id.kind(), model: self.model.clone(), threads: self.threads.unwrap_or(0) }
    }
}

impl From<&Device> for DeviceSummary {
    fn from(device: &Device) -> Self {
        let threads = allowance(device.threads);
        Self { id: device.id, model: device.model.clone(), threads, software: device.software.clone() }
    }
}

/// A device's threads, which are 0 where they are no part of a result's key.
pub fn allowance(threads: usize) -> Option<usize> {
    Some(threads).filter(|&threads| threads > 0)
}

/// Whose kernel a program gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Served {
    /// Ours.
    Generated,
    /// The vendor's, since ours did not win beyond the noise in a steady race.
    Vendor,
}

/// A vendor library's times.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VendorTime {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its file, which tells it from another library of its name.
    pub path: Option<PathBuf>,
    /// Whether our kernel beat it by more than the noise, in a steady race.
    pub beaten: bool,
    /// Its best algorithm or thread count.
    pub config: Config,
    /// The time of that.
    pub time_us: f64,
    /// The spread of that time.
    pub spread: f64,
    /// The time of its default way.
    pub default_us: f64,
}

impl VendorTime {
    fn of(winner: &Winner, vendor: &VendorResult) -> Option<Self> {
        let times = vendor.times.as_ref()?;
        Some(Self {
            name: vendor.name.clone(),
            version: vendor.version.clone(),
            path: vendor.path.clone(),
            beaten: winner.beats(times),
            config: times.config.clone(),
            time_us: times.timing.time_us,
            spread: times.timing.spread,
            default_us: times.default_us,
        })
    }
}

/// One input row's result. What was not measured is `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultRow {
    /// The problem, as the input has it.
    pub problem: Problem,
    /// The row's class.
    pub class: Option<String>,
    /// The row's calls.
    pub calls: f64,
    /// The device, if it is on this machine.
    pub device: Option<DeviceId>,
    /// The threads allowed on a CPU, which can differ between the rows of a call log.
    pub threads: Option<usize>,
    /// `ok`, `out_of_budget`, `interrupted`, `predicted` (left to the predictor), or the kind of failure.
    pub status: String,
    /// Why the status is not `ok`.
    pub detail: Option<String>,
    /// Our kernel, for the canonical form of the problem.
    pub config: Option<Config>,
    /// Where it comes from.
    pub origin: Option<Origin>,
    /// Our kernel's time, whoever is served.
    pub time_us: Option<f64>,
    /// The interquartile range of its samples over their median.
    pub spread: Option<f64>,
    /// How many samples there were.
    pub samples: Option<u32>,
    /// Its rate.
    pub gflops: Option<f64>,
    /// The least time that the device could take.
    pub floor_us: Option<f64>,
    /// The fastest vendor.
    pub vendor: Option<VendorTime>,
    /// Every vendor that raced.
    pub vendors: Vec<VendorTime>,
    /// The time of our untuned default, if it raced.
    pub untuned_us: Option<f64>,
    /// The fastest vendor's time over ours; with no vendor, the untuned default's over ours.
    pub speedup: Option<f64>,
    /// The verdict.
    pub served: Option<Served>,
    /// Whether ours led on a busy machine, and waits for a steady race.
    pub unconfirmed: bool,
    /// Whether `vendor` is the library that took the row's calls, if the input names that.
    pub own_library: Option<bool>,
    /// How many configurations the search has tried.
    pub evaluations: usize,
    /// How many of our candidates failed in this run, by kind.
    pub failures: BTreeMap<String, usize>,
    /// Whether the times are from an earlier run.
    pub reused: bool,
    /// What only a job has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<super::job::JobReport>,
}

impl ResultRow {
    /// A row's result, from what a session found.
    pub fn new(row: &Row, device: Option<&Device>, finding: &Finding, origin: Origin) -> Self {
        let (status, detail) = match &finding.result {
            Ok(_) => ("ok", None),
            Err(Shortfall::Failed(failure)) => (failure.kind.name(), Some(failure.detail.clone())),
            Err(Shortfall::OutOfBudget(why)) => ("out_of_budget", Some(why.clone())),
            Err(Shortfall::Interrupted) => ("interrupted", None),
            Err(Shortfall::Predicted) => ("predicted", None),
        };
        let mut failures = BTreeMap::new();
        finding.failures.iter().for_each(|(_, failure)| *failures.entry(failure.kind.to_string()).or_default() += 1);
        let winner = finding.result.as_ref().ok();
        let timing = winner.map(|winner| winner.timing);
        let vendor = winner.and_then(|winner| VendorTime::of(winner, winner.best_vendor()?.0));
        let untuned_us = winner.and_then(|winner| winner.untuned_us);
        let has_flops = !row.problem.is_users_own();
        let baseline_us = vendor.as_ref().map(|vendor| vendor.time_us).or(untuned_us);
        Self {
            problem: row.problem.clone(),
            class: row.class.clone(),
            calls: row.calls,
            device: device.map(|device| device.id),
            threads: device.and_then(|device| allowance(device.threads)),
            status: status.to_owned(),
            detail,
            config: winner.map(|winner| winner.config.clone()),
            origin: winner.map(|_| origin),
            time_us: timing.map(|timing| timing.time_us),
            spread: timing.map(|timing| timing.spread),
            samples: timing.map(|timing| timing.samples),
            gflops: timing.filter(|_| has_flops).map(|timing| row.problem.flops() / timing.time_us / 1e3),
            floor_us: finding.floor_us,
            vendor,
            vendors: winner
                .iter()
                .flat_map(|winner| winner.vendors.iter().filter_map(|it| VendorTime::of(winner, it)))
                .collect(),
            untuned_us,
            speedup: baseline_us.zip(timing).map(|(baseline_us, timing)| baseline_us / timing.time_us),
            served: winner.map(|winner| if winner.beats_vendors() { Served::Generated } else { Served::Vendor }),
            unconfirmed: winner.is_some_and(Winner::is_unconfirmed),
            own_library: None,
            evaluations: winner.map_or(finding.failures.len(), |winner| winner.evaluations),
            failures,
            reused: finding.reused,
            job: None,
        }
    }

    /// The result of a stored winner.
    pub fn stored(key: &DeviceKey, problem: Problem, winner: Winner, limits: Option<&Limits>) -> Self {
        let floor_us = limits.and_then(|limits| limits.floor_us(&problem));
        let finding = Finding { result: Ok(winner), reused: true, floor_us, failures: Vec::new() };
        Self { threads: allowance(key.threads), ..Self::new(&problem.into(), None, &finding, Origin::Tuned) }
    }

    /// Whether it has a time.
    pub fn is_ok(&self) -> bool {
        self.time_us.is_some()
    }

    /// What all the row's calls take with the vendor, and what they take with whichever kernel is used. A library that
    /// the row's program does not use says nothing about either.
    pub fn vendor_and_served_us(&self) -> Option<(f64, f64)> {
        let vendor_us = self.vendor.as_ref().filter(|_| self.own_library != Some(false))?.time_us;
        let served_us = if self.served? == Served::Generated { self.time_us? } else { vendor_us };
        Some((self.calls * vendor_us, self.calls * served_us))
    }
}
