//! A hash table of counters in files, which all the processes of one machine share. So a process that brings no new
//! kind of call writes nothing, and leaves nothing behind.
//!
//! The table has levels, each twice the size of the last. A row takes the first free slot near its hash, on the lowest
//! level that has one. `MACHINE-LEVEL.counts` is mapped: the slots' hashes, the lanes of counters, a lane of times, and a word that is
//! set when a call could not be counted. `MACHINE-LEVEL.rows` says what each hash stands for, and is only appended to.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use once_cell::race::OnceBox;

use super::{Row, Total};
use crate::system;

/// Threads count in different lanes, so that they do not fight for a cache line.
const LANES: usize = 16;
const LEVELS: usize = 20;
const FIRST_SLOTS: usize = 256;
/// The slots that a row tries on each level.
const PROBES: usize = 32;
const FREE: u64 = 0;

/// Counts one kind of call.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    /// The level's words from this counter's first lane on; empty if nothing is being counted.
    words: &'static [AtomicU64],
    slots: usize,
}

impl Counter {
    /// Counts nothing.
    pub(super) const NONE: Self = Self { words: &[], slots: 0 };
    /// Where [`Counter::add_up_to_limit`] may stop.
    pub const LIMIT: u64 = 1 << 13;

    /// Counts a call.
    #[inline]
    pub fn add(&self) {
        if let Some(word) = self.lane() {
            word.fetch_add(1, Relaxed);
        }
    }

    /// Counts a call that may be so short that an atomic addition would slow it, unless many have been counted. Returns
    /// whether it did.
    #[inline]
    pub fn add_up_to_limit(&self) -> bool {
        self.lane().filter(|word| word.load(Relaxed) < Self::LIMIT).map(|word| word.fetch_add(1, Relaxed)).is_some()
    }

    /// Adds the time of a call that has been counted.
    pub fn add_time(&self, time: Duration) {
        if let Some(word) = self.words.get(LANES * self.slots) {
            word.fetch_add(time.as_nanos() as u64, Relaxed);
        }
    }

    #[inline]
    fn lane(&self) -> Option<&AtomicU64> {
        // The stack's address tells threads apart, and is cheaper to reach than thread-local storage in a library.
        let marker = 0u8;
        let lane = ((&raw const marker).addr() >> 16).wrapping_mul(0x9E37_79B9) >> 28;
        self.words.get(lane % LANES * self.slots)
    }
}

const fn slots(level: usize) -> usize {
    FIRST_SLOTS << level
}

const fn words(level: usize) -> usize {
    (1 + LANES + 1) * slots(level) + 1
}

/// This machine's counts at a level. A mapping is not coherent between the machines that share a folder.
fn path(folder: &Path, level: usize) -> PathBuf {
    static MACHINE: OnceBox<String> = OnceBox::new();
    let boot = || fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| process::id().to_string());
    folder.join(format!("{}-{level}.counts", MACHINE.get_or_init(|| Box::new(boot().trim().to_owned()))))
}

/// Opens a level's counts, and makes them if need be.
pub(super) fn open(folder: &Path, level: usize) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path(folder, level))?;
    // Writing to a hole in a mapped file on a full disk would kill the host. Zeros are appended, so that a process
    // that does the same just now cannot wipe out a count.
    let missing = (words(level) * size_of::<u64>()).saturating_sub(file.metadata()?.len() as usize);
    file.write_all(&vec![0; missing])?;
    Ok(file)
}

/// A process counts in only one folder. The file is not kept open, since hosts close descriptors that they do not know.
fn mapped(folder: &Path, level: usize) -> io::Result<&'static [AtomicU64]> {
    static MAPPED: [OnceBox<&[AtomicU64]>; LEVELS] = [const { OnceBox::new() }; LEVELS];
    MAPPED[level].get_or_try_init(|| system::map_counters(&open(folder, level)?, words(level)).map(Box::new)).copied()
}

/// The counter of a row. If there can be none, that is noted for [`Level::has_gaps`] where possible.
pub(super) fn find(folder: &Path, row: &Row) -> io::Result<Counter> {
    let first = mapped(folder, 0)?;
    take_slot(folder, row).inspect_err(|_| first[words(0) - 1].store(1, Relaxed))
}

