//! The result of each problem's last race.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Binary, Config, Deflated, Problem, Timing, Vendor};
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::{Store, StoreError, ensure_problem, execute, key_of, now, problem_id, query_all, query_one, to_json};

/// Samples that spread more than this were disturbed.
pub const STEADY_SPREAD: f64 = 0.25;
const CLEAR_LEAD: f64 = 1.5;

/// Our fastest kernel for a problem, verified after its race. Its JSON is part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Winner {
    /// The configuration.
    pub config: Config,
    /// The version of its family.
    pub family_version: u32,
    /// The driver and compiler.
    pub software: String,
    /// When it raced, by [`now`].
    pub raced_at: i64,
    /// Its time in the race.
    pub timing: Timing,
    /// The time of our untuned default, which races when no vendor does.
    pub untuned_us: Option<f64>,
    /// Each vendor library that was asked to race.
    pub vendors: Vec<VendorResult>,
    /// Whether other processes kept the race's threads waiting for cores, which hurts some libraries far more than
    /// others.
    #[serde(default)]
    pub contended: bool,
    /// Whether its bits were checked to repeat.
    pub repeatable: bool,
    /// The scratch memory of one call.
    pub scratch_bytes: usize,
    /// The keys of its compiled kernels.
    pub binaries: Vec<String>,
    /// How many configurations the search tried.
    pub evaluations: usize,
    /// The budget, in seconds, of the run that finished its search; `None` while that is unfinished.
    pub finished_budget_s: Option<f64>,
    /// That budget over the run's number of problems. The first release did not store it.
    #[serde(default)]
    pub finished_share_s: Option<f64>,
}

impl Winner {
    /// The fastest vendor in the race.
    pub fn best_vendor(&self) -> Option<(&VendorResult, &RivalTimes)> {
        let raced = self.vendors.iter().filter_map(|vendor| Some((vendor, vendor.times.as_ref()?)));
        raced.min_by(|(_, a), (_, b)| a.timing.time_us.total_cmp(&b.timing.time_us))
    }

    /// Whether its search is finished, and had at least the budget and the evaluations that a user now names for so
    /// many problems. A few problems more or less make no difference.
    pub fn is_finished(&self, budget: Option<Duration>, problems: usize, evaluations: Option<usize>) -> bool {
        let budget_s = budget.unwrap_or_default().as_secs_f64();
        self.finished_budget_s.is_some_and(|finished_s| finished_s >= budget_s)
            && self.finished_share_s.is_none_or(|share_s| 2.0 * share_s > budget_s / problems as f64)
            && evaluations.is_none_or(|wanted| self.evaluations >= wanted)
    }

    /// The verdict: whether our kernel beat a vendor by more than the noise, in a steady race.
    pub fn beats(&self, times: &RivalTimes) -> bool {
        self.timing.beats(&times.timing) && self.is_steady_beside(times)
    }

    /// Whether it [beat](Winner::beats) every vendor.
    pub fn beats_vendors(&self) -> bool {
        self.rival_times().all(|times| self.beats(times))
    }

    /// Whether it led some vendor, but on a machine too busy for that to count.
    pub fn is_unconfirmed(&self) -> bool {
        self.rival_times().any(|times| self.timing.beats(&times.timing) && !self.is_steady_beside(times))
    }

    /// Whether its race against every vendor was undisturbed.
    pub fn is_steady(&self) -> bool {
        self.rival_times().all(|times| self.is_steady_beside(times))
    }

    /// The times of the vendors that finished.
    pub fn rival_times(&self) -> impl Iterator<Item = &RivalTimes> {
        self.vendors.iter().flat_map(|vendor| &vendor.times)
    }

    fn is_steady_beside(&self, times: &RivalTimes) -> bool {
        // Noise that has not slowed the vendor cannot have made a clear lead.
        let is_vouched_for = times.is_as_recorded && CLEAR_LEAD * self.timing.time_us <= times.timing.time_us;
        !self.contended && (is_vouched_for || self.timing.spread.max(times.timing.spread) <= STEADY_SPREAD)
    }
}

