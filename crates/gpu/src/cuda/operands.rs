//! A problem's private operands on the GPU, in enough copies that timing never finds them in the L2.

use kernsmith_core::{DType, Failure, Gemm, Layout};

use super::context::{Buffer, Context};
use super::driver::DevicePointer;
use super::plan::Arguments;

/// Every byte of the poison, which is a NaN in all element types.
pub const POISON: u8 = 0xff;
/// The poisoned bytes before and after an operand or the scratch.
pub const GUARD_BYTES: usize = 16 << 10;
/// The copies together span this many times the L2.
const L2_MULTIPLE: usize = 4;
/// Each copy is a node of the timed graph, so operands under about 100 KB do stay in an H100's L2.
const MAX_COPIES: usize = 512;

/// One operand. The first copy is the one that is checked, and lies between guard bands; the others follow.
pub struct Operand {
    pub buffer: Buffer,
    pub layout: Layout,
    pub dtype: DType,
    /// Where the first copy starts in the buffer.
    pub start: usize,
    /// From one copy to the next.
    pitch: usize,
}

impl Operand {
    fn new(context: &Context, layout: Layout, dtype: DType, align: usize, copies: usize) -> Result<Self, Failure> {
        // An operand is exactly as aligned as the problem says, so that no kernel gets away with assuming more.
        let start = GUARD_BYTES + align % Gemm::FULL_ALIGN;
        let pitch = (layout.span() * dtype.bytes() + Gemm::FULL_ALIGN).next_multiple_of(256);
        let buffer = context.allocate(2 * GUARD_BYTES + copies * pitch)?;
        Ok(Self { buffer, layout, dtype, start, pitch })
    }

    pub fn address(&self, copy: usize) -> DevicePointer {
        self.buffer.address + (self.start + copy * self.pitch + if copy > 0 { GUARD_BYTES } else { 0 }) as u64
    }

    /// The bytes of the first copy with its guard bands.
    pub fn guarded_bytes(&self) -> usize {
        2 * GUARD_BYTES + self.pitch
    }
}

/// A, B, C and the bias.
pub struct Operands {
    pub gemm: Gemm,
    pub all: [Operand; 4],
    pub copies: usize,
}

impl Operands {
    pub fn new(context: &Context, gemm: &Gemm) -> Result<Self, Failure> {
        let copies = Self::copies(gemm, context.spec.l2_bytes);
        let length = if gemm.epilogue.has_bias() { gemm.n } else { 0 };
        let bias = Layout { lines: 1, length, ld: length, batch: 1, stride: 0 };
        let operand = |layout, dtype| Operand::new(context, layout, dtype, gemm.align, copies);
        let all = [
            operand(gemm.a(), gemm.dtype)?,
            operand(gemm.b(), gemm.dtype)?,
            operand(gemm.c(), gemm.out)?,
            operand(bias, gemm.out)?,
        ];
        Ok(Self { gemm: *gemm, all, copies })
    }

    fn copies(gemm: &Gemm, l2_bytes: usize) -> usize {
        let wanted = (L2_MULTIPLE * l2_bytes) as f64;
        // Wide padding multiplies the memory that copies take, without adding to what they displace.
        let affordable = 16.0 * wanted / gemm.footprint().max(1.0);
        ((wanted / gemm.bytes().max(1.0)).ceil().min(affordable) as usize).clamp(1, MAX_COPIES)
    }

    /// One copy as a call's arguments, without scratch.
    pub fn arguments(&self, copy: usize, alpha: f64, beta: f64) -> Arguments {
        let [a, b, c, bias] = self.all.each_ref().map(|operand| operand.address(copy));
        Arguments { a, b, c, bias, scratch: 0, alpha, beta }
    }
}
