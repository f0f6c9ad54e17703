//! One run of the app.

use std::num::NonZero;

use kernsmith_core::DeviceId;
use kernsmith_core::plan::DeviceKey;
use kernsmith_report::{Demand, Tuned};
use kernsmith_tune::learn::{Level, Levels};
use serde::Deserialize;

use super::App;
use super::progress::Progress;
use super::settings::{self, Settings};
use crate::input::Row;
use crate::report::archive::{Archive, hardware, plain_results};
use crate::tuning::{self, Effort, Observer, Target, TuningError};
use crate::words::counted;

/// What a run does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunKind {
    /// Searches and stores.
    Tune,
    /// Times what would be served.
    Bench,
}

/// A run to do.
pub struct Order {
    pub kind: RunKind,
    pub device: DeviceId,
    /// Its vendor is among the device's.
    pub settings: Settings,
    /// The problems, or `None` for those of the settings' levels.
    pub problems: Option<Vec<Demand>>,
}

impl Order {
    /// Tunes or times, until the work is done or [`Progress::cancel`] is set.
    pub fn run(self, App { target: base, store, .. }: &App, progress: &Progress) -> Result<Vec<Tuned>, TuningError> {
        let Self { kind, device, settings, problems } = self;
        let target = Target {
            devices: vec![device],
            threads: settings.threads.map(NonZero::get).filter(|_| device == DeviceId::Cpu),
            vendors: settings.vendor.map_or_else(|| base.vendors.clone(), |vendor| vec![vendor]),
            ..base.clone()
        };
        let budget = settings.budget;
        let effort = Effort { budget, retune: settings.retune, ..Effort::default() };
        let observer = Observer { on_event: &|event| progress.hear(event, kind), cancel: progress.cancel.clone() };

        let problems = match problems {
            Some(problems) => problems,
            None => {
                let (devices, suite) = tuning::teams(Levels(settings.levels.map(level)), None, &target)?.swap_remove(0);
                let problems: Vec<_> =
                    suite.cases.iter().map(|it| Demand::listed(it.problem.clone(), None, 1.0)).collect();
                if kind == RunKind::Tune {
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
        if kind == RunKind::Tune && results.results.iter().all(|row| row.reused) {
            progress.log("These results were already stored. A larger budget searches on.".to_owned());
        }
        let unreached =
            results.results.iter().filter(|row| ["out_of_budget", "interrupted"].contains(&row.status.as_str()));
        progress.complete(results.results.len() - unreached.count(), results.results.len());
        Ok(plain_results(&results))
    }
}

fn level(level: settings::Level) -> Option<Level> {
    match level {
        settings::Level::Off => None,
        settings::Level::Simple => Some(Level::Simple),
        settings::Level::Intermediate => Some(Level::Intermediate),
        settings::Level::Full => Some(Level::Full),
    }
}
