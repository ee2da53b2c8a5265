//! One team's records in SQLite. No sandbox can write it. A [`Store`] reads, and only a [`Tx`] writes.

pub mod agents;
pub mod backlog;
pub mod consents;
pub mod dialogs;
pub mod events;
pub mod format1;
pub mod messages;
mod prune;
pub mod requests;
pub mod room;
mod sql;
pub mod tasks;
pub mod usage;

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
use std::path::Path;
use std::time::Duration;

const FORMAT: u32 = 2;
const NEXT_ID: &str = "1 + max(ifnull((SELECT max(id) FROM messages), 0), ifnull((SELECT max(id) FROM tasks), 0), \
                       ifnull((SELECT max(id) FROM dialogs), 0))";

/// Writers hold the lock for microseconds, so SQLite's own back-off sleeps far too long.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
const MOST_PAUSES: i32 = 5000;

pub struct Store(Connection);

/// A transaction under way.
pub struct Tx<'a>(&'a Store);

impl std::ops::Deref for Tx<'_> {
    type Target = Store;
    fn deref(&self) -> &Store {
        self.0
    }
}

impl Tx<'_> {
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.0.prepare_cached(sql)?.execute(params)?)
    }

    fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.execute(sql, params).map(|_| self.0.0.last_insert_rowid())
    }
}

impl Store {
    pub fn create(path: &Path) -> Result<Self> {
        let store = Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        store.0.pragma_update(None, "journal_mode", "WAL")?;
        store.write(|_| {
            store.0.execute_batch(include_str!("schema.sql"))?;
            Ok(store.0.pragma_update(None, "user_version", FORMAT)?)
        })?;
        Ok(store)
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::open_format(path, FORMAT)
    }

    fn open_format(path: &Path, format: u32) -> Result<Self> {
        let open = || -> Result<Self> {
            let store = Self::connect(path, OpenFlags::empty())?;
            match store.0.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
                found if found == format => Ok(store),
                found if found > format => bail!("a newer orca wrote it (format {found}); upgrade orca"),
                _ => bail!("it is empty or not orca's; restore it, or start afresh with `orca --new`"),
            }
        };
        open().with_context(|| format!("cannot use the store {}", path.display()))
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        let flags = flags
            | OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_NOFOLLOW
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(path, flags)?;
        db.busy_handler(Some(|pauses: i32| {
            std::thread::sleep((FIRST_PAUSE * (pauses.unsigned_abs() + 1)).min(LONGEST_PAUSE));
            pauses < MOST_PAUSES
        }))?;
        db.set_prepared_statement_cache_capacity(64);
        db.execute_batch("PRAGMA synchronous = NORMAL")?;
        Ok(Self(db))
    }

    /// All that `look` reads is of one moment.
    pub fn read<T>(&self, look: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = self.0.unchecked_transaction()?;
        look()
    }

    /// Runs `change` as one transaction.
    pub fn write<T>(&self, change: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let tx = Tx(self);
        tx.execute("BEGIN IMMEDIATE", [])?;
        let result = change(&tx).and_then(|value| tx.execute("COMMIT", []).map(|_| value));
        if !self.0.is_autocommit() {
            tx.execute("ROLLBACK", [])?;
        }
        result
    }

    /// Like [`Store::write`], and the change survives a power cut once this returns.
    pub fn write_durably<T>(&self, change: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.0.execute_batch("PRAGMA synchronous = FULL")?;
        let result = self.write(change);
        self.0.execute_batch("PRAGMA synchronous = NORMAL")?;
        result
    }

    /// A number that changes whenever another connection has changed the store.
    pub fn revision(&self) -> Result<i64> {
        Ok(self.one("PRAGMA data_version", [], |row| row.get(0))?.unwrap_or_default())
    }

    /// SQLite's complaint about the file, if it has one.
    pub fn damage(&self) -> Result<Option<String>> {
        Ok(self.one("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?.filter(|verdict| verdict != "ok"))
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.0.prepare_cached(sql)?.exists(params)?)
    }
}

/// What to do about an error, if it came from the store.
pub fn advice(error: &anyhow::Error) -> Option<&'static str> {
    Some(match error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code() {
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            "nothing was stored, because only the person can write the store; an agent must keep ORCA_SESSION and ORCA_AGENT as they were given"
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            "nothing was stored; free some disk space and run the command again"
        }
        Some(ErrorCode::DatabaseBusy) => "another process holds the store; run `orca doctor`",
        _ => "the store is damaged and was left as it is; run `orca doctor`",
    })
}
