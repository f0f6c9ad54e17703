//! `libkernsmith_blas` under the reference BLAS's own testers, and under LAPACK.

use std::path::PathBuf;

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

/// Runs a level 3 tester, whose summary must say that this many tests passed.
fn passes(tester: &str, input: &str, summary: &str, tests: usize, orders: usize) {
    let Some(folder) = reference("blas", tester) else { return skip("Debian's libblas-test is not installed") };
    let user = User::new();
    let original = std::fs::read_to_string(folder.join(input)).unwrap();
    let larger = original.lines().map(|line| match line {
        _ if line.contains("NUMBER OF VALUES OF N") => "5\n".to_owned(),
        _ if line.contains("VALUES OF N") => "1 2 7 32 65\n".to_owned(),
        _ => format!("{line}\n"),
    });
    user.write("input", larger.collect::<String>());
    let folder = folder.display();
    let script =
        format!("LD_LIBRARY_PATH={folder} kernsmith run --always -- {folder}/{tester} <input >stdout && cat {summary}");
    let ran = user.shell(&script).expect(0);
    assert!(ran.stdout.contains("END OF TESTS") && !ran.stdout.contains("****"), "{}", ran.stdout);
    assert_eq!(ran.stdout.matches("PASSED").count(), tests, "{}", ran.stdout);
    // Every size, transpose, alpha and beta, but for the quick return at alpha 0 and beta 1.
    assert_eq!(served(&ran), orders * 5 * 5 * 5 * 3 * 3 * (3 * 3 - 1));
}

#[test]
fn the_fortran_testers_pass() {
    passes("xblat3s", "sblat3.in", "sblat3.out", 12, 1);
    passes("xblat3d", "dblat3.in", "dblat3.out", 12, 1);
}

#[test]
fn the_cblas_testers_pass() {
    passes("xscblat3", "sin3", "stdout", 18, 2);
    passes("xdcblat3", "din3", "stdout", 18, 2);
}

#[test]
fn the_complex_routines_pass_through_unharmed() {
    let Some(folder) = reference("blas", "xzcblat3") else { return skip("Debian's libblas-test is not installed") };
    let (user, folder) = (User::new(), folder.display());
    let script = format!("export LD_LIBRARY_PATH={folder}; kernsmith record -- {folder}/xzcblat3 <{folder}/zin3");
    let ran = user.shell(&script).expect(0);
    assert_eq!((ran.stdout.matches("PASSED").count(), ran.stdout.contains("****")), (27, false), "{}", ran.stdout);
    assert_eq!(user.logged().iter().filter(|line| line.ends_with(",complex")).count(), 9);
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
    assert!(user.logged().iter().any(|line| line.starts_with("dtrsm,")));
    // The reference BLAS takes many times as long for this, so the race has a sure winner.
    let largest = user.logged().remove(0);
    user.write("largest.csv", format!("problem,calls,device,threads,library,unsupported\n{largest}\n"));
    user.run("tune largest.csv --evaluations 3 --budget 10m").expect(0);

    for (command, least_served) in [("kernsmith run --require-plans --", 1), ("kernsmith run --always --", 100)] {
        let ran = solve(command);
        assert!(served(&ran) >= least_served, "{}", ran.stderr);
        let answers = numbers(&ran);
        assert!(
            answers.len() == 300 && answers.iter().zip(&expected).all(|(ours, theirs)| (ours - theirs).abs() < 1e-13)
        );
    }
}
