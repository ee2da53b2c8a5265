//! A peer's last turns, as its hooks reported them.

use super::{Change, View, agents};
use crate::model::{AgentName, Delivery};
use crate::store::events::Topic;
use crate::sys::{secrets, text};
use anyhow::Result;
use serde::{Deserialize, Serialize};

const MAX_ENTRY: usize = 1500;
const MAX_TOTAL: usize = 8000;
const MAX_ENTRIES: u32 = 100;
/// Of an agent without hooks, how many lines of its screen stand for a turn.
const LINES_PER_TURN: usize = 20;
const MAX_LINES: usize = 80;

#[derive(Default, Serialize, Deserialize)]
pub struct Tail {
    pub entries: Vec<String>,
    /// Earlier entries that are left out.
    pub omitted: i64,
    pub redacted: usize,
}

pub(super) fn record(cx: &Change, name: &AgentName, topic: Topic, side: &str, words: &str) -> Result<()> {
    if words.is_empty() {
        return Ok(());
    }
    let (mut kept, mut cut) = (&words[..words.floor_char_boundary(MAX_ENTRY)], String::new());
    if kept.len() < words.len() {
        // Cut between words, since half a secret would not be recognised.
        kept = kept.trim_end_matches(|c: char| c.is_ascii_graphic());
        cut = format!("… ({} bytes left out)", words.len() - kept.len());
    }
    cx.tx.record(topic, name, &format!("{side}: {kept}{cut}"), cx.now)
}

/// The entries of its last `turns` turns.
pub fn tail(view: &View, name: &AgentName, turns: usize) -> Result<Tail> {
    if view.db.session(name)?.delivery() != Delivery::Hooks {
        let lines = agents::glimpse(view.home, name, turns.saturating_mul(LINES_PER_TURN).min(MAX_LINES))?.lines;
        return Ok(Tail::of(0, vec![format!("screen:\n{lines}")]));
    }
    let (mut entries, mut answers, mut size) = (Vec::new(), 0, 0);
    for event in view.db.turns(name, MAX_ENTRIES)?.into_iter().rev() {
        answers += usize::from(event.is_answer());
        size += event.text.len();
        if answers > turns || size > MAX_TOTAL {
            break;
        }
        entries.insert(0, event.text);
    }
    Ok(Tail::of(view.db.count_turns(name)? - entries.len() as i64, entries))
}

impl Tail {
    pub fn of(omitted: i64, entries: Vec<String>) -> Self {
        let redacted = entries.iter().map(|entry| secrets::count(entry)).sum();
        let clean = |entry: &String| text::printable(&text::clip(&secrets::redact(entry), MAX_TOTAL));
        Self { entries: entries.iter().map(clean).collect(), omitted, redacted }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_are_redacted_and_counted() {
        let text = "key sk-ant-api03-abcdefghijklmnop, DB_PASSWORD=\"hunter 2\" at postgres://me:pw@db, Bearer abc.def.ghi; the token is fine";
        let tail = super::Tail::of(0, vec![text.into(), "-----BEGIN RSA PRIVATE KEY-----\nMII".into()]);
        let wanted = "key [redacted], DB_PASSWORD=[redacted] at postgres://me:[redacted]@db, Bearer [redacted] the token is fine";
        assert_eq!((tail.entries, tail.redacted), (vec![wanted.into(), "[redacted]".into()], 5));
    }
}
