//! `kernsmith store`.

mod changes;
mod check;
mod list;
mod merge;
mod pack;
mod remove;

use std::path::PathBuf;

use kernsmith_core::plan::DeviceKey;
use kernsmith_engine::input::Inputs;
use kernsmith_engine::selection::Selection;
use kernsmith_engine::tuning::backends;
use kernsmith_tune::store::Store;

use super::inputs::Dims;
use super::{Error, Globals, Status, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists the winners and the PyTorch changes, or every measurement
    List(list::Args),
    /// Verifies and races the winners again, and retires those that no longer win
    Check(Filter),
    /// Adds other stores to this one
    Merge(merge::Args),
    /// Writes a plan file to ship, which KERNSMITH_PLAN serves
    Pack(pack::Args),
    /// Forgets problems, changes or devices, after asking
    Remove(remove::Args),
}

pub fn run(command: Command, globals: &Globals) -> Result<Status, Error> {
    match command {
        Command::List(args) => list::run(&args, globals),
        Command::Check(filter) => check::run(&filter, globals),
        Command::Merge(args) => merge::run(&args, globals),
        Command::Pack(args) => pack::run(&args, globals),
        Command::Remove(args) => remove::run(&args, globals),
    }
}

/// The store, for a command that has nothing to do without one.
fn open_existing(globals: &Globals) -> Result<Store, Error> {
    let path = globals.store_path()?;
    if !path.exists() {
        return Err(Error::bad_input(format!("there is no store at {}; `kernsmith tune` makes one", path.display())));
    }
    Ok(Store::open_existing(&path)?)
}

/// The arguments that pick a part of the store.
#[derive(clap::Args)]
pub struct Filter {
    /// Only these problems, given as to `tune` [default: all]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    dims: Dims,
    /// Only devices whose model has this text in it, such as H100, whether or not they are on this machine
    #[arg(long, value_name = "TEXT")]
    model: Option<String>,
    /// Only PyTorch changes whose target has this text in it, such as ResNet
    #[arg(long, value_name = "TEXT")]
    change: Option<String>,
}

impl Filter {
    fn selection(&self, globals: &Globals) -> Result<Selection, Error> {
        let inputs = Inputs::read(&self.inputs, &self.dims.dim)?;
        inputs.warnings.iter().for_each(output::warn);
        let (inputs, model) = ((!self.inputs.is_empty()).then_some(inputs), self.model.as_deref().unwrap_or_default());
        Ok(Selection::new(inputs, self.change.as_deref(), &globals.device, model)?)
    }
}

/// A kind of device, as headings name it.
fn describe(key: &DeviceKey) -> String {
    format!("{} ({})", backends::of(key.kind).name, output::model(&key.model, key.threads))
}
