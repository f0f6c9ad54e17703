//! A CSV of problems, or a call log, as people and spreadsheets save them.

use csv::{ReaderBuilder, StringRecord, Trim};
use indexmap::IndexMap;
use kernsmith_core::problem::{Fields, parse_count};
use kernsmith_core::{Problem, ProblemError};

use super::{Inputs, Row, Untuned, bounded};
use crate::tuning::TuningError;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The header is on one of this many lines, after any titles, comments and blank lines.
const MAX_PREAMBLE_LINES: usize = 100;

/// A row that starts with one of these is no comment.
const SPREADSHEET_ERRORS: [&str; 8] = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#ERROR!"];

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Column {
    /// A key of a problem.
    Field,
    /// A key that only a convolution has. Other rows ignore it.
    ConvField,
    /// A whole problem string.
    Problem,
    Op,
    Class,
    Calls,
    Device,
    Threads,
    Library,
    /// Why a logged call cannot be tuned.
    Unsupported,
    /// A logged call's time in all, and that over the program's.
    Time,
    Share,
    Ignored,
}

impl Column {
    fn named(name: &str) -> Self {
        match name.to_lowercase().as_str() {
            "problem" => Self::Problem,
            "op" => Self::Op,
            "class" => Self::Class,
            "calls" => Self::Calls,
            "device" => Self::Device,
            "threads" => Self::Threads,
            "library" => Self::Library,
            "unsupported" => Self::Unsupported,
            name if Problem::is_convolution_field(name) => Self::ConvField,
            name if Problem::is_field(name) => Self::Field,
            _ => Self::Ignored,
        }
    }
}

/// The line that names the columns.
pub(super) struct Header {
    /// How many lines come before it.
    preamble: usize,
    delimiter: u8,
    columns: Vec<(String, Column)>,
}

impl Header {
    /// The first line in which some delimiter parts two known names, or that names a `problem` column. A convolution's
    /// names could be a title's words, so it takes four of them.
    pub(super) fn find(text: &str) -> Option<Self> {
        Self::among(text.lines().enumerate().take(MAX_PREAMBLE_LINES))
    }

    /// The error for a file whose header comes too late to be found.
    pub(super) fn past_the_limit(name: &str, text: &str) -> Option<TuningError> {
        let header = Self::among(text.lines().enumerate().skip(MAX_PREAMBLE_LINES))?;
        let what = format!("the header is past the limit of {MAX_PREAMBLE_LINES} lines; remove what comes before it");
        Some(TuningError::at_line(name, header.preamble + 1, what))
    }

    fn among<'a>(mut lines: impl Iterator<Item = (usize, &'a str)>) -> Option<Self> {
        lines.find_map(|(preamble, line)| {
            let known = |delimiter: u8| {
                let columns = line.split(char::from(delimiter)).map(|name| Column::named(clean(name.trim())));
                columns.filter(|column| *column != Column::Ignored).collect::<Vec<_>>()
            };
            let delimiter = DELIMITERS.into_iter().rev().max_by_key(|&delimiter| known(delimiter).len())?;
            let known = known(delimiter);
            let is_header = known.contains(&Column::Problem)
                || known.len() > 3
                || known.iter().filter(|column| **column != Column::ConvField).count() > 1;
            if line.trim_start().starts_with("# ") || !is_header {
                return None;
            }
            // A lone column of problems needs no quotes around their commas.
            let delimiter = if line.as_bytes().contains(&delimiter) { delimiter } else { b'|' };
            let cells = records(line, delimiter).next()?.ok()?;
            // In other tables than a log, columns of these names could mean anything.
            let is_log = cells.iter().any(|name| Column::named(clean(name)) == Column::Unsupported);
            let column = |name: &str| match name {
                "time_us" if is_log => Column::Time,
                "share" if is_log => Column::Share,
                _ => Column::named(name),
            };
            let columns = cells.iter().map(clean).map(|name| (name.to_owned(), column(name))).collect();
            Some(Self { preamble, delimiter, columns })
        })
    }

    fn has(&self, wanted: Column) -> bool {
        self.columns.iter().any(|(_, column)| *column == wanted)
    }

    /// Whether a record is this header again, as where files were joined.
    fn is_repeated_in(&self, record: &StringRecord) -> bool {
        record.iter().map(clean).eq(self.columns.iter().map(|(name, _)| name.as_str()))
    }

    fn repeated_name(&self) -> Option<&str> {
        let is_known = |column: Column| !matches!(column, Column::Ignored | Column::ConvField);
        let known: Vec<_> = self.columns.iter().filter(|(_, column)| is_known(*column)).collect();
        let is_repeat =
            |index: usize| known[..index].iter().any(|(name, _)| name.eq_ignore_ascii_case(&known[index].0));
        (0..known.len()).find(|&index| is_repeat(index)).map(|index| known[index].0.as_str())
    }
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    builder.from_reader(text.as_bytes()).into_records()
}

