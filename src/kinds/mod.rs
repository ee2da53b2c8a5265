//! The agent programs that orca knows: how each starts, what its hooks say, and how its screen reads.
//! Nothing outside this folder names one.

mod claude;
mod codex;
mod gemini;
pub mod hook;
mod opencode;
pub mod reset;
pub mod rules;
pub mod screen;
pub mod scripted;
pub mod unattended;
pub mod usage;

use crate::core::session::{Fate, Log};
use crate::sys::text;
use anyhow::Result;
use hook::Moment;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub static ALL: [&Kind; 5] = [&claude::KIND, &codex::KIND, &gemini::KIND, &opencode::KIND, &scripted::KIND];

/// The order of preference among installed kinds.
pub static LEADS: [&Kind; 4] = [&claude::KIND, &codex::KIND, &gemini::KIND, &opencode::KIND];
pub static WORKERS: [&Kind; 4] = [&codex::KIND, &claude::KIND, &gemini::KIND, &opencode::KIND];

pub type Env = BTreeMap<String, String>;
type Installs = fn(own_env: &Env) -> Vec<(PathBuf, String)>;

/// The agent that `orca demo` runs.
pub static DEMO: &Kind = &scripted::KIND;

pub struct Kind {
    /// Also the program's name.
    pub name: &'static str,
    pub package: &'static str,
    pub tested: &'static str,
    pub rules: &'static str,
    /// A variable that the program sets for its tool calls.
    pub marker: &'static str,
    /// Others that it sets there, which an agent started from such a call must not inherit.
    pub session_vars: &'static [&'static str],
    /// Where it looks for skills, under HOME and under the checkout.
    pub skill_dirs: &'static [&'static str],
    /// What it reads in a checkout that can make it run a command, or loosen its rules.
    pub project_settings: &'static [&'static str],
    pub events: &'static [(&'static str, Moment)],
    /// Files that it needs before it runs orca's hooks, unless a launch can add them.
    pub installs: Option<Installs>,
    pub launch: fn(&Launch) -> Result<Plan>,
    /// Whether it can resume a conversation in another folder than that began in.
    pub resumes_anywhere: bool,
    /// Whether a hook may let a tool call through that no allow rule can describe.
    pub hook_allows: bool,
    /// The tool hook whose text reaches the model.
    pub notices_at: Moment,
    /// For a kind that has no hook after being cleared or compacted: whether this stretch of its
    /// transcript may have dropped the primer, which then comes with the next prompt.
    pub forgot: Option<fn(transcript: &str) -> bool>,
    pub log: Log,
    /// What became of mail that a hook gave it in a turn that then ended with no word from the model.
    pub fate: fn(transcript: &str, tag: &str) -> Fate,
    pub usage: usage::Usage,
    pub confinement: unattended::Confinement,
}

/// How much text a hook can give every kind whole.
pub const CONTEXT_BUDGET: usize = 9_600;
/// A longer body goes by file.
pub const MAX_INLINE: usize = 7_500;

/// Whether a body reaches every kind's model unchanged. Claude Code rewrites this one closing tag, and none passes a NUL on.
pub fn survives_hooks(body: &str) -> bool {
    body.len() <= MAX_INLINE && !body.contains("</system-reminder>") && !body.contains('\0')
}

pub struct Launch<'a> {
    pub name: &'a str,
    /// The absolute path of the orca binary.
    pub orca: &'a str,
    /// Where the person started the team, and the way from there to the folder that they were in.
    pub checkout: &'a Path,
    pub subfolder: &'a Path,
    /// Where the agent starts.
    pub folder: &'a Path,
    /// Other folders that it works in as it does in that one: the rest of its checkout, and the worktrees.
    pub grants: &'a [PathBuf],
    /// A private folder for generated files.
    pub dir: &'a Path,
    /// The one folder of the team's that its sandbox may write.
    pub outbox: &'a str,
    /// Those that it must be able to read.
    pub answers: &'a str,
    pub binaries: &'a str,
    /// A FIFO. An agent that can start a turn by itself submits `ring` whenever this is written to.
    pub channel: Option<&'a str>,
    pub ring: &'a str,
    /// Commands that need no permission prompt. A final ` *` stands for any arguments.
    pub allowed: &'a [String],
    /// Those among them that change no file and start no work.
    pub harmless: &'a [String],
    /// Variables that must reach its tool calls.
    pub env: &'a Env,
    /// The person's own variables and arguments.
    pub own_env: &'a Env,
    pub args: &'a [String],
    pub model: Option<&'a str>,
    pub resume: Option<&'a str>,
    /// Never given together with `resume`.
    pub prompt: Option<&'a str>,
    /// It must never ask, and write only its checkout.
    pub unattended: Option<&'a unattended::Bounds>,
}

impl Launch<'_> {
    fn granted(&self) -> impl Iterator<Item = String> {
        self.grants.iter().map(|folder| folder.display().to_string())
    }

    /// The folders whose project settings an agent may read.
    fn projects(&self) -> impl Iterator<Item = &Path> {
        [self.checkout, self.folder]
            .into_iter()
            .chain(self.folder.ancestors().skip(1).take(self.subfolder.iter().count()))
    }
}

