//! Verdicts, the plan file, and when stored results are trusted.

use kernsmith_core::plan::{Location, Plan};
use kernsmith_core::{DeviceId, Value};
use kernsmith_tune::session::{Assignment, Observer, Session};
use kernsmith_tune::store::Measurement;

use crate::bench::{Bench, SMALL, assignment};
use crate::planted::{SLOWEST_US, VENDOR_US, space};

crate::tests![
    the_vendor_races_at_its_best_and_is_served_unless_we_win,
    the_plan_carries_the_winner_its_binary_and_its_verdict,
    finished_work_starts_no_worker,
    an_upgrade_brings_a_new_race_and_no_search,
    a_new_version_of_a_family_is_searched_afresh,
    a_restricted_search_does_not_displace_a_better_winner,
    a_check_retires_a_winner_that_has_gone_wrong,
    a_bench_stores_no_result,
    a_machine_that_slows_down_does_not_make_candidates_look_slow,
    interruptions_do_not_make_candidates_look_fast,
];

fn interruptions_do_not_make_candidates_look_fast() {
    let mut bench = Bench::new();
    (bench.testbed.device.model, bench.effort.max_evaluations) = ("interrupted".to_owned(), Some(100));
    bench.tune(SMALL, space(&["none"], 100)).result.unwrap();
    for Measurement { config, outcome, .. } in bench.evaluations(SMALL) {
        assert!(outcome.unwrap().time_us > SLOWEST_US - config.size("speed").unwrap() as f64 - 0.1, "{config}");
    }
}

fn a_machine_that_slows_down_does_not_make_candidates_look_slow() {
    let mut bench = Bench::new();
    (bench.testbed.device.model, bench.effort.max_evaluations) = ("unsteady".to_owned(), Some(100));
    assert!(bench.tune(SMALL, space(&["none"], 100)).result.unwrap().timing.time_us > 150.0);
    let is_true = |it: &&Measurement| {
        let true_us = SLOWEST_US - it.config.size("speed").unwrap() as f64;
        (it.outcome.as_ref().unwrap().time_us - true_us).abs() < 0.1
    };
    assert!(bench.evaluations(SMALL).iter().filter(is_true).count() >= 75);
}

fn tuned_against_a_vendor(speeds: usize) -> Bench {
    let mut bench = Bench::new();
    bench.install("Vendor", "1");
    bench.effort.max_evaluations = Some(speeds);
    bench.tune(SMALL, space(&["none"], speeds)).result.unwrap();
    bench
}

fn the_vendor_races_at_its_best_and_is_served_unless_we_win() {
    // A GPU shares its worker with the vendor, and a CPU does not. At 17 speeds our best leads by only 0.5%.
    for (device, speeds, wins) in
        [(DeviceId::Cpu, 17, false), (DeviceId::Cuda(0), 17, false), (DeviceId::Cuda(0), 25, true)]
    {
        let mut bench = Bench::new();
        bench.testbed.device.id = device;
        bench.install("Vendor", "1");
        bench.effort.max_evaluations = Some(speeds);
        let winner = bench.tune(SMALL, space(&["none"], speeds)).result.unwrap();
        let (_, times) = winner.best_vendor().unwrap();
        assert_eq!((times.timing.time_us, times.default_us), (VENDOR_US - 5.0, VENDOR_US));
        assert_eq!((winner.timing.time_us, winner.evaluations), (SLOWEST_US - (speeds - 1) as f64, speeds));
        assert_eq!(winner.beats_vendors(), wins);
    }
}

fn the_plan_carries_the_winner_its_binary_and_its_verdict() {
    let bench = tuned_against_a_vendor(25);
    bench.store.publish().unwrap();
    let plan = Plan::read(&Location::plan_beside(bench.store.path().unwrap())).unwrap();
    let entry = &plan.device(&bench.testbed.device).unwrap().entries[&SMALL.parse().unwrap()];
    assert_eq!((entry.config.size("speed"), entry.scratch_bytes), (Some(24), 64));
    assert!(entry.rival("vendor").unwrap().beaten);
    assert_eq!(
        plan.binaries.iter().map(|(key, code)| (key.clone(), code.inflate().unwrap())).collect::<Vec<_>>(),
        [(entry.binaries[0].clone(), entry.config.to_string().into_bytes())]
    );
}

