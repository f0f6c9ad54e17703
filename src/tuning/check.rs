//! Verifying and racing stored winners again, as after an upgrade or a merge.

use std::iter;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Device, Problem};
use kernsmith_tune::session::{Assignment, Finding, Rig, Session};
use kernsmith_tune::store::{Store, Winner};
use serde::Serialize;

use super::placement::{check_vendor_names, vendors};
use super::{Event, Observer, Origin, ResultRow, Target, TuningError, backends};

/// What became of a stored winner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It stands.
    Kept,
    /// Another stored configuration took its place.
    Replaced,
    /// It is served no more, because it fails or because the vendor has caught up.
    Retired,
    /// It could not be checked, and was left as it was.
    Unchecked,
}

/// One winner's check.
#[derive(Clone, Debug, Serialize)]
pub struct Checked {
    /// What became of it.
    pub verdict: Verdict,
    /// Its time before.
    pub previous_us: f64,
    /// The new race.
    #[serde(flatten)]
    pub result: ResultRow,
}

/// Checks the winners that `is_wanted` picks, on the devices of this machine, and publishes the plan file.
pub fn check(
    store: &Store,
    target: &Target,
    is_wanted: &dyn Fn(&DeviceKey, &Problem) -> bool,
    observer: &Observer,
) -> Result<Vec<Checked>, TuningError> {
    let kinds = backends::ALL.iter().map(|exports| exports.kind);
    check_vendor_names(&target.vendors, kinds)?;
    store.check_integrity()?;
    store.prepare_for_writing()?;
    let mut checked = Vec::new();
    for key in store.devices()? {
        let mut winners = store.winners(&key)?.winners;
        winners.retain(|(problem, _)| !matches!(problem, Problem::Job(_)) && is_wanted(&key, problem));
        match device_like(&key, target) {
            _ if winners.is_empty() => {}
            Some(device) => checked.extend(check_on(device, store, winners, target, observer)?),
            None => {
                let warning =
                    format!("{} winners for {} are left unchecked: no such device is here", winners.len(), key.model);
                (observer.on_event)(Event::Warning(&warning));
            }
        }
    }
    store.publish()?;
    Ok(checked)
}

/// A device of this machine that shares results with the key.
fn device_like(key: &DeviceKey, target: &Target) -> Option<Device> {
    let devices = (backends::of(key.kind).devices)(Some(key.threads).filter(|&threads| threads > 0)).ok()?;
    let is_allowed = |device: &Device| target.devices.is_empty() || target.devices.contains(&device.id);
    devices.into_iter().find(|device| DeviceKey::of(device) == *key && is_allowed(device))
}

fn check_on(
    device: Device,
    store: &Store,
    winners: Vec<(Problem, Winner)>,
    target: &Target,
    observer: &Observer,
) -> Result<Vec<Checked>, TuningError> {
    let (id, key) = (device.id, DeviceKey::of(&device));
    let vendors = vendors(key.kind, &target.vendors, iter::empty(), observer);
    (observer.on_event)(Event::Started { device: &device, vendors: &vendors, problems: winners.len(), budget: None });
    let assignments = winners
        .iter()
        .map(|(problem, _)| Assignment::new(problem.clone(), backends::space(problem, &device)))
        .collect();
    let findings = Session::new(Rig::new(target.launch(), device, vendors), store, observer)?.check(assignments)?;

    let judge = |((problem, before), finding): ((Problem, Winner), Finding)| {
        let verdict = match &finding.result {
            Ok(after) if before.beats_vendors() && !after.beats_vendors() => Verdict::Retired,
            Ok(after) if after.config == before.config => Verdict::Kept,
            Ok(_) => Verdict::Replaced,
            Err(_) if store.winner(&key, &problem)?.is_some() => Verdict::Unchecked,
            Err(_) => Verdict::Retired,
        };
        let result = ResultRow::new(&problem.into(), Some(id), &finding, Origin::Tuned);
        Ok(Checked { verdict, previous_us: before.timing.time_us, result })
    };
    winners.into_iter().zip(findings).map(judge).collect()
}
