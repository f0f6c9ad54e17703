//! Running on the threads of a program's own library.
//!
//! Every pool spins for a while after its work. Two that take turns therefore spin on each other's cores, and a call
//! waits for a time slice. So a kernel that stands in for a library borrows the threads that the library would have used.
//!
//! OpenBLAS can also be given a callback that runs its work on our threads. That is not used: its jobs then share
//! buffers with the workers that its LU factorisation still starts, and with the jobs of any other calling thread.

mod started;

use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kernsmith_core::FloatState;

use self::started::{Pause, is_started};
use crate::device::MAX_THREADS;

type Entry = unsafe extern "C" fn(*mut c_void);
type Getter = unsafe extern "C" fn() -> c_int;
/// `GOMP_parallel`, which the runtimes of LLVM and Intel have too: the entry, its argument, the threads, and flags.
type Parallel = unsafe extern "C" fn(Entry, *mut c_void, c_uint, c_uint);
/// `gotoblas_pthread`: the threads, the entry, the first thread's argument, and the bytes to each next thread's.
type ForkJoin = unsafe extern "C" fn(c_int, Entry, *mut c_void, c_int) -> c_int;

/// The threads of another library.
#[derive(Clone, Copy, Debug)]
pub struct Team(Runtime);

#[derive(Clone, Copy, Debug)]
enum Runtime {
    /// It has a way to pause if it is GNU's, from version 9 on.
    OpenMp {
        parallel: Parallel,
        thread: Getter,
        threads: Getter,
        pause: Option<Pause>,
    },
    OpenBlas(ForkJoin),
}

thread_local!(static LENT: Cell<Option<(Team, usize)>> = const { Cell::new(None) });

impl Team {
    /// An OpenMP runtime's team.
    ///
    /// # Safety
    /// `find` must give the functions of one runtime by name, which must stay loaded.
    pub unsafe fn of_openmp(find: impl Fn(&str) -> Option<NonNull<c_void>>) -> Option<Self> {
        let [parallel, thread, threads] = ["GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads"].map(&find);
        let pause = find("omp_pause_resource_all").filter(|_| find("__kmpc_fork_call").is_none());
        // SAFETY: these are the functions' signatures.
        unsafe {
            let [thread, threads] = [thread?, threads?].map(|getter| transmute::<NonNull<c_void>, Getter>(getter));
            let parallel = transmute::<NonNull<c_void>, Parallel>(parallel?);
            let pause = pause.map(|pause| transmute::<NonNull<c_void>, Pause>(pause));
            Some(Self(Runtime::OpenMp { parallel, thread, threads, pause }))
        }
    }

    /// The pool of an OpenBLAS that was built with its own threads, unless the build hides it.
    ///
    /// # Safety
    /// `find` must give that library's functions by name, which must stay loaded.
    pub unsafe fn of_openblas(find: impl Fn(&str) -> Option<NonNull<c_void>>) -> Option<Self> {
        // SAFETY: this is the function's signature.
        Some(Self(Runtime::OpenBlas(unsafe { transmute::<NonNull<c_void>, ForkJoin>(find("gotoblas_pthread")?) })))
    }

    /// Whether the child of a `fork` can use it. GNU's OpenMP would wait there for threads that no longer exist.
    pub fn survives_fork(self) -> bool {
        matches!(self.0, Runtime::OpenBlas(_))
    }

    /// A bound on what one call loses by starting and collecting its threads in place of ours, if the kernel uses
    /// `threads` of a team of this size. OpenMP starts them all.
    pub fn handover_us(self, threads: usize, size: usize) -> f64 {
        1.0 + 0.25 * if matches!(self.0, Runtime::OpenBlas(_)) { threads } else { size } as f64
    }

    /// The clock of the processor time that its second thread uses.
    ///
    /// # Safety
    /// The team's library must be set to use several threads.
    #[cfg(target_os = "linux")]
    pub unsafe fn second_clock(self) -> Option<libc::clockid_t> {
        let found = std::sync::OnceLock::new();
        let note = |share| {
            let mut clock = 0;
            // SAFETY: the call only writes the clock.
            if share == 1 && unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) } == 0 {
                _ = found.set(clock);
            }
        };
        // SAFETY: the caller's contract.
        unsafe { self.lend(2, || share_out(2, FloatState::current(), &note)) };
        found.into_inner()
    }

    /// Has the kernels that `work` runs use this team.
    ///
    /// # Safety
    /// The team's library must be set to use this many threads.
    #[inline]
    pub unsafe fn lend<T>(self, threads: usize, work: impl FnOnce() -> T) -> T {
        struct Return(Option<(Team, usize)>);
        impl Drop for Return {
            fn drop(&mut self) {
                LENT.set(self.0);
            }
        }
        let _return = Return(LENT.replace(Some((self, threads.min(MAX_THREADS)))));
        work()
    }
}

/// One fork and join. OpenBLAS tells a thread nothing but an address, whose low bits are free here to be its number.
#[repr(align(1024))]
struct Job<'a> {
    runtime: Runtime,
    threads: usize,
    shares: usize,
    work: &'a (dyn Fn(usize) + Sync),
    float_state: FloatState,
    raised: AtomicU32,
}

const _: () = assert!(align_of::<Job>() >= MAX_THREADS);

/// Calls `work` once with each number below `shares` on the team that was lent, and returns the floating-point flags
/// that were raised. With no team, or one that the program has not started, it does nothing.
pub(crate) fn share_out(shares: usize, float_state: FloatState, work: &(dyn Fn(usize) + Sync)) -> Option<u32> {
    let (Team(runtime), size) = LENT.get()?;
    if let Runtime::OpenMp { parallel, thread, pause: Some(pause), .. } = runtime {
        // SAFETY: the contracts of the team and of its loan.
        unsafe { is_started(parallel, thread, pause, size) }.then_some(())?;
    }
    let job = Job { runtime, threads: size.min(shares), shares, work, float_state, raised: AtomicU32::new(0) };
    let address = (&raw const job).cast_mut().cast();
    // SAFETY: the team has this many threads, and both functions return only when all have left `perform`.
    unsafe {
        match runtime {
            // GNU's runtime ends the threads that a smaller team leaves out, and must start them again for the next.
            Runtime::OpenMp { parallel, .. } => parallel(perform, address, size as c_uint, 0),
            Runtime::OpenBlas(fork_join) => _ = fork_join(job.threads as c_int, perform, address, 1),
        }
    }
    Some(job.raised.into_inner())
}

/// The C calling convention turns a panic into an abort. Unwinding would free what other threads still use.
unsafe extern "C" fn perform(address: *mut c_void) {
    let offset = address.addr() % align_of::<Job>();
    // SAFETY: the address lies that far into a job, which outlives this call. The getters take nothing.
    let (job, thread, threads) = unsafe {
        let job = &*address.byte_sub(offset).cast::<Job>();
        match job.runtime {
            Runtime::OpenMp { thread, threads, .. } => (job, thread() as usize, threads() as usize),
            Runtime::OpenBlas(_) => (job, offset, job.threads),
        }
    };
    let own = FloatState::current();
    own.change_to(job.float_state);
    (thread..job.shares).step_by(threads).for_each(job.work);
    let after = FloatState::current();
    after.change_to(own);
    if after.flags & !job.float_state.flags != 0 {
        job.raised.fetch_or(after.flags, Relaxed);
    }
}
