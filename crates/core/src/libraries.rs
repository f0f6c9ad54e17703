//! Finding shared libraries that are loaded at run time: vendors' and the CUDA compiler.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

/// Files named `STEM.so*` or `STEM-*.so*`, most specific folder first, each real file once.
///
/// The order is `KERNSMITH_LIBRARY_PATH`, the loader's path, the folders `in_packages` (relative to each Python
/// `site-packages`, since pip's copies are the ones that a Python program runs on), then `elsewhere` and the
/// system's folders.
pub fn find(stem: &str, in_packages: &[&str], elsewhere: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders = [path_list("KERNSMITH_LIBRARY_PATH"), path_list("LD_LIBRARY_PATH")].concat();
    for packages in site_packages() {
        folders.extend(in_packages.iter().map(|folder| packages.join(folder)));
    }
    folders.extend(python_prefixes().iter().map(|prefix| prefix.join("lib")));
    folders.extend_from_slice(elsewhere);
    folders.push(format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into());
    folders.extend(["/usr/local/lib", "/usr/lib64", "/usr/lib"].map(PathBuf::from));

    let mut seen = HashSet::new();
    folders
        .iter()
        .flat_map(|folder| entries(folder, |name| is_library(name, stem)))
        .filter(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)))
        .collect()
}

fn is_library(name: &str, stem: &str) -> bool {
    name.strip_prefix(stem).is_some_and(|rest| {
        // Wheels rename what they bundle to `STEM-HASH.so`.
        let is_bundled = rest.strip_prefix('-').is_some_and(|hash| hash.starts_with(|c: char| c.is_ascii_hexdigit()));
        let is_hashed = is_bundled && rest.contains(".so") && rest.contains(|c: char| c.is_ascii_digit());
        rest.starts_with(".so") || rest == ".dylib" || rest == ".dll" || (is_hashed && !rest.contains("builtins"))
    })
}

/// The installation folder of the Python whose package this executable is part of. It need not be activated.
fn own_prefix() -> Option<PathBuf> {
    let executable = env::current_exe().ok()?;
    let is_packages = |folder: &Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    // Packages are in PREFIX/lib/pythonX.Y.
    executable.ancestors().skip_while(|folder| !is_packages(folder)).nth(3).map(Path::to_owned)
}

/// The installation folders of our own Python, and of those that this shell would run.
fn python_prefixes() -> Vec<PathBuf> {
    let mut prefixes = [path_list("VIRTUAL_ENV"), Vec::from_iter(own_prefix()), path_list("CONDA_PREFIX")].concat();
    let has_python = |bin: &PathBuf| bin.join("python3").exists();
    let bins = env::current_exe().ok().and_then(|exe| Some(exe.parent()?.to_owned())).into_iter();
    prefixes.extend(bins.chain(path_list("PATH")).filter(has_python).filter_map(|bin| Some(bin.parent()?.to_owned())));
    // System-wide libraries are searched last, with the system's other folders.
    prefixes.retain(|prefix| !matches!(prefix.to_str(), Some("/" | "/usr")));
    prefixes
}

fn site_packages() -> Vec<PathBuf> {
    let user = env::home_dir().map(|home| home.join(".local"));
    let prefixes = python_prefixes().into_iter().chain(user).chain([PathBuf::from("/usr/local")]);
    let installed = prefixes
        .flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")])
        .flat_map(|libraries| entries(&libraries, |name| name.starts_with("python3")))
        .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]);
    path_list("PYTHONPATH").into_iter().chain(installed).collect()
}

fn path_list(variable: &str) -> Vec<PathBuf> {
    let paths = env::var_os(variable).unwrap_or_default();
    env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The matching entries of a folder, highest version first.
fn entries(folder: &Path, matches: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let listing = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        listing.filter(|entry| entry.file_name().to_str().is_some_and(&matches)).map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| b.cmp(a));
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_versioned_and_bundled_names_but_not_longer_stems() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["libksx.so.12", "libksx-6bb31eeb.so", "libksxLt.so.12", "libksx-builtins.so.13.0", "libksx.a"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let found = find("libksx", &[], &[folder.path().to_owned()]);
        assert_eq!(found, ["libksx.so.12", "libksx-6bb31eeb.so"].map(|name| folder.path().join(name)));
    }
}
