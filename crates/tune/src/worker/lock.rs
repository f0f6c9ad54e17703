//! One timer per device at a time, across all processes of the machine.

use std::fs::{File, TryLockError};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, thread};

use kernsmith_core::Device;

use super::{Clock, Halt};

const POLL: Duration = Duration::from_millis(2);

/// How long this process has waited for devices.
static WAITED_NS: AtomicU64 = AtomicU64::new(0);

/// Times a budget that several sessions share. Like their own clocks, it stands still while they wait for a device.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    start: Instant,
    waited_ns: u64,
}

impl Stopwatch {
    /// Starts one.
    pub fn start() -> Self {
        Self { start: Instant::now(), waited_ns: WAITED_NS.load(Relaxed) }
    }

    /// The time since its start, waits included.
    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Waits for something else that no budget should pay for. Returns how long that took.
    pub fn standing_still(wait: impl FnOnce()) -> Duration {
        let start = Instant::now();
        wait();
        let waited = start.elapsed();
        WAITED_NS.fetch_add(waited.as_nanos() as u64, Relaxed);
        waited
    }

    /// What is left of a budget.
    pub fn left_of(&self, budget: Duration) -> Duration {
        let waited = Duration::from_nanos(WAITED_NS.load(Relaxed) - self.waited_ns);
        budget.saturating_sub(self.elapsed().saturating_sub(waited))
    }
}

/// A pair of file locks, which the system releases however their holder ends.
///
/// With one lock, a process that gives it up and asks again at once would starve the others. So whoever waits holds
/// the gate, and the last holder has to queue behind it.
pub(super) struct DeviceLock {
    gate: File,
    device: File,
}

/// The device, until this is dropped.
pub(super) struct Turn<'a>(&'a File);

impl DeviceLock {
    /// `None` where the temporary folder cannot hold locks; timing then goes on unguarded.
    pub(super) fn of(device: &Device) -> Option<Self> {
        let name: String = device.unique.chars().filter(char::is_ascii_alphanumeric).take(100).collect();
        let open = |role: &str| {
            let path = env::temp_dir().join(format!("kernsmith-{name}.{role}"));
            // Another user's file can be read and locked, though not written.
            File::create_new(&path).or_else(|_| File::open(&path)).ok()
        };
        Some(Self { gate: open("gate")?, device: open("lock")? })
    }

    /// Waits for the device, off the clock.
    pub(super) fn take(&self, clock: &Clock) -> Result<Turn<'_>, Halt> {
        let _gate = wait_for(&self.gate, clock)?;
        wait_for(&self.device, clock)
    }
}

fn wait_for<'a>(file: &'a File, clock: &Clock) -> Result<Turn<'a>, Halt> {
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        clock.check()?;
        let start = Instant::now();
        thread::sleep(POLL);
        let waited = start.elapsed();
        clock.excuse(waited);
        WAITED_NS.fetch_add(waited.as_nanos() as u64, Relaxed);
    }
    Ok(Turn(file))
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // This fails only where locking did.
        let _ = self.0.unlock();
    }
}
