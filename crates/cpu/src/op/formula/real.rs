//! The two types of arithmetic, and their functions without branches or tables, which a compiler can vectorise.
//!
//! Each function is good to a few units in the last place. `FMA` says whether a multiply-add is one instruction.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, SQRT_2};
use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) trait Real:
    Copy
    + PartialOrd
    + Send
    + Sync
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + 'static
{
    const IS_DOUBLE: bool;
    /// Adding this rounds a small number to an integer, and leaves that integer in the lowest bits.
    const ROUNDER: Self;
    const MIN_POSITIVE: Self;

    fn of(value: f64) -> Self;
    fn fused(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn is_nan(self) -> bool;
    /// Two to the power of a small integer.
    fn power_of_two(self) -> Self;
    /// A positive normal number as a factor in [1, 2) and an exponent.
    fn split(self) -> (Self, Self);
}

macro_rules! real {
    ($type:ty, $($forwarded:ident),+) => {
        impl Real for $type {
            const IS_DOUBLE: bool = size_of::<Self>() == 8;
            const ROUNDER: Self = (3u64 << (Self::MANTISSA_DIGITS - 2)) as Self;
            const MIN_POSITIVE: Self = Self::MIN_POSITIVE;

            $(#[inline(always)]
            fn $forwarded(self) -> Self {
                <$type>::$forwarded(self)
            })+

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn fused(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                <$type>::copysign(self, sign)
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                <$type>::is_nan(self)
            }

            #[inline(always)]
            fn power_of_two(self) -> Self {
                let exponent = (self + Self::ROUNDER).to_bits() << (Self::MANTISSA_DIGITS - 1);
                Self::from_bits(exponent.wrapping_add(Self::of(1.0).to_bits()))
            }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let (bits, shift) = (self.to_bits(), Self::MANTISSA_DIGITS - 1);
                let biased = Self::from_bits(bits >> shift | Self::ROUNDER.to_bits()) - Self::ROUNDER;
                (Self::from_bits(bits & ((1 << shift) - 1) | Self::of(1.0).to_bits()), biased - (Self::MAX_EXP - 1) as Self)
            }
        }
    };
}

real!(f32, abs, sqrt, floor, ceil, trunc, round_ties_even);
real!(f64, abs, sqrt, floor, ceil, trunc, round_ties_even);

/// The largest argument that [`sine`] reduces accurately.
pub(super) const SINE_LIMIT: f64 = 4096.0;

const INVERSE_FACTORIALS: [f64; 24] = {
    let (mut table, mut index) = ([1.0; 24], 1);
    while index < table.len() {
        table[index] = table[index - 1] / index as f64;
        index += 1;
    }
    table
};

#[inline(always)]
pub(crate) fn mul_add<T: Real, const FMA: bool>(x: T, y: T, addend: T) -> T {
    if FMA { x.fused(y, addend) } else { x * y + addend }
}

#[inline(always)]
fn nearest<T: Real>(x: T) -> T {
    x + T::ROUNDER - T::ROUNDER
}

/// Unlike `clamp` on integers, it keeps a NaN.
#[inline(always)]
fn within<T: Real>(x: T, limit: f64) -> T {
    let x = if x > T::of(limit) { T::of(limit) } else { x };
    if x < T::of(-limit) { T::of(-limit) } else { x }
}

/// The integer n and the small p for which e^x = 2^n·(1 + p).
#[inline(always)]
fn exp_parts<T: Real, const FMA: bool>(x: T) -> (T, T) {
    // The first part of ln 2 is short, so that its product with n is exact.
    let (high, low) = if T::IS_DOUBLE {
        (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10)
    } else {
        (0.693_359_375, LN_2 - 0.693_359_375)
    };
    let n = nearest(x * T::of(LOG2_E));
    let rest = mul_add::<T, FMA>(n, T::of(-low), mul_add::<T, FMA>(n, T::of(-high), x));
    let mut series = T::of(0.0);
    for degree in (1..if T::IS_DOUBLE { 14 } else { 8 }).rev() {
        series = mul_add::<T, FMA>(series, rest, T::of(INVERSE_FACTORIALS[degree]));
    }
    (n, series * rest)
}

#[inline(always)]
pub(super) fn exp<T: Real, const FMA: bool>(x: T) -> T {
    let (n, small) = exp_parts::<T, FMA>(within(x, if T::IS_DOUBLE { 750.0 } else { 105.0 }));
    // In two steps, the scale reaches from the subnormal numbers to infinity.
    let half = nearest(n * T::of(0.5));
    (small + T::of(1.0)) * half.power_of_two() * (n - half).power_of_two()
}

#[inline(always)]
pub(super) fn tanh<T: Real, const FMA: bool>(x: T) -> T {
    let (n, small) = exp_parts::<T, FMA>(within(x.abs() + x.abs(), 44.0));
    let scale = n.power_of_two();
    let expm1 = mul_add::<T, FMA>(scale, small, scale - T::of(1.0));
    (expm1 / (expm1 + T::of(2.0))).copysign(x)
}

#[inline(always)]
pub(super) fn log<T: Real, const FMA: bool>(x: T) -> T {
    let (zero, one) = (T::of(0.0), T::of(1.0));
    let (normal, shift) = if x < T::MIN_POSITIVE { (x * T::of(2f64.powi(60)), T::of(60.0)) } else { (x, zero) };
    let (factor, exponent) = normal.split();
    let (factor, exponent) =
        if factor > T::of(SQRT_2) { (factor * T::of(0.5), exponent + one) } else { (factor, exponent) };
    // The logarithm of the factor is twice the inverse hyperbolic tangent of this.
    let ratio = (factor - one) / (factor + one);
    let mut series = zero;
    for term in (0..if T::IS_DOUBLE { 11 } else { 5 }).rev() {
        series = mul_add::<T, FMA>(series, ratio * ratio, T::of(2.0 / f64::from(2 * term + 1)));
    }
    let value = mul_add::<T, FMA>(exponent - shift, T::of(LN_2), series * ratio);
    let special = if x == zero {
        T::of(f64::NEG_INFINITY)
    } else if x < zero {
        T::of(f64::NAN)
    } else {
        x
    };
    if x > zero && x < T::of(f64::INFINITY) { value } else { special }
}

/// The sine of x plus `turn`·π, for a `turn` of 0 or a half and x within [`SINE_LIMIT`].
#[inline(always)]
pub(super) fn sine<T: Real, const FMA: bool>(x: T, turn: f64) -> T {
    // The first parts of π are short, so that their products with a count of half turns are exact.
    let parts = match T::IS_DOUBLE {
        true => [3.141_592_502_593_994, 1.509_957_883_172_319_3e-7, 1.078_060_571_631_623_8e-14],
        false => [3.140_625, 9.675_025_939_941_406e-4, 1.509_957_990_978_376_4e-7],
    };
    let n = nearest(mul_add::<T, FMA>(x, T::of(FRAC_1_PI), T::of(turn)));
    let mut rest = x;
    for part in parts {
        rest = mul_add::<T, FMA>(n - T::of(turn), T::of(-part), rest);
    }
    let mut series = T::of(0.0);
    for term in (0..if T::IS_DOUBLE { 11 } else { 7 }).rev() {
        series = mul_add::<T, FMA>(series, -(rest * rest), T::of(INVERSE_FACTORIALS[2 * term + 1]));
    }
    if nearest(n * T::of(0.5)) * T::of(2.0) == n { series * rest } else { -(series * rest) }
}
