//! All that is specific to Linux and its calling conventions.

mod fork;
mod loaded;
mod loader;
mod supervisor;
mod trampoline;
mod unloading;
mod witness;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;
use std::{io, ptr, slice};

pub use fork::has_forked;
pub use loader::{Function, Object, Scope};
pub use supervisor::{exit_like, supervise};
pub use trampoline::{Arguments, Frame, Next, Signature, contain, trampoline};
pub use unloading::{Sites, close};

/// Whether programs can be given the drop-in libraries here.
pub const CAN_PRELOAD: bool = true;

/// Whether an open file still has a name.
pub fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
}

/// Maps the first words of a file, which must have that many, for the rest of the process.
pub(crate) fn map_counters(file: &File, words: usize) -> io::Result<&'static [AtomicU64]> {
    let (bytes, access) = (words * size_of::<u64>(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: a new mapping aliases nothing in this process. It is never unmapped, and others only use it atomically.
    unsafe {
        match libc::mmap(ptr::null_mut(), bytes, access, libc::MAP_SHARED, file.as_raw_fd(), 0) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(slice::from_raw_parts(start.cast(), words)),
        }
    }
}
