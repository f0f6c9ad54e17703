use std::env;
use std::process::Command;

const DRIVERS: &str = "first.so:second.so";

#[test]
fn workers_inherit_the_whole_list_of_drivers() {
    if env::var("OCL_ICD_FILENAMES").is_ok_and(|list| list == DRIVERS) {
        assert!(kernsmith_gpu::opencl::devices(None).unwrap_err().contains("finds no driver"));
        return assert_eq!(env::var("OCL_ICD_FILENAMES").unwrap(), DRIVERS);
    }
    let folder = tempfile::tempdir().unwrap();
    let (source, loader) = (folder.path().join("loader.c"), folder.path().join("loader.so"));
    std::fs::write(&source, include_str!("cutting_loader.c")).unwrap();
    let built = Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&loader, &source]).status();
    let Some(built) = built.ok().or_else(|| crate::skip("cc is not installed")) else { return };
    assert!(built.success());

    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", "loader::workers_inherit_the_whole_list_of_drivers"]);
    let output = again.env("OPENCL_DYLIB_PATH", &loader).env("OCL_ICD_FILENAMES", DRIVERS).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn no_driver_takes_over_the_signals_that_stop_a_process() {
    if crate::device().is_none() {
        return;
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    // Other tests compile kernels, which may install handlers again, so this one runs alone.
    if env::args().any(|word| word == "--exact") {
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap().trim();
        let stopping = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM].map(|signal| 1 << (signal - 1));
        return assert_eq!(u64::from_str_radix(caught, 16).unwrap() & stopping.iter().sum::<u64>(), 0);
    }
    let mut again = Command::new(env::current_exe().unwrap());
    let output = again.args(["--exact", "loader::no_driver_takes_over_the_signals_that_stop_a_process"]).output();
    assert!(String::from_utf8_lossy(&output.as_ref().unwrap().stdout).contains("1 passed"), "{output:?}");
}
