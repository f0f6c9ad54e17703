//! Replays, ranges, levels and the predictor.

use kernsmith_core::plan::{Location, Plan};
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Config, Device, DeviceKind, FailureKind, Problem, Timing};
use kernsmith_cpu::Servable;
use kernsmith_tune::learn::{self, Example, Levels, Purpose, Race};

use crate::user::{User, column, list};

const ALONE: &str = "--device cpu --threads 1 --vendor none";

#[test]
fn replay_finds_the_optimum_sooner_than_chance_and_repeats_by_seed() {
    let user = User::new();
    let row = |i: usize| format!("{},{},{}\n", i / 30, i % 30, 1 + (i / 30).abs_diff(7) + (i % 30).abs_diff(22));
    user.write("space.csv", (0..900).map(row).fold("x,y,time_ms\n".to_owned(), |text, row| text + &row));

    let model = user.json("replay space.csv --evaluations 40 --seed 3");
    assert_eq!(
        (&model["best_ms"], &model["optimum_ms"], &model["evaluations"]),
        (&1.0.into(), &1.0.into(), &40.into())
    );
    assert_eq!(model, user.json("replay space.csv --evaluations 40 --seed 3"));
    let random = user.json("replay space.csv --evaluations 40 --strategy random --runs 10");
    assert!(random["fraction_of_optimum"].as_f64().unwrap() < 0.7);
    assert!(user.run("replay space.csv --evaluations 40 --seed 3").expect(0).stdout.contains("1 ms with x=7,y=22"));

    user.write("other.csv", "m,n,k\n1,2,3\n");
    user.run("replay other.csv").expect(2).says("time_ms");
    user.run("replay missing.csv").expect(2).says("missing.csv");
}

#[test]
fn a_range_is_tuned_at_a_few_points_and_predicted_between_them() {
    let user = User::new();
    let tuned = user.tune("gemm:8..16x24x16");
    assert_eq!(column(&tuned, "problem"), ["gemm:8x24x16", "gemm:13x24x16", "gemm:16x24x16"]);

    let shapes = "gemm:13x24x16 gemm:11x24x16 gemm:11x24x16,trans=TN gemm:200x2x300";
    let rows = list(&user.json(&format!("bench {shapes} {ALONE}")), "results");
    assert_eq!(column(&rows, "origin"), ["tuned", "predicted", "default", "default"]);

    let untuned = list(&user.json(&format!("bench gemm:11x24x16 {ALONE} --store empty.db")), "results");
    assert_eq!(rows[1]["config"], untuned[0]["config"]);

    let plan = Plan::read(&Location::plan_beside(&user.path("store.db"))).unwrap();
    assert_eq!(Predictor::from_bytes(&plan.devices[0].predictor).unwrap().models[0].anchors.len(), 3);
    user.run("tune gemm:16..8x24x16").expect(2).says("LOW..HIGH");
}

#[test]
fn a_level_prints_its_estimate_and_takes_no_input() {
    let user = User::new();
    let ran = user.run(&format!("tune --level blas3=simple --budget 1ms --json {ALONE}")).expect(0).says("takes about");
    let level = &list(&ran.json(), "levels")[0];
    assert!(level["finished"].as_u64() < level["problems"].as_u64(), "{level}");
    user.run("tune --level hard").expect(2).says("intermediate");
    user.run("tune --level simple gemm:8x8x8").expect(2).says("--level");
}

fn products(level: &str, device: &Device) -> Vec<Problem> {
    level.parse::<Levels>().unwrap().suite(device).cases.into_iter().map(|case| case.problem).collect()
}

/// An example on which the default has this speed-up over the vendor, and on which another kernel may have failed.
fn example(problem: &Problem, device: &Device, speedup: f64, failed: Option<&Config>) -> Example {
    let space = kernsmith_cpu::space(problem, device);
    let winner = space.default_config().unwrap().clone();
    let time = (winner.clone(), Ok(Timing { time_us: 1.0, spread: 0.0, samples: 1 }));
    let failure = failed.map(|config| (config.clone(), Err(FailureKind::Wrong.because(""))));
    Example::new(problem.clone(), space, failure.into_iter().chain([time]), Some(Race { winner, speedup })).unwrap()
}

