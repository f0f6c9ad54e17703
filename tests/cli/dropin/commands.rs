//! What `record` and `run` promise, whatever the library.

use std::os::unix::process::ExitStatusExt;

use super::blas::{PROBLEM, user};
use crate::user::User;

const CALL: &str = "./load ./int.so -- fortran";

/// The logged calls of the plug-in's usual problem.
fn calls(user: &User) -> usize {
    let line =
        user.logged().into_iter().find_map(|line| Some(line.strip_prefix(&format!("\"{PROBLEM}\","))?.to_owned()));
    line.unwrap().split(',').next().unwrap().parse().unwrap()
}

#[test]
fn record_sums_threads_and_processes_and_lists_what_is_left() {
    let user = user();
    user.shell(&format!(
        "kernsmith record -- sh -c './load ./int.so -- cblas child threads syrk; cd /; $OLDPWD/load $OLDPWD/int.so \
         -- fortran; cd -; {CALL}'"
    ))
    .expect(0)
    .says("calls.csv holds 405 calls of 2 problems, and 1 call that cannot be served");
    assert_eq!(calls(&user), 404);
    assert_eq!(user.logged()[2], "zsyrk,1,cpu,,libopenblas_int.so,complex");
    assert!(!user.path("calls.csv.parts").exists());
}

#[test]
fn record_keeps_the_calls_of_a_program_that_is_killed() {
    let user = user();
    let status =
        user.shell_command("exec kernsmith record -- ./load ./int.so -- fortran fortran die").output().unwrap().status;
    assert_eq!((status.signal(), calls(&user)), (Some(9), 2));
}

#[test]
fn record_that_is_killed_itself_leaves_its_log_and_hinders_no_other() {
    let user = user();
    let until_written = "until [ -e calls.csv ]; do sleep 0.05; done";
    user.shell(&format!(
        "kernsmith record -- sh -c '{CALL} fortran; {until_written}; \
         until grep -q ,2, calls.csv; do sleep 0.05; done; kill -9 $PPID'"
    ));
    assert_eq!(calls(&user), 2);
    user.shell(&format!("kernsmith record -- {CALL}")).expect(0);
    assert_eq!(calls(&user), 1);
}

#[test]
fn ranks_add_up_whether_or_not_they_overlap() {
    let user = user();
    let rank = |rank| {
        format!(
            "kernsmith record -- sh -c '{CALL}; touch {rank}; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.05; done' & "
        )
    };
    user.shell(&format!("{}wait", (0..3).map(rank).collect::<String>())).expect(0);
    assert_eq!(calls(&user), 3);

    let in_step =
        |step| format!("SLURM_JOB_ID=7 SLURM_STEP_ID={step} SLURM_STEP_NUM_TASKS=2 kernsmith record -- {CALL}");
    user.shell(&[0, 0, 1, 1].map(in_step).join(" && ")).expect(0);
    assert_eq!(calls(&user), 2);
}

#[test]
fn an_earlier_log_is_added_to_on_request_and_is_not_lost_to_a_mistake() {
    let user = user();
    user.shell(&format!("kernsmith record -- {CALL} && kernsmith record --append -- {CALL}")).expect(0);
    user.shell("kernsmith record -- ./mistyped").expect(127).says("cannot run ./mistyped");
    user.shell("kernsmith record -- true").expect(0).says("no BLAS or cuBLAS call was intercepted");
    user.shell("kernsmith record --append -- true").expect(0).says("no BLAS or cuBLAS call was intercepted");
    assert_eq!(calls(&user), 2);

    user.write("notes.txt", "mine");
    user.shell("kernsmith record --append -o notes.txt -- touch ran").expect(2).says("not a call log");
    user.shell("kernsmith record -o absent/calls.csv -- touch ran").expect(2).says("cannot write absent/calls.csv");
    assert!(user.read("notes.txt") == b"mine" && !user.path("ran").exists());
}

#[test]
fn run_passes_on_input_output_and_the_exit_status() {
    let ran = User::new().shell("echo in | kernsmith run -- sh -c 'cat; echo $1; exit 42' sh --json").expect(42);
    assert_eq!(ran.says("no BLAS or cuBLAS call was intercepted").stdout, "in\n--json\n");
}

#[test]
fn any_number_of_processes_count_in_the_same_two_files() {
    let calls =
        format!("for i in 1 2 3 4 5 6 7 8; do {CALL} other & done >/dev/null; wait; ls $KERNSMITH_TALLY | wc -l");
    let user = user();
    assert_eq!(user.shell(&format!("kernsmith run -- sh -c '{calls}'")).expect(0).says("8 calls served").stdout, "2\n");
    assert_eq!(
        user.shell(&format!("kernsmith record -- sh -c '{}'", calls.replace("wc -l", "grep -c -e counts -e rows")))
            .expect(0)
            .stdout,
        "2\n"
    );
    assert_eq!(user.shell("ls -d kernsmith-* *.parts").stdout, "");
}

#[test]
fn require_plans_fails_when_calls_could_not_be_counted() {
    let user = user();
    for hindrance in ["rm -r $KERNSMITH_TALLY", "mkdir $(ls $KERNSMITH_TALLY/*.counts | sed s/counts$/rows/)"] {
        let run = |flag| user.shell(&format!("kernsmith run {flag} -- sh -c '{hindrance}; {CALL}'"));
        assert!(!run("").expect(0).says("calls were not counted").stderr.contains("intercepted"));
        run("--require-plans").expect(1).says("not known whether they had plans");
    }
}

#[test]
fn require_plans_fails_when_none_of_the_calls_has_one() {
    let user = user();
    user.shell(&format!("kernsmith run --require-plans -- {CALL} other")).expect(0);
    user.shell("kernsmith run --require-plans -- ./load ./int.so -- other")
        .expect(1)
        .says("none of the program's calls");
}

#[test]
fn the_libraries_are_found_beside_the_command_or_else_asked_for() {
    let user = user();
    let alone = "env -u KERNSMITH_LIBRARY_PATH -u VIRTUAL_ENV -u PYTHONPATH PATH= 'my tools/kernsmith' run --";
    user.shell(&format!("mkdir 'my tools' && cp $KERNSMITH 'my tools' && {alone} {CALL}"))
        .expect(1)
        .says("cargo build");
    user.shell(&format!("cp $DROP_INS/libkernsmith_*blas.so 'my tools' && {alone} {CALL}"))
        .expect(0)
        .says("1 call served");
}
