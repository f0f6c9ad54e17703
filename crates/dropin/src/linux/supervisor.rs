//! Standing between a program and whoever started us, so that neither notices. The program gets each signal once, and
//! starts with the dispositions and the mask that we were given. We stop when it stops, and only then.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use std::{io, mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGCONT, SIGPIPE, SIGTSTP, SIGTTIN, SIGTTOU, pid_t, sigset_t};

use super::witness::{GRACE, Witness};

/// The signals that stop a process unless it handles or ignores them.
const STOPS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

/// Rust's runtime ignores SIGPIPE before `main`, so this is noted before the runtime starts.
static WAS_PIPE_IGNORED: AtomicBool = AtomicBool::new(false);
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn note() {
        WAS_PIPE_IGNORED.store(exchange_action(SIGPIPE, None).sa_sigaction == SIG_IGN, Relaxed);
    }
    note
};

/// Where the handler posts each [`Arrival`]. It is never closed, since a handler may be running on any thread.
static POST: AtomicI32 = AtomicI32::new(-1);

/// A signal that reached this process.
#[derive(Clone, Copy)]
struct Arrival {
    signal: c_int,
    sender: pid_t,
    at: Instant,
}

/// Every signal but those that cannot be caught, and our own faults.
fn caught() -> impl Iterator<Item = c_int> {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};
    let left = [SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS];
    (1..32).filter(move |signal| !left.contains(signal)).chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// Runs a program to its end, passing on the signals that are sent to this process and not to the program too. The
/// program dies with the calling thread, since SIGKILL cannot be passed on. One program runs at a time.
///
/// Once it has started, the pipes, sockets and devices that this process inherited are the program's alone, except for
/// standard error.
pub fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    static INBOX: Mutex<Option<[RawFd; 2]>> = Mutex::new(None);
    let mut inbox = INBOX.lock().unwrap_or_else(PoisonError::into_inner);
    let [inbox, post] = match *inbox {
        Some(ends) => ends,
        None => *inbox.insert(open_inbox()?),
    };
    POST.store(post, Relaxed);

    let (started, mask) = (Instant::now(), exchange_mask(&set_of(1..=libc::SIGRTMAX())));
    // Even an ignored signal is caught, since the program may come to handle it.
    let actions: Vec<_> = caught().map(|signal| (signal, exchange_action(signal, Some(&catching())))).collect();
    start_untouched(command, &actions, mask);
    let status = command.spawn().and_then(|child| {
        let _ = release_inherited_streams();
        let witness = Witness::start(command, child.id() as pid_t, inbox);
        exchange_mask(&set_of([]));
        relay(child, witness, inbox, started)
    });
    exchange_mask(&mask);
    actions.iter().for_each(|(signal, action)| _ = exchange_action(*signal, Some(action)));
    status
}

fn open_inbox() -> io::Result<[RawFd; 2]> {
    let (reader, writer) = io::pipe()?;
    let ends = [reader.into_raw_fd(), writer.into_raw_fd()];
    // SAFETY: the descriptor is ours. A handler must not wait for the thread that it has interrupted.
    unsafe { libc::fcntl(ends[1], libc::F_SETFL, libc::O_NONBLOCK) };
    Ok(ends)
}

/// Has the program start with the mask and the dispositions that this process was given.
fn start_untouched(command: &mut Command, actions: &[(c_int, libc::sigaction)], mask: sigset_t) {
    let inherited = |&(signal, action): &(c_int, libc::sigaction)| {
        let was_ignored =
            if signal == SIGPIPE { WAS_PIPE_IGNORED.load(Relaxed) } else { action.sa_sigaction == SIG_IGN };
        (signal, if was_ignored { SIG_IGN } else { SIG_DFL })
    };
    let dispositions: Vec<_> = actions.iter().map(inherited).collect();
    // SAFETY: these calls are safe between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            dispositions.iter().for_each(|&(signal, disposition)| _ = libc::signal(signal, disposition));
            exchange_mask(&mask);
            Ok(())
        });
    }
}

/// Lets the other end of a stream see when the program closes it. Files stay open, since closing one would drop the
/// `fcntl` locks that this process was started with.
fn release_inherited_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for entry in fs::read_dir("/proc/self/fd")?.flatten() {
        let Ok(descriptor) = entry.file_name().to_string_lossy().parse() else { continue };
        let is_stream = fs::metadata(entry.path()).is_ok_and(|it| !it.is_file() && !it.is_dir());
        // SAFETY: whatever this process opened itself closes on `exec`, and is left alone. The number stays taken.
        unsafe {
            if is_stream && descriptor != libc::STDERR_FILENO && libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(null.as_raw_fd(), descriptor);
            }
        }
    }
    Ok(())
}

