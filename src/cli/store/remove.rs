//! `kernsmith store remove`.

use std::io::{self, IsTerminal};

use super::{Filter, describe, open_existing};
use crate::cli::output::{self, counted};
use crate::cli::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Removes the results of every problem on every device, and every change
    #[arg(long, conflicts_with_all = ["inputs", "model", "change"])]
    all: bool,
    /// Does not ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: &Args, globals: &Globals) -> Result<Status, Error> {
    let selection = args.filter.selection(globals)?;
    if !args.all && selection.is_everything() {
        return Err(Error::bad_input("name what to remove: problems, a --change, a --device, a --model, or --all"));
    }
    let store = open_existing(globals)?;
    let mut doomed = Vec::new();
    for device in selection.devices(&store)? {
        let problems = selection.problems(&store, &device)?;
        if selection.has_whole_devices() || !problems.is_empty() {
            output::say(format!("{} on {}", counted(problems.len(), "problem"), describe(&device)));
            doomed.push((device, problems));
        }
    }
    let changes: Vec<_> = selection.changes(&store)?.into_iter().map(|(change, _)| change.key).collect();
    let targets = format!("the changes of {}", counted(changes.len(), "PyTorch target"));
    if !changes.is_empty() {
        output::say(&targets);
    }
    let removes_any = !doomed.is_empty() || !changes.is_empty();
    if removes_any && !args.yes && !is_confirmed()? {
        return Err(Error::failed("nothing was removed"));
    }

    for (device, problems) in &doomed {
        if selection.has_whole_devices() {
            store.remove_device(device)?
        } else {
            store.remove_problems(device, problems)?
        }
    }
    store.remove_changes(&changes)?;
    store.publish()?;
    let removed: usize = doomed.iter().map(|(_, problems)| problems.len()).sum();
    if globals.json {
        output::print_json(&serde_json::json!({ "removed": removed, "removed_changes": changes.len() }))?;
    } else {
        let targets = if changes.is_empty() { String::new() } else { format!(" and {targets}") };
        output::print_line(format!("Removed {}{targets}.", counted(removed, "problem")))?;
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
