//! The store's results, with their searches and sources, as the pages show them.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Config, Device, DeviceId, DeviceKind, Problem};
use kernsmith_report::{Demand, Detail, Search, SourceFile, Tuned};
use kernsmith_tune::store::{STEADY_SPREAD, Store, StoreError};
use serde_json::json;

use crate::tuning::{ResultRow, Results, backends, stored};
use crate::words;

/// The room in a page for details, which go to the first results.
const DETAIL_BYTES: usize = 1_500_000;

/// A store, opened for reading.
pub struct Archive {
    /// The store itself.
    pub store: Store,
    /// This machine's device of each key, if it has one. Looking for a GPU takes a while.
    devices: RefCell<HashMap<DeviceKey, Option<Device>>>,
}

/// A device in words. No two keys have the same.
pub fn hardware(key: &DeviceKey) -> String {
    let model = words::model(&key.model, key.threads);
    if key.kind == DeviceKind::OpenCl { format!("OpenCL on {model}") } else { model }
}

impl Archive {
    /// Opens the named store, or the usual one. One that does not exist counts as empty.
    pub fn open(given: Option<&Path>) -> Result<Self, StoreError> {
        Ok(Self { store: stored::open_or_empty(given)?, devices: RefCell::default() })
    }

    /// Every winner, without details.
    pub fn all(&self) -> Result<Vec<Tuned>, StoreError> {
        let mut all = Vec::new();
        for key in self.store.devices()? {
            let limits = self.store.limits(&key)?;
            for (problem, winner) in self.store.winners(&key)?.winners {
                all.push(plain(&key, &ResultRow::stored(&key, problem, winner, limits.as_ref())));
            }
        }
        Ok(all)
    }

    /// The winners of some problems on the named device, or else on every one. The device with the most comes first.
    pub fn results_of(&self, problems: &[Demand], device: Option<DeviceId>) -> Result<Vec<Tuned>, StoreError> {
        let mut seen = HashSet::new();
        let problems: Vec<_> = problems.iter().map(|it| &it.problem).filter(|&problem| seen.insert(problem)).collect();
        let named = device.and_then(|id| backends::device(Some(id), None).ok());
        let mut choices = Vec::new();
        for key in self.store.devices()? {
            if device.is_some_and(|id| id.kind() != key.kind) || named.as_ref().is_some_and(|it| it.model != key.model)
            {
                continue;
            }
            let (limits, mut rows) = (self.store.limits(&key)?, Vec::new());
            for &problem in &problems {
                if let Some(winner) = self.store.winner(&key, &problem.canonical(key.kind))? {
                    rows.push((key.clone(), ResultRow::stored(&key, problem.clone(), winner, limits.as_ref())));
                }
            }
            choices.push((Reverse((rows.len(), key.kind != DeviceKind::Cpu, key.threads)), rows));
        }
        choices.sort_by_key(|(merit, _)| *merit);
        self.detailed(choices.into_iter().flat_map(|(_, rows)| rows).collect())
    }

    /// The results of a run, each problem once for each device.
    pub fn results_of_run(&self, results: &Results) -> Result<Vec<Tuned>, StoreError> {
        self.detailed(keyed(results))
    }

    fn detailed(&self, rows: Vec<(DeviceKey, ResultRow)>) -> Result<Vec<Tuned>, StoreError> {
        let mut room = DETAIL_BYTES;
        let with_detail = |(key, row): (DeviceKey, ResultRow)| {
            let detail = match &row.config {
                Some(config) if room > 0 => self.detail(&key, &row.problem, config)?,
                Some(_) => {
                    noted("Its search and source are left out to keep this page small; `kernsmith serve` has them.")
                }
                None => Detail::default(),
            };
            room = room.saturating_sub(json!(detail).to_string().len());
            Ok(Tuned { detail, ..plain(&key, &row) })
        };
        rows.into_iter().map(with_detail).collect()
    }

    /// The search and the source of a stored winner, if there is one.
    pub fn detail_of(&self, described: &str, problem: &Problem) -> Result<Detail, StoreError> {
        let Some(key) = self.store.devices()?.into_iter().find(|key| hardware(key) == described) else {
            return Ok(Detail::default());
        };
        let winner = self.store.winner(&key, &problem.canonical(key.kind))?;
        winner.map_or_else(|| Ok(Detail::default()), |winner| self.detail(&key, problem, &winner.config))
    }

    fn detail(&self, key: &DeviceKey, problem: &Problem, config: &Config) -> Result<Detail, StoreError> {
        let mut search = Search::default();
        for measurement in self.store.measurements(key, &problem.canonical(key.kind))? {
            if measurement.vendor.is_none() && !measurement.raced {
                search.record(measurement.outcome.ok().map(|timing| timing.time_us));
            }
        }
        Ok(Detail { search: (!search.is_empty()).then_some(search), ..self.source(key, problem, config) })
    }

    fn source(&self, key: &DeviceKey, problem: &Problem, config: &Config) -> Detail {
        if problem.is_users_own() {
            return Detail::default();
        }
        let file = |(name, text): (&'static str, String)| SourceFile { name, text };
        if key.kind == DeviceKind::Cpu {
            let tiles = kernsmith_cpu::source(config).into_iter().map(|(name, text)| (name, text.to_owned()));
            let source = tiles.chain([("configuration.txt", format!("{problem}\n{config}\n"))]).map(file).collect();
            let note = "CPU kernels are compiled into kernsmith: the configuration picks an instance of this code.";
            return Detail { source, ..noted(note) };
        }
        let mut devices = self.devices.borrow_mut();
        let here = || (backends::of(key.kind).devices)(None).ok()?.into_iter().find(|it| DeviceKey::of(it) == *key);
        let Some(device) = devices.entry(key.clone()).or_insert_with(here) else {
            return noted(
                "The source is generated for the device, which this machine lacks. There, run `kernsmith export`.",
            );
        };
        match kernsmith_gpu::export(problem, device, config, "tuned") {
            Ok(export) => {
                let note = format!("The download builds and checks itself with `{} && ./check`.", export.build);
                Detail { source: export.files.into_iter().map(file).collect(), ..noted(&note) }
            }
            Err(failure) => noted(&failure.detail),
        }
    }
}

/// A run's results without details, each problem once for each device.
pub fn plain_results(results: &Results) -> Vec<Tuned> {
    keyed(results).iter().map(|(key, row)| plain(key, row)).collect()
}

fn keyed(results: &Results) -> Vec<(DeviceKey, ResultRow)> {
    let mut seen = HashSet::new();
    let keyed = results.results.iter().filter_map(|row| {
        // The rows of a cluster's task that died name no device.
        let named = results.devices.iter().find(|it| (Some(it.id), it.threads) == (row.device, row.threads));
        let key = named.or(results.devices.first())?.key();
        seen.insert((key.clone(), &row.problem)).then(|| (key, row.clone()))
    });
    keyed.collect()
}

fn plain(key: &DeviceKey, row: &ResultRow) -> Tuned {
    let is_unsteady = row.unconfirmed || row.spread.is_some_and(|spread| spread > STEADY_SPREAD);
    Tuned { result: json!(row), hardware: hardware(key), is_unsteady, detail: Detail::default() }
}

fn noted(note: &str) -> Detail {
    Detail { source_note: Some(note.to_owned()), ..Detail::default() }
}
