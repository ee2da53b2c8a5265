//! What one agent is doing, and how mail gets into it. Hooks and the courier both feed it [`Input`]s,
//! and [`Session::apply`] is the only way to change it.
//!
//! The courier looks at the screen ([`looks`]) and decides when to [`ring`]. The agent's [`hooks`] then take the
//! mail as one of its [`offers`], which is delivered once the agent shows that it kept it.

mod format1;
mod hooks;
mod limit;
mod looks;
mod offers;
mod queries;
mod ring;
#[cfg(test)]
pub(crate) mod tests;
mod turn;

pub use hooks::{Hook, HookEvent, Prompt, Speaker};
pub use looks::{Holds, Line, Look};
pub use offers::{Fate, Finding, Inquiry, Log, Occasion, Taken};
pub use queries::{Pace, SWEEP};
pub use ring::{Act, Planned};

use crate::model::{Delivery, MessageId, Party, Reason, Span, State, Timestamp};
use limit::Limit;
use offers::Offers;
use ring::Ring;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use turn::Turn;

/// After a turn's end, how long a transcript may take to show what happened in it.
const TRANSCRIPT_LAG: Span = Span::seconds(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    delivery: Delivery,
    process: Process,
    conversation: Conversation,
    state: State,
    since: Timestamp,
    /// When its screen last changed.
    output_at: Timestamp,
    /// When the person last cut a turn short.
    interrupted_at: Timestamp,
    /// When it was last given mail or a prompt.
    handed_at: Timestamp,
    turn: Turn,
    ring: Ring,
    offers: Offers,
    limit: Option<Limit>,
    /// While it is blocked, the words of the dialog on its screen.
    dialog: String,
    /// Why its mail waits.
    held: Option<Reason>,
    /// Who waits to hear from it: its task's giver, and whoever asked it these questions.
    awaited_by: BTreeMap<Party, Vec<MessageId>>,
    unattended: Unattended,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Process {
    pane: Option<String>,
    launched_at: Timestamp,
    /// That launch had an earlier conversation or a first prompt, which a screen may show only after its box.
    awaits_history: bool,
    closes_after_report: bool,
    /// That keeps it open only while it lasts, since a screen in mid-redraw can look like one.
    has_draft: bool,
    closed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Conversation {
    /// Known from its first prompt on, before which it cannot be resumed.
    id: Option<String>,
    transcript: Option<PathBuf>,
    /// The ids of the person's latest side chats with it.
    side_chats: Vec<String>,
}

/// What it has done since the person last typed to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Unattended {
    /// How many mails in a row, with no work between them, led to this turn.
    hops: u32,
    /// Mails sent on a standing grant.
    standing_mails: u32,
    /// Turns in a row that orca has started again after an API error.
    retries: u8,
}

/// All that the other end of a link needs to know of a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    state: State,
    dialog: String,
    held: Option<Reason>,
    closed: bool,
    delivery: Delivery,
    in_turn: bool,
    pane: Option<String>,
    awaited_by: Vec<Party>,
}

/// What mail that has been handed over obliges an agent to.
#[derive(Clone, Debug, Default)]
pub struct Handover {
    /// Open questions, and who asked them.
    pub questions: Vec<(Party, MessageId)>,
    pub has_waking: bool,
    /// Who expects a report on its running task.
    pub giver: Option<Party>,
    pub hops: u32,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// It is about to be started, in this conversation or a new one.
    Launching {
        delivery: Delivery,
        resumes: Option<String>,
        has_prompt: bool,
    },
    /// `conversation` is given where the id was chosen in advance.
    PaneOpened {
        pane: String,
        conversation: Option<String>,
    },
    Joined {
        pane: String,
    },
    Kept,
    ConversationLost,
    Closed,
    /// It could not be started again, and is not to be tried for the same mail.
    ReopenFailed,
    /// Nothing more will be said in its conversation. The answers to the inquiries come before [`Input::Exited`].
    Exiting,
    /// `by_itself`: it was not stopped with its team, so nobody waits for it any longer.
    Exited {
        by_itself: bool,
    },