/// A vendor library's part in a race.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VendorResult {
    /// Its name.
    pub name: String,
    /// Its version, as it reports it.
    pub version: String,
    /// Its file's name and size, by which an upgrade is noticed without loading it.
    pub build: String,
    /// Where it was, so that the same library can be raced again. Release 0.1 did not store it.
    #[serde(default)]
    pub path: Option<PathBuf>,
    /// Its times; `None` if it could not compute the problem.
    #[serde(rename = "showing")]
    pub times: Option<RivalTimes>,
}

impl VendorResult {
    /// A library that has no times yet.
    pub fn of(vendor: &Vendor, version: &str) -> Self {
        // JSON holds only text.
        let path = vendor.path.to_str().map(PathBuf::from);
        Self { name: vendor.name.clone(), version: version.to_owned(), build: build_of(vendor), path, times: None }
    }

    /// Whether this very build of a library raced. Its name does not say: a machine can have several OpenBLASes.
    pub fn is_build(&self, vendor: &Vendor) -> bool {
        self.name == vendor.name && self.build == build_of(vendor)
    }

    /// Whether a library is this build, or has taken its place in an upgrade.
    pub fn is_library(&self, vendor: &Vendor) -> bool {
        self.path.as_ref() == Some(&vendor.path) || self.is_build(vendor)
    }
}

/// Tells one build of a library from another without loading it, and alike on every machine that has it.
fn build_of(vendor: &Vendor) -> String {
    let file = vendor.path.canonicalize().unwrap_or_else(|_| vendor.path.clone());
    let bytes = fs::metadata(&file).map_or(0, |metadata| metadata.len());
    format!("{} of {bytes} bytes", file.file_name().unwrap_or_default().display())
}

/// A vendor library's times in a race.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RivalTimes {
    /// Its best algorithm or thread count.
    pub config: Config,
    /// The time of that.
    pub timing: Timing,
    /// The time of its default way.
    pub default_us: f64,
    /// Whether its best was no slower than its calls had been in the program.
    #[serde(default)]
    pub is_as_recorded: bool,
}

/// The winners on one kind of device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// By canonical problem.
    pub winners: Vec<(Problem, Winner)>,
    /// How many more are stored that this build cannot read.
    pub unreadable: usize,
}

impl Store {
    /// A problem's winner. One that cannot be read counts as none, so that tuning replaces it.
    pub fn winner(&self, device: &DeviceKey, problem: &Problem) -> Result<Option<Winner>, StoreError> {
        let text = self.read(|db| {
            query_one(db, "winner", [problem_id(db, device, problem)?], |row| row.get::<_, String>(0)).optional()
        })?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// All of a device's winners.
    pub fn winners(&self, device: &DeviceKey) -> Result<Listing, StoreError> {
        let rows: Vec<(String, String)> =
            self.read(|db| query_all(db, "winners", key_of(device), |row| row.try_into()))?;
        let parse = |(problem, winner): &(String, String)| problem.parse().ok().zip(serde_json::from_str(winner).ok());
        let winners: Vec<_> = rows.iter().filter_map(parse).collect();
        Ok(Listing { unreadable: rows.len() - winners.len(), winners })
    }

    /// Replaces a problem's winner, together with those of its binaries that may be new.
    pub fn save_winner(
        &self,
        device: &DeviceKey,
        problem: &Problem,
        winner: &Winner,
        binaries: &[Binary],
    ) -> Result<(), StoreError> {
        self.write(|db| {
            add_binaries(db, binaries)?;
            execute(db, "save_winner", (ensure_problem(db, device, problem)?, winner.raced_at, to_json(winner)))
                .map(drop)
        })
    }

    /// Stops serving a problem's winner. Its measurements stay.
    pub fn retire_winner(&self, device: &DeviceKey, problem: &Problem) -> Result<(), StoreError> {
        self.write(|db| execute(db, "retire_winner", (problem_id(db, device, problem)?, now())).map(drop))
    }

    /// A compiled kernel.
    pub fn binary(&self, key: &str) -> Result<Option<Deflated>, StoreError> {
        self.read(|db| query_one(db, "binary", [key], |row| row.get(0).map(Deflated)).optional())
    }
}

pub(super) fn add_binaries(db: &Connection, binaries: &[Binary]) -> rusqlite::Result<()> {
    binaries.iter().try_for_each(|binary| execute(db, "add_binary", (&binary.key, &binary.code.0)).map(drop))
}
