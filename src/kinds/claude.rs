//! Claude Code. Hooks and permissions come by `--settings`, and a plugin rings it.

use super::hook::Moment;
use super::{Fate, Kind, Launch, Log, Plan};
use crate::sys::files;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;

pub static KIND: Kind = Kind {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    tested: "2.1.358",
    rules: include_str!("claude.toml"),
    marker: "CLAUDE_PID",
    session_vars: &[
        "CLAUDECODE",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_CODE_ENTRYPOINT",
    ],
    skill_dirs: &[".claude/skills"],
    project_settings: &[".claude", ".mcp.json"],
    events: &[
        ("SessionStart", Moment::Start),
        ("UserPromptSubmit", Moment::Prompt),
        ("PreToolUse", Moment::BeforeTool),
        ("PostToolUse", Moment::AfterTool),
        ("PostToolUseFailure", Moment::AfterTool),
        ("Stop", Moment::Stop),
        ("StopFailure", Moment::Failure),
    ],
    installs: None,
    launch,
    resumes_anywhere: true,
    hook_allows: true,
    notices_at: Moment::BeforeTool,
    forgot: None,
    log: Log::Firm,
    fate: |transcript, tag| if answered(transcript, tag) { Fate::Kept } else { Fate::Lost },
};

fn launch(launch: &Launch) -> Result<Plan> {
    let mut plan = Plan::new(launch, &["-c", "--continue", "-r", "--resume"]);
    let mut settings =
        take_settings(&mut plan.args, launch.checkout).context("cannot read Claude Code's --settings")?;
    let commands = launch.allowed.iter().map(|command| format!("Bash({command})"));
    let allow: Vec<String> = commands.chain([format!("Read(/{}/**)", launch.answers)]).collect();
    merge(&mut settings, KIND.hooks_json(&KIND.hook_command(launch.orca)));
    merge(
        &mut settings,
        json!({"permissions": {"allow": allow, "additionalDirectories": launch.grants}, "sandbox": {"filesystem": {"allowWrite": [launch.outbox], "allowRead": [launch.outbox, launch.answers, launch.binaries]}}}),
    );
    let file = launch.dir.join("settings.json");
    files::write(&file, settings.to_string())?;
    plan.flags("--settings", [file.display()]);

    if let Some(channel) = launch.channel {
        let plugin = launch.dir.join("plugin");
        let script = super::with_settings(include_str!("claude.js"), json!({"channel": channel, "ring": launch.ring}));
        files::write(&plugin.join(".claude-plugin/plugin.json"), json!({"name": "orca"}).to_string())?;
        files::write(&plugin.join("hooks/hooks.json"), json!({"hooks": {}, "modules": ["./ring.js"]}).to_string())?;
        files::write(&plugin.join("hooks/ring.js"), script)?;
        plan.flags("--plugin-dir", [plugin.display()]);
    }
    plan.flags("--name", [launch.name]);
    plan.flags("--model", launch.model);
    plan.flags("--resume", launch.resume);
    plan.flags("--", launch.prompt);
    Ok(plan)
}

/// Takes the person's own `--settings` out of `args`. Of two, Claude Code would drop the first.
fn take_settings(args: &mut Vec<String>, checkout: &Path) -> Result<Value> {
    let Some(at) = args.iter().rposition(|arg| arg == "--settings" || arg.starts_with("--settings=")) else {
        return Ok(json!({}));
    };
    let flag = args.remove(at);
    let value = flag
        .strip_prefix("--settings=")
        .map(String::from)
        .or_else(|| (at < args.len()).then(|| args.remove(at)))
        .unwrap_or_default();
    let text = if value.trim_start().starts_with('{') { value } else { std::fs::read_to_string(checkout.join(value))? };
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

/// Adds to lists and objects, and replaces nothing.
fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter().for_each(|(key, more)| merge(into.entry(key).or_insert(Value::Null), more))
        }
        (Value::Array(into), Value::Array(more)) => into.extend(more),
        (into @ Value::Null, more) => *into = more,
        _ => {}
    }
}

/// Whether the conversation went on from the entry that holds `tag`. The tag alone proves nothing:
/// a turn that was taken back stays in the transcript as a dead branch.
fn answered(transcript: &str, tag: &str) -> bool {
    #[derive(Deserialize)]
    struct Entry {
        uuid: String,
        #[serde(rename = "parentUuid")]
        parent: Option<String>,
        r#type: String,
    }
    let mut descends = HashMap::new();
    transcript.lines().skip_while(|line| !line.contains(tag)).any(|line| {
        let Ok(entry) = serde_json::from_str::<Entry>(line) else { return false };
        let from_tag = entry.parent.is_some_and(|parent| descends.get(&parent) == Some(&true));
        descends.insert(entry.uuid, from_tag || line.contains(tag));
        from_tag && matches!(entry.r#type.as_str(), "user" | "assistant")
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_dead_branch_is_no_receipt() {
        let offered = r#"{"uuid":"a","parentUuid":"p","type":"attachment","text":"TAG"}
            {"uuid":"b","parentUuid":"a","type":"attachment"}
            {"uuid":"c","parentUuid":"p","type":"user"}"#;
        assert!(!super::answered(offered, "TAG"));
        let answer = r#"{"uuid":"d","parentUuid":"b","type":"assistant"}"#;
        assert!(super::answered(&format!("{offered}\n{answer}"), "TAG"));
    }
}
