//! A backlog, and which task each of its items has become.

use super::sql::{Json, json};
use super::{Store, Tx};
use crate::model::{Backlog, Task, TaskId};
use anyhow::Result;

/// How the items that are in the list now stand.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    pub all: u32,
    pub done: u32,
    pub failed: u32,
}

pub struct Known {
    pub name: String,
    pub task: TaskId,
    /// It was open in the list when that was last read.
    pub is_listed: bool,
}

impl Store {
    pub fn backlog(&self) -> Result<Option<Backlog>> {
        self.one("SELECT detail FROM backlog", [], |row| json(row, 0))
    }

    pub fn items(&self) -> Result<Vec<Known>> {
        self.all("SELECT name, task, is_listed FROM items ORDER BY task", [], |row| {
            Ok(Known { name: row.get(0)?, task: row.get(1)?, is_listed: row.get(2)? })
        })
    }

    /// The first `limit` tasks in the backlog that come after nothing unfinished.
    pub fn ready_in_backlog(&self, limit: usize) -> Result<Vec<Task>> {
        let unfinished = "SELECT 1 FROM tasks AS earlier WHERE earlier.id = tasks.detail ->> '$.after[0]' AND earlier.state != 'done'";
        self.tasks(
            &format!("WHERE state = 'backlog' AND NOT EXISTS ({unfinished}) ORDER BY id LIMIT ?"),
            [limit as i64],
        )
    }

    pub fn is_in_backlog(&self, id: TaskId) -> Result<bool> {
        self.exists("SELECT 1 FROM tasks WHERE id = ? AND state = 'backlog'", [id])
    }

    pub fn tally(&self) -> Result<Tally> {
        let counts = "count(*), count(*) FILTER (WHERE state = 'done'), count(*) FILTER (WHERE state = 'failed')";
        let read = |row: &rusqlite::Row| Ok(Tally { all: row.get(0)?, done: row.get(1)?, failed: row.get(2)? });
        let tally =
            self.one(&format!("SELECT {counts} FROM items JOIN tasks ON id = task WHERE is_listed"), [], read)?;
        Ok(tally.unwrap_or(Tally { all: 0, done: 0, failed: 0 }))
    }
}

impl Tx<'_> {
    pub fn put_backlog(&self, backlog: &Backlog) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO backlog VALUES (1, ?)", [Json(backlog)]).map(drop)
    }

    pub fn put_item(&self, Known { name, task, is_listed }: &Known) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", (task, name, is_listed)).map(drop)
    }
}
