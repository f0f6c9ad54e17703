//! Everything that a job's results depend on, as one hash.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::Error;
use crate::text::read_text;

#[derive(Default)]
pub(super) struct Watched {
    hasher: blake3::Hasher,
    files: Vec<(PathBuf, Option<SystemTime>)>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

impl Watched {
    pub fn note(&mut self, text: &str) {
        self.hasher.update(blake3::hash(text.as_bytes()).as_bytes());
    }

    /// Adds a file's content, and says whether the file is new. Its path is left out, so that a project can move.
    pub fn file(&mut self, path: &Path) -> Result<bool, Error> {
        let failed = |error| Error::in_file(path, error);
        let real = path.canonicalize().map_err(failed)?;
        if self.files.iter().any(|(known, _)| *known == real) {
            return Ok(false);
        }
        self.files.push((real, modified(path)));
        let mut content = blake3::Hasher::new();
        content.update_reader(File::open(path).map_err(failed)?).map_err(failed)?;
        self.hasher.update(content.finalize().as_bytes());
        Ok(true)
    }

    /// Adds a source, and the headers that it includes from its own folder or from one that `flags` name.
    pub fn source(&mut self, path: &Path, flags: &[String], folder: &Path) -> Result<(), Error> {
        let named = flags.iter().enumerate().filter_map(|(index, flag)| {
            let joined = ["-I", "-iquote", "-isystem"].iter().find_map(|option| flag.strip_prefix(option))?;
            Some(folder.join(if joined.is_empty() { flags.get(index + 1)? } else { joined }))
        });
        let folders: Vec<_> = named.collect();
        let mut waiting = vec![path.to_owned()];
        while let Some(path) = waiting.pop() {
            if !self.file(&path)? {
                continue;
            }
            for header in read_text(&path)?.lines().filter_map(included) {
                let places = path.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
                waiting.extend(places.map(|place| place.join(header)).find(|header| header.is_file()));
            }
        }
        Ok(())
    }

    pub fn hash(&self) -> u64 {
        digest(&self.hasher)
    }

    /// A file that has been written since it was hashed.
    pub fn changed(&self) -> Option<&Path> {
        self.files.iter().find(|(path, then)| modified(path) != *then).map(|(path, _)| path.as_path())
    }
}

/// The first 64 bits of a hash.
pub(super) fn digest(hasher: &blake3::Hasher) -> u64 {
    let mut bytes = [0; 8];
    hasher.finalize_xof().fill(&mut bytes);
    u64::from_le_bytes(bytes)
}

fn included(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    rest.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()
}
