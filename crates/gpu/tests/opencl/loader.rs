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
