//! Starting a program with the drop-in libraries in it, for `record` and `run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{self, Command, ExitStatus};

use kernsmith_dropin::{Mode, TALLY_VARIABLE, system};
use kernsmith_engine::launch::Libraries;

use super::{Error, Globals, output};

/// What both commands say when no call came.
pub const NOTHING_INTERCEPTED: &str = "\
kernsmith: no BLAS or cuBLAS call was intercepted. The program may
  - multiply no matrices, or do so in its own kernels (ONNX Runtime, JAX, Triton, oneDNN, Eigen, Go),
  - have its BLAS linked in statically, or call it through a handle from dlopen (Julia, ctypes),
  - run its work under a cleared environment, as setuid, in a container or on another machine.";

/// The program's command line.
#[derive(clap::Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// A program that is ready to start.
pub struct Preloaded(pub Command);

/// Finds the drop-in libraries, and warns if one is missing.
pub fn libraries() -> Result<Libraries, Error> {
    let libraries = Libraries::find()?;
    libraries.warning.iter().for_each(output::warn);
    Ok(libraries)
}

impl Program {
    pub fn words(&self) -> &[OsString] {
        &self.command
    }

    /// Finds the libraries, and sets up the program's environment.
    pub fn preload(&self, mode: Mode, globals: &Globals) -> Result<Preloaded, Error> {
        Ok(Preloaded(libraries()?.command(&self.command, mode, globals.store.as_deref())?))
    }
}

impl Preloaded {
    /// Runs the program to its end, counting its calls in a folder. If it cannot start, this says so, and gives the
    /// status that a shell would.
    pub fn run(mut self, tally: Option<&Path>) -> Result<ExitStatus, NotStarted> {
        self.0.envs(tally.map(|folder| (TALLY_VARIABLE, folder)));
        system::supervise(&mut self.0).map_err(|error| {
            output::error(format!("cannot run {}: {error}", self.0.get_program().display()));
            NotStarted(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
        })
    }
}

/// A program that could not be started.
pub struct NotStarted(i32);

impl NotStarted {
    pub fn exit(self) -> ! {
        process::exit(self.0)
    }
}
