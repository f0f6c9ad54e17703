//! A fork-join pool for work that lasts microseconds.
//!
//! Each worker watches a slot for its next job. It spins for a while after a job, then sleeps. The caller does a share itself, and
//! then takes back any share that a worker has not begun, so a call never waits for a thread to wake or to be
//! scheduled. A caller that finds the pool in use does all the shares, and never waits either.
//!
//! What a fork-join costs is the cache lines that pass between cores one after another. So the job travels inside the
//! slot, and each of the slot's other fields has lines of its own.
//!
//! A program cannot tell which thread did a share. A job brings the caller's floating-point modes and takes back the
//! flags that it raised, and no signal that is sent to the process lands on a worker.

use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use kernsmith_core::FloatState;

use crate::{system, team};

/// Long enough to bridge the other work between two products of a program.
const SPIN_TIME: Duration = Duration::from_millis(2);
/// A spinning thread offers its core this often, in case the thread that it waits for needs it.
const SPINS_PER_YIELD: u32 = 1024;
/// How long the caller waits for a share before it looks whether the share was begun.
const SPINS_OF_GRACE: u32 = 128;

/// Room for a closure.
type Captures = MaybeUninit<[u64; 13]>;

#[derive(Clone, Copy)]
#[repr(C)]
struct Job {
    perform: unsafe extern "C" fn(*const Captures, usize),
    float_state: FloatState,
    captures: Captures,
}

/// Neighbouring lines are fetched in pairs, hence the alignment.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

#[repr(C)]
struct Post {
    /// The number of the latest job. Jobs are counted from 1.
    number: AtomicU64,
    job: UnsafeCell<MaybeUninit<Job>>,
}

#[derive(Default)]
struct Reply {
    /// The latest job that the worker has finished.
    done: AtomicU64,
    /// The floating-point flags at the end of that job.
    flags: AtomicU32,
    is_asleep: AtomicBool,
}

struct JobSlot {
    post: Apart<Post>,
    /// The latest job that the worker or the caller has taken. Whichever raises it performs that job.
    claimed: Apart<AtomicU64>,
    reply: Apart<Reply>,
}

// SAFETY: the worker reads the job only between claiming it and marking it done. The caller, who holds the pool, writes
// it only after the last was marked done or claimed back.
unsafe impl Sync for JobSlot {}

struct Worker {
    slot: &'static JobSlot,
    thread: Thread,
    /// The number of its latest job.
    posted: u64,
    /// Whether that job is still to be collected.
    is_pending: bool,
}

/// Never freed. The child of a `fork` has none of its threads, and starts another.
static POOL: AtomicPtr<Mutex<Vec<Worker>>> = AtomicPtr::new(null_mut());

/// Calls `work` once with each number below `shares`, at the same time as far as threads are free. The same number
/// goes to the same thread from call to call, so its data stays in that core's cache. The threads are those of the
/// [`Team`](crate::Team) that was lent, if one was.
pub(crate) fn fork_join<F: Fn(usize) + Copy + Sync>(shares: usize, work: F) {
    /// The C calling convention turns a panic into an abort. Unwinding would free what other threads still use.
    unsafe extern "C" fn perform<F: Fn(usize)>(captures: *const Captures, share: usize) {
        // SAFETY: the captures hold an `F`, and `fork_join` does not return while any share is running.
        unsafe { (*captures.cast::<F>())(share) }
    }
    const { assert!(size_of::<F>() <= size_of::<Captures>() && align_of::<F>() <= align_of::<Captures>()) };

    // A trap must come on the caller's thread, and its handler may never return.
    let Some(float_state) = (shares > 1).then(FloatState::current).filter(|state| !state.has_traps()) else {
        return (0..shares).for_each(work);
    };
    if let Some(flags) = team::share_out(shares, float_state, &work) {
        return raise(flags, float_state);
    }
    let Ok(mut workers) = pool().try_lock() else { return (0..shares).for_each(work) };
    let mut job = Job { perform: perform::<F>, float_state, captures: MaybeUninit::uninit() };
    // SAFETY: the closure fits, as was asserted, and `perform` is the one for its type.
    unsafe {
        job.captures.as_mut_ptr().cast::<F>().write(work);
        share_out(&mut workers, shares, &job);
    }
}

