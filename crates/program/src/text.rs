//! From a file to its text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Error;

/// Room for the IR of a whole large program.
const MAX_BYTES: u64 = 1 << 30;

/// A file's text, in UTF-8 or in the encoding that its byte order mark names. Its lines end with `\n`.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    read_at_most(path, MAX_BYTES)
}

/// The same, with a limit of whole MiB.
pub(crate) fn read_at_most(path: &Path, limit: u64) -> Result<String, Error> {
    let unreadable = |error| Error::in_file(path, error);
    let (file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    // A pipe has no length to ask for.
    let is_within = file.metadata().map_err(unreadable)?.len() <= limit
        && file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 <= limit;
    if !is_within {
        return Err(Error::in_file(path, format!("it is longer than the limit of {} MiB", limit >> 20)));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() })
}
