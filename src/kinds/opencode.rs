//! OpenCode. A plugin turns its events into orca's hooks, and rings it.

use super::hook::Moment;
use super::unattended::{Confinement, FencedShell};
use super::usage::Usage;
use super::{Fate, Kind, Launch, Log, Plan};
use crate::sys::files;
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

pub static KIND: Kind = Kind {
    name: "opencode",
    package: "opencode-ai",
    tested: "1.19.5",
    rules: include_str!("opencode.toml"),
    marker: "OPENCODE_PID",
    session_vars: &["OPENCODE"],
    skill_dirs: &[".agents/skills", ".claude/skills", ".config/opencode/skills", ".opencode/skills"],
    project_settings: &[".opencode", "opencode.json", "opencode.jsonc"],
    events: &[
        ("start", Moment::Start),
        ("prompt", Moment::Prompt),
        ("request", Moment::Request),
        ("used", Moment::Request),
        ("before-tool", Moment::BeforeTool),
        ("after-tool", Moment::AfterTool),
        ("stop", Moment::Stop),
        ("failure", Moment::Failure),
    ],
    installs: None,
    launch,
    resumes_anywhere: false,
    hook_allows: false,
    notices_at: Moment::BeforeTool,
    forgot: None,
    log: Log::None,
    fate: |_, _| Fate::Unread,
    usage: Usage::NONE,
    confinement: Confinement {
        needs_fence: true,
        asks: |_, _| Some("before it touches a folder outside its checkout, and where your rules say `ask`"),
        ..Confinement::NOTHING_TO_CONFINE
    },
};

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

fn launch(launch: &Launch) -> Result<Plan> {
    let Launch { orca, channel, ring, allowed, harmless, answers, resume, .. } = launch;
    let folders: Vec<String> = [answers.to_string()].into_iter().chain(launch.granted()).collect();
    let shell = launch.unattended.map(|bounds| FencedShell::write(launch, bounds, "", "ORCA_IN_TOOL")).transpose()?;
    let fence = shell.map(|FencedShell { program, guard }| json!({"shell": program, "guard": guard}));
    let settings = json!({"fence": fence, "orca": orca, "channel": channel, "ring": ring, "allowed": allowed, "harmless": harmless, "folders": folders, "session": resume});
    let plugin = launch.dir.join("orca.js");
    files::write(&plugin, super::with_settings(include_str!("opencode.js"), settings))?;

    // Kept in its order: among permission rules, the last match wins.
    let own = super::var(launch.own_env, CONFIG).unwrap_or_else(|| "{}".into());
    let mut config: Map<String, Value> = serde_json::from_reader(json_comments::StripComments::new(own.as_bytes()))
        .with_context(|| format!("{CONFIG} is not a JSON object; correct or unset it"))?;
    let plugins = config.entry("plugin").or_insert(json!([])).as_array_mut();
    plugins.with_context(|| format!("`plugin` in {CONFIG} is not a list"))?.push(plugin.display().to_string().into());

    // This holds even if the plugin does not load.
    if launch.unattended.is_some() {
        config.insert("shell".into(), launch.dir.join("shell/bash").display().to_string().into());
    }

    let mut plan = Plan::new(launch, &["-c", "--continue", "-s", "--session"]);
    plan.env.push((CONFIG.into(), Value::from(config).to_string()));
    plan.flags("--model", launch.model);
    plan.flags("--session", launch.resume);
    plan.args.extend(launch.prompt.map(|prompt| format!("--prompt={prompt}")));
    Ok(plan)
}
