//! Builds a program with one set of flags, and runs it. Every run, timed or not, is checked.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kernsmith_core::{Config, Device, Digest, Failure, FailureKind};
use tempfile::{TempDir, TempPath};

use super::{BINARY, FLAGS, ProgramJob, SCRATCH, output};
use crate::job::backend::{Runner, outside_space};
use crate::job::process::{self, surroundings};
use crate::job::{Objective, Setting};

/// Enough for a race and the pruning before it.
const KEPT_BUILDS: usize = 32;
/// A run this many times as long as the baseline's, plus the grace, is taken to hang.
const HANG_RATIO: u32 = 20;
const HANG_GRACE: Duration = Duration::from_secs(2);

pub(in crate::job) struct ProgramRunner {
    job: ProgramJob,
    setting: Setting,
    scratch: TempDir,
    builds: VecDeque<(Config, TempPath)>,
    /// The baseline's standard output, then its output files.
    expected: Vec<Vec<u8>>,
    deadline: Duration,
    /// Whether the loaded build has run, and was right.
    is_checked: bool,
}

struct Run {
    cost: f64,
    elapsed: Duration,
    outputs: Vec<Vec<u8>>,
}

impl ProgramRunner {
    pub fn new(job: ProgramJob, setting: Setting, scratch: &Path) -> Result<Self, Failure> {
        let (deadline, scratch) = (setting.timeout, tempfile::tempdir_in(scratch).map_err(surroundings)?);
        fs::create_dir(scratch.path().join("files")).map_err(surroundings)?;
        Ok(Self { job, setting, scratch, builds: VecDeque::new(), expected: Vec::new(), deadline, is_checked: false })
    }

    /// Every build runs from this one path, since a program may print its name, and its length moves the stack.
    fn binary(&self) -> PathBuf {
        self.scratch.path().join("program").with_extension(std::env::consts::EXE_EXTENSION)
    }

    fn expand(&self, argument: &str) -> String {
        let files = self.scratch.path().join("files");
        argument.replace(BINARY, &self.binary().to_string_lossy()).replace(SCRATCH, &files.to_string_lossy())
    }

    fn build(&self, config: &Config) -> Result<TempPath, Failure> {
        let flags = self.job.flags.arguments(config);
        // Within a longer argument, as in `CFLAGS={flags}`, they are bound for a shell.
        let joined = shell_words(&flags);
        let expand = |argument: &String| match argument.as_str() {
            FLAGS => flags.clone(),
            _ => vec![self.expand(argument).replace(FLAGS, &joined)],
        };
        let arguments: Vec<_> = self.job.build.iter().flat_map(expand).collect();
        let written_at = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        let made = self.job.binary.clone().unwrap_or_else(|| self.binary());
        let before = written_at(&made);
        let mut command = process::command(&arguments, &self.setting.folder);
        process::run(&mut command, self.setting.timeout)?.or_fail(FailureKind::Build, "the build")?;
        if written_at(&made) == before {
            let message =
                format!("the build did not write {}; it must rebuild every time, as make -B does", made.display());
            return Err(FailureKind::Build.because(message));
        }
        let kept = tempfile::NamedTempFile::new_in(self.scratch.path()).map_err(surroundings)?.into_temp_path();
        match &self.job.binary {
            Some(_) => fs::copy(made, &kept).map(drop),
            None => fs::rename(made, &kept),
        }
        .map_err(surroundings)?;
        Ok(kept)
    }

    fn execute(&self) -> Result<Run, Failure> {
        let files: Vec<_> = self.job.outputs.iter().map(|name| self.expand(name)).collect();
        files.iter().for_each(|file| _ = fs::remove_file(file));
        let arguments: Vec<_> = self.job.run.iter().map(|argument| self.expand(argument)).collect();
        let mut command = process::command(&arguments, &self.setting.folder);
        if let Some(path) = &self.job.stdin {
            command.stdin(File::open(path).map_err(surroundings)?);
        }
        let finished = process::run(&mut command, self.deadline)?.or_fail(FailureKind::Crash, "the program")?;

        let microseconds = |duration: Duration| duration.as_secs_f64() * 1e6;
        let no_clock = || FailureKind::Unsupported.because("this system does not report processor time");
        let cost = match self.job.objective {
            Objective::Time => microseconds(finished.elapsed),
            Objective::CpuTime => microseconds(finished.cpu_time.ok_or_else(no_clock)?),
            Objective::Size => self.size()?,
        };
        let mut outputs = vec![finished.stdout];
        for (file, name) in files.iter().zip(&self.job.outputs) {
            outputs.push(fs::read(file).map_err(|error| FailureKind::Wrong.because(format!("{name}: {error}")))?);
        }
        Ok(Run { cost, elapsed: finished.elapsed, outputs })
    }

