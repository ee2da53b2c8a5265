//! Mail.

use super::{Id, NEXT_ID, Store, json};
use crate::sys::clock::Ms;
use anyhow::{Context, Result};
use rusqlite::{Params, Row};
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// Waits for the person's approval. Receipts call it queued.
    Held,
    #[default]
    Queued,
    Offered,
    Delivered,
    Typed,
    Refused,
    Expired,
    /// Its task was cancelled before it was handed over.
    Withdrawn,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Held | Self::Queued | Self::Offered)
    }

    /// The recipient may have seen it.
    pub fn is_out(self) -> bool {
        matches!(self, Self::Offered | Self::Delivered | Self::Typed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reason {
    Busy,
    Dialog,
    Draft,
    Limited,
    Exited,
    #[serde(rename = "unknown screen")]
    #[strum(serialize = "unknown screen")]
    UnknownScreen,
    Unanswered,
    Approval,
    Loop,
    Fyi,
    Link,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    #[default]
    Text,
    /// `attempt` counts from 1.
    Task {
        task: Id,
        attempt: u32,
    },
    Report {
        task: Id,
        attempt: u32,
        failed: bool,
        evidence: String,
    },
    Cancel {
        task: Id,
    },
    Question {
        options: Vec<String>,
        default: Option<String>,
        deadline: Option<Ms>,
    },
    Reply {
        to: Id,
        by_default: bool,
    },
    Note,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Envelope {
    pub from: String,
    pub purpose: Purpose,
    pub priority: u8,
    pub hops: u32,
    /// The loop breaker took away its power to wake.
    pub looped: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    pub id: Id,
    pub to: String,
    pub status: Status,
    pub wake: bool,
    pub urgent: bool,
    /// Somebody has yet to answer, approve or release it.
    pub open: bool,
    pub at: Ms,
    /// `SOURCE:ID` of the original, if this is a copy from another store.
    pub origin: Option<String>,
    pub envelope: Envelope,
    pub body: String,
}

impl Message {
    /// The id that its sender knows it by.
    pub fn first_id(&self) -> Id {
        self.origin.as_ref().and_then(|origin| origin.rsplit(':').next()?.parse().ok()).unwrap_or(self.id)
    }
}

/// How much of a body to load.
#[derive(Clone, Copy)]
pub enum Body {
    Whole,
    Start,
}

fn read(row: &Row) -> rusqlite::Result<Message> {
    Ok(Message {
        id: row.get(0)?,
        to: row.get(1)?,
        status: row.get_ref(2)?.as_str()?.parse().unwrap_or(Status::Held),
        wake: row.get(3)?,
        urgent: row.get(4)?,
        open: row.get(5)?,
        at: row.get(6)?,
        origin: row.get(7)?,
        envelope: json(row, 8)?,
        body: String::from_utf8_lossy(row.get_ref(9)?.as_bytes()?).into_owned(),
    })
}

impl Store {
    fn messages(&self, body: Body, rest: &str, params: impl Params) -> Result<Vec<Message>> {
        let body = match body {
            Body::Whole => "body",
            Body::Start => "substr(body, 1, 400)",
        };
        self.all(
            &format!("SELECT id, recipient, state, wake, urgent, open, at, origin, data, {body} FROM messages {rest}"),
            params,
            read,
        )
    }

    pub fn add_message(&self, mut message: Message) -> Result<Message> {
        let Message { to, wake, urgent, open, at, origin, envelope, body, .. } = &message;
        let row =
            (to, <&str>::from(message.status), wake, urgent, open, at, origin, serde_json::to_string(envelope)?, body);
        self.execute(&format!("INSERT INTO messages VALUES ({NEXT_ID}, ?, ?, ?, ?, ?, ?, ?, ?, ?)"), row)?;
        message.id = self.0.last_insert_rowid();
        Ok(message)
    }

    /// Stores its status and flags. The rest of a message never changes.
    pub fn update_message(&self, message: &Message) -> Result<()> {
        let row = (<&str>::from(message.status), message.wake, message.open, message.id);
        self.execute("UPDATE messages SET state = ?, wake = ?, open = ? WHERE id = ?", row).map(drop)
    }

    pub fn set_status(&self, ids: &[Id], status: Status) -> Result<()> {
        ids.iter().try_for_each(|id| {
            self.execute("UPDATE messages SET state = ? WHERE id = ?", (<&str>::from(status), id)).map(drop)
        })
    }

    pub fn find_message(&self, id: Id, body: Body) -> Result<Option<Message>> {
        Ok(self.messages(body, "WHERE id = ?", [id])?.pop())
    }

    pub fn message(&self, id: Id) -> Result<Message> {
        self.find_message(id, Body::Whole)?.with_context(|| format!("there is no message {id}; run `orca log`"))
    }

    pub fn copy_of(&self, origin: &str) -> Result<Option<Message>> {
        Ok(self.messages(Body::Start, "WHERE origin = ?", [origin])?.pop())
    }

    /// Whether mail that should wake `to` is queued.
    pub fn has_waking(&self, to: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM messages WHERE recipient = ? AND state = 'queued' AND wake = 1 LIMIT 1";
        Ok(self.one(sql, [to], |_| Ok(()))?.is_some())
    }

    /// The ids of the oldest, or with a negative `limit` the newest, mail to `to` in one status.
    pub fn ids(&self, to: &str, status: Status, limit: i64) -> Result<Vec<Id>> {
        let order = if limit < 0 { "DESC" } else { "ASC" };
        let half = |wake| format!("SELECT id FROM messages WHERE recipient = ?1 AND state = ?2 AND wake = {wake}");
        let sql = format!("{} UNION ALL {} ORDER BY id {order} LIMIT ?3", half(0), half(1));
        let mut ids = self.all(&sql, (to, <&str>::from(status), limit.abs()), |row| row.get(0))?;
        ids.sort_unstable();
        Ok(ids)
    }

    /// The newest ids after `after` at an address that nobody is woken for, newest first.
    pub fn posts(&self, to: &str, after: Id, limit: i64) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM messages WHERE recipient = ? AND state = 'delivered' AND wake = 0 AND id > ? ORDER BY id DESC LIMIT ?";
        self.all(sql, (to, after, limit), |row| row.get(0))
    }

    pub fn urgent_ids(&self, to: &str, limit: i64) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM messages WHERE recipient = ? AND state = 'queued' AND urgent ORDER BY id LIMIT ?";
        self.all(sql, (to, limit), |row| row.get(0))
    }

    /// Every `TEAM/NAME` that has mail queued.
    pub fn other_teams(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT recipient FROM messages INDEXED BY outbound WHERE state = 'queued' AND instr(recipient, '/')", [], |row| row.get(0))
    }

    pub fn open_messages(&self) -> Result<Vec<Message>> {
        self.messages(Body::Start, "WHERE open ORDER BY id", [])
    }

    /// The newest `limit` messages after `after`, oldest first.
    pub fn recent_messages(&self, after: Id, limit: i64) -> Result<Vec<Message>> {
        Ok(self
            .messages(Body::Start, "WHERE id > ? ORDER BY id DESC LIMIT ?", (after, limit))?
            .into_iter()
            .rev()
            .collect())
    }

    /// Forgets finished mail, tasks and events from before `cutoff`. The newest of each stays, so
    /// that no id is used twice.
    pub fn prune(&self, cutoff: Ms) -> Result<()> {
        let older = |table: &str| {
            format!(
                "id < ifnull((SELECT id FROM {table} WHERE at >= ?1 ORDER BY id LIMIT 1), (SELECT max(id) FROM {table}))"
            )
        };
        let finished = "NOT open AND state NOT IN ('held', 'queued', 'offered') AND recipient NOT LIKE 'note:%'";
        // A live task needs its mail and the reports of the tasks that it comes after.
        let settled = "NOT EXISTS (SELECT 1 FROM tasks WHERE live)";
        // A task from before `ended_at` was stored is dated by its start, or else by the next message.
        let next_message = "(SELECT at FROM messages WHERE id > tasks.id ORDER BY id LIMIT 1)";
        let ended =
            format!("coalesce(nullif(data ->> 'ended_at', 0), nullif(data ->> 'started_at', 0), {next_message})");
        let not_newest = "id < (SELECT max(id) FROM messages)";
        self.write(|| {
            self.execute(&format!("DELETE FROM tasks WHERE {ended} < ?1 AND {not_newest} AND {settled}"), [cutoff])?;
            let before_live = "id < ifnull((SELECT min(id) FROM tasks WHERE live), id + 1)";
            self.execute(
                &format!("DELETE FROM messages WHERE {} AND {finished} AND {before_live}", older("messages")),
                [cutoff],
            )?;
            self.execute(&format!("DELETE FROM events WHERE {}", older("events")), [cutoff]).map(drop)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tasks::{Progress, Task};

    #[test]
    fn pruning_keeps_whatever_is_unfinished_or_recent() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::create(&dir.path().canonicalize().unwrap().join("store.db")).unwrap();
        let add = |status, open, at| store.add_message(Message { status, open, at, ..Message::default() }).unwrap().id;
        let left = || store.recent_messages(0, 100).unwrap().iter().map(|message| message.id).collect::<Vec<_>>();
        add(Status::Delivered, false, 1);
        let unfinished = [(Status::Queued, false), (Status::Held, true), (Status::Delivered, true)]
            .map(|(status, open)| add(status, open, 1));
        let task = store.add_task(&Task::default(), "work").unwrap();
        let (needed, recent) = (add(Status::Delivered, false, 2), add(Status::Typed, false, 9));
        store.prune(5).unwrap();
        assert_eq!(left(), [&unfinished[..], &[needed, recent]].concat());

        store.update_task(&Task { id: task, state: Progress::Done, ..Task::default() }).unwrap();
        store.prune(5).unwrap();
        assert_eq!((left(), store.find_task(task).unwrap()), ([&unfinished[..], &[recent]].concat(), None));
    }

    #[test]
    fn a_finished_task_is_kept_by_when_it_ended_whatever_mail_surrounds_it() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::create(&dir.path().canonicalize().unwrap().join("store.db")).unwrap();
        let finished = |ended_at| {
            let id = store.add_task(&Task::default(), "work").unwrap();
            store.update_task(&Task { id, state: Progress::Done, ended_at, ..Task::default() }).unwrap();
            id
        };
        let is_kept = |id| store.find_task(id).unwrap().is_some();
        let (old, recent, undated) = (finished(2), finished(9), finished(0));
        store.add_message(Message { at: 9, ..Message::default() }).unwrap();
        store.prune(5).unwrap();
        assert_eq!([old, recent, undated].map(is_kept), [false, true, true]);
        store.prune(10).unwrap();
        assert_eq!([recent, undated].map(is_kept), [false, false]);
    }
}
