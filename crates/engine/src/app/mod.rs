//! The tuner and the store, as the app's server uses them.

mod programs;
mod run;

use std::path::{Path, PathBuf};

use kernsmith_core::Problem;
use kernsmith_report::server::{Device, Engine, FunctionName, Machine, Order, Progress};
use kernsmith_report::{Demand, Detail, Document, Tuned};
use kernsmith_torch::Record;
use kernsmith_tune::store::{StoreError, StoredChange};
use serde_json::{Value, json};

use crate::machine::Found;
use crate::report::archive::{Archive, hardware};
use crate::report::{read_file, read_list};
use crate::selection::Selection;
use crate::tuning::{Target, TuningError, backends, check_vendor_names};

/// What the app's requests are answered by.
pub struct Tuner {
    /// What the command line said. A run's settings go on top of it.
    target: Target,
    store: PathBuf,
    machine: Machine,
}

impl Tuner {
    /// Finds the machine's devices, and refuses any that the target names in vain.
    pub fn new(target: Target, store: PathBuf) -> Result<Self, TuningError> {
        target.devices.iter().try_for_each(|&id| backends::device(Some(id), None).map(drop))?;
        check_vendor_names(&target.vendors, backends::ALL.iter().map(|exports| exports.kind))?;
        let first = backends::device(target.devices.first().copied(), None)?.id.to_string();
        let crate::machine::Machine { mut devices, absent } = crate::machine::Machine::find(&[])?;
        devices.retain(|found| target.devices.is_empty() || target.devices.contains(&found.device.id));
        let offered = |Found { device, vendors, .. }| Device {
            id: device.id.to_string(),
            hardware: hardware(&device.key()),
            vendors: vendors.into_iter().map(|vendor| vendor.name).collect(),
        };
        let devices = devices.into_iter().map(offered).collect();
        let mut machine = Machine { store: store.display().to_string(), devices, absent };
        machine.devices.sort_by_key(|device| device.id != first);
        Ok(Self { target, store, machine })
    }

    /// The store is opened for each question, since commands in a terminal may create or replace it meanwhile.
    fn read<T>(&self, question: impl FnOnce(&Archive) -> Result<T, StoreError>) -> Result<T, String> {
        Archive::open(Some(&self.store)).and_then(|archive| question(&archive)).map_err(|error| error.to_string())
    }
}

impl Engine for Tuner {
    fn machine(&self) -> Machine {
        self.machine.clone()
    }

    fn read_file(&self, name: &str, path: &Path, dims: &[(String, u64)]) -> Result<Document, String> {
        without_jobs(read_file(name, path, dims, None))
    }

    fn read_text(&self, name: &str, text: &str) -> Result<Document, String> {
        let text = kernsmith_workload::read_text(text.as_bytes()).map_err(|error| format!("{name}: {error}"))?;
        without_jobs(read_list(name, &text))
    }

    fn run(&self, order: &Order, progress: &Progress) -> Result<Vec<Tuned>, String> {
        run::run(order, &self.target, &self.store, progress).map_err(|error| error.to_string())
    }

    fn results_of(&self, problems: &[Demand], device: &str) -> Result<Vec<Tuned>, String> {
        self.read(|archive| archive.results_of(problems, device.parse().ok()))
    }

    fn results(&self) -> Result<Vec<Tuned>, String> {
        self.read(Archive::all)
    }

    fn changes(&self) -> Result<Value, String> {
        let stored = self.read(|archive| Selection::default().changes(&archive.store))?;
        let mut changes = Vec::new();
        for (StoredChange { key, .. }, record) in stored {
            let Some(Record { target, device, software, changes: verdicts, .. }) = record else {
                let (name, reason) = ("unknown", "this build cannot read it");
                changes.push(json!({"name": name, "target": key, "kept": false, "reason": reason, "before_s": null, "after_s": null}));
                continue;
            };
            for verdict in verdicts {
                let mut change = json!(verdict);
                (change["target"], change["setting"]) = (json!(target), json!(format!("{device}, {software}")));
                changes.push(change);
            }
        }
        Ok(changes.into())
    }

    fn detail(&self, hardware: &str, problem: &str) -> Result<Detail, String> {
        let problem = problem.parse::<Problem>().map_err(|error| error.to_string())?;
        self.read(|archive| archive.detail_of(hardware, &problem))
    }

    fn programs(&self) -> Result<Value, String> {
        self.read(|archive| programs::list(&archive.store))
    }

    fn neighbours(&self, function: &FunctionName) -> Result<Value, String> {
        self.read(|archive| programs::neighbours(&archive.store, function))
    }
}

/// A job runs commands of its author's choosing, which nothing that arrives over HTTP may do.
fn without_jobs(read: Result<Document, TuningError>) -> Result<Document, String> {
    let document = read.map_err(|error| error.to_string())?;
    if document.problems().any(|demand| demand.problem.is_users_own()) {
        return Err("The app does not run jobs. Use `kernsmith tune` in a terminal.".to_owned());
    }
    Ok(document)
}
