//! Reading, checking and printing the keys that several operations share.

use std::fmt;

use super::sums::Epilogue;
use super::{FULL_ALIGN, Math, Order, ProblemError, Trans, parse_count};
use crate::DType;

pub(super) fn order(text: &str) -> Result<Order, &'static str> {
    match text.to_ascii_lowercase().replace(['-', '_', ' '], "").trim_end_matches("major") {
        "row" | "r" => Ok(Order::Row),
        "col" | "column" => Ok(Order::Col),
        _ => Err("row or col"),
    }
}

pub(super) fn transpose(text: &str) -> Result<Trans, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "n" | "no" | "notrans" | "false" | "f" | "0" | "0.0" => Ok(Trans::N),
        "t" | "yes" | "y" | "trans" | "true" | "c" | "1" | "1.0" => Ok(Trans::T),
        _ => Err("N or T"),
    }
}

pub(super) fn alignment(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_count(text).ok().filter(|bytes| bytes.is_power_of_two()).ok_or("a power of two, in bytes")?;
    Ok(bytes.min(FULL_ALIGN))
}

pub(super) fn number(text: &str) -> Result<f64, &'static str> {
    text.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite()).ok_or("a number")
}

pub(super) fn input_type(text: &str) -> Result<(DType, Math), &'static str> {
    if text.eq_ignore_ascii_case("tf32") { Ok((DType::F32, Math::Tf32)) } else { Ok((text.parse()?, Math::Full)) }
}

pub(super) fn math_mode(text: &str) -> Result<Math, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "full" | "default" => Ok(Math::Full),
        "tf32" => Ok(Math::Tf32),
        _ => Err("full or tf32"),
    }
}

pub(super) fn epilogue(text: &str) -> Result<Epilogue, &'static str> {
    let name = text.to_ascii_lowercase().replace(['+', '-', ' '], "_");
    let name = match name.as_str() {
        "relu_bias" => "bias_relu",
        "gelu_bias" => "bias_gelu",
        other => other,
    };
    Epilogue::ALL.into_iter().find(|epilogue| epilogue.name() == name).ok_or("none, bias, bias_relu or bias_gelu")
}

/// A size this large fits no memory, and the arithmetic on it would overflow.
pub(super) fn check_sizes<const N: usize>(sizes: [(&str, usize); N]) -> Result<(), ProblemError> {
    match sizes.into_iter().find(|&(_, size)| size as u64 >= 1 << 40) {
        Some((key, size)) => Err(ProblemError::new(key, size, "a size below 2^40")),
        None => Ok(()),
    }
}

pub(super) fn check_align(align: usize, dtype: DType) -> Result<(), ProblemError> {
    if align.is_power_of_two() && (dtype.bytes()..=FULL_ALIGN).contains(&align) {
        return Ok(());
    }
    Err(ProblemError::new("align", align, format!("a power of two, at least the element's {} bytes", dtype.bytes())))
}

pub(super) fn check_math(math: Math, dtype: DType) -> Result<(), ProblemError> {
    if math == Math::Tf32 && dtype != DType::F32 {
        return Err(ProblemError::new("math", "tf32", format!("full, since the inputs are {dtype}")));
    }
    Ok(())
}

/// Prints the keys whose values differ from the defaults.
pub(super) fn write_keys(f: &mut fmt::Formatter<'_>, keys: &[(&str, &dyn fmt::Display, bool)]) -> fmt::Result {
    keys.iter().filter(|(_, _, differs)| *differs).try_for_each(|(key, value, _)| write!(f, ",{key}={value}"))
}
