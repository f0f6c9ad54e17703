//! How a command ends.

use std::fmt::Display;
use std::io;
use std::path::Path;

use kernsmith_engine::tuning::TuningError;
use kernsmith_tune::store::StoreError;

use super::output::{Level, tell};

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    /// Something failed; the other rows were still printed.
    Failed = 1,
    BadInput = 2,
    /// The gate of `bench --baseline` tripped.
    Regression = 3,
    Interrupted = 130,
}

/// Why a command stopped early.
#[derive(Debug)]
pub struct Error {
    status: Status,
    message: String,
}

impl Error {
    /// The input or the usage is wrong.
    pub fn bad_input(message: impl Display) -> Self {
        Self { status: Status::BadInput, message: message.to_string() }
    }

    /// The work could not be done.
    pub fn failed(message: impl Display) -> Self {
        Self { status: Status::Failed, message: message.to_string() }
    }

    /// Refuses `-` as the value of a flag whose file cannot be standard output.
    pub fn unless_file(flag: &str, path: &Path) -> Result<(), Self> {
        if path == "-" { Err(Self::bad_input(format!("{flag} needs a file, not standard output"))) } else { Ok(()) }
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> Status {
        match self.status {
            Status::Done => {}
            Status::BadInput => tell(Level::BadInput, self.message),
            _ => tell(Level::Failed, self.message),
        }
        self.status
    }
}

impl From<io::Error> for Error {
    /// For writes of results, where a reader that has seen enough is no error.
    fn from(error: io::Error) -> Self {
        let status = if error.kind() == io::ErrorKind::BrokenPipe { Status::Done } else { Status::Failed };
        Self { status, message: format!("cannot write the results: {error}") }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        TuningError::from(error).into()
    }
}

impl From<TuningError> for Error {
    fn from(error: TuningError) -> Self {
        if matches!(error, TuningError::Usage(_)) { Self::bad_input(error) } else { Self::failed(error) }
    }
}
