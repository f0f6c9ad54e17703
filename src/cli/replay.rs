//! `kernsmith replay`.

use super::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _globals: &Globals) -> Result<Status, Error> {
    Err(Error::failed("this command is not built yet"))
}
