//! The conformance suite in a worker, on a machine that needs no cargo.

use std::rc::Rc;
use std::time::Duration;

use kernsmith_core::conformance::{Case, Report, Suite, Violation};
use kernsmith_core::{DType, Device, DeviceId, Problem, Space, Value};
use kernsmith_tune::worker::{Clock, Halt, Setup, Worker};
use serde::Serialize;

use crate::tuning::{Observer, Target, TuningError, backends};

/// Which cases to run.
pub struct Selection {
    /// The suite. With no types, it takes all that the device has.
    pub suite: Suite,
    /// The [groups](Suite::groups) of operations, each of which gets the whole suite.
    pub groups: Vec<&'static str>,
    /// Parameters to pin.
    pub fixes: Vec<(String, Value)>,
}

/// What came of the cases.
#[derive(Serialize)]
pub struct Findings {
    /// Where they ran.
    pub device: DeviceId,
    /// How many ran.
    pub cases: usize,
    /// What passed, and what did not.
    #[serde(flatten)]
    pub report: Report,
}

/// Runs cases until all are done or the run is cancelled. One that outlasts the deadline has hung.
pub fn run(
    device: Device,
    cases: &[Case],
    deadline: Duration,
    target: &Target,
    observer: &Observer,
) -> Result<Findings, TuningError> {
    let mut findings = Findings { device: device.id, cases: 0, report: Report::default() };
    let clock = Rc::new(Clock::start(observer.cancel.clone()));
    let mut worker = Worker::new(target.launch(), Setup { device, vendor: None, job: None }, clock);
    match findings.gather(&mut worker, cases, deadline, observer) {
        Ok(()) | Err(Halt::Cancelled) => Ok(findings),
        Err(halt) => Err(TuningError::Failed(halt.to_string())),
    }
}

impl Selection {
    /// The cases for a device, and how many more it has no kernel for.
    pub fn cases_for(&self, device: &Device) -> Result<(Vec<Case>, usize), TuningError> {
        let canonical = |problem: Problem| problem.canonical(device.id.kind());
        let draw = |suite: &Suite, space_of: &dyn Fn(&Problem) -> Space| {
            self.groups.iter().flat_map(|group| suite.cases_of(group, &canonical, space_of)).collect::<Vec<_>>()
        };
        let is_supported = |dtype: &DType| {
            let cases = draw(&Suite { seed: 0, cases: 16, dtypes: vec![*dtype], max_size: 64 }, &|_| Space::default());
            cases.iter().any(|case| !backends::space(&case.problem, device).families.is_empty())
        };
        if let Some(dtype) = self.suite.dtypes.iter().find(|dtype| !is_supported(dtype)) {
            return Err(TuningError::Usage(format!("{} has no kernels for {dtype}", device.id)));
        }
        let mut dtypes = self.suite.dtypes.clone();
        dtypes.extend(DType::ALL.into_iter().filter(|dtype| self.suite.dtypes.is_empty() && is_supported(dtype)));
        if dtypes.is_empty() {
            return Err(TuningError::Usage(format!("{} has no kernels for {}", device.id, self.groups.join(" or "))));
        }
        let fixes = &self.fixes;
        let fixed_space = |problem: &Problem| {
            fixes.iter().try_fold(backends::space(problem, device), |space, (name, value)| space.fixed(name, value))
        };

        let mut cases = draw(&Suite { dtypes, ..self.suite }, &|problem| fixed_space(problem).unwrap_or_default());
        let complaint = cases.iter().find_map(|case| fixed_space(&case.problem).err());
        let left_out = cases.extract_if(.., |case| case.configs.is_empty()).count();
        if cases.is_empty() {
            let why = complaint.map_or_else(|| format!("{} has no kernel for any", device.id), |why| why.to_string());
            return Err(TuningError::Usage(format!("no case is left to run: {why}")));
        }
        Ok((cases, left_out))
    }
}

impl Findings {
    fn gather(
        &mut self,
        worker: &mut Worker,
        cases: &[Case],
        deadline: Duration,
        observer: &Observer,
    ) -> Result<(), Halt> {
        worker.start()?.map_err(|failure| Halt::NoWorker(format!("cannot use {}: {}", self.device, failure.detail)))?;
        let wanted =
            cases.iter().flat_map(|case| case.configs.iter().map(|config| (case.problem.clone(), config.clone())));
        worker.compile_ahead(wanted.collect())?;
        for case in cases {
            self.run_case(worker, case, deadline, observer)?;
            self.cases += 1;
        }
        Ok(())
    }

    fn run_case(
        &mut self,
        worker: &mut Worker,
        case: &Case,
        deadline: Duration,
        observer: &Observer,
    ) -> Result<(), Halt> {
        let Err(failure) = worker.conform(case, deadline)? else {
            case.configs
                .iter()
                .for_each(|config| *self.report.passed.entry(config.family().to_owned()).or_default() += 1);
            return Ok(());
        };
        // A case runs whole, to share its references. To name the culprit, its configurations then run one by one.
        let known = self.report.violations.len();
        if case.configs.len() > 1 {
            for config in &case.configs {
                self.run_case(worker, &Case { configs: vec![config.clone()], ..case.clone() }, deadline, observer)?;
            }
        }
        if self.report.violations.len() == known {
            let config = case.configs.first().filter(|_| case.configs.len() == 1).cloned();
            let violation = Violation { seed: case.seed, problem: case.problem.clone(), config, failure };
            observer.note(&violation.to_string());
            self.report.violations.push(violation);
        }
        Ok(())
    }
}
