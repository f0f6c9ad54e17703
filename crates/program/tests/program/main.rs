//! The crate's behaviour, through its public interface.

mod compilers;
mod counts;
mod distances;
mod formats;
mod job_files;
mod kernel_jobs;
mod program_jobs;
mod project;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernsmith_program::Error;
use kernsmith_program::features::Function;
use kernsmith_program::source::{self, Options};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/program/fixtures").join(name)
}

/// Says why a test cannot run here. In CI, everything must.
fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    _ = writeln!(std::io::stderr(), "skipped: {why}");
}

fn has(program: &str) -> bool {
    let found = Command::new(program).arg("--version").output().is_ok();
    if !found {
        skip(&format!("{program} is not installed"));
    }
    found
}

fn read_with(path: &Path, options: &Options) -> Result<Vec<Function>, Error> {
    let units = source::units(path, options)?;
    Ok(units.iter().map(|unit| unit.functions(options)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn read(path: &Path) -> Vec<Function> {
    read_with(path, &Options::default()).unwrap()
}

/// The functions of a file with this name and content.
fn read_new(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Function>, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    read_with(&folder.path().join(name), &Options::default())
}

fn named(functions: &[Function], name: &str) -> Function {
    source::select(functions.to_vec(), name).unwrap().remove(0)
}

#[track_caller]
fn assert_features(function: &Function, expected: &[(usize, f64)]) {
    for &(number, value) in expected {
        let found = function.features.get(number).unwrap();
        assert!((found - value).abs() < 1e-9, "feature {number} of {} is {found}, not {value}", function.name);
    }
}
