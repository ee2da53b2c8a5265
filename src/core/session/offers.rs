//! Mail that has been given out, and is not yet known to have been kept.

use super::{Effect, Session, TRANSCRIPT_LAG};
use crate::model::{MessageId, Timestamp};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Occasion {
    Prompt,
    /// Between tool calls, for urgent mail only.
    Tool,
    /// `orca inbox` prints it, and settles it itself unless it is killed.
    Inbox,
}

/// What a kind's transcript tells about the text that hooks add to the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Log {
    None,
    /// The text is there, and stays in the conversation once the model has been called with it.
    Firm,
    /// The text is there, but a turn can be rolled back until it ends, so the transcript always decides.
    Revocable,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Kept,
    Lost,
    /// In the conversation, but unseen by the model until another turn starts.
    Unread,
}

/// What a transcript shows of an offer, with the fate that its kind gives such an offer if the model never answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Present(Fate),
    Absent(Fate),
    NoTranscript(Fate),
}

#[derive(Clone, Debug)]
pub struct Taken {
    /// Stands in the text, so that it can be found in a transcript.
    pub tag: String,
    pub ids: Vec<MessageId>,
    pub occasion: Occasion,
    /// The transcript's length before the take.
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Offer {
    tag: String,
    ids: Vec<MessageId>,
    occasion: Occasion,
    offset: u64,
    /// An earlier ring got nothing through.
    is_repeat: bool,
    /// The model has since been called.
    seen: bool,
    /// Another turn began with no prompt hook, so what the model does says nothing about this offer.
    overtaken: bool,
    /// See [`Fate::Unread`].
    unread: bool,
}

impl Offer {
    /// Whether it is in the conversation that the running turn has.
    pub(super) fn is_current(&self) -> bool {
        self.unread || !self.overtaken
    }

    pub(super) fn came_with_prompt(&self) -> bool {
        self.occasion == Occasion::Prompt
    }

    /// It came with the running turn's own prompt.
    pub(super) fn started_the_turn(&self) -> bool {
        self.came_with_prompt() && !self.unread
    }
}

/// A question about one offer, with how things stood when it was put.
#[derive(Clone, Debug, PartialEq)]
pub struct Inquiry {
    pub transcript: Option<PathBuf>,
    offer: Offer,
    turn_is_open: bool,
    /// The turn that it was made in has ended.
    is_over: bool,
    /// The transcript has had time to catch up with the last hook.
    is_written: bool,
}

impl Inquiry {
    pub fn tag(&self) -> &str {
        &self.offer.tag
    }

    pub fn offset(&self) -> u64 {
        self.offer.offset
    }

    fn is_answered(&self, log: Log) -> bool {
        self.offer.seen && (log != Log::Revocable || !self.turn_is_open)
    }

    /// Whether the transcript could settle anything yet.
    pub fn is_due(&self, log: Log) -> bool {
        self.is_answered(log) || self.is_over && !self.offer.unread
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Offers {
    open: Vec<Offer>,
    /// An offer has been found in this agent's transcript, so one that is missing there was lost.
    are_logged: bool,
}

impl Offers {
    pub(super) fn add(&mut self, Taken { tag, ids, occasion, offset }: Taken, is_repeat: bool) {
        self.open.push(Offer { tag, ids, occasion, offset, is_repeat, seen: false, overtaken: false, unread: false });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn has_unread(&self) -> bool {
        self.open.iter().any(|offer| offer.unread)
    }

    pub(super) fn has_undecided(&self) -> bool {
        self.open.iter().any(|offer| !offer.unread)
    }

    /// The model has been called with those that `which` picks.
    pub(super) fn mark_seen(&mut self, which: impl Fn(&Offer) -> bool) {
        self.open.iter_mut().for_each(|offer| offer.seen |= which(offer));
    }

    pub(super) fn mark_overtaken(&mut self) {
        self.open.iter_mut().for_each(|offer| offer.overtaken = true);
    }

    /// Queues again those that `which` picks among the ones that the model has not seen.
    pub(super) fn drop_unseen(&mut self, which: impl Fn(&Offer) -> bool) -> Vec<Effect> {
        self.open.extract_if(.., |offer| !offer.seen && which(offer)).map(|offer| Effect::Requeue(offer.ids)).collect()
    }

    pub(super) fn take_all(&mut self) -> Vec<MessageId> {
        self.open.drain(..).flat_map(|offer| offer.ids).collect()
    }

    fn fate(&mut self, inquiry: &Inquiry, log: Log, finding: Finding) -> Option<Fate> {
        let answered = inquiry.is_answered(log);
        match finding {
            _ if !inquiry.is_due(log) => None,
            Finding::Present(unanswered) => {
                self.are_logged = true;
                Some(if answered && log != Log::Revocable { Fate::Kept } else { unanswered })
            }
            // A hook killed at its last instant leaves an offer that the agent never got. A release that
            // has stopped logging what hooks say looks the same, and costs one repeat.
            Finding::Absent(_) if self.are_logged || !inquiry.offer.is_repeat || !answered => {
                (inquiry.is_over && (!answered || inquiry.is_written)).then_some(Fate::Lost)
            }
            _ if answered => Some(Fate::Kept),
            Finding::Absent(unanswered) | Finding::NoTranscript(unanswered) => Some(unanswered),
        }
    }
}

impl Session {
    /// Asks after each offer whose fate may be known. `is_over` says that the turn they were made in has ended.
    pub(super) fn inquire(&mut self, is_over: bool, now: Timestamp) -> Vec<Effect> {
        let abandoned = self.offers.open.extract_if(.., |offer| is_over && offer.occasion == Occasion::Inbox);
        let mut effects: Vec<Effect> = abandoned.map(|offer| Effect::Requeue(offer.ids)).collect();
        let may_be_known =
            |offer: &&Offer| offer.occasion != Occasion::Inbox && (offer.seen || is_over && !offer.unread);
        effects.extend(self.offers.open.iter().filter(may_be_known).map(|offer| {
            Effect::Inquire(Inquiry {
                transcript: self.conversation.transcript.clone(),
                offer: offer.clone(),
                turn_is_open: self.turn.is_open(),
                is_over,
                is_written: now.is_past(self.turn.last_hook(), TRANSCRIPT_LAG),
            })
        }));
        effects
    }

    pub(super) fn on_finding(&mut self, inquiry: &Inquiry, log: Log, finding: Finding) -> Option<Effect> {
        let fate = self.offers.fate(inquiry, log, finding)?;
        self.settle(inquiry.tag(), fate)
    }

    pub(super) fn settle(&mut self, tag: &str, fate: Fate) -> Option<Effect> {
        let at = self.offers.open.iter().position(|offer| offer.tag == tag)?;
        match fate {
            Fate::Unread => {
                self.offers.open[at].unread = true;
                None
            }
            Fate::Lost => Some(Effect::Requeue(self.offers.open.remove(at).ids)),
            Fate::Kept => {
                self.ring.answered();
                Some(Effect::Delivered(self.offers.open.remove(at).ids))
            }
        }
    }
}
