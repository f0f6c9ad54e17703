//! A trace's rows as a table of bounded size.
//!
//! The table is stored by column, with each distinct text once. If it is still too large, rows are summed, ever more
//! coarsely, until it fits. No row is dropped, so every total stays exact.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use indexmap::IndexSet;
use kernsmith_workload::{Direction, Group, Peaks, Profile, Row, TensorCores, Text};
use serde::Serialize;

const MAX_ROWS: usize = 20_000;
const MAX_BYTES: usize = 6_000_000;

/// What rows must share to be summed. Each grain tells fewer columns apart than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Grain {
    Launch,
    Site,
    Module,
    Kernel,
    Family,
}

impl Grain {
    const ALL: [Self; 5] = [Self::Launch, Self::Site, Self::Module, Self::Kernel, Self::Family];

    /// A keyed 64-bit hash stands for what the rows share, which spares a key type for each grain.
    fn key(self, row: &Row, state: &RandomState) -> u64 {
        let hasher = &mut state.build_hasher();
        (row.family, row.direction, row.cost.flops.is_some()).hash(hasher);
        if self <= Self::Kernel {
            (&row.name, &row.op, &row.module, row.kind, row.rank).hash(hasher);
        }
        if self <= Self::Module {
            (&row.layer, &row.forward_op).hash(hasher);
        }
        if self <= Self::Site {
            (&row.long_name, &row.stack, row.params(), row.problems(), row.grid, row.block, row.sub).hash(hasher);
            (row.device, row.stream, row.thread).hash(hasher);
        }
        if self == Self::Launch {
            std::ptr::hash(row, hasher);
        }
        hasher.finish()
    }

    fn shared(self) -> Option<&'static str> {
        match self {
            Self::Launch => None,
            Self::Site => Some("kernel, shapes and place in the program"),
            Self::Module => Some("kernel and module"),
            Self::Kernel => Some("kernel and op"),
            Self::Family => Some("family of ops"),
        }
    }
}

enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(Option<i64>),
}

fn text<'a>(text: impl Into<Cow<'a, str>>) -> Cell<'a> {
    Cell::Text(text.into())
}

fn list<'a>(items: &[impl ToString], separator: &str) -> Cell<'a> {
    text(items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator))
}

fn whole<'a>(value: Option<impl TryInto<i64>>) -> Cell<'a> {
    Cell::Number(value.and_then(|value| value.try_into().ok()))
}

fn rounded<'a>(value: Option<f64>) -> Cell<'a> {
    Cell::Number(value.map(|value| value.round() as i64))
}

/// A column's name, header and unit, the coarsest grain at which it has one value for a row, and that value.
type Spec = (&'static str, &'static str, &'static str, Grain, for<'a> fn(&Group<'a>) -> Cell<'a>);

#[rustfmt::skip]
const SPECS: &[Spec] = &[
    ("kernel",   "Kernel",       "text",             Grain::Kernel, |it| text(&*it.first.name)),
    ("time",     "Time",         "ns",               Grain::Family, |it| whole(it.time_ns)),
    ("launches", "Launches",     "count",            Grain::Family, |it| whole(Some(it.rows))),
    ("floor",    "Floor",        "ns",               Grain::Family, |it| rounded(it.floor_ns)),
    ("above",    "Above floor",  "ns",               Grain::Family, |it| rounded(it.above_ns)),
    ("bound",    "Bound",        "text",             Grain::Family, |it| text(it.bound().map_or("", Into::into))),
    ("op",       "Op",           "text",             Grain::Kernel, |it| text(&*it.first.op)),
    ("params",   "Params",       "text",             Grain::Site,   |it| text(it.first.params().unwrap_or_default())),
    ("flops",    "FLOPs",        "flops",            Grain::Family, |it| whole(it.cost.flops)),
    ("bytes",    "Bytes",        "bytes",            Grain::Family, |it| whole(it.cost.bytes)),
    ("flops_s",  "FLOP/s",       "flops_per_second", Grain::Family, |it| rounded(it.flops_per_second())),
    ("bytes_s",  "Bytes/s",      "bytes_per_second", Grain::Family, |it| rounded(it.bytes_per_second())),
    ("tc",       "Tensor cores", "text",             Grain::Site,   |it| text(tensor_cores(it.first.tensor_cores))),
    ("problem",  "Problem",      "text",             Grain::Site,   |it| list(it.first.problems(), ";")),
    ("family",   "Family",       "text",             Grain::Family, |it| text(it.first.family.name())),
    ("dir",      "Direction",    "text",             Grain::Family, |it| text(direction(it.first.direction))),
    ("forward",  "Forward op",   "text",             Grain::Module, |it| list(it.first.forward_op.as_slice(), "")),
    ("layer",    "Layer",        "text",             Grain::Module, |it| list(&it.first.layer, " › ")),
    ("trace",    "Source lines", "text",             Grain::Site,   |it| list(&it.first.stack, ", ")),
    ("mod",      "Namespace",    "text",             Grain::Kernel, |it| text(&*it.first.module)),
    ("kind",     "Kind",         "text",             Grain::Kernel, |it| text(<&str>::from(it.first.kind))),
    ("grid",     "Grid",         "text",             Grain::Site,   |it| extent(it.first.grid)),
    ("block",    "Block",        "text",             Grain::Site,   |it| extent(it.first.block)),
    ("idx",      "Idx",          "id",               Grain::Launch, |it| whole(Some(it.index + 1))),
    ("sub",      "Sub",          "id",               Grain::Site,   |it| whole(Some(it.first.sub))),
    ("seq",      "Seq",          "text",             Grain::Launch, |it| list(&it.first.seq, ",")),
    ("altseq",   "Alt seq",      "text",             Grain::Launch, |it| list(&it.first.alt_seq, ",")),
    ("tid",      "Thread",       "text",             Grain::Site,   |it| list(it.first.thread.as_slice(), "")),
    ("rank",     "Rank",         "id",               Grain::Kernel, |it| whole(it.first.rank)),
    ("device",   "Device",       "id",               Grain::Site,   |it| whole(it.first.device)),
    ("stream",   "Stream",       "id",               Grain::Site,   |it| whole(it.first.stream)),
    // Text, since nanoseconds since 1970 have more digits than JavaScript's numbers.
    ("start",    "Start (ns)",   "text",             Grain::Launch, |it| list(it.first.start_ns.as_slice(), "")),
    ("longname", "Full name",    "text",             Grain::Site,   |it| text(&*it.first.long_name)),
];

fn extent<'a>(sizes: Option<[u32; 3]>) -> Cell<'a> {
    list(sizes.as_slice().as_flattened(), "×")
}

fn direction(direction: Direction) -> &'static str {
    if direction == Direction::Forward { "forward" } else { "backward" }
}

