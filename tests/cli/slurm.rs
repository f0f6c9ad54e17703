//! `tune --slurm` against a real Slurm on this machine.

use serde_json::Value;

use crate::user::{QUICK, Ran, User, column, list, skip};

#[test]
fn a_killed_task_is_named_and_only_it_runs_again() {
    let user = User::new();
    let isolated = |words: &[&str]| {
        user.program("unshare").args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]).args(words).output()
    };
    if !isolated(&["slurmctld", "-V"]).is_ok_and(|output| output.status.success()) {
        return skip("it needs Slurm's daemons, and root to give them a network of their own");
    }
    user.write("slurm.sh", include_str!("slurm.sh"));
    let ran = Ran::from(isolated(&["sh", "slurm.sh"]).unwrap()).expect(0);
    let log = |name: &str| String::from_utf8(user.read(&format!("{name}.err"))).unwrap();
    let rows =
        |name: &str| list(&serde_json::from_slice::<Value>(&user.read(&format!("{name}.json"))).unwrap(), "results");
    assert_eq!(ran.stdout, "first: 1\nsecond: 0\nthird: 0\n", "{}", log("first"));

    assert!(log("first").contains("task 3 died or was cancelled"), "{}", log("first"));
    assert_eq!(column(&rows("first"), "status"), ["task_died", "ok", "ok"]);
    assert!(log("second").contains("1 task of 3") && !log("third").contains("Job"));
    assert_eq!(column(&rows("second"), "problem"), ["gemm:8x8x8", "gemm:9x9x9", "gemm:10x10x10"]);
    assert_eq!(rows("first")[1..], rows("second")[1..]);
    assert_eq!(user.winners("").len(), 3);

    assert!(log("level").contains("2 tasks of 2") && log("level").contains("1 task of 1"), "{}", log("level"));
    assert_eq!(list(&serde_json::from_slice(&user.read("level.json")).unwrap(), "levels").len(), 1);
}

#[test]
fn without_slurm_the_message_points_to_shards() {
    let user = User::new();
    let output = user.command(&format!("tune gemm:8x8x8 --slurm 2 {QUICK}")).env("PATH", "").output().unwrap();
    Ran::from(output).expect(1).says("cannot run sbatch").says("--shard");
}
