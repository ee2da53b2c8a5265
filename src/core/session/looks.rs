//! What a look at the screen means beside what the hooks have said, and what to do about it. Hooks miss Esc,
//! refusals and some API errors. A screen looks idle for a moment at a turn's start, and while subagents work.

use super::ring::Act;
use super::{Effect, Reply, Session, TRANSCRIPT_LAG};
use crate::model::{Delivery, Ending, MessageId, Reason, Span, State, Status, Timestamp};

/// An open turn has ended if the screen shows it idle and is still for this long,
const STILL_SCREEN_ENDS_TURN: Span = Span::seconds(1);
/// or shows it idle and no hook comes for this long.
const SILENT_HOOKS_END_TURN: Span = Span::seconds(10);
/// Where hooks tell of every ending, one may still have been lost.
const LOST_HOOK_ENDS_TURN: Span = Span::seconds(90);
/// And a new conversation's first prompt may never be taken up.
const FIRST_PROMPT_TAKES: Span = Span::seconds(30);
/// How long subagents may show no sign of life before their agent counts as idle.
const SUBAGENT_SILENCE: Span = Span::seconds(60);
/// How long after its launch a screen that no rule knows, and one that a rule calls starting, count as a start.
const BLANK_START: Span = Span::seconds(15);
const LONGEST_START: Span = Span::minutes(2);
/// An agent without hooks that sets to work this long after its last mail was set to by the person.
const MAIL_STARTS_WORK_WITHIN: Span = Span::seconds(5);
/// The person's time to speak first, after their Esc or refusal.
const PERSON_FIRST: Span = Span::seconds(10);
/// Right after a hook, a line in the box may be one that is on its way out.
const BOX_LAGS_HOOK: Span = Span::millis(250);
/// After an API error. Each wait is four times the last, so together they cover about two hours.
const FIRST_RETRY_AFTER: Span = Span::seconds(20);
const MAX_RETRIES: u8 = 5;

/// What the input box holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Holds {
    #[default]
    NoBox,
    Nothing,
    /// The ring, or the message being typed, and nothing else.
    Ours {
        erasable: bool,
    },
    Draft,
}

/// One look at an agent's pane.
#[derive(Clone, Debug, Default)]
pub struct Look {
    /// By the screen alone.
    pub state: State,
    pub ending: Option<Ending>,
    /// The words that the rule which fired picks out, or those of a dialog.
    pub quote: String,
    /// When the usage limit on the screen says that it ends.
    pub resets_at: Option<Timestamp>,
    pub holds: Holds,
    /// The screen differs from the last look.
    pub changed: bool,
    /// The message being typed is on the screen, in the box or above it.
    pub echoed: bool,
    /// The agent listens on a channel of its own.
    pub has_channel: bool,
    /// It has a hook for an interruption, so a screen that shows no ending ends no turn.
    pub hooks_tell_endings: bool,
    pub enter_delay: Span,
}

/// The line that a look compared the box with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line {
    Ring,
    Message(MessageId),
    /// For an agent without hooks: there is no message to type, or it has just gone.
    None,
}

impl Session {
    pub(super) fn on_look(&mut self, look: &Look, typed: Option<Status>, now: Timestamp) -> Vec<Effect> {
        let (before, had_limit) = (self.state, self.limit.is_some());
        let mut effects = Vec::from_iter(self.follow_typing(look, typed));
        self.observe(look, now);
        if self.state != before
            && [self.state, before].iter().any(|state| matches!(state, State::Blocked | State::Limited))
        {
            effects.push(Effect::LogState(self.state));
        }
        let is_resting = matches!(self.state, State::Idle | State::Limited);
        effects.extend(
            self.inquire(is_resting && now.is_past(self.turn.last_hook().max(self.handed_at), TRANSCRIPT_LAG), now),
        );
        effects.extend(self.follow_limit(look, had_limit));
        effects
    }

