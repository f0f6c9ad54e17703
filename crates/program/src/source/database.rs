//! Flags from a project's `compile_commands.json`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Unit;
use crate::error::Error;
use crate::text::read_text;

pub(super) const FILE_NAME: &str = "compile_commands.json";

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

/// Flags whose value may be joined to them or be the next argument.
const WITH_VALUE: [&str; 10] =
    ["-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-isysroot", "--sysroot"];
/// Starts of the other flags that change what the source means.
const DIALECT: [&str; 19] = [
    "-std=",
    "-cl-std=",
    "-ansi",
    "-nostdinc",
    "-pthread",
    "-march=",
    "-mavx",
    "-msse",
    "-mfma",
    "-mbmi",
    "-fopenmp",
    "-fno-exceptions",
    "-fno-rtti",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-funsigned-char",
    "-fsigned-char",
    "-ffreestanding",
    "-fms-extensions",
];

/// The flags of a command that say what its source means. The rest choose an optimisation level, name outputs, or may
/// be known to GCC alone.
pub(crate) fn source_flags(command: &[String]) -> Vec<String> {
    let mut flags = Vec::new();
    let mut arguments = command.iter();
    while let Some(argument) = arguments.next() {
        if WITH_VALUE.contains(&argument.as_str()) {
            flags.extend(arguments.next().into_iter().flat_map(|value| [argument.clone(), value.clone()]));
        } else if argument == "-Xclang" || argument == "-include-pch" {
            arguments.next();
        } else if WITH_VALUE.iter().chain(&DIALECT).any(|start| argument.starts_with(start)) {
            flags.push(argument.clone());
        }
    }
    flags
}

/// Every source that a database lists in a language that we read.
pub(super) fn read(path: &Path) -> Result<Vec<Unit>, Error> {
    let entries: Vec<Entry> = serde_json::from_str(&read_text(path)?)
        .map_err(|error| Error::in_file(path, format!("expected a compilation database: {error}")))?;
    let (mut units, mut seen) = (Vec::new(), HashSet::new());
    for entry in entries {
        let Some(command) = entry.arguments.or_else(|| shlex::split(entry.command.as_deref()?)) else {
            let file = entry.file.display();
            return Err(Error::in_file(path, format!("{file} has neither `arguments` nor a readable `command`")));
        };
        let folder = path.parent().unwrap_or(Path::new("")).join(entry.directory);
        let source = folder.join(entry.file);
        if super::Language::of(&source).is_some() && seen.insert(source.clone()) {
            units.push(Unit { folder: Some(folder), flags: source_flags(&command), ..Unit::new(&source) });
        }
    }
    Ok(units)
}

/// A source's entry in the given database, or else in the nearest one above it, where `build` folders count too.
pub(super) fn find(source: &Path, given: Option<&Path>) -> Result<Option<Unit>, Error> {
    let real = source.canonicalize().map_err(|error| Error::in_file(source, error))?;
    let database = match given {
        Some(path) if path.is_dir() => Some(path.join(FILE_NAME)),
        Some(path) => Some(path.to_owned()),
        None => {
            let places = |folder: &Path| [folder.join(FILE_NAME), folder.join("build").join(FILE_NAME)];
            real.ancestors().skip(1).flat_map(places).find(|path| path.is_file())
        }
    };
    let Some(database) = database else { return Ok(None) };
    let unit = read(&database)?.into_iter().find(|unit| unit.path.canonicalize().is_ok_and(|path| path == real));
    if unit.is_none() && given.is_some() {
        return Err(Error::in_file(&database, format!("it has no entry for {}", source.display())));
    }
    Ok(unit)
}
