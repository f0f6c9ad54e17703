//! The suite that every back end must pass: seeded random problems, each run with random legal configurations.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::measure::{self, Terms};
use crate::problem::OPERATIONS;
use crate::trial::Data;
use crate::{Backend, Candidate, Config, DType, FULL_ALIGN, Failure, FailureKind, Problem, Space, Trial};

/// How much to test.
#[derive(Clone, Debug)]
pub struct Suite {
    /// Case `i` depends only on `seed + i`, so a failing case can be run alone.
    pub seed: u64,
    /// How many problems.
    pub cases: usize,
    /// The input types to draw from.
    pub dtypes: Vec<DType>,
    /// The largest m and n; k goes to four times this.
    pub max_size: usize,
}

/// One problem, with the default configuration and a random one of each family.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    /// Reproduces the case.
    pub seed: u64,
    /// The problem, in canonical form.
    pub problem: Problem,
    /// The configurations to run.
    pub configs: Vec<Config>,
}

/// A check that failed.
#[derive(Clone, Debug, Serialize)]
pub struct Violation {
    /// The case's seed.
    pub seed: u64,
    /// The problem.
    pub problem: Problem,
    /// The configuration, unless the problem itself could not be set up.
    pub config: Option<Config>,
    /// What went wrong.
    #[serde(flatten)]
    pub failure: Failure,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = self.config.as_ref().map_or_else(String::new, |config| format!(" with {config}"));
        write!(f, "seed {}: {}{config}: {}", self.seed, self.problem, self.failure)
    }
}

/// What a run of the suite found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// How many configurations of each family passed.
    pub passed: BTreeMap<String, usize>,
    /// The checks that failed. A crash ends the run, so it is the last.
    pub violations: Vec<Violation>,
}

impl Suite {
    /// Every group of operations that has cases.
    pub fn groups() -> BTreeSet<&'static str> {
        OPERATIONS.iter().filter(|op| op.draw.is_some()).map(|op| op.group).collect()
    }

    /// Runs a group's cases. `space_of` is the back end's function from problem to space.
    pub fn run(&self, group: &str, backend: &mut dyn Backend, space_of: &dyn Fn(&Problem) -> Space) -> Report {
        let kind = backend.device().id.kind();
        Self::run_cases(&self.cases_of(group, &|problem| problem.canonical(kind), space_of), backend)
    }

    /// Runs cases until all are done or one crashes.
    pub fn run_cases(cases: &[Case], backend: &mut dyn Backend) -> Report {
        for case in cases {
            backend.compile_ahead(&case.problem, &case.configs);
        }
        let mut report = Report::default();
        for case in cases {
            case.run(backend, &mut report);
            if report.violations.last().is_some_and(|violation| violation.failure.kind == FailureKind::Crash) {
                break;
            }
        }
        report
    }

    /// The cases of one of the [groups](Suite::groups). Seeds take its operations in turn.
    pub fn cases_of(
        &self,
        group: &str,
        canonical: &dyn Fn(Problem) -> Problem,
        space_of: &dyn Fn(&Problem) -> Space,
    ) -> Vec<Case> {
        let draws: Vec<_> = OPERATIONS.iter().filter(|op| op.group == group).filter_map(|op| op.draw).collect();
        let count = draws.len() as u64;
        let case = |seed| {
            let mut rng = Rng::with_seed(seed);
            let problem = canonical(draws[(seed % count) as usize](self, seed / count, &mut rng));
            let space = space_of(&problem);
            let mut configs: Vec<_> = space.default_config().cloned().into_iter().collect();
            configs.extend(space.families.iter().filter_map(|family| family.sample(&mut rng)));
            configs.dedup();
            Case { seed, problem, configs }
        };
        (0..self.cases as u64).map(|index| case(self.seed.wrapping_add(index))).collect()
    }

    pub(crate) fn dtype(&self, rng: &mut Rng) -> DType {
        self.dtypes[rng.usize(..self.dtypes.len())]
    }

    /// Whether a formula's operands are contiguous and aligned, their alignment, and the rows and columns of its grid.
    pub(crate) fn grid(&self, dtype: DType, rng: &mut Rng) -> (bool, usize, [usize; 2]) {
        // Fast paths need such operands, which free draws would almost never give.
        let is_plain = rng.bool();
        let align = if is_plain || rng.bool() { FULL_ALIGN } else { (dtype.bytes() << rng.usize(..2)).min(FULL_ALIGN) };
        let (rows, columns) = (edge_size(rng, self.max_size), edge_size(rng, 4 * self.max_size));
        (is_plain, align, [rows, if is_plain { columns.next_multiple_of(4) } else { columns }])
    }
}

/// A size that is often zero, tiny, or next to a multiple of a tile.
pub(crate) fn edge_size(rng: &mut Rng, max: usize) -> usize {
    match rng.usize(..32) {
        0 => 0,
        1..=2 => 1,
        3..=8 => rng.usize(2..=17).min(max),
        9..=19 => (rng.usize(1..=max).next_multiple_of(8 << rng.usize(..4)) + rng.usize(..3) - 1).min(max),
        _ => rng.usize(1..=max),
    }
}

impl Case {
    /// Runs every configuration of this case, and adds what happened to the report.
    pub fn run(&self, backend: &mut dyn Backend, report: &mut Report) {
        let violation = |config: Option<&Config>, failure| Violation {
            seed: self.seed,
            problem: self.problem.clone(),
            config: config.cloned(),
            failure,
        };
        let no_kernel = FailureKind::Unsupported.because("no kernel is legal");
        if let Err(failure) = if self.configs.is_empty() { Err(no_kernel) } else { backend.open(&self.problem) } {
            return report.violations.push(violation(None, failure));
        }
        for config in &self.configs {
            match self.check(backend, config) {
                Ok(()) => *report.passed.entry(config.family().to_owned()).or_default() += 1,
                Err(failure) if failure.kind == FailureKind::Crash => {
                    return report.violations.push(violation(Some(config), failure));
                }
                Err(failure) => report.violations.push(violation(Some(config), failure)),
            }
        }
    }

    fn check(&self, backend: &mut dyn Backend, config: &Config) -> Result<(), Failure> {
        measure::verify(backend, &self.problem, &Candidate::Generated(config.clone()), &Terms::default())?;
        let random = Trial { seed: self.seed, ..Trial::standard(Data::Random, &self.problem) };
        for trial in self.problem.edge_trials(random) {
            measure::check(backend, &trial, 1.0)
                .map_err(|failure| failure.kind.because(format!("{} in {trial:?}", failure.detail)))?;
        }
        Ok(())
    }
}
