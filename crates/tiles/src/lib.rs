//! The CPU's innermost loops. Internal: use the `kernsmith` crate instead.
//!
//! Each loop has one body, written over a small vector trait and compiled once for each instruction set, precision
//! and tile shape. [`Isa::kernels`] gives the instances as a table of plain functions on untyped pointers, so the
//! drivers in `kernsmith-cpu` are compiled only once. The crate stands apart because it is slow to compile and must be
//! optimised in every profile; it depends on no other part of kernsmith, so that nothing else rebuilds it.
//!
//! Strides and sizes count elements unless they are said to be in bytes. No kernel needs more than its element's alignment.

mod dot;
mod finish;
mod int8;
mod isa;
mod outer;
mod pack;
mod probe;
mod real;
mod vector;

pub use dot::{DotGrid, DotTile};
pub use finish::{Activation, Finish};
pub use int8::{Int8Block, Int8Kernel};
pub use isa::Isa;
pub use outer::{Grid, Offsets, OuterFn, OuterTile};
pub use pack::{Pack, PackFn};
pub use probe::PEAK_CHAINS;
pub use vector::prefetch_far;

/// The file name and text of the outer tile's body, for reports.
pub const OUTER_SOURCE: (&str, &str) = ("outer.rs", include_str!("outer.rs"));
/// The same for the dot tile.
pub const DOT_SOURCE: (&str, &str) = ("dot.rs", include_str!("dot.rs"));

/// The type in which products are summed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `f32`.
    Single,
    /// `f64`.
    Double,
}

/// How an operand's elements are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In the kernels' own precision.
    Native,
    /// As IEEE half precision.
    F16,
    /// As bfloat16.
    Bf16,
}

/// Every kernel of one instruction set and precision. Calling one needs [`Isa::is_available`].
#[derive(Debug)]
pub struct Kernels {
    /// The elements in a vector.
    pub lanes: usize,
    /// Outer-product tiles: `outer[w - 1][r - 1]` has `r` rows of `w` vectors. Wider tiles never have more rows.
    pub outer: &'static [&'static [OuterTile]],
    /// Dot-product tiles: `dot[r - 1]` has `r` rows.
    pub dot: &'static [DotTile],
    /// Packs a block whose lines become rows.
    pub copy: PackFn,
    /// Packs a block whose lines become columns.
    pub transpose: PackFn,
    /// Turns sums into results.
    pub finish: unsafe fn(&Finish),
    /// Runs this many rounds of [`PEAK_CHAINS`] independent multiply-adds of vectors.
    pub peak: unsafe fn(usize) -> f64,
    /// Reads this many bytes, less any that do not fill eight vectors.
    pub stream: unsafe fn(*const u8, usize) -> f64,
}
