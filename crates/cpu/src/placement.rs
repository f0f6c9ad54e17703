//! Putting the busy threads of a process on different cores before they are timed.
//!
//! Threads that wake together, as a worker's do at the start of its turn, can land on one core while another is idle,
//! above all in a virtual machine. Linux may leave them there for a whole turn. A call then takes twice as long on
//! threads that yield, and some time slices of 4 ms on those that do not.

use std::collections::BTreeSet;
use std::fs;

/// Moves each running thread that shares a core with another to the nearest core that none of them has. No thread stays
/// bound to its core.
pub(crate) fn spread_busy_threads() {
    // SAFETY: it takes nothing.
    let own = unsafe { libc::gettid() };
    let mut running = running_threads();
    running.sort_by_key(|&(thread, _)| thread != own);
    spread(&running);
}

/// The first thread on each core stays. Returns the cores that are then in use.
fn spread(running: &[(libc::pid_t, usize)]) -> BTreeSet<usize> {
    let (mut used, mut seen): (BTreeSet<_>, _) = (running.iter().map(|&(_, core)| core).collect(), BTreeSet::new());
    for &(thread, core) in running.iter().filter(|&&(_, core)| !seen.insert(core)) {
        // SAFETY: zeros are a valid set, each call is given its size, and every core is within it.
        unsafe {
            let (mut allowed, mut only) = std::mem::zeroed();
            libc::sched_getaffinity(thread, size_of_val(&allowed), &mut allowed);
            let free = (0..8 * size_of_val(&allowed)).filter(|it| libc::CPU_ISSET(*it, &allowed) && !used.contains(it));
            let Some(free) = free.min_by_key(|free| free.abs_diff(core)) else { continue };
            used.insert(free);
            libc::CPU_SET(free, &mut only);
            libc::sched_setaffinity(thread, size_of_val(&only), &only);
            libc::sched_setaffinity(thread, size_of_val(&allowed), &allowed);
        }
    }
    used
}

/// Each with its core.
fn running_threads() -> Vec<(libc::pid_t, usize)> {
    let running = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("stat")).ok()?;
        // The third field is the state, and the thirty-ninth the core. The second is a name, which can hold spaces.
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|&state| state == "R")?;
        Some((task.file_name().to_str()?.parse().ok()?, fields.nth(35)?.parse().ok()?))
    };
    fs::read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(running).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::affinity_and_cores;

    #[test]
    fn only_a_thread_that_shares_a_core_is_moved_and_it_keeps_its_affinity() {
        let named = std::thread::Builder::new().name("a) R (b".to_owned());
        let test = || {
            // SAFETY: it takes nothing.
            let (own, before) = (unsafe { libc::gettid() }, affinity_and_cores().unwrap());
            let found = running_threads().into_iter().find(|&(thread, _)| thread == own).unwrap();
            assert_eq!(spread(&[found]), BTreeSet::from([found.1]));
            assert_eq!(spread(&[found, found]).len(), before.0.min(2));
            assert_eq!(affinity_and_cores(), Some(before));
        };
        named.spawn(test).unwrap().join().unwrap();
    }
}
