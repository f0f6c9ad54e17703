//! Describing a matrix to Hopper's copy engine.

use std::ffi::c_int;

use kernsmith_core::{Failure, Layout};

use super::driver::{DevicePointer, Driver, cu};

/// The engine only moves bits, so one type serves f16 and bf16.
const DATA_TYPE_UINT16: c_int = 1;
const L2_PROMOTION_256_BYTES: c_int = 3;

/// The piece of a 16-bit matrix that one instruction moves. A line of 16, 32 or 64 elements is swizzled.
#[derive(Clone, Copy, Debug)]
pub struct BoxShape {
    pub length: usize,
    pub lines: usize,
}

/// `CUtensorMap`.
#[repr(C, align(128))]
#[derive(Clone, Copy, Default)]
pub struct TensorMap([u64; 16]);

impl TensorMap {
    /// Whether the engine can address a matrix whose lines are 16-byte aligned.
    pub fn can_describe(layout: &Layout) -> bool {
        // Coordinates are 32-bit and run past the edge by up to a cluster of tiles. Strides must be under 2^40 bytes.
        let sizes = 1..(1 << 31) - 1024;
        sizes.contains(&layout.length)
            && sizes.contains(&layout.lines)
            && (layout.ld.max(layout.stride) as u64) < 1 << 39
    }
}

/// What a tensor map is encoded from.
#[derive(Clone, Copy)]
pub struct Description {
    pub address: DevicePointer,
    pub sizes: [u64; 3],
    pub steps: [u64; 2],
    pub box_sizes: [u32; 3],
    pub swizzle: c_int,
}

impl Description {
    pub fn new(address: DevicePointer, layout: &Layout, shape: BoxShape) -> Self {
        let matrices = if layout.stride == 0 { 1 } else { layout.batch };
        let sizes = [layout.length, layout.lines, matrices].map(|size| size as u64);
        // The step over a single line or matrix is never taken, but must still be a multiple of 16 bytes.
        let line_step = layout.ld.next_multiple_of(8);
        let steps = [line_step, if matrices == 1 { line_step } else { layout.stride }].map(|step| 2 * step as u64);
        let box_sizes = [shape.length as u32, shape.lines as u32, 1];
        let swizzle = (shape.length / 8).ilog2() as c_int;
        Self { address, sizes, steps, box_sizes, swizzle }
    }

    pub fn encode(self, driver: &Driver) -> Result<TensorMap, Failure> {
        let Self { address, sizes, steps, box_sizes, swizzle } = self;
        let mut map = TensorMap::default();
        let into = map.0.as_mut_ptr().cast();
        // SAFETY: the arrays have the lengths that a rank of 3 needs, and the map has its size and alignment.
        unsafe {
            cu!(
                driver,
                cuTensorMapEncodeTiled(
                    into,
                    DATA_TYPE_UINT16,
                    3,
                    address,
                    sizes.as_ptr(),
                    steps.as_ptr(),
                    box_sizes.as_ptr(),
                    [1; 3].as_ptr(),
                    0,
                    swizzle,
                    L2_PROMOTION_256_BYTES,
                    0,
                )
            )
        }?;
        Ok(map)
    }
}
