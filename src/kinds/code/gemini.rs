//! Gemini CLI's policies, its trusted folders, its extension and its transcripts.

use super::{NONE, Parts};
use crate::kinds::{Env, Launch, Plan, project_settings, read_settings, var};
use crate::sys::{files, folders};
use anyhow::{Result, ensure};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const TRUST_LIST: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";
/// It runs in every session. In a team, PATH leads to that team's own copy of orca.
const HOOK: &str = "! printenv ORCA_AGENT >/dev/null || exec orca hook gemini";
const TRUSTED: &str = "TRUST_FOLDER";
const DISTRUSTED: &str = "DO_NOT_TRUST";

pub const PARTS: Parts = Parts {
    launch: |kind, launch, plan| {
        let home = kind.home(launch.own_env);
        plan.flags("--policy", policies(&home, launch)?);
        carry_trust(&home, launch, plan)
    },
    installs: |kind, own_env| {
        let extension = kind.home(own_env).join("extensions/orca");
        vec![
            (extension.join("gemini-extension.json"), json!({"name": "orca", "version": "1.0.0"}).to_string()),
            (extension.join("hooks/hooks.json"), kind.hook_table(HOOK).to_string()),
        ]
    },
    hook_line: Some(HOOK),
    has_kept: survives,
    subagents: |transcript| {
        let head: serde_json::Value = serde_json::from_str(files::read_small(transcript)?.lines().next()?).ok()?;
        Some(transcript.with_file_name(head["sessionId"].as_str()?))
    },
    can_be_confined: |kind, own_env, checkout| {
        let is_trusted = Trust::read(&kind.home(own_env), own_env).standing(checkout) == Some(TRUSTED);
        ensure!(is_trusted, "it does not trust this folder, and so would ask; start `gemini` here once, and trust it");
        Ok(())
    },
    ..NONE
};

/// Its file tools keep to the checkout by themselves. These hold without hooks too.
fn unattended_rules() -> Vec<serde_json::Value> {
    let closed: Vec<String> =
        project_settings().iter().map(String::as_str).chain([".git"]).map(regex::escape).collect();
    let pattern = format!(r#""file_path":"(|[^"]*/)({})["/]"#, closed.join("|"));
    vec![
        // These would have asked. A rule of the person's that allows one comes first.
        json!({"toolName": "*", "mcpName": "*", "decision": "deny", "priority": 0}),
        json!({"toolName": ["ask_user", "enter_plan_mode", "save_memory"], "decision": "deny", "priority": 999}),
        json!({"toolName": ["write_file", "replace"], "argsPattern": pattern, "decision": "deny", "priority": 999}),
    ]
}

/// Whether the entry that holds `tag` outlives the rewinds after it. Esc and API errors cause those.
fn survives(transcript: &str, tag: &str) -> bool {
    let mut kept: Vec<(serde_json::Value, bool)> = Vec::new();
    for line in transcript.lines() {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
        if let Some(id) = entry.get("$rewindTo") {
            kept.truncate(kept.iter().position(|(kept, _)| kept == id).unwrap_or(0));
        } else if let Some(removed) = entry["$patch"]["removeIds"].as_array() {
            kept.retain(|(id, _)| !removed.contains(id));
        } else if let Some(id) = entry.get("id") {
            kept.push((id.clone(), entry["type"] == "user" && line.contains(tag)));
        }
    }
    kept.iter().any(|&(_, has_tag)| has_tag)
}

/// What the person has decided about folders.
struct Trust {
    rules: BTreeMap<String, String>,
    never_asks: bool,
}

impl Trust {
    fn read(dir: &Path, own_env: &Env) -> Self {
        let file = var(own_env, TRUST_LIST).map_or_else(|| dir.join("trustedFolders.json"), PathBuf::from);
        let never_asks = var(own_env, "GEMINI_CLI_TRUST_WORKSPACE").is_some_and(|value| value == "true")
            || read_settings(&dir.join("settings.json"))["security"]["folderTrust"]["enabled"] == false;
        Self { rules: serde_json::from_value(read_settings(&file)).unwrap_or_default(), never_asks }
    }

    /// The longest rule that covers a folder counts.
    fn standing(&self, folder: &Path) -> Option<&'static str> {
        let covers = |(path, level): &(&String, &String)| {
            let ruled = if *level == "TRUST_PARENT" { Path::new(path).parent() } else { Some(Path::new(path)) };
            ruled.is_some_and(|ruled| folders::within(ruled, folder).is_some())
        };
        let level = self.rules.iter().filter(covers).max_by_key(|(path, _)| path.len()).map(|(_, level)| level);
        level.map(|level| if level == DISTRUSTED { DISTRUSTED } else { TRUSTED }).or(self.never_asks.then_some(TRUSTED))
    }
}

