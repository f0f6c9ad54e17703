//! A problem's operands, described so that a back end can allocate, fill and guard them without knowing the operation.

use std::sync::Arc;

use super::Layout;
use crate::Element;
use crate::host::Poison;

/// One array that a call reads or writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    /// Its name in messages and in generated source.
    pub name: String,
    /// Its elements. A result is a [float](Element::Float), an [`Element::I32`], or a position from 0 as a [`Element::U64`].
    pub element: Element,
    /// Where they lie, from the lowest address.
    pub layout: Layout,
    /// What it holds before the call.
    pub fill: Fill,
    /// Whether the call writes it.
    pub is_written: bool,
}

/// What a [trial](crate::Trial) puts in an operand. Only [floats](Element::Float) and bytes can be drawn.
#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    /// Poison, since the call does not read it.
    Unread,
    /// Finite values, and in the exact trial no zeros: for what is added to a result or scales it.
    Dense,
    /// For what is summed over.
    Terms {
        /// The share that is not zero in the exact trial, which must keep every result exact.
        density: f64,
        /// The least share that is not finite, in the trial of those; `None` if all is finite even there.
        non_finite: Option<f64>,
    },
    /// Random bytes, for integers of 8 bits or fewer, and for 8-bit floats.
    Bytes {
        /// A float's codes of 1 and of its greatest value. The exact trial then holds 1 and -1, and the random ones every
        /// code that is below 2 in size.
        codes: Option<[u8; 2]>,
        /// The least share that is NaN, in the trial of those.
        non_finite: Option<f64>,
    },
    /// The same [`Operand::bytes`] bytes in every trial, in any type: packed weights, or the offsets of groups.
    Given(Arc<[u8]>),
}

impl Operand {
    /// Whether the call reads it.
    pub fn is_read(&self) -> bool {
        self.fill != Fill::Unread
    }

    /// From its first byte to one past its last. Saturates.
    pub fn bytes(&self) -> usize {
        (self.layout.span() as u128 * self.element.bits() as u128).div_ceil(8).try_into().unwrap_or(usize::MAX)
    }

    /// Writes poison between the elements of an array that is laid out as this is, and whose elements are whole bytes.
    pub fn poison_gaps(&self, bytes: &mut [u8], poison: Poison) {
        let size = self.element.unit_bytes();
        self.layout.for_each_gap(|gap| poison.fill(&mut bytes[gap.start * size..gap.end * size]));
    }
}
