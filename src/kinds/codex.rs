//! Codex. Hooks, and trust in exactly those hooks, are given as `-c` overrides.

use super::hook::{Event, Moment};
use super::unattended::Confinement;
use super::usage::{self, Usage};
use super::{Env, Fate, Kind, Launch, Log, Plan};
use crate::sys::{files, folders, text};
use anyhow::{Result, ensure};
use serde_json::json;
use std::path::PathBuf;
use toml::{Table, Value};

pub static KIND: Kind = Kind {
    name: "codex",
    package: "@openai/codex",
    tested: "0.177.4",
    rules: include_str!("codex.toml"),
    marker: "CODEX_THREAD_ID",
    session_vars: &["CODEX_SESSION_ID", "CODEX_SANDBOX_NETWORK_DISABLED"],
    skill_dirs: &[".agents/skills", ".codex/skills"],
    project_settings: &[".codex"],
    events: &[
        ("SessionStart", Moment::Start),
        ("UserPromptSubmit", Moment::Prompt),
        ("PreModelRequest", Moment::Request),
        ("PreToolUse", Moment::BeforeTool),
        ("PostToolUse", Moment::AfterTool),
        ("Stop", Moment::Stop),
        ("Interrupt", Moment::Interrupt),
    ],
    installs: None,
    launch,
    resumes_anywhere: true,
    hook_allows: false,
    notices_at: Moment::BeforeTool,
    forgot: None,
    log: Log::Firm,
    fate: |_, _| Fate::Unread,
    usage: Usage {
        marks: &["\"token_usage_record\""],
        read: |entry| {
            let record = &entry["payload"];
            usage::request(entry, &record["response_id"], &record["usage"], &["input_tokens"], &["output_tokens"])
        },
        ..Usage::NONE
    },
    confinement: Confinement {
        refused_tools: &["request_user_input", "request_permissions", "codex_tui"],
        rewrite: keep_from_allow_rules,
        asks: |own_env, args| {
            let by_policy = Settings::read(own_env, args)
                .get("approval_policy")
                .is_some_and(|(_, policy)| policy.as_str() == Some("never"));
            let by_option = values(args, "-a", "--ask-for-approval").any(|policy| policy == "never")
                || args.iter().any(|arg| UNCONFINED.contains(&&**arg));
            (!by_policy && !by_option).then_some("before a command that is to leave its sandbox")
        },
        ..Confinement::NOTHING_TO_CONFINE
    },
};

const UNCONFINED: [&str; 2] = ["--yolo", "--dangerously-bypass-approvals-and-sandbox"];

fn home(own_env: &Env) -> PathBuf {
    super::var(own_env, "CODEX_HOME").map_or_else(|| files::home().join(".codex"), Into::into)
}

/// A line runs outside the sandbox if a rule allows each command in it. So one more is added, which none does.
/// Rules that forbid still hold.
fn keep_from_allow_rules(event: &Event) -> Option<String> {
    let line = event.command().filter(|line| event.is_shell() && !line.starts_with("apply_patch"))?;
    let places =
        event.cwd.ancestors().map(|folder| folder.join(".codex")).chain([home(&Env::new()), "/etc/codex".into()]);
    places.flat_map(|place| folders::children(&place.join("rules"))).next().map(|_| format!(": sandboxed; {line}"))
}

/// Its own sandbox, and no asking to leave it. A permission profile of the person's stays, with what it denies.
fn confine(own: &Settings, plan: &mut Plan) -> Result<()> {
    plan.remove_options(
        &[&UNCONFINED[..], &["--full-auto", "--approve-for-me"]].concat(),
        &["-s", "--sandbox", "-a", "--ask-for-approval"],
    );
    plan.flags("--ask-for-approval", ["never"]);
    match own.get("default_permissions").and_then(|(_, name)| name.as_str()).filter(|name| !name.starts_with(':')) {
        None => plan.flags("--sandbox", ["workspace-write"]),
        Some(profile) => {
            let root =
                own.get(&format!("permissions.{profile}.filesystem.:root")).and_then(|(_, access)| access.as_str());
            ensure!(root != Some("write"), "its permission profile, {profile}, may write everywhere");
        }
    }
    Ok(())
}

