//! The types of a kernel's arguments.

use std::fmt;
use std::ops::RangeInclusive;

use half::{bf16, f16};
use kernsmith_core::{DType, Element};
use serde::Deserialize;

/// An element that a job can hold: a float that kernels compute in, or an integer of 8 to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ArgumentType(pub Element);

impl TryFrom<String> for ArgumentType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let lower = text.trim().to_ascii_lowercase();
        let bytes = match lower.trim_start_matches("np.") {
            "i8" | "u8" | "int8" | "uint8" | "char" | "uchar" => 1,
            "i16" | "u16" | "int16" | "uint16" | "short" | "ushort" => 2,
            "i32" | "u32" | "int32" | "uint32" | "int" | "uint" | "unsigned" => 4,
            "i64" | "u64" | "int64" | "uint64" => 8,
            _ => {
                let expected = |floats| format!("expected i8 to i64, u8 to u64, {floats}, found {text:?}");
                return lower.parse().map(|dtype| Self(Element::Float(dtype))).map_err(expected);
            }
        };
        Ok(Self::integer(bytes, !lower.contains('u')))
    }
}

impl fmt::Display for ArgumentType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.dtype() {
            Some(dtype) => dtype.fmt(f),
            None => write!(f, "{}{}", if self.0.is_signed_integer() { 'i' } else { 'u' }, self.0.bits()),
        }
    }
}

impl ArgumentType {
    /// The integer of 1, 2, 4 or 8 bytes.
    pub fn integer(bytes: usize, signed: bool) -> Self {
        use Element::{I8, I16, I32, I64, U8, U16, U32, U64};
        Self(if signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] }[bytes.ilog2() as usize])
    }

    pub fn bytes(self) -> usize {
        self.0.unit_bytes()
    }

    /// The values of an integer type.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        let count = 1i128 << self.0.bits();
        (!self.0.is_float())
            .then(|| if self.0.is_signed_integer() { -count / 2..=count / 2 - 1 } else { 0..=count - 1 })
    }

    /// Whether an integer type has this very number. A floating-point type takes any, and rounds it.
    pub fn holds(self, number: Number) -> bool {
        self.range().is_none_or(|range| match number {
            Number::Integer(integer) => range.contains(&integer),
            Number::Float(float) => float.fract() == 0.0 && range.contains(&(float as i128)),
        })
    }

    /// Appends a number. Every device that we run on is little-endian.
    pub fn push(self, number: Number, out: &mut Vec<u8>) {
        let float = number.as_f64();
        let bits = match (self.0.dtype(), number) {
            (Some(DType::F16), _) => f16::from_f64(float).to_bits().into(),
            (Some(DType::Bf16), _) => bf16::from_f64(float).to_bits().into(),
            (Some(DType::F32), _) => (float as f32).to_bits().into(),
            (Some(DType::F64), _) => float.to_bits(),
            (None, Number::Integer(integer)) => integer as u64,
            (None, Number::Float(_)) => float as i64 as u64,
        };
        out.extend_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }

    /// The number that one element's bytes hold.
    pub fn number(self, bytes: &[u8]) -> Number {
        let bits = bytes.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * bytes.len();
        match self.0.dtype() {
            Some(DType::F16) => Number::Float(f16::from_bits(bits as u16).to_f64()),
            Some(DType::Bf16) => Number::Float(bf16::from_bits(bits as u16).to_f64()),
            Some(DType::F32) => Number::Float(f32::from_bits(bits as u32).into()),
            Some(DType::F64) => Number::Float(f64::from_bits(bits)),
            None if self.0.is_signed_integer() => Number::Integer(((bits << unused) as i64 >> unused).into()),
            None => Number::Integer(bits.into()),
        }
    }

    /// The type's name in C, where it has one without a header.
    pub fn c_name(self) -> Option<String> {
        match self.0.dtype() {
            Some(DType::F32) => Some("float".into()),
            Some(DType::F64) => Some("double".into()),
            Some(_) => None,
            None => Some(format!("__{}INT{}_TYPE__", if self.0.is_signed_integer() { "" } else { "U" }, self.0.bits())),
        }
    }
}

/// The value of any element, exactly.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub(super) enum Number {
    Integer(i128),
    #[display("{_0:?}")]
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }
}
