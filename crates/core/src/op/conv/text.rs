//! A convolution's keys: reading them, and printing those that differ from the defaults.

use std::fmt;

use super::{Axis, Conv, Epilogue, FULL_ALIGN, Math, Pass, ProblemError};
use crate::DType;
use crate::op::keys::{alignment, epilogue, input_type, math_mode, write_keys};
use crate::op::{Fields, parse_count};

#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "n", "c", "size", "k", "window", "stride", "pad", "pad_end", "dilation", "groups", "pass", "order", "dtype", "math",
    "epilogue", "align",
    // Other names, and one name for each axis, as tables have them.
    "batch", "channels", "in_channels", "filters", "out_channels", "kernel_size", "padding", "d", "h", "w", "t", "r", "s",
    "stride_d", "stride_h", "stride_w", "pad_d", "pad_h", "pad_w", "dilation_d", "dilation_h", "dilation_w",
];
#[rustfmt::skip]
const OTHER_NAMES: [(&str, &str); 7] = [
    ("batch", "n"), ("channels", "c"), ("in_channels", "c"), ("filters", "k"), ("out_channels", "k"),
    ("kernel_size", "window"), ("padding", "pad"),
];
const TIMES: [char; 3] = ['x', 'X', '×'];

/// Reads `NxCxSIZE[,key=value...]`, where the size has one to three numbers.
pub(super) fn fields(text: &str) -> Result<Fields, ProblemError> {
    let (sizes, keys) = text.split_once(',').unwrap_or((text, ""));
    let [n, c, size] = sizes.splitn(3, TIMES).collect::<Vec<_>>()[..] else {
        return Err(ProblemError::new("sizes", sizes.trim(), "NxCxW, NxCxHxW or NxCxDxHxW"));
    };
    let mut fields = Fields::from_text(&format!("{n}x{c},{keys}"), &["n", "c"])?;
    fields.insert("size", size).map(|()| fields)
}

pub(super) fn parse(fields: &mut Fields) -> Result<Conv, ProblemError> {
    let mut count = |key| fields.size(name_of(key, fields));
    let (batch, channels, filters) = (count("n")?, count("c")?, count("k")?);
    let sizes = match ["d", "h", "w"].iter().position(|name| fields.has(name)) {
        Some(first) if !fields.has("size") => per_axis(fields, "size", &["d", "h", "w"][first..], None)?,
        _ => fields.take("size", lengths)?.ok_or_else(|| ProblemError::new("size", "", LENGTHS))?,
    };
    let mut each = |key, names: [&str; 3], default| per_axis(fields, key, &names[3 - sizes.len()..], default);
    let window = each("window", ["t", "r", "s"], None)?;
    let stride = each("stride", ["stride_d", "stride_h", "stride_w"], Some(&[1; 3]))?;
    let dilation = each("dilation", ["dilation_d", "dilation_h", "dilation_w"], Some(&[1; 3]))?;
    let pad = each("pad", ["pad_d", "pad_h", "pad_w"], Some(&[0; 3]))?;
    let pad_end = each("pad_end", ["pad_end"; 3], Some(&pad))?;
    let axis = |(at, &size): (usize, &usize)| Axis {
        size,
        window: window[at],
        stride: stride[at],
        pad: [pad[at], pad_end[at]],
        dilation: dilation[at],
    };
    let axes: Vec<_> = sizes.iter().enumerate().map(axis).collect();
    let (dtype, math) = fields.take("dtype", input_type)?.unwrap_or((DType::F32, Math::Full));
    // `layout` is read as `order`, which is what a product calls it.
    let channels_last = fields.take("order", layout).map_err(|error| ProblemError { field: "layout".into(), ..error });
    fields.drop_defaults();
    let conv = Conv {
        groups: fields.take("groups", parse_count)?.unwrap_or(1),
        pass: fields.take("pass", pass)?.unwrap_or(Pass::Forward),
        channels_last: channels_last?.unwrap_or(false),
        math: fields.take("math", math_mode)?.unwrap_or(math),
        epilogue: fields.take("epilogue", epilogue)?.unwrap_or(Epilogue::None),
        align: fields.take("align", alignment)?.unwrap_or(FULL_ALIGN),
        ..Conv::new(batch, channels, filters, &axes, dtype)
    };
    conv.validate().map(|()| conv)
}

