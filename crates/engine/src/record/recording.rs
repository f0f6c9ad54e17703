//! One call log, shared by every `record` that writes to it at once, such as the ranks of a job.
//!
//! Processes count their calls in the folder `FILE.parts`. Any recorder sums the whole folder into the file. The first
//! to come starts the folder afresh and the last to go removes it; they know that they are alone by a lock that each
//! holds, which the system releases even if its holder is killed.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use kernsmith_dropin::tally;
use kernsmith_files::{Destination, SideFolder};

use super::log::{LOG_FILE, Log};

/// Held by whoever joins, publishes or leaves. It is the first file made and the last removed, so it marks the folder.
const TURN: &str = "turn.lock";
/// Shared by all recorders that are running.
const PRESENCE: &str = "presence.lock";
/// The calls that the file held before this recording, where they are to be kept.
const EARLIER: &str = "earlier.csv";
/// Ends the name of the file in which a recorder says how long its program has run.
const SECONDS: &str = ".seconds";

/// How often the log is written while the program runs, in case this process is killed with it.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// A long log is written less often, so that the program keeps its cores.
const PAUSE_PER_WRITE: u32 = 100;

/// One process's part in writing a call log.
pub struct Recording {
    file: Destination,
    folder: SideFolder,
    presence: File,
    start: Instant,
    /// This recorder's file of [`SECONDS`].
    own_seconds: String,
}

impl Recording {
    /// Joins the recording to this file, or starts one. The file is not touched until there are calls to write.
    pub fn join(file: &Path, append: bool) -> io::Result<Self> {
        let file = Destination::claim(file, LOG_FILE)?;
        let path = file.path().with_added_extension("parts");
        let (folder, _turn) = loop {
            let folder = SideFolder::claim(&path, |names| names.iter().any(|name| name == TURN))
                .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
            match take_turn(&path) {
                // The last recorder of an earlier recording may have removed the folder while we waited.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                turn => break (folder, turn?),
            }
        };
        // Ranks on different machines may have the same process id.
        let own_seconds = format!("{:016x}{SECONDS}", RandomState::new().hash_one(process::id()));
        let presence = open_lock(&path.join(PRESENCE))?;
        let recording = Self { presence, file, folder, start: Instant::now(), own_seconds };
        if recording.is_alone() {
            recording.start(append).inspect_err(|_| drop(recording.remove_folder()))?;
        }
        let _ = recording.presence.lock_shared();
        Ok(recording)
    }

