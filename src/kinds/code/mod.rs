//! What data cannot say about a kind. A manifest names one of these with `code`.

mod claude;
mod codex;
mod gemini;
mod opencode;

use super::hook::Event;
use super::{Env, Kind, Launch, Plan};
use crate::model::Spend;
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Code {
    #[default]
    None,
    Claude,
    Codex,
    Gemini,
    Opencode,
}

pub(super) struct Parts {
    /// It gets the person's own arguments. The manifest's are added afterwards.
    pub launch: fn(&Kind, &Launch, &mut Plan) -> Result<()>,
    /// Files that it needs before it runs orca's hooks, if no launch can add them.
    pub installs: fn(&Kind, own_env: &Env) -> Vec<(PathBuf, String)>,
    /// The shell line that its hooks run, if that is not the usual one.
    pub hook_line: Option<&'static str>,
    /// Whether mail with this tag is still in the conversation, after a turn that ended with no word from the model.
    pub has_kept: fn(transcript: &str, tag: &str) -> bool,
    /// What a line of its transcript says that the whole conversation has taken.
    pub total: fn(entry: &Value) -> Option<Spend>,
    /// The folder with the transcripts of a conversation's subagents, unless their hooks name them.
    pub subagents: fn(transcript: &Path) -> Option<PathBuf>,
    /// Fails, with the reason, if it cannot be confined on this machine.
    pub can_be_confined: fn(&Kind, own_env: &Env, checkout: &Path) -> Result<()>,
    /// A shell line in place of one that might leave its own sandbox.
    pub rewrite: fn(&Kind, &Event) -> Option<String>,
    pub never_asks: fn(&Kind, own_env: &Env, args: &[String]) -> bool,
}

const NONE: Parts = Parts {
    launch: |_, _, _| Ok(()),
    installs: |_, _| vec![],
    hook_line: None,
    has_kept: |_, _| false,
    total: |_| None,
    subagents: |_| None,
    can_be_confined: |_, _, _| Ok(()),
    rewrite: |_, _| None,
    never_asks: |_, _, _| false,
};

impl Code {
    pub(super) fn parts(self) -> &'static Parts {
        match self {
            Self::None => &NONE,
            Self::Claude => &claude::PARTS,
            Self::Codex => &codex::PARTS,
            Self::Gemini => &gemini::PARTS,
            Self::Opencode => &opencode::PARTS,
        }
    }
}
