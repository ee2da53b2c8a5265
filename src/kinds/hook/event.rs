//! What a hook is told.

use super::{Hooks, Moment};
use crate::kinds::{Env, Kind};
use crate::sys::files;
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use std::io::Read;
use std::path::PathBuf;

pub struct Event<'a> {
    pub hooks: &'a Hooks,
    pub moment: Moment,
    payload: Payload,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub(super) hook_event_name: String,
    #[serde(rename = "session_id")]
    pub session: Option<String>,
    #[serde(rename = "transcript_path")]
    pub transcript: Option<PathBuf>,
    pub cwd: PathBuf,
    #[serde(rename = "turn_id", alias = "prompt_id")]
    pub turn: Option<String>,
    #[serde(rename = "agent_id")]
    pub subagent: Option<String>,
    pub prompt: String,
    #[serde(rename = "last_assistant_message", alias = "prompt_response")]
    pub words: Option<String>,
    /// Of a turn's end: the model was never called with the last thing said to it.
    pub unheard: bool,
    /// The event says only this.
    pub used: Option<Used>,
    source: String,
    /// Of a request: what it is for.
    kind: String,
    permission_mode: String,
    pub tool_name: String,
    pub(super) tool_input: Value,
    background_tasks: Vec<Value>,
}

/// What one request took.
#[derive(Debug, Deserialize)]
pub struct Used {
    pub id: String,
    pub tokens: crate::model::Tokens,
    pub dollars: Option<f64>,
}

impl std::ops::Deref for Event<'_> {
    type Target = Payload;
    fn deref(&self) -> &Payload {
        &self.payload
    }
}

impl<'a> Event<'a> {
    /// `None` for an event that orca did not ask for. `named` is the event that the hook's command names, if it does.
    pub fn parse(kind: &'a Kind, named: Option<&str>, payload: &[u8]) -> Result<Option<Self>> {
        let Some(hooks) = &kind.hooks else { return Ok(None) };
        let mut fields: serde_json::Map<String, Value> = serde_json::from_slice(payload)?;
        if !hooks.fields.is_empty() {
            let given = Value::from(fields.clone());
            fields.extend(
                hooks
                    .fields
                    .iter()
                    .filter_map(|(field, at)| Some((<&str>::from(field).into(), at.get(&given)?.clone()))),
            );
        }
        fields.extend(named.map(|event| ("hook_event_name".into(), event.into())));
        let mut payload: Payload = serde_json::from_value(fields.into())?;
        if let Some((file, id)) = hooks.transcript.as_ref().zip(payload.session.as_ref()) {
            payload.transcript = payload.transcript.or_else(|| file.path(&kind.values(&Env::new()).with("value", id)));
        }
        Ok(hooks.events.get(&payload.hook_event_name).map(|&moment| Self { hooks, moment, payload }))
    }

    /// Whether it is of an agent that works for the conversation, and takes no part in it.
    pub fn is_of_a_helper(&self) -> bool {
        self.subagent.as_ref().is_some_and(|id| !id.is_empty())
            || self.hooks.needs_transcript && self.transcript.is_none()
    }

    pub fn is_shell(&self) -> bool {
        self.tool_name == self.hooks.shell_tool && self.tool_input["dangerouslyDisableSandbox"] != true
    }

    pub fn is_edit(&self) -> bool {
        self.hooks.edit_tools.iter().any(|verb| self.tool_name.to_lowercase().contains(verb))
    }

    /// The person has switched its prompts off.
    pub fn never_asks(&self) -> bool {
        self.permission_mode == "yolo"
    }

    pub fn is_resume(&self) -> bool {
        self.source == "resume"
    }

    /// A side chat starts like any fork. Only the head of its transcript tells them apart.
    pub fn starts_side_chat(&self) -> bool {
        let head = |path: &PathBuf| {
            let mut head = Vec::new();
            files::open_regular(path).ok()?.take(8192).read_to_end(&mut head).ok().map(|_| head)
        };
        self.source == "fork"
            && self
                .transcript
                .as_ref()
                .and_then(head)
                .is_some_and(|head| String::from_utf8_lossy(&head).contains("\"tui_side_chat\""))
    }

    pub fn is_delegation(&self) -> bool {
        self.hooks.delegating_tool.as_ref() == Some(&self.tool_name)
    }

    pub fn is_compaction(&self) -> bool {
        self.kind.contains("compaction")
    }

    /// The person has told the agent to change nothing yet.
    pub fn is_planning(&self) -> bool {
        self.permission_mode == "plan"
    }

    /// Whether the agent itself, not the person, started this turn.
    pub fn is_automatic(&self) -> bool {
        self.prompt.starts_with("<task-notification>")
    }

    /// Whether a `subagent` or a `shell` runs on after the turn.
    pub fn runs_on(&self, sort: &str) -> bool {
        self.background_tasks.iter().any(|task| task["type"] == sort && task["status"] == "running")
    }

    pub fn command(&self) -> Option<&str> {
        self.tool_input["command"].as_str()
    }

    /// The files that this tool call is about to change.
    pub fn edits(&self) -> Vec<&str> {
        let named = ["file_path", "filePath", "notebook_path", "path"].iter().filter(|_| self.is_edit());
        let patch =
            self.command().or(self.tool_input["patchText"].as_str()).or(self.tool_input.as_str()).unwrap_or_default();
        let patched = patch.lines().filter_map(|line| {
            ["*** Update File: ", "*** Add File: ", "*** Delete File: ", "*** Move to: "]
                .iter()
                .find_map(|head| line.strip_prefix(head))
        });
        named.filter_map(|key| self.tool_input[key].as_str()).chain(patched).collect()
    }
}
