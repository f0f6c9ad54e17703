//! `libkernsmith_blas` under the reference BLAS's own testers, and under LAPACK.

use std::path::PathBuf;

use kernsmith_core::Problem;
use kernsmith_core::plan::{Plan, Rival};

use super::winners;
use crate::user::{Ran, User, skip};

/// The folder of Debian's reference build of this library, if it has this file.
fn reference(library: &str, file: &str) -> Option<PathBuf> {
    let folder = PathBuf::from(format!("/usr/lib/{}-linux-gnu/{library}", std::env::consts::ARCH));
    folder.join(file).exists().then_some(folder)
}

/// The calls that `run` says were served.
fn served(ran: &Ran) -> usize {
    ran.stderr.lines().last().unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

/// Runs a tester with larger sizes, and checks that `summary` says that this many tests passed. Returns the calls
/// that we served, unless the tester is missing.
fn passes(tester: &str, input: &str, summary: &str, tests: usize) -> Option<usize> {
    let folder = reference("blas", tester).ok_or_else(|| skip("Debian's libblas-test is not installed")).ok()?;
    let user = User::new();
    let original = std::fs::read_to_string(folder.join(input)).unwrap();
    let is_complex = input.starts_with(['c', 'z']);
    let larger = original.lines().map(|line| match line {
        _ if line.contains("NUMBER OF VALUES OF N") => "5\n".to_owned(),
        _ if line.contains("VALUES OF N") && is_complex => "1 2 3 9 19\n".to_owned(),
        _ if line.contains("VALUES OF N") => "1 2 7 32 65\n".to_owned(),
        _ => format!("{line}\n"),
    });
    user.write("input", larger.collect::<String>());
    let run = format!("LD_LIBRARY_PATH={0} kernsmith run --always -- {0}/{tester}", folder.display());
    let ran = user.shell(&format!("{run} <input >stdout && cat {summary}")).expect(0);
    let is_whole = input == NO_INPUT || ran.stdout.contains("END OF TESTS");
    assert!(is_whole && !ran.stdout.contains("****") && !ran.stdout.contains("FAIL"), "{}", ran.stdout);
    assert_eq!(
        ran.stdout.matches(if input == NO_INPUT { "- PASS -" } else { "PASSED" }).count(),
        tests,
        "{}",
        ran.stdout
    );
    // Only the complex routines that we have no kernel for go to the reference.
    let forwarded = if is_complex { "forwarded (unsupported: " } else { ", 0 forwarded" };
    assert!(ran.stderr.contains(forwarded), "{}", ran.stderr);
    Some(served(&ran))
}

/// The testers of level 1 have their sizes built in.
const NO_INPUT: &str = "/dev/null";

#[test]
fn the_testers_of_level_3_pass() {
    // Every size, transpose, alpha and beta of each routine, but for GEMM's quick return at alpha 0 and beta 1.
    const GEMM: usize = 5 * 5 * 5 * 3 * 3 * (3 * 3 - 1);
    const CALLS: usize = GEMM + 5 * 5 * (4 * 3 * 3 + 2 * 24 * 3 + 2 * 6 * 3 * 3);
    for p in ["s", "d"] {
        let fortran = passes(&format!("xblat3{p}"), &format!("{p}blat3.in"), &format!("{p}blat3.out"), 12);
        let cblas = passes(&format!("x{p}cblat3"), &format!("{p}in3"), "stdout", 18);
        assert!(fortran.zip(cblas).is_none_or(|served| served == (CALLS, 2 * CALLS)), "{fortran:?} {cblas:?}");
    }
}

#[test]
fn the_complex_testers_of_level_3_pass() {
    // GEMM, HERK and TRSM, but for the quick returns at alpha 0 and beta 1.
    const CALLS: usize = 5 * 5 * ((5 * 3 * 3 + 4) * (3 * 3 - 1) + 24 * 3);
    for p in ["c", "z"] {
        let fortran = passes(&format!("xblat3{p}"), &format!("{p}blat3.in"), &format!("{p}blat3.out"), 18);
        let cblas = passes(&format!("x{p}cblat3"), &format!("{p}in3"), "stdout", 27);
        assert!(fortran.zip(cblas).is_none_or(|served| served == (CALLS, 2 * CALLS)), "{fortran:?} {cblas:?}");
    }
}

/// The sizes pass the widest block of a default kernel. Their matrices include singular and badly scaled ones.
const SOLVER_TESTS: &str = "Cholesky and LU\n4\n0 2 13 53\n4\n0 2 13 53\n2\n1 9\n1\n1\n0\n1\n50\n30.0\nT\nT\nT\n";

#[test]
fn lapacks_tests_of_its_linear_solvers_pass() {
    let (Some(blas), Some(lapack)) = (reference("blas", "libblas.so.3"), reference("lapack", "xlintstd")) else {
        return skip("Debian's liblapack-test is not installed");
    };
    let (user, blas, lapack) = (User::new(), blas.display(), lapack.display());
    for (p, capital) in [("s", "S"), ("d", "D")] {
        user.write("input", format!("{SOLVER_TESTS}{capital}GE 11\n{capital}PO 9\n{capital}TR 18\n"));
        let run = |command| {
            user.shell(&format!("LD_LIBRARY_PATH={blas}:{lapack} kernsmith {command} -- {lapack}/xlintst{p} <input"))
        };
        let ran = run("run --always").expect(0);
        let passed = ["passed the threshold", "passed the tests of the error exits"]
            .map(|text| ran.stdout.matches(text).count());
        assert!(passed == [5, 5] && !ran.stdout.contains("***") && !ran.stdout.contains("failed"), "{}", ran.stdout);
        assert!(served(&ran) > 1000 && !ran.stderr.contains("unsupported"), "{}", ran.stderr);
        // Those very calls come through our symbols.
        run("record").expect(0);
        for routine in ["potrf", "potrs", "posv", "getrf", "getrs", "gesv"] {
            assert!(
                user.logged().iter().any(|line| line.trim_start_matches('"').starts_with(&format!("{routine}:53")))
            );
        }
    }
}

#[test]
fn the_testers_of_level_2_pass() {
    for p in ["s", "d"] {
        let fortran = passes(&format!("xblat2{p}"), &format!("{p}blat2.in"), &format!("{p}blat2.out"), 32);
        let cblas = passes(&format!("x{p}cblat2"), &format!("{p}in2"), "stdout", 48);
        assert!(fortran.zip(cblas).is_none_or(|(one, both)| one > 2000 && both == 2 * one), "{fortran:?} {cblas:?}");
    }
}

#[test]
fn the_testers_of_level_1_pass() {
    for (tester, tests) in [("xblat1s", 13), ("xblat1d", 13), ("xscblat1", 10), ("xdcblat1", 10)] {
        assert!(passes(tester, NO_INPUT, "stdout", tests).is_none_or(|served| served > 50), "{tester}");
    }
}

#[test]
fn the_complex_routines_pass_through_unharmed() {
    let Some(folder) = reference("blas", "xzcblat3") else { return skip("Debian's libblas-test is not installed") };
    let (user, folder) = (User::new(), folder.display());
    let script = format!("export LD_LIBRARY_PATH={folder}; kernsmith record -- {folder}/xzcblat3 <{folder}/zin3");
    let ran = user.shell(&script).expect(0);
    assert_eq!((ran.stdout.matches("PASSED").count(), ran.stdout.contains("****")), (27, false), "{}", ran.stdout);
    assert_eq!(user.logged().iter().filter(|line| line.ends_with(",complex")).count(), 6);
}

#[test]
fn a_fortran_program_gets_the_same_answers_from_lapack() {
    let user = User::new();
    let (Some(blas), Some(lapack), Some(0)) = (
        reference("blas", "libblas.so.3"),
        reference("lapack", "liblapack.so.3"),
        user.shell("gfortran --version").status,
    ) else {
        return skip("gfortran, libblas3 or liblapack3 is not installed");
    };
    let (blas, lapack) = (blas.display(), lapack.display());
    user.shell(&format!("gfortran -o solve $PROGRAMS/lapack.f90 {lapack}/liblapack.so.3 {blas}/libblas.so.3"))
        .expect(0);
    let solve =
        |before: &str| user.shell(&format!("export LD_LIBRARY_PATH={blas}:{lapack}; {before} ./solve")).expect(0);
    let numbers = |ran: &Ran| ran.stdout.split_whitespace().map(|text| text.parse().unwrap()).collect::<Vec<f64>>();
    let expected = numbers(&solve(""));
    assert_eq!(expected.len(), 300);

    assert_eq!(numbers(&solve("kernsmith record --")), expected);
    assert!(user.logged().iter().any(|line| line.starts_with("\"gesv:150x1,")));
    // The reference BLAS takes many times as long for this, so the race has a sure winner.
    let largest = user.logged().remove(0);
    user.write("largest.csv", format!("problem,calls,device,threads,library,unsupported\n{largest}\n"));
    let tuned = user.json("tune largest.csv --evaluations 3 --budget 10m");
    // On a busy machine the win waits for a steady race, which other tests may never leave room for.
    if tuned["results"][0]["unconfirmed"] == true {
        user.alter_plan(|entry| (entry.rivals[0].beaten, entry.rivals[0].default_us) = (true, entry.time_us + 1e3));
    }

    for (command, least_served) in [("kernsmith run --require-plans --", 1), ("kernsmith run --always --", 4)] {
        let ran = solve(command);
        assert!(served(&ran) >= least_served, "{}", ran.stderr);
        let answers = numbers(&ran);
        assert!(
            answers.len() == 300 && answers.iter().zip(&expected).all(|(ours, theirs)| (ours - theirs).abs() < 1e-13)
        );
    }
}

/// Runs `shortcuts.c` with these problems tuned, in which the library takes these times and our kernel 1 us. Returns the
/// calls that were served and those that were counted as forwarded.
fn with_shortcuts(tuned: &[(&str, f64)]) -> Option<[u64; 2]> {
    let blas = reference("blas", "libblas.so.3").or_else(|| {
        skip("Debian's libblas3 is not installed");
        None
    })?;
    let (user, blas, device) = (User::new(), blas.display(), kernsmith_cpu::devices(Some(1)).unwrap().remove(0));
    let problem = |text: &str| format!("{text},dtype=f64").parse::<Problem>().unwrap();
    let winner = |problem: Problem| {
        let config = kernsmith_cpu::space(&problem, &device).default_config().unwrap().clone();
        (problem, config.clone(), kernsmith_cpu::family_version(config.family()).unwrap())
    };
    let mut section = winners(&device, ("BLAS", "unknown"), tuned.iter().map(|it| winner(problem(it.0))).collect());
    for &(text, default_us) in tuned {
        // Against a second library it wins in any case, which keeps it among the problems that are looked up.
        let rivals = &mut section.entries.get_mut(&problem(text)).unwrap().rivals;
        rivals.push(Rival { name: "MKL".into(), ..rivals[0].clone() });
        rivals[0].default_us = default_us;
    }
    user.publish(&Plan { devices: vec![section], ..Plan::default() });
    user.shell(&format!("cc -pthread -o shortcuts $PROGRAMS/shortcuts.c {blas}/libblas.so.3")).expect(0);
    let run = |before| user.shell(&format!("LD_LIBRARY_PATH={blas} {before} ./shortcuts")).expect(0);
    let ran = run("kernsmith run --").says(" served, at least ");
    assert_eq!(ran.stdout, run("").stdout);
    let mut numbers = ran.stderr.lines().last().unwrap().split(' ').filter_map(|word| word.parse().ok());
    Some([(); 2].map(|()| numbers.next().unwrap()))
}

#[test]
fn a_place_whose_calls_take_the_shortcut_is_still_served_at_a_tuned_size() {
    let tuned = ["dot:24", "trsm:2x24,diag=U", "gemm:24x2x2"].map(|text| (text, 3.0));
    let Some([served, counted]) = with_shortcuts(&tuned) else { return };
    // The second thread's calls never came as far as being counted.
    assert!(served == 3 && counted.is_multiple_of(8192), "{served} {counted}");
}

#[test]
fn a_product_that_leads_by_too_little_takes_the_shortcut_unless_another_has_its_volume() {
    let close = ("gemm:5x2x2", 1.04);
    let Some([served, counted]) = with_shortcuts(&[close]) else { return };
    assert!(served == 0 && counted.is_multiple_of(8192), "{served} {counted}");
    assert_eq!(with_shortcuts(&[close, ("gemm:2x5x2", 3.0)]).unwrap()[0], 1);
}

#[test]
fn a_matrix_that_libraries_treat_differently_is_left_to_the_hosts() {
    let (Some(blas), Some(lapack)) = (reference("blas", "libblas.so.3"), reference("lapack", "liblapack.so.3")) else {
        return skip("libblas3 or liblapack3 is not installed");
    };
    let (user, blas, lapack) = (User::new(), blas.display(), lapack.display());
    user.shell(&format!("cc -o irregular $PROGRAMS/irregular.c {lapack}/liblapack.so.3 {blas}/libblas.so.3")).expect(0);
    let run = |before| user.shell(&format!("export LD_LIBRARY_PATH={blas}:{lapack}; {before} ./irregular")).expect(0);
    let served = run("kernsmith run --always --").says("a NaN or an overflow: ");
    assert_eq!(served.stdout, run("").stdout);
    assert!(served.stdout.starts_with("0 nan\n2 "), "{}", served.stdout);

    // So is one for whose copy there is no memory.
    user.shell(&format!("cc -o irregular $PROGRAMS/no_room.c {lapack}/liblapack.so.3 {blas}/libblas.so.3")).expect(0);
    assert_eq!(run("kernsmith run --always --").stdout, "0 0.5\n");
}
