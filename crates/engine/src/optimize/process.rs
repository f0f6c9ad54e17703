//! A program that is ended together with everything that it started, and not while it writes a file.

use std::io;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use kernsmith_tune::worker::Stopwatch;

/// How long a program has to tidy up after it is asked to end.
const GRACE: Duration = Duration::from_secs(3);
/// How long it may go on writing. Some never stop.
const LONGEST_WRITE: Duration = Duration::from_secs(30);

pub struct Process<'a> {
    child: Child,
    /// Ends the program if this process is killed.
    guard: Option<Child>,
    /// Our own files, which the program writes too.
    work: &'a Path,
}

impl<'a> Process<'a> {
    /// Starts it apart from the terminal's Ctrl-C, which is this process's to act on.
    pub fn start(command: &mut Command, work: &'a Path) -> io::Result<Self> {
        let (child, guard) = system::start_guarded(command)?;
        Ok(Self { child, guard, work })
    }

    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    /// Waits for a moment at which no file is half written, as a checkpoint may be by another thread or rank.
    /// It calls `on_delay` if that takes a while.
    pub fn finish_writing(&self, on_delay: impl FnOnce()) {
        let mut on_delay = Some(on_delay);
        wait_while(|waited| {
            if let Some(tell) = on_delay.take_if(|_| waited > GRACE) {
                tell();
            }
            system::family(self.child.id()).into_iter().any(|id| system::is_writing(id, self.work))
        });
    }

    /// Asks it to end, and kills what is left after a while. A script ends at once, so all its children are waited for.
    pub fn end(self) {
        let family = system::family(self.child.id());
        system::signal(&family, false);
        let is_busy =
            |id, waited| if waited < GRACE { system::is_alive(id) } else { system::is_writing(id, self.work) };
        wait_while(|waited| family.iter().any(|&id| is_busy(id, waited)));
        system::signal(&family, true);
    }
}

fn wait_while(mut is_busy: impl FnMut(Duration) -> bool) {
    let start = Instant::now();
    Stopwatch::standing_still(|| {
        while start.elapsed() < LONGEST_WRITE && is_busy(start.elapsed()) {
            thread::sleep(Duration::from_millis(20));
        }
    });
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        if matches!(self.status(), Ok(None)) {
            system::signal(&system::family(self.child.id()), true);
        }
        for child in [&mut self.child].into_iter().chain(&mut self.guard) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;
    use std::path::Path;
    use std::process::{Child, Command, Stdio};
    use std::time::Duration;
    use std::{fs, io};

    use rustix::fs::OFlags;
    use rustix::process::{self, Pid, Signal};

    /// An open file that has not changed for this long is taken to be whole.
    const QUIET: Duration = Duration::from_secs(2);
    /// Its input ends when we do. It then asks the process group `$1` to end, and kills it after `$2` seconds.
    const GUARD: &str = "read nothing; kill -TERM -$1; left=$2
        while kill -0 -$1; do [ $((left -= 1)) -ge 0 ] || { kill -KILL -$1; exit; }; sleep 1; done";

    /// The kernel's own signal on a parent's death would reach only a launcher, and not what that has started.
    pub fn start_guarded(command: &mut Command) -> io::Result<(Child, Option<Child>)> {
        let child = command.process_group(0).spawn()?;
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD, "guard", &child.id().to_string(), &super::LONGEST_WRITE.as_secs().to_string()]);
        Ok((
            child,
            guard.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok(),
        ))
    }

    fn field(file: &str, name: &str) -> Option<String> {
        Some(fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix(name))?.trim().to_owned())
    }

    /// A process and its descendants. A process group would not do, since launchers give each rank its own.
    pub fn family(root: u32) -> Vec<u32> {
        let parent_of = |id: u32| Some((id, field(&format!("/proc/{id}/status"), "PPid:")?.parse::<u32>().ok()?));
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all: Vec<_> = entries.filter_map(|entry| parent_of(entry.file_name().to_str()?.parse().ok()?)).collect();
        let mut family = vec![root];
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            family.extend(all.iter().filter(|(id, of)| *of == parent && *id != root).map(|(id, _)| id));
            next += 1;
        }
        family
    }

    pub fn is_alive(id: u32) -> bool {
        field(&format!("/proc/{id}/status"), "State:").is_some_and(|state| !state.starts_with('Z'))
    }

    /// Whether it is in the middle of a file outside `work`. One that it appends to is a log, and is always whole.
    pub fn is_writing(id: u32, work: &Path) -> bool {
        let is_fresh = |entry: fs::DirEntry| {
            let flags = field(&format!("/proc/{id}/fdinfo/{}", entry.file_name().display()), "flags:")?;
            let (flags, file) =
                (OFlags::from_bits_retain(u32::from_str_radix(&flags, 8).ok()?), fs::metadata(entry.path()).ok()?);
            let is_written = flags.intersects(OFlags::WRONLY | OFlags::RDWR) && !flags.contains(OFlags::APPEND);
            let is_users = file.is_file() && file.nlink() > 0 && !fs::read_link(entry.path()).ok()?.starts_with(work);
            // A file server's clock may be ahead of ours.
            let age = file.modified().ok()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
            Some(is_written && is_users && age < QUIET)
        };
        fs::read_dir(format!("/proc/{id}/fd"))
            .into_iter()
            .flatten()
            .flatten()
            .any(|entry| is_fresh(entry) == Some(true))
    }

    pub fn signal(ids: &[u32], kills: bool) {
        for id in ids.iter().filter_map(|&id| Pid::from_raw(id as i32)) {
            // It may have ended already.
            let _ = process::kill_process(id, if kills { Signal::KILL } else { Signal::TERM });
        }
    }
}

/// Programs are optimized only on Linux.
#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::path::Path;
    use std::process::{Child, Command};

    pub fn start_guarded(command: &mut Command) -> io::Result<(Child, Option<Child>)> {
        Ok((command.spawn()?, None))
    }

    pub fn family(root: u32) -> Vec<u32> {
        vec![root]
    }

    pub fn is_alive(_: u32) -> bool {
        false
    }

    pub fn is_writing(_: u32, _: &Path) -> bool {
        false
    }

    pub fn signal(_: &[u32], _: bool) {}
}
