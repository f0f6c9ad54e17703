//! Runs a job's commands: under a deadline, and so that nothing outlives them.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use kernsmith_core::{Failure, FailureKind};

/// The most of a command's messages that a failure keeps.
const LOG_BYTES: u64 = 8_000;

/// A command that ended by itself.
pub(super) struct Finished {
    pub status: ExitStatus,
    pub elapsed: Duration,
    /// `None` where the system does not say.
    pub cpu_time: Option<Duration>,
    pub stdout: Vec<u8>,
    stderr: String,
}

impl Finished {
    /// This, if the command succeeded; else a failure with its log.
    pub fn or_fail(self, kind: FailureKind, what: &str) -> Result<Self, Failure> {
        if self.status.success() {
            return Ok(self);
        }
        let stdout = || String::from_utf8_lossy(&self.stdout[..self.stdout.len().min(LOG_BYTES as usize)]);
        let log = if self.stderr.trim().is_empty() { stdout() } else { self.stderr.as_str().into() };
        Err(kind.because(format!("{what} ended with {}\n{log}", self.status).trim_end()))
    }
}

/// The machine, not the candidate, is at fault when a scratch file cannot be used.
pub(super) fn surroundings(error: io::Error) -> Failure {
    FailureKind::Surroundings.because(format!("cannot use a scratch file: {error}"))
}

/// A command given as a list, whose program is looked for in `folder` if it is a relative path.
pub(super) fn command(arguments: &[String], folder: &Path) -> Command {
    let program = Path::new(&arguments[0]);
    let mut command =
        Command::new(if program.components().count() > 1 { folder.join(program) } else { program.into() });
    command.args(&arguments[1..]).current_dir(folder).stdin(Stdio::null());
    command
}

pub(super) fn run(command: &mut Command, deadline: Duration) -> Result<Finished, Failure> {
    // Files, unlike pipes, never make the command wait for us.
    let capture = || tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file))).map_err(surroundings);
    let ((stdout_writer, stdout), (stderr_writer, stderr)) = (capture()?, capture()?);
    command.stdout(stdout_writer).stderr(stderr_writer);

    let program = command.get_program().display().to_string();
    let started = Instant::now();
    let ended = system::run(command, deadline).map_err(|error| {
        let is_passing = matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::WouldBlock);
        let kind = if is_passing { FailureKind::Surroundings } else { FailureKind::Build };
        kind.because(format!("cannot run {program}: {error}"))
    })?;
    let elapsed = ended.at - started;

    let stderr = String::from_utf8_lossy(&read(stderr, LOG_BYTES)?).into_owned();
    if elapsed >= deadline {
        let log = format!("{program} was stopped after {:.1} s\n{stderr}", deadline.as_secs_f64());
        return Err(FailureKind::Hang.because(log.trim_end()));
    }
    Ok(Finished { status: ended.status, elapsed, cpu_time: ended.cpu_time, stdout: read(stdout, u64::MAX)?, stderr })
}

fn read(mut file: File, most: u64) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.take(most).read_to_end(&mut bytes)).map_err(surroundings)?;
    Ok(bytes)
}

struct Ended {
    at: Instant,
    status: ExitStatus,
    cpu_time: Option<Duration>,
}

#[cfg(unix)]
mod system {
    use std::io;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, ExitStatus};
    use std::sync::mpsc;
    use std::time::{Duration, Instant};

    use super::Ended;

    pub fn run(command: &mut Command, deadline: Duration) -> io::Result<Ended> {
        // Its own group lets us end whatever it starts, and keeps a Ctrl-C from looking like its crash.
        command.process_group(0);
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let id = command.spawn()?.id() as libc::pid_t;
        let (finished, waiting) = mpsc::channel::<()>();
        let watchdog = std::thread::spawn(move || {
            _ = waiting.recv_timeout(deadline);
            // SAFETY: no memory is involved. The leader is not reaped until this thread ends, so the group is ours.
            unsafe { libc::kill(-id, libc::SIGKILL) };
        });

        // SAFETY: both are plain C structs, for which zeroes are valid.
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is to a live local.
        let exited = retry(|| unsafe { libc::waitid(libc::P_PID, id as _, &mut info, libc::WEXITED | libc::WNOWAIT) });
        let at = Instant::now();
        drop(finished);
        _ = watchdog.join();
        exited?;

        let mut status = 0;
        // SAFETY: the pointers are to live locals.
        retry(|| unsafe { libc::wait4(id, &mut status, 0, &mut usage) })?;
        let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1_000);
        let cpu_time = Some(duration(usage.ru_utime) + duration(usage.ru_stime));
        Ok(Ended { at, status: ExitStatus::from_raw(status), cpu_time })
    }

    fn retry(mut call: impl FnMut() -> libc::c_int) -> io::Result<()> {
        while call() < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(())
    }
}

#[cfg(not(unix))]
mod system {
    use std::io;
    use std::process::Command;
    use std::time::{Duration, Instant};

    use super::Ended;

    pub fn run(command: &mut Command, deadline: Duration) -> io::Result<Ended> {
        let (mut child, started) = (command.spawn()?, Instant::now());
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Ended { at: Instant::now(), status, cpu_time: None });
            }
            if started.elapsed() >= deadline {
                child.kill()?;
            }
            std::thread::sleep(started.elapsed() / 500);
        }
    }
}