/// A cell without what joining files or typing a space before a quote leaves around it.
fn clean(cell: &str) -> &str {
    let cell = cell.trim_matches(['\u{feff}', '\u{200b}', '\u{1a}']);
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim()
}

/// Whether a cell labels a spreadsheet's row of sums, which would pass for a problem.
fn is_total(cell: &str) -> bool {
    ["total", "totals", "grand total"].iter().any(|label| cell.trim_end_matches(':').eq_ignore_ascii_case(label))
}

/// Whether a cell has no content, or is what Markdown puts under a header or around a block.
fn is_filler(cell: &str) -> bool {
    let is_rule = cell.contains("--") && cell.trim_matches(['-', ':']).is_empty();
    clean(cell).is_empty() || is_rule || cell.starts_with("```")
}

pub(super) fn read(name: &str, text: &str, header: &Header, inputs: &mut Inputs) -> Result<(), TuningError> {
    let header_line = header.preamble + 1;
    if let Some(repeated) = header.repeated_name() {
        return Err(TuningError::at_line(name, header_line, format!("two columns are named `{repeated}`")));
    }
    let (rows, warnings) = (inputs.rows.len(), inputs.warnings.len());

    let body = text.splitn(header_line + 1, '\n').nth(header_line).unwrap_or_default();
    let mut untuned = IndexMap::new();
    let mut records = records(body, header.delimiter).peekable();
    while let Some(record) = records.next() {
        let record = record.map_err(|error| TuningError::at(name, error))?;
        // The reader counts the blank lines before a record as part of it.
        let (line, byte) = record.position().map_or((1, 0), |position| (position.line(), position.byte()));
        let blanks = body.bytes().skip(byte as usize).take_while(|&byte| byte == b'\n').count();
        let line = header_line + line as usize + blanks;

        // The reader lets an open quote take in the rest of the file, with all its rows.
        let takes_the_rest = records.peek().is_none() && record.iter().any(|cell| cell.contains('\n'));
        if takes_the_rest && body.bytes().skip(byte as usize).filter(|&byte| byte == b'"').count() % 2 == 1 {
            return Err(TuningError::at_line(name, line, "a quote is never closed"));
        }

        let is_blank = record.iter().all(is_filler);
        let is_comment = record[0].starts_with('#')
            && !SPREADSHEET_ERRORS.contains(&&record[0])
            && (record.len() != header.columns.len() || header.columns[0].1 != Column::Class);
        if is_blank || is_comment || header.is_repeated_in(&record) {
            continue;
        }
        if record.iter().any(is_total) {
            inputs.warnings.push(format!("{name}: ignored the totals on line {line}"));
            continue;
        }
        if record.iter().skip(header.columns.len()).any(|cell| !cell.is_empty()) {
            let (expected, found) = (header.columns.len(), record.len());
            let what =
                format!("expected {expected} cells, found {found}; put quotes around a value that holds a comma");
            return Err(TuningError::at_line(name, line, what));
        }
        match read_row(header, &record).map_err(|error| TuningError::at_line(name, line, error))? {
            Entry::Row(row) => inputs.rows.push(*row),
            Entry::Untuned { what, calls, share } => {
                let all = untuned.entry(what.clone()).or_insert(Untuned { what, calls: 0.0, share: None });
                (all.calls, all.share) = (all.calls + calls, all.share.into_iter().chain(share).reduce(|a, b| a + b));
            }
        }
        inputs.check_room(name)?;
    }
    inputs.untuned.extend(untuned.into_values());
    let ignored = what_is_ignored(name, text, header, &inputs.rows[rows..]);
    inputs.warnings.splice(warnings..warnings, ignored);
    Ok(())
}

