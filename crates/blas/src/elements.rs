//! Looking at a strided vector by its bits, which raises no floating-point flag.

use kernsmith_core::DType;

/// A vector of f32 or f64. Its unsafe methods need it to be readable, and `restore` to be writable.
#[derive(Clone, Copy)]
pub struct Elements {
    lowest: *mut u8,
    length: usize,
    step: usize,
    is_double: bool,
}

impl Elements {
    pub fn new(lowest: *mut u8, length: usize, increment: isize, dtype: DType) -> Self {
        Self { lowest, length, step: increment.unsigned_abs(), is_double: dtype == DType::F64 }
    }

    pub unsafe fn are_finite(self) -> bool {
        let (single, double) = (f32::INFINITY.to_bits(), f64::INFINITY.to_bits());
        // SAFETY: the caller's contract.
        !unsafe { self.any(|bits| bits & single == single, |bits| bits & double == double) }
    }

    pub unsafe fn has_zero(self) -> bool {
        // SAFETY: the caller's contract.
        unsafe { self.any(|bits| bits << 1 == 0, |bits| bits << 1 == 0) }
    }

    pub unsafe fn saved(self) -> Vec<u64> {
        // SAFETY: the caller's contract.
        unsafe { if self.is_double { self.each().collect() } else { self.each::<u32>().map(u64::from).collect() } }
    }

    /// Writes back what was [saved](Self::saved).
    pub unsafe fn restore(self, saved: &[u64]) {
        for (index, &bits) in saved.iter().enumerate() {
            // SAFETY: the caller's contract.
            unsafe {
                match self.is_double {
                    true => self.at::<u64>(index).write_unaligned(bits),
                    false => self.at::<u32>(index).write_unaligned(bits as u32),
                }
            }
        }
    }

    /// It does not stop early, so that the loop can be vectorised.
    #[inline(always)]
    unsafe fn any(self, single: impl Fn(u32) -> bool, double: impl Fn(u64) -> bool) -> bool {
        // SAFETY: the caller's contract.
        unsafe {
            match self.is_double {
                true => self.each().fold(false, |any, bits| any | double(bits)),
                false => self.each().fold(false, |any, bits| any | single(bits)),
            }
        }
    }

    unsafe fn each<T>(self) -> impl Iterator<Item = T> {
        // SAFETY: the caller's contract.
        (0..self.length).map(move |index| unsafe { self.at::<T>(index).read_unaligned() })
    }

    fn at<T>(self, index: usize) -> *mut T {
        self.lowest.cast::<T>().wrapping_add(index * self.step)
    }
}
