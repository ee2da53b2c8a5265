//! The agent programs that orca knows. Each is a manifest, which says how it starts, what its hooks say, and how its
//! screen reads; `docs/kinds.md` describes the form. Nothing outside this folder names one.

pub mod catalog;
mod code;
pub mod hook;
mod launch;
mod pointer;
pub mod reset;
pub mod restrictions;
pub mod rules;
pub mod screen;
pub mod scripted;
mod template;
pub mod unattended;
pub mod usage;

pub use catalog::{all, named};
pub use launch::{HAS_ALLOW_RULES, Launch, Plan, sign_in};

use catalog::Signs;
use code::Code;
use rules::Rules;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use template::{Template, Values};

pub type Env = BTreeMap<String, String>;

/// The agent that `orca demo` runs.
pub const DEMO: &str = "scripted";
/// It comes first as a worker, where it is installed.
const PREFERRED_WORKER: &str = "codex";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    /// That of its file, and of its program.
    #[serde(skip)]
    pub name: String,
    /// The command that installs it.
    pub install: String,
    pub tested: String,
    /// Other names that its process goes by.
    commands: Vec<String>,
    /// A variable that the program sets for its tool calls.
    pub marker: String,
    /// Others that it sets there, which an agent started from such a call must not inherit.
    session_vars: Vec<String>,
    /// What it reads in a checkout that can make it run a command, or loosen its rules.
    project_settings: Vec<String>,
    /// Its own folder: the first of these whose variables are set.
    home: Vec<Template>,
    /// Where it looks for skills. Orca's go in the first.
    skills: Vec<Template>,
    /// When it stops to ask, unless it is given one of these arguments.
    asks: Option<String>,
    never_asks_with: Vec<String>,
    #[serde(default = "yes")]
    is_listed: bool,
    code: Code,
    launch: launch::Options,
    pub hooks: Option<hook::Hooks>,
    pub usage: usage::Usage,
    pub unattended: Option<unattended::Confinement>,
    #[serde(rename = "restriction")]
    restrictions: Vec<restrictions::Restriction>,
    /// These are compiled only by those who look at a screen. The second are the person's, over a built-in kind.
    screen: Option<toml::Table>,
    #[serde(skip)]
    own_screen: Option<toml::Table>,
}

fn yes() -> bool {
    true
}

/// How much text a hook can give a kind whole, unless its manifest says less.
pub const CONTEXT_BUDGET: usize = 9_600;
/// What goes around a body.
const FRAMING: usize = 2_100;

/// For an agent of this kind, or of none.
pub fn context_budget(kind: &str) -> usize {
    named(kind)
        .and_then(|kind| kind.hooks.as_ref())
        .map_or(CONTEXT_BUDGET, |hooks| hooks.limit.clamp(2 * FRAMING, CONTEXT_BUDGET))
}

/// A longer body goes by file.
pub fn most_inline(kind: &str) -> usize {
    context_budget(kind) - FRAMING
}

/// Whether a body reaches the model unchanged. Claude Code rewrites this one closing tag, and no kind passes a NUL on.
pub fn survives_hooks(kind: &str, body: &str) -> bool {
    body.len() <= most_inline(kind) && !body.contains("</system-reminder>") && !body.contains('\0')
}

/// A variable as an agent with these of its own will see it.
pub fn var(own_env: &Env, name: &str) -> Option<String> {
    own_env.get(name).cloned().or_else(|| crate::sys::env(name))
}

impl Kind {
    fn signs(&self) -> Signs {
        let Self { name, commands, marker, session_vars, project_settings, .. } = self;
        Signs {
            name: name.clone(),
            commands: commands.clone(),
            marker: marker.clone(),
            session_vars: session_vars.clone(),
            project_settings: project_settings.clone(),
        }
    }

    fn home(&self, own_env: &Env) -> PathBuf {
        self.home.iter().find_map(|folder| folder.path(&Values::new(own_env))).unwrap_or_default()
    }

