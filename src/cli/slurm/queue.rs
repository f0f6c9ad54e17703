//! Slurm's own commands: submitting a job array, watching it and cancelling it.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::cli::Error;

/// A submitted job array.
pub struct Job {
    /// As `sbatch --parsable` prints it: the number, then `;CLUSTER` if there are several clusters.
    pub id: String,
}

/// The tasks of a job that have not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    pub waiting: usize,
    pub running: usize,
}

impl Job {
    /// Submits `script` with its arguments once for each task, to run in `folder`.
    pub fn submit(folder: &Path, tasks: &[usize], options: &[OsString], script: &[OsString]) -> Result<Self, Error> {
        let tasks: Vec<_> = tasks.iter().map(usize::to_string).collect();
        let mut sbatch = Command::new("sbatch");
        // Of two equal options the later counts, so users can rename the job but not move it.
        sbatch.args(["--job-name=kernsmith", "--output=task-%a.log"]).args(options);
        sbatch.arg("--parsable").arg(format!("--array={}", tasks.join(","))).arg("--chdir").arg(folder).args(script);
        let printed = output_of(&mut sbatch).map_err(Error::failed)?;
        let id = printed.lines().rfind(|line| line.starts_with(|c: char| c.is_ascii_digit()));
        let id = id.ok_or_else(|| Error::failed(format!("sbatch gave no job number, but {printed:?}")))?;
        Ok(Self { id: id.trim().to_owned() })
    }

    /// What is left of the job, or why Slurm cannot say.
    pub fn activity(&self) -> Result<Activity, String> {
        // One line a task, since pending tasks are otherwise folded into one.
        let states = match output_of(
            self.command("squeue").args(["--noheader", "--array", "--format=%t", "--jobs"]).arg(self.number()),
        ) {
            // Slurm forgets a job a few minutes after it ends.
            Err(message) if message.contains("Invalid job id") => String::new(),
            other => other?,
        };
        let states = states.lines().map(str::trim).filter(|state| !state.is_empty() && !state.starts_with("CLUSTER:"));
        let (waiting, running): (Vec<_>, Vec<_>) = states.partition(|state| *state == "PD");
        Ok(Activity { waiting: waiting.len(), running: running.len() })
    }

    pub fn cancel(&self) -> Result<(), String> {
        output_of(self.command("scancel").arg(self.number())).map(drop)
    }

    pub fn number(&self) -> &str {
        self.id.split(';').next().unwrap_or_default()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.id.split_once(';').map(|(_, cluster)| format!("--clusters={cluster}")));
        // Filters that users set for their own listings would hide the job, or keep its ended tasks in view.
        for filter in ["ACCOUNT", "NAMES", "PARTITION", "QOS", "STATES", "USERS"] {
            command.env_remove(format!("SQUEUE_{filter}"));
        }
        command
    }
}

fn output_of(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run {program} ({error}); --shard serves other schedulers"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim())),
    }
}
