//! `tune` and `bench`: one session per device, and their findings as rows.

use std::collections::HashMap;
use std::iter;
use std::time::Duration;

use kernsmith_core::{Device, Problem, Vendor};
use kernsmith_tune::session::{Assignment, Finding, Session, Shortfall, Testbed};
use kernsmith_tune::worker::Stopwatch;

use super::choice::Chooser;
use super::learning::Tuner;
use super::placement::{Group, assignment, on_each, place};
use super::shard::split;
use super::{
    DEFAULT_BUDGET, Effort, Event, Observer, Origin, ResultRow, Results, SESSION_PROBLEMS, Served, Target, TuningError,
    VendorTime, backends, stored,
};
use crate::input::Row;

/// What was found for one problem of a group, where its kernel comes from, and the device that ran it.
type Found<'a> = (Finding, Origin, &'a Device);

/// Searches, verifies and stores, then publishes the plan file.
pub fn tune(rows: &[Row], target: &Target, effort: &Effort, observer: &Observer) -> Result<Results, TuningError> {
    let watch = Stopwatch::start();
    let mut groups = place(rows, target, observer)?;
    let store = stored::open_for_tuning(target)?;

    // Groups share the budget by their problems, and mostly by their recorded time if all have some.
    let recorded_us = |group: &Group| group.recorded_us.values().sum::<f64>();
    let (all_problems, all_us): (usize, f64) =
        (groups.iter().map(|group| group.problems.len()).sum(), groups.iter().map(recorded_us).sum());
    let is_timed = groups.iter().all(|group| recorded_us(group) > 0.0) && all_us.is_finite();
    if is_timed {
        // A large group can overrun its share by all of a small one's.
        groups.sort_by_key(|group| group.problems.len());
    }
    let claim = |group: &Group| {
        group.problems.len() as f64 / all_problems as f64
            + if is_timed { 4.0 * recorded_us(group) / all_us } else { 0.0 }
    };
    let mut claims_left: f64 = groups.iter().map(claim).sum();
    let placed = groups.iter().map(|group| {
        let left = watch.left_of(effort.budget.unwrap_or(DEFAULT_BUDGET));
        let budget = left.mul_f64(claim(group) / claims_left.max(claim(group)));
        claims_left -= claim(group);
        on_each_device(group, target, Some(budget), observer, &|testbed, problems| {
            let (store, Group { recorded_us, spared, .. }) = (&stored::open_for_tuning(target)?, group);
            let tuner = Tuner { testbed, store, recorded_us, spared, target, effort, observer };
            let findings = tuner.tune(problems, budget)?;
            Ok(findings.into_iter().map(|finding| (finding, Origin::Tuned)).collect())
        })
    });
    let placed: Result<Vec<_>, _> = placed.collect();
    // Whatever was stored before a failure is worth serving.
    let published = store.publish();
    let results = collect(rows, &groups, &placed?, watch, observer, &|_, _, _| None);
    published?;
    Ok(results)
}

/// Times what would be served beside the vendors: the tuned kernel, else the predicted one, else the default.
pub fn bench(rows: &[Row], target: &Target, observer: &Observer) -> Result<Results, TuningError> {
    let watch = Stopwatch::start();
    let groups = place(rows, target, observer)?;
    let plans = &stored::plans(target.store.as_deref())?;

    let bench_group = |group| {
        on_each_device(group, target, None, observer, &|testbed, problems| {
            let (device, store) = (&testbed.device, stored::open_or_empty(target.store.as_deref())?);
            let (mut findings, mut origins) = (Vec::new(), Vec::new());
            for some in problems.chunks(SESSION_PROBLEMS).take_while(|_| !observer.is_cancelled()) {
                let mut assignments: Vec<_> = some.iter().map(|it| assignment(it, device, &target.fixes)).collect();
                for Assignment { problem, space, suggestions, .. } in &mut assignments {
                    let choice = Chooser { plans, problem, device, space }.kernel();
                    let choice = choice.filter(|(config, _)| space.contains(config));
                    origins.push(choice.as_ref().map_or(Origin::Default, |&(_, origin)| origin));
                    suggestions.extend(choice.map(|(config, _)| config));
                }
                findings.extend(Session::new(testbed.clone(), &store, observer)?.bench(assignments)?);
            }
            let unreached = iter::repeat((Shortfall::Interrupted.into(), Origin::Default));
            Ok(findings.into_iter().zip(origins).chain(unreached).take(problems.len()).collect())
        })
    };
    let placed = groups.iter().map(bench_group).collect::<Result<Vec<_>, _>>()?;
    // A program gets the stored verdict, whatever this race would say.
    let served = |problem: &Problem, device: &Device, vendors: &[VendorTime]| {
        Some(Chooser { plans, problem, device, space: &backends::space(problem, device) }.served(vendors))
    };
    Ok(collect(rows, &groups, &placed, watch, observer, &served))
}