fn relay(mut child: Child, mut witness: Option<Witness>, inbox: RawFd, started: Instant) -> io::Result<ExitStatus> {
    let (program, own) = (child.id() as pid_t, process::id() as pid_t);
    // A signal is pending at most once, so one that the witness confirms also stands for those that came before.
    let mut confirmed_at = HashMap::new();
    // A stop and a SIGCONT undo each other. If we pass one on late, those that it overtook must follow it again.
    let mut overtaken_until = started;
    let mut was_told_to_stop = false;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if let Some(signal) = stopped_by(program).filter(|_| !has_arrivals(inbox)) {
            // Unless the witness will wake us, we stop only for someone who knows to continue us.
            if witness.as_mut().is_some_and(Witness::watch) || was_told_to_stop {
                stop(signal);
                overtaken_until = started;
            }
        }
        let Some(Arrival { signal, sender, at }) = next_arrival(inbox) else { continue };
        if signal == SIGCHLD || sender == own || at < started {
            continue;
        }
        let is_stop = STOPS.contains(&signal);
        let is_job_control = is_stop || signal == SIGCONT;
        if is_job_control {
            was_told_to_stop = is_stop;
        }
        if witness.as_ref().is_some_and(|witness| witness.pid == sender) {
            continue;
        }
        match witness.as_mut().and_then(|witness| witness.got(signal, sender, at)) {
            Some(true) => _ = confirmed_at.insert((signal, sender), Instant::now()),
            Some(false) => {}
            None => witness = None,
        }
        let was_for_the_group = confirmed_at.get(&(signal, sender)).is_some_and(|&confirmed| at <= confirmed);
        // A SIGCONT wipes out pending stops, so the witness may have missed one that the program meant for its group.
        if is_stop && sender == program {
            continue;
        }
        let was_overtaken = is_job_control && sender != program && at < overtaken_until;
        // SAFETY: these calls only ask for numbers, and send a signal to our own child or parent.
        unsafe {
            if !was_for_the_group || was_overtaken || libc::getpgid(program) != libc::getpgrp() {
                // A program that signals its parent means whoever started us.
                libc::kill(if sender == program { libc::getppid() } else { program }, signal);
                if is_job_control {
                    overtaken_until = Instant::now() + GRACE;
                }
            }
        }
    }
}

/// The signal that stopped a child of ours, for as long as it is stopped.
pub(super) fn stopped_by(child: pid_t) -> Option<c_int> {
    // SAFETY: zeros are a valid description, which the call fills if the child is stopped.
    unsafe {
        let mut info = mem::zeroed();
        libc::waitid(libc::P_PID, child as libc::id_t, &mut info, libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT);
        (info.si_code == libc::CLD_STOPPED).then(|| info.si_status())
    }
}

/// Stops this process by a signal, and returns when it is continued.
fn stop(signal: c_int) {
    // SAFETY: zeros are the default action, and the signal only stops us.
    unsafe {
        let action = exchange_action(signal, Some(&mem::zeroed()));
        libc::raise(signal);
        exchange_action(signal, Some(&action));
    }
}

pub(super) fn has_arrivals(inbox: RawFd) -> bool {
    let mut bytes: c_int = 0;
    // SAFETY: the call writes one integer.
    unsafe { libc::ioctl(inbox, libc::FIONREAD, &raw mut bytes) };
    bytes > 0
}

fn next_arrival(inbox: RawFd) -> Option<Arrival> {
    let mut arrival = mem::MaybeUninit::<Arrival>::uninit();
    // SAFETY: only whole arrivals are written to the pipe, each at once.
    unsafe {
        let bytes = libc::read(inbox, arrival.as_mut_ptr().cast(), size_of::<Arrival>());
        (bytes == size_of::<Arrival>() as isize).then(|| arrival.assume_init())
    }
}

fn catching() -> libc::sigaction {
    extern "C" fn post(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
        // SAFETY: these calls are safe in a handler, and the interrupted code gets its `errno` back.
        unsafe {
            let (errno, arrival) =
                (*libc::__errno_location(), Arrival { signal, sender: info.si_pid(), at: Instant::now() });
            libc::write(POST.load(Relaxed), (&raw const arrival).cast(), size_of::<Arrival>());
            *libc::__errno_location() = errno;
        }
    }
    // SAFETY: zeros are a valid action.
    let blank = unsafe { mem::zeroed() };
    libc::sigaction { sa_sigaction: (post as *const ()).addr(), sa_flags: libc::SA_SIGINFO | libc::SA_RESTART, ..blank }
}

fn exchange_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and a new one is either ours or one that this process had before.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

fn exchange_mask(new: &sigset_t) -> sigset_t {
    let mut old = set_of([]);
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, new, &mut old) };
    old
}

pub(super) fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: zeros are the empty set, and a number that is no signal is refused.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Ends this process as another ended: with its exit status, or by its signal.
pub fn exit_like(status: ExitStatus) -> ! {
    let Some(signal) = status.signal() else { process::exit(status.code().unwrap_or(1)) };
    // SAFETY: these calls only change how this process ends. Our core file must not replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        exchange_mask(&set_of([]));
        libc::raise(signal);
    }
    process::exit(128 + signal)
}
