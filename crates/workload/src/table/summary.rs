//! `profile --summary`.

use std::io::{self, Write};

use super::layout::{Cell, Form, Grid, Heading, Unit};
use super::{Query, TableError};
use crate::tensor::joined;
use crate::text::{counted, duration, percent, quantity};
use crate::{Advice, By, Profile, Rank, RowKind, Summary, printable};

const DEFAULT_CANDIDATES: usize = 5;
const UNTUNED_SHOWN: usize = 6;
const RANKS_SHOWN: usize = 8;

/// Writes where the time goes and what tuning could win back, for the rows that pass a query's filter.
pub fn write_summary(profile: &Profile, query: &Query, out: &mut dyn Write) -> Result<(), TableError> {
    let profile = &*query.filter.apply(profile).profile;
    let summary = profile.summary();
    write_facts(profile, &summary, out)?;
    write_ranks(&summary, out)?;
    write_candidates(profile, &summary, query.top.unwrap_or(DEFAULT_CANDIDATES), out)?;

    writeln!(out)?;
    let untuned = summary.tuning.untuned.iter().filter(|untuned| untuned.share >= 0.0005).take(UNTUNED_SHOWN);
    let untuned = joined(untuned.map(|untuned| format!("{} {}", untuned.what, percent(untuned.share))), "; ");
    if !untuned.is_empty() {
        writeln!(out, "Not tunable: {untuned}.")?;
    }
    let Advice { headline, reason, next_step, tuning, .. } = &summary.advice;
    writeln!(out, "{tuning}\n\n{}", format!("{headline}. {reason}").trim_end())?;
    if !next_step.is_empty() {
        writeln!(out, "{next_step}")?;
    }
    Ok(())
}

fn write_ranks(summary: &Summary, out: &mut dyn Write) -> Result<(), TableError> {
    let mut ranks = summary.ranks.clone();
    if ranks.is_empty() {
        return Ok(());
    }
    ranks.sort_by(|a, b| b.own_ns.total_cmp(&a.own_ns));
    let lines = ranks.len().min(RANKS_SHOWN);
    let time = |text| Heading { text, width: 0, unit: Unit::Nanoseconds };
    let number = Heading { text: "Rank", width: 0, unit: Unit::Number };
    let headings = [number, time("Step"), time("Computing"), time("Idle"), time("Collectives")];
    let cell = |line: usize, column: usize| {
        let Rank { rank, step, .. } = ranks[line];
        let computing_ns = step.busy_ns - step.collectives_ns;
        Cell::Real([rank.into(), step.length_ns, computing_ns, step.idle_ns, step.collectives_ns][column])
    };
    writeln!(out, "\nRanks ({lines} of {}), the slowest first, in one step:", ranks.len())?;
    Grid { headings: &headings, lines, cell: &cell, keeps_spaces: true }.write(Form::Fitted(usize::MAX), out)
}

fn timed(profile: &Profile) -> &'static str {
    if profile.rows.iter().any(|row| row.kind == RowKind::Op) { "time in ops" } else { "GPU time" }
}

