//! A problem's operands, described so that a back end can allocate, fill and guard them without knowing the operation.

use super::{Gemm, Layout};
use crate::DType;

/// What an operand's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// Numbers.
    Float(DType),
    /// Positions, counted from 0, as unsigned 64-bit integers.
    Index,
}

impl Element {
    /// The size of one.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Float(dtype) => dtype.bytes(),
            Self::Index => size_of::<u64>(),
        }
    }
}

/// One array that a call reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// Its name in messages and in generated source.
    pub name: String,
    /// Its elements.
    pub element: Element,
    /// Where they lie, from the lowest address.
    pub layout: Layout,
    /// Whether the call reads it.
    pub is_read: bool,
    /// Whether the call writes it.
    pub is_written: bool,
}

impl Gemm {
    /// A, B, C and, if there is one, the bias.
    pub fn operands(&self) -> Vec<Operand> {
        let input = |name: &str, dtype, layout| Operand {
            name: name.to_owned(),
            element: Element::Float(dtype),
            layout,
            is_read: true,
            is_written: false,
        };
        let c = Operand { is_read: !self.beta_zero, is_written: true, ..input("c", self.out, self.c()) };
        let bias = self.epilogue.has_bias().then(|| input("bias", self.out, Layout { lines: 1, batch: 1, ..self.c() }));
        [input("a", self.dtype, self.a()), input("b", self.dtype, self.b()), c].into_iter().chain(bias).collect()
    }
}