fn launch(launch: &Launch) -> Result<Plan> {
    let (mut plan, own) = (Plan::default(), Settings::read(launch.own_env, launch.args));
    ensure!(
        !values(launch.args, "-c", "--config").any(|setting| setting.starts_with("hooks")),
        "orca's hooks would replace those given to Codex with -c; move yours to its hooks.json"
    );
    plan.flags("resume", launch.resume);
    plan.args.extend(Plan::new(launch, &["resume", "fork", "--last"]).args);
    launch.unattended.iter().try_for_each(|_| confine(&own, &mut plan))?;
    // Under the shared daemon, every session's tool calls get the first session's environment.
    if !launch.args.iter().any(|arg| arg == "--no-daemon") {
        plan.args.push("--no-daemon".into());
    }
    // It would ask which folder to use, if the conversation began in another.
    plan.flags("-c", launch.resume.map(|_| "tui.resume_cwd=\"current\""));
    plan.args.extend(own.grant(launch));
    plan.flags("--model", launch.model);
    // A login shell may reset PATH, and orca would not be found. The environment is the person's anyway.
    plan.flags("-c", ["allow_login_shell=false"]);
    // At 90% of a usage limit it would offer another model in a dialog, and wait there all night.
    plan.flags("-c", ["notice.hide_rate_limit_model_nudge=true"]);
    plan.flags("-c", own.environment(launch));
    let command = KIND.hook_command(launch.orca);
    let handler = format!("[{{hooks=[{{type=\"command\",command={}}}]}}]", Value::from(command.as_str()));
    plan.flags("-c", KIND.events.iter().map(|(event, _)| format!("hooks.{event}={handler}")));
    let trusted: Vec<String> = KIND.events.iter().map(|&(event, moment)| trust(event, moment, &command)).collect();
    plan.flags("-c", [format!("hooks.state={{{}}}", trusted.join(","))]);
    plan.flags("--", launch.prompt);
    Ok(plan)
}

/// What an option is given, in each of its spellings.
fn values<'a>(args: &'a [String], short: &'a str, long: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
    args.iter().enumerate().filter_map(move |(at, arg)| match arg.strip_prefix(long).or(arg.strip_prefix(short))? {
        "" => args.get(at + 1).map(String::as_str),
        joined => Some(joined.trim_start_matches('=')),
    })
}

/// The person's own settings, which an override replaces and so has to carry along. Each layer has
/// the folder that its paths start from, and the strongest comes first. A project's layer is left
/// out: only Codex knows whether that is trusted.
struct Settings(Vec<(PathBuf, Table)>);

impl Settings {
    fn read(own_env: &Env, args: &[String]) -> Self {
        let home = home(own_env);
        let profile = values(args, "-p", "--profile").next_back().map(|name| home.join(format!("{name}.config.toml")));
        let saved = profile.into_iter().chain([home.join("config.toml"), "/etc/codex/config.toml".into()]);
        let saved = saved.filter_map(|file| Some((file.parent()?.into(), std::fs::read_to_string(&file).ok()?)));
        let given = values(args, "-c", "--config").rev().map(|setting| {
            // A value that is not TOML is a string.
            let as_string = setting.split_once('=').filter(|_| setting.parse::<Table>().is_err());
            (PathBuf::new(), as_string.map_or(setting.into(), |(key, text)| format!("{key}={}", Value::from(text))))
        });
        Self(given.chain(saved).filter_map(|(folder, text)| Some((folder, text.parse().ok()?))).collect())
    }

