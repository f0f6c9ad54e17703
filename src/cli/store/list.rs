//! `kernsmith store list`.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Config, DeviceKind, Problem};
use kernsmith_engine::selection::Selection;
use kernsmith_engine::tuning::{ResultRow, allowance, stored};
use kernsmith_tune::store::{Measurement, Store};
use serde::Serialize;

use super::{Filter, changes, describe};
use crate::cli::{Error, Globals, Status, output, results};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Lists every measurement, with the logs of failures, in place of the winners
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    result: ResultRow,
    kind: DeviceKind,
    model: String,
    date: String,
    #[serde(skip)]
    device: DeviceKey,
}

#[derive(Serialize)]
struct Measured {
    problem: Problem,
    kind: DeviceKind,
    model: String,
    threads: Option<usize>,
    date: String,
    vendor: Option<String>,
    config: Config,
    family_version: u32,
    software: String,
    raced: bool,
    status: &'static str,
    time_us: Option<f64>,
    spread: Option<f64>,
    detail: Option<String>,
    #[serde(skip)]
    device: DeviceKey,
}

pub fn run(args: &Args, globals: &Globals) -> Result<Status, Error> {
    let (selection, path) = (args.filter.selection(globals)?, globals.store_path()?);
    let store = stored::open_or_empty(Some(&path))?;
    let count = if args.all {
        list_measurements(&store, &selection, globals)?
    } else {
        list_winners(&store, &selection, globals)?
    };
    if count == 0 {
        output::say(format!("Nothing to list in {}; `kernsmith tune` adds results.", path.display()));
    }
    Ok(Status::Done)
}

fn list_winners(store: &Store, selection: &Selection, globals: &Globals) -> Result<usize, Error> {
    let mut listed = Vec::new();
    for device in selection.devices(store)? {
        let (listing, limits) = (store.winners(&device)?, store.limits(&device)?);
        if listing.unreadable > 0 {
            let winners = output::counted(listing.unreadable, "winner");
            output::warn(format!("this build cannot read {winners} of {}", describe(&device)));
        }
        for (problem, winner) in listing.winners.into_iter().filter(|(problem, _)| selection.takes(&device, problem)) {
            let date = date(winner.raced_at);
            let result = ResultRow::stored(&device, problem, winner, limits.as_ref());
            listed.push(Listed {
                result,
                kind: device.kind,
                model: device.model.clone(),
                date,
                device: device.clone(),
            });
        }
    }
    let changes = changes::listed(selection.changes(store)?);
    if globals.json {
        #[derive(Serialize)]
        struct Json<'a> {
            results: &'a [Listed],
            changes: &'a [changes::Listed],
        }
        output::print_json(&Json { results: &listed, changes: &changes })?;
        return Ok(listed.len() + changes.len());
    }
    for (index, section) in listed.chunk_by(|a, b| a.device == b.device).enumerate() {
        output::print_line(format!("{}{}", if index == 0 { "" } else { "\n" }, describe(&section[0].device)))?;
        results::print_table(&section.iter().map(|listed| &listed.result).collect::<Vec<_>>())?;
    }
    if !changes.is_empty() {
        output::print_line(if listed.is_empty() { "PyTorch" } else { "\nPyTorch" })?;
        changes::print(&changes)?;
    }
    Ok(listed.len() + changes.len())
}

fn list_measurements(store: &Store, selection: &Selection, globals: &Globals) -> Result<usize, Error> {
    let mut all = Vec::new();
    for device in selection.devices(store)? {
        for problem in selection.problems(store, &device)? {
            let measurements = store.measurements(&device, &problem)?;
            all.extend(measurements.into_iter().map(|measurement| Measured::new(&device, &problem, measurement)));
        }
    }
    if globals.json {
        output::print_json(&HashMap::from([("measurements", &all)]))?;
        return Ok(all.len());
    }
    for section in all.chunk_by(|a, b| (&a.device, &a.problem) == (&b.device, &b.problem)) {
        output::print_line(format!("{} on {}", section[0].problem, describe(&section[0].device)))?;
        output::print_table(
            &["date", "stage", ">time", ">spread", "candidate", ""],
            section.iter().map(Measured::cells),
        )?;
        output::print_line("")?;
    }
    Ok(all.len())
}

impl Measured {
    fn new(device: &DeviceKey, problem: &Problem, measurement: Measurement) -> Self {
        let Measurement { taken_at, vendor, config, raced, family_version, software, outcome } = measurement;
        Self {
            problem: problem.clone(),
            kind: device.kind,
            model: device.model.clone(),
            threads: allowance(device.threads),
            device: device.clone(),
            date: date(taken_at),
            vendor,
            config,
            family_version,
            software,
            raced,
            status: outcome.as_ref().map_or_else(|failure| failure.kind.name(), |_| "ok"),
            time_us: outcome.as_ref().ok().map(|timing| timing.time_us),
            spread: outcome.as_ref().ok().map(|timing| timing.spread),
            detail: outcome.err().map(|failure| failure.detail),
        }
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.date.clone(),
            if self.raced { "race" } else { "search" }.to_owned(),
            self.time_us.map_or_else(|| self.status.to_owned(), |cost| output::cost(&self.problem, cost)),
            self.spread.map_or_else(String::new, |spread| format!("{:.1}%", 100.0 * spread)),
            self.vendor.as_ref().map_or_else(|| self.config.to_string(), |vendor| format!("{vendor} {}", self.config)),
            self.detail.iter().flat_map(|detail| detail.chars()).take(200).collect(),
        ]
    }
}

fn date(microseconds: i64) -> String {
    // The format ends with the year 9999.
    let since_1970 = Duration::from_micros(microseconds.clamp(0, 250_000_000_000_000_000) as u64);
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since_1970).to_string()
}
