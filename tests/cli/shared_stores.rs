//! Stores that are shared with other people, other machines and a scheduler.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::user::{QUICK, Ran, User, column, list};

const STORE: &[u8] = include_bytes!("fixtures/store-v1.db");

/// The store with its last page, which opening it does not read, overwritten.
fn damaged() -> Vec<u8> {
    [&STORE[..STORE.len() - 4096], &[0xAB; 4096]].concat()
}

#[test]
fn no_command_writes_to_a_damaged_store() {
    let user = User::new();
    user.tune("gemm:4x4x4 --store other.db");
    user.write("store.db", damaged());
    for words in ["store merge other.db", "store remove --all --yes", "tune gemm:4x4x4 --slurm 2"] {
        user.run(words).expect(1).says("is damaged");
        assert!(user.read("store.db") == damaged(), "{words}");
    }
}

#[test]
fn a_file_system_without_locks_is_named_as_the_cause() {
    let user = User::new();
    user.write("store.db", STORE);
    user.write("no_locks.c", include_str!("fixtures/no_locks.c"));
    Ran::from(user.program("cc").args(["-shared", "-fPIC", "no_locks.c", "-o", "no_locks.so"]).output().unwrap())
        .expect(0);
    let output = user.command("store list").env("LD_PRELOAD", user.path("no_locks.so")).output().unwrap();
    Ran::from(output).expect(1).says("has no locks");
    assert!(user.read("store.db") == STORE);
}

/// Each task runs within a stand-in for `sbatch`, so the queue is always empty.
#[test]
fn a_task_whose_store_was_damaged_starts_afresh_and_the_others_are_merged() {
    let user = User::new();
    for (name, script) in [("sbatch", include_str!("fixtures/sbatch.sh")), ("squeue", "#!/bin/sh\n")] {
        user.write(name, script);
        fs::set_permissions(user.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let tune = || {
        let mut command = user.command(&format!("tune gemm:8x8x8 gemm:9x9x9 --slurm 2 --json {QUICK}"));
        let path = format!("{}:{}", user.path("").display(), std::env::var("PATH").unwrap());
        Ran::from(command.env("PATH", path).output().unwrap())
    };
    tune().expect(0);
    let folder = user.path("store.db.slurm").read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(folder.join("task-1.db"), damaged()).unwrap();
    fs::remove_file(user.path("store.db")).unwrap();

    let ran = tune().expect(1).says("task 1 left a damaged store");
    assert_eq!(column(&list(&ran.json(), "results"), "status"), ["ok", "task_died"]);
    assert_eq!(user.winners("").len(), 1);
    tune().expect(0).says("1 task of 2");
    assert_eq!(user.winners("").len(), 2);
}

#[test]
fn different_devices_each_tune_every_problem() {
    let user = User::new();
    let devices = list(&user.json("devices"), "devices");
    let Some(other) = column(&devices, "id").into_iter().find(|id| id.starts_with("opencl")) else {
        return crate::user::skip("it needs an OpenCL device");
    };
    let words = format!("tune axpy:64 --device cpu --device {other} --vendor none --evaluations 1 --budget 10m");
    let results = list(&user.json(&words), "results");
    assert_eq!((column(&results, "device"), column(&results, "status")), (vec!["cpu", other], vec!["ok"; 2]));
    assert_eq!(user.winners("").len(), 2);
}
