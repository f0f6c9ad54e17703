//! `kernsmith store remove`.

use std::io::{self, IsTerminal};

use super::{Selection, describe, open_existing};
use crate::cli::output::{self, counted};
use crate::cli::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Removes the results of every problem on every device
    #[arg(long, conflicts_with_all = ["inputs", "model"])]
    all: bool,
    /// Does not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: &Args, globals: &Globals) -> Result<Status, Error> {
    let filter = args.selection.filter(globals)?;
    if !args.all && filter.problems.is_none() && filter.model.is_empty() && filter.devices.is_empty() {
        return Err(Error::bad_input("name what to remove: problems, a --device, a --model, or --all"));
    }
    let store = open_existing(globals)?;
    let mut doomed = Vec::new();
    for device in filter.devices(&store)? {
        let problems = filter.problems(&store, &device)?;
        if filter.problems.is_none() || !problems.is_empty() {
            output::say(format!("{} on {}", counted(problems.len(), "problem"), describe(&device)));
            doomed.push((device, problems));
        }
    }
    if !doomed.is_empty() && !args.yes && !is_confirmed()? {
        return Err(Error::failed("nothing was removed"));
    }

    for (device, problems) in &doomed {
        if filter.problems.is_none() {
            store.remove_device(device)?
        } else {
            store.remove_problems(device, problems)?
        }
    }
    store.publish()?;
    let removed: usize = doomed.iter().map(|(_, problems)| problems.len()).sum();
    if globals.json {
        output::print_json(&serde_json::json!({ "removed": removed }))?;
    } else {
        output::print_line(format!("Removed {}.", counted(removed, "problem")))?;
    }
    Ok(Status::Done)
}

fn is_confirmed() -> Result<bool, Error> {
    output::say("Remove their winners and all their measurements? [y/N]");
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer).unwrap_or(0) == 0 && !io::stdin().is_terminal() {
        return Err(Error::bad_input("there is no one to ask, so nothing was removed; --yes removes without asking"));
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
