//! From a file's bytes to its text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::InputError;

/// Room for about four million rows.
const MAX_BYTES: u64 = 256 << 20;

/// Reads a text file, or standard input for `-`: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String, InputError> {
    let error = |what: String| InputError::at(path.display(), what);
    let source: Box<dyn Read> = match path == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(|cause| error(cause.to_string()))?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| error(cause.to_string()))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(error(format!("it is over {} MB, the limit for a text file", MAX_BYTES >> 20)));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(error("it is neither text nor a known trace or model; save a table as CSV, in UTF-8".to_owned()));
    }
    Ok(text.into_owned())
}
