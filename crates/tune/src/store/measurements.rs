//! Every outcome, as it arrived.

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::{Config, FailureKind, Outcome, Problem, Timing};
use rusqlite::{Row, params};

use super::{Store, StoreError, ensure_problem, execute, key_of, problem_id, query_all};

/// One outcome of one candidate.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    /// When, by [`super::now`].
    pub taken_at: i64,
    /// The library's name, unless the candidate is our own.
    pub vendor: Option<String>,
    /// The configuration.
    pub config: Config,
    /// Whether it comes from a race, and not from the search.
    pub raced: bool,
    /// The version of our kernel's family; 0 for a vendor.
    pub family_version: u32,
    /// The driver and compiler, or the vendor's version.
    pub software: String,
    /// The time or the failure.
    pub outcome: Outcome,
}

impl Store {
    /// Commits measurements of one problem.
    pub fn record(
        &self,
        device: &DeviceKey,
        problem: &Problem,
        measurements: &[Measurement],
    ) -> Result<(), StoreError> {
        self.write(|db| {
            let problem = ensure_problem(db, device, problem)?;
            for measurement in measurements {
                let (timing, failure) = (measurement.outcome.as_ref().ok(), measurement.outcome.as_ref().err());
                let row = params![
                    problem,
                    measurement.taken_at,
                    measurement.vendor.as_deref().unwrap_or_default(),
                    measurement.config.to_string(),
                    measurement.raced,
                    measurement.family_version,
                    measurement.software,
                    timing.map(|timing| timing.time_us),
                    timing.map(|timing| timing.spread),
                    timing.map(|timing| timing.samples),
                    failure.map(|failure| failure.kind.name()),
                    failure.map(|failure| &failure.detail),
                ];
                execute(db, "add_measurement", row)?;
            }
            Ok(())
        })
    }

    /// The problems that have anything stored for a device.
    pub fn problems(&self, device: &DeviceKey) -> Result<Vec<Problem>, StoreError> {
        let texts = self.read(|db| query_all(db, "problems", key_of(device), |row| row.get::<_, String>(0)))?;
        Ok(texts.iter().filter_map(|text| text.parse().ok()).collect())
    }

    /// A problem's measurements, oldest first.
    pub fn measurements(&self, device: &DeviceKey, problem: &Problem) -> Result<Vec<Measurement>, StoreError> {
        let rows = self.read(|db| query_all(db, "measurements", [problem_id(db, device, problem)?], measurement_in))?;
        Ok(rows.into_iter().flatten().collect())
    }
}

/// `None` if the row makes no sense, so that its candidate is simply measured again.
fn measurement_in(row: &Row<'_>) -> rusqlite::Result<Option<Measurement>> {
    let Ok(config) = row.get::<_, String>(2)?.parse() else { return Ok(None) };
    let outcome = match row.get::<_, Option<String>>(9)? {
        // SQLite stores a NaN as NULL.
        None => match (row.get(6)?, row.get(7)?, row.get(8)?) {
            (Some(time_us), Some(spread), Some(samples)) => Ok(Timing { time_us, spread, samples }),
            _ => return Ok(None),
        },
        Some(name) => match serde_json::from_value::<FailureKind>(name.into()) {
            Ok(kind) => Err(kind.because(row.get::<_, String>(10)?)),
            Err(_) => return Ok(None),
        },
    };
    Ok(Some(Measurement {
        taken_at: row.get(0)?,
        vendor: Some(row.get::<_, String>(1)?).filter(|name| !name.is_empty()),
        config,
        raced: row.get(3)?,
        family_version: row.get(4)?,
        software: row.get(5)?,
        outcome,
    }))
}
