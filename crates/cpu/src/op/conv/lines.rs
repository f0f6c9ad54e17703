//! Copying the lines of an image, which are too short to be worth a call of `memcpy`.

use std::array;

/// Copies `count` elements, from every `step`-th of a line.
///
/// # Safety
/// Both lines must have those elements, and be apart.
#[inline(always)]
pub unsafe fn copy_line<T: Copy>(from: *const T, step: usize, to: *mut T, count: usize) {
    // SAFETY: the caller's contract.
    unsafe {
        match (step, count) {
            (1, 16..) => in_pieces::<T, 16, 1>(from, to, count),
            (1, 8..) => in_pieces::<T, 8, 1>(from, to, count),
            (1, 4..) => in_pieces::<T, 4, 1>(from, to, count),
            (2, 8..) => in_pieces::<T, 8, 2>(from, to, count),
            (2, 4..) => in_pieces::<T, 4, 2>(from, to, count),
            _ => (0..count).for_each(|at| to.add(at).write_volatile(*from.add(step * at))),
        }
    }
}

/// The last piece may overlap the one before.
#[inline(always)]
unsafe fn in_pieces<T: Copy, const N: usize, const STEP: usize>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller has `count` elements at both, and at least `N`.
    let copy = |at: usize| unsafe {
        to.add(at).cast::<[T; N]>().write(read::<T, N, STEP>(from.add(STEP * at)));
        // The compiler would make the loop a call of `memcpy`, or gathers, which are slower still.
        std::hint::black_box(());
    };
    let mut at = 0;
    while at + N < count {
        copy(at);
        at += N;
    }
    copy(count - N);
}

/// `N` elements, a multiple of four, and nothing past the last of them.
#[inline(always)]
unsafe fn read<T: Copy, const N: usize, const STEP: usize>(from: *const T) -> [T; N] {
    // The compiler would load the elements one by one.
    #[cfg(target_arch = "x86_64")]
    if STEP == 2 && size_of::<T>() == size_of::<f32>() {
        use std::arch::x86_64::{_mm_loadu_ps, _mm_shuffle_ps, _mm_storeu_ps};
        let (from, mut all) = (from.cast::<f32>(), std::mem::MaybeUninit::<[T; N]>::uninit());
        // SAFETY: the caller's contract. Every x86-64 processor has these instructions, which only move bits.
        unsafe {
            for at in (0..N).step_by(4) {
                let [low, high] = [0, 3].map(|skip| _mm_loadu_ps(from.add(2 * at + skip)));
                _mm_storeu_ps(all.as_mut_ptr().cast::<f32>().add(at), _mm_shuffle_ps::<0b11_01_10_00>(low, high));
            }
            return all.assume_init();
        }
    }
    // SAFETY: the caller's contract.
    array::from_fn(|at| unsafe { *from.add(STEP * at) })
}
