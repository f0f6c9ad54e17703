//! Files into profiles. A file's kind is told from its content, never from its name.

use std::io::Read;
use std::path::Path;

use crate::{Error, Format, Profile};

/// What reading needs besides the file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Values for a model's symbolic sizes.
    pub dims: Vec<(String, u64)>,
}

/// Parses `NAME=VALUE`, as `--dim` takes it.
pub fn parse_dim(text: &str) -> Result<(String, u64), String> {
    let binding = text.rsplit_once('=').and_then(|(name, value)| Some((name.trim(), value.trim().parse().ok()?)));
    match binding {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value)),
        _ => Err("expected NAME=SIZE, such as batch=8".to_owned()),
    }
}

/// The kind of trace or model that a file or a folder of ranks holds, from its first bytes.
pub fn recognise(_path: &Path) -> Option<Format> {
    None
}

/// Reads a trace, a model, or a folder with a trace for each rank.
pub fn read(_path: &Path, _options: &Options) -> Result<Profile, Error> {
    Err(Error::OtherKind("the file is of an unknown kind".to_owned()))
}

/// Reads a trace or a model from a pipe or from memory.
pub fn read_stream(_stream: impl Read, _options: &Options) -> Result<Profile, Error> {
    Err(Error::OtherKind("the file is of an unknown kind".to_owned()))
}
