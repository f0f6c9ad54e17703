//! `kernsmith store pack`.

use std::path::PathBuf;

use kernsmith_files::Destination;
use kernsmith_tune::store::PLAN_FILE;

use super::{Filter, open_existing};
use crate::cli::output::{self, counted};
use crate::cli::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// The plan file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(args: &Args, globals: &Globals) -> Result<Status, Error> {
    Error::unless_file("--output", &args.output)?;
    let (selection, name) = (args.filter.selection(globals)?, args.output.display());
    let unwritable = |error| format!("cannot write {name}: {error}");
    let file = Destination::claim(&args.output, PLAN_FILE).map_err(|error| Error::bad_input(unwritable(error)))?;
    let plan = selection.plan(&open_existing(globals)?)?;
    let winners: usize = plan.devices.iter().map(|section| section.entries.len()).sum();
    let changes = plan.changes.len();
    if winners + changes == 0 {
        return Err(Error::bad_input("there are no winners to pack; `store list` shows what is stored"));
    }
    file.replace(&plan.to_bytes()).map_err(|error| Error::failed(unwritable(error)))?;

    if globals.json {
        output::print_json(
            &serde_json::json!({ "file": name.to_string(), "winners": winners, "changes": changes, "binaries": plan.binaries.len() }),
        )?;
    } else {
        let changes = if changes == 0 {
            String::new()
        } else {
            format!(" and the code for {}", counted(changes, "PyTorch target"))
        };
        output::print_line(format!(
            "Wrote {}{changes} to {name}. KERNSMITH_PLAN={name} serves them.",
            counted(winners, "winner")
        ))?;
    }
    Ok(Status::Done)
}
