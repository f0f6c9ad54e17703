//! The [`Backend`] of any device that runs portable calls.

use kernsmith_core::{
    Artefact, Backend, Binary, Candidate, Closable, Config, Device, Digest, Failure, FailureKind, Limits, Problem,
    Trial,
};

use super::{Call, Enqueue, Harness, Runtime};

/// What a back end adds to its runtime.
pub(crate) trait Provider: Runtime + Sized {
    /// A configuration's source and launches, if it is legal for the problem.
    fn call(&self, problem: &Problem, config: &Config) -> Option<Call>;

    /// Starts compiling in the background.
    fn start(&self, source: &str);

    /// Whether `build` would not have to wait for the compiler.
    fn is_built(&self, source: &str) -> bool;

    /// The code that a plan file must carry, if a library serves this device's kernels without a compiler.
    fn binary(&self, _source: &str) -> Result<Option<Binary>, Failure> {
        Ok(None)
    }

    fn limits(&self) -> Result<Limits, Failure>;
}

/// A loaded vendor library.
pub(crate) trait Library<R: Runtime> {
    fn version(&self) -> String;

    /// The ways in which it computes a problem, its default first.
    fn configs(&self, problem: &Problem) -> Vec<Config>;

    /// One of those ways.
    fn prepare(&self, runtime: &R, problem: &Problem, config: &Config) -> Result<Enqueue<R>, Failure>;
}

/// Fields are dropped in order, so the runtime is last.
pub(crate) struct PortableBackend<R: Provider> {
    device: Device,
    pub harness: Option<Harness<R>>,
    /// That of the loaded candidate, if it is ours.
    source: Option<String>,
    library: Option<Box<dyn Library<R>>>,
    pub runtime: R,
}

fn opened<R: Runtime>(harness: &mut Option<Harness<R>>) -> Result<&mut Harness<R>, Failure> {
    harness.as_mut().ok_or_else(|| FailureKind::Unsupported.because("no problem is open"))
}

impl<R: Provider> PortableBackend<R> {
    pub fn new(device: &Device, runtime: R, library: Option<Box<dyn Library<R>>>) -> Self {
        Self { device: device.clone(), harness: None, source: None, library, runtime }
    }
}

impl<R: Provider> Closable for PortableBackend<R> {
    fn close(&mut self) {
        self.harness = None;
    }
}

impl<R: Provider> Backend for PortableBackend<R> {
    fn device(&self) -> &Device {
        &self.device
    }

    fn vendor_version(&self) -> Option<String> {
        self.library.as_ref().map(|library| library.version())
    }

    fn limits(&mut self) -> Result<Limits, Failure> {
        self.runtime.limits()
    }

    fn compile_ahead(&mut self, problem: &Problem, configs: &[Config]) {
        for call in configs.iter().filter_map(|config| self.runtime.call(problem, config)) {
            self.runtime.start(&call.source);
        }
    }

    fn is_built(&self, problem: &Problem, config: &Config) -> bool {
        self.runtime.call(problem, config).is_none_or(|call| self.runtime.is_built(&call.source))
    }

    fn open(&mut self, problem: &Problem) -> Result<(), Failure> {
        // The last problem's memory may be needed for this one.
        self.close();
        self.harness = Some(Harness::open(&self.runtime, problem)?);
        Ok(())
    }

    fn vendor_configs(&mut self) -> Vec<Config> {
        let both = self.library.as_ref().zip(self.harness.as_ref());
        both.map_or_else(Vec::new, |(library, harness)| library.configs(harness.problem()))
    }

    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure> {
        let (harness, runtime) = (opened(&mut self.harness)?, &self.runtime);
        harness.deselect();
        self.source = None;
        let problem = harness.problem().clone();
        let illegal =
            || FailureKind::Unsupported.because(format!("{candidate} cannot compute {problem} on this device"));
        match candidate {
            Candidate::Generated(config) => {
                let call = runtime.call(&problem, config).ok_or_else(illegal)?;
                self.source = Some(call.source.clone());
                harness.load(runtime, call)
            }
            Candidate::Vendor(config) => {
                let library = self.library.as_ref().filter(|library| library.configs(&problem).contains(config));
                harness.select(runtime, library.ok_or_else(illegal)?.prepare(runtime, &problem, config)?, 0)
            }
        }
    }

    fn fill(&mut self, trial: &Trial) -> Result<(), Failure> {
        opened(&mut self.harness)?.fill(&self.runtime, trial)
    }

    fn run(&mut self) -> Result<(), Failure> {
        opened(&mut self.harness)?.run(&self.runtime)
    }

    fn compare(&mut self, slack: f64) -> Result<Digest, Failure> {
        opened(&mut self.harness)?.compare(&self.runtime, slack)
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        opened(&mut self.harness)?.time(&self.runtime, calls)
    }

    fn artefact(&mut self) -> Result<Artefact, Failure> {
        let scratch_bytes = opened(&mut self.harness)?.scratch_bytes()?;
        let binary = self.source.as_deref().map_or(Ok(None), |source| self.runtime.binary(source))?;
        Ok(Artefact { binaries: binary.into_iter().collect(), scratch_bytes })
    }
}
