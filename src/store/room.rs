//! What agents in one checkout share: advisory claims by absolute path, posts, and notes.

use super::{Store, Tx};
use crate::model::{AgentName, MessageId, Party};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub path: String,
    pub owner: Party,
}

pub struct Note {
    /// Counts up with each note that replaces the last.
    pub revision: i64,
    pub from: Party,
    pub body: String,
}

impl Store {
    fn claims(&self, rest: &str, params: impl rusqlite::Params) -> Result<Vec<Claim>> {
        self.all(&format!("SELECT path, owner FROM claims {rest}"), params, |row| {
            Ok(Claim { path: row.get(0)?, owner: row.get(1)? })
        })
    }

    /// Others' claims on `path` or on a folder that holds it.
    pub fn claims_over(&self, path: &Path, but: &Party) -> Result<Vec<Claim>> {
        let on = |path: &Path| self.claims("WHERE path = ? AND owner != ?", (path.to_string_lossy(), but));
        Ok(path.ancestors().map(on).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Claims on `folder` and inside it, leaving out the worktrees that it holds.
    pub fn claims_under(&self, folder: &Path, but: Option<&Party>, limit: u32) -> Result<Vec<Claim>> {
        // `0` follows `/` in ASCII, so each pair of bounds takes in one folder.
        let inside = "path >= ?1 AND path < ?1 || '0' AND (path = ?1 OR path > ?1 || '/') AND NOT (path > ?1 || '/.orca/' AND path < ?1 || '/.orca0')";
        self.claims(&format!("WHERE {inside} AND owner IS NOT ?2 LIMIT ?3"), (folder.to_string_lossy(), but, limit))
    }

    /// The newest posts in a room after the one numbered `after`, newest first, each with its own number.
    pub fn posts(&self, room: &Path, after: i64, limit: u32) -> Result<Vec<(i64, MessageId)>> {
        let sql = "SELECT id, message FROM posts WHERE room = ? AND id > ? ORDER BY id DESC LIMIT ?";
        self.all(sql, (room.to_string_lossy(), after, limit), |row| row.try_into())
    }

    pub fn note(&self, agent: &AgentName) -> Result<Option<Note>> {
        let read = |row: &rusqlite::Row| Ok(Note { revision: row.get(0)?, from: row.get(1)?, body: row.get(2)? });
        self.one("SELECT revision, sender, body FROM notes WHERE agent = ?", [agent], read)
    }
}

impl Tx<'_> {
    pub fn add_claim(&self, path: &Path, owner: &Party) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (path.to_string_lossy(), owner)).map(drop)
    }

    /// Drops the owner's claims on `path` and below it, and says how many there were.
    pub fn remove_claims(&self, path: &Path, owner: &Party) -> Result<usize> {
        let sql = "DELETE FROM claims WHERE owner = ?2 AND (path = ?1 OR path > ?1 || '/' AND path < ?1 || '0')";
        self.execute(sql, (path.to_string_lossy().trim_end_matches('/'), owner))
    }

    pub fn add_post(&self, room: &Path, message: MessageId) -> Result<()> {
        self.execute("INSERT INTO posts VALUES (NULL, ?, ?)", (room.to_string_lossy(), message)).map(drop)
    }

    pub fn put_note(&self, agent: &AgentName, from: &Party, body: &str) -> Result<()> {
        let sql = "INSERT INTO notes VALUES (?1, 1, ?2, ?3) ON CONFLICT (agent) DO UPDATE SET revision = revision + 1, sender = ?2, body = ?3";
        self.execute(sql, (agent, from, body)).map(drop)
    }
}
