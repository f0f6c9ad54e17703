//! Standing between a program and whoever started us, so that neither notices.

use std::ffi::{c_int, c_void};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitStatus};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::{io, mem, ptr};

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

const PASSED_ON: [c_int; 9] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT];

/// The program's process, or 0 while there is none.
static CHILD: AtomicI32 = AtomicI32::new(0);
/// One bit for each signal that has yet to be passed on.
static PENDING: AtomicU64 = AtomicU64::new(0);

/// Runs a program to its end, passing on the signals that are sent to this process. The program dies with the calling
/// thread, since SIGKILL cannot be passed on.
pub fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    PASSED_ON.into_iter().for_each(catch);
    // SAFETY: `prctl` is safe between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    CHILD.store(child.id() as i32, SeqCst);
    deliver_pending();
    let status = child.wait();
    CHILD.store(0, SeqCst);
    status
}

fn catch(signal: c_int) {
    // SAFETY: all zeros is a valid action, and the handler makes only calls that are safe in one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        // What `nohup` ignores must stay ignored, for the program to inherit.
        if action.sa_sigaction != libc::SIG_IGN {
            action.sa_sigaction = (pass_on as *const ()).addr();
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

extern "C" fn pass_on(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    // A terminal's keys reach the program directly, and a second Ctrl-C often means "stop without saving".
    let is_from_terminal = info.si_code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT | SIGWINCH);
    if !is_from_terminal {
        PENDING.fetch_or(1 << signal, SeqCst);
        deliver_pending();
    }
}

fn deliver_pending() {
    let child = CHILD.load(SeqCst);
    let pending = if child == 0 { 0 } else { PENDING.swap(0, SeqCst) };
    for signal in PASSED_ON.into_iter().filter(|signal| pending >> signal & 1 == 1) {
        // SAFETY: it only sends a signal, to our own child.
        unsafe { libc::kill(child, signal) };
    }
}

/// Ends this process as another ended: with its exit status, or by its signal.
pub fn exit_like(status: ExitStatus) -> ! {
    let Some(signal) = status.signal() else { process::exit(status.code().unwrap_or(1)) };
    // SAFETY: these calls only change how this process ends. Our core file must not replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    process::exit(128 + signal)
}