fn take_slot(folder: &Path, row: &Row) -> io::Result<Counter> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(row).max(FREE + 1);
    for level in 0..LEVELS {
        let (words, slots) = (mapped(folder, level)?, slots(level));
        for slot in (0..PROBES).map(|step| (hash as usize).wrapping_add(step) % slots) {
            let mut holder = words[slot].load(Acquire);
            if holder == FREE {
                // The row is written first, so that no slot is ever taken without one.
                let record = postcard::to_stdvec(&(hash, row)).map_err(io::Error::other)?;
                let rows = path(folder, level).with_extension("rows");
                File::options().append(true).create(true).open(rows)?.write_all(&record)?;
                holder = words[slot].compare_exchange(FREE, hash, AcqRel, Acquire).err().unwrap_or(hash);
            }
            if holder == hash {
                return Ok(Counter { words: &words[slots + slot..], slots });
            }
        }
    }
    Err(io::Error::other("there are too many kinds of call"))
}

/// One level of one machine, as it was when it was read.
pub(super) struct Level {
    path: PathBuf,
    slots: usize,
    words: Vec<u64>,
}

impl Level {
    /// `None` for any other file, and for counts that are still being made.
    pub fn read(path: PathBuf) -> io::Result<Option<Self>> {
        let level = || path.file_name()?.to_str()?.strip_suffix(".counts")?.rsplit_once('-')?.1.parse().ok();
        let Some(level) = level().filter(|&level| level < LEVELS) else { return Ok(None) };
        let bytes = fs::read(&path)?;
        let all = bytes.as_chunks().0.get(..words(level));
        let words = all.map(|all| all.iter().map(|&word| u64::from_ne_bytes(word)).collect());
        Ok(words.map(|words| Self { path, slots: slots(level), words }))
    }

    /// Whether some process failed to count a call.
    pub fn has_gaps(&self) -> bool {
        self.words.last() != Some(&0)
    }

    /// The rows that have calls, with their totals.
    pub fn rows(&self) -> io::Result<Vec<(Row, Total)>> {
        let calls = |slot| self.words.iter().skip(self.slots + slot).step_by(self.slots).take(LANES).sum::<u64>();
        let time = |slot: usize| Duration::from_nanos(self.words[(1 + LANES) * self.slots + slot]);
        let totals = (0..self.slots).map(|slot| (self.words[slot], Total { calls: calls(slot), time: time(slot) }));
        let mut counts: HashMap<_, _> = totals.filter(|(_, total)| total.calls > 0).collect();
        let records = if counts.is_empty() { Vec::new() } else { fs::read(self.path.with_extension("rows"))? };
        let (mut rest, mut rows) = (records.as_slice(), Vec::new());
        // The last record may be half written, and processes that raced for a slot have each written its row.
        while let Ok(((hash, row), after)) = postcard::take_from_bytes::<(u64, Row)>(rest) {
            rows.extend(counts.remove(&hash).map(|total| (row, total)));
            rest = after;
        }
        Ok(rows)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::thread;

    use super::super::{Fate, Reason, is_complete, read};
    use super::*;

    #[test]
    fn racing_threads_lose_no_count_on_any_level_and_a_failure_is_noted() {
        let folder = std::env::temp_dir().join(format!("kernsmith-counters-{}", process::id()));
        fs::create_dir(&folder).unwrap();
        let (folder, fate) = (folder.as_path(), Fate::Forwarded(Reason::Untuned));
        let row = |call: usize| Row {
            call: call.to_string(),
            device: None,
            threads: 0,
            library: String::new(),
            fate: fate.clone(),
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..2000).for_each(|call| find(folder, &row(call)).unwrap().add()));
            }
        });
        assert_eq!(read(folder).unwrap(), (0..2000).map(|call| (row(call), 3)).collect());
        assert!(path(folder, 2).exists() && is_complete(folder));

        // No row can be written any more.
        for rows in (0..LEVELS).map(|level| path(folder, level).with_extension("rows")) {
            let _ = fs::remove_file(&rows);
            fs::create_dir(rows).unwrap();
        }
        assert!(find(folder, &row(7)).is_ok() && is_complete(folder));
        assert!(find(folder, &row(2000)).is_err() && !is_complete(folder));
        fs::remove_dir_all(folder).unwrap();
    }
}
