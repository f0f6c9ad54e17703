use std::sync::{Arc, LazyLock};

use kernsmith_core::predict::{Memo, Predictor, PredictorError, Shape};
use kernsmith_core::{Config, DeviceKind, FailureKind, Problem, Rules};
use kernsmith_tune::learn::{self, Adviser, EdgeCheck, Lesson, Race};
use kernsmith_tune::search::Search;

use crate::geometric_mean;
use crate::simulated::{Simulated, problems, timed};

/// A search that starts from advice, and what it teaches.
fn tune(problem: &Problem, adviser: &Adviser, evaluations: usize) -> (Config, Lesson) {
    let device = Simulated::of(problem);
    let (space, mut evaluator) = (device.space(), device.evaluator(0));
    let mut search = Search::new(adviser.inform(problem, space.clone()), 0);
    let suggestions = space.default_config().cloned().into_iter().chain(adviser.suggestions(problem, &space));
    suggestions.for_each(|config| search.suggest(config));
    search.run(&mut evaluator, evaluations, 1);
    let winner = search.best().unwrap().0.clone();
    let race = Race { winner: winner.clone(), speedup: device.vendor_us() / device.time_us(&winner) };
    (winner, Lesson::new(problem.clone(), space, evaluator.log, Some(race)).unwrap())
}

fn lessons(problems: &[Problem]) -> Vec<Lesson> {
    problems.iter().map(|problem| tune(problem, &Adviser::new(Predictor::default()), 32).1).collect()
}

fn parse(text: &str) -> Problem {
    text.parse().unwrap()
}

static LESSONS: LazyLock<Vec<Lesson>> = LazyLock::new(|| lessons(&problems(160, 3)));
static PREDICTOR: LazyLock<Predictor> =
    LazyLock::new(|| Predictor::from_bytes(&learn::train(&LESSONS, "driver").to_bytes()).unwrap());

#[test]
fn unseen_shapes_get_nearly_tuned_speed_and_keep_clear_of_the_vendor() {
    let (mut predicted, mut default, mut served, mut tuned) = (vec![], vec![], vec![], vec![]);
    for problem in problems(60, 4) {
        let device = Simulated::of(&problem);
        let prediction = PREDICTOR.choose(&problem, &device).unwrap();
        assert!(device.is_legal(&prediction.config));
        let (time_us, optimum_us) = (device.time_us(&prediction.config), device.optimum_us());
        predicted.push(optimum_us / time_us);
        default.push(optimum_us / device.time_us(device.space().default_config().unwrap()));
        served.push(if prediction.beats_vendor { device.vendor_us() / time_us } else { 1.0 });
        tuned.push((device.vendor_us() / optimum_us).max(1.0));
    }
    let worst = served.iter().copied().fold(1.0, f64::min);
    let [predicted, default, served, tuned] = [predicted, default, served, tuned].map(geometric_mean);
    assert!(predicted > 0.9 && default < 0.85, "{predicted} against {default}");
    assert!(worst >= 0.9 && served - 1.0 > 0.7 * (tuned - 1.0), "{served} of {tuned}, at worst {worst}");
}

#[test]
fn a_few_measurements_close_most_of_the_gap() {
    let adviser = Adviser::new(PREDICTOR.clone());
    let fraction = geometric_mean(problems(30, 5).iter().map(|problem| {
        let device = Simulated::of(problem);
        device.optimum_us() / device.time_us(&tune(problem, &adviser, 10).0)
    }));
    assert!(fraction > 0.97, "{fraction}");
}

#[test]
fn cross_validation_judges_only_what_was_measured() {
    let lessons = &LESSONS[..60];
    let held_out = learn::hold_out(lessons);
    let [quality] = &learn::quality(&held_out, lessons)[..] else { panic!("one kind has one model") };
    assert_eq!((quality.kind.as_str(), quality.shapes), ("gemm f32", 60));
    assert!(quality.unmeasured > 0 && quality.default < quality.predicted && quality.predicted < 1.0, "{quality:?}");
}

#[test]
fn it_chooses_only_what_is_legal_verified_and_like_what_it_knows() {
    let problem = parse("gemm:500x600x700");
    let device = Simulated::of(&problem);
    let first = PREDICTOR.choose(&problem, &device).unwrap().config;
    let all_but_first = |config: &Config| *config != *first && device.is_legal(config);
    assert_ne!(PREDICTOR.choose(&problem, &all_but_first).unwrap().config, first);
    assert_eq!(PREDICTOR.choose(&problem, &|_: &Config| false), None);
    for other in ["gemm:500x600x700,dtype=f64", "gemm:500x600x700,trans=NT", "gemm:0x600x700", "dot:1000"] {
        assert_eq!(PREDICTOR.choose(&parse(other), &device), None, "{other}");
    }

    let mut doubted = PREDICTOR.clone();
    learn::keep_verified(
        &mut doubted,
        &[EdgeCheck { problem: parse("gemm:1x5x9"), member: (*first).clone(), config: (*first).clone() }],
    );
    assert_ne!(doubted.choose(&problem, &device).unwrap().config, first);
}

#[test]
fn every_member_is_checked_on_edges_of_each_variant_that_it_serves_but_only_once() {
    let space_of = |problem: &Problem| Simulated::of(problem).space();
    let checks =
        learn::edge_checks(&mut PREDICTOR.clone(), &Predictor::default(), &LESSONS, DeviceKind::Cpu, &space_of);
    for member in &PREDICTOR.models[0].members {
        for variant in &member.variants {
            let own = checks.iter().filter(|check| check.member == member.config);
            let edges: Vec<_> = own.filter(|check| Shape::of(&check.problem).unwrap().variant == *variant).collect();
            let gemms = || edges.iter().map(|check| check.problem.as_gemm().unwrap());
            assert!(gemms().any(|gemm| gemm.beta_zero) && gemms().any(|gemm| gemm.align < 16), "{}", member.config);
            assert!(gemms().all(|&gemm| gemm.validate().is_ok() && Simulated(gemm).is_legal(&member.config)));
        }
    }
    assert_eq!(learn::edge_checks(&mut PREDICTOR.clone(), &PREDICTOR, &LESSONS, DeviceKind::Cpu, &space_of), []);
}

