//! A list of problem strings or geometry strings, one a line.

use kernsmith_tune::learn::parse_problems;

use super::{Inputs, Row, bounded};
use crate::tuning::TuningError;

pub(super) fn read(name: &str, text: &str, inputs: &mut Inputs) -> Result<(), TuningError> {
    for (index, line) in text.lines().enumerate() {
        // A spreadsheet quotes a line that has commas, and pads it with empty cells.
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | ',' | ';' | '\u{feff}' | '\u{1a}');
        let entry = line.split('#').next().unwrap_or_default().trim_matches(is_padding);
        if entry.is_empty() {
            continue;
        }
        let problems = bounded(entry).and_then(parse_problems).map_err(|error| {
            let might_be_table = !entry.contains(':') && entry.contains([',', ';', '\t']);
            let hint = if might_be_table { "; a CSV needs a header with the columns m, n and k" } else { "" };
            TuningError::at_line(name, index + 1, format!("{error}{hint}"))
        })?;
        inputs.rows.extend(problems.into_iter().map(Row::from));
        inputs.check_room(name)?;
    }
    Ok(())
}
