//! Tokens, one row for each request, so that nothing is counted twice however often it is read.

use super::{Store, Tx};
use crate::model::{AgentName, Spend, TaskId, Timestamp, Tokens};
use anyhow::Result;
use rusqlite::{Params, Row};
use std::path::{Path, PathBuf};

const SUMS: &str = "CAST(total(input) AS INTEGER), CAST(total(output) AS INTEGER), sum(dollars)";

/// A conversation's transcript.
pub struct Source {
    pub path: PathBuf,
    pub agent: AgentName,
    /// What is older was said before the agent joined the team.
    pub since: Timestamp,
}

pub struct Charge<'a> {
    pub request: &'a str,
    pub conversation: &'a str,
    /// Missing for what is not the team's, and is only kept to be told from a total.
    pub agent: Option<&'a AgentName>,
    pub kind: &'a str,
    pub at: Timestamp,
    pub spend: Spend,
}

fn spend(row: &Row) -> rusqlite::Result<Spend> {
    Ok(Spend { tokens: Tokens { input: row.get(0)?, output: row.get(1)? }, dollars: row.get(2)? })
}

impl Store {
    fn spent_where(&self, condition: &str, params: impl Params) -> Result<Spend> {
        Ok(self.one(&format!("SELECT {SUMS} FROM usage WHERE {condition}"), params, spend)?.unwrap_or_default())
    }

    pub fn spent(&self) -> Result<Spend> {
        self.spent_where("agent IS NOT NULL", [])
    }

    pub fn spent_on(&self, task: TaskId) -> Result<Spend> {
        self.spent_where("task = ?", [task])
    }

    pub fn spent_on_tasks(&self) -> Result<Vec<(TaskId, Spend)>> {
        let sql = format!("SELECT {SUMS}, task FROM usage WHERE task IS NOT NULL GROUP BY task");
        self.all(&sql, [], |row| Ok((row.get(3)?, spend(row)?)))
    }

    pub fn spent_in(&self, conversation: &str) -> Result<Spend> {
        self.spent_where("conversation = ?", [conversation])
    }

    pub fn last_request_in(&self, conversation: &str) -> Result<Timestamp> {
        let sql = "SELECT ifnull(max(at), 0) FROM usage WHERE conversation = ?";
        Ok(self.one(sql, [conversation], |row| row.get(0))?.unwrap_or_default())
    }

    /// With each one's name and kind, in the order of their first requests.
    pub fn spent_by_agents(&self) -> Result<Vec<(AgentName, String, Spend)>> {
        let sql =
            format!("SELECT {SUMS}, agent, kind FROM usage WHERE agent IS NOT NULL GROUP BY agent ORDER BY min(at)");
        self.all(&sql, [], |row| Ok((row.get(3)?, row.get(4)?, spend(row)?)))
    }

    pub fn sources(&self, agent: &AgentName) -> Result<Vec<Source>> {
        let read =
            |row: &Row| Ok(Source { path: row.get::<_, String>(0)?.into(), agent: row.get(1)?, since: row.get(2)? });
        self.all("SELECT path, agent, since FROM sources WHERE agent = ?", [agent], read)
    }

    pub fn read_up_to(&self, file: &Path) -> Result<u64> {
        let offset = self.one("SELECT length FROM files_read WHERE path = ?", [file.to_string_lossy()], |row| {
            row.get::<_, i64>(0)
        })?;
        Ok(offset.unwrap_or(0).unsigned_abs())
    }
}

impl Tx<'_> {
    pub fn add_source(&self, Source { path, agent, since }: &Source) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO sources VALUES (?, ?, ?)", (path.to_string_lossy(), agent, since)).map(drop)
    }

    pub fn note_read(&self, file: &Path, length: u64, now: Timestamp) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO files_read VALUES (?, ?, ?)",
            (file.to_string_lossy(), length.cast_signed(), now),
        )
        .map(drop)
    }

    /// What the agent spends from now on is spent on this task.
    pub fn note_handover(&self, agent: &AgentName, task: TaskId, now: Timestamp) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO handovers VALUES (?, ?, ?)", (agent, now, task)).map(drop)
    }

    /// A request that is known keeps its task, and takes the larger counts.
    pub fn charge(&self, Charge { request, conversation, agent, kind, at, spend }: Charge) -> Result<()> {
        let task = "(SELECT task FROM handovers WHERE agent = ?3 AND at <= ?5 ORDER BY at DESC LIMIT 1)";
        let sql = format!(
            "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, {task}, ?5, ?6, ?7, ?8) ON CONFLICT (request) \
             DO UPDATE SET input = max(input, excluded.input), output = max(output, excluded.output)"
        );
        self.execute(
            &sql,
            (request, conversation, agent, kind, at, spend.tokens.input, spend.tokens.output, spend.dollars),
        )
        .map(drop)
    }
}
