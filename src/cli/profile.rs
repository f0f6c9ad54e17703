//! `kernsmith profile`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use kernsmith_engine::record::Log;
use kernsmith_workload::table::{self, Column, Filter, Form, Query, TableError};
use kernsmith_workload::{By, Options, Peaks, Profile};

use super::inputs::Dims;
use super::output::warn;
use super::{Error, Globals, Status};

#[derive(clap::Args)]
pub struct Args {
    /// A trace, a folder of ranks' traces, PyProf's lines, a model or a call log [default: standard input]
    file: Option<PathBuf>,
    /// Says where the time goes and what tuning could win back, in place of the table
    #[arg(long, conflicts_with_all = ["columns", "csv", "width", "by", "sort"])]
    summary: bool,
    /// The columns, with commas between them, or `all`
    #[arg(short, long, value_name = "COLUMNS", value_parser = parse_columns)]
    columns: Option<Columns>,
    /// Prints CSV
    #[arg(long, conflicts_with_all = ["width", "json"])]
    csv: bool,
    /// Prints columns of fixed widths that add up to this one; 0 puts one space between fields
    #[arg(short, long, value_name = "N", conflicts_with = "json")]
    width: Option<u16>,
    /// Sums the rows by op, kernel, layer, shape, family or rank
    #[arg(long, value_name = "KEY")]
    by: Option<By>,
    /// Sorts by a column: times and costs downwards, names and ids upwards
    #[arg(long, value_name = "COLUMN")]
    sort: Option<Column>,
    /// Keeps the first N lines; without --sort, the N with the most time
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The roofline's ceilings: a GPU such as H100, or TFLOP/s and GB/s such as 0.19,40 [default: the traced GPU's]
    #[arg(long, value_name = "DEVICE")]
    peaks: Option<Peaks>,
    #[command(flatten)]
    dims: Dims,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone)]
struct Columns(Vec<Column>);

fn parse_columns(text: &str) -> Result<Columns, String> {
    if text == "all" {
        return Ok(Columns(Column::all().collect()));
    }
    text.split(',')
        .map(|name| name.parse().map_err(|why| format!("{name:?}: {why}")))
        .collect::<Result<_, _>>()
        .map(Columns)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (repeat one to allow either value)")]
struct Filters {
    /// Ops whose name holds this text
    #[arg(long, value_name = "TEXT")]
    op: Vec<String>,
    /// Kernels or nodes whose name holds this text
    #[arg(long, value_name = "TEXT")]
    kernel: Vec<String>,
    /// Layers whose path holds this text
    #[arg(long, value_name = "TEXT")]
    layer: Vec<String>,
    /// The forward or the backward pass
    #[arg(long, value_parser = ["fprop", "bprop"])]
    dir: Vec<String>,
    /// A kind of row
    #[arg(long, value_parser = ["kernel", "memcpy", "memset", "op", "node"])]
    kind: Vec<String>,
    /// A family of ops
    #[arg(long, value_parser = kernsmith_workload::Family::NAMES.to_vec())]
    family: Vec<String>,
    /// A rank of a distributed job
    #[arg(long, value_name = "N")]
    rank: Vec<u32>,
    /// Rows that take at least this many microseconds
    #[arg(long, value_name = "US")]
    min_time: Option<f64>,
}

impl Filters {
    fn is_empty(&self) -> bool {
        let Self { op, kernel, layer, dir, kind, family, rank, min_time } = self;
        [op, kernel, layer, dir, kind, family].iter().all(|values| values.is_empty())
            && rank.is_empty()
            && min_time.is_none()
    }
}

impl From<Filters> for Filter {
    fn from(filters: Filters) -> Self {
        Self {
            matches: vec![
                (Column::Op, filters.op),
                (Column::LongName, filters.kernel),
                (Column::Layer, filters.layer),
                (Column::Dir, filters.dir),
                (Column::Kind, filters.kind),
                (Column::Family, filters.family),
                (Column::Rank, filters.rank.iter().map(u32::to_string).collect()),
            ],
            min_time_ns: filters.min_time.map(|us| (us * 1e3).round() as u64),
        }
    }
}

/// Reads a trace or a model, from standard input for `-`.
pub(super) fn read(path: &Path, dims: &Dims) -> Result<Profile, Error> {
    let options = Options { dims: dims.dim.clone() };
    if path != "-" {
        return kernsmith_workload::read(path, &options).map_err(Error::bad_input);
    }
    if io::stdin().is_terminal() {
        return Err(Error::bad_input("name a trace or a model, or pipe one in"));
    }
    let profile = kernsmith_workload::read_stream(io::stdin().lock(), &options);
    profile.map_err(|error| Error::bad_input(format!("standard input: {error}")))
}

/// A table for people on a terminal, and plain fields for a pipe.
pub(super) fn default_form() -> Form {
    const USUAL_WIDTH: usize = 120;
    if !io::stdout().is_terminal() {
        return Form::Plain;
    }
    let measured = comfy_table::Table::new().width().map(usize::from).filter(|&width| width > 0);
    Form::Fitted(measured.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).unwrap_or(USUAL_WIDTH))
}

impl From<TableError> for Error {
    fn from(error: TableError) -> Self {
        match error {
            TableError::Io(error) => error.into(),
            // PyProf's status for this.
            TableError::TooNarrow(_) => Self::failed(error),
            _ => Self::bad_input(error),
        }
    }
}

pub fn run(args: Args, globals: &Globals) -> Result<Status, Error> {
    if let Some(log) = args.file.as_deref().filter(|file| Log::is_at(file)) {
        let shapes_table = args.columns.is_some() || args.csv || args.width.is_some() || args.by.is_some();
        if shapes_table || args.sort.is_some() || args.peaks.is_some() || !args.filters.is_empty() {
            return Err(Error::bad_input(format!(
                "{} is a call log, which takes only --top and --json",
                log.display()
            )));
        }
        return super::call_log::profile(log, args.top, globals);
    }
    let mut profile = read(args.file.as_deref().unwrap_or(Path::new("-")), &args.dims)?;
    profile.peaks = args.peaks.or(profile.peaks);
    profile.warnings.iter().for_each(warn);

    let form = match (args.csv, args.width, &args.columns) {
        (true, ..) => Form::Csv,
        (_, Some(width @ 1..), _) => Form::Fixed(width.into()),
        (_, None, None) => default_form(),
        _ => Form::Plain,
    };
    let columns = args.columns.map(|columns| columns.0).unwrap_or_default();
    let mut query = Query { columns, by: args.by, sort: args.sort, top: args.top, filter: args.filters.into() };
    let mut out = BufWriter::new(io::stdout().lock());
    match (args.summary, globals.json) {
        (true, false) => table::write_summary(&profile, &query, &mut out)?,
        (false, false) => table::write_table(&profile, &query, form, &mut out)?,
        (summary_only, true) => {
            query.top = if summary_only { Some(0) } else { query.top };
            table::write_json(&profile, &query, &mut out)?;
        }
    }
    out.flush()?;
    Ok(Status::Done)
}
