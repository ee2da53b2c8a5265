//! Mail.

use super::sql::{Json, json};
use super::{NEXT_ID, Store, Tx};
use crate::model::{Destination, Error, Message, MessageId, Origin, Party, Status};
use anyhow::Result;
use rusqlite::{Params, Row, params};

/// How much of a body to load.
#[derive(Clone, Copy)]
pub enum Body {
    Whole,
    Start,
}

/// Which messages to pick, and at most how many.
#[derive(Clone, Copy)]
pub enum Pick {
    Oldest(u32),
    Newest(u32),
}

fn read(row: &Row) -> rusqlite::Result<Message> {
    let to = match row.get(2)? {
        Some(party) => Destination::Party(party),
        None => Destination::Room(row.get::<_, String>(3)?.into()),
    };
    Ok(Message {
        id: row.get(0)?,
        from: row.get(1)?,
        to,
        status: row.get(4)?,
        wake: row.get(5)?,
        urgent: row.get(6)?,
        open: row.get(7)?,
        hops: row.get(8)?,
        looped: row.get(9)?,
        at: row.get(10)?,
        origin: row.get::<_, Option<String>>(11)?.zip(row.get(12)?).map(|(source, id)| Origin { source, id }),
        purpose: json(row, 13)?,
        html: row.get(14)?,
        body: String::from_utf8_lossy(row.get_ref(15)?.as_bytes()?).into_owned(),
    })
}

impl Store {
    fn messages(&self, body: Body, rest: &str, params: impl Params) -> Result<Vec<Message>> {
        let body = match body {
            Body::Whole => "html, body",
            Body::Start => "substr(html, 1, 400), substr(body, 1, 400)",
        };
        let columns =
            "id, sender, recipient, room, state, wake, urgent, open, hops, looped, at, source, source_id, purpose";
        self.all(&format!("SELECT {columns}, {body} FROM messages {rest}"), params, read)
    }

    pub fn find_message(&self, id: MessageId, body: Body) -> Result<Option<Message>> {
        Ok(self.messages(body, "WHERE id = ?", [id])?.pop())
    }

    pub fn message(&self, id: MessageId) -> Result<Message> {
        Ok(self
            .find_message(id, Body::Whole)?
            .ok_or_else(|| Error::not_found(format!("there is no message {id}"), "run `orca log`"))?)
    }

    pub fn status_of(&self, id: MessageId) -> Result<Option<Status>> {
        self.one("SELECT state FROM messages WHERE id = ?", [id], |row| row.get(0))
    }

    pub fn copy_of(&self, origin: &Origin) -> Result<Option<Message>> {
        Ok(self.messages(Body::Start, "WHERE source = ? AND source_id = ?", (&origin.source, origin.id))?.pop())
    }

    /// Whether mail that should wake `to` is queued.
    pub fn has_waking(&self, to: impl Into<Party>) -> Result<bool> {
        self.exists("SELECT 1 FROM messages WHERE recipient = ? AND state = 'queued' AND wake = 1", [to.into()])
    }

    /// The ids of mail to `to` in one status, oldest first.
    pub fn ids(&self, to: impl Into<Party>, status: Status, pick: Pick) -> Result<Vec<MessageId>> {
        let (order, limit) = match pick {
            Pick::Oldest(limit) => ("ASC", limit),
            Pick::Newest(limit) => ("DESC", limit),
        };
        // Each half comes from the index in order, however much mail there is.
        let half = |wake| format!("SELECT id FROM messages WHERE recipient = ?1 AND state = ?2 AND wake = {wake}");
        let sql = format!("{} UNION ALL {} ORDER BY id {order} LIMIT ?3", half(0), half(1));
        let mut ids = self.all(&sql, (to.into(), status, limit), |row| row.get(0))?;
        ids.sort_unstable();
        Ok(ids)
    }

    pub fn urgent_ids(&self, to: impl Into<Party>, limit: u32) -> Result<Vec<MessageId>> {
        let sql = "SELECT id FROM messages WHERE recipient = ? AND state = 'queued' AND urgent ORDER BY id LIMIT ?";
        self.all(sql, (to.into(), limit), |row| row.get(0))
    }

    /// Everyone in another team who has mail queued.
    pub fn foreign_recipients(&self) -> Result<Vec<Party>> {
        let sql = "SELECT DISTINCT recipient FROM messages INDEXED BY outbound WHERE state = 'queued' AND instr(recipient, '/')";
        self.all(sql, [], |row| row.get(0))
    }

    pub fn open_messages(&self) -> Result<Vec<Message>> {
        self.messages(Body::Start, "WHERE open ORDER BY id", [])
    }

    /// The newest `limit` messages after `after`, oldest first.
    pub fn recent_messages(&self, after: MessageId, limit: u32, body: Body) -> Result<Vec<Message>> {
        Ok(self.messages(body, "WHERE id > ? ORDER BY id DESC LIMIT ?", (after, limit))?.into_iter().rev().collect())
    }
}

impl Tx<'_> {
    /// Stores a message under a new id.
    pub fn add_message(&self, message: Message) -> Result<Message> {
        Ok(Message { id: self.insert_message(None, &message)?, ..message })
    }

    pub(super) fn insert_message(&self, id: Option<MessageId>, message: &Message) -> Result<MessageId> {
        let Message { from, to, purpose, status, wake, urgent, open, hops, looped, at, origin, html, body, .. } =
            message;
        let room = if let Destination::Room(room) = to { Some(room.to_string_lossy()) } else { None };
        let (source, source_id) = origin.as_ref().map(|origin| (&origin.source, origin.id)).unzip();
        let (recipient, purpose) = (to.party(), Json(purpose));
        let row = params![
            id, from, recipient, room, status, wake, urgent, open, hops, looped, at, source, source_id, purpose, html,
            body
        ];
        self.insert(
            &format!("INSERT INTO messages VALUES (ifnull(?, {NEXT_ID}), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
            row,
        )
        .map(MessageId)
    }

    /// Stores its status and flags. The rest of a message never changes.
    pub fn update_message(&self, message: &Message) -> Result<()> {
        let row = (message.status, message.wake, message.open, message.id);
        self.execute("UPDATE messages SET state = ?, wake = ?, open = ? WHERE id = ?", row).map(drop)
    }

    pub fn set_status(&self, ids: &[MessageId], status: Status) -> Result<()> {
        ids.iter().try_for_each(|id| self.execute("UPDATE messages SET state = ? WHERE id = ?", (status, id)).map(drop))
    }

    /// Nobody has to answer it any longer.
    pub fn close_message(&self, id: MessageId) -> Result<()> {
        self.execute("UPDATE messages SET open = 0 WHERE id = ?", [id]).map(drop)
    }

    /// What is queued for `to` will only ride along with later mail.
    pub fn stop_waking(&self, to: impl Into<Party>) -> Result<()> {
        self.execute("UPDATE messages SET wake = 0 WHERE recipient = ? AND state = 'queued'", [to.into()]).map(drop)
    }
}
