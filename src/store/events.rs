//! The team's history, apart from its mail.

use super::{Store, Tx};
use crate::model::{AgentName, Party, Timestamp};
use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    Agent,
    Task,
    Alert,
    /// What an agent was told in a turn, and how it answered, for `orca tail`. The log leaves these out.
    Prompt,
    Answer,
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    #[serde(skip)]
    pub id: i64,
    pub at: Timestamp,
    pub agent: String,
    pub kind: String,
    pub text: String,
}

impl Event {
    pub fn is_about_an_agent(&self) -> bool {
        self.kind == <&str>::from(Topic::Agent)
    }

    pub fn is_answer(&self) -> bool {
        self.kind == <&str>::from(Topic::Answer)
    }
}

impl Store {
    fn events(&self, rest: &str, params: impl rusqlite::Params) -> Result<Vec<Event>> {
        let read = |row: &rusqlite::Row| {
            Ok(Event { id: row.get(0)?, at: row.get(1)?, agent: row.get(2)?, kind: row.get(3)?, text: row.get(4)? })
        };
        Ok(self.all(&format!("SELECT * FROM events {rest}"), params, read)?.into_iter().rev().collect())
    }

    /// The newest `limit` events after `after`, oldest first.
    pub fn recent_events(&self, after: i64, limit: u32) -> Result<Vec<Event>> {
        self.events("WHERE id > ? AND kind NOT IN ('prompt', 'answer') ORDER BY id DESC LIMIT ?", (after, limit))
    }

    pub fn turns(&self, agent: &AgentName, limit: u32) -> Result<Vec<Event>> {
        self.events("WHERE kind IN ('prompt', 'answer') AND agent = ? ORDER BY id DESC LIMIT ?", (agent, limit))
    }

    pub fn count_turns(&self, agent: &AgentName) -> Result<i64> {
        let sql = "SELECT count(*) FROM events WHERE kind IN ('prompt', 'answer') AND agent = ?";
        Ok(self.one(sql, [agent], |row| row.get(0))?.unwrap_or(0))
    }
}

impl Tx<'_> {
    pub fn record(&self, topic: Topic, about: impl Into<Party>, text: &str, now: Timestamp) -> Result<()> {
        self.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", (now, about.into(), <&str>::from(topic), text))
            .map(drop)
    }
}