    /// A typed message is `typed` once an Enter, ours or the person's, has taken it out of the box.
    fn follow_typing(&mut self, look: &Look, status: Option<Status>) -> Option<Effect> {
        let id = self.ring.typing()?;
        let left_box = match look.holds {
            Holds::Ours { .. } => false,
            // A screen in mid-redraw has no box either.
            Holds::NoBox => matches!(look.state, State::Working | State::Blocked | State::Limited),
            Holds::Nothing | Holds::Draft => true,
        };
        let entered_by_person = look.echoed && look.holds == Holds::Nothing && !self.ring.is_quiet();
        let is_typed = match status {
            Some(Status::Offered) if left_box => true,
            Some(Status::Queued) if entered_by_person => true,
            Some(Status::Offered | Status::Queued) => return None,
            _ => false,
        };
        self.ring.finish_typing();
        is_typed.then_some(Effect::Typed(id))
    }

    /// Esc fires no hook, so a turn can end with only the screen to say so.
    fn ended_without_hook(&self, idle_since: Timestamp, now: Timestamp) -> bool {
        let screen_is_still = now.is_past(idle_since.max(self.active_at()), STILL_SCREEN_ENDS_TURN);
        let hooks_are_silent = now.is_past(idle_since.max(self.turn.last_hook()), SILENT_HOOKS_END_TURN);
        screen_is_still || hooks_are_silent
    }

    /// The prompt that it was started with has not reached a hook. A slow agent shows that in its box, and then an idle screen.
    fn awaits_first_prompt(&self) -> bool {
        self.process.awaits_history && self.turn.is_open() && self.handed_at < self.process.launched_at
    }

    /// Whether a turn goes on although the screen looks idle, since a hook would have told of its end.
    fn hooks_overrule(&self, look: &Look, now: Timestamp) -> bool {
        let patience = match self.turn.id() {
            Some(_) => LOST_HOOK_ENDS_TURN,
            None if self.awaits_first_prompt() && self.conversation.id.is_none() => FIRST_PROMPT_TAKES,
            None => return false,
        };
        look.hooks_tell_endings
            && look.state == State::Idle
            && look.ending.is_none()
            && !now.is_past(self.active_at(), patience)
    }

    fn observe(&mut self, look: &Look, now: Timestamp) {
        if look.changed {
            self.output_at = now;
        }
        let at_rest = matches!(look.state, State::Idle | State::Limited);
        let was_busy = matches!(self.state, State::Working | State::Blocked) && self.delivery != Delivery::Blind;
        let mut ending = look.ending.filter(|_| was_busy);
        let is_overruled = self.hooks_overrule(look, now);
        if self
            .turn
            .compare_with_screen(at_rest && !is_overruled, now)
            .is_some_and(|since| self.ended_without_hook(since, now))
        {
            self.turn.end_by_screen();
            ending =
                ending.or((look.state == State::Idle && self.conversation.id.is_some()).then_some(Ending::Interrupted));
        }
        if now.is_past(self.active_at(), SUBAGENT_SILENCE) {
            self.turn.give_up_on_subagents();
        }
        let state = self.state_by(look, at_rest, now);
        if state == State::Idle && self.state != State::Idle && self.turn.ending().is_none() {
            self.turn.note_ending(ending, &look.quote);
            if ending == Some(Ending::Interrupted) {
                self.interrupted_at = now;
            }
        }
        if (self.state, look.state, state) == (State::Idle, State::Working, State::Working) {
            self.turn.note_ending(None, "");
            if self.delivery == Delivery::Typed && now.is_past(self.handed_at, MAIL_STARTS_WORK_WITHIN) {
                self.person_typed();
            }
        }
        // Without hooks, a turn can reach a dialog between two looks.
        if (self.state, state, self.delivery) == (State::Idle, State::Blocked, Delivery::Typed) {
            self.turn.note_ending(None, "");
        }
        self.process.has_draft = look.holds == Holds::Draft && self.ring.is_quiet() && self.delivery != Delivery::Blind;
        if self.process.has_draft && look.changed {
            self.unattended.standing_mails = 0;
        }
        self.dialog = if state == State::Blocked { look.quote.clone() } else { String::new() };
        self.ring.observe(look.holds, state, now);
        self.set_state(state, now);
    }

