//! Agents' requests for permission.

use super::sql::{Json, json};
use super::{NEXT_ID, Store, Tx};
use crate::model::{AgentName, Dialog, DialogState, Id, Timestamp};
use anyhow::Result;
use rusqlite::Params;

const IS_HELD: &str = "state ->> '$.Held' IS NOT NULL";
const IS_ALLOWED: &str = "state ->> '$.Answered.is_allowed'";
const IS_DRAWN: &str = r#"(state ->> '$.Open' IS NOT NULL OR state = '"InPane"')"#;

impl Store {
    fn dialogs(&self, condition: &str, params: impl Params) -> Result<Vec<Dialog>> {
        self.all(&format!("SELECT * FROM dialogs WHERE {condition} ORDER BY id"), params, |row| {
            Ok(Dialog {
                id: Id(row.get(0)?),
                agent: row.get(1)?,
                at: row.get(2)?,
                state: json(row, 3)?,
                request: row.get(4)?,
            })
        })
    }

    pub fn find_dialog(&self, id: Id) -> Result<Option<Dialog>> {
        Ok(self.dialogs("id = ?", [id.0])?.pop())
    }

    pub fn dialogs_since(&self, agent: &AgentName, since: Timestamp) -> Result<Vec<Dialog>> {
        self.dialogs("agent = ? AND at >= ?", (agent, since))
    }

    pub fn held_dialogs(&self) -> Result<Vec<Dialog>> {
        self.dialogs(IS_HELD, [])
    }
}

impl Tx<'_> {
    pub fn add_dialog(&self, agent: &AgentName, state: DialogState, request: &str, now: Timestamp) -> Result<Id> {
        self.insert(&format!("INSERT INTO dialogs VALUES ({NEXT_ID}, ?, ?, ?, ?)"), (agent, now, Json(state), request))
            .map(Id)
    }

    pub fn set_dialog(&self, id: Id, state: DialogState, now: Timestamp) -> Result<()> {
        self.execute("UPDATE dialogs SET state = ?, at = ? WHERE id = ?", (Json(state), now, id.0)).map(drop)
    }

    /// Ends those on an agent's screen that are older than `before`.
    pub fn end_dialogs(&self, agent: &AgentName, before: Timestamp) -> Result<()> {
        let sql = format!("UPDATE dialogs SET state = ? WHERE agent = ? AND at <= ? AND {IS_DRAWN}");
        self.execute(&sql, (Json(DialogState::Over), agent, before)).map(drop)
    }

    /// Ends the one that let this request run. Subagents may be asking for the same.
    pub fn end_dialog_for(&self, agent: &AgentName, request: &str, now: Timestamp) -> Result<()> {
        let which =
            format!("agent = ? AND request = ? AND ({IS_DRAWN} OR {IS_ALLOWED}) ORDER BY {IS_DRAWN}, id LIMIT 1");
        let sql = format!("UPDATE dialogs SET state = ?, at = ? WHERE id = (SELECT id FROM dialogs WHERE {which})");
        self.execute(&sql, (Json(DialogState::Over), now, agent, request)).map(drop)
    }
}