/// The vendor is as made up as the times: it loses on thin products, and wins on the others.
#[test]
fn after_the_lowest_level_most_unseen_products_get_a_checked_default_and_the_right_verdict() {
    let device = kernsmith_cpu::devices(Some(2)).unwrap().remove(0);
    let thinness = |problem: &Problem| problem.as_gemm().map(|gemm| gemm.m.min(gemm.n)).unwrap();
    let speedup = |problem: &Problem| (60.0 / thinness(problem) as f64).sqrt().min(2.0);
    let examples: Vec<_> =
        products("blas3=simple", &device).iter().map(|it| example(it, &device, speedup(it), None)).collect();
    let mut predictor = learn::train(&examples, &Predictor::default(), Purpose::Service);
    let space_of = |problem: &Problem| kernsmith_cpu::space(problem, &device);
    let checks = learn::edge_checks(&mut predictor, &Predictor::default(), &examples, DeviceKind::Cpu, &space_of);

    let is_long = |problem: &Problem| {
        let gemm = problem.as_gemm().unwrap();
        kernsmith_dispatch::repays_prediction([gemm.m * gemm.batch, gemm.n, gemm.k].map(|size| size as u64), gemm.dtype)
    };
    let unseen = Vec::from_iter(products("blas3=intermediate", &device).into_iter().skip(72).filter(is_long).take(200));
    let (mut verified, mut served, mut lost) = (0, 0, 0);
    for problem in &unseen {
        let rules = kernsmith_cpu::Plan::rules(problem, &device).unwrap();
        let Some((config, _)) = predictor.verified_default(problem, &*rules) else { continue };
        assert_eq!(Some(&config), space_of(problem).default_config());
        let kernel = rules.kernel(&config);
        assert!(checks.iter().any(|check| check.member == kernel), "{config}");
        let is_served = predictor.advantage_of_default(problem).is_some_and(|advantage| advantage > 0.02);
        verified += 1;
        served += usize::from(is_served);
        lost += usize::from(is_served && speedup(problem) < 0.9);
    }
    // The number of distinct kernels, and so these counts, depend on the instruction set and the caches.
    assert!(verified >= 160 && served >= 70 && lost <= 4, "{verified}, {served}, {lost}");
}

#[test]
fn a_default_whose_kernel_failed_is_not_predicted() {
    let device = kernsmith_cpu::devices(Some(1)).unwrap().remove(0);
    let [low, between, high] = [96, 100, 104].map(|m| format!("gemm:{m}x64x64").parse::<Problem>().unwrap());
    let rules = kernsmith_cpu::Plan::rules(&between, &device).unwrap();
    let train = |failed: Option<&Config>| {
        let examples = [example(&low, &device, 2.0, None), example(&high, &device, 2.0, failed)];
        learn::train(&examples, &Predictor::default(), Purpose::Service)
    };
    let mut predictor = train(None);
    let (default, version) = predictor.verified_default(&between, &*rules).unwrap();
    // It is the same kernel with other blocks.
    let failed = default.with("kc", 8);
    assert_eq!(train(Some(&failed)).verified_default(&between, &*rules), None);
    learn::bar(&mut predictor, &high, &failed, version);
    assert_eq!(predictor.verified_default(&between, &*rules), None);
}

/// The first release ranked on the CPU too. Such a predictor is made here by hiding the default from training.
#[test]
fn a_stored_cpu_predictor_with_a_ranker_serves_the_default_until_the_next_tune_rebuilds_it() {
    let (user, device) = (User::new(), kernsmith_cpu::devices(Some(1)).unwrap().remove(0));
    let tuned = user.tune("gemm:8..16x24x16");
    let ranked = |problem: &str| {
        let problem: Problem = problem.parse().unwrap();
        let mut space = kernsmith_cpu::space(&problem, &device);
        space.families.iter_mut().for_each(|family| family.rules = std::sync::Arc::new(|_: &Config| true));
        let time = (space.default_config().unwrap().clone(), Ok(Timing { time_us: 1.0, spread: 0.0, samples: 1 }));
        Example::new(problem, space, [time], None).unwrap()
    };
    let examples: Vec<_> = column(&tuned, "problem").into_iter().chain(["gemm:11x24x16"]).map(ranked).collect();
    let old =
        learn::train(&examples, &Predictor { software: device.software.clone(), models: vec![] }, Purpose::Service);
    let store = kernsmith_tune::store::Store::open(&user.path("store.db")).unwrap();
    let key = kernsmith_core::plan::DeviceKey::of(&device);
    store.save_predictor(&key, old.to_bytes(), &[]).unwrap();
    store.publish().unwrap();
    let has_ranker =
        || Predictor::from_bytes(&store.predictor(&key).unwrap().unwrap().model).unwrap().models[0].ranker.is_trained();
    let origin = || list(&user.json(&format!("bench gemm:11x24x16 {ALONE}")), "results")[0]["origin"].clone();

    assert!(has_ranker() && origin() == "predicted");
    user.tune("dot:100");
    assert!(!has_ranker() && origin() == "predicted");
}
