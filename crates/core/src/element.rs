//! What the elements of an operand, a tensor or a job's argument are.

use serde::Serialize;

use crate::DType;

/// A type of element. Those of under a byte are packed.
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
    /// The one 8-bit float that a profile must tell from the others, since it poses other problems.
    F8E5M2,
    /// A type in which kernels compute.
    Float(DType),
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
    /// IEEE half precision.
    pub const F16: Self = Self::Float(DType::F16);
    /// bfloat16.
    #[expect(non_upper_case_globals, reason = "it is used as the variants are")]
    pub const Bf16: Self = Self::Float(DType::Bf16);
    /// IEEE single precision.
    pub const F32: Self = Self::Float(DType::F32);
    /// IEEE double precision.
    pub const F64: Self = Self::Float(DType::F64);

    /// The name in a profile's Params column.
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
            Self::F8 | Self::F8E5M2 => "fp8",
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

    /// The size of one.
    pub const fn bits(self) -> usize {
        match self {
            Self::I2 | Self::U2 => 2,
            Self::I4 | Self::U4 | Self::F4 => 4,
            Self::F6 => 6,
            Self::Bool | Self::I8 | Self::U8 | Self::F8 | Self::F8E5M2 | Self::Bits8 => 8,
            Self::I16 | Self::U16 | Self::Bits16 => 16,
            Self::I32 | Self::U32 | Self::C32 | Self::Bits32 => 32,
            Self::I64 | Self::U64 | Self::C64 | Self::Bits64 => 64,
            Self::C128 => 128,
            Self::Float(dtype) => 8 * dtype.bytes(),
        }
    }

    /// The same in bytes, which may be a fraction.
    pub const fn bytes(self) -> f64 {
        self.bits() as f64 / 8.0
    }

    /// The bytes that hold one, in which an array of them is addressed.
    pub const fn unit_bytes(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Whether this is a real or complex floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(
            self,
            Self::F4 | Self::F6 | Self::F8 | Self::F8E5M2 | Self::Float(_) | Self::C32 | Self::C64 | Self::C128
        )
    }

    /// Whether this is an integer type with negative values.
    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type, if kernels compute in it.
    pub const fn dtype(self) -> Option<DType> {
        if let Self::Float(dtype) = self { Some(dtype) } else { None }
    }
}

impl From<Element> for &'static str {
    fn from(element: Element) -> Self {
        element.name()
    }
}
