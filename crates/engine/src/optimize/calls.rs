//! The library calls that the changed program will make, which are the ones to tune.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kernsmith_core::predict::Features;
use kernsmith_core::{DeviceId, DeviceKind};
use kernsmith_dropin::tally::{self, Fate};
use kernsmith_tune::learn::are_close;

use super::program::Run;
use super::trials::Tried;
use crate::input::Row;
use crate::tuning::backends;

/// The budget is spread over no more problems than this, and no library call outside this share of the work.
const MOST_PROBLEMS: usize = 96;
const SHARE: f64 = 0.99;
/// A process takes tens of microseconds to look up and prepare each tuned problem. One that took under this many
/// microseconds in all, and under this share of the work, would hardly repay that.
const SMALL: (f64, f64) = (1000.0, 0.005);
/// A product on the CPU that takes this many microseconds repays a prediction, and is tuned itself only if it has this
/// share of the work or no close neighbour.
const PREDICTABLE: (f64, f64) = (200.0, 0.05);
/// Verifying a problem, racing it and trying a few kernels takes at most as long as this many of the library's calls.
const CALLS_TO_TUNE: f64 = 100.0;
/// A byte takes about as long as this many operations on any device, and so does this part of a call.
const FLOPS_PER_BYTE: f64 = 20.0;
const FLOPS_PER_CALL: f64 = 1e4;
/// Puts the calls that were timed on the same scale.
const FLOPS_PER_US: f64 = 1e5;

/// The problems with the most work first, each with its calls in one step, or in the whole run if there are no steps.
pub fn worth_tuning(survey: &Run, tried: &Tried) -> Vec<Row> {
    let mut calls: BTreeMap<_, _> = survey.calls.iter().map(|(row, &calls)| (row.clone(), calls as f64)).collect();
    for counts in tried.targets.iter().flat_map(|target| &target.status.counts) {
        let [before, after] = [&counts.before, &counts.after].map(|folder| tally::read(folder).unwrap_or_default());
        for (row, count) in after {
            let made = count.saturating_sub(before.get(&row).copied().unwrap_or(0));
            *calls.entry(row).or_default() += counts.weight * made as f64;
        }
    }
    let unraceable = unraceable(survey);
    calls.retain(|row, _| !unraceable.contains(&row.library));
    let steps = survey.timeline.as_ref().map_or(1, |timeline| timeline.steps.max(1));
    let totals = tally::read_totals(&survey.folder.join("calls")).unwrap_or_default();
    let timed_row = |(call, count): (tally::Row, f64)| {
        let total = totals.get(&call).filter(|_| call.device == Some(DeviceId::Cpu));
        let each_us = total.map(|total| total.time.as_secs_f64() * 1e6 / total.calls as f64);
        row_of(call, count, steps).map(|row| Row { time_us: each_us.map(|each_us| each_us * row.calls), ..row })
    };
    largest(tally::pooled(calls, |calls| *calls).into_iter().filter_map(timed_row).collect(), steps)
}

fn largest(mut rows: Vec<Row>, steps: usize) -> Vec<Row> {
    rows.sort_by(|a, b| work(b).total_cmp(&work(a)));
    let total: f64 = rows.iter().map(work).sum();
    if rows.len() > MOST_PROBLEMS {
        rows = pool_neighbours(rows, total);
        rows.sort_by(|a, b| work(b).total_cmp(&work(a)));
    }
    let mut left = SHARE * total;
    rows.retain(|row| {
        let is_needed = match row.time_us {
            Some(time_us) => left > 0.0 && (time_us * steps as f64 > SMALL.0 || work(row) > SMALL.1 * total),
            // PyTorch can take twenty times what an operator's work suggests.
            None => left > 0.0 || row.problem.is_operator(),
        };
        left -= work(row);
        is_needed
    });
    rows.truncate(MOST_PROBLEMS);
    rows
}

