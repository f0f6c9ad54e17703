//! `libkernsmith_blas` beside a mock BLAS that says when it is called, and alone.

use kernsmith_core::Problem;
use kernsmith_core::plan::{Entry, Plan};

use super::winners;
use crate::user::{User, skip};

/// The canonical form of the plug-in's usual call.
pub const PROBLEM: &str = "gemm:3x2x4,dtype=f64";
const OURS: &str = "16 40\n";
const THEIRS: &str = "host32 16 40\n";

/// A user with the plug-ins `int.so` and `long.so`, each with a BLAS of that width, and a plan for their usual call.
pub fn user() -> User {
    let user = User::new();
    user.shell(
        "set -e; cc -o load $PROGRAMS/load.c -ldl
         for type in int long; do
             cc -shared -fPIC -DINT=$type -o libopenblas_$type.so $PROGRAMS/mock_blas.c
             cc -shared -fPIC -DINT=$type -fopenmp -o $type.so $PROGRAMS/blas_calls.c libopenblas_$type.so
         done",
    )
    .expect(0);
    let (device, problem) = (kernsmith_cpu::devices(Some(1)).unwrap().remove(0), PROBLEM.parse::<Problem>().unwrap());
    let config = kernsmith_cpu::default_config(problem.as_gemm().unwrap(), &device).unwrap();
    let section =
        winners(&device, ("OpenBLAS", "OpenBLAS 1.0"), vec![(problem, config, kernsmith_cpu::FAMILY_VERSION)]);
    user.publish(&Plan { devices: vec![section], ..Plan::default() });
    user
}

#[test]
fn a_tuned_call_is_served_and_the_others_are_forwarded() {
    let ran = user().shell("kernsmith run -- ./load ./int.so -- fortran cblas other syrk").expect(0);
    assert_eq!(ran.stdout, format!("{OURS}{OURS}host32 16 20\nsyrk "));
    let summary = "2 calls served, 2 forwarded (not tuned: 1, unsupported: 1)";
    assert_eq!(ran.stderr, format!("kernsmith: {summary}\n"));
}

#[test]
fn a_call_is_served_only_on_a_verdict_that_holds_for_the_hosts_library() {
    let user = user();
    let plan = user.read("store.db.plan");
    let fate = |change: fn(&mut Entry)| {
        user.write("store.db.plan", &plan);
        user.alter_plan(change);
        let ran = user.shell("kernsmith run --explain -- ./load ./int.so -- fortran").expect(0);
        let fate = ran.stderr.lines().find_map(|line| Some(line.split_once(" on cpu: ")?.1.to_owned())).unwrap();
        assert_eq!(ran.stdout, if fate.starts_with("served") { OURS } else { THEIRS });
        fate
    };
    assert_eq!(fate(|entry| entry.rivals[0].beaten = false), "forwarded: the vendor is as fast");
    assert_eq!(fate(|entry| entry.rivals[0].default_us = 1.005), "forwarded: the vendor is as fast");
    assert_eq!(fate(|entry| entry.rivals[0].name = "MKL".into()), "forwarded: tuned against another library");
    assert_eq!(fate(|entry| entry.family_version += 1), "forwarded: stale plan");
    assert_eq!(fate(|entry| entry.config = kernsmith_core::Config::new("unheard of")), "forwarded: stale plan");
    assert_eq!(fate(|entry| entry.rivals[0].version = "0.9".into()), "served by its tuned kernel");
    assert_eq!(fate(|entry| (entry.rivals[0].version, entry.time_us) = ("0.9".into(), 2.9)), "forwarded: stale plan");
}

#[test]
fn a_missing_or_damaged_plan_forwards_with_one_warning() {
    let user = user();
    let plan = user.read("store.db.plan");
    user.write("cut.plan", &plan[..plan.len() - 1]);
    user.write("text.plan", "m,n,k");
    for (file, why) in [("cut.plan", "damaged"), ("text.plan", "not a plan file"), ("none.plan", "no plans at")] {
        let twice = "sh -c './load ./int.so -- fortran fortran; ./load ./int.so -- fortran'";
        let ran = user.shell(&format!("KERNSMITH_PLAN={file} kernsmith run -- {twice}")).expect(0).says(why);
        assert_eq!((ran.stdout, ran.stderr.matches("warning").count()), (THEIRS.repeat(3), 1));
        let ran = user.shell(&format!("KERNSMITH_PLAN={file} kernsmith run --require-plans -- {twice}")).expect(1);
        assert_eq!(ran.says(why).stdout, "");
    }
}

#[test]
fn a_shipped_plan_serves_without_the_command_a_store_or_a_home() {
    let script = "mv store.db.plan shipped; env -i KERNSMITH_PLAN=shipped LD_LIBRARY_PATH=. \
                  LD_PRELOAD=$DROP_INS/libkernsmith_blas.so ./load ./int.so -- fortran";
    let ran = user().shell(script).expect(0);
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), (OURS, ""));
}

