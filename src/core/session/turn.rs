//! An agent's current turn, or its last one.

use crate::model::{Ending, Timestamp};
use crate::sys::text;
use serde::{Deserialize, Serialize};

/// How much of a turn's last words is kept, to quote to whoever waited for it.
const WORDS_KEPT: usize = 600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Phase {
    /// `looks_idle_since`: since when the screen has disagreed with the hooks.
    Open {
        looks_idle_since: Option<Timestamp>,
    },
    Closed,
}

/// What runs on after a turn's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Background {
    pub subagents: bool,
    /// A command, whose end will start another turn.
    pub commands: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Turn {
    phase: Phase,
    id: Option<String>,
    last_hook: Timestamp,
    /// The transcript's length at its start.
    offset: u64,
    tool_calls: u32,
    /// Calls under way to subagents whose hooks look like the agent's own.
    delegations: u32,
    background: Background,
    /// Waking mail was handed over in it, and nobody has heard what came of that.
    has_mail: bool,
    ending: Option<Ending>,
    words: String,
}

impl Default for Turn {
    fn default() -> Self {
        Self {
            phase: Phase::Closed,
            id: None,
            last_hook: Timestamp::NEVER,
            offset: 0,
            tool_calls: 0,
            delegations: 0,
            background: Background::default(),
            has_mail: false,
            ending: None,
            words: String::new(),
        }
    }
}

impl Turn {
    pub(super) fn begin(id: Option<String>, offset: u64) -> Self {
        Self { phase: Phase::Open { looks_idle_since: None }, id, offset, ..Self::default() }
    }

    pub(super) fn open(&mut self) {
        if !self.is_open() {
            self.phase = Phase::Open { looks_idle_since: None };
        }
    }

    pub(super) fn note_hook(&mut self, now: Timestamp) {
        self.last_hook = now;
    }

    /// A turn that the agent started from its own queue has no prompt hook, and shows first by a tool call.
    pub(super) fn call_tool(&mut self, id: Option<String>, delegates: bool) {
        self.open();
        (self.ending, self.id) = (None, id.or(self.id.take()));
        self.tool_calls = self.tool_calls.saturating_add(1);
        self.delegations = self.delegations.saturating_add(delegates.into());
    }

    pub(super) fn end_tool(&mut self, delegated: bool) {
        self.delegations = self.delegations.saturating_sub(delegated.into());
    }

    pub(super) fn end_by_hook(&mut self, ending: Option<Ending>, words: &str, background: Background) {
        (self.phase, self.ending, self.background) = (Phase::Closed, ending, background);
        self.words = text::clip(words, WORDS_KEPT);
    }

    pub(super) fn end_by_screen(&mut self) {
        self.phase = Phase::Closed;
    }

    /// What the screen shows of an ending counts only where no hook has said it.
    pub(super) fn note_ending(&mut self, ending: Option<Ending>, quote: &str) {
        self.ending = ending;
        if ending == Some(Ending::Error) {
            self.words = text::line(quote, WORDS_KEPT);
        }
    }

    /// Its last words outlive it.
    pub(super) fn abandon(&mut self) {
        *self = Self { words: std::mem::take(&mut self.words), offset: self.offset, ..Self::default() };
    }

    /// Notes whether the screen is at rest, and says since when it has been so in an open turn.
    pub(super) fn compare_with_screen(&mut self, at_rest: bool, now: Timestamp) -> Option<Timestamp> {
        let Phase::Open { looks_idle_since } = &mut self.phase else { return None };
        *looks_idle_since = at_rest.then(|| looks_idle_since.unwrap_or(now));
        *looks_idle_since
    }

    pub(super) fn give_up_on_subagents(&mut self) {
        self.background.subagents = false;
    }

    pub(super) fn note_mail(&mut self) {
        self.has_mail = true;
    }

    pub(super) fn forget_mail(&mut self) {
        self.has_mail = false;
    }

    pub(super) fn is_open(&self) -> bool {
        self.phase != Phase::Closed
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        matches!(self.phase, Phase::Open { looks_idle_since: Some(_) })
    }

    pub(super) fn is_delegating(&self) -> bool {
        self.delegations > 0
    }

    pub(super) fn failed_with_mail(&self) -> bool {
        self.has_mail && self.ending == Some(Ending::Error)
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub(super) fn last_hook(&self) -> Timestamp {
        self.last_hook
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn tool_calls(&self) -> u32 {
        self.tool_calls
    }

    pub(super) fn background(&self) -> Background {
        self.background
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        self.ending
    }

    pub(super) fn words(&self) -> &str {
        &self.words
    }
}
