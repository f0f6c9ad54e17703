//! Why a file could not be used.

use std::fmt::Display;
use std::path::Path;

/// A failure, with a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A file is missing or malformed.
    #[error("{0}")]
    Input(String),
    /// A compiler is missing, or rejected the code.
    #[error("{0}")]
    Compiler(String),
}

impl Error {
    pub(crate) fn in_file(path: &Path, message: impl Display) -> Self {
        Self::Input(format!("{}: {message}", path.display()))
    }

    pub(crate) fn at_line(path: &Path, Located { line, message }: Located) -> Self {
        Self::Input(format!("{}, line {line}: {message}", path.display()))
    }
}

/// A mistake in a text whose file is not known yet.
#[derive(Debug)]
pub(crate) struct Located {
    pub line: usize,
    pub message: String,
}
