//! A candidate can do anything; the run finishes, and says what happened.

use std::time::Duration;

use kernsmith_core::{Failure, FailureKind};
use kernsmith_tune::session::{Observer, Session, Shortfall};

use crate::bench::{Bench, SMALL, assignment};
use crate::planted::space;

crate::tests![
    each_planted_fault_is_caught_and_recorded_and_the_sound_kernel_wins,
    one_dropped_slice_of_a_deep_product_is_caught,
    a_fault_that_shows_only_after_timing_is_caught,
    a_problem_whose_kernels_all_fail_does_not_stop_the_others,
    unrepeatable_kernels_compete_only_if_allowed,
    a_failure_of_the_surroundings_is_retried_and_never_stored,
    limits_that_were_measured_too_low_are_measured_again,
    a_vendor_that_does_not_load_is_left_out,
    a_program_that_is_no_worker_is_refused,
];

fn failure_of(bench: &Bench, problem: &str, fault: &str) -> Option<Failure> {
    let measurements = bench.measurements(problem).into_iter();
    measurements.filter(|past| past.config.text("fault") == Some(fault)).find_map(|past| past.outcome.err())
}

fn each_planted_fault_is_caught_and_recorded_and_the_sound_kernel_wins() {
    let planted = [
        ("crash", FailureKind::Crash),
        ("half", FailureKind::Wrong),
        ("slice", FailureKind::Wrong),
        ("overrun", FailureKind::Overrun),
        ("hang", FailureKind::Hang),
        ("instant", FailureKind::TooFast),
        ("jitter", FailureKind::Unrepeatable),
        ("no_build", FailureKind::Build),
    ];
    let faults: Vec<_> = planted.iter().map(|(fault, _)| *fault).chain(["none"]).collect();
    let mut bench = Bench::new();
    bench.effort.max_evaluations = Some(faults.len());
    let finding = bench.tune(SMALL, space(&faults, 1));

    assert_eq!(finding.result.unwrap().config.text("fault"), Some("none"));
    assert_eq!(finding.failures.len(), planted.len());
    for (fault, kind) in planted {
        assert_eq!(failure_of(&bench, SMALL, fault).map(|failure| failure.kind), Some(kind), "{fault}");
    }
    assert!(cfg!(not(unix)) || failure_of(&bench, SMALL, "crash").unwrap().detail.contains("SIGABRT"));
}

fn one_dropped_slice_of_a_deep_product_is_caught() {
    // At this depth the 16 missing terms are far inside the tolerance for random inputs.
    const DEEP: &str = "gemm:2x2x200000";
    let mut bench = Bench::new();
    bench.testbed.patience = Duration::from_secs(60);
    let finding = bench.tune(DEEP, space(&["slice", "none"], 1));
    assert_eq!(finding.result.unwrap().config.text("fault"), Some("none"));
    assert_eq!(failure_of(&bench, DEEP, "slice").unwrap().kind, FailureKind::Wrong);
}

fn a_fault_that_shows_only_after_timing_is_caught() {
    let bench = Bench::new();
    let finding = bench.tune(SMALL, space(&["wears_out"], 1));
    assert!(bench.evaluations(SMALL)[0].outcome.is_ok());
    assert!(matches!(finding.result, Err(Shortfall::Failed(Failure { kind: FailureKind::Wrong, .. }))));
    assert!(bench.store.winners(&bench.key()).unwrap().winners.is_empty());
}

fn a_problem_whose_kernels_all_fail_does_not_stop_the_others() {
    let assignments = vec![
        assignment("gemm:2x2x20", space(&["crash"], 2)),
        assignment("gemm:100000x100000x100000", space(&["none"], 1)),
        assignment(SMALL, space(&["none"], 1)),
    ];
    let findings = Bench::new().tune_all(assignments, &Observer::default());
    let kind = |index: usize| match &findings[index].result {
        Err(Shortfall::Failed(failure)) => Some(failure.kind),
        _ => None,
    };
    assert_eq!((kind(0), kind(1)), (Some(FailureKind::Crash), Some(FailureKind::TooBig)));
    assert!(findings[2].result.is_ok());
}

fn unrepeatable_kernels_compete_only_if_allowed() {
    let mut bench = Bench::new();
    bench.effort.allow_unrepeatable = true;
    assert_eq!(bench.tune(SMALL, space(&["none", "jitter"], 1)).result.unwrap().config.text("fault"), Some("jitter"));
    bench.effort.allow_unrepeatable = false;
    assert_eq!(bench.tune(SMALL, space(&["none", "jitter"], 1)).result.unwrap().config.text("fault"), Some("none"));
}

fn a_failure_of_the_surroundings_is_retried_and_never_stored() {
    let bench = Bench::new();
    let finding = bench.tune(SMALL, space(&["busy_once", "busy"], 1));
    assert_eq!(finding.result.unwrap().config.text("fault"), Some("busy_once"));
    assert!(finding.failures.iter().any(|(config, _)| config.text("fault") == Some("busy")));
    assert!(bench.measurements(SMALL).iter().all(|past| past.outcome.is_ok()));
}

fn limits_that_were_measured_too_low_are_measured_again() {
    let mut bench = Bench::new();
    bench.testbed.device.model = "cold at first".to_owned();
    let finding = bench.tune(SMALL, space(&["none"], 1));
    assert!(finding.result.is_ok() && finding.failures.is_empty());
    assert_eq!(bench.store.limits(&bench.key()).unwrap().unwrap().peaks[0].flops, 1e10);
}

fn a_vendor_that_does_not_load_is_left_out() {
    let mut bench = Bench::new();
    bench.install("Broken", "");
    bench.install("Sound", "");
    let winner = bench.tune(SMALL, space(&["none"], 1)).result.unwrap();
    let raced: Vec<_> = winner.vendors.iter().map(|vendor| (vendor.name.as_str(), vendor.times.is_some())).collect();
    assert_eq!(raced, [("Broken", false), ("Sound", true)]);
}

fn a_program_that_is_no_worker_is_refused() {
    let mut bench = Bench::new();
    bench.testbed.launch.args = vec!["--list".into()];
    let observer = Observer::default();
    let session = Session::new(bench.testbed.clone(), &bench.store, &observer).unwrap();
    let error = session
        .with_budget(bench.budget, &bench.effort)
        .tune(vec![assignment(SMALL, space(&["none"], 1))])
        .unwrap_err();
    assert!(error.to_string().contains("install matching versions"), "{error}");
}
