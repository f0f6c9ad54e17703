//! A fork-join pool for work that lasts microseconds.
//!
//! Each worker watches a mailbox on a cache line of its own. It spins for a while after a job, then sleeps. The caller
//! does a share itself, and then takes back any share that a worker has not begun, so a call never waits for a thread
//! to wake or to be scheduled. A caller that finds the pool in use does all the shares, and never waits either.

use std::hint::spin_loop;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, fence};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::system;

/// Long enough to bridge the other work between two products of a program.
const SPIN_TIME: Duration = Duration::from_millis(2);
/// A spinning thread offers its core this often, in case the thread that it waits for needs it.
const SPINS_PER_YIELD: u32 = 1024;

const IDLE: u8 = 0;
const POSTED: u8 = 1;
const TAKEN: u8 = 2;

struct Job<'a>(&'a (dyn Fn(usize) + Sync));

/// Neighbouring lines are fetched in pairs, hence the alignment.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    state: AtomicU8,
    is_asleep: AtomicBool,
    job: AtomicPtr<Job<'static>>,
}

struct Worker {
    mailbox: &'static Mailbox,
    thread: Thread,
}

/// Never freed. The child of a `fork` has none of its threads, and starts another.
static POOL: AtomicPtr<Mutex<Vec<Worker>>> = AtomicPtr::new(null_mut());

/// Calls `work` once with each number below `shares`, at the same time as far as threads are free. The same number
/// goes to the same thread from call to call, so its data stays in that core's cache.
pub(crate) fn fork_join(shares: usize, work: &(dyn Fn(usize) + Sync)) {
    let Some(mut workers) = (shares > 1).then(|| pool().try_lock().ok()).flatten() else {
        return (0..shares).for_each(work);
    };
    while workers.len() < shares - 1 {
        let Some(worker) = Worker::spawn(workers.len() + 1) else { break };
        workers.push(worker);
    }
    let workers = &workers[..workers.len().min(shares - 1)];

    let job = Job(work);
    for Worker { mailbox, .. } in workers {
        mailbox.job.store((&raw const job).cast_mut().cast(), Relaxed);
        mailbox.state.store(POSTED, Release);
    }
    // Pairs with the fence in `await_job`: either the worker sees the job, or we see that it sleeps.
    fence(SeqCst);
    workers.iter().filter(|worker| worker.mailbox.is_asleep.load(Relaxed)).for_each(|worker| worker.thread.unpark());

    for share in [0].into_iter().chain(workers.len() + 1..shares) {
        perform(&job, share);
    }
    for (index, Worker { mailbox, .. }) in workers.iter().enumerate() {
        if mailbox.claim(IDLE) {
            perform(&job, index + 1);
        }
    }
    for Worker { mailbox, .. } in workers {
        while !spin_until(|| mailbox.state.load(Acquire) == IDLE) {
            thread::yield_now();
        }
    }
}

/// The C calling convention turns a panic into an abort. Unwinding would free a job that other threads still use.
extern "C" fn perform(job: &Job, share: usize) {
    job.0(share);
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

fn spin_until(is_done: impl Fn() -> bool) -> bool {
    (0..SPINS_PER_YIELD).any(|_| {
        is_done() || {
            spin_loop();
            false
        }
    })
}

impl Worker {
    fn spawn(share: usize) -> Option<Self> {
        let mailbox: &'static Mailbox = Box::leak(Box::default());
        let serve = move || {
            loop {
                mailbox.await_job();
                // SAFETY: the caller keeps a job that was taken alive until the mailbox is idle again.
                perform(unsafe { &*mailbox.job.load(Relaxed) }, share);
                mailbox.state.store(IDLE, Release);
            }
        };
        let handle = thread::Builder::new().name(format!("kernsmith-{share}")).spawn(serve).ok()?;
        Some(Self { mailbox, thread: handle.thread().clone() })
    }
}

impl Mailbox {
    /// Wins a posted job against the other side, leaving the mailbox in this state.
    fn claim(&self, state: u8) -> bool {
        self.state.load(Relaxed) == POSTED && self.state.compare_exchange(POSTED, state, Acquire, Relaxed).is_ok()
    }

    fn await_job(&self) {
        let mut idle_since = None;
        while !spin_until(|| self.claim(TAKEN)) {
            if idle_since.get_or_insert_with(Instant::now).elapsed() < SPIN_TIME {
                thread::yield_now();
                continue;
            }
            self.is_asleep.store(true, Relaxed);
            fence(SeqCst);
            if self.state.load(Relaxed) != POSTED {
                thread::park();
            }
            self.is_asleep.store(false, Relaxed);
            idle_since = None;
        }
    }
}
