//! The types of a kernel's arguments.

use std::fmt;
use std::ops::RangeInclusive;

use half::{bf16, f16};
use kernsmith_core::DType;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Element {
    Float(DType),
    Integer { bytes: usize, signed: bool },
}

impl TryFrom<String> for Element {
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
                return lower.parse().map(Self::Float).map_err(expected);
            }
        };
        Ok(Self::Integer { bytes, signed: !lower.contains('u') })
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Float(dtype) => dtype.fmt(f),
            Self::Integer { bytes, signed } => write!(f, "{}{}", if signed { 'i' } else { 'u' }, 8 * bytes),
        }
    }
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Self::Float(dtype) => dtype.bytes(),
            Self::Integer { bytes, .. } => bytes,
        }
    }

    /// The values of an integer type.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        let Self::Integer { bytes, signed } = self else { return None };
        let count = 1i128 << (8 * bytes);
        Some(if signed { -count / 2..=count / 2 - 1 } else { 0..=count - 1 })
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
        let bits = match (self, number) {
            (Self::Float(DType::F16), _) => f16::from_f64(float).to_bits().into(),
            (Self::Float(DType::Bf16), _) => bf16::from_f64(float).to_bits().into(),
            (Self::Float(DType::F32), _) => (float as f32).to_bits().into(),
            (Self::Float(DType::F64), _) => float.to_bits(),
            (Self::Integer { .. }, Number::Integer(integer)) => integer as u64,
            (Self::Integer { .. }, Number::Float(_)) => float as i64 as u64,
        };
        out.extend_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }

    /// The number that one element's bytes hold.
    pub fn number(self, bytes: &[u8]) -> Number {
        let bits = bytes.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * bytes.len();
        match self {
            Self::Float(DType::F16) => Number::Float(f16::from_bits(bits as u16).to_f64()),
            Self::Float(DType::Bf16) => Number::Float(bf16::from_bits(bits as u16).to_f64()),
            Self::Float(DType::F32) => Number::Float(f32::from_bits(bits as u32).into()),
            Self::Float(DType::F64) => Number::Float(f64::from_bits(bits)),
            Self::Integer { signed: true, .. } => Number::Integer(((bits << unused) as i64 >> unused).into()),
            Self::Integer { signed: false, .. } => Number::Integer(bits.into()),
        }
    }

    /// The type's name in C, where it has one without a header.
    pub fn c_name(self) -> Option<String> {
        match self {
            Self::Float(DType::F32) => Some("float".into()),
            Self::Float(DType::F64) => Some("double".into()),
            Self::Float(_) => None,
            Self::Integer { bytes, signed } => {
                Some(format!("__{}INT{}_TYPE__", if signed { "" } else { "U" }, 8 * bytes))
            }
        }
    }
}

/// The value of any element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i128),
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

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(f),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}
