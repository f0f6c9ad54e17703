//! Describing an array to Hopper's copy engine.

use std::ffi::c_int;

use kernsmith_core::{Failure, Layout};

use super::driver::{DevicePointer, Driver, cu};
use crate::runtime::Address;

const L2_PROMOTION_256_BYTES: c_int = 3;

/// The piece of a matrix that one instruction moves. A line of 32, 64 or 128 bytes is swizzled.
#[derive(Clone, Copy, Debug)]
pub struct BoxShape {
    pub length: usize,
    pub lines: usize,
}

/// An array of up to five dimensions, the contiguous one first, and the box in which it is moved.
#[derive(Clone, Debug)]
pub struct TensorMap {
    pub address: Address,
    pub element_bytes: usize,
    pub sizes: Vec<u64>,
    /// In bytes, for each dimension but the first.
    pub steps: Vec<u64>,
    pub box_sizes: Vec<u32>,
}

/// `CUtensorMap`.
#[repr(C, align(128))]
pub struct Encoded(pub [u8; 128]);

impl Encoded {
    pub const ZERO: Self = Self([0; 128]);
}

impl TensorMap {
    /// Whether the engine can address a matrix of up to 32-bit elements whose lines are 16-byte aligned.
    pub fn can_describe(layout: &Layout) -> bool {
        // Coordinates are 32-bit and run past the edge by up to a cluster of tiles. Strides must be under 2^40 bytes.
        let sizes = 1..(1 << 31) - 1024;
        sizes.contains(&layout.length)
            && sizes.contains(&layout.lines)
            && (layout.ld.max(layout.stride) as u64) < 1 << 38
    }

    /// The map of a batch of matrices.
    pub fn of_matrices(address: Address, element_bytes: usize, layout: &Layout, shape: BoxShape) -> Self {
        let matrices = if layout.stride == 0 { 1 } else { layout.batch };
        let sizes = [layout.length, layout.lines, matrices].map(|size| size as u64).into();
        // The step over a single line or matrix is never taken, but must still be a multiple of 16 bytes.
        let line_step = (layout.ld * element_bytes).next_multiple_of(16);
        let steps = [line_step, if matrices == 1 { line_step } else { layout.stride * element_bytes }];
        let box_sizes = vec![shape.length as u32, shape.lines as u32, 1];
        Self { address, element_bytes, sizes, steps: steps.map(|step| step as u64).into(), box_sizes }
    }

    /// `CUtensorMapDataType`. The engine only moves bits, so the unsigned integers serve every type.
    pub fn data_type(&self) -> c_int {
        [0, 1, 2, 4][self.element_bytes.ilog2() as usize]
    }

    /// `CUtensorMapSwizzle`.
    pub fn swizzle(&self) -> c_int {
        (self.box_sizes[0] as usize * self.element_bytes / 16).ilog2() as c_int
    }

    pub(super) fn encode(&self, driver: &Driver, address: DevicePointer) -> Result<Encoded, Failure> {
        let (rank, mut map) = (self.sizes.len(), Encoded::ZERO);
        assert!(rank <= 5 && [self.steps.len() + 1, self.box_sizes.len()] == [rank; 2]);
        // SAFETY: the arrays have the lengths that the rank needs, and the map has its size and alignment.
        unsafe {
            cu!(
                driver,
                cuTensorMapEncodeTiled(
                    map.0.as_mut_ptr().cast(),
                    self.data_type(),
                    rank as u32,
                    address,
                    self.sizes.as_ptr(),
                    self.steps.as_ptr(),
                    self.box_sizes.as_ptr(),
                    [1; 5].as_ptr(),
                    0,
                    self.swizzle(),
                    L2_PROMOTION_256_BYTES,
                    0,
                )
            )
        }?;
        Ok(map)
    }
}
