//! Levels, and the predictor that they leave.

use std::sync::Mutex;
use std::time::Duration;

use kernsmith_core::predict::Predictor;
use kernsmith_core::{DeviceId, Problem};
use kernsmith_tune::learn::{Case, Suite};
use kernsmith_tune::session::{Event, LevelSummary, Observer, Session};

use crate::bench::Bench;
use crate::planted;

crate::tests![
    a_suite_resumes_and_ends_with_its_quality,
    a_suite_on_cuda_glances_and_still_races_the_best_of_each_side,
    a_suite_that_outlasts_its_budget_leaves_a_predictor,
    a_kernel_that_fails_on_edge_shapes_is_never_predicted,
    a_kernel_that_is_wrong_in_any_search_is_barred_at_once,
    the_types_of_an_operation_are_trained_together,
];

fn tune_level(bench: &Bench, problems: usize, evaluations: usize, observer: &Observer<'_>) -> LevelSummary {
    let case = |m| Case { problem: format!("gemm:{}x5x40", m + 4).parse().unwrap(), evaluations, is_short: false };
    let suite = Suite { cases: (0..problems).map(case).collect(), estimate: Duration::ZERO };
    let session = Session::new(bench.testbed.clone(), &bench.store, observer).unwrap();
    session.with_budget(bench.budget, &bench.effort).tune_level(&suite, &|_| planted::space(&["none"], 4)).unwrap()
}

fn a_suite_resumes_and_ends_with_its_quality() {
    let bench = Bench::new();
    let begun = tune_level(&bench, 1, 2, &Observer::default());
    assert_eq!((begun.finished, begun.evaluations, begun.quality.len()), (1, 2, 0));
    let whole = tune_level(&bench, 8, 4, &Observer::default());
    assert_eq!((whole.finished, whole.evaluations), (8, 8 * 4 - 2));
    assert_eq!((whole.quality[0].shapes, whole.quality[0].predicted), (8, 1.0));
    assert!(whole.quality[0].default < 0.99);
}

fn a_suite_on_cuda_glances_and_still_races_the_best_of_each_side() {
    let mut bench = Bench::new();
    bench.testbed.device.id = DeviceId::Cuda(0);
    bench.install("Vendor", "");
    assert_eq!(tune_level(&bench, 1, 4, &Observer::default()).evaluations, 4);

    let mut timings: Vec<_> = bench.evaluations("gemm:4x5x40").into_iter().map(|it| it.outcome.unwrap()).collect();
    timings.sort_by(|a, b| b.time_us.total_cmp(&a.time_us));
    let expected = [0.0, 1.0, 2.0, 3.0].map(|speed| (planted::SLOWEST_US - speed, 1));
    assert_eq!(timings.iter().map(|it| (it.time_us, it.samples)).collect::<Vec<_>>(), expected);

    let winner = bench.store.winner(&bench.key(), &"gemm:4x5x40".parse().unwrap()).unwrap().unwrap();
    let vendor = winner.best_vendor().unwrap().1;
    assert_eq!((winner.config.size("speed"), winner.timing.samples), (Some(3), 3));
    assert_eq!((vendor.timing.time_us, vendor.default_us), (planted::VENDOR_US - 5.0, planted::VENDOR_US));
    assert_eq!(bench.measurements("gemm:4x5x40").iter().filter(|it| it.raced).count(), 3);
}

fn stored(bench: &Bench) -> Predictor {
    Predictor::from_bytes(&bench.store.predictor(&bench.key()).unwrap().unwrap().model).unwrap()
}

fn a_suite_that_outlasts_its_budget_leaves_a_predictor() {
    let mut bench = Bench::new();
    for problem in ["gemm:4x5x40", "gemm:5x5x40"] {
        bench.tune(problem, planted::space(&["none"], 4));
    }
    (bench.budget, bench.testbed.patience) = (Duration::from_secs(1), Duration::from_secs(100));
    let stuck = Case { problem: "gemm:6x5x40".parse().unwrap(), evaluations: 4, is_short: false };
    let space_of = |problem: &Problem| planted::space(&[if *problem == stuck.problem { "hang" } else { "none" }], 4);
    let (suite, observer) = (Suite { cases: vec![stuck.clone()], estimate: Duration::ZERO }, Observer::default());
    let summary = Session::new(bench.testbed.clone(), &bench.store, &observer).unwrap().tune_level(&suite, &space_of);
    assert_eq!((summary.unwrap().finished, stored(&bench).models[0].anchors.len()), (0, 2));
}

fn a_kernel_that_is_wrong_in_any_search_is_barred_at_once() {
    let bench = Bench::new();
    tune_level(&bench, 2, 4, &Observer::default());
    let is_barred = || stored(&bench).models[0].barred.iter().any(|(kernel, _)| kernel.text("fault") == Some("half"));
    assert!(!is_barred());
    assert!(bench.tune("gemm:9x5x40", planted::space(&["half"], 1)).result.is_err());
    assert!(is_barred());
}

fn the_types_of_an_operation_are_trained_together() {
    let (bench, observer) = (Bench::new(), Observer::default());
    let train = |problem: &str| {
        let mut session = Session::new(bench.testbed.clone(), &bench.store, &observer).unwrap();
        session.train(&[problem.parse().unwrap()], &|_| planted::space(&["none"], 4), bench.budget).unwrap();
    };
    for problem in ["gemm:4x5x40", "gemm:5x5x40", "gemm:4x5x40,math=tf32", "gemm:5x5x40,math=tf32"] {
        bench.tune(problem, planted::space(&["none"], 4)).result.unwrap();
    }
    train("gemm:4x5x40");
    let [one, other] = &stored(&bench).models[..] else { panic!("each type has a model") };
    assert_eq!(one.ranker, other.ranker);
}

/// The planted kernels know nothing of padding, batches or beta, which no problem of the suite has.
fn a_kernel_that_fails_on_edge_shapes_is_never_predicted() {
    let (bench, warnings) = (Bench::new(), Mutex::new(String::new()));
    let on_event = |event: Event<'_>| {
        if let Event::Warning(text) = event {
            warnings.lock().unwrap().push_str(text);
        }
    };
    assert_eq!(tune_level(&bench, 2, 4, &Observer { on_event: &on_event, ..Observer::default() }).finished, 2);
    assert!(warnings.lock().unwrap().contains("left out of the predictor"));

    let predictor = stored(&bench);
    assert_eq!(predictor.choose(&"gemm:4x5x40".parse().unwrap(), &|_: &_| true), None);
    assert_eq!((predictor.models[0].members.len(), predictor.models[0].barred.len()), (1, 1));
    assert_eq!(bench.store.predictor(&bench.key()).unwrap().unwrap().binaries.len(), 0);
}
