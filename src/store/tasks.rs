//! Tasks. Their texts and reports can be large, so they are loaded apart.

use super::sql::{Json, json};
use super::{NEXT_ID, Store, Tx};
use crate::model::{AgentName, Error, Task, TaskId};
use anyhow::Result;
use rusqlite::Params;

pub(super) const UNLANDED: &str =
    "state = 'done' AND detail ->> '$.work.commit' != detail ->> '$.work.start' AND detail ->> '$.work.landed' IS NULL";

fn state_of(task: &Task) -> String {
    if task.is_in_backlog() { "backlog".into() } else { task.progress().to_string() }
}

impl Store {
    pub(super) fn tasks(&self, rest: &str, params: impl Params) -> Result<Vec<Task>> {
        self.all(&format!("SELECT id, detail FROM tasks {rest}"), params, |row| {
            Ok(Task { id: row.get(0)?, ..json(row, 1)? })
        })
    }

    pub fn find_task(&self, id: TaskId) -> Result<Option<Task>> {
        Ok(self.tasks("WHERE id = ?", [id])?.pop())
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        Ok(self
            .find_task(id)?
            .ok_or_else(|| Error::not_found(format!("there is no task {id}"), "run `orca task list`"))?)
    }

    /// Its text and its report.
    pub fn task_texts(&self, id: TaskId) -> Result<(String, Option<String>)> {
        Ok(self.one("SELECT text, report FROM tasks WHERE id = ?", [id], |row| row.try_into())?.unwrap_or_default())
    }

    /// Those that have not ended, but for what waits in a backlog.
    pub fn live_tasks(&self) -> Result<Vec<Task>> {
        self.tasks("WHERE ended_at IS NULL AND state != 'backlog' ORDER BY id", [])
    }

    pub fn all_tasks(&self) -> Result<Vec<Task>> {
        self.tasks("ORDER BY id", [])
    }

    pub fn running_task(&self, worker: &AgentName) -> Result<Option<Task>> {
        Ok(self.tasks("WHERE worker = ? AND state = 'running'", [worker])?.into_iter().find(Task::is_running))
    }

    /// Those that have been asked to land, and have not.
    pub fn tasks_to_land(&self) -> Result<Vec<Task>> {
        self.tasks("WHERE detail ->> '$.landing.at' IS NOT NULL ORDER BY detail ->> '$.landing.at', id", [])
    }

    /// Those whose work was done in a worktree of this name, oldest first.
    pub fn tasks_in_tree(&self, slug: &str) -> Result<Vec<Task>> {
        self.tasks("WHERE detail ->> '$.work.slug' = ? ORDER BY id", [slug])
    }

    /// Those that are done, with a result that has not landed.
    pub fn unlanded_tasks(&self) -> Result<Vec<Task>> {
        self.tasks(&format!("WHERE {UNLANDED} ORDER BY id"), [])
    }

    pub fn last_task(&self, worker: &AgentName) -> Result<Option<Task>> {
        Ok(self.tasks("WHERE id = (SELECT max(id) FROM tasks WHERE worker = ?)", [worker])?.pop())
    }

    /// Every task that has not ended, and the newest `limit` of all, oldest first.
    pub fn recent_tasks(&self, limit: u32) -> Result<Vec<Task>> {
        let live = "SELECT id FROM tasks WHERE ended_at IS NULL AND state != 'backlog'";
        let (waiting, newest) = (
            "SELECT id FROM tasks WHERE state = 'backlog'",
            "SELECT id FROM (SELECT id FROM tasks ORDER BY id DESC LIMIT ?)",
        );
        self.tasks(&format!("WHERE id IN ({live} UNION {waiting} UNION {newest}) ORDER BY id"), [limit])
    }
}

impl Tx<'_> {
    /// Stores a task under a new id.
    pub fn add_task(&self, task: &Task, text: &str) -> Result<TaskId> {
        self.insert_task(None, task, text)
    }

    /// Stores a task under its own id, as for the copy of another machine's.
    pub fn put_task(&self, task: &Task, text: &str) -> Result<()> {
        self.insert_task(Some(task.id), task, text).map(drop)
    }

    fn insert_task(&self, id: Option<TaskId>, task: &Task, text: &str) -> Result<TaskId> {
        let row = (id, &task.giver, task.worker(), state_of(task), task.ended_at(), Json(task), text);
        self.insert(&format!("INSERT OR REPLACE INTO tasks VALUES (ifnull(?, {NEXT_ID}), ?, ?, ?, ?, ?, ?, NULL)"), row)
            .map(TaskId)
    }

    pub fn update_task(&self, task: &Task) -> Result<()> {
        let row = (task.worker(), state_of(task), task.ended_at(), Json(task), task.id);
        self.execute("UPDATE tasks SET worker = ?, state = ?, ended_at = ?, detail = ? WHERE id = ?", row).map(drop)
    }

    pub fn set_text(&self, id: TaskId, text: &str) -> Result<()> {
        self.execute("UPDATE tasks SET text = ? WHERE id = ?", (text, id)).map(drop)
    }

    pub fn set_report(&self, id: TaskId, report: Option<&str>) -> Result<()> {
        self.execute("UPDATE tasks SET report = ? WHERE id = ?", (report, id)).map(drop)
    }

    pub fn remove_task(&self, task: &Task) -> Result<()> {
        self.execute("DELETE FROM messages WHERE id = ?", [task.mail()])?;
        self.execute("DELETE FROM tasks WHERE id = ?", [task.id]).map(drop)
    }
}
