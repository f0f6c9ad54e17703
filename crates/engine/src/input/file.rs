//! From a path to what the file holds.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kernsmith_workload::{Content, Error, Options};

use crate::tuning::TuningError;

/// Whether an argument names a file, a folder or standard input, and so is no problem.
pub fn is_path(argument: &Path) -> bool {
    argument == "-" || argument.exists()
}

/// A path as messages name it.
pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// Reads a trace, a model or text. `name` stands for the file in messages.
pub fn read_content(name: &str, path: &Path, dims: &[(String, u64)]) -> Result<Content, TuningError> {
    let options = Options { dims: dims.to_vec() };
    // A model or a database that is read in place need not be copied first.
    let content = if path.is_dir() || kernsmith_workload::recognise(path).is_some() {
        kernsmith_workload::read(path, &options).map(|profile| Content::Profile(profile.into()))
    } else {
        open(path).and_then(|stream| kernsmith_workload::read_content(stream, &options))
    };
    content.map_err(|error| match error {
        Error::InFile { source, .. } if !path.is_dir() => TuningError::at(name, source),
        Error::InFile { .. } => TuningError::Usage(error.to_string()),
        _ => TuningError::at(name, error),
    })
}

/// Reads a text file, or standard input for `-`.
pub fn read_text(path: &Path) -> Result<String, TuningError> {
    open(path).and_then(kernsmith_workload::read_text).map_err(|error| TuningError::at(name_of(path), error))
}

fn open(path: &Path) -> Result<Box<dyn Read>, Error> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}
