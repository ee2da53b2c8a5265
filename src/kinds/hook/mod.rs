//! A manifest's `[hooks]`: how they are set up, and how their payloads and answers look. The defaults are Claude Code's form.

mod answer;
mod event;
mod permission;

pub use answer::Verdict;
pub use event::{Event, Used};
pub use permission::Answering;

use super::pointer::Pointer;
use super::template::{Template, Values};
use super::{CONTEXT_BUDGET, Env, Kind, Launch, add_settings, read_settings};
use crate::core::session::{Fate, Log};
use crate::sys::{files, text};
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    /// A conversation begins, or comes back after being cleared, compacted or resumed.
    #[default]
    Start,
    Prompt,
    BeforeTool,
    /// A tool call is about to be put to the person.
    Permission,
    AfterTool,
    /// The conversation so far goes to the model.
    Request,
    Stop,
    /// The turn ended on an API error.
    Failure,
    /// The person cut the turn short, which drops the prompt if it had not reached the model.
    Interrupt,
}

/// What a payload can say, by the names that it has in Claude Code's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Field {
    HookEventName,
    SessionId,
    TranscriptPath,
    Cwd,
    TurnId,
    AgentId,
    Prompt,
    LastAssistantMessage,
    Source,
    PermissionMode,
    ToolName,
    ToolInput,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub events: BTreeMap<String, Moment>,
    /// Where in the agent's folder the `table` is written. It has an `entry` for each event.
    file: Option<PathBuf>,
    table: Template,
    entry: Template,
    /// The first of these that exists is what that file takes the place of, and is merged into it.
    joins: Vec<Template>,
    /// Whether a payload names its event. If not, each hook's command does.
    names_event: bool,
    /// Where its payloads differ from the default.
    fields: BTreeMap<Field, Pointer>,
    answer: answer::Form,
    permission: permission::Permission,
    /// How many bytes of an answer reach the model.
    pub(super) limit: usize,
    /// A copy that the agent starts in a tool call runs them too.
    are_inherited: bool,
    /// A hook that names no transcript is not of the conversation.
    needs_transcript: bool,
    /// The transcript of the conversation `{value}`, where payloads do not name it.
    transcript: Option<Template>,
    pub transcript_is: Log,
    /// What becomes of mail in a turn that ends with no word from the model.
    unanswered_mail: Fate,
    /// For a kind with no hook after being cleared or compacted: what its transcript shows then. The primer comes with the next prompt.
    pub forgets_at: Option<Vec<String>>,
    /// The tool hook whose text reaches the model.
    pub notices_at: Moment,
    shell_tool: String,
    /// A tool that has one of these in its name changes files.
    edit_tools: Vec<String>,
    /// It runs a subagent whose hooks look like the agent's own.
    delegating_tool: Option<String>,
    /// A hook may let bridge commands through that no allow rule can describe.
    pub allows_chains: bool,
    /// A hook must bring back the prompt for what its allow rules let through beside the listed commands.
    pub guards_allow_rules: bool,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            events: BTreeMap::new(),
            file: None,
            table: Template::of(r#"{"hooks": {events}}"#),
            entry: Template::of(r#"[{"hooks": [{"type": "command", "command": {command}}]}]"#),
            joins: vec![],
            names_event: true,
            fields: BTreeMap::new(),
            answer: answer::Form::default(),
            permission: permission::Permission::default(),
            limit: CONTEXT_BUDGET,
            are_inherited: false,
            needs_transcript: false,
            transcript: None,
            transcript_is: Log::None,
            unanswered_mail: Fate::Lost,
            forgets_at: None,
            notices_at: Moment::BeforeTool,
            shell_tool: "Bash".into(),
            edit_tools: ["edit", "write", "replace"].map(String::from).into(),
            delegating_tool: None,
            allows_chains: false,
            guards_allow_rules: false,
        }
    }
}

impl Hooks {
    fn fill(form: &Template, name: &'static str, value: Value) -> Option<Value> {
        serde_json::from_str(&form.fill(&Values::new(&Env::new()).with(name, value))?).ok()
    }

    fn entry_at(&self, moment: Moment) -> &Template {
        self.permission.entry.as_ref().filter(|_| moment == Moment::Permission).unwrap_or(&self.entry)
    }

