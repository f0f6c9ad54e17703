//! `tune` and `bench`: one session per device, and their findings as rows.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{panic, thread};

use kernsmith_core::{Device, Problem, Vendor};
use kernsmith_tune::session::{Assignment, Finding, Session, Shortfall, Testbed};
use kernsmith_tune::store::Store;

use super::choice::Chooser;
use super::learning::Tuner;
use super::placement::{Group, assignment, place};
use super::shard::split;
use super::{
    DEFAULT_BUDGET, Effort, Event, Observer, Origin, ResultRow, Results, SESSION_PROBLEMS, Served, Target, TuningError,
    VendorTime, backends, store_path, stored,
};
use crate::input::Row;

/// What one device found for its part of a group's problems.
struct Part {
    findings: Vec<Finding>,
    /// Empty if all were tuned.
    origins: Vec<Origin>,
}

/// A group's parts, and each problem's part with its place in it.
struct Found {
    parts: Vec<Part>,
    places: Vec<(usize, usize)>,
}

/// Searches, verifies and stores, then publishes the plan file.
pub fn tune(rows: &[Row], target: &Target, effort: &Effort, observer: &Observer) -> Result<Results, TuningError> {
    let start = Instant::now();
    let groups = place(rows, target, observer)?;
    let path = store_path(target.store.as_deref())?;
    let store = Store::open(&path)?;
    store.prepare_for_writing()?;

    // Groups share the budget by their problems, and mostly by their recorded time if all have some.
    let recorded_us = |group: &Group| group.recorded_us.values().sum::<f64>();
    let (all_problems, all_us): (usize, f64) =
        (groups.iter().map(|group| group.problems.len()).sum(), groups.iter().map(recorded_us).sum());
    let is_timed = groups.iter().all(|group| recorded_us(group) > 0.0) && all_us.is_finite();
    let claim = |group: &Group| {
        group.problems.len() as f64 / all_problems as f64
            + if is_timed { 4.0 * recorded_us(group) / all_us } else { 0.0 }
    };
    let mut claims_left: f64 = groups.iter().map(claim).sum();
    let tune_group = |group: &Group| {
        let left = effort.budget.unwrap_or(DEFAULT_BUDGET).saturating_sub(start.elapsed());
        let options = effort.options(left.mul_f64(claim(group) / claims_left.max(claim(group))));
        claims_left -= claim(group);
        on_each_device(group, target, Some(options.budget), observer, &|testbed, problems| {
            let store = Store::open(&path)?;
            store.prepare_for_writing()?;
            Ok(Part {
                findings: Tuner { testbed, store: &store, recorded_us: &group.recorded_us, target, observer }
                    .tune(problems, &options)?,
                origins: Vec::new(),
            })
        })
    };
    let placed: Result<Vec<_>, _> = groups.iter().map(tune_group).collect();
    // Whatever was stored before a failure is worth serving.
    let published = store.publish();
    let results = collect(rows, &groups, &placed?, start, observer, &|_, _, _| None);
    published?;
    Ok(results)
}

/// Times what would be served beside the vendors: the tuned kernel, else the predicted one, else the default.
pub fn bench(rows: &[Row], target: &Target, observer: &Observer) -> Result<Results, TuningError> {
    let start = Instant::now();
    let groups = place(rows, target, observer)?;
    let plans = &stored::plans(target.store.as_deref())?;

    let bench_group = |group: &Group| {
        on_each_device(group, target, None, observer, &|testbed, problems| {
            let (device, store) = (&testbed.device, stored::open_or_empty(target.store.as_deref())?);
            let mut part = Part { findings: Vec::new(), origins: Vec::new() };
            for some in problems.chunks(SESSION_PROBLEMS).take_while(|_| !observer.is_cancelled()) {
                let mut assignments: Vec<_> = some.iter().map(|it| assignment(it, device, &target.fixes)).collect();
                for Assignment { problem, space, suggestions, .. } in &mut assignments {
                    let choice = Chooser { plans, problem, device, space }.kernel();
                    let choice = choice.filter(|(config, _)| space.contains(config));
                    part.origins.push(choice.as_ref().map_or(Origin::Default, |&(_, origin)| origin));
                    suggestions.extend(choice.map(|(config, _)| config));
                }
                part.findings.extend(Session::new(testbed.clone(), &store, observer)?.bench(assignments)?);
            }
            part.findings.resize(problems.len(), Shortfall::Interrupted.into());
            Ok(part)
        })
    };
    let placed = groups.iter().map(bench_group).collect::<Result<Vec<_>, _>>()?;
    // A program gets the stored verdict, whatever this race would say.
    let served = |problem: &Problem, device: &Device, vendors: &[VendorTime]| {
        Some(Chooser { plans, problem, device, space: &backends::space(problem, device) }.served(vendors))
    };
    Ok(collect(rows, &groups, &placed, start, observer, &served))
}

