//! The last pass over C, for all that a tile does not do: adding partial sums, the epilogue, and narrow outputs.
//!
//! The loops are plain, and the compiler vectorises them for each instruction set.

use std::slice;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::Storage;
use crate::real::Real;

/// What is applied to each result last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// Nothing.
    None,
    /// Negative values become zero. NaN stays NaN.
    Relu,
    /// The tanh form of GELU.
    Gelu,
}

/// C = activation(the sum of the parts + beta·C + bias) over a block. The pointers must be valid for what it
/// describes, and C must overlap no other operand.
#[derive(Clone, Copy, Debug)]
pub struct Finish {
    /// The block's rows.
    pub rows: usize,
    /// The block's columns.
    pub columns: usize,
    /// The first part, in the kernels' precision.
    pub sums: *const u8,
    /// From one row of a part to the next.
    pub sums_row: usize,
    /// How many parts there are; possibly none. They are added in order, so the bits repeat.
    pub parts: usize,
    /// From one part to the next.
    pub sums_part: usize,
    /// C's first element.
    pub c: *mut u8,
    /// From one row of C to the next.
    pub c_row: usize,
    /// The type of C and the bias.
    pub storage: Storage,
    /// C is not read if this is zero.
    pub beta: f64,
    /// One value for each column, or null.
    pub bias: *const u8,
    /// What is applied last.
    pub activation: Activation,
}

/// The columns that go through all the steps together.
const CHUNK: usize = 256;

#[inline(always)]
pub(crate) unsafe fn finish<T: Real>(block: &Finish) {
    let mut chunk = [T::ZERO; CHUNK];
    let mut narrow = [0.0; CHUNK];
    for row in 0..block.rows {
        for left in (0..block.columns).step_by(CHUNK) {
            let values = &mut chunk[..CHUNK.min(block.columns - left)];
            values.fill(T::ZERO);
            let at = row * block.c_row + left;
            // SAFETY: each step covers the same `values.len()` columns of this row, within the block.
            unsafe {
                for part in 0..block.parts {
                    let first = part * block.sums_part + row * block.sums_row + left;
                    add(values, T::ONE, (Storage::Native, block.sums, first), &mut narrow);
                }
                if block.beta != 0.0 {
                    add(values, T::of(block.beta), (block.storage, block.c, at), &mut narrow);
                }
                if !block.bias.is_null() {
                    add(values, T::ONE, (block.storage, block.bias, left), &mut narrow);
                }
                activate(values, block.activation);
                store(values, (block.storage, block.c, at), &mut narrow);
            }
        }
    }
}

/// Adds `scale` times the elements of an operand, from element `first` on.
#[inline(always)]
unsafe fn add<T: Real>(
    values: &mut [T],
    scale: T,
    (storage, operand, first): (Storage, *const u8, usize),
    narrow: &mut [f32; CHUNK],
) {
    let (count, narrow) = (values.len(), &mut narrow[..values.len()]);
    // SAFETY: the caller vouches for `count` elements of this storage.
    unsafe {
        match storage {
            Storage::Native => {
                for (value, &term) in
                    values.iter_mut().zip(slice::from_raw_parts(operand.cast::<T>().add(first), count))
                {
                    *value = *value + scale * term;
                }
                return;
            }
            Storage::F16 => slice::from_raw_parts(operand.cast::<f16>().add(first), count).convert_to_f32_slice(narrow),
            Storage::Bf16 => {
                for (wide, term) in
                    narrow.iter_mut().zip(slice::from_raw_parts(operand.cast::<bf16>().add(first), count))
                {
                    *wide = term.to_f32();
                }
            }
        }
    }
    for (value, &term) in values.iter_mut().zip(narrow.iter()) {
        *value = *value + scale * T::of_f32(term);
    }
}

#[inline(always)]
unsafe fn store<T: Real>(values: &[T], (storage, c, first): (Storage, *mut u8, usize), narrow: &mut [f32; CHUNK]) {
    let count = values.len();
    // SAFETY: the caller vouches for `count` elements of this storage.
    unsafe {
        match storage {
            Storage::Native => c.cast::<T>().add(first).copy_from_nonoverlapping(values.as_ptr(), count),
            Storage::F16 => {
                for (single, value) in narrow.iter_mut().zip(values) {
                    *single = value.to_f64() as f32;
                }
                slice::from_raw_parts_mut(c.cast::<f16>().add(first), count).convert_from_f32_slice(&narrow[..count]);
            }
            Storage::Bf16 => {
                for (to, value) in slice::from_raw_parts_mut(c.cast::<bf16>().add(first), count).iter_mut().zip(values)
                {
                    *to = bf16::from_f32(value.to_f64() as f32);
                }
            }
        }
    }
}

#[inline(always)]
fn activate<T: Real>(values: &mut [T], activation: Activation) {
    match activation {
        Activation::None => {}
        Activation::Relu => {
            for value in values {
                *value = if *value < T::ZERO { T::ZERO } else { *value };
            }
        }
        Activation::Gelu => {
            for value in values {
                *value = gelu(*value);
            }
        }
    }
}

/// x·(1 + tanh(u))/2 is x/(1 + exp(-2u)), which needs one exponential and does not cancel.
#[inline(always)]
fn gelu<T: Real>(x: T) -> T {
    /// Past this the exponential is lost beside 1, or the result is nothing beside the argument, even in f64.
    const LIMIT: f64 = 80.0;
    let scale = -std::f64::consts::FRAC_2_SQRT_PI * std::f64::consts::SQRT_2;
    let power = T::of(scale) * x * (T::ONE + T::of(0.044715) * x * x);
    let bounded = if power < T::of(-LIMIT) { T::of(-LIMIT) } else { power };
    let result = x / (T::ONE + exp(bounded));
    if power > T::of(LIMIT) { x * T::ZERO } else { result }
}

/// e^x as 2^n·e^r, without a branch, for any x whose result is a normal number.
#[inline(always)]
fn exp<T: Real>(x: T) -> T {
    let rounded = x * T::of(std::f64::consts::LOG2_E) + T::ROUNDER;
    let r = x - (rounded - T::ROUNDER) * T::of(std::f64::consts::LN_2);
    let mut series = T::ONE;
    for term in 0..T::EXP_DEGREE {
        series = T::ONE + series * (r * T::of(1.0 / (T::EXP_DEGREE - term) as f64));
    }
    series * rounded.exp2_of_rounded()
}