/// The name by which a key was given.
fn name_of<'a>(key: &'a str, fields: &Fields) -> &'a str {
    let is_used = |(other, known): &(&str, &str)| *known == key && !fields.has(key) && fields.has(other);
    OTHER_NAMES.into_iter().find(is_used).map_or(key, |(other, _)| other)
}

/// Removes a length for each axis: from `key`, which has one for all or one for each, or else from the axes' own `names`.
fn per_axis(
    fields: &mut Fields,
    key: &str,
    names: &[&str],
    default: Option<&[usize]>,
) -> Result<Vec<usize>, ProblemError> {
    let key = name_of(key, fields);
    match fields.take(key, lengths)? {
        Some(one) if one.len() == 1 => Ok(one.repeat(names.len())),
        Some(all) if all.len() == names.len() => Ok(all),
        Some(others) => {
            let expected = format!("one number, or one for each of the {} dimensions", names.len());
            Err(ProblemError::new(key, joined(&others), expected))
        }
        None if default.is_none() && !names.iter().any(|name| fields.has(name)) => {
            Err(ProblemError::new(key, "", LENGTHS))
        }
        None => (names.iter().enumerate())
            .map(|(at, name)| match default {
                Some(default) if !fields.has(name) => Ok(default[at]),
                _ => fields.size(name),
            })
            .collect(),
    }
}

const LENGTHS: &str = "one to three whole numbers, such as 3 or 3x5";

/// Also reads Python's `(3, 5)` and `[3, 5]`.
fn lengths(text: &str) -> Result<Vec<usize>, &'static str> {
    let listed = text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']']));
    let parts: Vec<_> = listed.map_or_else(|| text.split(TIMES).collect(), |list| list.split_terminator(',').collect());
    let lengths = parts.into_iter().map(parse_count).collect::<Result<Vec<_>, _>>();
    lengths.ok().filter(|lengths| (1..=3).contains(&lengths.len())).ok_or(LENGTHS)
}

fn pass(text: &str) -> Result<Pass, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "forward" | "fwd" | "fprop" => Ok(Pass::Forward),
        "data" | "dgrad" => Ok(Pass::Data),
        "weight" | "wgrad" => Ok(Pass::Weight),
        _ => Err("forward, data or weight"),
    }
}

fn layout(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().replace([' ', '-'], "_").as_str() {
        "nchw" | "ncw" | "ncl" | "ncdhw" | "channels_first" => Ok(false),
        "nhwc" | "nwc" | "nlc" | "ndhwc" | "channels_last" => Ok(true),
        _ => Err("nchw or nhwc"),
    }
}

fn joined(lengths: &[usize]) -> String {
    lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

impl fmt::Display for Conv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = |length: fn(&Axis) -> usize| self.spatial().iter().map(length).collect::<Vec<_>>();
        let brief = |length| {
            let all = all(length);
            joined(if all.iter().all(|length| *length == all[0]) { &all[..1] } else { &all })
        };
        write!(f, "conv:{}x{}x{}", self.batch, self.channels, joined(&all(|axis| axis.size)))?;
        let (stride, dilation) = (brief(|axis| axis.stride), brief(|axis| axis.dilation));
        let (pad, pad_end) = (brief(|axis| axis.pad[0]), brief(|axis| axis.pad[1]));
        let keys: [(&str, &dyn fmt::Display, bool); 13] = [
            ("k", &self.filters, true),
            ("window", &brief(|axis| axis.window), true),
            ("stride", &stride, stride != "1"),
            ("pad", &pad, pad != "0"),
            ("pad_end", &pad_end, pad_end != pad),
            ("dilation", &dilation, dilation != "1"),
            ("groups", &self.groups, self.groups != 1),
            ("pass", if self.pass == Pass::Data { &"data" } else { &"weight" }, self.pass != Pass::Forward),
            ("layout", &"nhwc", self.channels_last),
            ("dtype", &self.dtype, self.dtype != DType::F32),
            ("math", &"tf32", self.math == Math::Tf32),
            ("epilogue", &self.epilogue.name(), self.epilogue != Epilogue::None),
            ("align", &self.align, self.align != FULL_ALIGN),
        ];
        write_keys(f, &keys)
    }
}
