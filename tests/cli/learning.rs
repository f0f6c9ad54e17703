//! Replays, ranges, levels and the predictor.

use kernsmith_core::plan::{Location, Plan};
use kernsmith_core::predict::Predictor;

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
