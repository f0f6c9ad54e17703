//! Starting a program with the drop-in libraries in it, for `record` and `run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, ExitStatus};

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
    pub fn preload(&self, mode: Mode, globals: &Globals) -> Result<Command, Error> {
        Ok(libraries()?.command(&self.command, mode, globals.store.as_deref())?)
    }
}

/// Runs a program to its end, counting its calls in a folder. If it cannot start, this says so, and gives the status
/// that a shell would.
pub fn run(mut program: Command, tally: Option<&Path>) -> Result<ExitStatus, i32> {
    system::supervise(program.envs(tally.map(|folder| (TALLY_VARIABLE, folder)))).map_err(|error| {
        output::error(format!("cannot run {}: {error}", program.get_program().display()));
        if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
    })
}
