//! Every routine against real libraries: the same values, and no floating-point flag or trap that theirs would not raise.

use std::path::PathBuf;

use kernsmith_core::Problem;
use kernsmith_core::plan::Plan;

use super::winners;
use crate::user::{Ran, User, skip};

/// Each library, with what it puts before its names.
fn hosts() -> Vec<(PathBuf, &'static str)> {
    let reference = PathBuf::from(format!("/usr/lib/{}-linux-gnu/blas/libblas.so.3", std::env::consts::ARCH));
    let mut paths: Vec<_> = kernsmith_cpu::vendors().into_iter().map(|vendor| vendor.path).collect();
    paths.extend(Some(reference).filter(|path| path.exists()));
    paths.retain(|path| !path.to_string_lossy().contains("64_"));
    if paths.len() < 3 {
        skip("OpenBLAS, BLIS and the reference BLAS are not all installed");
    }
    let prefix = |path: &PathBuf| if path.to_string_lossy().contains("libscipy_") { "scipy_" } else { "" };
    paths.into_iter().map(|path| (path.clone(), prefix(&path))).collect()
}

fn user() -> User {
    let user = User::new();
    user.shell("for real in float double; do cc -O1 -DREAL=$real -o $real $PROGRAMS/differential.c -ldl -lm; done")
        .expect(0);
    user
}

/// A library's own threads would keep their flags from it.
fn compare(user: &User, command: &str, (library, prefix): &(PathBuf, &str), kinds: &str) -> Ran {
    let both = format!("for real in float double; do ./$real {} \"{prefix}\" {kinds} || exit; done", library.display());
    let ran = user.shell(&format!("OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 {command} -- sh -c '{both}'")).expect(0);
    assert_eq!(ran.stdout, "", "{command} with {}", library.display());
    ran
}

fn served(ran: &Ran) -> usize {
    ran.stderr.lines().last().unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn the_kernels_of_every_instruction_set_agree_with_each_library() {
    let user = user();
    for host in hosts() {
        for isa in ["portable", "avx2", "avx512"] {
            let ran = compare(&user, &format!("KERNSMITH_ISA={isa} kernsmith run --always"), &host, "erinxt");
            assert!(served(&ran) > 1200, "{}", ran.stderr);
        }
    }
}

#[test]
fn a_tuned_program_gets_its_librarys_own_answer_where_the_order_of_a_sum_would_show() {
    let (user, device) = (user(), kernsmith_cpu::devices(Some(1)).unwrap().remove(0));
    for host in hosts() {
        compare(&user, "kernsmith record", &host, "e");
        let winner = |line: &String| {
            let problem: Problem = line.rsplitn(6, ',').last().unwrap().trim_matches('"').parse().unwrap();
            let config = kernsmith_cpu::space(&problem, &device).default_config().unwrap().clone();
            let version = kernsmith_cpu::family_version(config.family()).unwrap();
            (problem, config, version)
        };
        let name = kernsmith_cpu::vendor_at(&host.0).unwrap().name;
        let section = winners(&device, (&name, ""), user.logged().iter().map(winner).collect());
        user.publish(&Plan { devices: vec![section], ..Plan::default() });

        let ran = compare(&user, "kernsmith run", &host, "erinmxzot").says("a NaN or an overflow: ");
        assert!(served(&ran) > 1100 && !ran.stderr.contains("not tuned"), "{}", ran.stderr);
        // Few processors of AArch64 can trap.
        assert!(ran.stderr.contains("traps are on: ") || !cfg!(target_arch = "x86_64"), "{}", ran.stderr);
    }
}
