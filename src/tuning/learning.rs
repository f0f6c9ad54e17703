//! What `tune` and `bench` take from the predictor, and what `tune` gives back to it.

use kernsmith_core::plan::DevicePlan;
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Device, DeviceKind};
use kernsmith_tune::learn::{Adviser, representatives};
use kernsmith_tune::session::{Assignment, Finding, Options, Rig, Session, Shortfall};
use kernsmith_tune::store::Store;

use super::{Event, Observer, TuningError, backends};

/// The share of the budget that is kept for training the predictor and verifying its configurations, which on a GPU
/// must also be compiled.
fn training_share(device: &Device) -> f64 {
    if device.id.kind() == DeviceKind::Cpu { 0.06 } else { 0.12 }
}

/// Tunes from warm starts, then trains the predictor on what was found. Of a very large workload, the problems that
/// lie next to tuned ones are left to that predictor.
pub(super) fn tune(
    rig: Rig,
    store: &Store,
    assignments: Vec<Assignment>,
    options: &Options,
    observer: &Observer,
) -> Result<Vec<Finding>, TuningError> {
    let is_tuned = representatives(&assignments.iter().map(|it| (it.problem.clone(), it.calls)).collect::<Vec<_>>());
    let mut tuned: Vec<_> =
        assignments.into_iter().zip(&is_tuned).filter_map(|(it, kept)| kept.then_some(it)).collect();
    if tuned.len() < is_tuned.len() {
        let (left, all) = (is_tuned.len() - tuned.len(), is_tuned.len());
        let warning = format!("{left} of {all} problems are so near to others that they are predicted, not tuned");
        (observer.on_event)(Event::Warning(&warning));
    }
    let problems: Vec<_> = tuned.iter().map(|assignment| assignment.problem.clone()).collect();

    let device = rig.device.clone();
    let mut session = Session::new(rig, store, observer)?;
    session.warm_start(&mut tuned)?;
    let searching = Options { budget: options.budget.mul_f64(1.0 - training_share(&device)), ..options.clone() };
    let findings = session.tune(tuned, &searching)?;
    let is_news = |finding: &Finding| finding.result.is_ok() && !finding.reused;
    let news: Vec<_> =
        problems.into_iter().zip(&findings).filter_map(|(it, found)| is_news(found).then_some(it)).collect();
    if !news.is_empty() {
        session.train(&news, &|problem| backends::space(problem, &device), options.budget)?;
    }

    let mut findings = findings.into_iter();
    let untuned = Finding { result: Err(Shortfall::Predicted), reused: false, floor_us: None, failures: Vec::new() };
    Ok(is_tuned.iter().map(|kept| kept.then(|| findings.next()).flatten().unwrap_or_else(|| untuned.clone())).collect())
}

/// The predictor that a plan serves on a device: none, unless it was verified under this driver and compiler.
pub(super) fn adviser(section: Option<&DevicePlan>, device: &Device) -> Adviser {
    let predictor = section.and_then(|section| Predictor::from_bytes(&section.predictor).ok());
    Adviser::new(predictor.filter(|predictor| predictor.software == device.software).unwrap_or_default())
}
