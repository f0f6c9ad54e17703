//! Whether the program has started its OpenMP threads.
//!
//! Once a thread has a team of GNU's, a parallel region in the child of its `fork` waits for ever. So we must not be the first
//! to start one. The runtime cannot be asked, so we try a region, and end its threads again if they prove to be new.

use std::cell::RefCell;
use std::ffi::{c_int, c_uint, c_void};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use super::{Getter, Parallel};

/// `omp_pause_resource_all`, with which GNU's runtime ends the calling thread's team.
pub(super) type Pause = unsafe extern "C" fn(c_int) -> c_int;

const PAUSE_SOFT: c_int = 1;
/// The time after a try that found no team, in units of its own.
const PATIENCE: u32 = 50;

thread_local! {
    /// It lives as long as its thread.
    static LIFE: Arc<()> = Arc::default();
    /// The runtimes in which this thread has a team, and the life of that team. The program may end one.
    static TEAMS: RefCell<Vec<(usize, Weak<()>)>> = const { RefCell::new(Vec::new()) };
}

/// Whether the calling thread's team is there. The functions must be those of one runtime, which is set to `size` threads.
pub(super) unsafe fn is_started(parallel: Parallel, thread: Getter, pause: Pause, size: usize) -> bool {
    // For all threads, since a server may start one for each request.
    static NEXT_TRY: Mutex<Option<Instant>> = Mutex::new(None);
    let is_known = |(runtime, life): &(usize, Weak<()>)| *runtime == parallel as usize && life.strong_count() > 0;
    if TEAMS.try_with(|teams| teams.borrow().iter().any(is_known)) == Ok(true) {
        return true;
    }
    let start = Instant::now();
    let Some(mut next_try) = NEXT_TRY.try_lock().ok().filter(|next| **next <= Some(start)) else { return false };
    let before: Vec<_> = fs::read_dir("/proc/self/task").into_iter().flatten().flatten().collect();
    let region = Region { thread, second: OnceLock::new() };
    // SAFETY: the caller's contract, and the region outlives its threads' work.
    unsafe { parallel(note_second, (&raw const region).cast_mut().cast(), size as c_uint, 0) };
    let life = match region.second.into_inner() {
        Some((folder, life)) if before.iter().any(|task| folder.ends_with(task.file_name())) => life,
        Some(_) => {
            // SAFETY: the threads are new, so they hold nothing of the program's.
            unsafe { pause(PAUSE_SOFT) };
            *next_try = Some(start + PATIENCE * start.elapsed());
            return false;
        }
        // The program allows only one thread, and a kernel must keep to that.
        None => LIFE.try_with(Arc::downgrade).unwrap_or_default(),
    };
    _ = TEAMS.try_with(|teams| {
        let mut teams = teams.borrow_mut();
        teams.retain(|(_, life)| life.strong_count() > 0);
        teams.push((parallel as usize, life));
    });
    true
}

struct Region {
    thread: Getter,
    /// The folder and the life of the team's second thread.
    second: OnceLock<(PathBuf, Weak<()>)>,
}

unsafe extern "C" fn note_second(region: *mut c_void) {
    // SAFETY: it is the region that was passed, and the getter takes nothing.
    let (region, thread) = unsafe { (&*region.cast::<Region>(), ((*region.cast::<Region>()).thread)()) };
    if thread == 1 {
        _ = fs::read_link("/proc/thread-self").map(|folder| region.second.set((folder, LIFE.with(Arc::downgrade))));
    }
}
