//! Opens a daemon's SQLite store and brings its format up to date. One that is damaged is named, and left as it is.

use std::io::Read;

use rove_proto::store_error::{DAMAGED, FULL, damaged};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::basics::*;

/// How long a request id is remembered.
pub const REQUEST_RETENTION_MS: i64 = 7 * 24 * 60 * 60 * 1000;

const REMEDY: &str = "Put a backup in its place, or run `rove reset --hard` to set it aside.";

/// One connection, used by one caller at a time and off the async runtime.
#[derive(Clone)]
pub struct Database(Arc<(PathBuf, Mutex<Connection>)>);

impl Database {
    /// Applies the `migrations` that the file has not had yet, each in its own transaction.
    ///
    /// The list only ever grows: a released entry is never edited.
    pub async fn open(file: PathBuf, migrations: &'static [&str]) -> Result<Self> {
        blocking(move || open(&file, migrations).map(|connection| Self(Arc::new((file, Mutex::new(connection)))))).await
    }

    /// A store that is never written to disk, for tests.
    pub fn in_memory(migrations: &[&str]) -> Result<Self> {
        let mut connection = Connection::open_in_memory()?;
        migrate(&mut connection, migrations, 0)?;
        Ok(Self(Arc::new((PathBuf::from(":memory:"), Mutex::new(connection)))))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        blocking(move || work(&mut shared.1.lock()).map_err(|error| naming(&shared.0, error))).await
    }

    /// Names this store in an error about damage that was found in one of its records.
    pub fn name_in(&self, error: Error) -> Error {
        naming(&self.0.0, error)
    }

    /// Moves the log into the file, so that a stopped daemon's store can be copied as one file.
    pub async fn settle(&self) {
        let settled = self.run(|connection| Ok(connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)).await;
        if let Err(cause) = settled {
            tracing::warn!("the store still needs its log: {cause}");
        }
    }
}

pub fn is_disk_full(error: &Error) -> bool {
    error.reason() == FULL
}

/// Says which store an error is about, if it is damage or a lack of room.
pub fn naming(file: &Path, mut error: Error) -> Error {
    match error.reason() {
        DAMAGED => {
            error.message = format!("{} is damaged, and has been left as it is: {error}", file.display());
            error.hint(REMEDY)
        }
        FULL => {
            error.message = format!("cannot write {}: the disk is full", file.display());
            error
        }
        _ => error,
    }
}

fn open(file: &Path, migrations: &[&str]) -> Result<Connection> {
    let open = || {
        if !exists(file)? {
            create(file, migrations)?;
        }
        let mut connection = Connection::open(file)?;
        // Without this, closing a damaged store would write its log into it.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let applied: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if applied as usize > migrations.len() {
            return Err(Error::internal("it was written by a newer Rove").hint("Upgrade Rove on that machine."));
        }
        connection.execute_batch("PRAGMA cache_size = -512")?;
        match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
            _ if applied == 0 => return Err(damaged("it has none of Rove's tables")),
            verdict if verdict != "ok" => return Err(damaged(verdict.lines().next_back().unwrap_or_default())),
            _ => {}
        }
        // FULL, because an acknowledged change has to survive a power cut.
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        migrate(&mut connection, migrations, applied).map(|()| connection)
    };
    open().map_err(|error| match error.reason {
        Some(_) => naming(file, error),
        None => error.with(|error| error.message = format!("cannot open {}: {}", file.display(), error.message)),
    })
}

/// Fails for what SQLite would take for a new store, or would read without its log.
///
/// Call it before this process has the store open: closing a file drops every lock on it.
pub fn exists(file: &Path) -> Result<bool> {
    let log = head(&file.with_extension("db-wal")).describe("read its log")?.unwrap_or_default();
    // Zeros are what a power cut leaves of a log that was never synced.
    let has_log = log.iter().any(|byte| *byte != 0);
    match head(file).describe("read it")? {
        None if has_log => Err(damaged("only its log is there")),
        None => Ok(false),
        Some(head) if head.is_empty() => Err(damaged("it is empty")),
        Some(head) if head != b"SQLite format 3\0" => Err(damaged("it is not an SQLite file")),
        Some(_) if has_log && !log.starts_with(&[0x37, 0x7f, 0x06]) => Err(damaged("its log is not an SQLite log")),
        Some(_) => Ok(true),
    }
}

fn head(file: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut head = Vec::new();
    Ok(File::open(file).and_then(|file| file.take(16).read_to_end(&mut head)).if_found()?.map(|_| head))
}

/// The store has another name until it is complete, so that an empty store always means damage.
fn create(file: &Path, migrations: &[&str]) -> Result<()> {
    let draft = file.with_extension("db-new");
    File::create(&draft).describe("make it")?;
    let mut connection = Connection::open(&draft)?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    migrate(&mut connection, migrations, 0)?;
    drop(connection);
    File::open(&draft).and_then(|whole| whole.sync_all()).and_then(|()| fs::rename(&draft, file)).describe("make it")
}

fn migrate(connection: &mut Connection, migrations: &[&str], applied: u32) -> Result<()> {
    for (migration, version) in migrations.iter().zip(1u32..).skip(applied as usize) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::open;

    #[test]
    fn an_older_store_is_migrated_and_a_newer_one_refused() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("store.db");
        let migrations = ["CREATE TABLE t (a); INSERT INTO t VALUES (7)", "ALTER TABLE t ADD b DEFAULT 8"];
        open(&file, &migrations[..1]).unwrap();

        let row = open(&file, &migrations).unwrap().query_row("SELECT a, b FROM t", [], |row| row.try_into());
        assert_eq!(row, Ok((7, 8)));
        assert!(open(&file, &migrations[..1]).unwrap_err().message.contains("newer Rove"));
    }
}
