//! Running the user's program once, and reading what it reported.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, thread};

use kernsmith_core::plan::{PLAN_VARIABLE, STORE_VARIABLE};
use kernsmith_dropin::{Mode, TALLY_VARIABLE, tally};
use kernsmith_torch::{Cache, Hook, Settings, Task};
use kernsmith_tune::worker::{Cancel, Stopwatch};
use serde::de::DeserializeOwned;

use super::process::Process;
use super::timeline::Timeline;
use super::{DEFAULT_BUDGET, Request, no_room};

use crate::tuning::TuningError;

const POLL: Duration = Duration::from_millis(2);
/// A survey may take more than its share of a small budget to get this long, since imports alone take seconds.
const SHORT_SURVEY: Duration = Duration::from_secs(20);
/// How much of a failed program's output is shown.
const OUTPUT_BYTES: u64 = 6 << 10;
/// The Python side's names for its files.
const SURVEY: &str = "survey.json";
const STOP: &str = "stop";
const WAITING: &str = "waiting";

pub struct Program<'a> {
    pub request: &'a Request<'a>,
    pub cache: &'a Cache,
    pub work: &'a Path,
    pub cancel: &'a Cancel,
    pub budget: Duration,
    pub watch: Stopwatch,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By itself and well, or between two steps once it had shown enough.
    Done,
    Failed(ExitStatus),
    OutOfTime,
}

pub struct Run {
    pub ending: Ending,
    /// Without its waits for a turn on the device.
    pub wall: Duration,
    /// The steps of a PyTorch program.
    pub timeline: Option<Timeline>,
    pub calls: BTreeMap<tally::Row, u64>,
    pub folder: PathBuf,
}

/// What is in the program.
pub enum Libraries<'a> {
    None,
    Recording,
    Serving { store: &'a Path },
}

