//! The user's cache: the Python package and stored changes, unpacked, and the work of an unfinished `optimize`.
//!
//! An entry is named by a hash of what it holds and appears at once, so any number of processes can share the folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use std::{env, io};

use kernsmith_core::Deflated;
use kernsmith_files::SideFolder;
use tempfile::TempDir;

use crate::{check_private, record};

const PYTHON: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python.rs"));
/// `import torch` loads every entry point of this group that it finds on the path.
const METADATA: [(&str, &str); 2] = [
    ("kernsmith_torch-0.dist-info/METADATA", "Metadata-Version: 2.1\nName: kernsmith-torch\nVersion: 0\n"),
    ("kernsmith_torch-0.dist-info/entry_points.txt", "[torch.backends]\nkernsmith = kernsmith_torch:load\n"),
];
const KINDS: [&str; 4] = ["python-", "change-", "settings-", "work-"];
const UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

/// A folder that only this user can write.
pub struct Cache {
    path: PathBuf,
    /// Stands in for a home folder that is missing, read-only or shared, until this is dropped.
    _temporary: Option<TempDir>,
    /// A shared lock on each entry that was asked for, since a program may be served for over a month.
    held: Mutex<Vec<File>>,
}

impl Cache {
    /// Opens the cache, and clears it of what has not been used for a month.
    pub fn open() -> io::Result<Self> {
        if let Ok(path) = in_home() {
            return Ok(Self { path, _temporary: None, held: Mutex::default() });
        }
        let temporary = private_builder().prefix("kernsmith-").tempdir()?;
        check_private(temporary.path())?;
        Ok(Self { path: temporary.path().canonicalize()?, _temporary: Some(temporary), held: Mutex::default() })
    }

    /// The folder that goes on `PYTHONPATH`.
    pub(crate) fn python(&self) -> io::Result<PathBuf> {
        let files = || PYTHON.iter().chain(&METADATA);
        self.entry("python-", files().flat_map(|(name, text)| [name.as_bytes(), text.as_bytes()]), |folder| {
            files().try_for_each(|(name, text)| {
                let path = folder.join(name);
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(path, text)
            })
        })
    }

    /// The folder of a stored record. Its code is asked for only if it is not unpacked yet.
    pub fn change(&self, record: &str, code: impl FnOnce() -> io::Result<Deflated>) -> io::Result<PathBuf> {
        // A record holds the times of its races, so it tells one compilation from another.
        self.entry("change-", [record.as_bytes()], |folder| {
            tar::Archive::new(&code()?.inflate()?[..]).unpack(folder)?;
            fs::write(folder.join(record::FILE), record)
        })
    }

    /// A file with this text.
    pub(crate) fn settings(&self, text: &str) -> io::Result<PathBuf> {
        const NAME: &str = "settings.json";
        Ok(self.entry("settings-", [text.as_bytes()], |folder| fs::write(folder.join(NAME), text))?.join(NAME))
    }

    /// The working folder of the task that these words name, as the last attempt at it left it.
    pub fn work<'a>(&self, task: impl IntoIterator<Item = &'a [u8]>) -> io::Result<PathBuf> {
        self.entry("work-", task, |_| Ok(()))
    }

    fn entry<'a>(
        &self,
        kind: &str,
        identity: impl IntoIterator<Item = &'a [u8]>,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let mut hash = blake3::Hasher::new();
        for part in identity {
            hash.update(&part.len().to_le_bytes()).update(part);
        }
        let path = self.path.join(format!("{kind}{}", &hash.finalize().to_hex()[..24]));
        if !path.exists() {
            let draft = private_builder().prefix(kind).tempdir_in(&self.path)?;
            fill(draft.path())?;
            fs::rename(draft.path(), &path).or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
        }
        if let Ok(folder) = File::open(&path) {
            // On a read-only disk it cannot be marked as used, nor be deleted.
            let _ = (folder.set_modified(SystemTime::now()), folder.try_lock_shared());
            self.held.lock().unwrap_or_else(PoisonError::into_inner).push(folder);
        }
        Ok(path)
    }
}

fn in_home() -> io::Result<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let parent = named.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or(io::ErrorKind::NotFound)?;
    let parent = parent.join("kernsmith");
    fs::create_dir_all(&parent)?;
    let is_entry = |name: &String| KINDS.iter().any(|kind| name.starts_with(kind));
    let folder = SideFolder::claim(&parent.join("torch"), |names| names.iter().all(is_entry))?;
    check_private(folder.path())?;
    private_builder().prefix(".").tempdir_in(folder.path())?;
    for path in folder.names()?.iter().filter(|name| is_entry(name)).map(|name| folder.path().join(name)) {
        // Another process may be at it too.
        let _ = remove_if_unused(&path);
    }
    folder.path().canonicalize()
}

fn remove_if_unused(entry: &Path) -> io::Result<()> {
    let folder = File::open(entry)?;
    let is_old = folder.metadata()?.modified()?.elapsed().is_ok_and(|age| age > UNUSED);
    if is_old && !matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) {
        // Half an entry must never be left under the name of a whole one.
        let doomed = entry.with_added_extension("old");
        fs::rename(entry, &doomed)?;
        fs::remove_dir_all(doomed)?;
    }
    Ok(())
}

/// Whatever the umask, nobody else can reach into such a folder.
fn private_builder<'a>() -> tempfile::Builder<'a, 'a> {
    #[allow(unused_mut)]
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder
}
