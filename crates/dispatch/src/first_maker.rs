//! Letting one thread make what many need at once.
//!
//! The threads of an OpenMP region reach their first call together. If each found its library for itself, they would
//! queue for the loader's lock many times over. But the thread that makes a thing may be lost in a `fork`, or may need a
//! lock that a waiting one holds. So the others wait only for a while, and then make it too.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(20);

/// The places that are being filled. One whose slot another has goes without.
static PLACES: [AtomicUsize; 61] = [const { AtomicUsize::new(0) }; _];

/// What `made` finds once another thread has filled `place`, or else the result of `make`, which must fill it. Several
/// threads may still call that.
pub fn make_first<P, T>(place: &P, made: impl Fn() -> Option<T>, make: impl FnOnce() -> T) -> T {
    struct Leave(&'static AtomicUsize, usize);
    impl Drop for Leave {
        fn drop(&mut self) {
            _ = self.0.compare_exchange(self.1, 0, Release, Relaxed);
        }
    }
    let place = std::ptr::from_ref(place).addr();
    let slot = &PLACES[place % PLACES.len()];
    if slot.compare_exchange(0, place, Acquire, Acquire) == Err(place) {
        let start = Instant::now();
        while slot.load(Acquire) == place && start.elapsed() < PATIENCE {
            thread::yield_now();
        }
    }
    let _leave = Leave(slot, place);
    made().unwrap_or_else(make)
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_second_thread_waits_for_the_first_but_not_for_ever() {
        // Another test may have the slot of any one place just now.
        let places = [const { OnceLock::new() }; 4];
        assert!(places.iter().map(wait_beside_a_stuck_thread).max() >= Some(PATIENCE));
    }

    fn wait_beside_a_stuck_thread(place: &OnceLock<u32>) -> Duration {
        let ((begun, has_begun), (end, may_end)) = (channel(), channel::<()>());
        let fill = |value: u32| *place.get_or_init(|| value);
        thread::scope(|scope| {
            let stuck = move || begun.send(()).map(|()| may_end.recv()).map_or(0, |_| fill(1));
            let first = scope.spawn(move || make_first(place, || place.get().copied(), stuck));
            has_begun.recv().unwrap();

            let start = Instant::now();
            assert_eq!(make_first(place, || place.get().copied(), || fill(2)), 2);
            let waited = start.elapsed();
            drop(end);
            assert_eq!(first.join().unwrap(), 2);
            assert_eq!(make_first(place, || place.get().copied(), || unreachable!()), 2);
            waited
        })
    }
}