    Hooked(Hook),
    Took(Taken),
    HandedOver(Handover),
    /// The answer to [`Effect::Inquire`].
    Examined {
        inquiry: Inquiry,
        log: Log,
        finding: Finding,
    },
    /// `orca inbox` has ended, and has or has not written out the offer with this tag.
    InboxEnded {
        tag: String,
        was_shown: bool,
    },

    /// `typed` is the status of the message that is being typed.
    Looked {
        look: Look,
        typed: Option<crate::model::Status>,
    },
    /// After a look: decide what to do about the box. `prompt` is what stands before the cursor of a program without rules.
    Plan {
        look: Look,
        has_waking: bool,
        line: Line,
        prompt: Option<String>,
    },
    /// The cursor had moved, so the act was not carried out.
    NotTyped(Planned),
    /// Enter was pressed at a program without screen rules, whose screen can tell no more.
    EnteredBlind,
    CourierRestarted,

    /// It has sent mail that wakes this party, who has thus heard from it.
    Mailed(Party),
    MailedOnStanding,
    StandingGranted,
    Reported,
    /// Those who waited for a word from it have been considered, and if `anyone`, told that none came.
    SilenceTold {
        anyone: bool,
    },

    Mirrored(Outline),
    LinkDown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Delivered(Vec<MessageId>),
    Typed(MessageId),
    /// It did not keep these, nor what rode along with them.
    Requeue(Vec<MessageId>),
    /// Enter is about to be pressed on this message.
    HandOver(MessageId),
    /// This message is about to be erased from the box.
    TakeBack(MessageId),
    /// Look for an offer in the transcript, and answer with [`Input::Examined`].
    Inquire(Inquiry),
    PersonSaid(String),
    Answered {
        tool_calls: u32,
        words: String,
    },
    /// It has entered or left a dialog or a usage limit.
    LogState(State),
    /// `at_menu`: it cannot go on until the person has answered in its pane.
    HitLimit {
        until: Timestamp,
        at_menu: bool,
    },
    ResumeAfterLimit,
    RetryAfterError,
    /// For whoever gave the input.
    Reply(Reply),
}

/// What a hook is to answer, or the courier to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Primer,
    /// For a kind that has no hook after being cleared or compacted.
    PrimerIfForgotten {
        is_new_conversation: bool,
        transcript: Option<PathBuf>,
        since: u64,
    },
    TakeMail(Occasion),
    /// The ring went to a side chat, whose model would obey it and run `orca inbox`.
    BlockPrompt,
    /// It is the agent itself that is calling a tool, so it may be told of its quiet workers.
    MayHearOfWorkers,
    Act(Planned),
}

impl Session {
    pub fn new(closes_after_report: bool, now: Timestamp) -> Self {
        Self {
            process: Process { launched_at: now, closes_after_report, ..Process::default() },
            since: now,
            ..Self::default()
        }
    }

