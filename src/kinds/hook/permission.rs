//! A manifest's `[hooks.permission]`, and a request for permission in words.

use super::Event;
use crate::kinds::template::Template;
use serde::Deserialize;
use serde_json::{Value, json};

/// The part of a tool's input that says most, if it has one of these.
const SUBJECTS: [&str; 6] = ["command", "file_path", "filePath", "filepath", "path", "url"];
const REFUSAL: &str = "The person refused this.";

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answering {
    /// The hook only reports.
    #[default]
    InPane,
    /// The dialog is drawn while the hook runs, and whichever answers first counts.
    BesideDialog,
    BeforeDialog,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Permission {
    answers: Answering,
    /// In place of the other hooks' entry, to give this one time.
    pub entry: Option<Template>,
    /// Their dialogs want more than a yes or a no.
    screen_tools: Vec<String>,
}

impl Event<'_> {
    /// `None` if only its screen can say what it asks.
    pub fn answering(&self) -> Option<Answering> {
        let Permission { answers, screen_tools, .. } = &self.hooks.permission;
        (!screen_tools.contains(&self.tool_name)).then_some(*answers)
    }

    /// The tool, and all of its input.
    pub fn request(&self) -> String {
        let words = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let Some(fields) = self.tool_input.as_object() else {
            return format!("{}: {}", self.tool_name, words(&self.tool_input));
        };
        let subject = SUBJECTS.into_iter().find(|name| fields.contains_key(*name));
        let head =
            self.tool_name.clone() + &subject.map(|name| format!(": {}", words(&fields[name]))).unwrap_or_default();
        let others = fields.iter().filter(|(name, _)| Some(name.as_str()) != subject);
        others.fold(head, |request, (name, value)| format!("{request}\n{name}: {}", words(value)))
    }

    /// What the hook prints for the person's answer. It adds no rule, so it holds for this request alone.
    pub fn decision(&self, is_allowed: bool) -> String {
        let decision =
            if is_allowed { json!({"behavior": "allow"}) } else { json!({"behavior": "deny", "message": REFUSAL}) };
        json!({"hookSpecificOutput": {"hookEventName": self.hook_event_name, "decision": decision}}).to_string()
    }
}
