//! Tuning and timing, for the commands and the app: from rows of input to rows of results, on the back ends of this
//! build.
//!
//! Nothing here prints. An [`Observer`] hears of progress and can cancel.

pub mod backends;
mod check;
mod choice;
pub mod gate;
pub mod job;
mod learning;
mod level;
mod libraries;
mod placement;
mod results;
mod run;
mod shard;
pub mod stored;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io};

use kernsmith_core::{DeviceId, Value};
pub use kernsmith_dispatch::Origin;
use kernsmith_tune::session::SessionError;
pub use kernsmith_tune::session::{Effort, Event, Observer, Stage};
use kernsmith_tune::store::StoreError;
use kernsmith_tune::worker::{self, Launch};

pub use check::{Checked, Verdict, check};
pub use level::{LevelResult, teams, tune_level};
pub use libraries::check_vendor_names;
pub use results::{DeviceSummary, ResultRow, Results, Served, VendorTime, allowance};
pub use run::{bench, tune};
pub use shard::Shard;
pub use stored::store_path;

/// The budget of a run that names none.
pub const DEFAULT_BUDGET: Duration = Duration::from_secs(30);

/// The most problems that one session holds. Each takes tens of kilobytes, and an input may have a million.
const SESSION_PROBLEMS: usize = 1024;

/// Names what to start in place of this executable, such as a script that runs it in an emulator or a sanitiser.
const WORKER_VARIABLE: &str = "KERNSMITH_WORKER";

/// Where and against whom problems run.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The devices. With none, each row's own is used, else the first CUDA GPU, else the CPU.
    pub devices: Vec<DeviceId>,
    /// The threads that CPU kernels may use, in place of each row's own or of all.
    pub threads: Option<usize>,
    /// Vendor libraries by name or path, or `none`. With none, the rows' own are raced, else all that are found.
    pub vendors: Vec<String>,
    /// The store, in place of the usual one.
    pub store: Option<PathBuf>,
    /// The `kernsmith` executable, in place of the one on the `PATH`.
    pub worker: Option<PathBuf>,
    /// Parameters to pin.
    pub fixes: Vec<(String, Value)>,
}

/// Why a run gave no results.
#[derive(Debug, thiserror::Error)]
pub enum TuningError {
    /// What was asked for does not exist, or would harm a file. The store was not touched.
    #[error("{0}")]
    Usage(String),
    /// The store, the plan file or the worker failed.
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for TuningError {
    fn from(error: StoreError) -> Self {
        if error.is_refusal() { Self::Usage(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

impl TuningError {
    /// A fault in an input.
    pub(crate) fn at(place: impl Display, what: impl Display) -> Self {
        Self::Usage(format!("{place}: {what}"))
    }

    pub(crate) fn at_line(file: &str, line: usize, what: impl Display) -> Self {
        Self::at(format!("{file}, line {line}"), what)
    }
}

impl From<SessionError> for TuningError {
    fn from(error: SessionError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Target {
    /// The devices that were named, or else this one, which may be left to the default.
    fn devices_or(&self, other: Option<DeviceId>) -> impl Iterator<Item = Option<DeviceId>> {
        self.devices.iter().copied().map(Some).chain(self.devices.is_empty().then_some(other))
    }

    /// The command that starts a worker.
    pub fn launch(&self) -> Launch {
        let named = env::var_os(WORKER_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let program = named.or_else(|| self.worker.clone()).unwrap_or_else(|| "kernsmith".into());
        Launch { program, args: vec!["worker".into()] }
    }
}

/// Makes this process a worker for the one that started it.
pub fn serve_as_worker() -> io::Result<()> {
    worker::serve(|setup| match &setup.job {
        Some(job) => job::backend(job, &setup.device),
        None => (backends::of(setup.device.id.kind()).backend)(&setup.device, setup.vendor.as_ref()),
    })
}
