//! The floating-point types in which kernels compute.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// An [`Element`](crate::Element) that kernels compute in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DType {
    /// IEEE half precision, accumulated in f32.
    F16,
    /// bfloat16, accumulated in f32.
    Bf16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

impl DType {
    /// Every type.
    pub const ALL: [Self; 4] = [Self::F16, Self::Bf16, Self::F32, Self::F64];

    /// The size of one element.
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The bits of the significand, with the implicit one: integers up to `2^digits` are exact.
    pub const fn digits(self) -> i32 {
        match self {
            Self::F16 => 11,
            Self::Bf16 => 8,
            Self::F32 => 24,
            Self::F64 => 53,
        }
    }

    /// The largest relative error of rounding to this type.
    pub fn roundoff(self) -> f64 {
        0.5f64.powi(self.digits())
    }

    /// The type in which products of this type are summed, and in which alpha and beta are given.
    #[inline]
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F64 => Self::F64,
            _ => Self::F32,
        }
    }

    /// The name in problem strings.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for DType {
    /// What was expected.
    type Err = &'static str;

    /// Takes the usual spellings, in any letter case, with or without `torch.` or `np.`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = ["torch.", "numpy.", "np."].iter().find_map(|module| lower.strip_prefix(module)).unwrap_or(&lower);
        match bare {
            "f16" | "fp16" | "float16" | "half" => Ok(Self::F16),
            "bf16" | "bfloat16" => Ok(Self::Bf16),
            "f32" | "fp32" | "float32" | "float" | "single" => Ok(Self::F32),
            "f64" | "fp64" | "float64" | "double" => Ok(Self::F64),
            _ => Err("f16, bf16, f32 or f64"),
        }
    }
}
