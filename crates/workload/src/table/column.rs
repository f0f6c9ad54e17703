//! The columns: PyProf's twenty under its names, and ours.

use std::borrow::Cow;
use std::str::FromStr;

use super::layout::{Cell, Heading, Unit};
use crate::tensor::joined;
use crate::{By, Direction, Group, TensorCores};

struct Spec {
    column: Column,
    /// As `-c` takes it.
    name: &'static str,
    json_key: &'static str,
    heading: Heading,
}

/// Makes the enum and its specs from one list, so that they are in one order.
macro_rules! columns {
    ($($column:ident, $name:literal, $key:literal, $text:literal, $width:literal, $unit:expr;)+) => {
        /// A column of the profile's table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "the manual's table of columns describes them")]
        pub enum Column { $($column),+ }

        static SPECS: &[Spec] = &[$(Spec {
            column: Column::$column,
            name: $name,
            json_key: $key,
            heading: Heading { text: $text, width: $width, unit: $unit },
        }),+];
    };
}

// The variant, the name, the key in JSON, the heading, the width for `-w` (0 takes a share of what is left), the unit.
columns! {
    Idx,       "idx",      "idx",         "Idx",       7,  Unit::Number;
    Seq,       "seq",      "seq",         "SeqId",     7,  Unit::Text;
    AltSeq,    "altseq",   "alt_seq",     "AltSeqId",  7,  Unit::Text;
    Tid,       "tid",      "tid",         "TId",       12, Unit::Number;
    Layer,     "layer",    "layer",       "Layer",     10, Unit::Path;
    Trace,     "trace",    "trace",       "Trace",     25, Unit::Frames;
    Dir,       "dir",      "direction",   "Direction", 5,  Unit::Text;
    Sub,       "sub",      "sub",         "Sub",       3,  Unit::Number;
    Mod,       "mod",      "module",      "Module",    15, Unit::Text;
    Op,        "op",       "op",          "Op",        15, Unit::Text;
    Kernel,    "kernel",   "kernel",      "Kernel",    0,  Unit::Text;
    Params,    "params",   "params",      "Params",    0,  Unit::Text;
    Sil,       "sil",      "time_ns",     "Sil(ns)",   10, Unit::Nanoseconds;
    Tc,        "tc",       "tc",          "TC",        2,  Unit::Text;
    Device,    "device",   "device",      "Device",    3,  Unit::Number;
    Stream,    "stream",   "stream",      "Stream",    3,  Unit::Number;
    Grid,      "grid",     "grid",        "Grid",      12, Unit::Text;
    Block,     "block",    "block",       "Block",     12, Unit::Text;
    Flops,     "flops",    "flops",       "FLOPs",     12, Unit::Amount("");
    Bytes,     "bytes",    "bytes",       "Bytes",     12, Unit::Amount("B");
    FlopsRate, "flops_s",  "flops_per_s", "FLOP/s",    16, Unit::Amount("");
    BytesRate, "bytes_s",  "bytes_per_s", "Bytes/s",   14, Unit::Amount("B");
    Bound,     "bound",    "bound",       "Bound",     7,  Unit::Text;
    Floor,     "floor",    "floor_ns",    "Floor(ns)", 10, Unit::Nanoseconds;
    Above,     "above",    "above_ns",    "Above(ns)", 10, Unit::Nanoseconds;
    Share,     "share",    "share",       "Share",     6,  Unit::Share;
    Calls,     "calls",    "calls",       "Calls",     7,  Unit::Number;
    Rows,      "rows",     "rows",        "Rows",      7,  Unit::Number;
    Kind,      "kind",     "kind",        "Kind",      6,  Unit::Text;
    Family,    "family",   "family",      "Family",    10, Unit::Text;
    Forward,   "forward",  "forward_op",  "Forward",   15, Unit::Text;
    Problem,   "problem",  "problem",     "Problem",   0,  Unit::Text;
    Rank,      "rank",     "rank",        "Rank",      4,  Unit::Number;
    Start,     "start",    "start_ns",    "Start(ns)", 19, Unit::Number;
    Node,      "node",     "node",        "Node",      0,  Unit::Text;
    LongName,  "longname", "long_name",   "LongName",  0,  Unit::Text;
}

impl Column {
    /// Every column, PyProf's first and in its order.
    pub fn all() -> impl Iterator<Item = Self> {
        SPECS.iter().map(|spec| spec.column)
    }

