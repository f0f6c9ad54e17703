//! The suite that every back end must pass: seeded random problems, each run with random legal configurations.

mod formulas;

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;

use crate::measure::{self, Terms};
use crate::problem::fused::Reducer;
use crate::trial::Data;
use crate::{
    Backend, Candidate, Config, DType, Epilogue, Failure, FailureKind, Gemm, Math, Problem, Space, Trans, Trial,
};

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
#[derive(Clone, Debug)]
pub struct Case {
    /// Reproduces the case.
    pub seed: u64,
    /// The problem, in canonical form.
    pub problem: Problem,
    /// The configurations to run.
    pub configs: Vec<Config>,
}

/// A check that failed.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The case's seed.
    pub seed: u64,
    /// The problem.
    pub problem: Problem,
    /// The configuration, unless the problem itself could not be set up.
    pub config: Option<Config>,
    /// What went wrong.
    pub failure: Failure,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = self.config.as_ref().map_or_else(|| "no configuration".to_owned(), Config::to_string);
        write!(f, "seed {}: {} with {config}: {}", self.seed, self.problem, self.failure)
    }
}

/// What a run of the suite found.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// How many configurations of each family passed.
    pub passed: BTreeMap<String, usize>,
    /// The checks that failed. A crash ends the run, so it is the last.
    pub violations: Vec<Violation>,
}

impl Suite {
    /// Runs the suite. `space_of` is the back end's function from problem to space.
    pub fn run(&self, backend: &mut dyn Backend, space_of: &dyn Fn(&Problem) -> Space) -> Report {
        let kind = backend.device().id.kind();
        Self::run_cases(&self.cases(&|problem| problem.canonical(kind), space_of), backend)
    }

    /// Runs the suite on routines of BLAS 1 and 2 and on expressions, in place of products.
    pub fn run_formulas(&self, backend: &mut dyn Backend, space_of: &dyn Fn(&Problem) -> Space) -> Report {
        let kind = backend.device().id.kind();
        Self::run_cases(&self.formula_cases(&|problem| problem.canonical(kind), space_of), backend)
    }

    fn run_cases(cases: &[Case], backend: &mut dyn Backend) -> Report {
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

    /// The suite's cases.
    pub fn cases(&self, canonical: &dyn Fn(Problem) -> Problem, space_of: &dyn Fn(&Problem) -> Space) -> Vec<Case> {
        self.cases_of(&|_, rng| canonical(self.random_gemm(rng).into()), space_of)
    }

    /// The cases of [`Suite::run_formulas`].
    pub fn formula_cases(
        &self,
        canonical: &dyn Fn(Problem) -> Problem,
        space_of: &dyn Fn(&Problem) -> Space,
    ) -> Vec<Case> {
        self.cases_of(&|seed, rng| canonical(self.random_formula(seed, rng)), space_of)
    }

    fn cases_of(&self, draw: &dyn Fn(u64, &mut Rng) -> Problem, space_of: &dyn Fn(&Problem) -> Space) -> Vec<Case> {
        let case = |seed| {
            let mut rng = Rng::with_seed(seed);
            let problem = draw(seed, &mut rng);
            let space = space_of(&problem);
            let mut configs: Vec<_> = space.default_config().cloned().into_iter().collect();
            configs.extend(space.families.iter().filter_map(|family| family.sample(&mut rng)));
            configs.dedup();
            Case { seed, problem, configs }
        };
        (0..self.cases as u64).map(|index| case(self.seed.wrapping_add(index))).collect()
    }

    fn random_gemm(&self, rng: &mut Rng) -> Gemm {
        let dtype = self.dtypes[rng.usize(..self.dtypes.len())];
        // Fast paths need aligned operands, which sizes drawn freely would almost never give.
        let unit = if rng.bool() { Gemm::FULL_ALIGN / dtype.bytes() } else { 1 };
        let (m, n, k) = (edgy(rng, self.max_size), edgy(rng, self.max_size), edgy(rng, 4 * self.max_size));
        let [trans_a, trans_b] = [(); 2].map(|()| if rng.bool() { Trans::T } else { Trans::N });
        let mut gemm = Gemm {
            batch: [1, 1, 1, 1, 2, 3, 7, rng.usize(..12)][rng.usize(..8)],
            out: if rng.usize(..4) == 0 { dtype.accumulator() } else { dtype },
            math: if dtype == DType::F32 && rng.usize(..4) == 0 { Math::Tf32 } else { Math::Full },
            trans_a,
            trans_b,
            beta_zero: rng.bool(),
            epilogue: if rng.usize(..3) == 0 { Epilogue::ALL[rng.usize(1..4)] } else { Epilogue::None },
            ..Gemm::new(m, n, k, dtype)
        }
        .tight();
        if unit == 1 && rng.usize(..3) == 0 {
            gemm.align = (gemm.out.bytes() << rng.usize(..3)).min(Gemm::FULL_ALIGN);
        }
        let mut padded = |size: usize| (size + if rng.bool() { 0 } else { rng.usize(1..20) }).next_multiple_of(unit);
        [gemm.lda, gemm.ldb, gemm.ldc] = [gemm.lda, gemm.ldb, gemm.ldc].map(&mut padded);
        [gemm.stride_a, gemm.stride_b, gemm.stride_c] = gemm.layouts().map(|layout| padded(layout.tight_stride()));
        match rng.usize(..10) {
            0 => gemm.stride_a = 0,
            1 => gemm.stride_b = 0,
            // Attention heads lie side by side.
            2 => (gemm.stride_c, gemm.ldc) = (gemm.ldc, gemm.ldc * gemm.batch.max(1)),
            _ => {}
        }
        if rng.bool() { gemm.twin() } else { gemm }
    }
}

/// A size that is often zero, tiny, or next to a multiple of a tile.
fn edgy(rng: &mut Rng, max: usize) -> usize {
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
        let beta = if random.beta == 0.0 { 0.0 } else { 1.0 };
        let mut trials =
            vec![Trial { alpha: 1.0, beta, ..random }, Trial { alpha: 0.0, data: Data::NonFinite, ..random }];
        // GELU of an infinity depends on how the formula is arranged.
        if self.problem.as_gemm().is_none_or(|gemm| gemm.epilogue != Epilogue::BiasGelu) {
            trials.push(Trial { alpha: -1.5, data: Data::NonFinite, ..random });
        }
        // The squares of `norm(a*x)` leave the type's range both ways with these.
        if self
            .problem
            .fused()
            .and_then(|fused| fused.formula.reduction())
            .is_some_and(|last| last.reducer == Reducer::Norm)
        {
            let exponent = if self.problem.dtype() == DType::F64 { 700 } else { 90 };
            trials.extend([exponent, -exponent].map(|exponent| Trial { alpha: 2f64.powi(exponent), ..random }));
        }
        for trial in trials {
            measure::check(backend, &trial, 1.0)
                .map_err(|failure| failure.kind.because(format!("{} in {trial:?}", failure.detail)))?;
        }
        Ok(())
    }
}
