//! Arrays of 128 bits, which the compiler maps to whatever vectors every processor of the target has.

use std::array::from_fn;

use crate::real::Real;
use crate::vector::{MAX_LANES, Vector};

both_precisions!([f32; 4], [f64; 2], outer: [1 => [1, 2, 3, 4], 2 => [1, 2, 3, 4]], dot: [1 x 4, 2 x 4]);

impl<T: Real, const N: usize> Vector for [T; N] {
    type Element = T;
    type Part = usize;
    const LANES: usize = N;

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        [value; N]
    }

    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        from.cast::<Self>().read()
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        to.cast::<Self>().write(self);
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        from_fn(|lane| self[lane] * other[lane])
    }

    /// Not fused, since without the instruction that would be a slow library call.
    #[inline(always)]
    unsafe fn mul_add(self, other: Self, addend: Self) -> Self {
        from_fn(|lane| self[lane] * other[lane] + addend[lane])
    }

    #[inline(always)]
    unsafe fn part(lanes: usize) -> usize {
        lanes
    }

    #[inline(always)]
    unsafe fn load_part(from: *const T, lanes: usize) -> Self {
        from_fn(|lane| if lane < lanes { *from.add(lane) } else { T::ZERO })
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut T, lanes: usize) {
        for (lane, value) in self.into_iter().enumerate() {
            if lane < lanes {
                *to.add(lane) = value;
            }
        }
    }

    #[inline(always)]
    unsafe fn sums(vectors: [Self; 4]) -> [T; 4] {
        vectors.map(|vector| vector.into_iter().fold(T::ZERO, |sum, lane| sum + lane))
    }

    #[inline(always)]
    unsafe fn transpose(rows: &mut [Self; MAX_LANES]) {
        let columns: [Self; N] = from_fn(|column| from_fn(|row| rows[row][column]));
        rows[..N].copy_from_slice(&columns);
    }
}
