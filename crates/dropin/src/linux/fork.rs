//! Knowing whether this process is the child of a `fork`, even of one that came before its first call.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static HAS_FORKED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = watch;

extern "C" fn watch() {
    extern "C" fn note() {
        HAS_FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler is a safe function, and the C library forgets it if this library is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(note)) };
}

/// Whether this process has the memory of another, without its threads.
#[inline]
pub fn has_forked() -> bool {
    HAS_FORKED.load(Relaxed)
}
