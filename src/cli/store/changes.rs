//! Stored changes to PyTorch programs, for the commands of `kernsmith store`.

use std::io;

use kernsmith_torch::Record;
use kernsmith_tune::store::StoredChange;
use serde::Serialize;

use crate::cli::output;

/// One change to one target.
#[derive(Serialize)]
pub struct Listed {
    name: String,
    target: String,
    kept: bool,
    reason: String,
    before_s: Option<f64>,
    after_s: Option<f64>,
    model: String,
    software: String,
}

pub fn listed(changes: Vec<(StoredChange, Option<Record>)>) -> Vec<Listed> {
    let mut rows = Vec::new();
    for (change, record) in changes {
        let Some(record) = record else {
            output::warn(format!("this build cannot read the change {}", change.key));
            continue;
        };
        rows.extend(record.changes.into_iter().map(|verdict| Listed {
            name: verdict.name,
            target: record.target.clone(),
            kept: verdict.kept,
            reason: verdict.reason,
            before_s: verdict.before_s,
            after_s: verdict.after_s,
            model: record.device.clone(),
            software: record.software.clone(),
        }));
    }
    rows
}

pub fn print(rows: &[Listed]) -> io::Result<()> {
    let cells = |row: &Listed| {
        let verdict = format!("{}: {}", if row.kept { "kept" } else { "rejected" }, row.reason);
        vec![row.name.clone(), row.target.clone(), row.model.clone(), row.software.clone(), verdict]
    };
    output::print_table(&["change", "to", "on", "with", ""], rows.iter().map(cells))
}
