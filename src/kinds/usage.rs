//! A manifest's `[usage]`: where a kind writes down what its requests took.

use super::pointer::Pointer;
use super::template::Template;
use super::{Env, Kind};
use crate::model::{Spend, Timestamp, Tokens};
use crate::sys::folders;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// How much of a conversation's id `{short}` stands for.
const SHORT_ID: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    /// Only a line of a transcript that has one of these is worth parsing.
    marks: Vec<String>,
    /// The same for every line that is about one request.
    id: Pointer,
    /// Its time, in RFC 3339 or in milliseconds, if that is not at `/timestamp`.
    at: Option<Pointer>,
    input: Vec<Pointer>,
    output: Vec<Pointer>,
    /// The files with the counts of the conversation `{value}`, where no hook names them.
    transcript: Option<Template>,
}

#[derive(Debug, PartialEq)]
pub enum Record {
    /// It may be written several times, and in several transcripts.
    Request { id: String, at: Timestamp, tokens: Tokens },
    /// Of the whole conversation so far, with requests that are not written down one by one.
    Total(Spend),
}

impl Usage {
    fn request(&self, entry: &Value) -> Option<Record> {
        let count = |at: &Pointer| at.get(entry)?.as_u64()?.try_into().ok();
        let sum = |parts: &[Pointer]| parts.iter().filter_map(count).reduce(i64::saturating_add);
        let tokens = Tokens { input: sum(&self.input)?, output: sum(&self.output).unwrap_or(0) };
        let time = self.at.as_ref().map_or(entry.get("timestamp"), |at| at.get(entry))?;
        let at = time.as_i64().or_else(|| Some(time.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond()))?;
        Some(Record::Request { id: self.id.get(entry)?.to_string(), at: Timestamp(at), tokens })
    }
}

impl Kind {
    /// From its transcripts or from its hooks.
    pub fn counts_tokens(&self) -> bool {
        !self.usage.marks.is_empty() || self.hooks.as_ref().is_some_and(|hooks| hooks.events.contains_key("used"))
    }

    pub fn record(&self, line: &str) -> Option<Record> {
        let entry =
            serde_json::from_str(Some(line).filter(|line| self.usage.marks.iter().any(|mark| line.contains(mark)))?)
                .ok()?;
        (self.code.parts().total)(&entry).map(Record::Total).or_else(|| self.usage.request(&entry))
    }

    pub fn has_own_usage_files(&self) -> bool {
        self.usage.transcript.is_some()
    }

    pub fn find_transcripts(&self, own_env: &Env, conversation: &str) -> Vec<PathBuf> {
        let values = self
            .values(own_env)
            .with("value", conversation)
            .with("short", conversation.get(..SHORT_ID).unwrap_or(conversation));
        self.usage.transcript.iter().flat_map(|files| files.find(&values)).collect()
    }

    /// With those of its subagents. A conversation's own transcript comes last, since its totals count the others.
    pub fn transcripts(&self, own: &Path) -> Vec<PathBuf> {
        let inner =
            (self.code.parts().subagents)(own).filter(|folder| folders::is_real(folder)).map(walkdir::WalkDir::new);
        let inner = inner.into_iter().flatten().flatten().map(|entry| entry.into_path());
        let all = inner.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")).chain([own.into()]);
        all.filter(|_| !self.usage.marks.is_empty()).collect()
    }
}
