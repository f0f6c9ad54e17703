//! Profiles as text: PyProf's three forms, a table that fits a terminal, JSON, the summary and differences.
//!
//! Every name from a file passes through [`printable`](crate::printable) on its way out.

mod column;
mod diff;
mod json;
mod layout;
mod query;
mod summary;

use std::io::{self, Write};

pub use column::Column;
pub use diff::{write_diff, write_diff_json};
pub use json::write_json;
pub use layout::Form;
pub use query::{Filter, Query};
pub use summary::write_summary;

use crate::Profile;

/// Why a table was not written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TableError {
    /// The output failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The columns do not fit the width asked for.
    #[error("these columns need a width of at least {0}")]
    TooNarrow(usize),
    /// A column differs among the rows that were summed.
    #[error("the column `{0}` has no one value for a group of rows; leave it out, or leave out --by")]
    NotSummable(&'static str),
}

/// Writes the rows, or their groups, that a query asks for.
pub fn write_table(profile: &Profile, query: &Query, form: Form, out: &mut dyn Write) -> Result<(), TableError> {
    let columns = query.columns(profile)?;
    let narrowed = query.filter.apply(profile);
    let lines = query.lines(&narrowed);
    let cells = |line: usize, column: usize| columns[column].cell(&lines[line], narrowed.whole);
    let headings: Vec<_> = columns.iter().map(|column| column.heading()).collect();
    // PyProf's own input comes out as PyProf printed it, spaces and all.
    let keeps_spaces = profile.format == crate::Format::PyProf;
    layout::Grid { headings: &headings, lines: lines.len(), cell: &cells, keeps_spaces }.write(form, out)
}
