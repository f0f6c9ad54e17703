//! The times in a call log, and what goes by them.

use super::blas::{PROBLEM, user};
use crate::user::{QUICK, User, column, list};

const HEADER: &str = "problem,calls,device,threads,library,unsupported";

#[test]
fn every_call_has_a_time_and_a_share_of_the_programs() {
    let user = user();
    user.write("calls.csv", format!("{HEADER}\n\"gemm:5x5x5\",7,cpu,1,OpenBLAS,\n"));
    user.shell("kernsmith profile calls.csv | grep 'has no times'").expect(0);
    let record = "kernsmith record --append -- ./load ./int.so -- fortran cblas other";
    assert_eq!(user.shell(record).expect(0).stdout, "host32 16 40\nhost32 16 40\nhost32 16 20\n");
    let first = user.json("profile calls.csv");
    user.shell(record).expect(0);
    let second = user.json("profile calls.csv");

    let (calls, program_us) = (list(&second, "calls"), second["program_us"].as_f64().unwrap());
    assert!(program_us > first["program_us"].as_f64().unwrap());
    assert_eq!(
        (&calls[2]["problem"], &calls[2]["calls"], calls[2]["time_us"].is_null()),
        (&"gemm:5x5x5".into(), &7.into(), true)
    );
    assert!(calls.iter().any(|line| line["problem"] == PROBLEM && line["calls"] == 4));
    let in_calls_us: f64 = calls[..2].iter().map(|line| line["time_us"].as_f64().unwrap()).sum();
    assert!((second["reachable_share"].as_f64().unwrap() * program_us / in_calls_us - 1.0).abs() < 1e-4);
}

/// Two problems with nearly all the time, which are the last in the file, and many with next to none.
fn with_a_long_tail() -> User {
    let (user, line) =
        (User::new(), |size, time_us: f64| format!("gemm:2x2x{size},9,cpu,1,,,{time_us},{}\n", time_us / 1e6));
    let tail: String = (1..=31).map(|size| line(size, 1.0)).collect();
    user.write(
        "calls.csv",
        format!("{HEADER},time_us,share\n{tail}{}{}zgemm,3,cpu,,,complex,2e5,0.2\n", line(90, 1e5), line(80, 4e5)),
    );
    user
}

#[test]
fn profile_shows_what_matters_and_the_share_that_can_be_reached() {
    let user = with_a_long_tail();
    let shown = user.run("profile calls.csv").expect(0).stdout;
    let firsts: Vec<_> = shown.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(firsts[..5], ["problem", "gemm:2x2x80", "zgemm", "gemm:2x2x90", "..."], "{shown}");
    let sums = "took 1.00 s: 50.0% in calls that can be tuned, 20.0% in calls that cannot, and 30.0% elsewhere.";
    assert!(shown.contains("31 more rows") && shown.contains(sums), "{shown}");
    user.run("profile calls.csv --by op").expect(2).says("takes only --top and --json");
    user.write("calls.csv", format!("{HEADER},time_us,share\ngemm:2x2x2,1,cpu,1,,,-4,\n"));
    user.run("profile calls.csv").expect(2).says("time_us");
    user.run("tune calls.csv").expect(2).says("line 2: field `time_us`");
}

#[test]
fn the_table_of_tune_goes_by_time_and_ends_early() {
    let (user, quick) = (with_a_long_tail(), QUICK.replace("--evaluations 3", "--evaluations 1"));
    let shown = user.run(&format!("tune calls.csv {quick}")).expect(0).stdout;
    let firsts: Vec<_> = shown.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(firsts[..4], ["problem", "gemm:2x2x80", "gemm:2x2x90", "Rows"], "{shown}");
    assert!(shown.contains("--json lists: 31") && shown.contains("zgemm (complex) (20.0%)"), "{shown}");
    let results = list(&user.json(&format!("tune calls.csv {quick}")), "results");
    assert_eq!((results.len(), column(&results, "problem")[32]), (33, "gemm:2x2x80"));
}
