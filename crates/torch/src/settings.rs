//! Telling the Python side what to do. `kernsmith_torch/settings.py` reads the same JSON.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use serde::Serialize;

use crate::Cache;

const VARIABLE: &str = "KERNSMITH_TORCH";
/// In the folder in which calls are counted: a line for each target that some process has changed.
const APPLIED: &str = "changes";

/// What a PyTorch process is to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Apply the records.
    #[default]
    Serve,
    /// Apply them, and report the calls of modules with their times.
    Survey,
    /// Try changes on the calls that a survey found.
    Try,
}

/// A task with its details.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Settings {
    /// The task.
    pub task: Task,
    /// The folder of each record to apply. Where two fit a call, the first is used.
    pub records: Vec<PathBuf>,
    /// The library that takes over PyTorch's operators, if they are to be recorded or served.
    pub operators: Option<PathBuf>,
    /// Whether to apply changes that were right but not faster.
    pub always: bool,
    /// The names of changes to leave out.
    pub without: Vec<String>,
    /// Where this run of the program reports.
    pub run_folder: PathBuf,
    /// What all runs of one `optimize` share.
    pub work_folder: PathBuf,
    /// How the names of the devices' lock files start.
    pub lock_prefix: PathBuf,
    /// The program is stopped after this many calls of its modules; with none, once it has shown enough.
    pub call_limit: Option<usize>,
    /// When the run should be over, in seconds since 1970.
    pub deadline: Option<f64>,
}

/// What a process needs in order to load the Python side.
#[derive(Clone, Debug, Serialize)]
pub struct Hook {
    /// The folder to import it from.
    pub path: PathBuf,
    /// The file of its settings.
    pub settings: PathBuf,
}

impl Hook {
    /// Unpacks the Python side and writes its settings.
    pub fn new(cache: &Cache, settings: &Settings) -> io::Result<Self> {
        let text = serde_json::to_string(settings)?;
        let file = if settings.task == Task::Serve {
            cache.settings(&text)?
        } else {
            let file = settings.run_folder.join("settings.json");
            fs::write(&file, text).map(|()| file)?
        };
        Ok(Self { path: cache.python()?, settings: file })
    }

    /// Makes every `import torch` under this command load it.
    pub fn install(&self, command: &mut Command) -> io::Result<()> {
        let inherited = env::var_os("PYTHONPATH").filter(|list| !list.is_empty());
        let list = env::join_paths(inherited.iter().flat_map(env::split_paths).chain([self.path.clone()]));
        command.env("PYTHONPATH", list.map_err(io::Error::other)?).env(VARIABLE, &self.settings);
        Ok(())
    }

    /// Keeps a command from inheriting the settings of a `run` that this process is under.
    pub fn remove(command: &mut Command) {
        command.env_remove(VARIABLE);
    }
}

/// The targets whose changes a program used, given the folder in which its calls were counted.
pub fn applied(tally: &Path) -> BTreeSet<String> {
    fs::read_to_string(tally.join(APPLIED)).unwrap_or_default().lines().map(str::to_owned).collect()
}
