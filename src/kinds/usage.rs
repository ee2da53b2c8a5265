//! Where a kind writes down what its requests took.

use crate::model::{Spend, Timestamp, Tokens};
use crate::sys::folders;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub struct Usage {
    /// Only a line of a transcript that has this is worth parsing.
    pub marks: &'static [&'static str],
    pub read: fn(entry: &Value) -> Option<Record>,
    /// The folder with the transcripts of a conversation's subagents, unless their hooks name them.
    pub subagents: fn(transcript: &Path) -> Option<PathBuf>,
    /// For an agent without hooks, which would have named it.
    pub find_transcript: fn(own_env: &super::Env, conversation: &str) -> Option<PathBuf>,
}

#[derive(Debug, PartialEq)]
pub enum Record {
    /// It may be written several times, and in several transcripts.
    Request { id: String, at: Timestamp, tokens: Tokens },
    /// Of the whole conversation so far, with requests that are not written down one by one.
    Total(Spend),
}

impl Usage {
    /// For a kind whose hooks carry its counts, or that has none.
    pub const NONE: Self = Self { marks: &[], read: |_| None, subagents: |_| None, find_transcript: |_, _| None };

    pub fn record(&self, line: &str) -> Option<Record> {
        (self.read)(
            &serde_json::from_str(Some(line).filter(|line| self.marks.iter().any(|mark| line.contains(mark)))?).ok()?,
        )
    }

    /// A conversation's own transcript comes last, since its totals count the others.
    pub fn transcripts(&self, own: &Path) -> Vec<PathBuf> {
        let inner = (self.subagents)(own).filter(|folder| folders::is_real(folder)).map(walkdir::WalkDir::new);
        let inner = inner.into_iter().flatten().flatten().map(|entry| entry.into_path());
        inner.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")).chain([own.into()]).collect()
    }
}

/// The sum of those of these fields that `counts` has.
pub(super) fn sum(counts: &Value, fields: &[&str]) -> i64 {
    fields.iter().filter_map(|field| counts[field].as_u64()?.try_into().ok()).fold(0, i64::saturating_add)
}

pub(super) fn request(entry: &Value, id: &Value, counts: &Value, input: &[&str], output: &[&str]) -> Option<Record> {
    let at = Timestamp(entry["timestamp"].as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond());
    let tokens = Tokens { input: sum(counts, input), output: sum(counts, output) };
    Some(Record::Request { id: id.as_str().filter(|_| counts.is_object())?.into(), at, tokens })
}