/// Gemini CLI asks about each folder that is outside a trusted one. So it gets a copy of the person's list, in which
/// the worktrees have the same standing as the checkout. Where they have not decided, it asks them as usual.
fn carry_trust(home: &Path, launch: &Launch, plan: &mut Plan) -> Result<()> {
    let own = Trust::read(home, launch.own_env);
    let Some(of_start) = own.standing(&launch.checkout.join(launch.subfolder)) else { return Ok(()) };

    let mut rules = own.rules.clone();
    if let Some(level) = own.standing(launch.checkout).filter(|&level| level == TRUSTED || level == of_start) {
        rules.extend(launch.granted().map(|granted| (granted, level.into())));
        // The option takes a list, and has no way to quote its commas.
        plan.flags("--include-directories", launch.granted().filter(|granted| !granted.contains(',')));
    }
    rules.insert(launch.folder.display().to_string(), of_start.into());
    let copy = launch.dir.join("trustedFolders.json");
    files::write(&copy, serde_json::to_vec(&rules)?)?;
    plan.env.push((TRUST_LIST.into(), copy.display().to_string()));
    Ok(())
}

/// Orca's rules and the person's own, which any --policy switches off unless they are named too.
fn policies(dir: &Path, launch: &Launch) -> Result<Vec<String>> {
    let named = |settings: &Path| -> Option<Vec<String>> {
        serde_json::from_value(read_settings(settings)["policyPaths"].clone())
            .ok()
            .filter(|paths: &Vec<_>| !paths.is_empty())
    };
    // Only Gemini knows which of these it trusts, so beside them orca adds nothing, and its commands prompt.
    let system = ["/etc/gemini-cli", "/Library/Application Support/GeminiCli"].map(Path::new);
    let system = system.iter().flat_map(|dir| [dir.join("settings.json"), dir.join("system-defaults.json")]);
    // A variable moves the system's settings, and its defaults are then beside them.
    let [settings, defaults] = ["SETTINGS", "DEFAULTS"]
        .map(|part| var(launch.own_env, &format!("GEMINI_CLI_SYSTEM_{part}_PATH")).map(PathBuf::from));
    let beside = settings.as_ref().map(|settings| settings.with_file_name("system-defaults.json"));
    if system
        .chain([settings, defaults, beside].into_iter().flatten())
        .chain(launch.projects().map(|folder| folder.join(".gemini/settings.json")))
        .any(|settings| named(&settings).is_some())
    {
        ensure!(
            launch.unattended.is_none(),
            "the project's or the system's settings have policyPaths, beside which orca can add no rules"
        );
        return Ok(vec![]);
    }
    // The lowest priority, so that each of the person's own rules comes first. In YOLO mode a rule would add prompts.
    let rule = |commands: &[String], modes: &[&str]| {
        let prefixes: Vec<&str> = commands.iter().map(|command| command.trim_end_matches(" *")).collect();
        json!({"toolName": "run_shell_command", "commandPrefix": prefixes, "decision": "allow", "priority": 0, "modes": modes})
    };
    let ours = launch.dir.join("policy.toml");
    let rules = match launch.unattended {
        Some(_) => unattended_rules(),
        None => vec![rule(launch.allowed, &["default", "autoEdit"]), rule(launch.harmless, &["plan"])],
    };
    files::write(&ours, toml::to_string(&json!({"rule": rules}))?)?;
    let own = named(&dir.join("settings.json")).unwrap_or_else(|| vec![dir.join("policies").display().to_string()]);
    let given = launch.args.iter().any(|arg| arg.starts_with("--policy"));
    Ok([ours.display().to_string()].into_iter().chain(own.into_iter().filter(|_| !given)).collect())
}
