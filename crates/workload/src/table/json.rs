//! `profile --json`.

use std::io::{self, Write};

use serde::ser::{Serialize, Serializer};
use serde_json::ser::Formatter;

use super::column::Line;
use super::layout::Cell;
use super::{Column, Query, TableError};
use crate::{Dim, Format, Peaks, Profile, Summary, Totals, printable};

pub(super) const VERSION: u32 = 1;

#[derive(serde::Serialize)]
struct Document<'a> {
    version: u32,
    format: Format,
    device: Option<&'a str>,
    peaks: Option<&'a Peaks>,
    steps: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dims: Option<&'a [Dim]>,
    warnings: &'a [String],
    totals: &'a Totals,
    summary: &'a Summary,
    rows: Vec<Entry<'a>>,
}

struct Entry<'a> {
    line: &'a Line<'a>,
    columns: &'a [Column],
    whole: u64,
}

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(self.columns.iter().map(|column| (column.json_key(), column.cell(self.line, self.whole))))
    }
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Missing(_) => serializer.serialize_none(),
            Self::Number(number) => number.serialize(serializer),
            Self::Real(number) => number.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Numbers(numbers) => numbers.serialize(serializer),
            Self::Texts(texts) => texts.serialize(serializer),
        }
    }
}

/// Writes one JSON object with the totals, the summary, and the rows or groups that a query asks for.
pub fn write_json(profile: &Profile, query: &Query, out: &mut dyn Write) -> Result<(), TableError> {
    use Column::*;
    query.check()?;
    let narrowed = query.filter.apply(profile);
    let applies = |column: &Column| match column {
        Calls | Rows => query.by.is_some(),
        Node => profile.graph.is_some(),
        Kernel => profile.graph.is_none() || query.by.is_some(),
        Seq | AltSeq | Tid | Trace | Sub | Sil | Tc | Device | Stream | Grid | Block | FlopsRate | BytesRate
        | Above | Forward | Rank | Start | LongName => profile.graph.is_none(),
        _ => true,
    };
    let all: Vec<Column> = Column::all().filter(applies).filter(|&column| query.has_value(column)).collect();
    let columns = if query.columns.is_empty() { &all } else { &query.columns };
    let (lines, summary) = (query.lines(&narrowed), narrowed.profile.summary());
    let document = Document {
        version: VERSION,
        format: profile.format,
        device: profile.device.as_deref(),
        peaks: profile.peaks.as_ref(),
        steps: profile.steps,
        dims: profile.graph.as_ref().map(|graph| graph.dims.as_slice()),
        warnings: &profile.warnings,
        totals: &summary.totals,
        summary: &summary,
        rows: lines.iter().map(|line| Entry { line, columns, whole: narrowed.whole }).collect(),
    };
    Ok(write_document(&document, out)?)
}

pub(super) fn write_document(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    // The serializer writes a few bytes at a time, which is slow through a `dyn`.
    let mut out = io::BufWriter::new(out);
    document.serialize(&mut serde_json::Serializer::with_formatter(&mut out, TerminalSafe))?;
    writeln!(out)?;
    out.flush()
}

/// JSON must escape only the ASCII controls, but terminals act on others too.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.is_ascii() && !fragment.contains('\x7f') {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|character| match printable(character.encode_utf8(&mut [0; 4])) {
            std::borrow::Cow::Borrowed(safe) => out.write_all(safe.as_bytes()),
            std::borrow::Cow::Owned(_) => write!(out, "\\u{:04x}", u32::from(character)),
        })
    }
}
