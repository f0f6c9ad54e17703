//! `diff`, as a table and as JSON.

use std::io::{self, Write};

use super::TableError;
use super::json::{VERSION, write_document};
use super::layout::{Cell, Form, Grid, Heading, Unit};
use crate::text::{counted, duration, quantity};
use crate::{Change, Diff, Side, Totals};

/// Writes the changes, with times if both profiles have them and FLOPs if not. Any form but CSV ends with the totals.
pub fn write_diff(diff: &Diff, form: Form, out: &mut dyn Write) -> Result<(), TableError> {
    let timed = diff.before.time_ns.is_some() && diff.after.time_ns.is_some();
    let (unit, names) = match timed {
        true => (Unit::Nanoseconds, ["Before(ns)", "After(ns)", "Delta(ns)"]),
        false => (Unit::Amount(""), ["FLOPsBefore", "FLOPsAfter", "Delta"]),
    };
    let texts = ["Change", "Name", "Params"].map(|text| (text, Unit::Text));
    let columns = texts
        .into_iter()
        .chain([("CallsA", Unit::Number), ("CallsB", Unit::Number)])
        .chain(names.map(|text| (text, unit)));
    let headings: Vec<_> = columns.map(|(text, unit)| Heading { text, width: 0, unit }).collect();
    let cell = |line: usize, column: usize| {
        let change = &diff.rows[line];
        let amount = |side: Option<Side>| side.and_then(|side| if timed { side.time_ns } else { side.flops });
        let whole =
            |amount: Option<f64>| amount.map_or(Cell::Missing("-"), |amount| Cell::Number(amount.round() as i128));
        match column {
            0 => Cell::Text(verb(change).into()),
            1 => Cell::Text((*change.name).into()),
            2 => change.params.as_deref().map_or(Cell::Missing("-"), |params| Cell::Text(params.into())),
            3 => Cell::Real(change.before.map_or(0.0, |side| side.calls)),
            4 => Cell::Real(change.after.map_or(0.0, |side| side.calls)),
            5 => whole(amount(change.before)),
            6 => whole(amount(change.after)),
            _ => whole(if timed { change.delta_time_ns } else { change.delta_flops }),
        }
    };
    if form == Form::Csv || !diff.rows.is_empty() {
        Grid { headings: &headings, lines: diff.rows.len(), cell: &cell, keeps_spaces: false }.write(form, out)?;
    }
    if form != Form::Csv {
        write_totals(diff, out)?;
    }
    Ok(())
}

fn verb(change: &Change) -> &'static str {
    match (change.before, change.after, change.delta_time_ns) {
        (None, ..) => "new",
        (_, None, _) => "gone",
        (.., Some(delta)) if delta > 0.0 => "slower",
        (.., Some(delta)) if delta < 0.0 => "faster",
        _ => "changed",
    }
}

fn write_totals(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    if diff.rows.is_empty() {
        writeln!(out, "No differences.")?;
    }
    writeln!(out, "\nIn one step, with {} the same in both:", counted(diff.unchanged, "group"))?;
    let mut compare = |name: &str, figure: fn(&Totals) -> Option<u64>, shown: fn(f64) -> String| {
        let Some((before, after)) = figure(&diff.before).zip(figure(&diff.after)) else { return Ok(()) };
        let (before, after) = (before as f64 / diff.steps[0] as f64, after as f64 / diff.steps[1] as f64);
        let change = if before > 0.0 { format!(" ({:+.1}%)", 100.0 * (after / before - 1.0)) } else { String::new() };
        writeln!(out, "{name:<9}{} -> {}{change}", shown(before), shown(after))
    };
    compare("Time", |totals| totals.time_ns, duration)?;
    compare("Kernels", |totals| totals.kernels, |count| format!("{count:.0}"))?;
    compare("Nodes", |totals| totals.nodes, |count| format!("{count:.0}"))?;
    compare("FLOPs", |totals| totals.flops, |flops| quantity(flops, ""))?;
    compare("Bytes", |totals| totals.bytes, |bytes| quantity(bytes, "B"))
}

/// Writes the changes and both profiles' totals as one JSON object.
pub fn write_diff_json(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Document<'a> {
        version: u32,
        #[serde(flatten)]
        diff: &'a Diff,
    }
    write_document(&Document { version: VERSION, diff }, out)
}
