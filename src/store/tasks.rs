//! Tasks. Their texts and reports can be large, so they are loaded apart.

use super::{Id, NEXT_ID, Store, json};
use crate::sys::clock::Ms;
use anyhow::{Context, Result};
use rusqlite::Params;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Progress {
    #[default]
    Waiting,
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    #[serde(skip)]
    pub id: Id,
    pub title: String,
    pub giver: String,
    pub agent: Option<String>,
    /// It was given to nobody in particular.
    pub pooled: bool,
    pub after: Vec<Id>,
    pub gate: bool,
    /// Its giver expects no report.
    pub handoff: bool,
    pub state: Progress,
    /// Why it waits.
    pub reason: Option<String>,
    /// Its worker's worktree is being brought up to date, or has been.
    pub syncing: bool,
    pub synced: bool,
    pub attempt: u32,
    /// The message that carries this attempt.
    pub mail: Option<Id>,
    pub started_at: Ms,
    pub ended_at: Ms,
    pub evidence: String,
}

impl Task {
    pub fn is_for(&self, name: &str) -> bool {
        self.agent.as_deref() == Some(name)
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, Progress::Waiting | Progress::Running)
    }
}

impl Store {
    fn tasks(&self, rest: &str, params: impl Params) -> Result<Vec<Task>> {
        self.all(&format!("SELECT id, data FROM tasks {rest}"), params, |row| {
            Ok(Task { id: row.get(0)?, ..json(row, 1)? })
        })
    }

    pub fn add_task(&self, task: &Task, text: &str) -> Result<Id> {
        let row = (&task.agent, serde_json::to_string(task)?, text);
        self.execute(&format!("INSERT INTO tasks VALUES ({NEXT_ID}, ?, 1, ?, ?, NULL)"), row)?;
        Ok(self.0.last_insert_rowid())
    }

    /// Stores the copy of another machine's task, under the same id.
    pub fn put_task(&self, task: &Task, text: &str) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO tasks VALUES (?, NULL, 0, '{}', ?, NULL)", (task.id, text))?;
        self.update_task(task)
    }

    pub fn update_task(&self, task: &Task) -> Result<()> {
        let row = (&task.agent, task.is_live(), serde_json::to_string(task)?, task.id);
        self.execute("UPDATE tasks SET agent = ?, live = ?, data = ? WHERE id = ?", row).map(drop)
    }

    pub fn set_report(&self, id: Id, report: Option<&str>) -> Result<()> {
        self.execute("UPDATE tasks SET report = ? WHERE id = ?", (report, id)).map(drop)
    }

    pub fn remove_task(&self, task: &Task) -> Result<()> {
        self.execute("DELETE FROM messages WHERE id = ?", [task.mail])?;
        self.execute("DELETE FROM tasks WHERE id = ?", [task.id]).map(drop)
    }

    pub fn find_task(&self, id: Id) -> Result<Option<Task>> {
        Ok(self.tasks("WHERE id = ?", [id])?.pop())
    }

    pub fn task(&self, id: Id) -> Result<Task> {
        self.find_task(id)?.with_context(|| format!("there is no task {id}; run `orca task list`"))
    }

    /// Its text and its report.
    pub fn task_texts(&self, id: Id) -> Result<(String, Option<String>)> {
        Ok(self.one("SELECT text, report FROM tasks WHERE id = ?", [id], |row| row.try_into())?.unwrap_or_default())
    }

    pub fn live_tasks(&self) -> Result<Vec<Task>> {
        self.tasks("WHERE live ORDER BY id", [])
    }

    pub fn running_task(&self, agent: &str) -> Result<Option<Task>> {
        let live = self.tasks("INDEXED BY live_tasks WHERE live AND agent = ?", [agent])?;
        Ok(live.into_iter().find(|task| task.state == Progress::Running))
    }

    pub fn last_task(&self, agent: &str) -> Result<Option<Task>> {
        Ok(self.tasks("WHERE agent = ? ORDER BY id DESC LIMIT 1", [agent])?.pop())
    }

    /// Every live task and the newest `limit` of all, oldest first.
    pub fn recent_tasks(&self, limit: i64) -> Result<Vec<Task>> {
        let newest = "SELECT id FROM (SELECT id FROM tasks ORDER BY id DESC LIMIT ?)";
        self.tasks(&format!("WHERE id IN (SELECT id FROM tasks WHERE live UNION {newest}) ORDER BY id"), [limit])
    }
}
