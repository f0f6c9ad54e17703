//! Opening a store: recognising it, migrating it, and choosing its journal.

use std::path::{self, Path};
use std::time::Duration;
use std::{fs, io};

use kernsmith_files::Destination;
use rusqlite::{Connection, MAIN_DB, OpenFlags, Transaction, TransactionBehavior};

use super::{Cause, Store, StoreError, companions, file_system, query_one};

/// Migration `i` takes a store from version `i` to version `i + 1`. A released one is never changed.
const MIGRATIONS: &[&str] = &[include_str!("sql/migration_1.sql")];
/// The version of the stores that this build writes.
pub const VERSION: u32 = MIGRATIONS.len() as u32;
/// Marks a SQLite file as ours.
pub(super) const APPLICATION_ID: i32 = i32::from_be_bytes(*b"KSMT");
/// Reading all of a larger store would slow the start of every run.
const ALWAYS_CHECKED_BYTES: u64 = 8 << 20;
const LOCK_PATIENCE: Duration = Duration::from_secs(60);

impl Store {
    /// Opens a store, creating it and its folder if need be.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let error = |cause| StoreError { path: path.to_owned(), cause };
        companions::check_plan(path).map_err(error)?;
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|cause| error(cause.into()))?;
        Self::connect(path, MIGRATIONS)
    }

    /// Fails if [`Store::open`] would refuse the path, or the store there cannot be written. It creates nothing.
    pub fn check_path(path: &Path) -> Result<(), StoreError> {
        companions::check_plan(path).map_err(|cause| StoreError { path: path.to_owned(), cause })?;
        if path.exists() { Self::open_existing(path)?.check_writable() } else { Ok(()) }
    }

    /// Opens a store that must exist.
    pub fn open_existing(path: &Path) -> Result<Self, StoreError> {
        if !path.exists() {
            return Err(StoreError { path: path.to_owned(), cause: Cause::Missing });
        }
        Self::connect(path, MIGRATIONS)
    }

    /// An empty store that leaves nothing behind.
    pub fn in_memory() -> Result<Self, StoreError> {
        let unopened = |error: rusqlite::Error| StoreError { path: "in memory".into(), cause: error.into() };
        Self { connection: Connection::open_in_memory().map_err(unopened)?, path: None }.prepared(MIGRATIONS)
    }

    /// Checks that the store can be written, and makes commits cheap where that is safe.
    ///
    /// They still outlive this process however it ends. A power cut may lose the last few, but cannot damage the file.
    pub fn prepare_for_writing(&self) -> Result<(), StoreError> {
        self.check_writable()?;
        if self.path().is_some_and(file_system::is_local) {
            // Another writer can be in the way, and the rollback journal is only slower.
            let mode =
                self.connection.pragma_update_and_check(None, "journal_mode", "wal", |row| row.get::<_, String>(0));
            if mode.is_ok_and(|mode| mode == "wal") {
                self.read(|db| db.pragma_update(None, "synchronous", "normal"))?;
            }
        }
        Ok(())
    }

    /// Fails if the store or its plan file cannot be written, or it is damaged, which writing could only make worse.
    pub fn check_writable(&self) -> Result<(), StoreError> {
        if self.path().is_some_and(|path| path.metadata().is_ok_and(|file| file.len() <= ALWAYS_CHECKED_BYTES)) {
            self.check_integrity()?;
        }
        self.devices()?;
        self.write(|db| db.pragma_update(None, "application_id", APPLICATION_ID))?;
        self.plan_file().map(drop)
    }

    /// Reads the whole file, and fails if any of it is damaged.
    pub fn check_integrity(&self) -> Result<(), StoreError> {
        match self.read(|db| db.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0)))? {
            verdict if verdict == "ok" => Ok(()),
            verdict => Err(self.error(Cause::Damaged(verdict.lines().last().unwrap_or_default().to_owned()))),
        }
    }

    fn connect(path: &Path, migrations: &[&str]) -> Result<Self, StoreError> {
        let error = |cause| StoreError { path: path.to_owned(), cause };
        // SQLite takes a file of one byte for an empty one.
        if path.metadata().is_ok_and(|file| file.len() == 1) {
            return Err(error(Cause::Foreign));
        }
        companions::check_journals(path).map_err(error)?;
        // SQLite gives special meanings to some relative names, such as `:memory:` and `file:x`.
        let absolute = path::absolute(path).map_err(|cause| error(cause.into()))?;
        let connection = Connection::open_with_flags(&absolute, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI);
        Self { connection: connection.map_err(|cause| error(cause.into()))?, path: Some(absolute) }.prepared(migrations)
    }

    fn prepared(self, migrations: &[&str]) -> Result<Self, StoreError> {
        self.migrate(migrations).map_err(|cause| self.error(cause))?;
        Ok(self)
    }

    fn migrate(&self, migrations: &[&str]) -> Result<(), Cause> {
        let db = &self.connection;
        db.busy_timeout(LOCK_PATIENCE)?;
        db.pragma_update(None, "foreign_keys", true)?;
        // What was removed must not travel on in the file's free pages.
        db.pragma_update(None, "secure_delete", true)?;
        let snapshot = db.unchecked_transaction()?;
        let found = version(db, migrations)?;
        drop(snapshot);
        if found == migrations.len() {
            return Ok(());
        }
        let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
        // Another process may have migrated it while this one waited for the lock, and its backup must stay.
        let found = version(db, migrations)?;
        if let Some(path) = self.path().filter(|_| (1..migrations.len()).contains(&found)) {
            // SQLite copies nothing through a connection that is writing.
            let reader = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            let backup = path.with_added_extension(format!("v{found}.backup"));
            let copy = |draft: &Path| reader.backup(MAIN_DB, draft, None::<fn(_)>).map_err(io::Error::other);
            Destination::claim(&backup, companions::BACKUP)
                .and_then(|file| file.replace_with(copy))
                .map_err(companions::unwritable(&backup))?;
        }
        for migration in &migrations[found..] {
            db.execute_batch(migration)?;
        }
        db.pragma_update(None, "application_id", APPLICATION_ID)?;
        db.pragma_update(None, "user_version", migrations.len() as u32)?;
        Ok(transaction.commit()?)
    }
}

