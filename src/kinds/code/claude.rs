//! Claude Code's settings, which are merged with the person's, and its transcripts.

use super::{NONE, Parts};
use crate::kinds::unattended::Bounds;
use crate::kinds::{Kind, Launch, Plan, add_settings, read_settings};
use crate::model::{Spend, Tokens};
use crate::sys::files;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;

pub const PARTS: Parts = Parts {
    launch,
    has_kept: answered,
    total,
    subagents: |transcript| Some(transcript.with_extension("").join("subagents")),
    can_be_confined: |_, _, _| {
        let has_socat = cfg!(target_os = "macos") || which::which_global("socat").is_ok();
        anyhow::ensure!(has_socat, "its sandbox needs socat; install that");
        Ok(())
    },
    never_asks: |kind, own_env, args| {
        let mode = read_settings(&kind.home(own_env).join("settings.json"))["permissions"]["defaultMode"].to_string();
        ["bypassPermissions", "dontAsk", "--dangerously-skip"]
            .iter()
            .any(|word| mode.contains(word) || args.join(" ").contains(word))
    },
    ..NONE
};

const MANAGED_SETTINGS: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];

fn total(entry: &Value) -> Option<Spend> {
    let models = entry["modelUsage"].as_object().filter(|_| entry["type"] == "cost-state")?;
    let sum = |fields: &[&str]| {
        models
            .values()
            .flat_map(|model| fields.iter().filter_map(|field| model[field].as_i64()))
            .fold(0, i64::saturating_add)
    };
    let tokens = Tokens {
        input: sum(&["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]),
        output: sum(&["outputTokens"]),
    };
    Some(Spend { tokens, dollars: entry["totalCostUSD"].as_f64().filter(|_| entry["hasUnknownModelCost"] != true) })
}

fn confine(kind: &Kind, launch: &Launch, bounds: &Bounds, settings: &mut Value) -> Result<()> {
    let managed = MANAGED_SETTINGS.map(|file| read_settings(file.as_ref()));
    let is_overruled = |managed: &Value| {
        managed["sandbox"]["enabled"] == false || managed["sandbox"]["allowUnsandboxedCommands"] == true
    };
    anyhow::ensure!(!managed.iter().any(is_overruled), "managed settings let its commands leave its sandbox");
    let of_projects = launch
        .projects()
        .flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name)));
    let layers = of_projects
        .chain([kind.home(launch.own_env).join("settings.json")])
        .map(|file| read_settings(&file))
        .chain(managed)
        .chain([settings.clone()]);
    // These would run outside it.
    let excluded = layers
        .flat_map(|layer| serde_json::from_value::<Vec<String>>(layer["sandbox"]["excludedCommands"].clone()))
        .flatten();
    let deny: Vec<String> =
        excluded.flat_map(|command| [format!("Bash({command})"), format!("Bash({command} *)")]).collect();
    let (edits, git_folder) = (format!("Edit(/{}/**)", bounds.checkout.display()), Vec::from_iter(&bounds.git_folder));
    add_settings(
        settings,
        json!({"permissions": {"allow": ["Bash", edits], "deny": deny}, "sandbox": {"filesystem": {"denyWrite": git_folder}}}),
    );
    for (name, value) in [("enabled", true), ("failIfUnavailable", true), ("allowUnsandboxedCommands", false)] {
        settings["sandbox"][name] = value.into();
    }
    settings["disableAllHooks"] = false.into();
    Ok(())
}

fn launch(kind: &Kind, launch: &Launch, plan: &mut Plan) -> Result<()> {
    let mut settings =
        take_settings(&mut plan.args, launch.checkout).context("cannot read Claude Code's --settings")?;
    let commands = launch.allowed.iter().map(|command| format!("Bash({command})"));
    let allow: Vec<String> = commands.chain([format!("Read(/{}/**)", launch.answers)]).collect();
    add_settings(&mut settings, kind.hook_table(&kind.hook_line(launch.orca)));
    add_settings(
        &mut settings,
        json!({"permissions": {"allow": allow, "additionalDirectories": launch.grants}, "sandbox": {"filesystem": {"allowWrite": [launch.outbox], "allowRead": [launch.outbox, launch.answers, launch.binaries]}}}),
    );
    launch.unattended.iter().try_for_each(|bounds| confine(kind, launch, bounds, &mut settings))?;
    let file = launch.dir.join("settings.json");
    files::write(&file, settings.to_string())?;
    plan.flags("--settings", [file.display()]);

    if launch.channel.is_some() {
        let plugin = launch.dir.join("plugin");
        let script = kind.script("claude.js", launch)?;
        files::write(&plugin.join(".claude-plugin/plugin.json"), json!({"name": "orca"}).to_string())?;
        files::write(&plugin.join("hooks/hooks.json"), json!({"hooks": {}, "modules": ["./ring.js"]}).to_string())?;
        files::write(&plugin.join("hooks/ring.js"), script)?;
        plan.flags("--plugin-dir", [plugin.display()]);
    }
    Ok(())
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