/// The job's function must be the one for its captures.
unsafe fn share_out(workers: &mut Vec<Worker>, shares: usize, job: &Job) {
    while workers.len() < shares - 1 {
        let Some(worker) = Worker::spawn(workers.len() + 1) else { break };
        workers.push(worker);
    }
    let helpers = workers.len().min(shares - 1);
    let workers = &mut workers[..helpers];
    workers.iter_mut().for_each(|worker| worker.post(job));
    // Pairs with the fence in `await_job`: either the worker sees the job, or we see that it sleeps.
    fence(SeqCst);
    let sleepers = workers.iter().filter(|worker| worker.slot.reply.0.is_asleep.load(Relaxed));
    sleepers.for_each(|worker| worker.thread.unpark());

    // SAFETY: the caller's contract.
    let perform = |share| unsafe { (job.perform)(&job.captures, share) };
    [0].into_iter().chain(helpers + 1..shares).for_each(perform);
    let mut flags = 0;
    if !spin_until(SPINS_OF_GRACE, || have_finished(workers, &mut flags)) {
        for (index, worker) in workers.iter_mut().enumerate() {
            if worker.is_pending && worker.slot.claim(worker.posted) {
                worker.is_pending = false;
                perform(index + 1);
            }
        }
        while !spin_until(SPINS_PER_YIELD, || have_finished(workers, &mut flags)) {
            thread::yield_now();
        }
    }
    raise(flags, job.float_state);
}

/// Gives the caller the flags of those that did its shares.
fn raise(flags: u32, before: FloatState) {
    if flags & !before.flags != 0 {
        let own = FloatState::current();
        own.with_flags(own.flags | flags).install();
    }
}

/// Looks at every pending worker, without stopping at one that is busy, so that the cache misses overlap. The flags of
/// those that have finished are added to `flags`.
fn have_finished(workers: &mut [Worker], flags: &mut u32) -> bool {
    workers.iter_mut().fold(true, |all, worker| {
        let reply = &worker.slot.reply.0;
        if worker.is_pending && reply.done.load(Acquire) == worker.posted {
            worker.is_pending = false;
            *flags |= reply.flags.load(Relaxed);
        }
        all & !worker.is_pending
    })
}

fn pool() -> &'static Mutex<Vec<Worker>> {
    extern "C" fn forget_pool() {
        POOL.store(null_mut(), Relaxed);
    }
    if POOL.load(Acquire).is_null() {
        // Registering before the pool exists leaves no moment at which a child could inherit it. Twice does no harm.
        system::after_fork(forget_pool);
        let _ = POOL.compare_exchange(null_mut(), Box::leak(Box::default()), AcqRel, Acquire);
    }
    // SAFETY: the pointer is a leaked box. Only a child's handler clears it, while no other thread exists.
    unsafe { &*POOL.load(Acquire) }
}

fn spin_until(spins: u32, mut is_done: impl FnMut() -> bool) -> bool {
    for _ in 0..spins {
        if is_done() {
            return true;
        }
        spin_loop();
    }
    false
}

impl Worker {
    fn spawn(share: usize) -> Option<Self> {
        let post = Apart(Post { number: AtomicU64::new(0), job: UnsafeCell::new(MaybeUninit::uninit()) });
        let slot = &*Box::leak(Box::new(JobSlot { post, claimed: Apart::default(), reply: Apart::default() }));
        let builder = thread::Builder::new().name(format!("kernsmith-{share}"));
        let handle = system::with_signals_blocked(|| builder.spawn(move || slot.serve(share)));
        Some(Self { slot, thread: handle.ok()?.thread().clone(), posted: 0, is_pending: false })
    }

    fn post(&mut self, job: &Job) {
        (self.posted, self.is_pending) = (self.posted + 1, true);
        let post = &self.slot.post.0;
        // SAFETY: the last job was collected or claimed back, so the worker will not read it again.
        unsafe { post.job.get().write(MaybeUninit::new(*job)) };
        post.number.store(self.posted, Release);
    }
}

impl JobSlot {
    fn claim(&self, number: u64) -> bool {
        self.claimed.0.compare_exchange(number - 1, number, Acquire, Relaxed).is_ok()
    }

    fn serve(&self, share: usize) {
        let mut seen = 0;
        loop {
            seen = self.await_job(seen);
            if self.claim(seen) {
                // SAFETY: the job was written before its number, and stays until it is marked done.
                unsafe {
                    let job = (*self.post.0.job.get()).assume_init_ref();
                    job.float_state.install();
                    (job.perform)(&job.captures, share);
                }
                self.reply.0.flags.store(FloatState::current().flags, Relaxed);
                self.reply.0.done.store(seen, Release);
            }
        }
    }

    /// The number of a job later than the one last seen.
    fn await_job(&self, seen: u64) -> u64 {
        let latest = || self.post.0.number.load(Acquire);
        let mut idle_since = None;
        while !spin_until(SPINS_PER_YIELD, || latest() != seen) {
            if idle_since.get_or_insert_with(Instant::now).elapsed() < SPIN_TIME {
                thread::yield_now();
                continue;
            }
            self.reply.0.is_asleep.store(true, Relaxed);
            fence(SeqCst);
            if latest() == seen {
                thread::park();
            }
            self.reply.0.is_asleep.store(false, Relaxed);
        }
        latest()
    }
}
