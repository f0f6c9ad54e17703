//! The command line. Each command is a module with its `Args` and a `run`.

mod diff;
mod error;
mod features;
mod profile;
mod replay;
mod similar;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use kernsmith_core::DeviceId;

use error::{Error, Status};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

/// The flags that every command takes.
#[derive(clap::Args)]
#[command(next_help_heading = "Everywhere")]
struct Globals {
    /// cpu, cuda:N or opencl:N [default: the log's, else the first CUDA GPU, else the CPU]
    #[arg(long, global = true)]
    device: Vec<DeviceId>,
    /// The file of results [default: in your data folder]
    #[arg(long, global = true, env = "KERNSMITH_STORE", value_name = "PATH")]
    store: Option<PathBuf>,
    /// A vendor library to race, by name or path; repeatable
    #[arg(long, global = true, value_name = "LIBRARY")]
    vendor: Vec<String>,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Runs the search on a recorded space
    Replay(replay::Args),
    /// Shows where the time goes in a trace or a model
    Profile(profile::Args),
    /// Shows what changed between two traces or models
    Diff(diff::Args),
    /// Lists the MILEPOST features of each function of a program
    Features(features::Args),
    /// Finds the nearest known functions
    Similar(similar::Args),
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command, globals } = Cli::parse();
    let result = match command {
        Command::Replay(args) => replay::run(args, &globals),
        Command::Profile(args) => profile::run(args, &globals),
        Command::Diff(args) => diff::run(args, &globals),
        Command::Features(args) => features::run(args, &globals),
        Command::Similar(args) => similar::run(args, &globals),
    };
    ExitCode::from(result.unwrap_or_else(Error::report) as u8)
}
