//! The state of one run. It lives in the server, so that any page can join the run at any time.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use kernsmith_core::plan::DeviceKey;
use kernsmith_report::{Search, Tuned};
use serde::Serialize;
use serde_json::{Value, json};

use super::run::RunKind;
use super::wording::in_app_words;
use crate::report::archive::hardware;
use crate::tuning::{Event, Stage};
use crate::words::{counted, time};

#[derive(Debug)]
pub struct Progress {
    /// Set when the user stops the run.
    pub cancel: Arc<AtomicBool>,
    pub id: u64,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    log: Vec<Line>,
    logged: HashSet<String>,
    unfinished: Option<Unfinished>,
    budget: Option<Duration>,
    /// The share of the problems that have been reached.
    reached: f64,
    measurements: usize,
    /// In the order in which they were reached.
    searches: IndexMap<String, Watched>,
    current: Option<String>,
    end: Option<End>,
}

#[derive(Debug, Serialize)]
struct Unfinished {
    done: usize,
    total: usize,
}

#[derive(Debug, Serialize)]
struct Line {
    at_s: f64,
    text: String,
}

#[derive(Debug, Default, Serialize)]
struct Watched {
    problem: String,
    search: Search,
    vendor_us: Option<f64>,
}

#[derive(Debug)]
struct End {
    elapsed: Duration,
    was_stopped: bool,
    results: Result<Vec<Tuned>, String>,
}

impl State {
    /// Adds the time of one of our candidates, or `None` for a failure, and tells whether it is the best so far.
    fn record(&mut self, problem: String, time_us: Option<f64>) -> bool {
        self.measurements += 1;
        self.current = Some(problem.clone());
        self.watched(&problem).search.record(time_us)
    }

    fn watched(&mut self, problem: &str) -> &mut Watched {
        self.searches
            .entry(problem.to_owned())
            .or_insert_with(|| Watched { problem: problem.to_owned(), ..Watched::default() })
    }
}

impl Progress {
    pub fn new(id: u64) -> Self {
        Self { cancel: Arc::default(), id, started: Instant::now(), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        super::lock(&self.state)
    }

    /// Adds a line to the log, unless the log has it already.
    pub fn log(&self, text: String) {
        let (mut state, text) = (self.state(), in_app_words(&text));
        if state.logged.insert(text.clone()) {
            state.log.push(Line { at_s: self.started.elapsed().as_secs_f64(), text });
        }
    }

    /// Says how many of the problems need no more work, as the run ends.
    pub fn complete(&self, done: usize, total: usize) {
        self.state().unfinished = (done < total).then_some(Unfinished { done, total });
    }

    /// Says how long the whole run should take. Without this, the time left follows from the problems reached.
    pub fn expect(&self, budget: Duration) {
        self.state().budget = Some(budget);
    }

    pub fn hear(&self, event: Event<'_>, kind: RunKind) {
        match event {
            Event::Started { device, vendors, problems, budget } => {
                budget.into_iter().for_each(|budget| self.expect(budget));
                let names: Vec<_> = vendors.iter().map(|vendor| vendor.name.as_str()).collect();
                let rivals = if names.is_empty() { "our untuned default".to_owned() } else { names.join(", ") };
                let (model, problems) = (hardware(&DeviceKey::of(device)), counted(problems, "problem"));
                self.log(format!("{} ({model}): {problems}, against {rivals}", device.id));
            }
            Event::Working { problem, stage: Stage::Survey { done, total } } => {
                self.state().reached = done as f64 / total.max(1) as f64;
                self.log(format!("{} of {total}: {problem}", done + 1));
            }
            Event::Working {
                stage: Stage::Search | Stage::CrossValidation { .. } | Stage::EdgeChecks { .. }, ..
            } => {}
            Event::Measured { .. } if kind == RunKind::Bench => {}
            Event::Measured { measurement, .. } if measurement.vendor.is_some() || measurement.raced => {}
            Event::Measured { problem, measurement } => {
                let time_us = measurement.outcome.as_ref().ok().map(|timing| timing.time_us);
                let is_best = self.state().record(problem.to_string(), time_us);
                match (is_best, &measurement.outcome) {
                    (true, Ok(timing)) => self.log(format!("{problem}: best so far {}", time(timing.time_us))),
                    (_, Err(failure)) => self.log(format!("{problem}: a candidate failed ({})", failure.kind.name())),
                    (false, Ok(_)) => {}
                }
            }
            Event::Raced { problem, winner } => {
                let mut line = format!("{problem}: verified, ours {}", time(winner.timing.time_us));
                if let Some((vendor, times)) = winner.best_vendor() {
                    self.state().watched(&problem.to_string()).vendor_us = Some(times.timing.time_us);
                    line += &format!(", {} {}", vendor.name, time(times.timing.time_us));
                }
                self.log(line);
            }
            Event::Note(text) => self.log(text.to_owned()),
            Event::Warning(text) => self.log(format!("warning: {text}")),
        }
    }

    pub fn finish(&self, results: Result<Vec<Tuned>, String>) {
        let mut results = results.map_err(|error| in_app_words(&error));
        for tuned in results.iter_mut().flatten() {
            tuned.result["detail"] = json!(tuned.result["detail"].as_str().map(in_app_words));
        }
        let was_stopped = self.cancel.load(Ordering::Relaxed);
        self.state().end = Some(End { elapsed: self.started.elapsed(), was_stopped, results });
    }

    pub fn is_live(&self) -> bool {
        self.state().end.is_none()
    }

    /// The contract's `Run`, for a page that has some lines of the log and watches a problem.
    pub fn snapshot(&self, lines: usize, problem: &str) -> Value {
        let state = self.state();
        let elapsed_s = state.end.as_ref().map_or(self.started.elapsed(), |end| end.elapsed).as_secs_f64();
        let extrapolated_s = (state.reached > 0.0).then(|| elapsed_s / state.reached);
        let total_s = state.budget.map(|budget| budget.as_secs_f64()).or(extrapolated_s);
        let name = match &state.end {
            None if self.cancel.load(Ordering::Relaxed) => "stopping",
            None => "running",
            Some(End { results: Err(_), .. }) => "failed",
            Some(End { was_stopped: true, .. }) => "stopped",
            Some(_) => "finished",
        };
        let results = state.end.as_ref().map(|end| &end.results);
        let share = total_s.map_or(0.0, |total_s| (elapsed_s / total_s).min(1.0));
        json!({
            "id": self.id,
            "state": name,
            "error": results.and_then(|results| results.as_ref().err()),
            "elapsed_s": elapsed_s,
            "left_s": total_s.map(|total_s| (total_s - elapsed_s).max(0.0)),
            "progress": match &state.unfinished {
                Some(Unfinished { done, total }) => *done as f64 / *total as f64,
                None if name == "finished" => 1.0,
                None => share,
            },
            "unfinished": state.unfinished,
            "measurements": state.measurements,
            "log": state.log.get(lines..).unwrap_or_default(),
            "problems": Vec::from_iter(state.searches.keys()),
            "watched": state.searches.get(problem).or_else(|| state.searches.get(state.current.as_ref()?)),
            "results": results.and_then(|results| results.as_ref().ok()),
        })
    }
}
