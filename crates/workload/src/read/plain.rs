//! Files that are neither traces nor models, as text.

use std::io::Read;

use super::source::Source;
use crate::Error;

/// Room for a million rows of a call log.
const MAX_BYTES: u64 = 256 << 20;

pub(super) fn read(mut source: Source<'_>) -> Result<String, Error> {
    if source.head().contains(&0) {
        return Err(Error::Binary);
    }
    let mut bytes = Vec::new();
    source.by_ref().take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::Limit(format!("the text is longer than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    if source.ended_early() {
        return Err(Error::Damaged("the compressed data is cut short or damaged".to_owned()));
    }
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}