    fn values<'a>(&self, own_env: &'a Env) -> Values<'a> {
        Values::new(own_env).with("home", self.home(own_env).display())
    }

    /// A relative one is in the checkout.
    pub fn skill_folders(&self, own_env: &Env) -> Vec<PathBuf> {
        self.skills.iter().filter_map(|folder| folder.path(&self.values(own_env))).collect()
    }

    /// A text of its manifest that cannot be filled in, and what is wrong with it.
    fn mistake(&self) -> Option<(String, String)> {
        self.launch.mistake().or_else(|| self.hooks.as_ref()?.mistake())
    }

    /// `None` if orca can only watch it for stillness. Rules with a mistake know no screen, so nothing is typed.
    pub fn rules(&self) -> Option<Rules> {
        let compile =
            |table: &Option<toml::Table>| table.clone().map(|table| table.try_into::<Rules>().unwrap_or_default());
        [compile(&self.own_screen), compile(&self.screen)].into_iter().flatten().reduce(|own, base| own.over(base))
    }

    /// When it stops to ask with the person's own settings, if it ever does.
    pub fn asks(&self, own_env: &Env, args: &[String]) -> Option<&str> {
        let never_asks = args.iter().any(|arg| self.never_asks_with.contains(arg))
            || (self.code.parts().never_asks)(self, own_env, args);
        self.asks.as_deref().filter(|_| !never_asks)
    }
}

/// In the order in which they are preferred as a worker.
pub fn workers() -> Vec<&'static Kind> {
    let mut kinds = all();
    kinds.sort_by_key(|kind| kind.name != PREFERRED_WORKER);
    kinds
}

/// Those of every kind.
pub fn project_settings() -> Vec<String> {
    catalog::signs().flat_map(|signs| signs.project_settings).collect()
}

/// The variables that any kind sets for its tool calls.
pub fn session_vars() -> Vec<String> {
    catalog::signs().flat_map(|signs| [signs.session_vars, vec![signs.marker]].concat()).collect()
}

/// The kind that a command line runs, directly or as a script under an interpreter.
pub fn of_command(argv: &[String]) -> Option<&'static Kind> {
    let stem = |word: &String| PathBuf::from(word).file_stem().map(|stem| stem.display().to_string());
    let program = stem(argv.first()?)?;
    let interpreted = ["node", "bun", "python"].iter().any(|name| program.to_lowercase().starts_with(name));
    let script = argv[1..].iter().find(|word| interpreted && !word.starts_with('-'));
    named(&program)
        .or_else(|| named(&stem(script?)?))
        .or_else(|| named(&catalog::signs().find(|signs| signs.commands.contains(&program))?.name))
}

/// The kind whose tool call this process is, and the value of its marker.
pub fn calling() -> Option<(&'static Kind, String)> {
    catalog::signs()
        .filter(|signs| !signs.marker.is_empty())
        .find_map(|signs| crate::sys::env(&signs.marker).and_then(|value| Some((named(&signs.name)?, value))))
}

/// A settings file in JSON, with any comments, or in TOML. It is null if it is missing or cannot be read.
fn read_settings(file: &Path) -> Value {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let text = text.trim_start_matches('\u{feff}');
    match file.extension().is_some_and(|ending| ending == "toml") {
        true => toml::from_str(text).unwrap_or_default(),
        false => serde_json::from_reader(json_comments::StripComments::new(text.as_bytes())).unwrap_or_default(),
    }
}

/// Merges objects key by key. `settle` decides where both have something else.
fn merge(into: &mut Value, more: Value, settle: fn(old: &mut Value, new: Value)) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter().for_each(|(key, more)| merge(into.entry(key).or_insert(Value::Null), more, settle))
        }
        (into @ Value::Null, more) => *into = more,
        (into, more) => settle(into, more),
    }
}

/// Adds to lists and objects, and replaces nothing.
fn add_settings(into: &mut Value, more: Value) {
    merge(into, more, |old, new| {
        if let (Value::Array(old), Value::Array(new)) = (old, new) {
            old.extend(new)
        }
    })
}