    /// Its name for `-c` and `--sort`.
    pub fn name(self) -> &'static str {
        SPECS[self as usize].name
    }

    /// Its heading.
    pub fn header(self) -> &'static str {
        self.heading().text
    }

    pub(super) fn json_key(self) -> &'static str {
        SPECS[self as usize].json_key
    }

    pub(super) fn heading(self) -> Heading {
        SPECS[self as usize].heading
    }

    /// The columns that name the groups.
    pub(super) fn keys(by: By) -> &'static [Self] {
        match by {
            By::Op => &[Self::Op],
            By::Kernel => &[Self::Kernel],
            By::Layer => &[Self::Layer],
            By::Shape => &[Self::Op, Self::Params],
            By::Family => &[Self::Family],
            By::Rank => &[Self::Rank],
        }
    }

    /// Whether it is a sum over a group's rows, or follows from sums.
    pub(super) fn is_sum(self) -> bool {
        use Column::*;
        matches!(self, Sil | Flops | Bytes | FlopsRate | BytesRate | Bound | Floor | Above | Share | Calls | Rows)
    }

    /// `whole` is what shares are shares of.
    pub(super) fn cell<'a>(self, line: &Line<'a>, whole: u64) -> Cell<'a> {
        let (group, row) = (&line.group, line.group.first);
        let number = |number: Option<i128>| number.map_or(Cell::Missing("-"), Cell::Number);
        let rounded = |value: Option<f64>| number(value.map(|value| value.round() as i128));
        let text = |text: Option<&'a str>| text.map_or(Cell::Missing("-"), |text| Cell::Text(Cow::Borrowed(text)));
        let triple = |sizes: Option<[u32; 3]>| {
            sizes.map_or(Cell::Missing("-"), |sizes| Cell::Numbers(sizes.map(i64::from).into()))
        };
        // PyProf prints an unknown cost as 0, beside the Params `na=na,`.
        let cost = |amount: Option<u64>| amount.map_or(Cell::Missing("0"), |amount| Cell::Number(amount.into()));
        match self {
            Self::Idx => Cell::Number(line.position as i128 + 1),
            Self::Seq => Cell::Numbers(row.seq.to_vec()),
            Self::AltSeq => Cell::Numbers(row.alt_seq.to_vec()),
            Self::Tid => number(row.thread.map(Into::into)),
            Self::Layer => Cell::Texts(&row.layer),
            Self::Trace => Cell::Texts(&row.stack),
            Self::Dir => text(Some(if row.direction == Direction::Forward { "fprop" } else { "bprop" })),
            Self::Sub => Cell::Number(row.sub.into()),
            Self::Mod => text(Some(&row.module)),
            Self::Op => text(Some(if line.is_group { row.op_or_name() } else { &row.op })),
            Self::Kernel | Self::Node => text(Some(&row.name)),
            Self::Params => row.params().map_or(Cell::Missing("na=na,"), |params| text(Some(params))),
            Self::Sil => number(group.time_ns.map(Into::into)),
            Self::Tc => match row.tensor_cores {
                TensorCores::Used => text(Some("1")),
                TensorCores::Unused => text(Some("0")),
                TensorCores::NotApplicable => text(Some("-")),
                TensorCores::Unknown => Cell::Missing("na"),
            },
            Self::Device => number(row.device.map(Into::into)),
            Self::Stream => number(row.stream.map(Into::into)),
            Self::Grid => triple(row.grid),
            Self::Block => triple(row.block),
            Self::Flops => cost(group.cost.flops),
            Self::Bytes => cost(group.cost.bytes),
            Self::FlopsRate => rounded(group.flops_per_second()),
            Self::BytesRate => rounded(group.bytes_per_second()),
            Self::Bound => text(group.bound().map(Into::into)),
            Self::Floor => rounded(group.floor_ns),
            Self::Above => rounded(group.above_ns),
            Self::Share => Cell::Real(group.share_of(whole)),
            Self::Calls => Cell::Number(group.calls.into()),
            Self::Rows => Cell::Number(group.rows.into()),
            Self::Kind => text(Some(row.kind.into())),
            Self::Family => text(Some(row.family.name())),
            Self::Forward => text(row.forward_op.as_deref()),
            Self::Problem if row.problems().is_empty() => Cell::Missing("-"),
            Self::Problem => Cell::Text(crate::tensor::joined(row.problems(), ";").into()),
            Self::Rank => number(row.rank.map(Into::into)),
            Self::Start => number(row.start_ns.map(Into::into)),
            Self::LongName => text(Some(&row.long_name)),
        }
    }
}

impl FromStr for Column {
    type Err = String;

    /// Takes a column's name, its heading or its key in JSON.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wanted = if text.trim().eq_ignore_ascii_case("time") { "sil" } else { text.trim() };
        let spec = SPECS.iter().find(|spec| {
            [spec.name, spec.heading.text, spec.json_key].iter().any(|name| name.eq_ignore_ascii_case(wanted))
        });
        spec.map(|spec| spec.column)
            .ok_or_else(|| format!("expected one of {}", joined(Self::all().map(Self::name), ", ")))
    }
}

/// A line of the table: one row, or a group of them.
pub(super) struct Line<'a> {
    pub group: Group<'a>,
    /// A row's position in the whole profile, or a group's in the table.
    pub position: usize,
    pub is_group: bool,
}
