//! Counting calls in files that every process maps, so that the counts outlive a process that is killed.

mod counters;
mod pool;

use std::collections::BTreeMap;
use std::io;
use std::ops::AddAssign;
use std::path::Path;
use std::time::Duration;

use kernsmith_core::{DeviceId, Problem};
use kernsmith_dispatch::{Origin, Reason, Table, WARNED, warn_once};
use serde::{Deserialize, Serialize};

pub use counters::Counter;
pub use pool::pooled;

use self::counters::Level;
use crate::Mode;
use crate::settings::Settings;

/// One kind of call, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    /// A problem string, or the routine's name if there is no problem to tune. Empty where calls are not told apart.
    pub call: String,
    /// Where it ran, if that is known.
    pub device: Option<DeviceId>,
    /// The threads that it was allowed on a CPU.
    pub threads: usize,
    /// The host's library; empty if there is none.
    pub library: String,
    /// Who computed it.
    pub fate: Fate,
}

/// All the calls of a [`Row`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    /// How many there were.
    pub calls: u64,
    /// How long they took. It is zero if they were not timed: on a GPU, or within a call that was.
    pub time: Duration,
}

impl AddAssign for Total {
    fn add_assign(&mut self, other: Self) {
        *self = Self { calls: self.calls.saturating_add(other.calls), time: self.time.saturating_add(other.time) };
    }
}

/// Who computed a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fate {
    /// One of our kernels.
    Served(Origin),
    /// The host's library, although we could have.
    Forwarded(Reason),
    /// The host's library, since we cannot, for this reason.
    Unsupported(String),
}

/// Where calls come from: all of a [`Row`] but the call and its fate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller<'a> {
    /// As in a row.
    pub device: Option<DeviceId>,
    /// As in a row.
    pub threads: usize,
    /// As in a row.
    pub library: &'a str,
}

impl Caller<'_> {
    /// The counter for a problem with this fate.
    pub fn counter(&self, problem: &Problem, fate: Fate) -> Counter {
        // A row costs a write, and a program may have any number of shapes.
        let is_told_apart = matches!(Mode::current(), Mode::Record | Mode::Explain);
        self.counter_of(if is_told_apart { problem.to_string() } else { String::new() }, fate)
    }

    /// The counter for calls with this fate, whatever their problems.
    pub fn counter_of_any(&self, fate: Fate) -> Counter {
        self.counter_of(String::new(), fate)
    }

    /// The counter for calls of a routine that we cannot serve.
    pub fn unsupported(&self, routine: &str, why: &str) -> Counter {
        self.counter_of(routine.to_owned(), Fate::Unsupported(why.to_owned()))
    }

    fn counter_of(&self, call: String, fate: Fate) -> Counter {
        static COUNTERS: Table<Row, Counter> = Table::new();
        let Some(folder) = &Settings::get().tally else { return Counter::NONE };
        let row = Row { call, device: self.device, threads: self.threads, library: self.library.to_owned(), fate };
        *COUNTERS.get_or_insert_with(&row, || {
            counters::find(folder, &row).unwrap_or_else(|error| {
                // A process that outlives `run`, or runs on another machine, has nobody to count for.
                if error.kind() != io::ErrorKind::NotFound || Mode::current() == Mode::Record {
                    warn_once(format_args!("cannot count calls in {}: {error}", folder.display()));
                }
                Counter::NONE
            })
        })
    }
}

/// Whether the libraries make files of this name in the folder that they count in.
pub fn owns(name: &str) -> bool {
    let stem = name.strip_suffix(".counts").or_else(|| name.strip_suffix(".rows"));
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name == WARNED || stem.is_some_and(|stem| stem.contains('-') && stem.split('-').all(is_number))
}

/// Makes room in a folder for this machine's counts, so that a full disk is found before a program starts.
pub fn prepare(folder: &Path) -> io::Result<()> {
    counters::open(folder, 0).map(drop)
}

/// The calls that all processes have counted in a folder so far.
pub fn read(folder: &Path) -> io::Result<BTreeMap<Row, u64>> {
    Ok(read_totals(folder)?.into_iter().map(|(row, total)| (row, total.calls)).collect())
}

/// The same, with their times.
pub fn read_totals(folder: &Path) -> io::Result<BTreeMap<Row, Total>> {
    let mut totals = BTreeMap::new();
    for level in levels(folder)? {
        for (row, total) in level.rows()? {
            *totals.entry(row).or_default() += total;
        }
    }
    Ok(totals)
}

/// Whether a [prepared](prepare) folder is still there, and no process has failed to count a call in it.
pub fn is_complete(folder: &Path) -> bool {
    levels(folder).is_ok_and(|levels| !levels.is_empty() && !levels.iter().any(Level::has_gaps))
}

fn levels(folder: &Path) -> io::Result<Vec<Level>> {
    folder.read_dir()?.filter_map(|entry| entry.and_then(|entry| Level::read(entry.path())).transpose()).collect()
}
