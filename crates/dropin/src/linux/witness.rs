//! Telling a signal that was sent to us alone from one that the program got too.
//!
//! Nothing in a signal says whether it was sent to a process or to its whole group. So a third process, the witness,
//! stays in the group with every signal blocked. What is pending there was not meant for us alone.
//!
//! A stopped process hears nothing of its children. So while we are stopped along with the program, the witness also
//! watches it, and wakes us if it goes on or ends.

use std::ffi::{c_char, c_int};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use libc::pid_t;

use super::supervisor::{has_arrivals, set_of, stopped_by};

/// Slurm and systemd signal a job's processes one after another, so the witness may hear a little later than we do.
pub(super) const GRACE: Duration = Duration::from_millis(20);
/// A witness that takes this long to answer has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);
const NOBODY: pid_t = -1;
/// In a question, in place of a signal: watch the program.
const WATCH: u8 = 0;
const WATCH_INTERVAL_MS: c_int = 50;

pub(super) struct Witness {
    pub pid: pid_t,
    line: UnixStream,
}

impl Witness {
    /// The calling thread must have every signal blocked.
    pub fn start(command: &Command, program: pid_t, inbox: RawFd) -> Option<Self> {
        let (line, far_end) = UnixStream::pair().ok()?;
        line.set_read_timeout(Some(PATIENCE)).ok()?;
        let theirs: usize = command.get_args().chain([command.get_program()]).map(|word| word.len() + 1).sum();
        let own_words = env::args_os().map(|word| word.len() + 1).sum::<usize>().saturating_sub(theirs);
        let watched =
            Watched { program: Process::new(program), supervisor: Process::new(process::id() as pid_t), inbox };
        // SAFETY: the child takes no lock and allocates nothing, and leaves by `_exit`.
        unsafe {
            match libc::fork() {
                0 => {
                    drop(line);
                    libc::close(libc::STDERR_FILENO);
                    drop_our_name(own_words);
                    answer(far_end, &watched);
                    libc::_exit(0)
                }
                pid => (pid > 0).then(|| Self { pid, line }),
            }
        }
    }

    /// Whether the witness got this signal from the same sender as we did, at about the same time. `None` if it is
    /// of no further use.
    pub fn got(&mut self, signal: c_int, sender: pid_t, at: Instant) -> Option<bool> {
        let wait = GRACE.saturating_sub(at.elapsed());
        Some(self.ask([signal as u8, wait.as_millis() as u8])? == sender)
    }

    /// Whether the witness sees that the program is stopped. It watches until it wakes us, or until the next question.
    pub fn watch(&mut self) -> bool {
        self.ask([WATCH, 0]).is_some_and(|stopped| stopped != NOBODY)
    }

    fn ask(&mut self, question: [u8; 2]) -> Option<pid_t> {
        // SIGSTOP for the group stops the witness too, and the SIGCONT may be for us alone.
        if stopped_by(self.pid).is_some() {
            thread::sleep(GRACE);
            // SAFETY: the process is our own child.
            unsafe { libc::kill(self.pid, libc::SIGCONT) };
        }
        self.line.write_all(&question).ok()?;
        let mut reply = [0; size_of::<pid_t>()];
        self.line.read_exact(&mut reply).ok()?;
        Some(pid_t::from_ne_bytes(reply))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the process is our own child, which nothing else waits for.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), 0);
        }
    }
}

/// Leaves only the program's part of the command line. `pkill` then matches the witness when it matches the program,
/// and not when it matches us alone.
///
/// # Safety
/// The command line must have at least this many bytes, and must not be read again.
unsafe fn drop_our_name(own_words: usize) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    // SAFETY: the caller's contract, and the kernel lays the words out one after another from the first.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        program_invocation_name.write_bytes(b' ', own_words);
    }
}

struct Process {
    pid: pid_t,
    /// Made beforehand, since the witness must not allocate.
    stat_path: String,
}

impl Process {
    fn new(pid: pid_t) -> Self {
        Self { pid, stat_path: format!("/proc/{pid}/stat") }
    }

    fn is_stopped(&self) -> bool {
        // The state follows the name, which is in parentheses and may hold anything.
        let mut start = [0; 64];
        let _ = File::open(&self.stat_path).and_then(|mut stat| stat.read(&mut start));
        start.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" T"))
    }
}

struct Watched {
    program: Process,
    supervisor: Process,
    inbox: RawFd,
}

impl Watched {
    /// Wakes the supervisor once the program is no longer stopped, unless a question comes first.
    fn watch(&self, line: &UnixStream) {
        let mut question = libc::pollfd { fd: line.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the call is given one valid entry.
        while unsafe { libc::poll(&mut question, 1, WATCH_INTERVAL_MS) } == 0 {
            let has_gone_on = !self.program.is_stopped();
            // What arrived just before the supervisor stopped may be the SIGCONT that was to end the stop.
            if self.supervisor.is_stopped() && (has_gone_on || has_arrivals(self.inbox)) {
                // SAFETY: the process is our parent, since the line is open.
                unsafe { libc::kill(self.supervisor.pid, libc::SIGCONT) };
                return;
            }
        }
    }
}

/// Takes each signal that is asked about, and names its sender, until the line is closed.
fn answer(mut line: UnixStream, watched: &Watched) {
    let mut question = [0; 2];
    while line.read_exact(&mut question).is_ok() {
        let [signal, milliseconds] = question;
        if signal == WATCH {
            let is_stopped = watched.program.is_stopped();
            let _ = line.write_all(&if is_stopped { watched.program.pid } else { NOBODY }.to_ne_bytes());
            watched.watch(&line);
            continue;
        }
        let wait = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 * libc::c_long::from(milliseconds) };
        // SAFETY: zeros are a valid description, which the call fills if it takes a signal.
        let sender = unsafe {
            let mut info = mem::zeroed();
            if libc::sigtimedwait(&set_of([signal.into()]), &mut info, &wait) > 0 { info.si_pid() } else { NOBODY }
        };
        let _ = line.write_all(&sender.to_ne_bytes());
    }
}
