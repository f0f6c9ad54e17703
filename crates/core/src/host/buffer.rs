//! Memory between two guard bands.

use crate::{Failure, FailureKind, Gemm};

/// A run of this byte is a NaN in every element type, and not one that arithmetic produces from numbers.
pub(super) const POISON: u8 = 0xFF;
/// What surrounds a buffer that is written. It differs from the inputs' padding, so that a stray store is seen even
/// when the value stored is a NaN that was read from that padding. It is a NaN in every type too.
pub(super) const OUTPUT_POISON: [u8; 2] = 0x7FFD_u16.to_ne_bytes();
const GUARD_BYTES: usize = 4096;
const CACHE_LINE: usize = 64;

/// Bytes at a chosen alignment, with a band of NaN on either side.
pub struct Buffer {
    storage: Vec<u8>,
    start: usize,
    len: usize,
    pattern: [u8; 2],
}

impl Buffer {
    /// A buffer that a candidate only reads. See [`Buffer::output`].
    pub fn input(len: usize, align: usize) -> Result<Self, Failure> {
        Self::new(len, align, [POISON; 2])
    }

    /// A buffer of NaN that a candidate writes. An `align` under [`Gemm::FULL_ALIGN`] is met exactly, so that a kernel
    /// which assumes more fails; otherwise the buffer starts on a cache line.
    pub fn output(len: usize, align: usize) -> Result<Self, Failure> {
        Self::new(len, align, OUTPUT_POISON)
    }

    fn new(len: usize, align: usize, pattern: [u8; 2]) -> Result<Self, Failure> {
        let total = len.saturating_add(2 * (GUARD_BYTES + CACHE_LINE)) & !1;
        let mut storage = Vec::<u8>::new();
        storage
            .try_reserve_exact(total)
            .map_err(|_| FailureKind::Surroundings.because(format!("could not allocate {total} bytes")))?;
        storage.resize(total, 0);
        let skew = if align < Gemm::FULL_ALIGN { align } else { 0 };
        let start = GUARD_BYTES + storage.as_ptr().addr().wrapping_neg() % CACHE_LINE + skew;
        let mut buffer = Self { storage, start, len, pattern };
        buffer.poison();
        Ok(buffer)
    }

    /// Writes NaN over the contents and the guard bands.
    pub fn poison(&mut self) {
        repeat(&mut self.storage, self.pattern);
    }

    /// Replaces the contents, and restores the guard bands.
    pub fn write(&mut self, bytes: &[u8]) {
        let (before, rest) = self.storage.split_at_mut(self.start);
        let (contents, after) = rest.split_at_mut(self.len);
        contents.copy_from_slice(bytes);
        repeat(before, self.pattern);
        repeat(after, self.pattern);
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.start..][..self.len]
    }

    /// The address of the contents. The guard bands may be reached through it too.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.storage.as_mut_ptr().wrapping_add(self.start)
    }

    /// Fails if a guard band was written. `name` is the buffer's name in the message.
    pub fn check_guards(&self, name: &str) -> Result<(), Failure> {
        let bands = [("before", &self.storage[..self.start]), ("after", &self.storage[self.start + self.len..])];
        match bands.into_iter().find(|(_, band)| !repeats(band, self.pattern)) {
            Some((side, _)) => Err(FailureKind::Overrun.because(format!("memory {side} {name} was written"))),
            None => Ok(()),
        }
    }
}

/// Fills by doubling, which is as quick as `memcpy` in any build.
pub(super) fn repeat(bytes: &mut [u8], pattern: [u8; 2]) {
    let mut filled = bytes.len().min(2);
    bytes[..filled].copy_from_slice(&pattern[..filled]);
    while filled < bytes.len() {
        let count = filled.min(bytes.len() - filled).min(GUARD_BYTES);
        bytes.copy_within(..count, filled);
        filled += count;
    }
}

pub(super) fn repeats(bytes: &[u8], pattern: [u8; 2]) -> bool {
    bytes.is_empty() || (bytes.starts_with(&pattern) && bytes[2..] == bytes[..bytes.len() - 2])
}
