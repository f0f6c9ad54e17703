//! `kernsmith bench`, and its gate against an earlier run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kernsmith_core::problem::Job;
use kernsmith_core::{DeviceId, DeviceKind, Problem, Timing};
use serde::{Deserialize, Serialize};

use super::inputs::InputArgs;
use super::output::{self, counted, time};
use super::{Error, Globals, Status, progress, results};
use crate::input::{Row, read_text};
use crate::tuning::{self, ResultRow, Results, Target};

/// A row that looks slower is timed up to this many more times, and is a regression only if it is slower every time.
const CONFIRMATIONS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    /// The output of an earlier `bench --json`; exit with status 3 if any kernel has become slower
    #[arg(long, value_name = "OLD.json")]
    baseline: Option<PathBuf>,
    /// How much slower than the baseline a kernel may be, beyond the noise
    #[arg(long, value_name = "PERCENT", default_value = "5%", requires = "baseline", value_parser = parse_percent)]
    max_regression: f64,
}

#[derive(Serialize)]
struct Regression {
    problem: Problem,
    baseline_us: f64,
    time_us: f64,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    let inputs = args.inputs.read()?;
    let target = args.inputs.target(globals);
    let gate = args.baseline.as_deref().map(|path| Gate::read(path, args.max_regression, &inputs.rows)).transpose()?;
    let mut results = progress::watch(|observer| tuning::job::bench(&inputs, &target, observer))?;
    let Some(gate) = gate else {
        results::print(&results, &inputs, (), globals)?;
        return Ok(results::status(&results));
    };

    gate.time_suspects_again(&mut results, &inputs.rows, &target)?;
    let regressions: Vec<_> = results.results.iter().filter_map(|row| gate.regression(row)).collect();
    let printed = results::print(&results, &inputs, HashMap::from([("regressions", &regressions)]), globals);
    for Regression { problem, baseline_us, time_us } in &regressions {
        let percent = 100.0 * (time_us / baseline_us - 1.0);
        output::say(format!(
            "regression: {problem} takes {}, {percent:.0}% over the baseline's {}",
            time(*time_us),
            time(*baseline_us)
        ));
    }
    // The verdict of a gate must not depend on whether its table was read to the end.
    if !regressions.is_empty() && !results.interrupted {
        return Ok(Status::Regression);
    }
    printed?;
    Ok(results::status(&results))
}

/// The times of an earlier run, by canonical problem.
struct Gate {
    times: HashMap<Problem, Vec<(Option<DeviceId>, Timing)>>,
    max_regression: f64,
}

impl Gate {
    fn read(path: &Path, max_regression: f64, rows: &[Row]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Baseline {
            results: Vec<OldRow>,
        }
        #[derive(Deserialize)]
        struct OldRow {
            problem: Problem,
            device: Option<DeviceId>,
            time_us: Option<f64>,
            spread: Option<f64>,
            samples: Option<u32>,
        }
        let baseline: Baseline = serde_json::from_str(&read_text(path)?).map_err(|error| {
            Error::bad_input(format!("{}: expected the output of `bench --json`: {error}", path.display()))
        })?;
        let mut times: HashMap<_, Vec<_>> = HashMap::new();
        for old in baseline.results {
            let Some(time_us) = old.time_us else { continue };
            let timing = Timing { time_us, spread: old.spread.unwrap_or(0.0), samples: old.samples.unwrap_or(1) };
            times.entry(work(&old.problem)).or_default().push((old.device, timing));
        }
        match rows.iter().filter(|row| !times.contains_key(&work(&row.problem))).count() {
            0 => {}
            all if all == rows.len() => {
                return Err(Error::bad_input(format!("{} has a time for none of these problems", path.display())));
            }
            some => output::warn(format!(
                "{} has no time for {}, which the gate leaves out",
                path.display(),
                counted(some, "row")
            )),
        }
        Ok(Self { times, max_regression })
    }

    fn regression(&self, row: &ResultRow) -> Option<Regression> {
        let times = self.times.get(&work(&row.problem))?;
        let (_, old) = times.iter().find(|(device, _)| *device == row.device).or(times.first())?;
        let allowed = Timing { time_us: old.time_us * (1.0 + self.max_regression), ..*old };
        let new = Timing { time_us: row.time_us?, spread: row.spread?, samples: row.samples? };
        allowed.beats(&new).then(|| Regression {
            problem: row.problem.clone(),
            baseline_us: old.time_us,
            time_us: new.time_us,
        })
    }

    /// A race's spread does not show a disturbance that lasts all through it. A later race in new processes does.
    fn time_suspects_again(&self, results: &mut Results, rows: &[Row], target: &Target) -> Result<(), Error> {
        for _ in 0..CONFIRMATIONS {
            let slow: Vec<_> = results.results.iter().filter_map(|row| self.regression(row)).collect();
            let suspects: Vec<_> =
                rows.iter().filter(|row| slow.iter().any(|slow| slow.problem == row.problem)).cloned().collect();
            if suspects.is_empty() || results.interrupted {
                break;
            }
            let again = progress::watch(|observer| tuning::bench(&suspects, target, observer))?;
            results.interrupted = again.interrupted;
            for new in again.results.iter().filter(|new| new.is_ok()) {
                let is_same = |row: &&mut ResultRow| {
                    (&row.problem, &row.class, row.device) == (&new.problem, &new.class, new.device)
                };
                for row in results.results.iter_mut().filter(is_same).filter(|row| new.time_us < row.time_us) {
                    *row = ResultRow { calls: row.calls, ..new.clone() };
                }
            }
        }
        Ok(())
    }
}

/// What two runs must share to be compared. A job stays the same job when its source is edited.
fn work(problem: &Problem) -> Problem {
    match problem {
        Problem::Job(job) => Problem::Job(Job { hash: 0, ..job.clone() }),
        _ => problem.canonical(DeviceKind::OpenCl),
    }
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| *percent >= 0.0)
        .map(|percent| percent / 100.0)
        .ok_or("expected a percentage with its sign, such as 5%")
}
