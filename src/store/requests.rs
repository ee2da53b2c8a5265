//! Which requests have been carried out, so that none is carried out twice, whoever is killed when.

use super::{Store, Tx};
use crate::model::{Actor, Party, Timestamp};
use anyhow::Result;

pub enum Served {
    /// Its work is not one transaction, and may have been cut short.
    Begun,
    /// With the answer, as JSON.
    Done(String),
}

impl Store {
    pub fn served(&self, asker: &Actor, key: &str) -> Result<Option<Served>> {
        let read = |row: &rusqlite::Row| Ok(row.get::<_, Option<String>>(0)?.map_or(Served::Begun, Served::Done));
        self.one("SELECT answer FROM requests WHERE asker = ? AND key = ?", (Party::from(asker), key), read)
    }
}

impl Tx<'_> {
    pub fn note_served(&self, asker: &Actor, key: &str, served: Served, now: Timestamp) -> Result<()> {
        let answer = if let Served::Done(answer) = served { Some(answer) } else { None };
        self.execute("INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?)", (Party::from(asker), key, now, answer))
            .map(drop)
    }

    /// Only for an asker whose folder holds none of them any longer.
    pub fn forget_served(&self, asker: &Actor, before: Timestamp) -> Result<()> {
        self.execute("DELETE FROM requests WHERE asker = ? AND at < ?", (Party::from(asker), before)).map(drop)
    }
}
