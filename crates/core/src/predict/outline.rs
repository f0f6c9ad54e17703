//! What an operation tells the predictor. It need not tell anything.

use super::{Form, Operands};
use crate::{DType, FULL_ALIGN, Layout, Problem};

/// What a problem's [features](super::Features) are made from.
pub struct Outline {
    /// The rows and columns of the result, the length of each sum, and the batch.
    pub sizes: [usize; 4],
    /// For two inputs and the output, the log of the power of two that divides the address of its every line.
    pub alignments: [u32; 3],
    /// Which code computes it.
    pub form: Form,
    /// Whether the output is also read.
    pub reads_output: bool,
}

impl Outline {
    /// Alignment counts up to a page, because lines a large power of two apart fight for the same cache sets.
    pub(crate) fn alignment(layout: Layout, dtype: DType, base_bytes: usize) -> u32 {
        let steps = (layout.ld | layout.stride).trailing_zeros() + dtype.bytes().trailing_zeros();
        steps.min(if base_bytes < FULL_ALIGN { base_bytes.trailing_zeros() } else { 12 })
    }
}

/// A problem of an operation for which models are trained. It gives the problems like it that training needs.
pub trait Predictable {
    /// The tight, canonical problem that has other [sizes](Outline::sizes).
    fn resized(&self, sizes: [usize; 4]) -> Problem;

    /// The problem, padded to have these operands as far as they have several lines.
    fn with_operands(&self, operands: Operands) -> Problem;

    /// Problems at each edge where kernels go wrong, in versions that ask less and less of a kernel. If operands are
    /// given, all have those, and the last two edges are the hardest.
    fn edges(&self, operands: Option<Operands>) -> Vec<Vec<Problem>>;

    /// Like [`Predictable::edges`], but worth a check only if a kernel has a binary of its own for them.
    fn side_edges(&self, operands: Operands) -> Vec<Vec<Problem>>;
}
