//! Where the budget goes, and stopping and resuming.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kernsmith_core::DeviceId;
use kernsmith_tune::session::{Assignment, Event, Observer, Shortfall, Stage};
use kernsmith_tune::worker::Cancel;

use crate::bench::{Bench, SMALL, assignment};
use crate::planted::space;

crate::tests![
    every_problem_is_raced_before_any_is_searched_and_the_most_called_is_searched_first,
    the_most_recorded_time_is_raced_first,
    a_problem_too_big_for_the_budget_is_refused_before_any_is_timed,
    a_cancelled_run_keeps_every_measurement_and_the_next_repeats_none,
    a_larger_budget_or_more_evaluations_search_on,
    the_same_budget_for_far_fewer_problems_searches_on,
    a_gpu_tries_every_start_before_its_first_race,
];

fn every_problem_is_raced_before_any_is_searched_and_the_most_called_is_searched_first() {
    const PROBLEMS: [(&str, f64); 3] = [("gemm:2x2x20", 1.0), ("gemm:3x3x20", 1000.0), ("gemm:4x4x20", 1.0)];
    let steps = Mutex::new(Vec::new());
    let on_event = |event: Event<'_>| match event {
        Event::Raced { problem, .. } => steps.lock().unwrap().push(format!("raced {problem}")),
        Event::Working { problem, stage: Stage::Search } => steps.lock().unwrap().push(format!("search {problem}")),
        _ => {}
    };
    let mut bench = Bench::new();
    bench.effort.max_evaluations = Some(5);
    let assignments =
        PROBLEMS.map(|(problem, calls)| Assignment { calls, ..assignment(problem, space(&["none"], 50)) });
    bench.tune_all(assignments.into(), &Observer { on_event: &on_event, ..Observer::default() });
    let expected = ["raced gemm:2x2x20", "raced gemm:3x3x20", "raced gemm:4x4x20", "search gemm:3x3x20"];
    assert_eq!(steps.lock().unwrap()[..4], expected);
}

fn the_most_recorded_time_is_raced_first() {
    let problems = [("gemm:2x2x20", Some(1e2)), ("gemm:3x3x20", None), ("gemm:4x4x20", Some(1e5))];
    let raced = Mutex::new(Vec::new());
    let on_event = |event: Event<'_>| {
        if let Event::Raced { problem, .. } = event {
            raced.lock().unwrap().push(problem.to_string());
        }
    };
    let assignments = problems.map(|(problem, recorded_us)| Assignment {
        calls: 50.0,
        recorded_us,
        ..assignment(problem, space(&["none"], 1))
    });
    Bench::new().tune_all(assignments.into(), &Observer { on_event: &on_event, ..Observer::default() });
    assert_eq!(raced.lock().unwrap()[..3], ["gemm:4x4x20", "gemm:2x2x20", "gemm:3x3x20"]);
}

fn a_problem_too_big_for_the_budget_is_refused_before_any_is_timed() {
    let warnings = AtomicUsize::new(0);
    let on_event = |event: Event<'_>| match event {
        Event::Warning(text) if text.contains("--budget") => drop(warnings.fetch_add(1, Ordering::Relaxed)),
        Event::Measured { .. } => assert_eq!(warnings.load(Ordering::Relaxed), 1),
        _ => {}
    };
    let assignments = ["gemm:8000x8000x8000", SMALL].map(|problem| assignment(problem, space(&["none"], 1)));
    let findings = Bench::new().tune_all(assignments.into(), &Observer { on_event: &on_event, ..Observer::default() });
    assert!(matches!(findings[0].result, Err(Shortfall::OutOfBudget(_))));
    assert!(findings[1].result.is_ok());
}

fn a_cancelled_run_keeps_every_measurement_and_the_next_repeats_none() {
    let mut bench = Bench::new();
    bench.effort.max_evaluations = Some(20);
    let (cancel, heard) = (Cancel::default(), AtomicUsize::new(0));
    let on_event = |event: Event<'_>| {
        if matches!(event, Event::Measured { .. }) && heard.fetch_add(1, Ordering::Relaxed) == 7 {
            cancel.store(true, Ordering::Relaxed);
        }
    };
    bench.tune_all(
        vec![assignment(SMALL, space(&["none"], 20))],
        &Observer { on_event: &on_event, cancel: cancel.clone() },
    );
    assert_eq!((bench.measurements(SMALL).len(), heard.load(Ordering::Relaxed)), (8, 8));

    let winner = bench.tune(SMALL, space(&["none"], 20)).result.unwrap();
    assert_eq!(winner.config.size("speed"), Some(19));
    let evaluations = bench.evaluations(SMALL);
    assert_eq!(
        (evaluations.len(), evaluations.iter().map(|past| &past.config).collect::<HashSet<_>>().len()),
        (20, 20)
    );
}

fn a_larger_budget_or_more_evaluations_search_on() {
    let mut bench = Bench::new();
    for (seconds, allowed, expected) in [(100, Some(3), 3), (100, None, 3), (100, Some(6), 6), (200, None, 10)] {
        bench.effort.budget = Some(Duration::from_secs(seconds));
        bench.effort.max_evaluations = allowed;
        assert_eq!(bench.tune(SMALL, space(&["none"], 10)).result.unwrap().evaluations, expected);
    }
}

fn the_same_budget_for_far_fewer_problems_searches_on() {
    let mut bench = Bench::new();
    bench.effort.budget = Some(Duration::from_secs(100));
    for (problems, allowed, expected) in [(4, Some(3), 3), (3, None, 3), (2, None, 10)] {
        bench.effort.max_evaluations = allowed;
        let assignments = (2..2 + problems).map(|m| assignment(&format!("gemm:{m}x2x20"), space(&["none"], 10)));
        let first = bench.tune_all(assignments.collect(), &Observer::default()).remove(0);
        assert_eq!(first.result.unwrap().evaluations, expected);
    }
}

fn a_gpu_tries_every_start_before_its_first_race() {
    // Under a cap, the starts get half of the evaluations at most.
    for (cap, tried) in [(20, 10), (12, 6)] {
        let mut bench = Bench::new();
        bench.testbed.device.id = DeviceId::Cuda(0);
        bench.effort.max_evaluations = Some(cap);
        let mut space = space(&["none"], 50);
        let starts: Vec<_> = (0..10).map(|speed| space.families[0].config_at(&[0, speed])).collect();
        space.families[0].starts = starts.clone();
        bench.tune(SMALL, space);
        let before_race = bench.measurements(SMALL).into_iter().take_while(|past| !past.raced);
        assert_eq!(before_race.map(|past| past.config).collect::<Vec<_>>(), starts[..tried]);
    }
}
