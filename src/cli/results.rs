//! The table and the JSON that `tune` and `bench` end with.

use std::collections::{BTreeMap, HashSet};
use std::io;

use kernsmith_engine::input::{Inputs, Untuned};
use kernsmith_engine::record::rows_that_matter;
use kernsmith_engine::tuning::{Origin, ResultRow, Results};
use kernsmith_tune::store::STEADY_SPREAD;
use serde::Serialize;

use super::labels::Labels;
use super::output::{self, counted, print_line, time};
use super::{Globals, Status};

/// With more rows than this that were never timed, the table counts them in place of listing them.
const MOST_UNTIMED_ROWS: usize = 200;
/// What is said of a model's kernels, since its usual runtimes would never call them.
const WHO_CAN_USE_THEM: &str = "\
These kernels serve the Rust and Python APIs, and PyTorch or any caller of BLAS or cuBLAS under `kernsmith run`.
ONNX Runtime on the CPU and MACE multiply with kernels of their own, so they do not get faster.";

/// Prints the results, with the keys of `extra` added to the JSON.
pub fn print(results: &Results, inputs: &Inputs, extra: impl Serialize, globals: &Globals) -> io::Result<()> {
    #[derive(Serialize)]
    struct Json<'a, T> {
        #[serde(flatten)]
        results: &'a Results,
        untuned: &'a [Untuned],
        #[serde(flatten)]
        extra: T,
    }
    explain(results.results.iter().filter(|row| !is_passed_over(row, inputs)));
    if globals.json {
        return output::print_json(&Json { results, untuned: &inputs.untuned, extra });
    }
    results.results.iter().try_for_each(|row| row.job.as_ref().map_or(Ok(()), |job| super::jobs::print(row, job)))?;
    let rows: Vec<_> = results.results.iter().filter(|row| row.job.is_none()).collect();
    let is_listed = |row: &&ResultRow| !is_passed_over(row, inputs);
    let listed: Vec<_> = rows.iter().copied().filter(is_listed).collect();
    match times_in_program(&rows, inputs) {
        _ if listed.is_empty() => {}
        Some(times_us) => print_by_time(rows.iter().copied().zip(times_us).filter(|it| is_listed(&it.0)).collect())?,
        None => print_table(&listed)?,
    }
    print_means(&rows)?;
    print_savings(&rows, inputs)
}

/// Whether a row is an operator of a trace or a model, for which its device has no kernels, as a CPU has none for a
/// convolution's gradients. The user did not ask for it by name, so it is no failure.
fn is_passed_over(row: &ResultRow, inputs: &Inputs) -> bool {
    inputs.per_step && row.problem.is_operator() && row.status == "unsupported"
}

/// The exit status that the results call for.
pub fn status(results: &Results, inputs: &Inputs) -> Status {
    if results.interrupted {
        Status::Interrupted
    } else if results.results.iter().all(|row| row.is_ok() || row.status == "predicted" || is_passed_over(row, inputs))
    {
        Status::Done
    } else {
        Status::Failed
    }
}

/// Says on stderr why rows have no time, and how many candidates were rejected.
pub fn explain<'a>(rows: impl Iterator<Item = &'a ResultRow>) {
    let (late, others): (Vec<_>, Vec<_>) = rows.partition(|row| row.status == "out_of_budget" && row.job.is_none());
    if !late.is_empty() {
        output::error(format!("no time for {}; run again to go on, or raise --budget", counted(late.len(), "row")));
    }
    let unconfirmed = others.iter().filter(|row| row.unconfirmed).count();
    let noisy = others.iter().filter(|row| row.spread.is_some_and(|spread| spread > STEADY_SPREAD)).count();
    if unconfirmed > 0 {
        let wins = counted(unconfirmed, "win");
        output::warn(format!("the machine was too busy to confirm {wins}; `tune` or `store check` races them again"));
    } else if 4 * noisy > others.len() {
        output::warn(format!("the times of {} were unsteady, as on a busy machine", counted(noisy, "row")));
    }
    for row in others {
        if let Some(detail) = &row.detail {
            output::error(format!("{}: {detail}", row.problem));
        } else if row.failures.keys().any(|kind| kind != "unsupported") {
            let kinds: Vec<_> = row.failures.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
            output::warn(format!(
                "{}: rejected candidates ({}); `store list --all` has their logs",
                row.problem,
                kinds.join(", ")
            ));
        }
    }
}