impl Program<'_> {
    pub fn say(&self, text: &str) {
        (self.request.on_progress)(text);
    }

    pub fn time_left(&self) -> Duration {
        self.watch.left_of(self.budget)
    }

    /// A kernel that has raced nobody is never served in place of the program's library.
    pub fn may_tune(&self) -> bool {
        self.request.target.vendors != ["none"]
    }

    pub fn check_cancelled(&self) -> Result<(), TuningError> {
        if self.cancel.load(Ordering::Relaxed) { Err(TuningError::Failed("interrupted".to_owned())) } else { Ok(()) }
    }

    /// The store that is tuned into, until the program has proved the kernels.
    pub fn store(&self) -> PathBuf {
        self.work.join("store.db")
    }

    /// The first run, of the plain program.
    pub fn survey(&self) -> Result<Run, TuningError> {
        self.say("measuring the plain program");
        let left = self.time_left();
        // It is asked to stop between two steps well before it has to be ended in the middle of one.
        let allowed = (left / 5).max(SHORT_SURVEY.min(2 * left / 5));
        let settings = Settings { task: Task::Survey, deadline: Some(in_seconds(allowed)), ..Settings::default() };
        let run = self.run("survey", Libraries::Recording, settings, left / 2, &mut |_| {})?;
        run.check_plain()?;
        if run.timeline.is_some() {
            fs::copy(run.folder.join(SURVEY), self.work.join(SURVEY)).map_err(no_room)?;
        }
        Ok(run)
    }

    /// Runs it for at most `limit`. `watch` is given the run's folder now and then.
    pub fn run(
        &self,
        name: &str,
        libraries: Libraries,
        settings: Settings,
        limit: Duration,
        watch: &mut dyn FnMut(&Path),
    ) -> Result<Run, TuningError> {
        let folder = self.work.join(name);
        let operators = self.request.libraries.operators.clone().filter(|_| !matches!(libraries, Libraries::None));
        let settings = Settings { operators, ..settings };
        let mut command = self.command(libraries)?;
        self.prepare(&mut command, &folder, settings).map_err(no_room)?;
        let waiting = File::create(folder.join(WAITING)).map_err(no_room)?;
        let (start, mut waited) = (Instant::now(), Duration::ZERO);
        let unstarted =
            |error| TuningError::Usage(format!("cannot run {}: {error}", self.request.command[0].display()));
        let mut process = Process::start(&mut command, self.work).map_err(unstarted)?;
        let mut watched = start;
        let ending = loop {
            if let Some(status) = process.status().map_err(unstarted)? {
                break if status.success() { Ending::Done } else { Ending::Failed(status) };
            }
            if self.check_cancelled().is_err() || start.elapsed() > limit + waited {
                break Ending::OutOfTime;
            }
            if watched.elapsed() > 25 * POLL {
                if folder.join(STOP).exists() {
                    break Ending::Done;
                }
                watch(&folder);
                watched = Instant::now();
            }
            // Not for ever, since the ranks of two programs can wait for each other's GPUs.
            if waited < self.budget.max(DEFAULT_BUDGET) && is_locked(&waiting) {
                waited += Stopwatch::standing_still(|| thread::sleep(POLL));
            } else {
                thread::sleep(POLL);
            }
        };
        let wall = start.elapsed() - waited;
        if process.status().map_err(unstarted)?.is_none() {
            process.finish_writing(|| self.say("waiting for the program to finish writing a file"));
        }
        // One that stopped between two steps is only killed, lest it save a checkpoint on its way out.
        if ending == Ending::OutOfTime {
            process.end()
        } else {
            drop(process)
        }
        self.check_cancelled()?;
        let timeline = read_json::<Timeline>(&folder.join(SURVEY)).filter(Timeline::has_steps);
        Ok(Run { ending, wall, timeline, calls: tally::read(&folder.join("calls")).unwrap_or_default(), folder })
    }

    fn command(&self, libraries: Libraries) -> Result<Command, TuningError> {
        let Request { command, target, .. } = self.request;
        let preloaded = |mode| self.request.libraries.command(command, mode, target.store.as_deref());
        Ok(match libraries {
            Libraries::None => {
                let mut command = Command::new(&self.request.command[0]);
                command.args(&self.request.command[1..]);
                command
            }
            Libraries::Recording => preloaded(Mode::Record)?,
            Libraries::Serving { store } => {
                let mut command = preloaded(Mode::Serve)?;
                command.env(STORE_VARIABLE, store).env_remove(PLAN_VARIABLE);
                command
            }
        })
    }

    fn prepare(&self, command: &mut Command, folder: &Path, settings: Settings) -> io::Result<()> {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        let calls = folder.join("calls");
        fs::create_dir_all(&calls)?;
        tally::prepare(&calls)?;
        let output = File::create(folder.join("output"))?;
        command.env(TALLY_VARIABLE, calls).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let settings = Settings {
            run_folder: folder.to_owned(),
            work_folder: self.work.to_owned(),
            lock_prefix: std::path::absolute(env::temp_dir().join("kernsmith-"))?,
            ..settings
        };
        Hook::new(self.cache, &settings)?.install(command)
    }
}

impl Run {
    /// Fails if this run, which was of the plain program, did.
    pub fn check_plain(&self) -> Result<(), TuningError> {
        let Ending::Failed(status) = self.ending else { return Ok(()) };
        Err(TuningError::Failed(format!(
            "the program fails by itself ({status}), so nothing was stored. Its output ends with:\n{}",
            self.output()
        )))
    }

    /// The end of what the program printed.
    pub fn output(&self) -> String {
        let mut bytes = Vec::new();
        let _ = File::open(self.folder.join("output")).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
            file.read_to_end(&mut bytes)
        });
        String::from_utf8_lossy(&bytes).trim_end().to_owned()
    }

    /// The first warning of ours in the output.
    pub fn warning(&self) -> Option<String> {
        let output = fs::read(self.folder.join("output")).ok()?;
        let output = String::from_utf8_lossy(&output);
        output.lines().find_map(|line| Some(line.split_once("kernsmith: warning: ")?.1.to_owned()))
    }
}

fn is_locked(file: &File) -> bool {
    matches!(file.try_lock().map(|()| file.unlock()), Err(TryLockError::WouldBlock))
}

/// The time after this long, as the Python side tells it.
pub fn in_seconds(after: Duration) -> f64 {
    (SystemTime::now() + after).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// A file of the Python side's, which is there whole or not at all.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
