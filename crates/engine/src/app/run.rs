//! One run of the app.

use std::num::NonZero;
use std::path::Path;

use kernsmith_core::DeviceId;
use kernsmith_core::plan::DeviceKey;
use kernsmith_report::server::{self, Order, Progress, RunKind};
use kernsmith_report::{Demand, Tuned};
use kernsmith_tune::learn::{Level, Levels};

use crate::input::Row;
use crate::report::archive::{Archive, hardware, plain_results};
use crate::tuning::{self, Effort, Event, Observer, Stage, Target, TuningError};
use crate::words::{counted, time};

pub fn run(order: &Order, base: &Target, store: &Path, progress: &Progress) -> Result<Vec<Tuned>, TuningError> {
    let Order { kind, settings, problems } = order;
    let device = settings.device.parse::<DeviceId>().map_err(|error| TuningError::Usage(error.to_string()))?;
    let target = Target {
        devices: vec![device],
        threads: settings.threads.map(NonZero::get).filter(|_| device == DeviceId::Cpu),
        vendors: settings.vendor.clone().map_or_else(|| base.vendors.clone(), |vendor| vec![vendor]),
        ..base.clone()
    };
    let budget = settings.budget;
    let effort = Effort { budget, retune: settings.retune, ..Effort::default() };
    let observer = Observer { on_event: &|event| relay(event, *kind, progress), cancel: progress.cancel.clone() };

    let problems = match problems {
        Some(problems) => problems.clone(),
        None => {
            let (devices, suite) = tuning::teams(Levels(settings.levels.map(level)), None, &target)?.swap_remove(0);
            let problems: Vec<_> = suite.cases.iter().map(|it| Demand::listed(it.problem.clone(), None, 1.0)).collect();
            if *kind == RunKind::Tune {
                progress.expect(budget.map_or(suite.estimate, |budget| budget.min(suite.estimate)));
                let result = tuning::tune_level(&devices, &suite, &target, &effort, &observer)?;
                let (finished, all) = (result.summary.finished, counted(result.summary.problems, "problem"));
                progress.log(format!("{finished} of {all} finished. Other shapes are predicted from them."));
                progress.complete(finished + result.summary.failed, result.summary.problems);
                let mut results = Archive::open(Some(store))?.results_of(&problems, Some(device))?;
                results.retain(|result| result.hardware == hardware(&DeviceKey::of(&devices[0])));
                return Ok(results);
            }
            problems
        }
    };
    let rows: Vec<_> = problems.into_iter().map(|it| Row { calls: it.calls, ..it.problem.into() }).collect();
    let results = match kind {
        RunKind::Tune => tuning::tune(&rows, &target, &effort, &observer)?,
        RunKind::Bench => tuning::bench(&rows, &target, &observer)?,
    };
    if *kind == RunKind::Tune && results.results.iter().all(|row| row.reused) {
        progress.log("These results were already stored. A larger budget searches on.".to_owned());
    }
    let unreached =
        results.results.iter().filter(|row| ["out_of_budget", "interrupted"].contains(&row.status.as_str()));
    progress.complete(results.results.len() - unreached.count(), results.results.len());
    Ok(plain_results(&results))
}

fn level(level: server::Level) -> Option<Level> {
    match level {
        server::Level::Off => None,
        server::Level::Simple => Some(Level::Simple),
        server::Level::Intermediate => Some(Level::Intermediate),
        server::Level::Full => Some(Level::Full),
    }
}

fn relay(event: Event<'_>, kind: RunKind, progress: &Progress) {
    match event {
        Event::Started { device, vendors, problems, budget } => {
            budget.into_iter().for_each(|budget| progress.expect(budget));
            let names: Vec<_> = vendors.iter().map(|vendor| vendor.name.as_str()).collect();
            let rivals = if names.is_empty() { "our untuned default".to_owned() } else { names.join(", ") };
            let (model, problems) = (hardware(&DeviceKey::of(device)), counted(problems, "problem"));
            progress.log(format!("{} ({model}): {problems}, against {rivals}", device.id));
        }
        Event::Working { problem, stage: Stage::Survey { done, total } } => {
            progress.reach(done, total);
            progress.log(format!("{} of {total}: {problem}", done + 1));
        }
        Event::Working { stage: Stage::Search | Stage::CrossValidation { .. } | Stage::EdgeChecks { .. }, .. } => {}
        Event::Measured { .. } if kind == RunKind::Bench => {}
        Event::Measured { measurement, .. } if measurement.vendor.is_some() || measurement.raced => {}
        Event::Measured { problem, measurement } => {
            let time_us = measurement.outcome.as_ref().ok().map(|timing| timing.time_us);
            match (progress.candidate(&problem.to_string(), time_us), &measurement.outcome) {
                (true, Ok(timing)) => progress.log(format!("{problem}: best so far {}", time(timing.time_us))),
                (_, Err(failure)) => progress.log(format!("{problem}: a candidate failed ({})", failure.kind.name())),
                (false, Ok(_)) => {}
            }
        }
        Event::Raced { problem, winner } => {
            let mut line = format!("{problem}: verified, ours {}", time(winner.timing.time_us));
            if let Some((vendor, times)) = winner.best_vendor() {
                progress.vendor(&problem.to_string(), times.timing.time_us);
                line += &format!(", {} {}", vendor.name, time(times.timing.time_us));
            }
            progress.log(line);
        }
        Event::Note(text) => progress.log(text.to_owned()),
        Event::Warning(text) => progress.log(format!("warning: {text}")),
    }
}
