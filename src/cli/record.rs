//! `kernsmith record`.

use std::path::PathBuf;

use kernsmith_dropin::{Mode, system};
use kernsmith_engine::record::{Log, Recording};

use super::output::{self, counted};
use super::preload::{self, NOTHING_INTERCEPTED, Program};
use super::{Error, Globals, Status, unpack};

#[derive(clap::Args)]
pub struct Args {
    /// The call log to write. Ranks that record to one file add up
    #[arg(short, long, value_name = "FILE", default_value = "calls.csv")]
    output: PathBuf,
    /// Adds to the calls that the file already holds
    #[arg(long)]
    append: bool,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    Error::unless_file("--output", &args.output)?;
    let mut program = args.program.preload(Mode::Record, globals)?;
    let name = args.output.display();
    let unwritable = |error| format!("cannot write {name}: {error}");
    let recording = Recording::join(&args.output, args.append);
    let recording = recording.map_err(|error| Error::bad_input(unwritable(error)))?;

    let python = unpack::install(&mut program, globals, Mode::Record);
    let status = recording.during(|folder| preload::run(program, Some(folder)));
    drop(python);
    let log = recording.leave(status.is_ok());
    let status = status.unwrap_or_else(|code| std::process::exit(code));
    match log {
        Ok(None) => output::say(NOTHING_INTERCEPTED),
        Ok(Some(log)) => output::say(format!("kernsmith: {name} holds {}", describe(&log))),
        Err(error) if status.success() => return Err(Error::failed(unwritable(error))),
        Err(error) => output::error(unwritable(error)),
    }
    system::exit_like(status)
}

fn describe(log: &Log) -> String {
    let ((problems, calls), (_, left)) = (log.totals(true), log.totals(false));
    let tunable = format!("{} of {}", counted(calls as usize, "call"), counted(problems, "problem"));
    if left == 0 { tunable } else { format!("{tunable}, and {} that cannot be served", counted(left as usize, "call")) }
}
