//! The call log: a CSV of problems that `tune` reads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use kernsmith_core::Problem;
use kernsmith_dropin::tally::{Fate, Row, Total};
use kernsmith_files::{Kind, text};
use serde::{Deserialize, Serialize};

const HEADER: [&str; 8] = ["problem", "calls", "device", "threads", "library", "unsupported", "time_us", "share"];
/// The first release's logs end before the times.
const UNTIMED_COLUMNS: usize = 6;
const JOB_COMMENT: &str = "# job ";

/// A file whose header is the one that `record` writes.
pub(super) const LOG_FILE: Kind = Kind {
    name: "a call log that `record` wrote",
    recognises: |head| {
        let is_ours = |header: &csv::StringRecord| header == HEADER.as_slice() || header == HEADER[..UNTIMED_COLUMNS];
        reader(&text::of_head(head)).headers().is_ok_and(is_ours)
    },
};

fn reader(text: &str) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().comment(Some(b'#')).trim(csv::Trim::All).from_reader(text.as_bytes())
}

/// One line of a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// A problem, or the name of a routine that cannot be served.
    pub problem: String,
    /// How often it was called.
    pub calls: u64,
    /// Where it ran.
    pub device: Option<String>,
    /// The threads of the program's library.
    pub threads: Option<usize>,
    /// That library.
    pub library: Option<String>,
    /// Why it cannot be served.
    pub unsupported: Option<String>,
    /// The time of all its calls, if they were timed.
    #[serde(default)]
    pub time_us: Option<f64>,
    /// That time over the program's.
    #[serde(default)]
    pub share: Option<f64>,
}

/// The cells that tell lines apart: the problem, device, threads, library, and why it is unsupported.
type Key = (String, Option<String>, Option<usize>, Option<String>, Option<String>);

/// Calls, summed by problem.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    /// The launcher's name for the job whose ranks made it.
    pub job: Option<String>,
    /// How long the program ran, summed over its ranks and runs; zero if that is not known.
    pub program_time: Duration,
    calls: BTreeMap<Key, Total>,
}

impl Log {
    /// Whether a file is a log.
    pub fn is_at(path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) && LOG_FILE.check(path).is_ok()
    }

    /// Reads a log that [`Log::to_csv`] wrote, or that an editor has saved since.
    pub fn from_csv(bytes: &[u8]) -> io::Result<Self> {
        let text = text::read(bytes, u32::MAX.into())?;
        let job = text.lines().next().and_then(|line| line.strip_prefix(JOB_COMMENT)).map(str::to_owned);
        let (mut log, mut shared_us, mut shares) = (Self { job, ..Self::default() }, 0.0, 0.0);
        for record in reader(&text).deserialize() {
            let Line { problem, calls, device, threads, library, unsupported, time_us, share } =
                record.map_err(|error| io::Error::other(format!("its calls cannot be read: {error}")))?;
            let time = Duration::try_from_secs_f64(time_us.unwrap_or(0.0) / 1e6)
                .map_err(|_| io::Error::other(format!("{problem}: expected a time_us of 0 or more")))?;
            *log.calls.entry((problem, device, threads, library, unsupported)).or_default() += Total { calls, time };
            if let Some((time_us, share)) = time_us.zip(share) {
                (shared_us, shares) = (shared_us + time_us, shares + share);
            }
        }
        log.program_time = Duration::try_from_secs_f64(shared_us / shares / 1e6).unwrap_or_default();
        Ok(log)
    }

    pub(super) fn add(&mut self, row: Row, total: Total) {
        let device = row.device.map(|device| device.to_string());
        let (threads, library) =
            (Some(row.threads).filter(|&it| it > 0), Some(row.library).filter(|it| !it.is_empty()));
        let unsupported = if let Fate::Unsupported(why) = row.fate { Some(why) } else { None };
        *self.calls.entry((row.call, device, threads, library, unsupported)).or_default() += total;
    }

    /// Its lines, with the most arithmetic first, so that two runs of a program give the same order.
    pub fn lines(&self) -> Vec<Line> {
        // Processes that run side by side can spend longer in calls than the program lasts.
        let in_calls = self.calls.values().map(|total| total.time.as_secs_f64()).sum::<f64>();
        let whole = Some(self.program_time).filter(|time| !time.is_zero()).map(|time| time.as_secs_f64().max(in_calls));
        let line = |(key, total): (&Key, &Total)| {
            let (problem, device, threads, library, unsupported) = key.clone();
            let time = Some(total.time).filter(|time| !time.is_zero());
            let time_us = time.map(|time| time.as_nanos() as f64 / 1e3);
            // Seven digits are enough to find the program's time again.
            let share =
                time.zip(whole).and_then(|(time, whole)| format!("{:.6e}", time.as_secs_f64() / whole).parse().ok());
            Line { problem, calls: total.calls, device, threads, library, unsupported, time_us, share }
        };
        let mut lines: Vec<_> = self.calls.iter().map(line).collect();
        lines.sort_by_cached_key(|line| {
            let flops = line.problem.parse().map_or(0.0, |problem: Problem| problem.flops());
            Reverse(((flops * line.calls as f64) as u128, line.calls))
        });
        lines
    }

    /// The lines and the calls that can be tuned, or those that cannot.
    pub fn totals(&self, tunable: bool) -> (usize, u64) {
        let lines = self.calls.iter().filter(|((.., unsupported), _)| unsupported.is_none() == tunable);
        (lines.clone().count(), lines.fold(0, |calls, (_, total)| total.calls.saturating_add(calls)))
    }

    /// The file's contents.
    pub fn to_csv(&self) -> io::Result<Vec<u8>> {
        let comment = self.job.as_ref().map(|job| format!("{JOB_COMMENT}{job}\n")).unwrap_or_default();
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(comment.into_bytes());
        writer.write_record(HEADER)?;
        self.lines().into_iter().try_for_each(|line| writer.serialize(line))?;
        writer.into_inner().map_err(|error| error.into_error())
    }
}
