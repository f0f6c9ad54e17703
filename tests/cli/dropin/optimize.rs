//! `optimize` on programs without PyTorch. Python's tests have those with it.

use crate::user::{User, list};

const OPTIMIZE: &str = "VENDOR_MS=6 SLEEP_MS=30 KERNSMITH_WORKER=./worker kernsmith optimize";

/// A user whose program calls a BLAS that takes a thousand times as long as a kernel. The workers' clock is simulated.
fn with_a_slow_program() -> User {
    let user = User::new();
    // The probe of the library's integers calls this.
    let dot = "double ddot_(int *n, double *x, int *i, double *y, int *j) { return *n == 3 ? 6 : 0; }";
    user.compile_library("libblas.so", &format!("{}{dot}", include_str!("../fixtures/simulated_blas.c")));
    user.write_script("worker", "#!/bin/sh\nunset SLEEP_MS\nLD_PRELOAD=./libblas.so exec \"$KERNSMITH\" \"$@\"\n");
    user.shell("cc $PROGRAMS/many_products.c -L. -lblas -o program").expect(0);
    user
}

#[test]
fn what_makes_a_program_faster_is_stored_reported_and_served() {
    let user = with_a_slow_program();
    let ran = user.shell(&format!("{OPTIMIZE} --json --report page.html -- ./program")).expect(0);
    let json = ran.says("several times").says("racing the whole program").json();
    let [change] = list(&json, "changes").try_into().unwrap();
    assert_eq!(
        (&change["name"], &change["kept"], &json["unit"]),
        (&"tuned kernels".into(), &true.into(), &"run".into())
    );
    let [plain, optimized, speedup] = ["plain_s", "optimized_s", "speedup"].map(|key| json[key].as_f64().unwrap());
    assert!((plain / optimized - speedup).abs() < 1e-6 * speedup);
    assert_eq!(list(&json, "results")[0]["calls"], 50.0);
    assert!(user.path("page.html").exists());
    let private = "chmod 600 store.db; rm store.db.plan; kernsmith store merge store.db >&2; stat -c %a store.db.plan";
    assert_eq!(user.shell(private).stdout, "600\n");
    assert_eq!(user.shell("VENDOR_MS=6 kernsmith run -- ./program").expect(0).says("50 calls served").stdout, "192\n");
    assert_eq!(user.shell("ls cache/kernsmith/torch | grep -c work-").stdout, "0\n");
}

#[test]
fn waiting_for_the_device_does_not_cost_the_last_race() {
    let user = with_a_slow_program();
    let busy = format!("exec 9>kernsmith-cpu.lock; flock 9; sleep 13 & exec 9>&-; TMPDIR=. {OPTIMIZE}");
    let json = user.shell(&format!("{busy} --budget 12s --json -- ./program")).expect(0).json();
    assert!(json["elapsed_s"].as_f64().unwrap() > 12.0 && json["speedup"].is_number(), "{json}");
}

#[test]
fn kernels_with_which_the_program_fails_are_not_stored() {
    let user = with_a_slow_program();
    let program = "sh -c './program || { echo hush$1; exit 3; }' --token=hush2 1";
    let ran = user.shell(&format!("REFUSES_OURS=1 {OPTIMIZE} --report page.html -- {program}")).expect(0).says("hush1");
    assert_eq!(user.shell("grep -c 'hush[12]' page.html").stdout, "0\n");
    assert!(ran.stdout.contains("rejected: the program failed with it"), "{}", ran.stdout);
    assert!(ran.stdout.contains("Nothing helped") && !user.path("store.db").exists());
}

#[test]
fn a_program_with_nothing_to_gain_runs_once_and_stores_nothing() {
    let user = User::new();
    let json = user.shell("kernsmith optimize --json -- sh -c 'echo >>runs'").expect(0).json();
    assert_eq!((&json["speedup"], list(&json, "changes").len(), user.read("runs").len()), (&1.0.into(), 0, 1));
    assert!(!user.path("store.db").exists());
}

#[test]
fn a_program_that_fails_by_itself_is_shown_and_stores_nothing() {
    let user = User::new();
    user.shell("kernsmith optimize -- sh -c 'echo no data; exit 3'").expect(1).says("fails by itself").says("no data");
    user.shell("kernsmith optimize -- ./absent").expect(2).says("cannot run ./absent");
    assert!(!user.path("store.db").exists());
}