#[test]
fn libraries_of_both_widths_can_share_a_process_and_their_names() {
    let user = user();
    let ran = user.shell("kernsmith run -- ./load ./int.so ./long.so -- fortran cblas other").expect(0);
    assert_eq!(ran.stdout, format!("{OURS}{OURS}host32 16 20\n{OURS}{OURS}host64 16 20\n"));
    let ran = user.shell("kernsmith run --always -- ./load ./long.so ./int.so -- huge_ld").expect(0);
    assert_eq!(ran.stdout, "16 20\n16 20\n");
}

#[test]
fn a_plug_in_can_be_unloaded_and_the_next_in_its_place_gets_its_own_library() {
    let user = user();
    // The two differ only in the name of their BLAS. Once both of those are loaded, their calls have the same addresses.
    user.shell(
        "set -e; cc -o reload $PROGRAMS/reload.c -ldl
         sed s/host/next/ $PROGRAMS/mock_blas.c | cc -shared -fPIC -DINT=int -o libopenblas_two.so -x c -
         for name in int two; do cc -shared -fPIC -DINT=int -o $name.so $PROGRAMS/blas_calls.c libopenblas_$name.so; done",
    )
    .expect(0);
    for word in ["other", "many"] {
        let script = format!("kernsmith run -- ./reload {} -- {word} | uniq", "./int.so ./two.so ".repeat(3));
        let stdout = user.shell(&script).expect(0).stdout;
        let lines: Vec<_> = stdout.lines().collect();
        assert_eq!(lines[8..], ["host32 16 20", lines[9], "next32 16 20", lines[9]], "{stdout}");
        assert!(!stdout.contains("kept"), "{stdout}");
    }
}

#[test]
fn a_preloaded_library_may_wrap_dlsym() {
    let script = "cc -shared -fPIC -o wrap.so $PROGRAMS/wrapped_dlsym.c &&
                  LD_PRELOAD=./wrap.so kernsmith run -- ./load ./int.so -- fortran";
    assert_eq!(user().shell(script).expect(0).stdout, OURS);
}

#[test]
fn a_first_call_does_not_wait_for_a_thread_that_lists_the_loaded_libraries() {
    let user = user();
    user.shell("cc -shared -fPIC -DINT=int -o int.so $PROGRAMS/blas_calls.c libopenblas_int.so").expect(0);
    assert_eq!(user.shell("kernsmith run -- ./load ./int.so -- listing").expect(0).stdout, OURS);
}

#[test]
fn a_library_of_unknown_width_or_of_f2cs_convention_keeps_its_calls() {
    let user = user();
    for oddity in ["WITHOUT_DOT", "F2C"] {
        let script = format!(
            "cc -shared -fPIC -DINT=long -D{oddity} -o libopenblas_long.so $PROGRAMS/mock_blas.c &&
             kernsmith run --always -- ./load ./long.so -- fortran"
        );
        assert_eq!(user.shell(&script).expect(0).says("unsupported: 1").stdout, "host64 16 40\n");
    }
}

#[test]
fn a_product_in_place_is_left_to_the_host_and_not_logged() {
    let user = user();
    user.shell("kernsmith record -- ./load ./int.so -- in_place fortran").expect(0).says("1 call");
    assert_eq!(user.logged().len(), 1);
}

#[test]
fn a_call_is_allowed_the_hosts_threads_and_one_inside_openmp() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("there is only one core");
    }
    let user = user();
    user.shell("MOCK_THREADS=2 kernsmith record -- ./load ./int.so -- fortran openmp").expect(0);
    let line = |calls, threads| format!("\"{PROBLEM}\",{calls},cpu,{threads},libopenblas_int.so,");
    assert_eq!(user.logged(), [line(2, 1), line(1, 2)]);
}

/// Builds the plug-in `other.so`, with a BLAS of these flags that no file name gives away.
fn build_other_host(user: &User, flags: &str) {
    user.shell(&format!(
        "cc -shared -fPIC -DINT=int {flags} -o libother.so $PROGRAMS/mock_blas.c &&
         cc -shared -fPIC -DINT=int -o other.so $PROGRAMS/blas_calls.c libother.so"
    ))
    .expect(0);
}

