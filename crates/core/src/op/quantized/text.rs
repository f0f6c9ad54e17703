//! A quantised product's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::{Factors, Fp8, ProblemError, Quantized, Scaling};
use crate::DType;
use crate::op::keys::write_keys;
use crate::op::{Fields, parse_count};

const FORMATS: [(&str, Fp8); 2] = [("e4m3", Fp8::E4M3), ("e5m2", Fp8::E5M2)];
const SCALINGS: [(&str, Scaling); 3] = [("tensor", Scaling::Tensor), ("row", Scaling::Row), ("block", Scaling::Block)];
const KINDS: &str = "e4m3, e5m2, int8 or int4";

/// Reads one of some names.
fn among<T: Copy>(names: &[(&str, T)], expected: &'static str) -> impl Fn(&str) -> Result<T, &'static str> {
    move |text| names.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, it)| it).ok_or(expected)
}

fn name_of<T: PartialEq>(names: &[(&'static str, T)], value: T) -> &'static str {
    names.iter().find(|(_, known)| *known == value).map_or("", |(name, _)| name)
}

pub(super) fn parse(text: &str) -> Result<Quantized, ProblemError> {
    let mut fields = Fields::from_text(text, &["m", "n", "k"])?;
    let (m, n, k) = (fields.size("m")?, fields.size("n")?, fields.size("k")?);
    let kind = fields.take("b", |text| Ok(text.to_ascii_lowercase()))?.unwrap_or_default();
    let factors = match kind.as_str() {
        "int8" => fields.take("a", among(&[("int8", Factors::Int8)], "int8"))?.unwrap_or(Factors::Int8Weights),
        "int4" => Factors::Int4Weights {
            group: fields.take("group", parse_count)?.unwrap_or(128),
            inner_tiles: fields.take("inner_tiles", parse_count)?.unwrap_or(8),
        },
        _ => {
            let b = among(&FORMATS, KINDS)(&kind).map_err(|expected| ProblemError::new("b", &kind, expected))?;
            let mut flag = |key, names: [&str; 2], expected| {
                Ok(fields.take(key, among(&[(names[0], false), (names[1], true)], expected))?.unwrap_or(false))
            };
            let is_fast = flag("sums", ["f32", "fast"], "f32 or fast")?;
            let has_bias = flag("epilogue", ["none", "bias"], "none or bias")?;
            let a = fields.take("a", among(&FORMATS, "e4m3 or e5m2"))?.unwrap_or(b);
            let scaling = fields.take("scales", among(&SCALINGS, "tensor, row or block"))?.unwrap_or(Scaling::Tensor);
            Factors::Fp8 { types: [a, b], scaling, is_fast, has_bias }
        }
    };
    let product = Quantized { m, n, k, factors, dtype: fields.take("dtype", str::parse)?.unwrap_or(DType::Bf16) };
    fields.finish().and_then(|()| product.validate()).map(|()| product)
}

impl fmt::Display for Quantized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "qgemm:{}x{}x{}", self.m, self.n, self.k)?;
        match self.factors {
            Factors::Fp8 { types: [a, b], scaling, is_fast, has_bias } => write_keys(
                f,
                &[
                    ("a", &name_of(&FORMATS, a), true),
                    ("b", &name_of(&FORMATS, b), true),
                    ("scales", &name_of(&SCALINGS, scaling), scaling != Scaling::Tensor),
                    ("sums", &"fast", is_fast),
                    ("epilogue", &"bias", has_bias),
                ],
            ),
            Factors::Int8 => f.write_str(",a=int8,b=int8"),
            Factors::Int8Weights => f.write_str(",b=int8"),
            Factors::Int4Weights { group, inner_tiles } => write_keys(
                f,
                &[
                    ("b", &"int4", true),
                    ("group", &group, group != 128),
                    ("inner_tiles", &inner_tiles, inner_tiles != 8),
                ],
            ),
        }?;
        write_keys(f, &[("dtype", &self.dtype, self.dtype != DType::Bf16)])
    }
}
