//! The devices and vendor libraries of this machine. These structs are the JSON of `devices`.

use kernsmith_core::{Device, Vendor};
use serde::Serialize;

use crate::tuning::{DeviceSummary, TuningError, backends, check_vendor_names};

/// What each back end found.
#[derive(Default, Serialize)]
pub struct Machine {
    /// In the order of the back ends.
    pub devices: Vec<Found>,
    /// The back ends that have none.
    pub absent: Vec<Absent>,
}

/// One device.
#[derive(Serialize)]
pub struct Found {
    /// What it is.
    #[serde(flatten)]
    pub device: DeviceSummary,
    /// The memory that operands can use.
    pub memory_bytes: u64,
    /// Whether commands use it when none is named.
    pub default: bool,
    /// The libraries that it races.
    pub vendors: Vec<Vendor>,
}

/// A back end without a device.
#[derive(Serialize)]
pub struct Absent {
    /// Its name.
    pub backend: &'static str,
    /// Why.
    pub reason: String,
}

impl Machine {
    /// Each device has those of the named vendor libraries that suit it, or else all that are found.
    pub fn find(named: &[String]) -> Result<Self, TuningError> {
        check_vendor_names(named, backends::ALL.iter().map(|exports| exports.kind))?;
        let default = backends::device(None, None).ok().map(|device| device.id);
        let mut machine = Self::default();
        for exports in &backends::ALL {
            let found = (exports.devices)(None);
            let Some(devices) = found.as_ref().ok().filter(|devices| !devices.is_empty()) else {
                let reason = found.err().unwrap_or_else(|| "no device was found".to_owned());
                machine.absent.push(Absent { backend: exports.name, reason });
                continue;
            };
            let vendors: Vec<_> = named.iter().filter_map(|name| backends::vendor(exports.kind, name)).collect();
            let vendors = if vendors.is_empty() { (exports.vendors)() } else { vendors };
            machine.devices.extend(devices.iter().map(|device: &Device| Found {
                device: device.into(),
                memory_bytes: device.memory_bytes,
                default: Some(device.id) == default,
                vendors: vendors.clone(),
            }));
        }
        Ok(machine)
    }
}