fn finished_work_starts_no_worker() {
    let mut bench = tuned_against_a_vendor(4);
    bench.testbed.launch.program = "no such program".into();
    let again = bench.tune(SMALL, space(&["none"], 4));
    assert!(again.reused);
    assert_eq!(again.result.unwrap().evaluations, 4);
}

fn an_upgrade_brings_a_new_race_and_no_search() {
    let upgrades: [fn(&mut Bench); 3] = [
        |bench| bench.testbed.device.software = "driver 2".to_owned(),
        |bench| bench.install("Vendor", "a longer file"),
        |bench| bench.install("Newcomer", "1"),
    ];
    let mut bench = tuned_against_a_vendor(12);
    for upgrade in upgrades {
        let before = bench.evaluations(SMALL).len();
        upgrade(&mut bench);
        let finding = bench.tune(SMALL, space(&["none"], 12));
        assert!(!finding.reused);
        let winner = finding.result.unwrap();
        assert_eq!((winner.config.size("speed"), winner.evaluations), (Some(11), 12));
        assert_eq!(
            (&winner.software, winner.vendors.len()),
            (&bench.testbed.device.software, bench.testbed.vendors.len())
        );
        assert!(bench.evaluations(SMALL).len() - before <= 4);
        assert!(bench.tune(SMALL, space(&["none"], 12)).reused);
    }
}

fn a_new_version_of_a_family_is_searched_afresh() {
    let bench = tuned_against_a_vendor(6);
    let mut newer = space(&["none"], 6);
    newer.families[0].version = 2;
    assert_eq!(bench.tune(SMALL, newer).result.unwrap().family_version, 2);
    assert_eq!(bench.evaluations(SMALL).len(), 12);
}

fn a_restricted_search_does_not_displace_a_better_winner() {
    let bench = tuned_against_a_vendor(6);
    let pinned = space(&["none"], 6).fixed("speed", &Value::Int(1)).unwrap();
    let restricted = Assignment { restricted: true, ..assignment(SMALL, pinned) };
    let finding = bench.tune_all(vec![restricted], &Observer::default()).remove(0);
    assert_eq!(finding.result.unwrap().config.size("speed"), Some(1));
    let stored = bench.store.winner(&bench.key(), &SMALL.parse().unwrap()).unwrap().unwrap();
    assert_eq!(stored.config.size("speed"), Some(5));
}

fn a_check_retires_a_winner_that_has_gone_wrong() {
    let bench = tuned_against_a_vendor(1);
    let (key, problem, observer) = (bench.key(), SMALL.parse().unwrap(), Observer::default());
    let mut winner = bench.store.winner(&key, &problem).unwrap().unwrap();
    winner.config = winner.config.with("fault", "half");
    let check = |faults: &[&str]| {
        bench.store.save_winner(&key, &problem, &winner, &[]).unwrap();
        let mut session = Session::new(bench.testbed.clone(), &bench.store, &observer).unwrap();
        session.check(vec![assignment(SMALL, space(faults, 1))]).unwrap();
        bench.store.winner(&key, &problem).unwrap().map(|winner| winner.config.text("fault").unwrap().to_owned())
    };
    assert_eq!(check(&["half", "none"]).as_deref(), Some("none"));
    assert_eq!(check(&["half"]), None);
}

fn a_bench_stores_no_result() {
    let (bench, observer) = (Bench::new(), Observer::default());
    let mut session = Session::new(bench.testbed.clone(), &bench.store, &observer).unwrap();
    let finding = session.bench(vec![assignment(SMALL, space(&["none"], 9))]).unwrap().remove(0);
    assert_eq!(finding.result.unwrap().timing.time_us, SLOWEST_US);
    assert!(bench.store.problems(&bench.key()).unwrap().is_empty());
}