type Work<'a> = dyn Fn(&Testbed, &[(Problem, f64)]) -> Result<Part, TuningError> + Sync + 'a;

/// Splits a group's problems among its devices, which work at the same time.
fn on_each_device(
    group: &Group,
    target: &Target,
    budget: Option<Duration>,
    observer: &Observer,
    work: &Work<'_>,
) -> Result<Found, TuningError> {
    let run = |device: &Device, problems: &[(Problem, f64)]| {
        (observer.on_event)(Event::Started { device, vendors: &group.vendors, problems: problems.len(), budget });
        work(&Testbed::new(target.launch(), device.clone(), group.vendors.clone()), problems)
    };
    if let [only] = &group.devices[..] {
        let places = (0..group.problems.len()).map(|place| (0, place)).collect();
        return Ok(Found { parts: vec![run(only, &group.problems)?], places });
    }

    let part_of = split(group.problems.iter().map(|(problem, _)| problem.clone()), group.devices.len());
    let (mut shares, mut places) = (vec![Vec::new(); group.devices.len()], Vec::new());
    for called in &group.problems {
        let part = part_of[&called.0];
        places.push((part, shares[part].len()));
        shares[part].push(called.clone());
    }
    let parts = thread::scope(|scope| {
        let threads: Vec<_> =
            group.devices.iter().zip(&shares).map(|(device, share)| scope.spawn(|| run(device, share))).collect();
        let joined =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        joined.collect::<Result<_, _>>()
    })?;
    Ok(Found { parts, places })
}

/// Whose kernel is used beside some libraries, where the race does not decide that.
type Verdict<'a> = dyn Fn(&Problem, &Device, &[VendorTime]) -> Option<Served> + 'a;

fn collect(
    rows: &[Row],
    groups: &[Group],
    found: &[Found],
    start: Instant,
    observer: &Observer,
    verdict: &Verdict<'_>,
) -> Results {
    let mut order: Vec<_> = (0..groups.len())
        .flat_map(|group| groups[group].rows.iter().map(move |&(row, problem)| (row, group, problem)))
        .collect();
    order.sort_unstable();
    let mut libraries = HashMap::new();
    let result = |(row, group, problem): (usize, usize, usize)| {
        let (row, (part, place)) = (&rows[row], found[group].places[problem]);
        let (Part { findings, origins }, device) = (&found[group].parts[part], &groups[group].devices[part]);
        let origin = origins.get(place).copied().unwrap_or(Origin::Tuned);
        let kind = device.id.kind();
        let own = row.library.as_deref().map(|name| {
            libraries.entry((kind, name)).or_insert_with(|| Vec::from_iter(backends::vendor(kind, name))).as_slice()
        });
        // A row is judged by the library that its program uses, or else by those that this run was to race.
        let against_own = own.and_then(|own| against(&findings[place], own));
        let own_library = own.map(|_| against_own.is_some());
        let narrowed = against_own.or_else(|| against(&findings[place], &groups[group].vendors));
        let result = ResultRow::new(row, Some(device), narrowed.as_ref().unwrap_or(&findings[place]), origin);
        let served =
            result.vendor.as_ref().and_then(|_| verdict(&groups[group].problems[problem].0, device, &result.vendors));
        let served = served.or(result.served);
        ResultRow { served, own_library: own_library.filter(|_| result.is_ok()), ..result }
    };
    Results {
        devices: groups.iter().flat_map(|group| &group.devices).map(Into::into).collect(),
        results: order.into_iter().map(result).collect(),
        elapsed_s: start.elapsed().as_secs_f64(),
        interrupted: observer.is_cancelled(),
    }
}

/// A finding without the times of any other libraries, if it has a time for one of these.
fn against(finding: &Finding, libraries: &[Vendor]) -> Option<Finding> {
    let mut winner = finding.result.as_ref().ok()?.clone();
    winner.vendors.retain(|raced| libraries.iter().any(|library| raced.is_build(library)));
    winner.best_vendor()?;
    Some(Finding { result: Ok(winner), failures: finding.failures.clone(), ..*finding })
}
