//! The gate of `bench --baseline`: which kernels have become slower since an earlier run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kernsmith_core::{DeviceId, Problem, Timing};
use serde::{Deserialize, Serialize};

use super::{Observer, ResultRow, Results, Target, TuningError, job};
use crate::input::{Inputs, Row, read_text};
use crate::words::counted;

/// A row that looks slower is timed up to this many more times, and is a regression only if it is slower every time.
const CONFIRMATIONS: usize = 3;

/// A kernel that has become slower.
#[derive(Serialize)]
pub struct Regression {
    /// Its problem.
    pub problem: Problem,
    /// Its time in the earlier run.
    pub baseline_us: f64,
    /// Its time now.
    pub time_us: f64,
}

#[derive(Deserialize)]
struct Baseline {
    results: Vec<OldRow>,
}

/// A tool that rewrites JSON may turn a count into `9.0`.
#[derive(Deserialize)]
struct OldRow {
    problem: Problem,
    device: Option<DeviceId>,
    threads: Option<f64>,
    time_us: Option<f64>,
    spread: Option<f64>,
    samples: Option<f64>,
}

/// A problem's time in the earlier run, and where it ran if the baseline says.
struct OldTime {
    device: Option<DeviceId>,
    threads: Option<usize>,
    timing: Timing,
}

/// The times of an earlier run, by canonical problem.
pub struct Gate {
    path: PathBuf,
    times: HashMap<Problem, Vec<OldTime>>,
    max_regression: f64,
}

impl Gate {
    /// Reads the output of an earlier `bench --json`. A kernel may be slower by the share `max_regression`.
    pub fn read(path: &Path, max_regression: f64) -> Result<Self, TuningError> {
        let malformed = |what: String| TuningError::Usage(format!("{}: {what}", path.display()));
        let baseline: Baseline = serde_json::from_str(&read_text(path)?)
            .map_err(|error| malformed(format!("expected the output of `bench --json`: {error}")))?;
        let mut times: HashMap<_, Vec<_>> = HashMap::new();
        for OldRow { problem, device, threads, time_us, spread, samples } in baseline.results {
            let Some(time_us) = time_us else { continue };
            let timing =
                Timing { time_us, spread: spread.unwrap_or(0.0), samples: (samples.unwrap_or(1.0) as u32).max(1) };
            if time_us <= 0.0 || timing.spread < 0.0 {
                return Err(malformed(format!("{problem}: expected a time above 0, and a spread of 0 or more")));
            }
            let threads = threads.map(|threads| threads as usize);
            times.entry(problem.comparable()).or_default().push(OldTime { device, threads, timing });
        }
        Ok(Self { path: path.to_owned(), times, max_regression })
    }

    /// Refuses a baseline that could never trip, before any time is spent.
    pub fn check_problems(&self, rows: &[Row]) -> Result<(), TuningError> {
        if rows.iter().any(|row| self.times.contains_key(&row.problem.comparable())) {
            Ok(())
        } else {
            Err(self.useless())
        }
    }

    /// Says which results have nothing to be compared with. Only they tell the devices and the jobs.
    pub fn check_results(&self, results: &[ResultRow], observer: &Observer) -> Result<(), TuningError> {
        match results.iter().filter(|row| self.old_timing(row).is_none()).count() {
            0 => {}
            all if all == results.len() => return Err(self.useless()),
            some => {
                let (path, rows) = (self.path.display(), counted(some, "row"));
                observer.warn(&format!("{path} has no time for {rows}, which the gate leaves out"));
            }
        }
        Ok(())
    }

    fn useless(&self) -> TuningError {
        let path = self.path.display();
        TuningError::Usage(format!("{path} has a time for none of these problems on this kind of device"))
    }

    /// The time with the same threads and on the same device, or else on another of its kind.
    fn old_timing(&self, row: &ResultRow) -> Option<Timing> {
        let times = self.times.get(&row.problem.comparable())?;
        let is_alike = |old: Option<DeviceId>| old.zip(row.device).is_none_or(|(old, new)| old.kind() == new.kind());
        let comparable = times.iter().filter(|old| is_alike(old.device));
        comparable.min_by_key(|old| (old.threads != row.threads, old.device != row.device)).map(|old| old.timing)
    }

    /// How a row is slower than the baseline allows, if it is.
    pub fn regression(&self, row: &ResultRow) -> Option<Regression> {
        let old = self.old_timing(row)?;
        let allowed = Timing { time_us: old.time_us * (1.0 + self.max_regression), ..old };
        let new = Timing { time_us: row.time_us?, spread: row.spread?, samples: row.samples? };
        allowed.beats(&new).then(|| Regression {
            problem: row.problem.clone(),
            baseline_us: old.time_us,
            time_us: new.time_us,
        })
    }

    /// A race's spread does not show a disturbance that lasts all through it. A later race in new processes does.
    pub fn time_suspects_again(
        &self,
        results: &mut Results,
        inputs: &Inputs,
        target: &Target,
        observer: &Observer,
    ) -> Result<(), TuningError> {
        for _ in 0..CONFIRMATIONS {
            let slow: Vec<_> = results.results.iter().filter_map(|row| self.regression(row)).collect();
            let is_slow = |problem: &Problem| slow.iter().any(|slow| slow.problem == *problem);
            // The results of jobs are in the order of their files.
            let jobs = inputs.jobs.iter().zip(results.results.iter().filter(|row| row.job.is_some()));
            let suspects = Inputs {
                rows: inputs.rows.iter().filter(|row| is_slow(&row.problem)).cloned().collect(),
                jobs: jobs.filter(|(_, row)| is_slow(&row.problem)).map(|(job, _)| job.clone()).collect(),
                ..Inputs::default()
            };
            if suspects.is_empty() || results.interrupted {
                break;
            }
            let again = job::bench(&suspects, target, observer)?;
            results.interrupted = again.interrupted;
            for new in again.results.iter().filter(|new| new.is_ok()) {
                let is_same = |row: &&mut ResultRow| {
                    (&row.problem, row.device, row.threads) == (&new.problem, new.device, new.threads)
                };
                for row in results.results.iter_mut().filter(is_same).filter(|row| new.time_us < row.time_us) {
                    *row = ResultRow { class: row.class.clone(), calls: row.calls, ..new.clone() };
                }
            }
        }
        Ok(())
    }
}