/// What each row costs its program, if the rows are a trace's or a log's. A GPU's calls are not timed in a log, so there
/// the race's times stand in.
fn times_in_program(rows: &[&ResultRow], inputs: &Inputs) -> Option<Vec<f64>> {
    let is_recorded = rows.len() == inputs.rows.len() && inputs.rows.iter().any(|row| row.time_us.is_some());
    if is_recorded {
        return Some(inputs.rows.iter().map(|row| row.time_us.unwrap_or(0.0)).collect());
    }
    let is_logged = !rows.is_empty() && inputs.rows.iter().all(|row| row.library.is_some());
    is_logged.then(|| rows.iter().map(|row| row.vendor_and_served_us().map_or(0.0, |times| times.0)).collect())
}

/// Prints the longest rows first, and ends after those that matter.
fn print_by_time(mut timed: Vec<(&ResultRow, f64)>) -> io::Result<()> {
    timed.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (rows, times_us): (Vec<_>, Vec<_>) = timed.into_iter().unzip();
    let shown = rows_that_matter(&times_us);
    print_rows(&rows[..shown])?;
    if shown == rows.len() {
        return Ok(());
    }
    let share = 100.0 * times_us[shown..].iter().sum::<f64>() / times_us.iter().sum::<f64>();
    let weight = if share > 0.0 { format!(", with {share:.1}% of these calls' time") } else { String::new() };
    print_line(format!("Rows that only --json lists: {}{weight}", rows.len() - shown))
}

pub fn print_table(all: &[&ResultRow]) -> io::Result<()> {
    let is_untimed = |row: &ResultRow| ["predicted", "out_of_budget", "interrupted"].contains(&row.status.as_str());
    let mut untimed = BTreeMap::<_, usize>::new();
    all.iter().filter(|row| is_untimed(row)).for_each(|row| *untimed.entry(&row.status).or_default() += 1);
    if untimed.values().sum::<usize>() <= MOST_UNTIMED_ROWS {
        return print_rows(all);
    }
    print_rows(&all.iter().copied().filter(|row| !is_untimed(row)).collect::<Vec<_>>())?;
    let counts: Vec<_> = untimed.iter().map(|(status, rows)| format!("{rows} {}", status.replace('_', " "))).collect();
    print_line(format!("Rows that only --json lists: {}", counts.join(", ")))
}

