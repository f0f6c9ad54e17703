use std::sync::LazyLock;

use kernsmith_core::predict::{Memo, Predictor, PredictorError};
use kernsmith_core::{Config, FailureKind, Problem, Rules, Space};
use kernsmith_tune::learn::{self, Example, HeldOut, Purpose, Race, Validation, WarmStart};
use kernsmith_tune::search::Search;

use crate::geometric_mean;
use crate::simulated::{Simulated, problems, timed};

/// A search that starts from advice, and what it teaches.
fn tune(problem: &Problem, space: Space, warm_start: &WarmStart, evaluations: usize) -> (Config, Example) {
    let device = Simulated::of(problem);
    let mut evaluator = device.evaluator(0);
    let mut search = Search::new(space.clone(), 0);
    let suggestions = space.default_config().cloned().into_iter().chain(warm_start.suggestions(problem, &space));
    suggestions.for_each(|config| search.suggest(config));
    search.run(|config| evaluator.evaluate(config), evaluations, 1);
    let winner = search.best().unwrap().0.clone();
    let race = Race { winner: winner.clone(), speedup: device.vendor_us() / device.time_us(&winner) };
    (winner, Example::new(problem.clone(), space, evaluator.log, Some(race)).unwrap())
}

pub fn space(problem: &Problem) -> Space {
    Simulated::of(problem).space()
}

pub fn examples(problems: &[Problem], space_of: fn(&Problem) -> Space) -> Vec<Example> {
    problems.iter().map(|it| tune(it, space_of(it), &WarmStart::new(Predictor::default()), 32).1).collect()
}

pub fn train(examples: &[Example]) -> Predictor {
    learn::train(examples, &Predictor::default(), Purpose::Service)
}

pub fn parse(text: &str) -> Problem {
    text.parse().unwrap()
}

pub static EXAMPLES: LazyLock<Vec<Example>> = LazyLock::new(|| examples(&problems(160, 3), space));
pub static PREDICTOR: LazyLock<Predictor> =
    LazyLock::new(|| Predictor::from_bytes(&train(&EXAMPLES).to_bytes()).unwrap());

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
fn a_verdict_from_few_races_keeps_a_margin() {
    for examples in EXAMPLES.chunks_exact(40) {
        assert!(train(examples).models[0].verdict.as_ref().unwrap().margin > 0.01);
    }
}

#[test]
fn a_few_measurements_close_most_of_the_gap() {
    let warm_start = WarmStart::new(PREDICTOR.clone());
    let fraction = geometric_mean(problems(30, 5).iter().map(|problem| {
        let device = Simulated::of(problem);
        device.optimum_us() / device.time_us(&tune(problem, device.space(), &warm_start, 10).0)
    }));
    assert!(fraction > 0.97, "{fraction}");
}

#[test]
fn cross_validation_judges_the_shapes_that_it_is_asked_to() {
    let judged = problems(60, 3);
    let validation = |held_out: HeldOut| {
        let device = Simulated::of(&held_out.problem);
        let [predicted, default] =
            [&held_out.choice, &held_out.default].map(|it| device.optimum_us() / device.time_us(it));
        Validation { held_out, predicted, default, vendor: Some(device.optimum_us() / device.vendor_us()) }
    };
    let validations: Vec<_> =
        learn::hold_out(&EXAMPLES[..80], |it| judged.contains(it)).into_iter().map(validation).collect();
    let [quality] = &learn::quality(&validations)[..] else { panic!("one kind has one model") };
    assert_eq!((quality.kind.as_str(), quality.shapes), ("gemm f32", 60));
    assert!(quality.default < quality.predicted && quality.predicted < 1.0, "{quality:?}");
    assert!(Some(1.0) < quality.served_over_vendor && quality.served_over_vendor < quality.tuned_over_vendor);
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
}

#[test]
fn a_range_is_predicted_between_its_points_and_not_far_from_them() {
    let predictor = train(&examples(&learn::parse_problems("gemm:1..512x1024x4096").unwrap(), space));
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
    let example = |text: &str, outcome| {
        let outcomes = [(config(64), outcome), (config(32), timed(9.0))];
        Example::new(parse(text), Simulated::of(&parse(text)).space(), outcomes, None).unwrap()
    };
    let examples =
        [example("gemm:64x64x64", timed(1.0)), example("gemm:65x64x64", Err(FailureKind::Wrong.because("")))];
    let (predictor, problem) = (train(&examples), parse("gemm:64x64x64"));
    let prediction = predictor.choose(&problem, &Simulated::of(&problem)).unwrap();
    assert_eq!((&*prediction.config, prediction.beats_vendor), (&config(32), false));
}

#[test]
fn the_nearest_winners_are_suggested_with_values_that_the_space_has() {
    let config = |bm: i64| "kernel=tiled,bn=64,bk=16,split=1,order=rows".parse::<Config>().unwrap().with("bm", bm);
    let mut warm_start = WarmStart::new(Predictor::default());
    warm_start.add_winner(&parse("gemm:2x2x2"), config(16));
    warm_start.add_winner(&parse("gemm:2000x512x512"), config(128));
    warm_start.add_winner(&parse("gemm:600x512x512"), config(32));
    warm_start.add_foreign_winner(&parse("gemm:512x512x512"), config(72));
    let problem = parse("gemm:512x512x512");
    assert_eq!(warm_start.suggestions(&problem, &Simulated::of(&problem).space()), [32, 128, 64].map(config));
}

#[test]
fn a_damaged_blob_is_refused_or_harmless() {
    let bytes = train(&EXAMPLES[..3]).to_bytes();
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

/// Plan files and stores hold such blobs. A change that fails this must go on reading them, under their version.
#[test]
fn a_predictor_of_the_first_format_still_makes_its_choices() {
    let blob = include_bytes!("fixtures/predictor-v1.bin");
    let predictor = Predictor::from_bytes(blob).unwrap();
    let choice = |problem: &Problem| {
        let chosen = predictor.choose(problem, &Simulated::of(problem)).unwrap();
        format!("{problem} {} {}\n", chosen.config, chosen.beats_vendor)
    };
    assert_eq!(problems(12, 4).iter().map(choice).collect::<String>(), include_str!("fixtures/predictor-v1.txt"));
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
