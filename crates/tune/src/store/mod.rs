//! The results: every measurement, and each problem's winner, in one SQLite file.
//!
//! At rest the file uses a rollback journal, which is safe on network file systems and readable in a read-only folder.
//! That costs several disk flushes a commit, so a tuning run on a local disk switches to a write-ahead log while it
//! lasts.

mod changes;
mod companions;
mod devices;
mod error;
mod file_system;
mod measurements;
mod merge;
mod open;
mod predictors;
mod programs;
mod publish;
mod winners;

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use kernsmith_core::Problem;
use kernsmith_core::plan::DeviceKey;
use rusqlite::{Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior};

pub use changes::StoredChange;
pub use companions::PLAN_FILE;
pub use error::{Cause, StoreError};
pub use measurements::Measurement;
pub use merge::Merged;
pub use open::VERSION;
pub use predictors::{Bar, StoredPredictor};
pub use programs::{StoredFunction, StoredProgram};
pub use winners::{Listing, RivalTimes, STEADY_SPREAD, VendorResult, Winner};

/// An open store. Any number of processes may use one file.
pub struct Store {
    connection: Connection,
    /// `None` for a store in memory.
    path: Option<PathBuf>,
}

/// The present, in microseconds since 1970, as the store dates things.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as i64)
}

impl Store {
    /// The file, unless the store is in memory.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Forgets everything about these problems on a device.
    pub fn remove_problems(&self, device: &DeviceKey, problems: &[Problem]) -> Result<(), StoreError> {
        self.check_writable()?;
        self.write(|db| {
            for problem in problems {
                execute(db, "remove_problem", [problem_id(db, device, problem)?])?;
            }
            execute(db, "remove_unused_binaries", []).map(drop)
        })
    }

    /// Forgets everything about a device.
    pub fn remove_device(&self, device: &DeviceKey) -> Result<(), StoreError> {
        self.check_writable()?;
        self.write(|db| {
            execute(db, "remove_device", key_of(device))?;
            execute(db, "remove_unused_binaries", []).map(drop)
        })
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        work(&self.connection).map_err(|error| self.error(error))
    }

    /// Does all of `work` or none. The write lock is taken first, since SQLite does not wait to upgrade a read lock.
    fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        self.read(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let value = work(db)?;
            transaction.commit().map(|()| value)
        })
    }

    fn error(&self, cause: impl Into<Cause>) -> StoreError {
        StoreError { path: self.path.clone().unwrap_or_default(), cause: cause.into() }
    }
}

/// A statement of `queries.sql`.
fn sql(name: &str) -> &'static str {
    let mut statements = include_str!("sql/queries.sql").split("-- name: ").filter_map(|part| part.split_once('\n'));
    statements.find(|(known, _)| known.trim_end() == name).expect("queries.sql has the statement").1
}

fn execute(db: &Connection, name: &str, params: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql(name))?.execute(params)
}

fn query_one<T>(
    db: &Connection,
    name: &str,
    params: impl Params,
    read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    db.prepare_cached(sql(name))?.query_row(params, read)
}

fn query_all<T>(
    db: &Connection,
    name: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(sql(name))?.query_map(params, read)?.collect()
}

/// The columns that name a device.
fn key_of(device: &DeviceKey) -> (&'static str, &str, i64) {
    (device.kind.into(), &device.model, device.threads as i64)
}

/// The device that a row's first three columns name, if this build knows its kind.
fn key_in(row: &Row<'_>) -> rusqlite::Result<Option<DeviceKey>> {
    let (name, model, threads): (String, String, u32) = (row.get(0)?, row.get(1)?, row.get(2)?);
    Ok(name.parse().ok().map(|kind| DeviceKey { kind, model, threads: threads as usize }))
}

fn ensure_device(db: &Connection, device: &DeviceKey) -> rusqlite::Result<i64> {
    query_one(db, "add_device", key_of(device), |row| row.get(0))
}

fn problem_id(db: &Connection, device: &DeviceKey, problem: &Problem) -> rusqlite::Result<Option<i64>> {
    let (kind, model, threads) = key_of(device);
    query_one(db, "problem_id", (kind, model, threads, problem.to_string()), |row| row.get(0)).optional()
}

fn ensure_problem(db: &Connection, device: &DeviceKey, problem: &Problem) -> rusqlite::Result<i64> {
    match problem_id(db, device, problem)? {
        Some(id) => Ok(id),
        None => query_one(db, "add_problem", (ensure_device(db, device)?, problem.to_string()), |row| row.get(0)),
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only text as keys")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This is what keeps commands quick in a store of a million measurements.
    #[test]
    fn no_statement_but_a_merge_reads_the_measurements_of_other_problems() {
        let store = Store::in_memory().unwrap();
        changes::with_table(&store.connection).unwrap();
        let statements = include_str!("sql/queries.sql").split("-- name: ").filter_map(|part| part.split_once('\n'));
        let mut searches = 0;
        for (name, text) in statements.filter(|(_, text)| !text.contains("other")) {
            let mut explained = store.connection.prepare(&format!("EXPLAIN QUERY PLAN {text}")).unwrap();
            for step in explained.raw_query().mapped(|row| row.get::<_, String>(3)).map(Result::unwrap) {
                assert!(!step.starts_with("SCAN measurements"), "{name}: {step}");
                searches += usize::from(step.starts_with("SEARCH measurements"));
            }
        }
        assert!(searches > 0);
    }
}