fn tensor_cores(used: TensorCores) -> &'static str {
    match used {
        TensorCores::Used => "yes",
        TensorCores::Unused => "no",
        TensorCores::NotApplicable | TensorCores::Unknown => "",
    }
}

#[derive(Debug, Serialize)]
struct Column {
    name: &'static str,
    header: &'static str,
    unit: &'static str,
    values: Vec<Option<i64>>,
}

#[derive(Debug, Serialize)]
pub struct KernelTable {
    columns: Vec<Column>,
    texts: Vec<String>,
    path: Vec<usize>,
    paths: Vec<Vec<usize>>,
    folding: Option<String>,
    peaks: Option<Peaks>,
    has_shapes: bool,
    has_modules: bool,
}

impl KernelTable {
    pub fn of(profile: &Profile) -> Self {
        let fitting = |grain: Grain| {
            let state = RandomState::new();
            let groups = profile.grouped(|row| Some(grain.key(row, &state)));
            let table = (groups.len() <= MAX_ROWS).then(|| Self::at(grain, &groups, profile))?;
            let json = serde_json::to_vec(&table).ok()?;
            // Templates fill kernels' names with `<`, each of which takes six bytes in the page.
            let bytes = json.len() + 5 * json.iter().filter(|&&byte| byte == b'<').count();
            (bytes <= MAX_BYTES).then_some(table)
        };
        Grain::ALL.into_iter().find_map(fitting).expect("there are few families")
    }

    fn at(grain: Grain, groups: &[Group<'_>], profile: &Profile) -> Self {
        let mut texts = IndexSet::new();
        let column = |&(name, header, unit, _, cell): &Spec| {
            let value = |group| match cell(group) {
                Cell::Number(number) => number,
                Cell::Text(text) => (!text.is_empty()).then(|| texts.insert_full(text).0 as i64),
            };
            Column { name, header, unit, values: groups.iter().map(value).collect() }
        };
        let applies = |spec: &&Spec| grain <= spec.3 && (grain, spec.0) != (Grain::Launch, "launches");
        let columns = SPECS.iter().filter(applies).map(column).collect();

        let mut paths = IndexSet::<&[Text]>::new();
        let path = groups
            .iter()
            .map(|group| paths.insert_full(if grain <= Grain::Module { &group.first.layer } else { &[] }).0);
        let path = path.collect();
        let paths = paths
            .into_iter()
            .map(|modules| modules.iter().map(|module| texts.insert_full(Cow::Borrowed(module)).0).collect());
        let folding = |shared| {
            let launches = profile.rows.len();
            format!("The trace has {launches} launches, so those of the same {shared} are summed into one row.")
        };
        Self {
            columns,
            path,
            paths: paths.collect(),
            texts: texts.into_iter().map(Cow::into_owned).collect(),
            folding: grain.shared().map(folding),
            peaks: profile.peaks.clone(),
            has_shapes: profile.has_shapes,
            has_modules: profile.has_modules && grain <= Grain::Module,
        }
    }
}
