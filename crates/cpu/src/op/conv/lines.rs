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
        to.add(at).cast::<[T; N]>().write(array::from_fn(|own| *from.add(STEP * (at + own))));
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
