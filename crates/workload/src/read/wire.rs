//! Protocol buffers, field by field, as slices of the file.
//!
//! Generated decoders copy every field. Here a weight's bytes are never touched, and the first bytes of a file can be
//! tested against a schema without the rest.

use std::borrow::Cow;

use crate::Error;

/// The bytes are not a whole message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::Damaged("the model is truncated or damaged: a field runs past its end or has the wrong type".to_owned())
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Field<'a> {
    Varint(u64),
    /// Four or eight bytes.
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

/// The fields of a message, each with its number.
pub(super) struct Fields<'a> {
    rest: &'a [u8],
    /// Whether a last field that runs past the end gives the bytes that it has.
    partial: bool,
}

pub(super) fn fields(message: &[u8]) -> Fields<'_> {
    Fields { rest: message, partial: false }
}

/// The fields that the start of a message holds.
pub(super) fn leading_fields(start: &[u8]) -> impl Iterator<Item = (u64, Field<'_>)> {
    Fields { rest: start, partial: true }.map_while(Result::ok)
}

fn varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0).ok_or(Malformed)? + 1;
    let digits = bytes.split_off(..length).ok_or(Malformed)?;
    Ok(digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

impl<'a> Fields<'a> {
    fn field(&mut self) -> Result<(u64, Field<'a>), Malformed> {
        let tag = varint(&mut self.rest)?;
        let field = match tag & 7 {
            0 => Field::Varint(varint(&mut self.rest)?),
            1 => Field::Fixed(self.rest.split_off(..8).ok_or(Malformed)?),
            5 => Field::Fixed(self.rest.split_off(..4).ok_or(Malformed)?),
            2 => {
                let length = usize::try_from(varint(&mut self.rest)?).map_err(|_| Malformed)?;
                let length = if self.partial { length.min(self.rest.len()) } else { length };
                Field::Bytes(self.rest.split_off(..length).ok_or(Malformed)?)
            }
            _ => return Err(Malformed),
        };
        Ok((tag >> 3, field))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u64, Field<'a>), Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| self.field().inspect_err(|_| self.rest = &[]))
    }
}

impl<'a> Field<'a> {
    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(Malformed) }
    }

    pub fn text(self) -> Result<Cow<'a, str>, Malformed> {
        self.bytes().map(String::from_utf8_lossy)
    }

    pub fn message(self) -> Result<Fields<'a>, Malformed> {
        self.bytes().map(fields)
    }

    pub fn integer(self) -> Result<i64, Malformed> {
        if let Self::Varint(value) = self { Ok(value as i64) } else { Err(Malformed) }
    }

    /// A `float` field.
    pub fn float(self) -> Result<f64, Malformed> {
        if let Self::Fixed(&[a, b, c, d]) = self { Ok(widen(f32::from_le_bytes([a, b, c, d]))) } else { Err(Malformed) }
    }

    /// One occurrence of a repeated integer, packed or not.
    pub fn integers(self) -> Result<Vec<i64>, Malformed> {
        let Self::Bytes(mut packed) = self else { return Ok(vec![self.integer()?]) };
        std::iter::from_fn(|| (!packed.is_empty()).then(|| varint(&mut packed).map(|value| value as i64))).collect()
    }

    /// One occurrence of a repeated `float`, packed or not.
    pub fn floats(self) -> Result<Vec<f64>, Malformed> {
        self.fixed_width()?.chunks(4).map(|bytes| Field::Fixed(bytes).float()).collect()
    }

    /// The bytes of one occurrence of a repeated number of fixed width, packed or not.
    pub fn fixed_width(self) -> Result<&'a [u8], Malformed> {
        if let Self::Fixed(bytes) = self { Ok(bytes) } else { self.bytes() }
    }
}

/// The `f64` that prints as the `f32` does, so that 0.1 is shown as 0.1.
pub(super) fn widen(value: f32) -> f64 {
    if value.fract() == 0.0 { value.into() } else { value.to_string().parse().unwrap_or(value.into()) }
}