    fn get(&self, key: &str) -> Option<(&PathBuf, &Value)> {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        self.0.iter().find_map(|(folder, table)| {
            Some((folder, rest.split_terminator('.').try_fold(table.get(first)?, Value::get)?))
        })
    }

    /// Makes the outbox and the grants writable, and nothing else. `--add-dir` is fatal in a folder that is not yet
    /// trusted and under a read-only sandbox, so the folders join the person's own writable roots instead,
    /// unless such an override would hide a project's or be ignored.
    fn grant(&self, launch: &Launch) -> Vec<String> {
        const ROOTS: &str = "sandbox_workspace_write.writable_roots";
        let folders = [launch.outbox.to_owned()].into_iter().chain(launch.granted());
        let project: String =
            launch.projects().filter_map(|folder| files::read_small(&folder.join(".codex/config.toml"))).collect();
        if project.contains("writable_roots")
            || project.contains("default_permissions")
            || self.get("default_permissions").is_some()
        {
            return folders.flat_map(|folder| ["--add-dir".into(), folder]).chain(self.let_read(launch)).collect();
        }
        let own = self.get(ROOTS).into_iter().flat_map(|(folder, roots)| {
            let roots = roots.as_array().into_iter().flatten().filter_map(Value::as_str);
            roots.map(|root| if root.starts_with('~') { root.into() } else { folder.join(root).display().to_string() })
        });
        vec!["-c".into(), format!("{ROOTS}={}", Value::from(own.chain(folders).collect::<Vec<String>>()))]
    }

    /// A permission profile of the person's own may deny reading everything that it does not name.
    fn let_read(&self, launch: &Launch) -> Vec<String> {
        let profile = self.get("default_permissions").and_then(|(_, name)| name.as_str());
        let Some(profile) = profile.filter(|name| crate::model::is_name(name)) else { return vec![] };
        let key = format!("permissions.{profile}.filesystem");
        // Overrides are merged with the files, but of two overrides only the last counts.
        let given = self.get(&key).filter(|(folder, _)| folder.as_os_str().is_empty());
        let mut paths = given.and_then(|(_, paths)| paths.as_table()).cloned().unwrap_or_default();
        paths.extend([launch.answers, launch.binaries].map(|folder| (folder.into(), "read".into())));
        vec!["-c".into(), format!("{key}={}", Value::from(paths))]
    }

    /// Gets orca's variables to tool calls, whatever the person's policy keeps from them.
    fn environment(&self, launch: &Launch) -> Vec<String> {
        const POLICY: &str = "shell_environment_policy";
        let mut env = launch.env.clone();
        if let Some(path) = self.get(&format!("{POLICY}.set.PATH")).and_then(|(_, path)| path.as_str()) {
            env.insert("PATH".into(), format!("{path}:{}", launch.orca.rsplit_once('/').unwrap_or_default().0));
        }
        let only = self.get(&format!("{POLICY}.include_only")).and_then(|(_, names)| names.as_array());
        let only = only.filter(|names| !names.is_empty()).map(|names| {
            let names: Vec<Value> = names.iter().cloned().chain(env.keys().map(|name| name.as_str().into())).collect();
            format!("{POLICY}.include_only={}", Value::from(names))
        });
        env.iter()
            .map(|(name, value)| format!("{POLICY}.set.{name}={}", Value::from(value.as_str())))
            .chain(only)
            .collect()
    }
}

/// Codex trusts a hook by the hash of its definition, as compact JSON with sorted keys.
fn trust(event: &str, moment: Moment, command: &str) -> String {
    let words: String =
        event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect();
    let event = words.trim_start_matches('_');
    let timeout = if moment == Moment::Interrupt { 1 } else { 600 };
    let definition = json!({"event_name": event, "hooks": [{"async": false, "command": command, "timeout": timeout, "type": "command"}]});
    let hash = text::sha256(definition.to_string());
    format!("\"/<session-flags>/config.toml:{event}:0:0\"={{trusted_hash=\"sha256:{hash}\"}}")
}
