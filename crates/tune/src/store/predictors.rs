//! Each kind of device's predictor, and the kernels that are barred from it.
//!
//! Bars are kept apart from the predictor and applied whenever it is read. So they hold for whichever predictor is the
//! latest, even one from a process or a store that never saw the kernel fail.

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Binary, Config, Problem};
use rusqlite::{Connection, OptionalExtension, Row};

use super::winners::add_binaries;
use super::{Store, StoreError, ensure_device, execute, key_of, query_all, query_one, to_json};
use crate::learn;

/// A device's trained predictor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredPredictor {
    /// The model, as [`kernsmith_core::predict`] encodes it.
    pub model: Vec<u8>,
    /// The keys of the binaries among which it chooses.
    pub binaries: Vec<String>,
    /// When it was trained. Of two predictors the later is kept.
    pub trained_at: i64,
}

/// A kernel that failed, and that no predictor may serve for problems of that kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bar {
    /// The driver and compiler under which it failed.
    pub software: String,
    /// The [kernel](kernsmith_core::Rules::kernel).
    pub kernel: Config,
    /// The version of its family.
    pub family_version: u32,
    /// On which it failed.
    pub problem: Problem,
}

impl Store {
    /// A device's predictor without its barred kernels, if one was trained.
    pub fn predictor(&self, device: &DeviceKey) -> Result<Option<StoredPredictor>, StoreError> {
        let Some(mut stored) = self.predictor_as_saved(device)? else { return Ok(None) };
        let bars = self.read(|db| query_all(db, "bars", key_of(device), bar_in))?;
        if !bars.is_empty()
            && let Ok(mut predictor) = Predictor::from_bytes(&stored.model)
        {
            for bar in bars.into_iter().flatten() {
                if bar.software == predictor.software {
                    learn::bar(&mut predictor, &bar.problem, &bar.kernel, bar.family_version);
                }
            }
            stored.model = predictor.to_bytes();
        }
        Ok(Some(stored))
    }

    pub(super) fn predictor_as_saved(&self, device: &DeviceKey) -> Result<Option<StoredPredictor>, StoreError> {
        let read = |row: &Row<'_>| {
            let binaries = serde_json::from_str(&row.get::<_, String>(1)?).unwrap_or_default();
            Ok(StoredPredictor { model: row.get(0)?, binaries, trained_at: row.get(2)? })
        };
        self.read(|db| query_one(db, "predictor", key_of(device), read).optional())
    }

    /// Replaces a device's predictor. `binaries` are the kernels among which it chooses.
    pub fn save_predictor(&self, device: &DeviceKey, model: Vec<u8>, binaries: &[Binary]) -> Result<(), StoreError> {
        let after_last = self.predictor_as_saved(device)?.map_or(0, |last| last.trained_at + 1);
        let keys = binaries.iter().map(|binary| binary.key.clone()).collect();
        let predictor = StoredPredictor { model, binaries: keys, trained_at: super::now().max(after_last) };
        self.write(|db| add_binaries(db, binaries).and_then(|()| save_predictor(db, device, &predictor)))
    }

    /// Takes a kernel out of a device's predictor, and of every later one.
    pub fn add_bar(&self, device: &DeviceKey, bar: &Bar) -> Result<(), StoreError> {
        let (kernel, problem) = (bar.kernel.to_string(), bar.problem.to_string());
        self.write(|db| {
            let row = (ensure_device(db, device)?, &bar.software, kernel, bar.family_version, problem);
            execute(db, "add_bar", row).map(drop)
        })
    }
}

pub(super) fn save_predictor(db: &Connection, device: &DeviceKey, predictor: &StoredPredictor) -> rusqlite::Result<()> {
    let row = (ensure_device(db, device)?, &predictor.model, to_json(&predictor.binaries), predictor.trained_at);
    execute(db, "save_predictor", row).map(drop)
}

/// `None` if this build does not know its kernel or problem, and so cannot serve them either.
fn bar_in(row: &Row<'_>) -> rusqlite::Result<Option<Bar>> {
    let (software, family_version) = (row.get(0)?, row.get(2)?);
    let (kernel, problem) = (row.get::<_, String>(1)?.parse().ok(), row.get::<_, String>(3)?.parse().ok());
    Ok(kernel.zip(problem).map(|(kernel, problem)| Bar { software, kernel, family_version, problem }))
}