    fn size(&self) -> Result<f64, Failure> {
        Ok(fs::metadata(self.binary()).map_err(surroundings)?.len() as f64)
    }

    fn execute_and_check(&mut self) -> Result<f64, Failure> {
        let run = self.execute()?;
        let names = std::iter::once("the output").chain(self.job.outputs.iter().map(String::as_str));
        for (name, (found, expected)) in names.zip(run.outputs.iter().zip(&self.expected)) {
            if let Some(difference) = output::difference(found, expected, self.setting.tolerance) {
                return Err(FailureKind::Wrong.because(format!("in {name}, {difference}")));
            }
        }
        self.is_checked = true;
        Ok(run.cost)
    }

    fn learn_answer(&mut self, baseline: &Config) -> Result<(), Failure> {
        self.load(baseline)?;
        let run = self.execute()?;
        if run.outputs.iter().all(Vec::is_empty) {
            let message = "it prints nothing, so no build could be checked; print a result, or list `outputs`";
            return Err(FailureKind::Wrong.because(message));
        }
        self.expected = run.outputs;
        self.deadline = self.setting.timeout.min(run.elapsed * HANG_RATIO + HANG_GRACE);
        self.execute_and_check().map(drop).map_err(|Failure { kind, detail }| {
            kind.because(format!("its second run differs from its first (print times to stderr): {detail}"))
        })
    }
}

/// Flags as one line for a shell, quoted only where they must be, since `make` passes quotes on but scripts may not.
fn shell_words(flags: &[String]) -> String {
    let is_plain = |flag: &str| flag.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+,./:".contains(c));
    let word = |flag: &String| match shlex::try_quote(flag) {
        Ok(quoted) if !is_plain(flag) => quoted.into_owned(),
        _ => flag.clone(),
    };
    flags.iter().map(word).collect::<Vec<_>>().join(" ")
}

impl Runner for ProgramRunner {
    fn open(&mut self, _device: &Device) -> Result<(), Failure> {
        let baseline = self.job.baselines[0].clone();
        self.learn_answer(&baseline).map_err(|Failure { kind, detail }| {
            kind.because(format!("the baseline, {}, fails: {detail}", self.job.flags.arguments(&baseline).join(" ")))
        })
    }

    fn load(&mut self, config: &Config) -> Result<(), Failure> {
        if !self.job.flags.family.contains(config) && !self.job.baselines.contains(config) {
            return Err(outside_space());
        }
        self.is_checked = false;
        _ = fs::remove_file(self.binary());
        let known = self.builds.iter().position(|(known, _)| known == config);
        let build = match known.and_then(|index| self.builds.remove(index)) {
            Some(build) => build,
            None => (config.clone(), self.build(config)?),
        };
        fs::hard_link(&build.1, self.binary()).map_err(surroundings)?;
        self.builds.push_front(build);
        self.builds.truncate(KEPT_BUILDS);
        Ok(())
    }

    /// Every trial would be the same run, so one is enough for each load.
    fn run(&mut self) -> Result<(), Failure> {
        if self.is_checked { Ok(()) } else { self.execute_and_check().map(drop) }
    }

    /// A run that returns has matched the baseline's, so all have one digest.
    fn compare(&mut self) -> Result<Digest, Failure> {
        self.run().map(|()| Digest(0))
    }

    fn time(&mut self, calls: usize) -> Result<f64, Failure> {
        if self.job.objective == Objective::Size {
            return self.size();
        }
        let runs = calls.max(1);
        Ok((0..runs).map(|_| self.execute_and_check()).sum::<Result<f64, _>>()? / runs as f64)
    }
}