#[test]
fn a_program_that_cannot_be_run_again_is_not_blamed_on_the_kernels_or_the_budget() {
    for runs in [1, 2] {
        let (user, program) = (with_a_slow_program(), format!("./program; echo >>runs; [ $(wc -l <runs) -le {runs} ]"));
        user.shell(&format!("{OPTIMIZE} -- sh -c '{program}'")).expect(1).says("fails by itself");
        assert!(!user.path("store.db").exists());
    }
}

#[test]
fn a_resumed_run_does_not_bring_back_what_was_removed_meanwhile() {
    let user = with_a_slow_program();
    user.json("tune dot:500 --device cpu --vendor none --evaluations 1");
    let optimize = format!("{OPTIMIZE} -- sh -c './program; [ -e again ] || mkdir once'");
    user.shell(&optimize).expect(1);
    user.shell(&format!("kernsmith store remove --all --yes; touch again; {optimize}")).expect(0);
    let listed = user.shell("kernsmith store list").expect(0).stdout;
    assert!(listed.contains("gemm:48x48x48") && !listed.contains("dot:500"), "{listed}");
}

#[test]
fn a_file_that_is_being_written_is_finished_before_the_program_is_ended() {
    let user = User::new();
    let save = "exec 3>saved; for part in $(seq 25); do echo >&3; sleep 0.2; done; exec 3>&-";
    // At the end of its time, between two steps, and on its way out under a script that ends at once.
    for script in [
        format!("{save}; sleep 1000"),
        format!("({save}) & sleep 0.5; touch $KERNSMITH_TALLY/../stop; sleep 1000"),
        format!("(trap '{save}; exit' TERM; while :; do sleep 0.1; done) & wait"),
    ] {
        user.write_script("job", &format!("#!/bin/sh\n{script}\n"));
        user.shell("rm -f saved; kernsmith optimize --budget 3s -- ./job").expect(0);
        assert_eq!(user.read("saved").len(), 25, "{script}");
    }
}

#[test]
fn the_program_does_not_outlive_a_command_that_is_killed() {
    let user = User::new();
    user.write_script("endless", "#!/bin/sh\nsh -c 'sleep 0.5; echo $$ >child; exec sleep 100' &\nwait\n");
    let kill = "kernsmith optimize -- ./endless & until [ -s child ]; do sleep 0.05; done; kill -KILL $!";
    let wait = "timeout 20 sh -c 'while grep -qs State:.[^Z] /proc/$(cat child)/status; do sleep 0.05; done'";
    user.shell(&format!("{kill}; {wait}")).expect(0);
}

#[test]
fn the_cache_is_cleared_of_what_is_old_unless_a_program_still_uses_it() {
    let user = User::new();
    let age = "mkdir cache/kernsmith/torch/change-unused; touch -d '40 days ago' cache/kernsmith/torch/*-*";
    user.write_script("server", &format!("#!/bin/sh\n{age}; kernsmith optimize -- true && ls $KERNSMITH_TALLY\n"));
    user.shell("kernsmith optimize -- ./server").expect(0);
    assert_eq!(user.shell("ls cache/kernsmith/torch | grep -c change-").stdout, "0\n");
}

#[test]
fn somebody_elses_file_is_refused_before_the_program_runs() {
    let user = User::new();
    user.write("notes", "my notes");
    for flags in ["--report notes", "--store notes"] {
        user.shell(&format!("kernsmith optimize {flags} -- touch ran")).expect(2);
    }
    assert!(user.read("notes") == b"my notes" && !user.path("ran").exists());
}

#[test]
fn the_budget_and_ctrl_c_end_the_program_with_all_that_it_started() {
    let user = User::new();
    user.write_script("endless", "#!/bin/sh\nsetsid sh -c 'echo $$ >child; exec sleep 1000' &\nwait\n");
    // An orphan that nobody reaps stays as a zombie.
    let is_gone = "while grep -qs 'State:.[^Z]' /proc/$(cat child)/status; do sleep 0.05; done";
    let json = user.shell(&format!("kernsmith optimize --json --budget 4s -- ./endless && {is_gone}")).expect(0).json();
    assert!(json["plain_s"].is_null() && json["speedup"].is_null());
    assert_eq!(json["changes"][0]["reason"], "no time to see it; raise --budget");

    let interrupt =
        "rm child; kernsmith optimize -- ./endless & until [ -s child ]; do sleep 0.05; done; kill $!; wait $!";
    user.shell(&format!("{interrupt}; status=$?; {is_gone}; exit $status")).expect(130).says("resumes");
}
