//! The plan file: all that serving needs, readable without SQLite, a compiler or a home folder.

mod file;
mod location;
mod records;
mod volumes;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use file::{FORMAT_VERSION, PlanError, PlanFile, Section};
pub use location::{Location, PLAN_VARIABLE, STORE_VARIABLE};
pub use volumes::Volumes;

use crate::{Config, Deflated, Device, DeviceKind, Limits, Problem};

/// The winners of one store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// One section per kind of device.
    pub devices: Vec<DevicePlan>,
    /// Compiled GPU kernels by [key](crate::Binary::key). Many entries share one.
    pub binaries: BTreeMap<String, Deflated>,
    /// Changes to PyTorch programs, the latest first. Format 1, which is this type in postcard, has none.
    #[serde(skip)]
    pub changes: Vec<Change>,
}

/// What `optimize` stored for one target in a PyTorch program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// What it is stored under.
    pub key: String,
    /// Its verdicts, and what applying them takes, as JSON.
    pub record: String,
    /// Its compiled code.
    pub code: Deflated,
}

impl Plan {
    /// The section for this device, at its thread allowance.
    pub fn device(&self, device: &Device) -> Option<&DevicePlan> {
        let key = DeviceKey::of(device);
        self.devices.iter().find(|section| section.key == key)
    }
}

/// What devices must have in common to share results.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceKey {
    /// The back end.
    pub kind: DeviceKind,
    /// The chip.
    pub model: String,
    /// The threads allowed on a CPU; 0 on other devices.
    pub threads: usize,
}

impl DeviceKey {
    /// The key of a device.
    pub fn of(device: &Device) -> Self {
        Self { kind: device.id.kind(), model: device.model.clone(), threads: device.threads }
    }
}

/// The winners on one kind of device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DevicePlan {
    /// The kind of device.
    pub key: DeviceKey,
    /// Its measured ceilings.
    pub limits: Limits,
    /// The winners, by canonical problem.
    pub entries: BTreeMap<Problem, Entry>,
    /// The model for problems with no entry, as [`crate::predict`] encodes it; empty if none was trained.
    #[serde(with = "serde_bytes")]
    pub predictor: Vec<u8>,
}

/// One problem's verified winner.
///
/// It is data. Before running it, check that `family_version` is this build's and that `config` is legal for the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Our fastest kernel.
    pub config: Config,
    /// The version of its family when it was verified.
    pub family_version: u32,
    /// The [driver and compiler](Device::software) under which it was verified and raced.
    pub software: String,
    /// Its time in the race.
    pub time_us: f64,
    /// The vendor libraries that it raced.
    pub rivals: Vec<Rival>,
    /// The scratch memory of one call.
    pub scratch_bytes: usize,
    /// The keys of its kernels in [`Plan::binaries`].
    pub binaries: Vec<String>,
}

impl Entry {
    /// What a race leaves out of a call on the CPU, and so the least lead for which it is served.
    pub const OVERHEAD_US: f64 = 0.08;
    /// The same for a small product whose arguments are recognised when they come again. Serving one costs a Xeon
    /// nearly this much.
    pub const DIRECT_OVERHEAD_US: f64 = 0.05;

    /// How the race against the library of this name went, if it took part.
    pub fn rival(&self, vendor: &str) -> Option<&Rival> {
        self.rivals.iter().find(|rival| rival.name.eq_ignore_ascii_case(vendor))
    }
}

/// A vendor library's showing in a race.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival {
    /// Such as `OpenBLAS` or `cuBLAS`.
    pub name: String,
    /// Its version, as it reports it.
    pub version: String,
    /// Its time with its best algorithm or thread count.
    pub time_us: f64,
    /// Its time when called in its default way, as most programs call it.
    pub default_us: f64,
    /// The verdict: whether our kernel beat its best time by more than the noise.
    pub beaten: bool,
}
