//! A BLAS inside another library, as PyTorch has MKL: it is raced and served, and its threads are shared.

use crate::user::{User, column, list, skip};

const EVERY_CALL: &str = "./program small batch bf16 dot";

fn user(library: &str, flags: &str) -> User {
    let user = User::new();
    user.shell(&format!(
        "cc -O1 -shared -fPIC -pthread {flags} -o {library} $PROGRAMS/embedded_blas.c &&
         cc -fopenmp -o program $PROGRAMS/embedded_calls.c {library} -lm"
    ))
    .expect(0);
    user
}

#[test]
fn each_entry_point_is_logged_raced_and_served() {
    let pytorch = if cfg!(target_arch = "x86_64") { "MKL" } else { "libtorch_cpu" };
    for (library, vendor) in [("libtorch_cpu.so", pytorch), ("libmine.so", "libmine")] {
        let user = user(library, "");
        let plain = user.shell(EVERY_CALL).expect(0).stdout;
        assert_eq!(user.shell(&format!("kernsmith record -- {EVERY_CALL}")).expect(0).stdout, plain);
        let results = list(&user.json("tune calls.csv --evaluations 1 --budget 10m --threads 1"), "results");
        let expected = [
            "gemm:8x9x7,trans=NT,beta=1",
            "gemm:7x5x3,trans=NT,batch=3,stride_a=0,stride_b=20,beta=1",
            "gemm:6x4x9,dtype=bf16,out=f32,trans=TN",
            "dot:50",
        ];
        assert_eq!(column(&results, "problem"), expected);
        assert!(results.iter().all(|row| row["vendor"]["name"] == vendor && row["own_library"] == true), "{results:?}");
        let measurements = user.measurements("");
        assert!(measurements.iter().any(|row| row.to_string().contains("gemm_batch")));
        assert!(!measurements.iter().any(|row| row.to_string().contains("wrong")), "{measurements:?}");

        let mut plan = kernsmith_core::plan::Plan::read(&user.path("store.db.plan")).unwrap();
        plan.devices[0].key.threads = 2;
        user.publish(&plan);
        user.alter_plan(|entry| (entry.rivals[0].beaten, entry.rivals[0].default_us) = (true, entry.time_us + 1e3));
        let ran = user.shell(&format!("kernsmith run -- {EVERY_CALL}")).expect(0).says("4 calls served, 0 forwarded");
        assert_eq!(ran.stdout, plain);
    }
}

#[test]
fn of_two_builds_a_problem_races_those_that_took_its_calls_or_raced_it_before() {
    let user = user("libopenblas_one.so", "");
    user.shell(
        "cp libopenblas_one.so libopenblas_two.so && cc -fopenmp -o other $PROGRAMS/embedded_calls.c libopenblas_two.so -lm &&
         kernsmith record -o first.csv -- sh -c './program small dot; ./other dot bf16' &&
         kernsmith record -o second.csv -- sh -c './other small; ./program dot'",
    )
    .expect(0);
    let rivals = |words: &str| {
        user.json(&format!("tune {words} --evaluations 1 --budget 10m --threads 1"));
        ["gemm:8x9x7", "gemm:6x4x9", "dot"].map(|start| {
            let row = user.winners("").into_iter().find(|row| row["problem"].as_str().unwrap().starts_with(start));
            list(&row.unwrap(), "vendors").len()
        })
    };
    assert_eq!(rivals("first.csv"), [1, 1, 2]);
    assert_eq!(rivals("second.csv --retune"), [2, 1, 2]);
    assert_eq!(rivals("first.csv --vendor libopenblas_one.so --vendor libopenblas_two.so"), [2, 2, 2]);
}

#[test]
fn a_batch_that_is_not_evenly_spaced_is_forwarded() {
    let user = user("libtorch_cpu.so", "");
    let ran = user.shell("kernsmith run --always -- ./program uneven").expect(0).says("unsupported: 1");
    assert_eq!(ran.stdout, user.shell("./program uneven").stdout);
}

/// What the program prints before its checksum, which must be the plain program's.
fn always(user: &User, words: &str) -> String {
    let served = user.shell(&format!("kernsmith run --always -- ./program {words}")).expect(0).says(" 0 forwarded");
    let plain = user.shell(&format!("./program {words}")).expect(0);
    let [(before, ours), (_, theirs)] = [&served, &plain].map(|ran| ran.stdout.rsplit_once(", ").unwrap());
    assert_eq!(ours, theirs);
    before.to_owned()
}

#[test]
fn kernels_run_on_the_threads_of_the_hosts_library() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("there is only one core");
    }
    let with_openmp = user("libtorch_cpu.so", "");
    assert_eq!(always(&with_openmp, "openmp large threads overflow"), "0 2 threads, overflow 1");
    // GNU's OpenMP hangs in the child of a process that has used it.
    assert_eq!(always(&with_openmp, "openmp fork large threads"), "1 1 threads");
    // So only the program may start it, and kernels move to it once it has.
    assert_eq!(always(&with_openmp, "large fork openmp threads"), "0 2 threads");
    assert_eq!(always(&with_openmp, "openmp large pause large fork openmp threads"), "0 2 threads");
    let limited = with_openmp.shell("OMP_THREAD_LIMIT=1 kernsmith run --always -- ./program large threads").expect(0);
    assert!(limited.stdout.starts_with("0 1 threads"), "{}", limited.stdout);
    with_openmp.shell("OMP_WAIT_POLICY=passive kernsmith run --always -- ./program large until_team").expect(0);

    let with_pool = user("libopenblas.so", "-DWITH_POOL");
    assert_eq!(always(&with_pool, "large threads overflow"), "pool of 2, 0 1 threads, pool of 2, overflow 1");
}

#[test]
fn kernels_move_to_another_librarys_pool_when_it_spins_and_stay_until_their_own_runs() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("there is only one core");
    }
    let user = User::new();
    user.shell(
        "for name in first second; do
             cc -O1 -shared -fPIC -pthread -Wl,-Bsymbolic-functions -o libopenblas_$name.so $PROGRAMS/spinning_pool.c -lm &&
             cc -shared -fPIC -o $name.so -DCALLER $PROGRAMS/spinning_pool.c libopenblas_$name.so || exit
         done && cc -o program $PROGRAMS/two_pools.c -ldl",
    )
    .expect(0);
    let ran = user.shell("kernsmith run --always -- ./program").expect(0).says(" 0 forwarded");
    let expected = "both rest: first\nsecond spins: second\nit rests: second\nfirst has run: first\n\
                    second spins with one thread: first\nsecond spins after a fork: second\n\
                    another thread has called: first\n";
    assert_eq!(ran.stdout, expected);
}