#[test]
fn the_rival_has_the_threads_that_the_hosts_library_really_has() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("there is only one core");
    }
    let user = user();
    let logged = |before: &str, plug_in: &str| {
        user.shell(&format!("MOCK_THREADS=2 kernsmith record -- {before} ./load {plug_in} -- fortran")).expect(0);
        user.logged()[0].rsplit(',').nth(2).unwrap().to_owned()
    };
    let on_one_core = "taskset -c $(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)";
    for before in ["env OMP_NUM_THREADS=1", "env KERNSMITH_THREADS=1", on_one_core] {
        assert_eq!(logged(before, "./int.so"), "2", "{before}");
        // The plan's kernel has beaten only one thread.
        let ran = user.shell(&format!("MOCK_THREADS=2 kernsmith run -- {before} ./load ./int.so -- fortran"));
        assert_eq!(ran.expect(0).stdout, THEIRS, "{before}");
    }
    for (flags, threads) in [("-DAS_BLIS", "2"), ("-DAS_MKL", "2"), ("-DWITHOUT_GETTER", "1")] {
        build_other_host(&user, flags);
        assert_eq!(logged("", "./other.so"), threads, "{flags}");
    }

    let (device, problem) = (kernsmith_cpu::devices(Some(2)).unwrap().remove(0), PROBLEM.parse::<Problem>().unwrap());
    let config = kernsmith_cpu::default_config(problem.as_gemm().unwrap(), &device).unwrap().with("threads", 2);
    let section =
        winners(&device, ("OpenBLAS", "OpenBLAS 1.0"), vec![(problem, config, kernsmith_cpu::FAMILY_VERSION)]);
    user.publish(&Plan { devices: vec![section], ..Plan::default() });
    let run = |before| user.shell(&format!("MOCK_THREADS=2 kernsmith run -- {before} ./load ./int.so -- fortran"));
    assert_eq!(run("env OMP_NUM_THREADS=1").stdout, OURS);
    for before in ["env KERNSMITH_THREADS=1", on_one_core] {
        assert_eq!(run(before).says("the kernel needs more threads: 1").stdout, THEIRS);
    }
}

#[test]
fn a_program_that_asks_mkl_for_fixed_bits_gets_mkls() {
    let user = user();
    for (flags, request) in [("-DAS_MKL", "MOCK_BRANCH=3"), ("-DAS_MKL -DWITHOUT_CBWR", "MKL_CBWR=AVX2,STRICT")] {
        build_other_host(&user, flags);
        let run = |before, flag| user.shell(&format!("{before} kernsmith run {flag} -- ./load ./other.so -- fortran"));
        assert_eq!(run("MKL_CBWR=OFF", "--always").stdout, OURS);
        for flag in ["", "--explain", "--always"] {
            assert_eq!(run(request, flag).expect(0).says("asked for its library's own bits").stdout, THEIRS);
        }
    }
    assert_eq!(user.shell("MKL_CBWR=AUTO kernsmith run -- ./load ./int.so -- fortran").stdout, OURS);
}

#[test]
fn short_calls_are_counted_up_to_a_limit_unless_each_is_asked_for() {
    let user = user();
    let run =
        |command| user.shell(&format!("kernsmith {command} -- ./load ./int.so -- many fortran >/dev/null")).expect(0);
    run("run").says("1 call served, at least 8192 forwarded");
    run("run --explain").says("1 call served, 70000 forwarded");
    run("record").says("70001 calls");
    // Only the first of these is looked up in full. Its stack is deeper, so it may be counted as another thread's.
    let served = user.shell("kernsmith run -- ./load ./int.so -- many_tuned | uniq -c").expect(0);
    let says = |count: u32| served.stderr.contains(&format!("at least {count} calls served, 0 forwarded"));
    assert!(says(8192) || says(8193), "{}", served.stderr);
    assert_eq!(served.stdout.trim_start(), format!("70000 {OURS}"));
}

#[test]
fn a_short_call_that_lost_its_race_is_forwarded_on_its_size() {
    let user = User::new();
    let (device, problem) = (kernsmith_cpu::devices(Some(1)).unwrap().remove(0), "copy:24".parse::<Problem>().unwrap());
    let config = kernsmith_cpu::space(&problem, &device).default_config().unwrap().clone();
    for (beaten, default_us, is_looked_up) in
        [(true, 1.5, true), (true, 1.05, false), (false, 30.0, true), (false, 0.5, false)]
    {
        let section = winners(&device, ("OpenBLAS", "1.0"), vec![(problem.clone(), config.clone(), 1)]);
        user.publish(&Plan { devices: vec![section], ..Plan::default() });
        user.alter_plan(|entry| (entry.rivals[0].beaten, entry.rivals[0].default_us) = (beaten, default_us));
        let file = kernsmith_core::plan::PlanFile::open(&user.path("store.db.plan")).unwrap();
        assert_eq!(file.volumes().unwrap().may_contain(24), is_looked_up);
    }
}

#[test]
fn linked_alone_it_runs_on_a_short_stack() {
    let script = "cc -pthread -o short $PROGRAMS/short_stack.c -I$PROGRAMS/../../../../crates/blas/include \
                  -L$DROP_INS -Wl,-rpath,$DROP_INS -lkernsmith_blas && ./short";
    user().shell(script).expect(0);
}

#[test]
fn linked_alone_it_computes_everything_as_the_reference_would() {
    let script = "cc -Wall -Werror -o alone $PROGRAMS/alone.c -I$PROGRAMS/../../../../crates/blas/include \
                  -L$DROP_INS -Wl,-rpath,$DROP_INS -lkernsmith_blas && ./alone";
    let ran = User::new().shell(script).expect(0);
    assert_eq!(ran.stdout, "14 32 32 77\nSGEMM  8\ncblas_sgemm 5\n56 128 128 308\n-2 -14 1 0\n3 2 1 1000\n0 2\n");
    assert_eq!(ran.stderr, "");
}