/// A program whose sizes vary has more products than could be tuned. On the CPU, a predicted kernel is nearly as fast as
/// a tuned one, so the first of some close rows stands in for all, and takes on their time.
fn pool_neighbours(rows: Vec<Row>, total: f64) -> Vec<Row> {
    let mut pools: Vec<(Row, Option<Features>)> = Vec::new();
    for row in rows {
        let is_predictable = row.problem.predictable().is_some() && call_us(&row) >= PREDICTABLE.0;
        let shape = is_predictable.then(|| Features::of(&row.problem.canonical(DeviceKind::Cpu))).flatten();
        let stands_in = |(first, its_shape): &&mut (Row, Option<Features>)| {
            (first.threads, &first.library) == (row.threads, &row.library)
                && its_shape.as_ref().zip(shape.as_ref()).is_some_and(|(one, other)| are_close(one, other))
        };
        let is_light = shape.is_some() && work(&row) < PREDICTABLE.1 * total;
        match is_light.then(|| pools.iter_mut().find(stands_in)).flatten() {
            Some((first, _)) => {
                let more_us = row.time_us.unwrap_or_default();
                first.calls += more_us / call_us(first);
                first.time_us = first.time_us.map(|time_us| time_us + more_us);
            }
            None => pools.push((row, shape)),
        }
    }
    pools.into_iter().map(|(row, _)| row).collect()
}

/// What tuning these rows takes because their calls are long, as far as those were timed. It is rounded down to a power
/// of two, since a resumed run with a second more would search everything again.
pub fn time_in_calls(rows: &[Row]) -> Duration {
    let seconds = CALLS_TO_TUNE * rows.iter().map(call_us).sum::<f64>() / 1e6;
    Duration::from_secs((seconds as u64).checked_ilog2().map_or(0, |bits| 1 << bits))
}

/// Zero for a call that was not timed, as on a GPU.
fn call_us(row: &Row) -> f64 {
    row.time_us.map_or(0.0, |time_us| time_us / row.calls)
}

/// The program's libraries that the tuner cannot load. No kernel is served in the place of one that it has not raced.
pub fn unraceable(survey: &Run) -> BTreeSet<String> {
    let libraries: BTreeSet<_> =
        survey.calls.keys().filter_map(|row| Some((row.device?.kind(), &row.library))).collect();
    let unknown =
        libraries.into_iter().filter(|(kind, name)| !name.is_empty() && backends::vendor(*kind, name).is_none());
    unknown.map(|(_, name)| name.clone()).collect()
}

fn row_of(call: tally::Row, count: f64, steps: usize) -> Option<Row> {
    let problem = call.call.parse().ok().filter(|_| count >= 0.5 && !matches!(call.fate, Fate::Unsupported(_)))?;
    Some(Row {
        problem,
        class: None,
        time_us: None,
        calls: count / steps as f64,
        device: call.device,
        threads: Some(call.threads).filter(|&threads| threads > 0),
        library: Some(call.library).filter(|library| !library.is_empty()),
    })
}

fn work(row: &Row) -> f64 {
    let estimate = || row.calls * (row.problem.flops() + FLOPS_PER_BYTE * row.problem.bytes() + FLOPS_PER_CALL);
    row.time_us.map_or_else(estimate, |time_us| FLOPS_PER_US * time_us)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(problem: &str, time_us: Option<f64>) -> Row {
        let problem = problem.parse().unwrap();
        Row { problem, class: None, time_us, calls: 1.0, device: None, threads: None, library: None }
    }

    fn kept(times_us: &[f64], steps: usize) -> usize {
        largest(times_us.iter().map(|&time_us| row("dot:8000", Some(time_us))).collect(), steps).len()
    }

    #[test]
    fn a_few_products_stand_in_for_every_length_of_every_layer() {
        let layers = |is_timed: bool, us_per_row: f64| {
            let rows = (100..400).flat_map(|rows| {
                let time_us = |width| is_timed.then_some(us_per_row * f64::from(rows * width / 512));
                [512, 8192].map(|width| row(&format!("gemm:{rows}x{width}x512,trans=NT"), time_us(width)))
            });
            largest(rows.collect(), 1000)
        };
        let pooled = layers(true, 10.0);
        let narrow = pooled.iter().filter(|row| row.problem.to_string().contains("x512x512")).count();
        assert!(narrow >= 2 && pooled.len() <= 10, "{pooled:?}");
        let all_us = 10.0 * 17.0 * f64::from((100..400).sum::<u32>());
        assert!(pooled.iter().filter_map(|row| row.time_us).sum::<f64>() > SHARE * all_us);
        // Calls that are too short to be predicted, and a GPU's, are each tuned.
        assert_eq!([layers(true, 0.01).len(), layers(false, 10.0).len()], [MOST_PROBLEMS; 2]);
    }

    #[test]
    fn a_tail_of_small_problems_is_left_out_unless_it_recurs_or_is_all_there_is() {
        let times_us = [&[100_000.0][..], &[300.0; 50]].concat();
        assert_eq!(kept(&times_us, 1), 1);
        assert!(kept(&times_us, 10) > 40 && kept(&times_us[1..], 1) > 40);
    }
}
