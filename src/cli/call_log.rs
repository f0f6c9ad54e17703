//! `kernsmith profile` of a call log.

use std::fs;
use std::path::Path;

use kernsmith_engine::record::{Breakdown, Line, Log, rows_that_matter};

use super::output::{self, counted, print_line, time};
use super::{Error, Globals, Status};

/// Prints the longest calls, `top` of them if that is given, and the share of the program that tuning can reach.
pub fn profile(path: &Path, top: Option<usize>, globals: &Globals) -> Result<Status, Error> {
    let log = fs::read(path).and_then(|bytes| Log::from_csv(&bytes));
    let mut breakdown = Breakdown::of(&log.map_err(|error| Error::bad_input(format!("{}: {error}", path.display())))?);
    if globals.json {
        breakdown.calls.truncate(top.unwrap_or(usize::MAX));
        output::print_json(&breakdown)?;
        return Ok(Status::Done);
    }
    let times: Vec<_> = breakdown.calls.iter().map(|line| line.time_us.unwrap_or(0.0)).collect();
    let shown = top.unwrap_or_else(|| rows_that_matter(&times)).min(times.len());
    let cells = |line: &Line| {
        let [time, share] =
            [line.time_us.map(time), line.share.map(percent)].map(|cell| cell.unwrap_or("-".to_owned()));
        let note = line.unsupported.as_ref().map(|why| format!("unsupported ({why})")).unwrap_or_default();
        vec![line.problem.clone(), line.calls.to_string(), time, share, note]
    };
    output::print_table(&["problem", ">calls", ">time", ">share", ""], breakdown.calls[..shown].iter().map(cells))?;
    if shown < times.len() {
        print_line(format!("... and {}, which --top shows", counted(times.len() - shown, "more row")))?;
    }
    print_line(match (breakdown.program_us, breakdown.reachable_share, breakdown.unsupported_share) {
        (Some(program_us), Some(reachable), Some(unsupported)) => format!(
            "\nThe program took {}: {} in calls that can be tuned, {} in calls that cannot, and {} elsewhere.",
            time(program_us),
            percent(reachable),
            percent(unsupported),
            percent((1.0 - reachable - unsupported).max(0.0))
        ),
        _ => "\nThe log has no times. `record` takes them on the CPU; for a GPU, profile a trace.".to_owned(),
    })?;
    Ok(Status::Done)
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
