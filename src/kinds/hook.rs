//! What a hook is told and what it answers. The kinds share one payload form and differ in event names.

use super::Kind;
use crate::sys::files;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use std::io::Read;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Moment {
    /// A conversation begins, or comes back after being cleared, compacted or resumed.
    #[default]
    Start,
    Prompt,
    BeforeTool,
    AfterTool,
    /// The conversation so far goes to the model.
    Request,
    Stop,
    /// The turn ended on an API error.
    Failure,
    /// The person cut the turn short, which drops the prompt if it had not reached the model.
    Interrupt,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Event {
    #[serde(skip)]
    pub moment: Moment,
    hook_event_name: String,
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
    pub(super) tool_name: String,
    tool_input: Value,
    background_tasks: Vec<Value>,
}

/// What one request took.
#[derive(Debug, Deserialize)]
pub struct Used {
    pub id: String,
    pub tokens: crate::model::Tokens,
    pub dollars: Option<f64>,
}

impl Event {
    /// `None` for an event that orca did not ask for.
    pub fn parse(kind: &Kind, payload: &[u8]) -> Result<Option<Self>> {
        let event: Self = serde_json::from_slice(payload)?;
        let known = kind.events.iter().find(|(name, _)| *name == event.hook_event_name);
        Ok(known.map(|&(_, moment)| Self { moment, ..event }))
    }

    /// The hook's output: `context` is for the model and `shown` for the person.
    pub fn answer(&self, context: &str, shown: &str) -> String {
        let mut answer =
            json!({"hookSpecificOutput": {"hookEventName": self.hook_event_name, "additionalContext": context}});
        if !shown.is_empty() {
            answer["systemMessage"] = shown.into();
        }
        answer.to_string()
    }

    /// The output that decides whether a tool call prompts. The person's deny and ask rules still hold.
    pub fn decide(&self, allow: bool, context: &str) -> String {
        let decision = if allow { "allow" } else { "ask" };
        let fields = json!({"hookEventName": self.hook_event_name, "permissionDecision": decision, "additionalContext": context});
        json!({"hookSpecificOutput": fields}).to_string()
    }

    /// The output that has a shell tool run another line.
    pub fn rewrite(&self, command: &str, context: &str) -> String {
        let mut fields =
            json!({"hookEventName": self.hook_event_name, "permissionDecision": "allow", "additionalContext": context});
        fields["updatedInput"] = json!({"command": command});
        json!({"hookSpecificOutput": fields}).to_string()
    }

    /// The output that keeps a prompt from the model, or stops a tool call.
    pub fn block(reason: &str) -> String {
        json!({"decision": "block", "reason": reason}).to_string()
    }

    pub fn is_shell(&self) -> bool {
        self.tool_name == "Bash" && self.tool_input["dangerouslyDisableSandbox"] != true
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
        self.tool_name == "invoke_agent"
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
        let tool = self.tool_name.to_lowercase();
        let writes = ["edit", "write", "replace"].iter().any(|verb| tool.contains(verb));
        let named = ["file_path", "filePath", "notebook_path"].iter().filter(|_| writes);
        let patch = self.command().or(self.tool_input["patchText"].as_str()).unwrap_or_default();
        let patched = patch.lines().filter_map(|line| {
            ["*** Update File: ", "*** Add File: ", "*** Delete File: ", "*** Move to: "]
                .iter()
                .find_map(|head| line.strip_prefix(head))
        });
        named.filter_map(|key| self.tool_input[key].as_str()).chain(patched).collect()
    }
}
