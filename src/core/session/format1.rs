//! A session from an agent's row in a store of format 1.

use super::Session;
use serde_json::{Value, json};

/// Leaves out what the row does not have, so that it gets its default.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(name, field)| (name, without_nulls(field)))
            .collect(),
        other => other,
    }
}

fn offer(old: &Value) -> Value {
    let flag = |name: &str| old[name] == true;
    let occasion = match (flag("by_inbox"), flag("with_prompt")) {
        (true, _) => "Inbox",
        (_, true) => "Prompt",
        _ => "Tool",
    };
    json!({
        "tag": old["tag"], "ids": old["ids"], "occasion": occasion, "offset": old["offset"],
        "is_repeat": flag("again"), "seen": flag("seen"), "overtaken": flag("overtaken"), "unread": flag("parked"),
    })
}

impl Session {
    pub fn from_format_1(old: &Value) -> serde_json::Result<Self> {
        let (turn, ring) = (&old["turn"], &old["ring"]);
        let at = ring["at"].as_i64().unwrap_or_default();
        let step = match ring["stage"].as_str() {
            Some("Pasted") => json!({"Pasted": {"at": at, "in_doubt": true}}),
            Some("Showing") => json!({"InBox": {"since": at}}),
            Some("Sent") => json!({"Submitted": {"at": at}}),
            _ => json!({"Quiet": {"since": at}}),
        };
        let phase = if turn["open"] == true {
            json!({"Open": {"looks_idle_since": old["doubt_since"]}})
        } else {
            json!("Closed")
        };
        let offers: Vec<Value> = old["offers"].as_array().into_iter().flatten().map(offer).collect();
        serde_json::from_value(without_nulls(json!({
            "delivery": old["delivery"],
            "process": {
                "pane": old["pane"], "launched_at": old["launched_at"], "awaits_history": old["awaits_history"],
                "closes_after_report": old["transient"], "closed": old["closed"],
            },
            "conversation": {"id": old["session"], "transcript": old["transcript"], "side_chats": old["side_chats"]},
            "state": old["state"], "since": old["since"], "output_at": old["output_at"],
            "interrupted_at": old["interrupted_at"], "handed_at": old["handed_at"],
            "turn": {
                "phase": phase, "id": turn["id"], "last_hook": turn["at"], "offset": turn["offset"],
                "tool_calls": turn["tool_calls"], "delegations": turn["delegations"],
                "background": {"subagents": turn["subagents"] == true, "commands": turn["commands"] == true},
                "has_mail": turn["mailed"], "ending": turn["ending"], "words": turn["words"],
            },
            "ring": {"step": step, "unanswered": ring["count"], "typing": ring["typing"], "prompt": ring["prompt"]},
            "offers": {"open": offers, "are_logged": old["logs_context"]},
            "limit": old["limit"], "held": old["held"], "awaited_by": old["owes"],
            "unattended": {"hops": old["hops"], "standing_mails": old["replies"], "retries": old["retries"]},
        })))
    }
}
