//! Claude Code. Hooks and permissions come by `--settings`, and a plugin rings it.

use super::hook::Moment;
use super::unattended::{Bounds, Confinement};
use super::usage::{self, Record, Usage};
use super::{Env, Fate, Kind, Launch, Log, Plan, read_json};
use crate::model::{Spend, Tokens};
use crate::sys::files;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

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
    usage: Usage {
        marks: &["\"output_tokens\"", "\"cost-state\""],
        read: read_usage,
        subagents: |transcript| Some(transcript.with_extension("").join("subagents")),
        ..Usage::NONE
    },
    confinement: Confinement {
        check: |_, _| {
            let has_socat = cfg!(target_os = "macos") || which::which_global("socat").is_ok();
            anyhow::ensure!(has_socat, "its sandbox needs socat; install that");
            Ok(())
        },
        refused_tools: &["AskUserQuestion", "EnterPlanMode", "EnterWorktree"],
        asks: |own_env, args| {
            let never_asks = |words: &str| {
                ["bypassPermissions", "dontAsk", "--dangerously-skip"].iter().any(|mode| words.contains(mode))
            };
            let mode = read_json(&own_settings(own_env))["permissions"]["defaultMode"].to_string();
            (!never_asks(&args.join(" ")) && !never_asks(&mode))
                .then_some("before an edit or a command that its rules do not allow")
        },
        ..Confinement::NOTHING_TO_CONFINE
    },
};

const MANAGED_SETTINGS: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];

fn own_settings(own_env: &Env) -> PathBuf {
    super::var(own_env, "CLAUDE_CONFIG_DIR")
        .map_or_else(|| files::home().join(".claude"), PathBuf::from)
        .join("settings.json")
}

/// Compactions and titles are only in the totals, which it writes as a conversation ends.
fn read_usage(entry: &Value) -> Option<Record> {
    if entry["type"] == "cost-state" {
        let models = entry["modelUsage"].as_object()?;
        let of_all = |fields: &[&str]| models.values().map(|model| usage::sum(model, fields)).sum();
        let tokens = Tokens {
            input: of_all(&["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]),
            output: of_all(&["outputTokens"]),
        };
        let dollars = entry["totalCostUSD"].as_f64().filter(|_| entry["hasUnknownModelCost"] != true);
        return Some(Record::Total(Spend { tokens, dollars }));
    }
    let (message, input) =
        (&entry["message"], ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]);
    usage::request(entry, &message["id"], &message["usage"], &input, &["output_tokens"])
}

/// Its own sandbox, with no way out, and a mode in which whatever would prompt is refused.
fn confine(launch: &Launch, bounds: &Bounds, plan: &mut Plan, settings: &mut Value) -> Result<()> {
    let managed = MANAGED_SETTINGS.map(|file| read_json(file.as_ref()));
    let is_overruled = |managed: &Value| {
        managed["sandbox"]["enabled"] == false || managed["sandbox"]["allowUnsandboxedCommands"] == true
    };
    anyhow::ensure!(!managed.iter().any(is_overruled), "managed settings let its commands leave its sandbox");
    let of_projects = launch
        .projects()
        .flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name)));
    let layers = of_projects
        .chain([own_settings(launch.own_env)])
        .map(|file| read_json(&file))
        .chain(managed)
        .chain([settings.clone()]);
    // These would run outside it.
    let excluded = layers
        .flat_map(|layer| serde_json::from_value::<Vec<String>>(layer["sandbox"]["excludedCommands"].clone()))
        .flatten();
    let deny: Vec<String> =
        excluded.flat_map(|command| [format!("Bash({command})"), format!("Bash({command} *)")]).collect();
    let (edits, git_folder) = (format!("Edit(/{}/**)", bounds.checkout.display()), Vec::from_iter(&bounds.git_folder));
    merge(
        settings,
        json!({"permissions": {"allow": ["Bash", edits], "deny": deny}, "sandbox": {"filesystem": {"denyWrite": git_folder}}}),
    );
    for (name, value) in [("enabled", true), ("failIfUnavailable", true), ("allowUnsandboxedCommands", false)] {
        settings["sandbox"][name] = value.into();
    }
    settings["disableAllHooks"] = false.into();
    plan.remove_options(
        &["--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"],
        &["--permission-mode"],
    );
    plan.flags("--permission-mode", ["dontAsk"]);
    Ok(())
}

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
    launch.unattended.iter().try_for_each(|bounds| confine(launch, bounds, &mut plan, &mut settings))?;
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