    fn state_by(&mut self, look: &Look, at_rest: bool, now: Timestamp) -> State {
        let is_starting = |longest| self.state == State::Starting && !now.is_past(self.process.launched_at, longest);
        match look.state {
            _ if at_rest && (self.turn.is_open() || self.turn.background().subagents) => State::Working,
            // It may be in mid-redraw.
            State::Unknown if look.changed && self.state == State::Working && self.turn.is_open() => State::Working,
            State::Unknown if is_starting(BLANK_START) => State::Starting,
            State::Starting if !is_starting(LONGEST_START) => State::Unknown,
            State::Limited => self.state_at_limit(look, now),
            state => state,
        }
    }

    pub(super) fn plan(
        &mut self,
        look: &Look,
        has_waking: bool,
        line: Line,
        prompt: Option<String>,
        now: Timestamp,
    ) -> Vec<Effect> {
        let (wanted, mut effects) = (self.wants_turn(has_waking), Vec::new());
        if !wanted {
            if self.offers.is_empty() {
                self.ring.answered();
            }
            effects.extend(self.retry_after_error(now));
        }
        let decision = self.next_act(look, wanted, now);
        self.held = decision.err();
        if let Some(act) = decision.unwrap_or(None).filter(|_| line != Line::None) {
            let typing = if let Line::Message(id) = line { Some(id) } else { None };
            effects.extend(match act {
                Act::Enter => typing.map(Effect::HandOver),
                Act::Erase => typing.map(Effect::TakeBack),
                Act::Signal | Act::Paste => None,
            });
            effects.push(Effect::Reply(Reply::Act(self.ring.begin(act, typing, prompt, now))));
        }
        effects
    }

    /// The next act, or why waking mail must wait. `wanted` says that there is such mail.
    fn next_act(&self, look: &Look, wanted: bool, now: Timestamp) -> Result<Option<Act>, Reason> {
        // A line of ours that cannot be submitted must not end up in the person's next prompt.
        let is_needless = match self.state {
            State::Working => self.delivery != Delivery::Blind && !self.awaits_first_prompt(),
            State::Idle => !wanted,
            _ => false,
        };
        if look.holds == (Holds::Ours { erasable: true })
            && is_needless
            && !self.ring.is_submitted()
            && now.is_past(self.turn.last_hook(), BOX_LAGS_HOOK)
        {
            return Ok(Some(Act::Erase));
        }
        if !wanted {
            return Ok(None);
        }
        // A new release may draw a screen that no rule knows. The channel presses no key, so the hooks' word is enough.
        let has_ended = self.last_turn_end().is_some_and(|end| end > self.process.launched_at);
        if self.state == State::Unknown
            && has_ended
            && look.has_channel
            && self.ring.can_signal()
            && !self.offers.has_undecided()
        {
            return Ok(Some(Act::Signal));
        }
        if let Some(reason) = self.reason_by_state() {
            return Err(reason);
        }
        if !now.is_past(self.interrupted_at, PERSON_FIRST) || self.offers.has_undecided() {
            return Err(Reason::Busy);
        }
        self.ring.next_act(look, self.output_at, now)
    }

    /// If nobody waits to hear from an agent, as with a lead, nobody would prod it, and the team would stand
    /// still until morning.
    fn retry_after_error(&mut self, now: Timestamp) -> Option<Effect> {
        if self.state == State::Idle && self.turn.ending().is_none() && self.since > self.handed_at {
            self.unattended.retries = 0;
        }
        let retries = self.unattended.retries;
        if !self.is_stalled()
            || retries >= MAX_RETRIES
            || !now.is_past(self.since, FIRST_RETRY_AFTER.times(4_i64.pow(retries.into())))
        {
            return None;
        }
        self.unattended.retries += 1;
        self.turn.forget_mail();
        Some(Effect::RetryAfterError)
    }
}
