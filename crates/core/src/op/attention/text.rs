//! `attention:BATCHxHEADSxQUERIESxKEYSxWIDTH[,key=value...]`.

use std::fmt;

use super::Attention;
use crate::DType;
use crate::op::keys::write_keys;
use crate::op::{Fields, ProblemError, parse_count};

/// The axes along which a bias may differ, besides the keys'.
const AXES: [char; 3] = ['b', 'h', 'q'];

pub(super) fn parse(text: &str) -> Result<Attention, ProblemError> {
    let mut fields = Fields::from_text(text, &["batch", "heads", "queries", "keys", "width"])?;
    let (batch, heads) = (fields.size("batch")?, fields.size("heads")?);
    let attention = Attention {
        batch,
        heads,
        kv_heads: fields.take("kv_heads", parse_count)?.unwrap_or(heads),
        queries: fields.size("queries")?,
        keys: fields.size("keys")?,
        width: fields.size("width")?,
        is_causal: switch(&mut fields, "mask", "none or causal")?,
        bias: fields.take("bias", bias)?,
        is_backward: switch(&mut fields, "pass", "forward or backward")?,
        is_interleaved: switch(&mut fields, "order", "bhsd or bshd")?,
        dtype: fields.take("dtype", str::parse)?.unwrap_or(DType::Bf16),
    };
    fields.finish().and_then(|()| attention.validate()).map(|()| attention)
}

/// Whether a key has the second of two values.
fn switch(fields: &mut Fields, key: &str, values: &'static str) -> Result<bool, ProblemError> {
    let position = |text: &str| values.split(" or ").position(|value| value.eq_ignore_ascii_case(text)).ok_or(values);
    Ok(fields.take(key, position)? == Some(1))
}

fn bias(text: &str) -> Result<[bool; 3], &'static str> {
    let text = text.to_ascii_lowercase();
    let differs = AXES.map(|axis| text.contains(axis));
    (axes(differs) == text).then_some(differs).ok_or("the axes along which it differs, such as bhqk, bqk or bk")
}

fn axes(differs: [bool; 3]) -> String {
    AXES.into_iter().zip(differs).filter_map(|(axis, differs)| differs.then_some(axis)).chain(['k']).collect()
}

impl fmt::Display for Attention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { batch, heads, kv_heads, queries, keys, width, bias, dtype, .. } = *self;
        write!(f, "attention:{batch}x{heads}x{queries}x{keys}x{width}")?;
        write_keys(
            f,
            &[
                ("kv_heads", &kv_heads, kv_heads != heads),
                ("mask", &"causal", self.is_causal),
                ("bias", &axes(bias.unwrap_or_default()), bias.is_some()),
                ("pass", &"backward", self.is_backward),
                ("layout", &"bshd", self.is_interleaved),
                ("dtype", &dtype, dtype != DType::Bf16),
            ],
        )
    }
}