fn write_facts(profile: &Profile, summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let totals = &summary.totals;
    let mut fact = |name: &str, value: String| writeln!(out, "{name:<9}{value}");
    let amount = |amount: Option<u64>, unit| amount.map_or(format!("? {unit}"), |amount| quantity(amount as f64, unit));
    if let Some(graph) = &profile.graph {
        let dims = graph.dims.iter().map(|dim| {
            format!(", {}={}{}", printable(&dim.name), dim.value, if dim.assumed { " (assumed)" } else { "" })
        });
        let weights = amount(totals.initializer_elements, "");
        fact("Model", format!("{}, {weights} weights{}", counted(graph.nodes.len(), "node"), joined(dims, "")))?;
    } else {
        let what = match totals.kernels.zip(totals.kernel_time_ns) {
            Some((kernels @ 1.., time)) => format!("{} in {}", counted(kernels, "kernel"), duration(time as f64)),
            _ => format!("{} in {}", counted(profile.rows.len(), "op"), duration(totals.time_ns.unwrap_or(0) as f64)),
        };
        let ranks = profile.groups(By::Rank).len();
        let ranks = if ranks > 1 { format!(" in all on {ranks} ranks") } else { String::new() };
        fact("Trace", format!("{what}, over {}{ranks}", counted(profile.steps, "step")))?;
    }
    let name = profile.device.as_deref().map_or(String::new(), |name| format!("{}, ", printable(name)));
    match &profile.peaks {
        Some(peaks) => {
            let [half, single] = [peaks.f16, peaks.f32].map(|rate| quantity(rate, "FLOP/s"));
            let memory = quantity(peaks.bytes_per_second, "B/s");
            fact("Device", format!("{name}peaks of {}: {half} in 16 bits, {single} in f32, {memory}", peaks.name))?;
        }
        None if profile.graph.is_none() => fact("Device", format!("{name}peaks unknown; give them with --peaks"))?,
        None => {}
    }
    if let Some(activity) = summary.activity {
        let [busy, idle] = [activity.busy_ns, activity.idle_ns].map(|time| duration(time as f64));
        let devices =
            if activity.devices > 1 { format!(", summed over {} devices", activity.devices) } else { String::new() };
        fact(
            "Time",
            format!("busy {busy}, idle {idle} ({}) in the whole trace{devices}", percent(activity.idle_share())),
        )?;
    }
    if let Some(step) = summary.step {
        let parts = summary.parts.iter().filter(|part| part.share >= 0.005);
        let parts = joined(parts.map(|part| format!("{} {}", part.name, percent(part.share))), "; ");
        fact("Step", format!("{}: {parts}", duration(step.length_ns)))?;
    }
    let whole = if profile.graph.is_some() { "nodes" } else { timed(profile) };
    fact("Shapes", format!("known for {} of the {whole}", percent(totals.known_share)))?;
    if totals.flops.or(totals.bytes).is_some() {
        let parts =
            [("matmul", totals.matmul_flops), ("conv", totals.conv_flops), ("attention", totals.attention_flops)];
        let parts = parts
            .iter()
            .filter(|(_, flops)| *flops != Some(0))
            .map(|(name, flops)| format!("; {name} {}", amount(*flops, "FLOP")));
        let span = if profile.steps > 1 { " in the whole trace" } else { "" };
        fact(
            "Work",
            format!("{} and {}{span}{}", amount(totals.flops, "FLOP"), amount(totals.bytes, "B"), joined(parts, "")),
        )?;
    }
    Ok(())
}

fn write_candidates(profile: &Profile, summary: &Summary, top: usize, out: &mut dyn Write) -> Result<(), TableError> {
    let all = &summary.tuning.candidates;
    let shown = &all[..top.min(all.len())];
    let Some(best) = shown.first() else { return Ok(()) };
    let columns = [
        ("Gain", Unit::Nanoseconds, best.gain_ns.is_some()),
        ("Time", Unit::Nanoseconds, best.time_ns.is_some()),
        ("Floor", Unit::Nanoseconds, best.floor_ns.is_some()),
        ("Share", Unit::Share, true),
        ("Calls", Unit::Number, true),
        ("Problem", Unit::Text, true),
    ];
    let present: Vec<usize> = (0..columns.len()).filter(|&column| columns[column].2).collect();
    let headings: Vec<_> =
        present.iter().map(|&column| Heading { text: columns[column].0, width: 0, unit: columns[column].1 }).collect();
    let cell = |line: usize, column: usize| {
        let candidate = &shown[line];
        let each_step =
            |amount: Option<f64>| amount.map_or(Cell::Missing("-"), |amount| Cell::Real(amount / profile.steps as f64));
        match present[column] {
            0 => each_step(candidate.gain_ns),
            1 => each_step(candidate.time_ns.map(|time| time as f64)),
            2 => each_step(candidate.floor_ns),
            3 => Cell::Real(candidate.share),
            4 => each_step(Some(candidate.calls as f64)),
            _ => Cell::Text(candidate.problem.to_string().into()),
        }
    };
    let basis = if profile.graph.is_some() { "by their share of the FLOPs" } else { "in one step" };
    writeln!(out, "\nTop candidates for tuning ({} of {}), {basis}:", shown.len(), all.len())?;
    // A problem is never cut, since it is there to be copied.
    Grid { headings: &headings, lines: shown.len(), cell: &cell, keeps_spaces: true }
        .write(Form::Fitted(usize::MAX), out)
}
