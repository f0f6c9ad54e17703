//! Verifying and racing stored winners again, as after an upgrade or a merge.

use std::iter;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Device, Problem};
use kernsmith_tune::session::{Assignment, Finding, Session, Testbed};
use kernsmith_tune::store::{Store, VendorResult, Winner};
use serde::Serialize;

use super::libraries::{add_earlier, check_vendor_names, vendors};
use super::{Event, Observer, Origin, ResultRow, SESSION_PROBLEMS, Target, TuningError, allowance, backends};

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
        let warn = |count: usize, why: &str| {
            let noun = if count == 1 { "winner" } else { "winners" };
            if count > 0 {
                observer.warn(&format!("left {count} {noun} for {} unchecked: {why}", key.model));
            }
        };
        let mut winners = store.winners(&key)?.winners;
        winners.retain(|(problem, _)| is_wanted(&key, problem));
        let jobs = winners.extract_if(.., |(problem, _)| problem.is_users_own()).count();
        warn(jobs, "a job needs its file, with which `kernsmith bench` checks it");
        if winners.is_empty() {
            continue;
        }
        let Some(device) = device_like(&key, target) else {
            warn(winners.len(), "no such device is here");
            continue;
        };
        let mut testbed = Testbed::new(target.launch(), device, Vec::new());
        if target.vendors.is_empty() {
            // A race without the program's own library would erase the verdict by which `run` serves that program.
            let absent = add_earlier(&mut testbed, winners.iter().map(|(_, winner)| winner));
            for library in absent.into_iter().cloned().collect::<Vec<_>>() {
                let is_same = |raced: &VendorResult| (&raced.path, &raced.build) == (&library.path, &library.build);
                let count = winners.extract_if(.., |(_, winner)| winner.vendors.iter().any(is_same)).count();
                let (name, build) = (&library.name, &library.build);
                let why = format!("the last race was against {name}, which is not found ({build})");
                warn(count, &format!("{why}; --vendor names the rivals"));
            }
        } else {
            testbed.vendors = vendors(key.kind, &target.vendors, iter::empty(), observer);
        }
        for some in winners.chunks(SESSION_PROBLEMS) {
            checked.extend(check_on(testbed.clone(), store, some, observer)?);
        }
    }
    store.publish()?;
    Ok(checked)
}

/// A device of this machine that shares results with the key.
fn device_like(key: &DeviceKey, target: &Target) -> Option<Device> {
    let devices = (backends::of(key.kind).devices)(allowance(key.threads)).ok()?;
    let is_allowed = |device: &Device| target.devices.is_empty() || target.devices.contains(&device.id);
    devices.into_iter().find(|device| DeviceKey::of(device) == *key && is_allowed(device))
}

fn check_on(
    testbed: Testbed,
    store: &Store,
    winners: &[(Problem, Winner)],
    observer: &Observer,
) -> Result<Vec<Checked>, TuningError> {
    let (device, key, problems) = (testbed.device.clone(), DeviceKey::of(&testbed.device), winners.len());
    (observer.on_event)(Event::Started { device: &device, vendors: &testbed.vendors, problems, budget: None });
    let assignments = winners
        .iter()
        .map(|(problem, _)| Assignment::new(problem.clone(), backends::space(problem, &device)))
        .collect();
    let findings = Session::new(testbed, store, observer)?.check(assignments)?;

    let judge = |((problem, before), finding): (&(Problem, Winner), Finding)| {
        let verdict = match &finding.result {
            Ok(_) if finding.reused => Verdict::Unchecked,
            Ok(after) if before.beats_vendors() && !after.beats_vendors() => Verdict::Retired,
            Ok(after) if after.config == before.config => Verdict::Kept,
            Ok(_) => Verdict::Replaced,
            Err(_) if store.winner(&key, problem)?.is_some() => Verdict::Unchecked,
            Err(_) => Verdict::Retired,
        };
        let result = ResultRow::new(&problem.clone().into(), Some(&device), &finding, Origin::Tuned);
        Ok(Checked { verdict, previous_us: before.timing.time_us, result })
    };
    winners.iter().zip(findings).map(judge).collect()
}