    #[must_use]
    pub fn apply(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        let mut effects = Vec::new();
        match input {
            Input::Launching { delivery, resumes, has_prompt } => self.launch(delivery, resumes, has_prompt, now),
            Input::PaneOpened { pane, conversation } => {
                (self.process.pane, self.process.launched_at) = (Some(pane), now);
                self.conversation.id = self.conversation.id.take().or(conversation);
            }
            Input::Joined { pane } => {
                (self.delivery, self.process.pane, self.process.launched_at) = (Delivery::Typed, Some(pane), now)
            }
            Input::Kept => self.process.closes_after_report = false,
            Input::ConversationLost => self.conversation = Conversation::default(),
            Input::Closed => self.process.closed = true,
            Input::ReopenFailed => self.process.closed = false,
            Input::Exiting => effects = self.inquire(true, now),
            Input::Exited { by_itself } => effects = self.exit(by_itself, now),

            Input::Hooked(hook) => effects = self.on_hook(hook, now),
            Input::Took(taken) => self.offers.add(taken, self.ring.is_repeat()),
            Input::HandedOver(handover) => self.hand_over(handover, now),
            Input::Examined { inquiry, log, finding } => effects.extend(self.on_finding(&inquiry, log, finding)),
            Input::InboxEnded { tag, was_shown } => {
                effects.extend(self.settle(&tag, if was_shown { Fate::Kept } else { Fate::Lost }))
            }

            Input::Looked { look, typed } => effects = self.on_look(&look, typed, now),
            Input::Plan { look, has_waking, line, prompt } => effects = self.plan(&look, has_waking, line, prompt, now),
            Input::NotTyped(planned) => effects.extend(self.ring.undo(planned).map(|id| Effect::Requeue(vec![id]))),
            Input::EnteredBlind => {
                effects.extend(self.ring.typing().map(Effect::Typed));
                (self.ring, self.output_at) = (Ring::default(), now);
            }
            Input::CourierRestarted => self.ring.doubt_paste(),

            Input::Mailed(party) => drop(self.awaited_by.remove(&party)),
            Input::MailedOnStanding => self.unattended.standing_mails += 1,
            Input::StandingGranted => self.unattended.standing_mails = 0,
            // Whatever becomes of its turn now, there is nothing to carry on with.
            Input::Reported => self.turn.forget_mail(),
            Input::SilenceTold { anyone } => {
                self.awaited_by.clear();
                if anyone {
                    self.turn.forget_mail();
                }
            }

            Input::Mirrored(outline) => self.mirror(outline, now),
            Input::LinkDown => {
                self.held = Some(Reason::Link);
                if self.is_alive() {
                    self.set_state(State::Unknown, now);
                }
            }
        }
        effects
    }

    fn set_state(&mut self, state: State, now: Timestamp) {
        if self.state != state {
            (self.state, self.since) = (state, now);
        }
    }

    fn launch(&mut self, delivery: Delivery, resumes: Option<String>, has_prompt: bool, now: Timestamp) {
        self.process = Process {
            launched_at: now,
            awaits_history: resumes.is_some() || has_prompt,
            closes_after_report: self.process.closes_after_report,
            ..Process::default()
        };
        self.conversation.transcript.take_if(|_| resumes.is_none());
        (self.delivery, self.conversation.id) = (delivery, resumes);
        if has_prompt && delivery == Delivery::Hooks {
            self.turn.open();
        }
        self.set_state(State::Starting, now);
    }

    /// Its process is gone, and with it any turn. Mail that it may not have kept is queued again.
    fn exit(&mut self, by_itself: bool, now: Timestamp) -> Vec<Effect> {
        if by_itself {
            // A conversation that cannot be resumed would fail the same way every time.
            self.conversation.id.take_if(|_| self.state == State::Starting);
            self.awaited_by.clear();
        }
        let unconfirmed = self.offers.take_all().into_iter().chain(self.ring.typing()).collect();
        self.turn.abandon();
        (self.ring, self.held, self.limit) = (Ring::default(), None, None);
        self.set_state(State::Exited, now);
        vec![Effect::Requeue(unconfirmed)]
    }

    fn hand_over(&mut self, handover: Handover, now: Timestamp) {
        for (asker, question) in handover.questions {
            self.awaited_by.entry(asker).or_default().push(question);
        }
        if handover.has_waking {
            self.turn.note_mail();
            handover.giver.into_iter().for_each(|giver| _ = self.awaited_by.entry(giver).or_default());
        }
        (self.unattended.hops, self.handed_at) = (handover.hops, now);
    }

    /// The person has taken a hand here, so every count of unattended behaviour starts again.
    fn person_typed(&mut self) {
        (self.process.closes_after_report, self.interrupted_at) = (false, Timestamp::NEVER);
        self.unattended = Unattended::default();
        self.ring.answered();
        self.turn.forget_mail();
    }

    fn mirror(&mut self, outline: Outline, now: Timestamp) {
        let Outline { state, dialog, held, closed, delivery, in_turn, pane, awaited_by } = outline;
        (self.held, self.process.closed, self.delivery, self.process.pane) = (held, closed, delivery, pane);
        self.dialog = dialog;
        if in_turn {
            self.turn.open()
        } else {
            self.turn.abandon()
        }
        self.awaited_by = awaited_by.into_iter().map(|party| (party, vec![])).collect();
        if self.state != state {
            self.output_at = now;
        }
        self.set_state(state, now);
    }
}
