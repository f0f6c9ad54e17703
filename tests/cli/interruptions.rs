//! Ctrl-C and `kill -9` in mid-run.

use std::collections::HashSet;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use kernsmith_tune::store::{Measurement, Store};

use crate::user::{Ran, User, column, list};

/// Far more work than any of these tests lets it do.
const ENDLESS: &str =
    "tune gemm:24x24x24 gemm:40x8x64 gemm:9x50x30 --device cpu --threads 1 --budget 1h --evaluations 100000 --json";

fn start(user: &User, more: &str) -> Child {
    user.command(&format!("{ENDLESS} {more}")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Our own kernels' stored measurements, as text.
fn stored(user: &User) -> Vec<(String, Measurement)> {
    let store = Store::open(&user.path("store.db")).unwrap();
    store.check_integrity().unwrap();
    let mut all = Vec::new();
    for device in store.devices().unwrap() {
        for problem in store.problems(&device).unwrap() {
            all.extend(
                store.measurements(&device, &problem).unwrap().into_iter().map(|found| (problem.to_string(), found)),
            );
        }
    }
    all
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// The live processes that work in the user's folder.
fn processes_of(user: &User) -> usize {
    let folder = user.path("").canonicalize().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes.filter(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder)).count()
}

#[test]
fn ctrl_c_prints_what_there_is_and_leaves_no_worker() {
    let user = User::new();
    let run = start(&user, "");
    wait_until("there is a winner", || {
        stored(&user).iter().filter(|(_, found)| found.raced).map(|(problem, _)| problem).collect::<HashSet<_>>().len()
            > 1
    });
    assert!(processes_of(&user) >= 2);
    assert!(user.program("sh").args(["-c", &format!("kill -INT {}", run.id())]).status().unwrap().success());

    let ran = Ran::from(run.wait_with_output().unwrap()).expect(130).says("the same command resumes");
    assert!(column(&list(&ran.json(), "results"), "status").contains(&"ok"));
    assert!(user.path("store.db.plan").exists());
    assert_eq!(processes_of(&user), 0);
}

#[test]
fn kill_9_leaves_no_worker_even_one_that_is_paused() {
    let user = User::new();
    let mut run = start(&user, "");
    wait_until("a race is over", || stored(&user).iter().any(|(_, found)| found.raced));
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("the workers are gone", || processes_of(&user) == 0);
}

#[test]
fn a_hundred_random_kills_lose_no_measurement_and_repeat_none() {
    let user = User::new();
    user.tune("gemm:1x1x1");
    let mut rng = fastrand::Rng::with_seed(9);
    let mut known = stored(&user);
    for round in 0..100 {
        let mut run = start(&user, "--vendor none");
        // Most kills fall anywhere from start-up on. Some wait for work, so that a slow machine also gets some done.
        if round % 10 == 0 {
            wait_until("something new is measured", || stored(&user).len() > known.len());
        }
        thread::sleep(Duration::from_micros(rng.u64(..120_000)));
        let seen = if round % 2 == 0 { stored(&user) } else { known };
        run.kill().unwrap();
        assert_eq!(run.wait().unwrap().code(), None, "the run ended by itself");
        known = stored(&user);
        assert!(seen.iter().all(|measurement| known.contains(measurement)), "round {round}");
    }
    let searched: Vec<_> =
        known.iter().filter(|(_, found)| !found.raced).map(|(problem, found)| (problem, &found.config)).collect();
    assert_eq!(searched.iter().collect::<HashSet<_>>().len(), searched.len());
    assert_eq!(column(&user.tune("gemm:24x24x24 gemm:40x8x64 gemm:9x50x30"), "status"), ["ok"; 3]);
}
