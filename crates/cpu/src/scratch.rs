//! Scratch memory, which each calling thread keeps so that only its first call allocates.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::panic::resume_unwind;

use crate::system::{self, HUGE_PAGE};

pub(crate) const CACHE_LINE: usize = 64;
/// The hardware prefetches to the end of a page, so threads whose scratch is closer than this steal each other's lines.
pub(crate) const PAGE: usize = 4096;
/// From this size on, memory is put on huge pages. Small pages land on the second cache's sets at random, so a block
/// that should fill half of it overflows some of them.
const LARGE_BYTES: usize = 192 << 10;

/// Aligned memory that is not initialised.
#[derive(Default)]
pub(crate) struct Memory {
    storage: Box<[MaybeUninit<u8>]>,
    start: usize,
}

impl Memory {
    /// It unwinds if there is none to be had, so that a drop-in library can leave the call to its host.
    pub fn new(bytes: usize) -> Self {
        let align = if bytes < LARGE_BYTES { CACHE_LINE } else { HUGE_PAGE };
        let bytes = bytes.next_multiple_of(align);
        let mut storage = Vec::<MaybeUninit<u8>>::new();
        storage.try_reserve_exact(bytes + align).unwrap_or_else(|error| resume_unwind(Box::new(error.to_string())));
        // SAFETY: there is room for this many, and they need no values.
        unsafe { storage.set_len(bytes + align) };
        let mut storage = storage.into_boxed_slice();
        let start = storage.as_ptr().addr().wrapping_neg() % align;
        if align == HUGE_PAGE {
            system::prefer_huge_pages(&mut storage[start..][..bytes]);
        }
        Self { storage, start }
    }

    fn len(&self) -> usize {
        self.storage.len() - self.start
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.storage[self.start..].as_ptr().cast()
    }

    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.storage[self.start..].as_mut_ptr().cast()
    }
}

thread_local!(static KEPT: Cell<Memory> = Cell::default());

/// Lends at least this much memory to `work`.
pub(crate) fn with_scratch(bytes: usize, work: impl FnOnce(*mut u8)) {
    // The memory is taken out while in use, so a call from a signal handler or a thread's destructor gets its own.
    let mut memory = KEPT.try_with(Cell::take).unwrap_or_default();
    if memory.len() < bytes {
        memory = Memory::new(bytes);
    }
    work(memory.as_mut_ptr());
    let _ = KEPT.try_with(|kept| kept.set(memory));
}
