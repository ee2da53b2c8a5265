//! The line that orca puts in an agent's box: a ring, or for an agent without hooks, a message.

use super::looks::{Holds, Look};
use crate::model::{MessageId, Reason, Span, State, Timestamp};
use serde::{Deserialize, Serialize};

const MAX_UNANSWERED: u8 = 3;
/// How long an agent has to show a paste, or to start a turn after Enter.
const ANSWER_WITHIN: Span = Span::seconds(3);
/// A program that shows nothing at all after a paste has stalled, and still has the text to read.
const STALL: Span = Span::seconds(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    /// Ring through the agent's own channel.
    Signal,
    Paste,
    Enter,
    Erase,
}

/// An act, which is noted before it is carried out, since the agent may answer at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub act: Act,
    before: Ring,
    after: Ring,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Step {
    /// `since` is when the last line was dealt with.
    Quiet {
        since: Timestamp,
    },
    /// `in_doubt`: the courier that noted the paste may have died before it made it.
    Pasted {
        at: Timestamp,
        in_doubt: bool,
    },
    InBox {
        since: Timestamp,
    },
    Submitted {
        at: Timestamp,
    },
}

impl Default for Step {
    fn default() -> Self {
        Self::Quiet { since: Timestamp::NEVER }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ring {
    step: Step,
    /// Rings since mail last got through.
    unanswered: u8,
    /// The message being typed, for an agent without hooks.
    typing: Option<MessageId>,
    /// What stood before the cursor when it was pasted, for a program without screen rules.
    prompt: Option<String>,
}

impl Ring {
    pub(super) fn step(&self) -> Step {
        self.step
    }

    pub(super) fn moved_at(&self) -> Timestamp {
        match self.step {
            Step::Quiet { since: at }
            | Step::Pasted { at, .. }
            | Step::InBox { since: at }
            | Step::Submitted { at } => at,
        }
    }

    pub(super) fn typing(&self) -> Option<MessageId> {
        self.typing
    }

    pub(super) fn prompt(&self) -> Option<&str> {
        self.prompt.as_deref()
    }

    pub(super) fn is_quiet(&self) -> bool {
        matches!(self.step, Step::Quiet { .. })
    }

    pub(super) fn is_submitted(&self) -> bool {
        matches!(self.step, Step::Submitted { .. })
    }

    /// An earlier ring got nothing through.
    pub(super) fn is_repeat(&self) -> bool {
        self.unanswered > 1
    }

    /// A ring that the channel failed to bring about is not made that way again.
    pub(super) fn can_signal(&self) -> bool {
        self.unanswered == 0
    }

    pub(super) fn answered(&mut self) {
        self.unanswered = 0;
    }

    pub(super) fn fall_quiet(&mut self) {
        self.step = Step::Quiet { since: self.moved_at() };
    }

    /// The message that was being typed is dealt with.
    pub(super) fn finish_typing(&mut self) {
        *self = Self { step: Step::Quiet { since: self.moved_at() }, ..Self::default() };
    }

    pub(super) fn doubt_paste(&mut self) {
        if let Step::Pasted { in_doubt, .. } = &mut self.step {
            *in_doubt = true;
        }
    }

    /// Follows the line into the box and out of it.
    pub(super) fn observe(&mut self, holds: Holds, state: State, now: Timestamp) {
        let is_in_box = matches!(holds, Holds::Ours { .. });
        match self.step {
            Step::Quiet { .. } | Step::Pasted { .. } if is_in_box => self.step = Step::InBox { since: now },
            Step::InBox { .. } if holds == Holds::Nothing => self.fall_quiet(),
            Step::Submitted { .. } if state != State::Idle && !is_in_box => self.fall_quiet(),
            _ => {}
        }
    }

    /// The next act for an idle agent that has mail waiting, or why there can be none.
    pub(super) fn next_act(&self, look: &Look, output_at: Timestamp, now: Timestamp) -> Result<Option<Act>, Reason> {
        let is_empty = look.holds == Holds::Nothing;
        let (is_due, paste_vanished) = match self.step {
            Step::Submitted { at } => (now.is_past(at, ANSWER_WITHIN), false),
            Step::Pasted { at, in_doubt } if is_empty => {
                (now.is_past(at, if in_doubt || output_at > at { ANSWER_WITHIN } else { STALL }), true)
            }
            _ => (true, false),
        };
        if !is_due {
            return Ok(None);
        }
        if self.unanswered.saturating_add(paste_vanished.into()) >= MAX_UNANSWERED {
            return Err(Reason::Unanswered);
        }
        match (look.holds, self.step) {
            (Holds::Ours { .. }, Step::InBox { since }) if !now.is_past(since, look.enter_delay) => Ok(None),
            (Holds::Ours { .. }, _) => Ok(Some(Act::Enter)),
            (Holds::Nothing | Holds::Draft, _) if look.has_channel && self.can_signal() => Ok(Some(Act::Signal)),
            (Holds::Nothing, _) => Ok(Some(Act::Paste)),
            (Holds::Draft, _) => Err(Reason::Draft),
            (Holds::NoBox, _) => Err(Reason::UnknownScreen),
        }
    }

    pub(super) fn begin(
        &mut self,
        act: Act,
        typing: Option<MessageId>,
        prompt: Option<String>,
        now: Timestamp,
    ) -> Planned {
        let before = self.clone();
        let repeats_paste = act == Act::Paste && matches!(self.step, Step::Pasted { .. });
        let rang = matches!(act, Act::Signal | Act::Enter) || repeats_paste;
        self.unanswered = self.unanswered.saturating_add(rang.into());
        self.typing = typing.filter(|_| act != Act::Erase);
        self.step = match act {
            Act::Signal | Act::Enter => Step::Submitted { at: now },
            Act::Paste => Step::Pasted { at: now, in_doubt: false },
            Act::Erase => Step::Quiet { since: now },
        };
        if act == Act::Paste {
            self.prompt = prompt;
        }
        Planned { act, before, after: self.clone() }
    }

    /// Returns the message that was handed over for the act.
    pub(super) fn undo(&mut self, planned: Planned) -> Option<MessageId> {
        if *self == planned.after {
            *self = planned.before;
        }
        planned.after.typing.filter(|_| planned.act == Act::Enter)
    }
}