fn print_rows(rows: &[&ResultRow]) -> io::Result<()> {
    let labels = Labels::of(rows);
    let vendors = labels.fastest(rows);
    let rival = match vendors.as_slice() {
        [] => ">untuned".to_owned(),
        [only] => format!(">{only}"),
        _ => ">best vendor".to_owned(),
    };
    let several_devices = rows.iter().any(|row| row.device != rows[0].device);
    let cpu_threads = || rows.iter().filter_map(|row| row.threads);
    let several_allowances = cpu_threads().min() != cpu_threads().max();
    let cells = |row: &&ResultRow| {
        let cell = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
        let time = |cost: f64| output::cost(&row.problem, cost);
        let rival_time = match &row.vendor {
            Some(vendor) if vendors.len() > 1 => Some(format!("{} {:>8}", labels.label(vendor), time(vendor.time_us))),
            Some(vendor) => Some(time(vendor.time_us)),
            None => row
                .untuned_us
                .map(|time_us| format!("{}{}", if vendors.is_empty() { "" } else { "untuned " }, time(time_us))),
        };
        let notes = [
            row.device.filter(|_| several_devices).map(|device| device.to_string()),
            row.threads.filter(|_| several_allowances).map(|threads| counted(threads, "thread")),
            (!row.is_ok()).then(|| row.status.replace('_', " ")),
            (row.origin == Some(Origin::Predicted)).then(|| "predicted".to_owned()),
            (row.origin == Some(Origin::Default)).then(|| "not tuned".to_owned()),
            labels.verdict(row),
        ];
        vec![
            row.problem.to_string(),
            cell(row.time_us.map(time)),
            cell(row.gflops.map(|gflops| format!("{gflops:.*}", usize::from(gflops < 1e3)))),
            cell(
                row.floor_us.zip(row.time_us).map(|(floor_us, time_us)| format!("{:.0}%", 100.0 * floor_us / time_us)),
            ),
            cell(rival_time),
            cell(row.speedup.map(|speedup| format!("{speedup:.2}x"))),
            notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    };
    output::print_table(&["problem", ">time", ">GFLOP/s", ">of limit", &rival, ">speed-up", ""], rows.iter().map(cells))
}

fn print_means(rows: &[&ResultRow]) -> io::Result<()> {
    // Speed-ups over a vendor and over our own default do not belong in one mean.
    let has_vendors = rows.iter().any(|row| row.vendor.is_some());
    let compared: Vec<_> = rows
        .iter()
        .filter(|row| row.vendor.is_some() == has_vendors)
        .filter_map(|row| Some((row.class.as_deref(), row.speedup?)))
        .collect();
    let mean = |name: &str, speedups: Vec<f64>| {
        let mean = (speedups.iter().map(|speedup| speedup.ln()).sum::<f64>() / speedups.len() as f64).exp();
        vec![name.to_owned(), speedups.len().to_string(), format!("{mean:.2}x")]
    };
    let mut seen = HashSet::new();
    let classes = compared.iter().filter_map(|(class, _)| *class).filter(|class| seen.insert(*class));
    let of_class =
        |name| compared.iter().filter(|(class, _)| *class == Some(name)).map(|(_, speedup)| *speedup).collect();
    let mut means: Vec<_> = classes.map(|name| mean(name, of_class(name))).collect();
    let all = mean("all", compared.iter().map(|(_, speedup)| *speedup).collect());
    match (compared.len(), means.len()) {
        (0 | 1, _) => Ok(()),
        (_, 0) => print_line(format!("\nGeometric mean of the speed-ups: {}", all[2])),
        _ => {
            means.push(all);
            print_line("")?;
            output::print_table(&["class", ">rows", ">geometric mean"], means)
        }
    }
}

fn print_savings(rows: &[&ResultRow], inputs: &Inputs) -> io::Result<()> {
    let (compared, times): (Vec<_>, Vec<_>) =
        rows.iter().filter_map(|row| Some((*row, row.vendor_and_served_us()?))).unzip();
    let (vendor_us, served_us) = times.iter().fold((0.0, 0.0), |sum, times| (sum.0 + times.0, sum.1 + times.1));
    // With several kinds of device each row is there several times, and a sum would mean nothing.
    let has_calls = inputs.per_step || rows.iter().any(|row| row.calls != 1.0);
    if has_calls && vendor_us > 0.0 && rows.len() == inputs.rows.len() {
        let mut span = if inputs.per_step { "per step" } else { "over all calls" }.to_owned();
        if compared.len() < rows.len() {
            span += &format!(" of {} in {}", counted(compared.len(), "row"), rows.len());
        }
        if compared.iter().any(|row| row.own_library.is_none()) {
            span += &format!(", if the program uses {}", Labels::of(rows).fastest(&compared).join(" or "));
        }
        let saved = if served_us < vendor_us { time(vendor_us - served_us) } else { "none".to_owned() };
        let share = 100.0 * (1.0 - served_us / vendor_us);
        print_line(format!("\nTime saved {span}: {saved} of the vendor's {} ({share:.0}%)", time(vendor_us)))?;
    }
    if inputs.has_model && !rows.is_empty() {
        print_line(format!("\n{WHO_CAN_USE_THEM}"))?;
    }
    let describe = |untuned: &Untuned| match untuned.share {
        Some(share) => format!("{} ({:.1}%)", untuned.what, 100.0 * share),
        None => format!("{}, {}", untuned.what, counted(untuned.calls as usize, "call")),
    };
    let passed_over = Some(rows.iter().filter(|row| is_passed_over(row, inputs)).count()).filter(|&count| count > 0);
    let passed_over = passed_over.map(|count| format!("{} for which the device has no kernels", counted(count, "row")));
    let untuned: Vec<_> = passed_over.into_iter().chain(inputs.untuned.iter().map(describe)).collect();
    if !untuned.is_empty() {
        print_line(format!("\nNot tuned: {}", untuned.join("; ")))?;
    }
    Ok(())
}
