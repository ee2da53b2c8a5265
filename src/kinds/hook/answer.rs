//! What a hook prints.

use super::Event;
use crate::kinds::pointer::Pointer;
use serde::Deserialize;
use serde_json::{Value, json};

/// Where each part goes in a kind's answer.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Form {
    event: Pointer,
    /// For the model, and for the person.
    context: Pointer,
    shown: Pointer,
    decision: Pointer,
    /// False where that would overrule the person's deny rules.
    can_allow: bool,
    input: Pointer,
    /// The answer that stops a prompt or a tool call, and where its reason goes.
    refusal: Value,
    reason: Pointer,
}

impl Default for Form {
    fn default() -> Self {
        Self {
            event: Pointer::to("/hookSpecificOutput/hookEventName"),
            context: Pointer::to("/hookSpecificOutput/additionalContext"),
            shown: Pointer::to("/systemMessage"),
            decision: Pointer::to("/hookSpecificOutput/permissionDecision"),
            can_allow: true,
            input: Pointer::to("/hookSpecificOutput/updatedInput"),
            refusal: json!({"decision": "block"}),
            reason: Pointer::to("/reason"),
        }
    }
}

impl Form {
    pub(super) fn refuse(&self, why: &str) -> String {
        let mut answer = self.refusal.clone();
        self.reason.set(&mut answer, why);
        answer.to_string()
    }
}

/// What a hook makes of a tool call. The person's deny rules hold whatever it is.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Ask,
    Refuse(String),
    RunInstead(String),
}

impl Event<'_> {
    /// Empty if there is nothing to say. A refusal also keeps a prompt from the model.
    pub fn answer(&self, verdict: Option<&Verdict>, context: &str, shown: &str) -> String {
        let (form, mut answer) = (&self.hooks.answer, Value::Null);
        match verdict {
            None if context.is_empty() => return String::new(),
            None => {}
            Some(Verdict::Refuse(why)) => return form.refuse(why),
            Some(Verdict::Ask) => form.decision.set(&mut answer, "ask"),
            Some(_) if form.can_allow => form.decision.set(&mut answer, "allow"),
            Some(_) => {}
        }
        if let Some(Verdict::RunInstead(line)) = verdict {
            let mut input = self.tool_input.clone();
            Pointer::to("/command").set(&mut input, &**line);
            form.input.set(&mut answer, input);
        }
        form.event.set(&mut answer, &*self.hook_event_name);
        form.context.set(&mut answer, context);
        if !shown.is_empty() {
            form.shown.set(&mut answer, shown);
        }
        answer.to_string()
    }
}
