//! The worker's view of a device.

use std::path::PathBuf;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::{Binary, Config, Device, Failure, Limits, Problem, Trial};

/// Something that can compute a problem.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
pub enum Candidate {
    /// One of our kernels.
    Generated(Config),
    /// One way to call the back end's vendor library, such as an algorithm or a thread count.
    Vendor(Config),
}

impl Candidate {
    /// The configuration.
    pub fn config(&self) -> &Config {
        match self {
            Self::Generated(config) | Self::Vendor(config) => config,
        }
    }
}

/// A vendor library on this machine. Finding one does not load it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vendor {
    /// Such as `OpenBLAS` or `cuBLAS`.
    pub name: String,
    /// Its file.
    pub path: PathBuf,
}

/// A hash of an output's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(pub u64);

/// What serving a configuration needs, besides the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artefact {
    /// Its kernels, if they are compiled at run time.
    pub binaries: Vec<Binary>,
    /// The scratch memory of one call.
    pub scratch_bytes: usize,
}

/// One device, with at most one vendor library, one open problem and one loaded candidate.
///
/// [`crate::measure`] calls `open`, then for each candidate `load`, any number of `fill`, `run` and `compare` in that
/// order, and `time`. Every problem is in its [canonical](Problem::canonical) form.
pub trait Backend {
    /// The device.
    fn device(&self) -> &Device;

    /// The loaded vendor library's version, as it reports it, with the kernels in use if it says.
    fn vendor_version(&self) -> Option<String>;

    /// Measures the device's peak arithmetic and bandwidth, in about a second.
    fn limits(&mut self) -> Result<Limits, Failure>;

    /// Starts building candidates in the background, for this or a later problem, so that `load` waits less.
    fn compile_ahead(&mut self, _problem: &Problem, _configs: &[Config]) {}

    /// Whether `load` would not have to wait for a compiler.
    fn is_built(&self, _problem: &Problem, _config: &Config) -> bool {
        true
    }

    /// Allocates private operands, replacing the last problem's.
    fn open(&mut self, problem: &Problem) -> Result<(), Failure>;

    /// The ways in which the vendor library can compute the open problem; its default way comes first.
    fn vendor_configs(&mut self) -> Vec<Config>;

    /// Checks, builds and selects a candidate. Loading a recent one again is cheap.
    fn load(&mut self, candidate: &Candidate) -> Result<(), Failure>;

    /// Writes the trial's inputs, and NaN over all output, scratch, padding and guard bands that hold no input.
    fn fill(&mut self, trial: &Trial) -> Result<(), Failure>;

    /// Runs the candidate once on the filled operands, and waits for it.
    fn run(&mut self) -> Result<(), Failure>;

    /// Compares every output element with the reference, within `slack` times the trial's tolerance, and checks that
    /// padding and guard bands are untouched.
    fn compare(&mut self, slack: f64) -> Result<Digest, Failure>;

    /// Runs at least `calls` whole calls on random data, and returns the microseconds that one took.
    fn time(&mut self, calls: usize) -> Result<f64, Failure>;

    /// What a plan file must carry to serve the loaded candidate.
    fn artefact(&mut self) -> Result<Artefact, Failure> {
        Ok(Artefact::default())
    }
}
