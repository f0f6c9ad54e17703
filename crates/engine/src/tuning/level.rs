//! `tune --level`: teaching the predictor a device, with no workload.

use kernsmith_core::Device;
use kernsmith_tune::learn::{CLOSING_SHARE, Levels, Suite};
use kernsmith_tune::session::{LevelSummary, Session, Testbed};
use kernsmith_tune::worker::Stopwatch;
use serde::Serialize;

use super::libraries::{check_vendor_names, vendors};
use super::placement::{Group, join, on_each};
use super::{DeviceSummary, Effort, Event, Observer, Shard, Target, TuningError, backends, stored};

/// With no budget, a suite that takes this many times its estimate is left for another run to finish.
const PATIENCE: u32 = 3;

/// What a level did on one device.
#[derive(Clone, Debug, Serialize)]
pub struct LevelResult {
    /// The device.
    pub device: DeviceSummary,
    /// What it was expected to take from an empty store.
    pub estimate_s: f64,
    /// What it took.
    pub elapsed_s: f64,
    /// Whether it was cancelled.
    pub interrupted: bool,
    /// How far it got, and how good the predictor is.
    #[serde(flatten)]
    pub summary: LevelSummary,
}

/// The target's devices, the equal ones together, with the suite that they share or its one part.
pub fn teams(levels: Levels, shard: Option<Shard>, target: &Target) -> Result<Vec<(Vec<Device>, Suite)>, TuningError> {
    let mut groups = Vec::new();
    for id in target.devices_or(None) {
        join(&mut groups, backends::device(id, target.threads)?);
    }
    check_vendor_names(&target.vendors, groups.iter().map(|group| group.devices[0].id.kind()))?;
    let team = |Group { devices, .. }| {
        let mut suite = levels.suite(&devices[0]);
        shard.inspect(|shard| shard.thin_out(&mut suite));
        (devices, suite)
    };
    Ok(groups.into_iter().map(team).collect())
}

/// Works through a suite, then publishes the plan file with the predictor. Equal devices each take a part of it at the
/// same time, and then the first closes the whole.
pub fn tune_level(
    devices: &[Device],
    suite: &Suite,
    target: &Target,
    effort: &Effort,
    observer: &Observer,
) -> Result<LevelResult, TuningError> {
    let (watch, count) = (Stopwatch::start(), devices.len());
    let (mut summary, mut effort) = (LevelSummary::default(), effort.clone());
    if count > 1 {
        let share = |share: f64| effort.budget.map(|budget| budget.mul_f64(share));
        let apart = Effort { budget: share(1.0 - CLOSING_SHARE), ..effort.clone() };
        let parts = on_each(devices, |index, device| {
            let mut part = suite.clone();
            Shard { number: index + 1, count }.thin_out(&mut part);
            tune_on(device, &part, target, &apart, observer)
        })?;
        for part in parts {
            summary.problems += part.problems;
            summary.finished += part.finished;
            summary.failed += part.failed;
            summary.evaluations += part.evaluations;
        }
        let left = effort.budget.map(|budget| watch.left_of(budget)).max(share(CLOSING_SHARE));
        (effort.budget, effort.retune) = (left, false);
    }
    if count == 1 || !observer.is_cancelled() {
        let whole = tune_on(&devices[0], suite, target, &effort, observer)?;
        summary = LevelSummary { evaluations: summary.evaluations + whole.evaluations, ..whole };
    }
    Ok(LevelResult {
        device: (&devices[0]).into(),
        estimate_s: suite.estimate.as_secs_f64() / count as f64,
        elapsed_s: watch.elapsed().as_secs_f64(),
        interrupted: observer.is_cancelled(),
        summary,
    })
}

fn tune_on(
    device: &Device,
    suite: &Suite,
    target: &Target,
    effort: &Effort,
    observer: &Observer,
) -> Result<LevelSummary, TuningError> {
    let store = stored::open_for_tuning(target)?;
    let vendors = vendors(device.id.kind(), &target.vendors, std::iter::empty(), observer);
    (observer.on_event)(Event::Started { device, vendors: &vendors, problems: suite.cases.len(), budget: None });
    let session = Session::new(Testbed::new(target.launch(), device.clone(), vendors), &store, observer)?;
    let mut session = session.with_budget(effort.budget.unwrap_or(PATIENCE * suite.estimate), effort);
    let summary = session.tune_level(suite, &|problem| backends::space(problem, device));
    let published = store.publish();
    Ok(summary.map(|summary| published.map(|()| summary))??)
}