fn what_is_ignored(name: &str, text: &str, header: &Header, rows: &[Row]) -> Vec<String> {
    let mut warnings = Vec::new();
    let has_content = |line: &str| !line.trim_start().starts_with('#') && line.contains(char::is_alphanumeric);
    if text.lines().take(header.preamble).any(has_content) {
        warnings.push(format!("{name}: ignored what comes before the header on line {}", header.preamble + 1));
    }
    let has_fields =
        !header.has(Column::Problem) || header.columns.iter().any(|(name, _)| name.eq_ignore_ascii_case("n"));
    let is_ignored = |column: Column| match column {
        Column::Field => !has_fields,
        Column::ConvField => !has_fields || !rows.iter().any(|row| matches!(row.problem, Problem::Conv(_))),
        column => column == Column::Ignored,
    };
    let ignored = header.columns.iter().filter(|(name, column)| is_ignored(*column) && !name.is_empty());
    let ignored: Vec<_> = ignored.map(|(name, _)| format!("`{name}`")).collect();
    if !ignored.is_empty() {
        warnings.push(format!("{name}: ignored columns: {}", ignored.join(", ")));
    }
    warnings
}

enum Entry {
    Row(Box<Row>),
    Untuned { what: String, calls: f64, share: Option<f64> },
}

fn read_row(header: &Header, record: &StringRecord) -> Result<Entry, ProblemError> {
    let filled = header.columns.iter().zip(record.iter().map(clean)).filter(|(_, cell)| !cell.is_empty());
    let filled: Vec<_> = filled.collect();
    let cells = || filled.iter().copied();
    let cell = |wanted| cells().find(|((_, column), _)| *column == wanted).map(|(_, cell)| cell);
    let count = |column, name| {
        cell(column)
            .map(|text| parse_count(text).map_err(|expected| ProblemError::new(name, text, expected)))
            .transpose()
    };
    let calls = count(Column::Calls, "calls")?.unwrap_or(1) as f64;
    let amount = |column, name| {
        let parse = |text: &str| text.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
        cell(column)
            .map(|text| parse(text).ok_or_else(|| ProblemError::new(name, text, "a number, 0 or more")))
            .transpose()
    };

    if let Some(why) = cell(Column::Unsupported) {
        let op = cell(Column::Op).or(cell(Column::Problem).and_then(|text| text.split(':').next()));
        let what = op.map_or_else(|| why.to_owned(), |op| format!("{op} ({why})"));
        return Ok(Entry::Untuned { what, calls, share: amount(Column::Share, "share")? });
    }
    let problem = match cell(Column::Problem) {
        Some(text) => bounded(text)?.parse()?,
        None => {
            let has_m = cells().any(|((name, _), _)| name.eq_ignore_ascii_case("m"));
            let own = cells().filter(|((_, column), _)| *column == Column::ConvField).count();
            let op = cell(Column::Op).unwrap_or(if own >= 2 && !has_m { "conv" } else { "gemm" });
            let is_taken =
                |column| column == Column::Field || column == Column::ConvField && op.eq_ignore_ascii_case("conv");
            let mut fields = Fields::default();
            let mut named = cells().filter(|((_, column), _)| is_taken(*column));
            named.try_for_each(|((name, _), cell)| fields.insert(name, bounded(cell)?))?;
            Problem::from_fields(op, fields)?
        }
    };
    let device = |text: &str| text.parse().map_err(|_| ProblemError::new("device", text, "cpu, cuda:N or opencl:N"));
    Ok(Entry::Row(Box::new(Row {
        problem,
        class: cell(Column::Class).map(str::to_owned),
        calls,
        device: cell(Column::Device).map(device).transpose()?,
        threads: count(Column::Threads, "threads")?.filter(|&threads| threads > 0),
        library: cell(Column::Library).map(str::to_owned),
        time_us: amount(Column::Time, "time_us")?,
    })))
}
