//! Codex's `-c` overrides, which must carry the person's own settings along, and the hashes by which it trusts hooks.

use super::{NONE, Parts};
use crate::kinds::hook::{Event, Moment};
use crate::kinds::{Env, Kind, Launch, Plan, read_settings};
use crate::sys::{files, folders, text};
use anyhow::{Result, ensure};
use serde_json::json;
use std::path::{Path, PathBuf};
use toml::{Table, Value};

pub const PARTS: Parts = Parts {
    launch,
    rewrite: keep_from_allow_rules,
    never_asks: |kind, own_env, args| {
        let own = Settings::read(&kind.home(own_env), args);
        own.get("approval_policy").is_some_and(|(_, policy)| policy.as_str() == Some("never"))
            || values(args, "-a", "--ask-for-approval").any(|policy| policy == "never")
            || args.iter().any(|arg| ["--yolo", "--dangerously-bypass-approvals-and-sandbox"].contains(&&**arg))
    },
    ..NONE
};

/// The models for which the tested release offers a successor. Its cache has those that it has heard of since.
const SUCCESSORS: [(&str, &str); 4] = [
    ("gpt-5.6-sol", "gpt-6-sol"),
    ("gpt-5.6-terra", "gpt-6-sol"),
    ("gpt-5.6-luna", "gpt-6-luna"),
    ("gpt-5.5", "gpt-6-sol"),
];

/// Nobody watches a worker start, and it would wait at the offer of a newer release or model.
fn without_offers(home: &Path) -> [String; 2] {
    let cache = read_settings(&home.join("models_cache.json"));
    let cached = cache["models"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|model| Some((model["slug"].as_str()?, model["upgrade"]["model"].as_str()?)));
    let seen: Table = SUCCESSORS.into_iter().chain(cached).map(|(old, new)| (old.into(), new.into())).collect();
    ["check_for_update_on_startup=false".into(), format!("notice.model_migrations={}", Value::from(seen))]
}

/// A line runs outside the sandbox if a rule allows each command in it. So one more is added, which none does.
/// Rules that forbid still hold.
fn keep_from_allow_rules(kind: &Kind, event: &Event) -> Option<String> {
    let line = event.command().filter(|line| event.is_shell() && !line.starts_with("apply_patch"))?;
    let places =
        event.cwd.ancestors().map(|folder| folder.join(".codex")).chain([kind.home(&Env::new()), "/etc/codex".into()]);
    places.flat_map(|place| folders::children(&place.join("rules"))).next().map(|_| format!(": sandboxed; {line}"))
}

/// A permission profile of the person's stays, with what it denies.
fn confine(own: &Settings, plan: &mut Plan) -> Result<()> {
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

fn launch(kind: &Kind, launch: &Launch, plan: &mut Plan) -> Result<()> {
    let home = kind.home(launch.own_env);
    let own = Settings::read(&home, launch.args);
    ensure!(
        !values(launch.args, "-c", "--config").any(|setting| setting.starts_with("hooks")),
        "orca's hooks would replace those given to Codex with -c; move yours to its hooks.json"
    );
    launch.unattended.iter().try_for_each(|_| confine(&own, plan))?;
    // Under the shared daemon, every session's tool calls get the first session's environment.
    if !launch.args.iter().any(|arg| arg == "--no-daemon") {
        plan.args.push("--no-daemon".into());
    }
    plan.args.extend(own.grant(launch));
    plan.flags("-c", own.environment(launch));
    plan.flags("-c", without_offers(&home).into_iter().filter(|_| launch.is_worker));
    // A hook that waits for the person would come before a reviewer that answers for them.
    let has_reviewer = launch.args.iter().any(|arg| arg == "--approve-for-me")
        || own.get("approvals_reviewer").is_some_and(|(_, who)| who.as_str() != Some("user"));
    let events = kind.hooks.iter().flat_map(|hooks| &hooks.events);
    let events = events.filter(|(_, moment)| **moment != Moment::Permission || !has_reviewer);
    let command = kind.hook_line(launch.orca);
    let handler = |moment| {
        format!(
            "[{{hooks=[{{type=\"command\",command={},timeout={}}}]}}]",
            Value::from(command.as_str()),
            timeout(moment)
        )
    };
    plan.flags("-c", events.clone().map(|(event, &moment)| format!("hooks.{event}={}", handler(moment))));
    let trusted: Vec<String> = events.map(|(event, &moment)| trust(event, moment, &command)).collect();
    plan.flags("-c", [format!("hooks.state={{{}}}", trusted.join(","))]);
    Ok(())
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
    fn read(home: &Path, args: &[String]) -> Self {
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
        // With one of these, whatever is not included is stripped.
        let filters = self.0.iter().filter_map(|(_, table)| table.get(POLICY)?.get("filters")?.as_table());
        let has_includes = filters.flat_map(Table::values).any(|action| action.as_str() == Some("include"));
        let only = self.get(&format!("{POLICY}.include_only")).and_then(|(_, names)| names.as_array());
        let only = only.filter(|names| !names.is_empty()).map(|names| {
            let names: Vec<Value> = names.iter().cloned().chain(env.keys().map(|name| name.as_str().into())).collect();
            format!("{POLICY}.include_only={}", Value::from(names))
        });
        env.iter()
            .map(|(name, value)| format!("{POLICY}.set.{name}={}", Value::from(value.as_str())))
            .chain(only)
            .chain(env.keys().filter(|_| has_includes).map(|name| format!("{POLICY}.filters.{name}=\"include\"")))
            .collect()
    }
}

/// Of a hook, in seconds.
fn timeout(moment: Moment) -> u32 {
    match moment {
        Moment::Interrupt => 1,
        Moment::Permission => 7 * 24 * 3600,
        _ => 600,
    }
}

/// Codex trusts a hook by the hash of its definition, as compact JSON with sorted keys.
fn trust(event: &str, moment: Moment, command: &str) -> String {
    let words: String =
        event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect();
    let event = words.trim_start_matches('_');
    let definition = json!({"event_name": event, "hooks": [{"async": false, "command": command, "timeout": timeout(moment), "type": "command"}]});
    let hash = text::sha256(definition.to_string());
    format!("\"/<session-flags>/config.toml:{event}:0:0\"={{trusted_hash=\"sha256:{hash}\"}}")
}
