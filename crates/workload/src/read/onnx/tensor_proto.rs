//! Stored tensors: their types and shapes, and the values of the small ones.

use half::{bf16, f16};

use super::external::ExternalData;
use super::fact::{Fact, MAX_RANK};
use super::proto::pair;
use crate::read::wire::{Field, Malformed, widen};
use crate::{Element, Tensor, Text};

/// `TensorProto.DataType`.
pub(super) fn element(code: i64) -> Option<Element> {
    Some(match code {
        1 => Element::F32,
        2 => Element::U8,
        3 => Element::I8,
        4 => Element::U16,
        5 => Element::I16,
        6 => Element::I32,
        7 => Element::I64,
        9 => Element::Bool,
        10 => Element::F16,
        11 => Element::F64,
        12 => Element::U32,
        13 => Element::U64,
        14 => Element::C64,
        15 => Element::C128,
        16 => Element::Bf16,
        17 | 18 | 24 => Element::F8,
        19 | 20 => Element::F8E5M2,
        21 => Element::U4,
        22 => Element::I4,
        23 => Element::F4,
        25 => Element::U2,
        26 => Element::I2,
        27 | 28 => Element::F6,
        _ => return None,
    })
}

fn shape(dims: Vec<i64>) -> Option<Vec<u64>> {
    dims.into_iter()
        .map(|size| size.try_into().ok())
        .collect::<Option<Vec<_>>>()
        .filter(|shape| shape.len() <= MAX_RANK)
}

pub(super) fn dense(message: Field<'_>, external: &ExternalData) -> Result<(Text, Fact), Malformed> {
    let (mut name, mut dims, mut kind) = (Text::default(), Vec::new(), None);
    for field in message.message()? {
        match field? {
            (1, field) => dims.extend(field.integers()?),
            (2, field) => kind = element(field.integer()?),
            (8, field) => name = field.text()?.into(),
            _ => {}
        }
    }
    let fact = Fact { element: kind, shape: shape(dims), ..Fact::UNKNOWN };
    // Sizes and indices are 32 or 64 bits wide. Anything else of any length is a weight.
    let limit = if matches!(kind, Some(Element::I32 | Element::I64)) { Fact::MAX_VALUES } else { Tensor::MAX_VALUES };
    let Some(kind) = kind.filter(|_| fact.elements().is_some_and(|count| count <= limit as u64)) else {
        return Ok((name, fact));
    };
    let length = fact.elements().unwrap_or(0) as usize * kind.bytes().ceil() as usize;
    let outside = stored_outside(message)?.and_then(|(location, offset)| external.read(&location, offset, length));
    Ok((name, fact.with_values(values(message, outside.as_deref(), kind)?)))
}

pub(super) fn sparse(message: Field<'_>, external: &ExternalData) -> Result<(Text, Fact), Malformed> {
    let (mut stored, mut dims) = ((Text::default(), Fact::UNKNOWN), Vec::new());
    for field in message.message()? {
        match field? {
            (1, field) => stored = dense(field, external)?,
            (3, field) => dims.extend(field.integers()?),
            _ => {}
        }
    }
    Ok((stored.0, Fact { element: stored.1.element, shape: shape(dims), ..Fact::UNKNOWN }))
}

/// The file and the offset of a tensor's external data.
fn stored_outside(message: Field<'_>) -> Result<Option<(String, u64)>, Malformed> {
    let (mut location, mut offset) = (None, Some(0));
    for field in message.message()? {
        let (13, entry) = field? else { continue };
        match pair(entry)? {
            [b"location", value] => location = Some(String::from_utf8_lossy(value).into_owned()),
            [b"offset", value] => offset = String::from_utf8_lossy(value).parse().ok(),
            _ => {}
        }
    }
    Ok(location.zip(offset))
}

fn little_endian(bytes: &[u8], kind: Element) -> impl Iterator<Item = u64> {
    let elements = bytes.chunks(kind.bytes().ceil() as usize).take(Fact::MAX_VALUES + 1);
    elements.map(|bytes| bytes.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte)))
}

fn values(message: Field<'_>, outside: Option<&[u8]>, kind: Element) -> Result<Option<Vec<f64>>, Malformed> {
    let mut patterns: Vec<u64> = little_endian(outside.unwrap_or_default(), kind).collect();
    for field in message.message()? {
        match field? {
            // `float_data`, `raw_data` and `double_data` are little-endian. The others hold one integer an element.
            (4 | 9 | 10, field) => patterns.extend(little_endian(field.fixed_width()?, kind)),
            (5 | 7 | 11, field) => patterns.extend(field.integers()?.into_iter().map(i64::cast_unsigned)),
            _ => {}
        }
    }
    Ok(patterns.into_iter().map(|bits| number(bits, kind)).collect())
}

fn number(bits: u64, kind: Element) -> Option<f64> {
    Some(match kind {
        Element::Bool | Element::U8 | Element::U16 | Element::U32 | Element::U64 => bits as f64,
        Element::I8 => (bits as i8).into(),
        Element::I16 => (bits as i16).into(),
        Element::I32 => (bits as i32).into(),
        Element::I64 => bits as i64 as f64,
        Element::F16 => f16::from_bits(bits as u16).into(),
        Element::Bf16 => bf16::from_bits(bits as u16).into(),
        Element::F32 => widen(f32::from_bits(bits as u32)),
        Element::F64 => f64::from_bits(bits),
        _ => return None,
    })
}