/// A variable as an agent with these of its own will see it.
pub fn var(own_env: &Env, name: &str) -> Option<String> {
    own_env.get(name).cloned().or_else(|| crate::sys::env(name))
}

#[derive(Default)]
pub struct Plan {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The conversation's id, where it is chosen in advance.
    pub session: Option<String>,
}

impl Plan {
    /// The person's own arguments. Those that pick a conversation, the `pickers`, hold for the first start only.
    fn new(launch: &Launch, pickers: &[&str]) -> Self {
        let (mut words, mut args) = (launch.args.iter().peekable(), Vec::new());
        while let Some(word) = words.next() {
            if launch.resume.is_some() && word.split('=').next().is_some_and(|name| pickers.contains(&name)) {
                words.next_if(|value| !value.starts_with('-'));
            } else {
                args.push(word.clone());
            }
        }
        Self { args, ..Self::default() }
    }

    /// Takes options of the person's out, and those in `with_value` with the word after them.
    fn remove_options(&mut self, switches: &[&str], with_value: &[&str]) {
        let mut words = std::mem::take(&mut self.args).into_iter();
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or_default();
            match (with_value.contains(&name), switches.contains(&name)) {
                (true, _) if name == word => drop(words.next()),
                (false, false) => self.args.push(word),
                _ => {}
            }
        }
    }

    fn flags<S: ToString>(&mut self, flag: &str, values: impl IntoIterator<Item = S>) {
        self.args.extend(values.into_iter().flat_map(|value| [flag.into(), value.to_string()]));
    }
}

impl Kind {
    pub fn has_hooks(&self, own_env: &Env) -> bool {
        let is_there = |(path, text): &(PathBuf, String)| {
            std::fs::read_to_string(path).is_ok_and(|found| found == *text || self.runs_orca_by_path(&found))
        };
        self.installs.is_none_or(|files| files(own_env).iter().all(is_there))
    }

    /// Whether this is a hook table as release 0.1 installed it, and its binary is still there.
    fn runs_orca_by_path(&self, table: &str) -> bool {
        let table: serde_json::Value = serde_json::from_str(table).unwrap_or_default();
        let words = table["hooks"][self.events[0].0][0]["hooks"][0]["command"]
            .as_str()
            .and_then(shlex::split)
            .unwrap_or_default();
        words
            .first()
            .is_some_and(|orca| Path::new(orca).is_file() && table == self.hooks_json(&self.hook_command(orca)))
    }

    /// Whether this hook is of a copy that an agent started in a tool call. Installed hooks run in that too.
    pub fn is_nested(&self) -> bool {
        self.installs.is_some() && crate::sys::env(self.marker).is_some()
    }

    /// The shell line that its hooks run.
    fn hook_command(&self, orca: &str) -> String {
        format!("{} hook {}", text::shell_word(orca), self.name)
    }

    /// The hook table in the JSON form that Claude Code and Gemini CLI share.
    fn hooks_json(&self, command: &str) -> serde_json::Value {
        let handler = serde_json::json!([{"hooks": [{"type": "command", "command": command}]}]);
        let events: BTreeMap<_, _> = self.events.iter().map(|(event, _)| (event, &handler)).collect();
        serde_json::json!({"hooks": events})
    }
}

/// Those of every kind.
pub fn project_settings() -> impl Iterator<Item = &'static str> {
    ALL.into_iter().flat_map(|kind| kind.project_settings).copied()
}

pub fn named(name: &str) -> Option<&'static Kind> {
    ALL.into_iter().find(|kind| kind.name == name)
}

/// The kind that a command line runs, directly or as a script under an interpreter.
pub fn of_command(argv: &[String]) -> Option<&'static Kind> {
    let stem = |word: &String| PathBuf::from(word).file_stem().map(|stem| stem.display().to_string());
    let program = stem(argv.first()?)?;
    let interpreted = ["node", "bun", "python"].iter().any(|name| program.starts_with(name));
    let script = argv[1..].iter().find(|word| interpreted && !word.starts_with('-'));
    named(&program).or_else(|| named(&stem(script?)?))
}

/// The kind whose tool call this process is, and the value of its marker.
pub fn calling() -> Option<(&'static Kind, String)> {
    ALL.into_iter().find_map(|kind| Some((kind, crate::sys::env(kind.marker)?)))
}

/// A script with `settings` in place of its `const settings = {};`.
fn with_settings(script: &str, settings: serde_json::Value) -> String {
    script.replacen("const settings = {};", &format!("const settings = {settings};"), 1)
}

/// A settings file, with any comments. It is null if it is missing or cannot be read.
fn read_json(file: &Path) -> serde_json::Value {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    serde_json::from_reader(json_comments::StripComments::new(text.trim_start_matches('\u{feff}').as_bytes()))
        .unwrap_or_default()
}
