//! The command line. Each command is a module with its `Args` and a `run`.

mod bench;
mod call_log;
mod devices;
mod diff;
mod error;
mod export;
mod features;
mod inputs;
mod jobs;
mod labels;
mod level;
mod optimize;
mod output;
mod preload;
mod profile;
mod progress;
mod record;
mod replay;
mod report;
mod results;
mod run;
mod selftest;
mod serve;
mod similar;
mod sources;
mod store;
mod tune;
mod unpack;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use kernsmith_core::DeviceId;

use error::{Error, Status};

const FIRST_STEPS: &str = "\
To speed up a program:
  kernsmith optimize -- python train.py --steps 20
  kernsmith run -- python train.py

To tune a shape, a CSV of shapes, a model or a trace:
  kernsmith tune gemm:128x768x3072,trans=NT";

#[derive(Parser)]
#[command(version, about, max_term_width = 120, after_help = FIRST_STEPS)]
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
    /// cpu, cuda:N or opencl:N; repeatable [default: the log's, else the first CUDA GPU, else the CPU]
    #[arg(long, global = true)]
    device: Vec<DeviceId>,
    /// The file of results [default: KERNSMITH_STORE, else in your data folder]
    #[arg(long, global = true, value_name = "PATH")]
    store: Option<PathBuf>,
    /// A vendor library to race, by name or path, or `none`; repeatable [default: all that are found]
    #[arg(long, global = true, value_name = "LIBRARY")]
    vendor: Vec<String>,
    /// Prints one JSON object
    #[arg(long, global = true)]
    json: bool,
}

impl Globals {
    /// The device that was named, for a command that can use only one.
    fn one_device(&self) -> Result<Option<DeviceId>, Error> {
        match self.device[..] {
            [] | [_] => Ok(self.device.first().copied()),
            _ => Err(Error::bad_input("this command takes one --device at a time")),
        }
    }

    /// The store's file, which need not exist.
    fn store_path(&self) -> Result<PathBuf, Error> {
        Ok(kernsmith_engine::tuning::store_path(self.store.as_deref())?)
    }
}

#[derive(clap::Subcommand)]
enum Command {
    /// Measures a program, tries changes and kernels on it, verifies them, and stores what makes it faster
    Optimize(optimize::Args),
    /// Lists the devices and vendor libraries of this machine
    Devices,
    /// Searches for the fastest kernel of each problem, verifies it and stores it
    Tune(tune::Args),
    /// Times what would be served beside the vendor, without a search
    Bench(bench::Args),
    /// Runs a program and logs its BLAS and cuBLAS calls, for `tune`
    Record(record::Args),
    /// Runs a program with the changes and kernels that `optimize` and `tune` stored
    Run(run::Args),
    /// Writes a GPU kernel as source, with a launch function and a program that checks and times it
    Export(export::Args),
    /// Looks after the stored results
    #[command(subcommand)]
    Store(store::Command),
    /// Checks the kernels on random problems and configurations
    Selftest(selftest::Args),
    /// Runs the search on a recorded space
    Replay(replay::Args),
    /// Shows where the time goes in a trace or a model
    Profile(profile::Args),
    /// Shows what changed between two traces or models
    Diff(diff::Args),
    /// Writes one offline page: graph, profile, roofline and tuning results
    Report(report::Args),
    /// Serves the app, for tuning and viewing in a browser
    Serve(serve::Args),
    /// Lists the MILEPOST features of each function of a program
    Features(features::Args),
    /// Finds the nearest known functions
    Similar(similar::Args),
    /// Prints a script that completes these commands in a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    /// Runs candidates for a tuning process, which starts it
    #[command(hide = true)]
    Worker,
    /// Unpacks the stored PyTorch changes for the Python process that starts it
    #[command(hide = true)]
    Unpack,
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command, globals } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && output::are_messages_json() => {
            // Clap has no other way to give its message without the usage that follows it.
            let text = error.to_string();
            let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            return ExitCode::from(Error::bad_input(message).report() as u8);
        }
        Err(error) => error.exit(),
    };
    let result = match command {
        Command::Optimize(args) => optimize::run(args, &globals),
        Command::Unpack => unpack::run(&globals),
        Command::Devices => devices::run(&globals),
        Command::Tune(args) => tune::run(args, &globals),
        Command::Bench(args) => bench::run(args, &globals),
        Command::Record(args) => record::run(args, &globals),
        Command::Run(args) => run::run(args, &globals),
        Command::Export(args) => export::run(args, &globals),
        Command::Store(args) => store::run(args, &globals),
        Command::Selftest(args) => selftest::run(args, &globals),
        Command::Completions { shell } => print_completions(shell),
        Command::Worker => kernsmith_engine::tuning::serve_as_worker().map(|()| Status::Done).map_err(Error::failed),
        Command::Replay(args) => replay::run(args, &globals),
        Command::Profile(args) => profile::run(args, &globals),
        Command::Diff(args) => diff::run(args, &globals),
        Command::Report(args) => report::run(&args, &globals),
        Command::Serve(args) => serve::run(args, &globals),
        Command::Features(args) => features::run(args, &globals),
        Command::Similar(args) => similar::run(args, &globals),
    };
    ExitCode::from(result.unwrap_or_else(Error::report) as u8)
}

fn print_completions(shell: clap_complete::Shell) -> Result<Status, Error> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kernsmith", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Done)
}