/// The version of a store that this build can use; 0 for an empty file.
fn version(db: &Connection, migrations: &[&str]) -> Result<usize, Cause> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (pragma("application_id")?, pragma("user_version")? as u32) {
        (APPLICATION_ID, found) if found as usize > migrations.len() => Err(Cause::Newer(found)),
        (APPLICATION_ID, found) => Ok(found as usize),
        (0, 0) if query_one(db, "table_count", [], |row| row.get::<_, i64>(0))? == 0 => Ok(0),
        _ => Err(Cause::Foreign),
    }
}

impl Drop for Store {
    /// The last to leave puts the rollback journal back. For anyone else this fails at once, and harmlessly.
    fn drop(&mut self) {
        let db = &self.connection;
        if db.busy_timeout(Duration::ZERO).is_ok() && version(db, MIGRATIONS).is_ok_and(|found| found > 0) {
            let _ = db.pragma_update(None, "journal_mode", "delete");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEXT: &str = "CREATE TABLE later (x INTEGER)";

    #[test]
    fn a_migration_leaves_a_backup_that_the_older_build_opens() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        drop(Store::open(&path).unwrap());
        drop(Store::connect(&path, &[MIGRATIONS, &[NEXT]].concat()).unwrap());

        assert!(matches!(Store::open(&path).err().unwrap().cause, Cause::Newer(found) if found == VERSION + 1));
        Store::open_existing(&folder.path().join(format!("store.db.v{VERSION}.backup"))).unwrap();
    }

    #[test]
    fn a_backup_replaces_no_other_kind_of_file() {
        let folder = tempfile::tempdir().unwrap();
        let [path, backup] = ["store.db", &format!("store.db.v{VERSION}.backup")].map(|name| folder.path().join(name));
        drop(Store::open(&path).unwrap());
        Connection::open(&backup).unwrap().execute_batch(NEXT).unwrap();
        let before = fs::read(&backup).unwrap();
        assert!(Store::connect(&path, &[MIGRATIONS, &[NEXT]].concat()).err().unwrap().is_refusal());
        assert_eq!(fs::read(&backup).unwrap(), before);
    }

    #[test]
    fn a_failed_migration_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        drop(Store::open(&path).unwrap());
        let before = fs::read(&path).unwrap();
        assert!(Store::connect(&path, &[MIGRATIONS, &[NEXT, "not SQL"]].concat()).is_err());
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}