type Work<'a> = dyn Fn(&Testbed, &[(Problem, f64)]) -> Result<Vec<(Finding, Origin)>, TuningError> + Sync + 'a;

/// Splits a group's problems among its devices, which work at the same time. The findings are in the group's order.
fn on_each_device<'a>(
    Group { devices, vendors, problems, .. }: &'a Group,
    target: &Target,
    budget: Option<Duration>,
    observer: &Observer,
    work: &Work<'_>,
) -> Result<Vec<Found<'a>>, TuningError> {
    let parts = (devices.len() > 1).then(|| split(problems.iter().map(|it| it.0.clone()), devices.len()));
    let part_of = |problem: &Problem| parts.as_ref().map_or(0, |parts| parts[problem]);
    let mut found = on_each(devices, |part, device| {
        let own: Vec<_> = problems.iter().filter(|(problem, _)| part_of(problem) == part).cloned().collect();
        (observer.on_event)(Event::Started { device, vendors, problems: own.len(), budget });
        Ok(work(&Testbed::new(target.launch(), device.clone(), vendors.clone()), &own)?.into_iter())
    })?;
    let next = |part: usize| found[part].next().map(|(finding, origin)| (finding, origin, &devices[part]));
    Ok(problems.iter().map(|(problem, _)| part_of(problem)).filter_map(next).collect())
}

/// Whose kernel is used beside some libraries, where the race does not decide that.
type Verdict<'a> = dyn Fn(&Problem, &Device, &[VendorTime]) -> Option<Served> + 'a;

fn collect(
    rows: &[Row],
    groups: &[Group],
    found: &[Vec<Found>],
    watch: Stopwatch,
    observer: &Observer,
    verdict: &Verdict<'_>,
) -> Results {
    let mut order: Vec<_> = (0..groups.len())
        .flat_map(|group| groups[group].rows.iter().map(move |&(row, problem)| (row, group, problem)))
        .collect();
    order.sort_unstable();
    let mut libraries = HashMap::new();
    let result = |(row, group, problem): (usize, usize, usize)| {
        let (row, &(ref finding, origin, device)) = (&rows[row], &found[group][problem]);
        let kind = device.id.kind();
        let own = row.library.as_deref().map(|name| {
            libraries.entry((kind, name)).or_insert_with(|| Vec::from_iter(backends::vendor(kind, name))).as_slice()
        });
        // A row is judged by the library that its program uses, or else by those that this run was to race.
        let against_own = own.and_then(|own| against(finding, own));
        let own_library = own.map(|_| against_own.is_some());
        let narrowed = against_own.or_else(|| against(finding, &groups[group].vendors));
        let result = ResultRow::new(row, Some(device), narrowed.as_ref().unwrap_or(finding), origin);
        let served =
            result.vendor.as_ref().and_then(|_| verdict(&groups[group].problems[problem].0, device, &result.vendors));
        let served = served.or(result.served);
        ResultRow { served, own_library: own_library.filter(|_| result.is_ok()), ..result }
    };
    Results {
        devices: groups.iter().flat_map(|group| &group.devices).map(Into::into).collect(),
        results: order.into_iter().map(result).collect(),
        elapsed_s: watch.elapsed().as_secs_f64(),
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