#[test]
fn a_compiled_kernel_is_chosen_only_for_the_alignments_that_it_was_checked_with() {
    /// Like a CUDA kernel, it has a binary for each alignment of A.
    struct Compiled(Simulated);
    impl Rules for Compiled {
        fn is_legal(&self, config: &Config) -> bool {
            self.0.is_legal(config)
        }
        fn binaries(&self, config: &Config) -> Vec<String> {
            vec![format!("{config} {}", self.0.0.lda.trailing_zeros().min(2))]
        }
    }
    let space_of = |problem: &Problem| {
        let mut space = Simulated::of(problem).space();
        space.families.iter_mut().for_each(|family| family.rules = Arc::new(Compiled(Simulated::of(problem))));
        space
    };
    let lessons = lessons(&["gemm:512x512x511", "gemm:600x512x511"].map(parse));
    let mut predictor = learn::train(&lessons, "driver");
    for check in learn::edge_checks(&mut predictor, &Predictor::default(), &lessons, DeviceKind::Cuda, &space_of) {
        let rules = Compiled(Simulated::of(&check.problem));
        predictor.models[0].binaries.extend(rules.binaries(&check.config));
    }
    let is_served = |k: usize| {
        let problem = parse(&format!("gemm:550x512x{k},lda={k}"));
        predictor.choose(&problem, &Compiled(Simulated::of(&problem))).is_some()
    };
    assert_eq!([509, 511, 510].map(is_served), [true, true, false]);

    let mut again = learn::train(&lessons, "driver");
    assert_eq!(learn::edge_checks(&mut again, &predictor, &lessons, DeviceKind::Cuda, &space_of), []);
    assert_eq!(again, predictor);
}

#[test]
fn a_range_is_predicted_between_its_points_and_not_far_from_them() {
    let predictor = learn::train(&lessons(&learn::parse_problems("gemm:1..512x1024x4096").unwrap()), "driver");
    let fraction = geometric_mean([6, 21, 40, 77, 150, 300, 444].map(|m| {
        let problem = parse(&format!("gemm:{m}x1024x4096"));
        let device = Simulated::of(&problem);
        let prediction = predictor.choose(&problem, &device).unwrap();
        assert!(prediction.beats_vendor || m > 100, "{problem}");
        device.optimum_us() / device.time_us(&prediction.config)
    }));
    assert!(fraction > 0.93, "{fraction}");
    let far = parse("gemm:4096x16x16");
    assert_eq!(predictor.choose(&far, &Simulated::of(&far)), None);
}

#[test]
fn a_configuration_that_ever_failed_is_never_a_member() {
    let config = |bn: i64| "kernel=tiled,bm=64,bk=16,split=1,order=rows".parse::<Config>().unwrap().with("bn", bn);
    let lesson = |text: &str, outcome| {
        let outcomes = [(config(64), outcome), (config(32), timed(9.0))];
        Lesson::new(parse(text), Simulated::of(&parse(text)).space(), outcomes, None).unwrap()
    };
    let lessons = [lesson("gemm:64x64x64", timed(1.0)), lesson("gemm:65x64x64", Err(FailureKind::Wrong.because("")))];
    let (predictor, problem) = (learn::train(&lessons, "driver"), parse("gemm:64x64x64"));
    let prediction = predictor.choose(&problem, &Simulated::of(&problem)).unwrap();
    assert_eq!((&*prediction.config, prediction.beats_vendor), (&config(32), false));
}

#[test]
fn the_nearest_winners_are_suggested_with_values_that_the_space_has() {
    let config = |bm: i64| "kernel=tiled,bn=64,bk=16,split=1,order=rows".parse::<Config>().unwrap().with("bm", bm);
    let mut adviser = Adviser::new(Predictor::default());
    adviser.add_winner(&parse("gemm:2x2x2"), config(16));
    adviser.add_winner(&parse("gemm:2000x512x512"), config(128));
    adviser.add_winner(&parse("gemm:600x512x512"), config(32));
    adviser.add_foreign_winner(&parse("gemm:512x512x512"), config(72));
    let problem = parse("gemm:512x512x512");
    assert_eq!(adviser.suggestions(&problem, &Simulated::of(&problem).space()), [32, 128, 64].map(config));
}

#[test]
fn a_damaged_blob_is_refused_or_harmless() {
    let bytes = learn::train(&LESSONS[..3], "driver").to_bytes();
    assert_eq!(Predictor::from_bytes(&[200, 1]), Err(PredictorError::Version(200)));
    assert_eq!(Predictor::from_bytes(&bytes[..bytes.len() / 2]), Err(PredictorError::Damaged));
    for position in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[position] ^= 0x75;
        if let Ok(predictor) = Predictor::from_bytes(&damaged) {
            predictor.choose(&problems(1, 3)[0], &|_: &Config| true);
        }
    }
}

#[test]
fn the_memo_keeps_what_is_used_and_forgets_the_rest() {
    let memo = Memo::new(8);
    for key in 0..100 {
        assert_eq!(memo.get_or_insert_with(&0, || key), 0);
        memo.get_or_insert_with(&key, || key);
    }
    assert_eq!([99, 50].map(|key| memo.get_or_insert_with(&key, || -1)), [99, -1]);
}
