//! `kernsmith unpack`, for Python's `kernsmith.enable()`, and the same for `run` and `record`.

use std::io::{self, Write};
use std::process::Command;

use kernsmith_dropin::Mode;
use kernsmith_engine::changes::{self, Unpacked};

use super::{Error, Globals, Status, output};

/// Prints where the stored changes are, and keeps them there until its input ends.
pub fn run(globals: &Globals) -> Result<Status, Error> {
    let unpacked = or_warn(globals, Mode::Serve);
    let hook = serde_json::to_string(&unpacked.as_ref().map(|unpacked| &unpacked.hook)).map_err(Error::failed)?;
    writeln!(io::stdout(), "{hook}")?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(Status::Done)
}

/// A program runs without whatever cannot be had.
fn or_warn(globals: &Globals, mode: Mode) -> Option<Unpacked> {
    let unpacked = changes::unpack(globals.store.as_deref(), mode).map_err(warn_of_all).ok()??;
    unpacked
        .refusal
        .iter()
        .for_each(|error| output::warn(format!("the stored PyTorch changes are not applied: {error}")));
    Some(unpacked)
}

fn warn_of_all(error: io::Error) {
    output::warn(format!("PyTorch's operators and stored changes are left out: {error}"));
}

/// Has a command load the Python side, which stays unpacked for as long as the result is kept.
pub fn install(command: &mut Command, globals: &Globals, mode: Mode) -> Option<Unpacked> {
    or_warn(globals, mode).filter(|unpacked| unpacked.hook.install(command).map_err(warn_of_all).is_ok())
}
