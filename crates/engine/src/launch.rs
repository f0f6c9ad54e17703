//! Making the command that starts a program with the drop-in libraries in it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use kernsmith_core::libraries;
use kernsmith_core::plan::{PLAN_VARIABLE, STORE_VARIABLE};
use kernsmith_dropin::{MODE_VARIABLE, Mode, TALLY_VARIABLE, system, tally};
use kernsmith_torch::Hook;

use crate::tuning::TuningError;

const LIBRARIES: [&str; 2] = ["libkernsmith_blas", "libkernsmith_cublas"];

/// After a forwarded call, OpenBLAS's threads spin for 2^28 cycles, on the cores that ours need for the next call.
/// 2^22 cycles still bridge the gap between two of its own calls.
const OPENBLAS_SPIN: (&str, &str) = ("OPENBLAS_THREAD_TIMEOUT", "22");

/// The drop-in libraries of this machine.
pub struct Libraries {
    found: Vec<PathBuf>,
    /// The [`operator_library`], which is looked for at most once.
    pub(crate) operators: LazyLock<Option<PathBuf>>,
    /// What to tell the user, if one of the two is missing.
    pub warning: Option<String>,
}

/// The library of this name that belongs to this executable, else any other.
fn find_library(stem: &str) -> Option<PathBuf> {
    let executable = env::current_exe().unwrap_or_default();
    let named = env::var_os("KERNSMITH_LIBRARY_PATH").unwrap_or_default();
    let own = executable.parent().into_iter().flat_map(|folder| [folder.to_owned(), folder.join("../lib")]);
    let folders = env::split_paths(&named).filter(|folder| folder.is_dir()).chain(own);
    let near = folders.map(|folder| folder.join(format!("{stem}.so"))).find(|path| path.is_file());
    near.or_else(|| libraries::find(stem, &["kernsmith/lib"], &[]).into_iter().next())?.canonicalize().ok()
}

/// The library that a PyTorch program loads to have its operators recorded or served.
pub(crate) fn operator_library() -> Option<PathBuf> {
    find_library("libkernsmith_operators").filter(|_| system::CAN_PRELOAD)
}

impl Libraries {
    /// Finds them. One of the two is enough to go on with.
    pub fn find() -> Result<Self, TuningError> {
        if !system::CAN_PRELOAD {
            return Err(TuningError::Failed("calls can be intercepted only on Linux, on x86-64 or aarch64".to_owned()));
        }
        let found = LIBRARIES.map(find_library);
        let missing: Vec<_> = LIBRARIES.iter().zip(&found).filter(|(_, path)| path.is_none()).map(|it| *it.0).collect();
        let complaint = format!(
            "cannot find {}.so. `cargo install` installs no libraries: get them with `pip install` of kernsmith, or run \
             `cargo build --release` in a checkout and name its target/release in KERNSMITH_LIBRARY_PATH",
            missing.join(".so or ")
        );
        if missing.len() == LIBRARIES.len() {
            return Err(TuningError::Failed(complaint));
        }
        let (warning, operators) = ((!missing.is_empty()).then_some(complaint), LazyLock::new(operator_library as _));
        Ok(Self { found: found.into_iter().flatten().collect(), operators, warning })
    }

    /// The command of a program and its arguments, with these libraries in it. `store` is in place of the usual one.
    pub fn command(&self, words: &[OsString], mode: Mode, store: Option<&Path>) -> Result<Command, TuningError> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(MODE_VARIABLE, mode.name()).env_remove(TALLY_VARIABLE);
        Hook::remove(&mut command);
        let named = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let store = store.map(Path::to_owned).or_else(|| named(STORE_VARIABLE));
        for (variable, path) in [(STORE_VARIABLE, store), (PLAN_VARIABLE, named(PLAN_VARIABLE))] {
            if let Some(path) = path {
                // The program may change its folder.
                command.env(variable, absolute(&path)?);
            }
        }

        if mode != Mode::Record && env::var_os(OPENBLAS_SPIN.0).is_none() {
            command.env(OPENBLAS_SPIN.0, OPENBLAS_SPIN.1);
        }

        let (mut preloads, mut folders) = (Vec::new(), Vec::new());
        for library in self.found.iter().cloned() {
            // The loader splits its list at spaces, but not its search path.
            match (library.to_string_lossy().contains(' '), library.parent(), library.file_name()) {
                (true, Some(folder), Some(name)) => {
                    folders.push(folder.to_owned());
                    preloads.push(name.into());
                }
                _ => preloads.push(library),
            }
        }
        // Ours go last, since a sanitiser's runtime must come first.
        for (variable, additions) in [("LD_PRELOAD", preloads), ("LD_LIBRARY_PATH", folders)] {
            if !additions.is_empty() {
                let inherited = env::var_os(variable).filter(|list| !list.is_empty());
                let list = env::join_paths(inherited.iter().flat_map(env::split_paths).chain(additions));
                command.env(
                    variable,
                    list.map_err(|_| {
                        TuningError::Failed(
                            "libraries cannot be preloaded from a folder with a colon in its path".to_owned(),
                        )
                    })?,
                );
            }
        }
        Ok(command)
    }
}

/// A private folder with room for a program's counts. A container with a read-only disk still has shared memory.
pub fn tally_folder() -> Option<tempfile::TempDir> {
    let make = |parent: PathBuf| {
        // The program may change its folder.
        let folder = tempfile::Builder::new().prefix("kernsmith-").tempdir_in(absolute(&parent).ok()?).ok()?;
        tally::prepare(folder.path()).ok().map(|()| folder)
    };
    [env::temp_dir(), PathBuf::from("/dev/shm")].into_iter().find_map(make)
}

fn absolute(path: &Path) -> Result<PathBuf, TuningError> {
    std::path::absolute(path).map_err(|error| TuningError::Usage(format!("{}: {error}", path.display())))
}
