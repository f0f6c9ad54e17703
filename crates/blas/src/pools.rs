//! Choosing among the pools of several OpenBLASes, such as those of the NumPy and SciPy wheels.
//!
//! After its work, a pool spins for milliseconds without yielding, and a call on another pool waits for that to end. So
//! a kernel runs on another library's pool if only that one is running, and kernels stay there until their own library
//! uses its pool again. Each such stay spares one wait, and causes at most one.
//!
//! A pool that runs may also be computing for another thread, and a kernel would wait for all of that. So none is
//! borrowed once two threads have called such libraries.

use std::ffi::c_int;
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64, AtomicUsize};

use kernsmith_cpu::Team;
use kernsmith_dispatch::{Table, unnoticed};
use kernsmith_dropin::system::{Function, Object};

/// A pool that was just used still spins after this many nanoseconds. Asking a thread's clock takes some hundreds.
const TRUST: u64 = 200_000;
/// A kernel with more operations than this for each thread hardly notices a wait.
pub const MOST_FLOPS: f64 = 5e8;

/// The pools of the libraries that have been called since the last unload.
static KNOWN: [AtomicPtr<Pool>; 4] = [const { AtomicPtr::new(null_mut()) }; 4];
/// The thread that has called libraries which were set to use their pools: zero for none, or [`SEVERAL`].
static CALLER: AtomicUsize = AtomicUsize::new(0);
const SEVERAL: usize = 1;

/// The threads of one OpenBLAS.
pub struct Pool {
    team: Team,
    threads: extern "C" fn() -> c_int,
    /// OpenBLAS ends its threads at each `fork`, and starts others when it next needs them.
    is_started: &'static AtomicI32,
    /// The clock of its first worker, which has a share of every job. Zero if that is unknown.
    clock: AtomicI32,
    /// What that clock read at its library's last kernel.
    seen: AtomicU64,
    /// The other pool on which that kernel ran.
    lender: AtomicPtr<Pool>,
    /// Until when its library's kernels use it without asking, by the system's clock.
    trusted_until: AtomicU64,
}

impl Pool {
    /// `function` finds a name in the library's own spelling.
    pub fn of(team: Team, object: &Object, function: impl Fn(&str) -> Option<Function>) -> Option<&'static Self> {
        // A BLAS and a LAPACK can be two files with one OpenBLAS behind them.
        static POOLS: Table<[usize; 2], Pool> = Table::new();
        let (is_started, threads) = (object.function("blas_server_avail")?, function("openblas_get_num_threads")?);
        // SAFETY: the first is an `int`, and this is the signature of the second.
        let new = || unsafe {
            let (is_started, threads) = (is_started.address().cast().as_ref(), threads.cast());
            let (clock, seen, lender, trusted_until) = Default::default();
            Self { team, threads, is_started, clock, seen, lender, trusted_until }
        };
        Some(POOLS.get_or_insert_with(&[is_started, threads].map(|it| it.address().addr().get()), new))
    }

    /// Offers it to the kernels of other libraries.
    pub fn offer(&'static self) {
        let own = ptr::from_ref(self).cast_mut();
        for slot in &KNOWN {
            if slot.compare_exchange(null_mut(), own, AcqRel, Acquire).err().is_none_or(|other| other == own) {
                break;
            }
        }
    }

    /// Notes that this thread calls its library.
    #[inline]
    pub fn note_caller(&self) {
        // SAFETY: it takes nothing.
        let (known, own) = (CALLER.load(Relaxed), unsafe { libc::pthread_self() } as usize);
        if known != own && known != SEVERAL && (self.threads)() > 1 {
            _ = CALLER.compare_exchange(0, own, Relaxed, Relaxed).map_err(|_| CALLER.store(SEVERAL, Relaxed));
        }
    }

    /// The team of another library, with at least this many threads, that a kernel should use in this one's place.
    ///
    /// # Safety
    /// Its own library must be set to use this many threads, and they must be several.
    pub unsafe fn lender(&self, threads: u32) -> Option<Team> {
        // SAFETY: a pool is never freed.
        let known = KNOWN.iter().map_while(|slot| unsafe { slot.load(Acquire).as_ref() });
        let others = known.filter(|pool| !ptr::eq(self, *pool) && (pool.threads)() >= threads as c_int);
        // Its clock is found at its first kernel, before another library may need it.
        if CALLER.load(Relaxed) == SEVERAL || (others.clone().next().is_none() && self.clock.load(Relaxed) != 0) {
            return None;
        }
        let time = read(libc::CLOCK_MONOTONIC).filter(|&time| time >= self.trusted_until.load(Relaxed))?;
        // SAFETY: the caller's contract, and the others are set to as many threads.
        let chosen = unnoticed(|| unsafe { self.choose(others) });
        self.lender.store(chosen.map_or(null_mut(), |pool| ptr::from_ref(pool).cast_mut()), Relaxed);
        self.trusted_until.store(if chosen.is_some() { 0 } else { time + TRUST }, Relaxed);
        chosen.map(|pool| pool.team)
    }

    /// All of them must be set to use several threads.
    unsafe fn choose<'a>(&self, mut others: impl Iterator<Item = &'a Self> + Clone) -> Option<&'a Self> {
        let Some(now) = self.run_time() else {
            // SAFETY: the caller's contract.
            unsafe { self.find_clock() };
            return None;
        };
        let has_rested = now == self.seen.swap(now, Relaxed);
        let last = others.clone().find(|pool| has_rested && ptr::eq(*pool, self.lender.load(Relaxed)));
        // SAFETY: the caller's contract.
        last.or_else(|| others.find(|pool| self.run_time() == Some(now) && unsafe { pool.is_running() }))
    }

    /// It must be set to use several threads.
    unsafe fn is_running(&self) -> bool {
        let before = self.run_time().or_else(|| {
            // SAFETY: the caller's contract.
            (self.is_started.load(Relaxed) != 0).then(|| unsafe { self.find_clock() }).and_then(|()| self.run_time())
        });
        before.is_some() && before != self.run_time()
    }

    /// The nanoseconds that its first worker has run, if that is known and still there.
    fn run_time(&self) -> Option<u64> {
        Some(self.clock.load(Relaxed)).filter(|&clock| clock != 0).and_then(read)
    }

    /// It must be set to use several threads.
    ///
    /// This leaves that worker spinning, and another pool that wakes beside it has a thread too many. Two of them may then
    /// share a core for tens of milliseconds. So the next job must be for this pool.
    unsafe fn find_clock(&self) {
        // SAFETY: the caller's contract.
        self.clock.store(unsafe { self.team.second_clock() }.unwrap_or(0), Relaxed);
    }
}

/// `None` once the clock's thread has ended.
fn read(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes the time.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    (status == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// A library that was first called from a destructor may be gone. The others are offered again at their next calls.
pub fn withdraw_all() {
    KNOWN.iter().for_each(|slot| slot.store(null_mut(), Release));
}
