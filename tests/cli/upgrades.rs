//! `store check` after an upgrade. The workers' clock is simulated, so no verdict rests on real times.

use kernsmith_core::plan::{Entry, Plan};
use serde_json::Value;

use crate::user::{Ran, User, column, list};

const SLOW: (&str, &str) = ("VENDOR_MS", "6");
const AS_FAST: (&str, &str) = ("VENDOR_MS", "0");

fn run(user: &User, words: &str, clock: &[(&str, &str)]) -> Ran {
    let mut command = user.command(&format!("{words} --json"));
    command.env("KERNSMITH_WORKER", user.path("worker")).envs(clock.iter().copied()).output().unwrap().into()
}

/// A user with one winner, which is four times as fast as the library `libblas.so`.
fn with_a_winner() -> User {
    let user = User::new();
    user.compile_library("libblas.so", include_str!("fixtures/simulated_blas.c"));
    user.write_script("worker", "#!/bin/sh\nLD_PRELOAD=./libblas.so exec \"$KERNSMITH\" \"$@\"\n");
    let tune = "tune gemm:4x4x4 --device cpu --threads 1 --vendor libblas.so --evaluations 1 --budget 10m";
    let row = only_row(&run(&user, tune, &[SLOW]).expect(0));
    assert_eq!((&row["served"], &row["speedup"]), (&"generated".into(), &4.0.into()));
    user
}

fn only_row(ran: &Ran) -> Value {
    let [row] = list(&ran.json(), "results").try_into().unwrap();
    row
}

/// What the plan file would serve.
fn published(user: &User) -> Vec<Entry> {
    let plan = Plan::read(&user.path("store.db.plan")).unwrap();
    plan.devices.into_iter().flat_map(|section| section.entries.into_values()).collect()
}

#[test]
fn a_winner_is_kept_until_the_vendor_catches_up() {
    let user = with_a_winner();
    let check = |clock| only_row(&run(&user, "store check --vendor libblas.so", &[clock]).expect(0));
    assert_eq!(check(SLOW)["verdict"], "kept");
    assert!(published(&user)[0].rivals[0].beaten);

    let row = check(AS_FAST);
    assert_eq!((&row["verdict"], &row["served"]), (&"retired".into(), &"vendor".into()));
    assert_eq!(column(&user.winners(""), "served"), ["vendor"]);
    assert!(!published(&user)[0].rivals[0].beaten);
}

#[test]
fn a_winner_that_now_fails_is_retired_and_an_older_store_does_not_bring_it_back() {
    let user = with_a_winner();
    user.write("older.db", user.read("store.db"));
    let row = only_row(&run(&user, "store check --vendor none", &[("KERNELS_CRASH", "1")]).expect(1));
    assert_eq!((&row["verdict"], &row["status"]), (&"retired".into(), &"crash".into()));
    assert!(user.winners("").is_empty() && published(&user).is_empty());

    user.run("store merge older.db").expect(0);
    assert!(user.winners("").is_empty() && published(&user).is_empty());
}

#[test]
fn a_verdict_against_a_library_that_is_not_found_is_left_as_it_is() {
    let user = with_a_winner();
    let before = published(&user);
    std::fs::remove_file(user.path("libblas.so")).unwrap();
    run(&user, "store check", &[SLOW]).expect(0).says("left 1 winner").says("against BLAS, which is not found");
    assert_eq!(published(&user), before);
}

#[test]
fn a_check_races_the_library_that_tune_raced_and_no_other() {
    let user = with_a_winner();
    let row = only_row(&run(&user, "store check", &[SLOW]).expect(0));
    assert_eq!((&row["verdict"], column(&list(&row, "vendors"), "name")), (&"kept".into(), vec!["BLAS"]));
    assert!(published(&user)[0].rivals[0].beaten);
}

#[test]
fn a_win_on_a_busy_machine_waits_for_a_steady_race_and_then_outlasts_a_busy_one() {
    let user = with_a_winner();
    let busy = [("VENDOR_MS", "600"), ("BUSY", "6000")];
    let tune = "tune gemm:4x4x4 --device cpu --threads 1 --vendor libblas.so --evaluations 1 --budget 10m";
    user.run("store remove --all --yes").expect(0);
    let row = only_row(&run(&user, tune, &busy).expect(0).says("too busy to confirm 1 win"));
    assert!(row["served"] == "vendor" && row["unconfirmed"] == true && row["speedup"].as_f64().unwrap() > 100.0);
    assert!(!published(&user)[0].rivals[0].beaten);

    let row = only_row(&run(&user, tune, &[SLOW]).expect(0));
    assert!(row["served"] == "generated" && row["reused"] == false && published(&user)[0].rivals[0].beaten);
    assert_eq!(only_row(&run(&user, "store check", &busy).expect(0).says("is busy"))["verdict"], "unchecked");
    assert!(published(&user)[0].rivals[0].beaten);
}

#[test]
fn a_clear_win_in_a_noisy_race_counts_if_the_vendor_was_no_slower_than_in_the_program() {
    let served = |recorded_s: u32| {
        let user = with_a_winner();
        user.run("store remove --all --yes").expect(0);
        user.write(
            "calls.csv",
            format!("problem,calls,time_us,unsupported\ngemm:4x4x4,2,{},\n", 2_000_000 * recorded_s),
        );
        let tune = "tune calls.csv --device cpu --threads 1 --vendor libblas.so --evaluations 1 --budget 10m";
        only_row(&run(&user, tune, &[("VENDOR_MS", "600"), ("BUSY", "6000")]).expect(0))["served"].clone()
    };
    assert_eq!([served(7), served(1)], ["generated", "vendor"]);
}

#[test]
fn each_logged_row_is_judged_by_its_own_library() {
    let user = with_a_winner();
    user.compile_library("libblas_fast.so", &format!("#define FAST\n{}", include_str!("fixtures/simulated_blas.c")));
    let tune = |libraries: &[&str], flags: &str| {
        let rows: String = libraries.iter().map(|library| format!("gemm:4x4x4,10,{library}\n")).collect();
        user.write("calls.csv", format!("problem,calls,library\n{rows}"));
        let mut command = user.command(&format!("tune calls.csv --device cpu --threads 1 --evaluations 1 {flags}"));
        command.env("KERNSMITH_WORKER", user.path("worker")).envs([SLOW]);
        Ran::from(command.output().unwrap()).expect(0).stdout
    };
    // Tuning for another program keeps the first one's verdict.
    assert!(tune(&["libblas_fast.so"], "").contains("  BLAS is used"));
    assert_eq!(published(&user)[0].rivals.iter().map(|rival| rival.beaten).collect::<Vec<_>>(), [false, true]);

    let table = tune(&["libblas.so", "libblas_fast.so"], "");
    let lines: Vec<_> = table.lines().collect();
    assert!(
        lines[1].contains("4.00x  ours is used") && lines[2].ends_with("BLAS (libblas_fast.so) is used"),
        "{table}"
    );

    let table = tune(&["/elsewhere/libblas.so"], "--vendor libblas.so");
    assert!(table.contains("the program's library did not race") && !table.contains("saved"), "{table}");
}
