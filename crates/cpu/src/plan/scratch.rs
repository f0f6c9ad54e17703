//! Scratch memory, which each calling thread keeps so that only its first call allocates.

use std::cell::Cell;
use std::mem::MaybeUninit;

#[derive(Clone, Copy)]
#[repr(align(128))]
struct Lines(#[expect(dead_code, reason = "only its size matters")] [u8; 128]);

/// Aligned memory that is not initialised.
#[derive(Default)]
pub(super) struct Memory(Box<[MaybeUninit<Lines>]>);

impl Memory {
    pub fn new(bytes: usize) -> Self {
        Self(Box::new_uninit_slice(bytes.div_ceil(size_of::<Lines>())))
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

thread_local!(static KEPT: Cell<Memory> = Cell::default());

/// Lends at least this much memory to `work`.
pub(super) fn with_scratch(bytes: usize, work: impl FnOnce(*mut u8)) {
    // The memory is taken out while in use, so a call from a signal handler or a thread's destructor gets its own.
    let mut memory = KEPT.try_with(Cell::take).unwrap_or_default();
    if size_of_val(&*memory.0) < bytes {
        memory = Memory::new(bytes);
    }
    work(memory.as_mut_ptr());
    let _ = KEPT.try_with(|kept| kept.set(memory));
}
