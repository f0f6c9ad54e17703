//! A job as a back end. It has no vendor, no floor and only its own inputs, so most of a back end's work falls away.

use std::fmt::Display;

use kernsmith_core::{Backend, Candidate, Config, Device, Digest, Failure, FailureKind, Limits, Problem, Trial};

use super::watched::Watched;

/// What differs between a kernel and a program. The methods are those of [`Backend`].
pub(super) trait Runner {
    /// Prepares the inputs, and learns the right answer.
    fn open(&mut self, device: &Device) -> Result<(), Failure>;
    fn load(&mut self, config: &Config) -> Result<(), Failure>;
    fn run(&mut self) -> Result<(), Failure>;
    fn compare(&mut self) -> Result<Digest, Failure>;
    fn time(&mut self, calls: usize) -> Result<f64, Failure>;
}

pub(super) struct JobBackend {
    pub device: Device,
    pub problem: Problem,
    pub watched: Watched,
    pub runner: Box<dyn Runner>,
}

pub(super) fn outside_space() -> Failure {
    FailureKind::Unsupported.because("it is outside the job's space")
}

impl JobBackend {
    /// Refuses to measure one version of the sources under the hash of another.
    fn check_current(&self, problem: &Problem) -> Result<(), Failure> {
        let changed = |what: &dyn Display| {
            FailureKind::Surroundings.because(format!("{what} changed while the job was being tuned"))
        };
        match self.watched.changed() {
            Some(path) => Err(changed(&path.display())),
            None if *problem != self.problem => Err(changed(&"a file")),
            None => Ok(()),
        }
    }
}

impl Backend for JobBackend {
    fn device(&self) -> &Device {
        &self.device
    }

    fn vendor_version(&self) -> Option<String> {
        None
    }

    fn limits(&mut self) -> Result<Limits, Failure> {
        Ok(Limits::default())
    }

    fn open(&mut self, problem: &Problem) -> Result<(), Failure> {
        self.check_current(problem)?;
        self.runner.open(&self.device)
    }

    fn vendor_configs(&mut self) -> Vec<Config> {
        Vec::new()
    }

    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure> {
        self.check_current(&self.problem)?;
        self.runner.load(candidate.config())
    }

    fn fill(&mut self, _trial: &Trial) -> Result<(), Failure> {
        Ok(())
    }

    fn run(&mut self) -> Result<(), Failure> {
        self.runner.run()
    }

    fn compare(&mut self, _slack: f64) -> Result<Digest, Failure> {
        self.runner.compare()
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        self.runner.time(calls)
    }
}
