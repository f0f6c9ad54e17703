//! Why a product cannot be computed.

use super::Layout;

/// A call that was refused. C has not been touched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A slice is too short for its layout.
    #[error("{layout} needs {needed} elements, and the slice has {found}")]
    #[non_exhaustive]
    TooShort {
        /// The layout asked for.
        layout: Layout,
        /// The elements that it spans.
        needed: usize,
        /// The slice's length.
        found: usize,
    },
    /// A layout spans more memory than a slice can hold.
    #[error("{0} is larger than any slice")]
    TooLarge(Layout),
    /// Neither the rows nor the columns of a layout are contiguous and apart from each other.
    #[error("{0} needs one stride of 1, and the other at least as long as the lines that it separates")]
    Strides(Layout),
    /// The sizes of A, B and C do not make a product.
    #[error("cannot multiply {}x{} by {}x{} into {}x{}", a.0, a.1, b.0, b.1, c.0, c.1)]
    #[non_exhaustive]
    Shapes {
        /// A's rows and columns.
        a: (usize, usize),
        /// B's rows and columns.
        b: (usize, usize),
        /// C's rows and columns.
        c: (usize, usize),
    },
    /// A or B has neither one matrix, nor one for each of C's.
    #[error("cannot multiply batches of {a} and {b} matrices into one of {c}")]
    #[non_exhaustive]
    Batches {
        /// A's matrices.
        a: usize,
        /// B's matrices.
        b: usize,
        /// C's matrices.
        c: usize,
    },
    /// The matrices of C neither follow each other nor lie side by side.
    #[error("C is {0}, and its matrices must not overlap")]
    Overlap(Layout),
    /// The B to pack is a batch.
    #[error("only one matrix can be packed, and B is {0}")]
    PackedBatch(Layout),
    /// An operand is not laid out as a prepared product expects.
    #[error("the product was prepared for {operand} as {expected}, and was given {found}")]
    #[non_exhaustive]
    NotAsPrepared {
        /// `A`, `B` or `C`.
        operand: char,
        /// The layout that it was prepared for.
        expected: Layout,
        /// The layout of the view.
        found: Layout,
    },
    /// The processor cannot be used as the environment asks, as when `KERNSMITH_THREADS` is not a number.
    #[error("{0}")]
    Device(String),
}
