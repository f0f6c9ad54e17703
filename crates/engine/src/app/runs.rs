//! Starting, following and stopping runs: one at a time on each device.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use kernsmith_report::Demand;
use serde::Deserialize;
use serde_json::Value;

use super::progress::Progress;
use super::refusal::Refusal;
use super::run::{Order, RunKind};
use super::settings::{Level, Settings, Source};
use super::{App, DeviceQuery, cores, files, lock};
use crate::machine::Found;

/// Each device's latest run of each kind.
#[derive(Default)]
pub struct Runs {
    latest: HashMap<(String, RunKind), Arc<Progress>>,
    started: u64,
}

impl Runs {
    fn on(&self, device: &str) -> impl Iterator<Item = &Arc<Progress>> {
        self.latest.iter().filter(move |((id, _), _)| id == device).map(|(_, run)| run)
    }

    pub fn stop_all(&self) {
        self.latest.values().for_each(|run| run.cancel.store(true, Ordering::Relaxed));
    }
}

#[derive(Deserialize)]
pub struct Start {
    kind: RunKind,
    settings: Settings,
    file: Option<u64>,
}

pub async fn start(State(app): State<Arc<App>>, Json(request): Json<Start>) -> Result<StatusCode, Refusal> {
    let Start { kind, settings, file } = request;
    let found = app.machine.devices.iter().find(|found| found.device.id.to_string() == settings.device);
    let Found { device, vendors, .. } = found.ok_or_else(|| Refusal::bad_input("This machine has no such device."))?;
    // The command line also takes a vendor's path, and loads it. A request may only choose among those found.
    if settings.vendor.as_ref().is_some_and(|name| name != "none" && vendors.iter().all(|it| it.name != *name)) {
        return Err(Refusal::bad_input("This device has no such vendor library."));
    }
    if settings.threads.is_some_and(|threads| threads.get() > cores()) {
        return Err(Refusal::bad_input(format!("Choose at most {} threads, which are this machine's cores.", cores())));
    }
    let order = Order { kind, device: device.id, problems: problems(&app, &settings, file)?, settings };

    let mut runs = lock(&app.runs);
    if runs.on(&order.settings.device).any(|run| run.is_live()) {
        let message = format!("A run is using {}. Stop it, or wait until it has finished.", device.id);
        return Err(Refusal(StatusCode::CONFLICT, message));
    }
    runs.started += 1;
    let progress = Arc::new(Progress::new(runs.started));
    runs.latest.insert((device.id.to_string(), kind), progress.clone());
    let app = app.clone();
    tokio::task::spawn_blocking(move || {
        // A run that never ended would hold its device for ever.
        let results = catch_unwind(AssertUnwindSafe(|| order.run(&app, &progress).map_err(|error| error.to_string())));
        progress.finish(results.unwrap_or_else(|_| Err("The run crashed; the server's terminal says why.".to_owned())));
    });
    Ok(StatusCode::ACCEPTED)
}

fn problems(app: &App, settings: &Settings, file: Option<u64>) -> Result<Option<Vec<Demand>>, Refusal> {
    let document = match settings.source {
        Source::Levels if settings.levels == [Level::Off; 3] => {
            return Err(Refusal::bad_input("Choose a level for at least one of BLAS 1, 2 and 3."));
        }
        Source::Levels => return Ok(None),
        Source::Problems => Arc::new(files::typed(&settings.problems)?),
        Source::File => lock(&app.shelf).get(file)?,
    };
    let problems: Vec<_> = document.problems().cloned().collect();
    if problems.is_empty() {
        return Err(Refusal::bad_input(format!("{} has nothing that can be tuned.", document.name())));
    }
    Ok(Some(problems))
}

#[derive(Deserialize)]
pub struct Follow {
    device: String,
    kind: RunKind,
    /// The run that the page has seen, and how many lines of its log.
    #[serde(default)]
    run: u64,
    #[serde(default)]
    lines: usize,
    #[serde(default)]
    problem: String,
}

pub async fn follow(State(app): State<Arc<App>>, Query(query): Query<Follow>) -> Json<Option<Value>> {
    let run = lock(&app.runs).latest.get(&(query.device, query.kind)).cloned();
    Json(run.map(|run| run.snapshot(if run.id == query.run { query.lines } else { 0 }, &query.problem)))
}

pub async fn stop(State(app): State<Arc<App>>, Query(query): Query<DeviceQuery>) -> StatusCode {
    lock(&app.runs).on(&query.device).for_each(|run| run.cancel.store(true, Ordering::Relaxed));
    StatusCode::ACCEPTED
}