    /// Keeps the log up to date while `program` runs, which is given the folder to count its calls in.
    pub fn during<T>(&self, program: impl FnOnce(&Path) -> T) -> T {
        thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                let mut pause = SHORTEST_PAUSE;
                while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    let start = Instant::now();
                    // The last write reports whatever is wrong.
                    let _ = self.publish();
                    pause = SHORTEST_PAUSE.max(PAUSE_PER_WRITE * start.elapsed());
                }
            });
            program(self.folder.path())
        })
    }

    /// Writes the calls so far, if there are any.
    fn publish(&self) -> io::Result<()> {
        let _turn = take_turn(self.folder.path())?;
        self.sum()?.map_or(Ok(()), |log| self.write(&log))
    }

    /// Writes the log, and returns it unless no call was intercepted.
    pub fn leave(self, has_run: bool) -> io::Result<Option<Log>> {
        let _turn = take_turn(self.folder.path())?;
        let log = self.sum()?;
        match &log {
            Some(log) => self.write(log)?,
            // A mistyped command line must not cost the user an earlier log.
            None if has_run && !self.file.path().exists() => self.write(&Log::default())?,
            None => {}
        }
        if self.is_alone() {
            // A process that outlives the program keeps its counts open, which NFS does not let us remove.
            let _ = self.remove_folder();
        }
        Ok(log)
    }

    /// On a file system without locks, nobody is ever alone, so the folder stays and recordings add up.
    fn is_alone(&self) -> bool {
        let _ = self.presence.unlock();
        self.presence.try_lock().is_ok() && self.presence.unlock().is_ok()
    }

    fn start(&self, append: bool) -> io::Result<()> {
        let existing = fs::read(self.file.path()).or_else(|error| ignore(ErrorKind::NotFound, error))?;
        let earlier = Log::from_csv(&existing);
        // A job's quickest rank may have come and gone before its next one starts.
        let is_same_job = earlier.as_ref().is_ok_and(|log| log.job.is_some() && log.job == job());
        self.remove_files(|name| name != TURN && name != PRESENCE)?;
        if append || is_same_job { self.folder.replace(EARLIER, &earlier?.to_csv()?) } else { Ok(()) }
    }

    /// The whole log, once some call has been counted.
    fn sum(&self) -> io::Result<Option<Log>> {
        let counted = tally::pooled(tally::read_totals(self.folder.path())?, |total| total.calls as f64);
        if counted.is_empty() {
            return Ok(None);
        }
        let earlier = fs::read(self.folder.path().join(EARLIER)).or_else(|error| ignore(ErrorKind::NotFound, error))?;
        let mut log = Log::from_csv(&earlier)?;
        log.job = job();
        counted.into_iter().for_each(|(row, total)| log.add(row, total));
        self.folder.replace(&self.own_seconds, self.start.elapsed().as_secs_f64().to_string().as_bytes())?;
        for name in self.folder.names()?.iter().filter(|name| is_seconds(name)) {
            let seconds = fs::read_to_string(self.folder.path().join(name))?.parse().unwrap_or(0.0);
            log.program_time =
                log.program_time.saturating_add(Duration::try_from_secs_f64(seconds).unwrap_or_default());
        }
        Ok(Some(log))
    }

    fn write(&self, log: &Log) -> io::Result<()> {
        self.file.replace(&log.to_csv()?)
    }

    /// Removes only files of the kinds that a recording makes, in case the user has put others there.
    fn remove_files(&self, is_doomed: impl Fn(&str) -> bool) -> io::Result<()> {
        let is_ours = |name: &str| [TURN, PRESENCE, EARLIER].contains(&name) || is_seconds(name) || tally::owns(name);
        let names = self.folder.names()?;
        names.iter().filter(|name| is_ours(name) && is_doomed(name)).try_for_each(|name| self.folder.remove(name))
    }

    /// The lock of the turn goes last, so that nobody joins a folder that is half gone.
    fn remove_folder(&self) -> io::Result<()> {
        self.remove_files(|name| name != TURN)?;
        self.folder.remove(TURN)?;
        self.folder.remove_if_empty()
    }
}

fn is_seconds(name: &str) -> bool {
    name.strip_suffix(SECONDS).is_some_and(|stem| stem.len() == 16 && u64::from_str_radix(stem, 16).is_ok())
}

fn ignore<T: Default>(kind: ErrorKind, error: io::Error) -> io::Result<T> {
    if error.kind() == kind { Ok(T::default()) } else { Err(error) }
}

fn open_lock(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

/// Waits for the other recorders, where the file system has locks.
fn take_turn(folder: &Path) -> io::Result<File> {
    loop {
        let turn = open_lock(&folder.join(TURN))?;
        // The file that we waited for may have been removed, and another put in its place.
        if turn.lock().is_err() || kernsmith_dropin::system::is_linked(&turn) {
            return Ok(turn);
        }
    }
}

/// The job that this process is a rank of, as its launcher names it.
fn job() -> Option<String> {
    let launchers: [&[&str]; 3] = [&["PMIX_NAMESPACE"], &["SLURM_JOB_ID", "SLURM_STEP_ID"], &["TORCHELASTIC_RUN_ID"]];
    let several_ranks = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"];
    several_ranks.into_iter().find(|variable| env::var(variable).is_ok_and(|ranks| ranks != "1"))?;
    let name = |variables: &[&str]| {
        // `torchrun` calls every job "none" unless it is given a name.
        let parts = variables.iter().map(|variable| env::var(variable).ok().filter(|value| value != "none"));
        Some(
            parts.collect::<Option<Vec<_>>>()?.join(".").replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"),
        )
    };
    launchers.into_iter().find_map(name)
}
