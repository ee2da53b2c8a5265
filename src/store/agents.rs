//! Each agent's identity, its session, and what it has been told.

use super::sql::{Json, json};
use super::{Store, Tx};
use crate::core::session::Session;
use crate::model::{Agent, AgentName, Error, State, Timestamp};
use crate::sys::text;
use anyhow::Result;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const IDENTITY: &str = "name, number, role, lead, program, kind, model, checkout, started_in, worktree, worktree_id, host, joined, instructions, is_for_one_task";
/// Longer than any line of leads. It only guards against a circle.
const LONGEST_LINE: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub agent: Agent,
    pub session: Session,
}

/// What an agent has been told of its surroundings, and is not told again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    /// The last post in its room.
    pub post: i64,
    /// The revision of its note.
    pub note: i64,
    /// A checksum of others' claims.
    pub claims: String,
    /// The claims that it has been warned of.
    pub overlaps: Vec<String>,
}

fn read(row: &Row) -> rusqlite::Result<Agent> {
    Ok(Agent {
        name: row.get(0)?,
        number: row.get(1)?,
        role: row.get(2)?,
        lead: row.get(3)?,
        program: row.get(4)?,
        kind: row.get(5)?,
        model: row.get(6)?,
        checkout: row.get::<_, String>(7)?.into(),
        started_in: row.get::<_, Option<String>>(8)?.map(PathBuf::from),
        worktree: row.get(9)?,
        worktree_id: row.get(10)?,
        host: row.get(11)?,
        joined: row.get::<_, Option<Json<_>>>(12)?.map(|Json(joined)| joined),
        instructions: row.get(13)?,
        is_for_one_task: row.get(14)?,
    })
}

fn unknown(name: &str) -> Error {
    Error::not_found(format!("no agent is called {}", text::line(name, 60)), "run `orca who`")
}

impl Store {
    /// In the order they were added.
    pub fn agents(&self) -> Result<Vec<Agent>> {
        self.all(&format!("SELECT {IDENTITY} FROM agents ORDER BY rowid"), [], read)
    }

    pub fn members(&self) -> Result<Vec<Member>> {
        let sql = format!("SELECT {IDENTITY}, session FROM agents ORDER BY rowid");
        self.all(&sql, [], |row| Ok(Member { agent: read(row)?, session: json(row, 15)? }))
    }

    pub fn find_agent(&self, name: &str) -> Result<Option<Agent>> {
        self.one(&format!("SELECT {IDENTITY} FROM agents WHERE name = ?"), [name], read)
    }

    pub fn agent(&self, name: &str) -> Result<Agent> {
        Ok(self.find_agent(name)?.ok_or_else(|| unknown(name))?)
    }

    /// The agent, its lead, that one's lead, and so on. Empty if there is no such agent.
    pub fn line_of(&self, name: &AgentName) -> Result<Vec<Agent>> {
        let mut line = Vec::from_iter(self.find_agent(name)?);
        while let Some(lead) = line.last().and_then(|agent| agent.lead.clone()).filter(|_| line.len() < LONGEST_LINE) {
            let Some(lead) = self.find_agent(&lead)? else { break };
            line.push(lead);
        }
        Ok(line)
    }

    pub fn find_session(&self, name: &AgentName) -> Result<Option<Session>> {
        self.one("SELECT session FROM agents WHERE name = ?", [name], |row| json(row, 0))
    }

    pub fn session(&self, name: &AgentName) -> Result<Session> {
        Ok(self.find_session(name)?.ok_or_else(|| unknown(name))?)
    }

    pub fn told(&self, name: &AgentName) -> Result<Told> {
        Ok(self.one("SELECT told FROM agents WHERE name = ?", [name], |row| json(row, 0))?.unwrap_or_default())
    }

    /// The workers of `lead` that have been quiet since before `cutoff`, in a spell that it has not heard of, and since when.
    pub fn quiet_workers(&self, lead: &AgentName, cutoff: Timestamp) -> Result<Vec<(AgentName, Timestamp)>> {
        let sql = "SELECT name, quiet_since FROM agents WHERE lead = ? AND quiet_since <= ? AND quiet_since IS NOT quiet_told";
        self.all(sql, (lead, cutoff), |row| row.try_into())
    }
}

impl Tx<'_> {
    /// Adds an agent, or changes its identity. A new one has a session that is starting.
    pub fn put_agent(&self, agent: &Agent) -> Result<()> {
        let values = "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15";
        let sql = format!(
            "INSERT INTO agents ({IDENTITY}, session) VALUES ({values}, '{{}}') ON CONFLICT (name) DO UPDATE SET ({IDENTITY}) = ({values})"
        );
        let Agent {
            name,
            role,
            lead,
            number,
            program,
            kind,
            model,
            instructions,
            checkout,
            started_in,
            worktree,
            worktree_id,
            host,
            joined,
            is_for_one_task,
        } = agent;
        let (checkout, started_in) =
            (checkout.to_string_lossy(), started_in.as_ref().map(|folder| folder.to_string_lossy()));
        let joined = joined.as_ref().map(Json);
        let row = params![
            name,
            number,
            role,
            lead,
            program,
            kind,
            model,
            checkout,
            started_in,
            worktree,
            worktree_id,
            host,
            joined,
            instructions,
            is_for_one_task
        ];
        self.execute(&sql, row).map(drop)
    }

    pub fn put_session(&self, name: &AgentName, session: &Session) -> Result<()> {
        // A build that prints nothing is still a turn in progress, so only an idle agent is quiet.
        let quiet_since = (session.state() == State::Idle).then(|| session.active_at());
        self.execute(
            "UPDATE agents SET quiet_since = ?, session = ? WHERE name = ?",
            (quiet_since, Json(session), name),
        )
        .map(drop)
    }

    pub fn change_told<T>(&self, name: &AgentName, change: impl FnOnce(&mut Told) -> Result<T>) -> Result<T> {
        let before = self.told(name)?;
        let mut told = before.clone();
        let value = change(&mut told)?;
        if told != before {
            self.execute("UPDATE agents SET told = ? WHERE name = ?", (Json(told), name))?;
        }
        Ok(value)
    }

    pub fn note_quiet_told(&self, name: &AgentName, spell: Timestamp) -> Result<()> {
        self.execute("UPDATE agents SET quiet_told = ? WHERE name = ?", (spell, name)).map(drop)
    }

    pub fn remove_agent(&self, name: &AgentName) -> Result<()> {
        self.execute("DELETE FROM sources WHERE agent = ?", [name])?;
        self.execute("DELETE FROM agents WHERE name = ?", [name]).map(drop)
    }
}
