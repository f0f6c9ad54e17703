//! Element types and tensor shapes, as every reader reports them.

use std::fmt;

use kernsmith_core::DType;
use serde::Serialize;

/// The type of a tensor's elements. Traces and models hold more types than the tuner's [`DType`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "&'static str")]
#[expect(missing_docs, reason = "the variants are the types' names")]
pub enum Element {
    Bool,
    I2,
    U2,
    I4,
    U4,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F4,
    F6,
    F8,
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    C128,
    /// Known only by its width, as are the next three: the kernels that join tensors do not tell types apart.
    Bits8,
    Bits16,
    Bits32,
    Bits64,
}

impl Element {
    /// The name in the Params column.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I2 => "int2",
            Self::U2 => "uint2",
            Self::I4 => "int4",
            Self::U4 => "uint4",
            Self::I8 => "int8",
            Self::U8 => "uint8",
            Self::I16 => "int16",
            Self::U16 => "uint16",
            Self::I32 => "int32",
            Self::U32 => "uint32",
            Self::I64 => "int64",
            Self::U64 => "uint64",
            Self::F4 => "fp4",
            Self::F6 => "fp6",
            Self::F8 => "fp8",
            Self::F16 => "fp16",
            Self::Bf16 => "bf16",
            Self::F32 => "fp32",
            Self::F64 => "fp64",
            Self::C32 => "complex32",
            Self::C64 => "complex64",
            Self::C128 => "complex128",
            Self::Bits8 => "bits8",
            Self::Bits16 => "bits16",
            Self::Bits32 => "bits32",
            Self::Bits64 => "bits64",
        }
    }

    /// The size of one element.
    pub const fn bytes(self) -> f64 {
        match self {
            Self::I2 | Self::U2 => 0.25,
            Self::I4 | Self::U4 | Self::F4 => 0.5,
            Self::F6 => 0.75,
            Self::Bool | Self::I8 | Self::U8 | Self::F8 | Self::Bits8 => 1.0,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 | Self::Bits16 => 2.0,
            Self::I32 | Self::U32 | Self::F32 | Self::C32 | Self::Bits32 => 4.0,
            Self::I64 | Self::U64 | Self::F64 | Self::C64 | Self::Bits64 => 8.0,
            Self::C128 => 16.0,
        }
    }

    /// Whether this is a real or complex floating-point type.
    pub const fn is_float(self) -> bool {
        use Element::*;
        matches!(self, F4 | F6 | F8 | F16 | Bf16 | F32 | F64 | C32 | C64 | C128)
    }

    /// The tuner's type, if it has kernels for this one.
    pub(crate) const fn dtype(self) -> Option<DType> {
        match self {
            Self::F16 => Some(DType::F16),
            Self::Bf16 => Some(DType::Bf16),
            Self::F32 => Some(DType::F32),
            Self::F64 => Some(DType::F64),
            _ => None,
        }
    }
}

impl From<Element> for &'static str {
    fn from(element: Element) -> Self {
        element.name()
    }
}

/// An operand of an op: a known shape, and an element type that some formats leave out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Operand {
    pub shape: Vec<u64>,
    pub element: Option<Element>,
    /// In elements; only recent PyTorch traces have them.
    pub strides: Option<Vec<u64>>,
}

impl Operand {
    pub fn new(shape: impl Into<Vec<u64>>, element: Option<Element>) -> Self {
        Self { shape: shape.into(), element, strides: None }
    }

    /// A tensor of this type and another shape.
    pub fn reshaped(&self, shape: impl Into<Vec<u64>>) -> Self {
        Self::new(shape, self.element)
    }

    /// A tensor of this shape and another type.
    pub fn cast(&self, element: Option<Element>) -> Self {
        Self::new(self.shape.clone(), element)
    }

    pub fn elements(&self) -> f64 {
        count(&self.shape)
    }

    /// The memory that a pass over the tensor touches. An expanded axis, of stride 0, is stored once.
    pub fn bytes(&self) -> Option<f64> {
        let stored = match &self.strides {
            Some(strides) => {
                let sizes = self.shape.iter().zip(strides);
                sizes.map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size } as f64).product()
            }
            None => self.elements(),
        };
        Some(stored * self.element?.bytes())
    }
}

impl fmt::Display for Operand {
    /// PyProf's form: `[64,256]fp16`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]{}", joined(&self.shape, ","), self.element.map_or("", Element::name))
    }
}

/// The elements of a shape. Counts are `f64`, which is exact for any real op and cannot overflow on a broken file.
pub(crate) fn count(shape: &[u64]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

/// The product of sizes, where the result is itself a size. Saturates.
pub(crate) fn volume(shape: &[u64]) -> u64 {
    shape.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// NumPy's broadcast of two shapes, or `None` if they clash.
pub(crate) fn broadcast(a: &[u64], b: &[u64]) -> Option<Vec<u64>> {
    let rank = a.len().max(b.len());
    let size = |shape: &[u64], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    (0..rank)
        .map(|axis| match (size(a, axis), size(b, axis)) {
            (1, other) | (other, 1) => Some(other),
            (a, b) => (a == b).then_some(a),
        })
        .collect()
}

/// The position of an axis that may count from the end.
pub(crate) fn axis_index(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank)
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl fmt::Display>, separator: &str) -> String {
    use fmt::Write;
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        // Writing to a string cannot fail.
        let _ = write!(text, "{}{item}", if index > 0 { separator } else { "" });
    }
    text
}
