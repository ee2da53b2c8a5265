//! What each hook means: it notes where the turn stands, confirms earlier mail, and asks for more.

use super::offers::{Occasion, Offer};
use super::turn::{Background, Turn};
use super::{Effect, Reply, Session};
use crate::model::{Ending, State, Timestamp};
use std::path::PathBuf;

const SIDE_CHATS_KEPT: usize = 8;

/// One hook, in no kind's own words.
#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    pub speaker: Speaker,
    pub conversation: Option<String>,
    pub transcript: Option<PathBuf>,
    pub turn: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Speaker {
    /// The agent itself, or a side chat that is known by its conversation.
    Agent,
    Subagent,
    NewSideChat,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Prompt {
    /// The ring, and nothing else.
    Ring,
    /// The agent's own, as when a background command has ended, or one that ends in the ring.
    Automatic,
    Person(String),
}

#[derive(Clone, Debug)]
pub enum HookEvent {
    /// A conversation begins, or comes back after being cleared, compacted or resumed.
    Start {
        is_resume: bool,
    },
    Prompt {
        prompt: Prompt,
        transcript_length: u64,
    },
    /// `is_work`: the tool does more than talk to the team.
    BeforeTool {
        is_work: bool,
        delegates: bool,
    },
    AfterTool {
        delegated: bool,
    },
    /// The conversation so far goes to the model.
    Request {
        is_compaction: bool,
    },
    /// `unheard`: the model was never called with the last thing said to it.
    End {
        ending: Option<Ending>,
        words: String,
        unheard: bool,
        subagents: bool,
        commands: bool,
    },
}

impl Session {
    pub(super) fn on_hook(&mut self, hook: Hook, now: Timestamp) -> Vec<Effect> {
        let side_chats = &mut self.conversation.side_chats;
        if hook.speaker == Speaker::NewSideChat {
            side_chats.extend(hook.conversation.clone());
            side_chats.drain(..side_chats.len().saturating_sub(SIDE_CHATS_KEPT));
        }
        let in_side_chat = hook.conversation.as_ref().is_some_and(|id| side_chats.contains(id));
        if matches!(hook.event, HookEvent::BeforeTool { is_work: true, .. }) {
            self.unattended.hops = 0;
        }
        // Some subagents show only by having a conversation of their own.
        let is_elsewhere =
            hook.conversation.is_some() && self.conversation.id.is_some() && hook.conversation != self.conversation.id;
        let is_tool = matches!(hook.event, HookEvent::BeforeTool { .. } | HookEvent::AfterTool { .. });
        let is_subagent = hook.speaker == Speaker::Subagent
            || is_elsewhere && (is_tool || self.turn.is_open() && self.turn.is_delegating());
        let effects = match hook.event {
            HookEvent::Prompt { prompt: Prompt::Ring, .. } if in_side_chat => vec![Effect::Reply(Reply::BlockPrompt)],
            // A subagent and a side chat take no mail.
            _ if in_side_chat || is_subagent => vec![],
            _ => self.on_own_hook(hook, now),
        };
        self.turn.note_hook(now);
        effects
    }

    fn on_own_hook(&mut self, hook: Hook, now: Timestamp) -> Vec<Effect> {
        let is_same_turn = self.turn.id() == hook.turn.as_deref();
        let mut effects = match hook.event.clone() {
            HookEvent::Start { is_resume } => self.on_start(&hook, is_resume, now),
            HookEvent::Prompt { prompt, transcript_length } => self.on_prompt(hook, prompt, transcript_length, now),
            HookEvent::BeforeTool { delegates, .. } => self.before_tool(hook, is_same_turn, delegates, now),
            HookEvent::AfterTool { delegated } => {
                self.turn.end_tool(delegated);
                let is_own = self.turn.is_open() && !self.turn.is_delegating();
                Vec::from_iter(is_own.then_some(Effect::Reply(Reply::TakeMail(Occasion::Tool))))
            }
            // Only a summariser would read what came after the last request.
            HookEvent::Request { is_compaction: true } => self.offers.drop_unseen(|offer| !offer.started_the_turn()),
            HookEvent::Request { is_compaction: false } => self.model_saw(|_| true, now),
            HookEvent::End { ending, words, unheard, subagents, commands } => {
                self.turn.end_by_hook(ending, &words, Background { subagents, commands });
                let mut effects = self.on_end(ending, is_same_turn, unheard, now);
                effects.push(Effect::Answered { tool_calls: self.turn.tool_calls(), words });
                effects
            }
        };
        effects.extend((!self.turn.is_delegating()).then_some(Effect::Reply(Reply::MayHearOfWorkers)));
        effects
    }

    fn on_start(&mut self, hook: &Hook, is_resume: bool, now: Timestamp) -> Vec<Effect> {
        let is_same = self.conversation.id == hook.conversation;
        if is_resume && is_same {
            return vec![];
        }
        let is_replaced = self.conversation.id.take_if(|_| !is_same).is_some();
        let mut effects = if is_replaced { self.inquire(true, now) } else { vec![] };
        effects.push(Effect::Reply(Reply::Primer));
        effects
    }

    fn on_prompt(&mut self, hook: Hook, prompt: Prompt, transcript_length: u64, now: Timestamp) -> Vec<Effect> {
        let mut effects = Vec::new();
        if let Prompt::Person(words) = prompt {
            self.person_typed();
            effects.push(Effect::PersonSaid(words));
        }
        // A prompt typed into a running turn can still be pulled back, and its mail with it.
        if self.turn.is_open() && hook.turn.is_some() && self.turn.id() == hook.turn.as_deref() {
            return effects;
        }
        effects.extend(self.inquire(true, now));
        effects.push(Effect::Reply(Reply::PrimerIfForgotten {
            is_new_conversation: self.conversation.id != hook.conversation,
            transcript: self.conversation.transcript.clone(),
            since: self.turn.offset(),
        }));
        (self.conversation.id, self.conversation.transcript) = (hook.conversation, hook.transcript);
        (self.turn, self.held, self.handed_at) = (Turn::begin(hook.turn, transcript_length), None, now);
        self.ring.fall_quiet();
        self.set_state(State::Working, now);
        effects.push(Effect::Reply(Reply::TakeMail(Occasion::Prompt)));
        effects
    }

    fn before_tool(&mut self, hook: Hook, is_same_turn: bool, delegates: bool, now: Timestamp) -> Vec<Effect> {
        if !is_same_turn && hook.turn.is_some() {
            self.offers.mark_overtaken();
        }
        self.turn.call_tool(hook.turn, delegates);
        let effects = match is_same_turn {
            true => self.model_saw(|offer| offer.came_with_prompt() && offer.is_current(), now),
            false => vec![],
        };
        self.conversation.transcript = hook.transcript.or(self.conversation.transcript.take());
        effects
    }

    fn on_end(&mut self, ending: Option<Ending>, is_same_turn: bool, unheard: bool, now: Timestamp) -> Vec<Effect> {
        if ending == Some(Ending::Interrupted) {
            // That drops the prompt if it had not reached the model.
            self.interrupted_at = now;
            self.offers.drop_unseen(|offer| is_same_turn && offer.started_the_turn())
        } else if is_same_turn && !unheard {
            self.model_saw(Offer::is_current, now)
        } else {
            vec![]
        }
    }

    fn model_saw(&mut self, which: impl Fn(&Offer) -> bool, now: Timestamp) -> Vec<Effect> {
        self.offers.mark_seen(which);
        self.inquire(false, now)
    }
}