    pub(super) fn mistake(&self) -> Option<(String, String)> {
        let forms = [(&self.entry, "command"), (self.entry_at(Moment::Permission), "command"), (&self.table, "events")];
        let (wrong, name) = forms.into_iter().find(|(form, name)| Self::fill(form, name, "".into()).is_none())?;
        Some((wrong.text().into(), format!("`{}` is not JSON with {{{name}}} in it", wrong.text())))
    }
}

impl Kind {
    /// The answer that stops whatever a hook is about.
    pub fn refusal(&self, why: &str) -> String {
        self.hooks.as_ref().map(|hooks| hooks.answer.refuse(why)).unwrap_or_default()
    }

    pub fn has_hook_at(&self, moment: Moment) -> bool {
        self.hooks.iter().flat_map(|hooks| hooks.events.values()).any(|&own| own == moment)
    }

    /// What `orca skills install` writes for it.
    pub fn installs(&self, own_env: &Env) -> Vec<(PathBuf, String)> {
        (self.code.parts().installs)(self, own_env)
    }

    /// Mail comes by the hook for a prompt, so without that one it is typed.
    pub fn has_hooks(&self, own_env: &Env) -> bool {
        let is_there = |(path, text): &(PathBuf, String)| {
            std::fs::read_to_string(path).is_ok_and(|found| found == *text || self.runs_orca_by_path(&found))
        };
        self.has_hook_at(Moment::Prompt) && self.installs(own_env).iter().all(is_there)
    }

    /// Whether this is a hook table as release 0.1 installed it, and its binary is still there.
    fn runs_orca_by_path(&self, table: &str) -> bool {
        let table: Value = serde_json::from_str(table).unwrap_or_default();
        let line =
            table["hooks"].as_object().and_then(|events| events.values().next()?[0]["hooks"][0]["command"].as_str());
        let words = line.and_then(shlex::split).unwrap_or_default();
        words.first().is_some_and(|orca| Path::new(orca).is_file() && table == self.hook_table(&self.hook_line(orca)))
    }

    /// Whether this hook is of a copy that an agent started in a tool call.
    pub fn is_nested(&self) -> bool {
        self.hooks.as_ref().is_some_and(|hooks| hooks.are_inherited) && crate::sys::env(&self.marker).is_some()
    }

    /// What became of mail that a hook gave it in a turn that then ended with no word from the model.
    pub fn fate(&self, transcript: &str, tag: &str) -> Fate {
        let otherwise = self.hooks.as_ref().map_or(Fate::Lost, |hooks| hooks.unanswered_mail);
        if (self.code.parts().has_kept)(transcript, tag) { Fate::Kept } else { otherwise }
    }

    /// The shell line that its hooks run.
    pub(super) fn hook_line(&self, orca: &str) -> String {
        format!("{} hook {}", text::shell_word(orca), self.name)
    }

    pub(super) fn hook_table(&self, line: &str) -> Value {
        let Some(hooks) = &self.hooks else { return Value::Null };
        let fill = |form, name, value| Hooks::fill(form, name, value).unwrap_or_default();
        let line_for =
            |event: &str| if hooks.names_event { line.into() } else { format!("{line} {}", text::shell_word(event)) };
        let events: Map<_, _> = hooks
            .events
            .iter()
            .map(|(event, &moment)| (event.clone(), fill(hooks.entry_at(moment), "command", line_for(event).into())))
            .collect();
        fill(&hooks.table, "events", events.into())
    }

    pub(super) fn write_hooks(&self, launch: &Launch, values: &Values) -> Result<()> {
        let Some((hooks, file)) =
            self.hooks.as_ref().and_then(|hooks| Some((hooks, launch.dir.join(hooks.file.as_ref()?))))
        else {
            return Ok(());
        };
        let displaced = hooks.joins.iter().filter_map(|path| path.path(values)).find(|path| path.exists());
        let mut settings = displaced.map(|path| read_settings(&path)).unwrap_or_default();
        add_settings(&mut settings, self.hook_table(&self.hook_line(launch.orca)));
        files::write(&file, settings.to_string())
    }
}
