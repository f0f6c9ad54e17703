//! A folder with a job in it, and the job's back end.

use std::fs;
use std::path::PathBuf;

use kernsmith_core::device::CpuSpec;
use kernsmith_core::measure::{self, Terms};
use kernsmith_core::{Backend, Candidate, Config, Device, DeviceId, Failure, Hardware, Outcome, Problem};
use kernsmith_program::Error;
use kernsmith_program::job::Job;
use tempfile::TempDir;

pub struct Project(TempDir);

pub struct Opened {
    backend: Box<dyn Backend>,
    problem: Problem,
    default: Config,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::Builder::new().prefix("a job").tempdir().unwrap());
        files.iter().for_each(|(name, content)| project.write(name, content));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn load(&self) -> Result<Job, Error> {
        Job::load(&self.path("job.toml"))
    }

    pub fn open(&self) -> Result<Opened, Failure> {
        let job = self.load().unwrap();
        let (problem, default) = (job.problem(), job.space().default_config().unwrap().clone());
        let spec = CpuSpec { isa: "portable".into(), is_amd: false, l1_bytes: 0, l2_bytes: 0, l3_bytes: 0 };
        let device = Device {
            id: DeviceId::Cpu,
            model: "test".into(),
            threads: 1,
            software: String::new(),
            unique: "cpu".into(),
            memory_bytes: 1 << 30,
            hardware: Hardware::Cpu(spec),
        };
        let mut backend = job.into_backend(&device, self.0.path(), || unreachable!("these jobs run on the CPU"))?;
        backend.open(&problem)?;
        Ok(Opened { backend, problem, default })
    }
}

impl Opened {
    /// Judges the default configuration with one value changed.
    pub fn evaluate(&mut self, name: &str, value: &str) -> Outcome {
        let candidate = Candidate::Generated(self.default.clone().with(name, value));
        measure::evaluate(&mut *self.backend, &self.problem, &candidate, &Terms::default())
    }
}
