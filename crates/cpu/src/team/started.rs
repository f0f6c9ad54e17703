//! Whether the program has started its OpenMP threads.
//!
//! Once a thread has a team of GNU's, a parallel region in the child of its `fork` waits for ever. So we must not be the first
//! to start one. The runtime cannot be asked, so we try a region, and end its threads again if they prove to be new.

use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use super::{Getter, Parallel};

/// `omp_pause_resource_all`, with which GNU's runtime ends the calling thread's team.
pub(super) type Pause = unsafe extern "C" fn(c_int) -> c_int;

const PAUSE_SOFT: c_int = 1;
/// The time between two tries, in units of a try's own.
const PATIENCE: u32 = 100;

#[derive(Clone, Copy)]
enum Known {
    Started,
    NotUntil(Instant),
}

// By the runtime, of which a process can have several.
thread_local!(static KNOWN: Cell<[Option<(usize, Known)>; 4]> = const { Cell::new([None; 4]) });

/// Whether the calling thread's team is there. The functions must be those of one runtime, which is set to `size` threads.
pub(super) unsafe fn is_started(parallel: Parallel, thread: Getter, pause: Pause, size: usize) -> bool {
    let (mut all, runtime) = (KNOWN.get(), parallel as usize);
    let Some(place) = all.iter_mut().find(|place| place.is_none_or(|(its, _)| its == runtime)) else { return false };
    match *place {
        Some((_, Known::Started)) => return true,
        Some((_, Known::NotUntil(time))) if Instant::now() < time => return false,
        _ => {}
    }
    let (start, region) = (Instant::now(), Region { thread, second: OnceLock::new() });
    let before: Vec<_> = fs::read_dir("/proc/self/task").into_iter().flatten().flatten().collect();
    // SAFETY: the caller's contract, and the region outlives its threads' work.
    unsafe { parallel(note_second, (&raw const region).cast_mut().cast(), size as c_uint, 0) };
    let is_old = |second: &PathBuf| before.iter().any(|task| second.ends_with(task.file_name()));
    let is_started = region.second.get().is_some_and(is_old);
    if !is_started && region.second.get().is_some() {
        // SAFETY: the threads are new, so they hold nothing of the program's.
        unsafe { pause(PAUSE_SOFT) };
    }
    *place =
        Some((runtime, if is_started { Known::Started } else { Known::NotUntil(start + PATIENCE * start.elapsed()) }));
    KNOWN.set(all);
    is_started
}

struct Region {
    thread: Getter,
    /// The folder of the team's second thread, if there is one and it can tell.
    second: OnceLock<PathBuf>,
}

unsafe extern "C" fn note_second(region: *mut c_void) {
    // SAFETY: it is the region that was passed, and the getter takes nothing.
    let (region, thread) = unsafe { (&*region.cast::<Region>(), ((*region.cast::<Region>()).thread)()) };
    if thread == 1 {
        _ = fs::read_link("/proc/thread-self").map(|folder| region.second.set(folder));
    }
}
