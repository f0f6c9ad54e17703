//! What `optimize` found for one target. `kernsmith_torch/records.py` writes and reads the same JSON.

use std::path::Path;
use std::{fs, io};

use kernsmith_core::Deflated;
use serde::{Deserialize, Serialize};

/// The name of the change that holds memory of its own.
pub const CUDA_GRAPHS: &str = "CUDA graphs";
/// The name of the change to an optimizer. All others are to modules.
pub const FUSED_STEP: &str = "fused step";

pub(crate) const FILE: &str = "record.json";
pub(crate) const CODE: &str = "code";

/// The changes tried on one module's calls of one form, or on one optimizer's step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// A hash of the target's structure, types, mode and sizes, and of the device and the software.
    pub key: String,
    /// The target, for people.
    pub target: String,
    /// The device's model.
    pub device: String,
    /// The versions of PyTorch and Python.
    pub software: String,
    /// Each change that was tried.
    pub changes: Vec<Verdict>,
    /// What applying them takes, which only the Python side reads.
    pub recipe: serde_json::Value,
    /// The version of the recipe.
    pub version: u32,
}

/// What came of trying one change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The kind of change.
    pub name: String,
    /// Its gain, or why it was not kept.
    pub reason: String,
    /// Whether it passed verification.
    pub right: bool,
    /// Whether `run` applies it.
    pub kept: bool,
    /// One call of the target without it.
    pub before_s: Option<f64>,
    /// One call of the target with it.
    pub after_s: Option<f64>,
}

impl Record {
    /// Reads the record in a target's folder.
    pub fn read(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(FILE))?)?)
    }

    /// Its JSON, as the store and the plan file hold it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record has only text as keys")
    }

    /// Whether `run` has anything to apply; with `always`, even what was not faster.
    pub fn applies(&self, always: bool) -> bool {
        self.changes.iter().any(|change| change.kept || (always && change.right))
    }

    /// The same for a record's JSON. One that this build cannot read has nothing to apply.
    pub fn json_applies(json: &str, always: bool) -> bool {
        serde_json::from_str(json).is_ok_and(|record: Self| record.applies(always))
    }

    /// One call of the target with the changes that were kept, if it was timed.
    pub fn seconds(&self) -> Option<f64> {
        let kept = self.changes.iter().filter(|change| change.kept).filter_map(|change| change.after_s);
        kept.min_by(f64::total_cmp).or_else(|| self.changes.iter().find_map(|change| change.before_s))
    }
}

/// The compiled code in a target's folder, as one archive. It is empty if the record could never be applied.
pub fn pack(record: &Record, folder: &Path) -> io::Result<Deflated> {
    let mut archive = tar::Builder::new(Vec::new());
    // Neither this user's name nor a permission for others goes along.
    archive.mode(tar::HeaderMode::Deterministic);
    if record.applies(true) && folder.join(CODE).exists() {
        archive.append_dir_all(CODE, folder.join(CODE))?;
    }
    Ok(Deflated::of(&archive.into_inner()?))
}
