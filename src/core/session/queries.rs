//! Questions about a session. None changes it.

use super::looks::Holds;
use super::ring::Step;
use super::{Outline, Session, TRANSCRIPT_LAG};
use crate::model::{Delivery, Ending, MessageId, Party, Reason, Span, State, Timestamp};
use std::collections::BTreeMap;
use std::path::Path;

/// Without a hook to say so, how long an agent must be idle after its last mail to count as having stopped.
const TURN_STARTS_WITHIN: Span = Span::seconds(3);
/// After their Esc, how long the person has to take the agent up themselves.
const PERSON_TAKES_OVER_WITHIN: Span = Span::seconds(10);
/// How long a background command excuses silence. It may be a server, which never ends.
const COMMANDS_TAKE: Span = Span::minutes(5);
/// Without hooks, an agent's work cannot be seen. One that takes this long to answer has done some.
const WORK_TAKES: Span = Span::seconds(10);
/// How long a bare input box may mean that the earlier conversation has yet to be drawn.
const HISTORY_SHOWS_WITHIN: Span = Span::seconds(20);
/// By then, an agent without hooks has set to work on what was typed.
const MAIL_TAKEN_UP_WITHIN: Span = Span::seconds(10);

/// How often the courier checks every pane for life and output. Looks that would be further apart are left to that.
pub const SWEEP: Span = Span::seconds(1);
/// The least waits between looks. Looking sooner would take the processor from an agent that is waking or starting.
const LOOK_AFTER_TYPING: Span = Span::millis(10);
const LOOK_AFTER_RING: Span = Span::millis(250);
const LOOK_WHILE_STARTING: Span = Span::millis(100);
const LOOK_WHILE_STARTING_A_TURN: Span = Span::millis(500);
const LOOK_WHILE_IN_DOUBT: Span = Span::millis(250);
const LOOK_WHILE_PENDING: Span = Span::millis(3);
const LOOK_FOR_STILLNESS: Span = Span::millis(51);

/// What, beside its session, decides how often an agent's pane is looked at.
pub struct Pace {
    pub has_rules: bool,
    pub enter_delay: Span,
    pub has_mail: bool,
}

impl Session {
    pub fn state(&self) -> State {
        self.state
    }

    pub fn since(&self) -> Timestamp {
        self.since
    }

    pub fn delivery(&self) -> Delivery {
        self.delivery
    }

    pub fn pane(&self) -> Option<&str> {
        self.process.pane.as_deref()
    }

    pub fn launched_at(&self) -> Timestamp {
        self.process.launched_at
    }

    pub fn handed_at(&self) -> Timestamp {
        self.handed_at
    }

    pub fn output_at(&self) -> Timestamp {
        self.output_at
    }

    pub fn active_at(&self) -> Timestamp {
        self.output_at.max(self.turn.last_hook()).max(self.process.launched_at)
    }

    pub fn is_alive(&self) -> bool {
        self.state != State::Exited
    }

    pub fn is_closed(&self) -> bool {
        self.process.closed
    }

    pub fn closes_after_report(&self) -> bool {
        self.process.closes_after_report
    }

    /// It closes after its report, and the person is not writing to it.
    pub fn is_free_to_close(&self) -> bool {
        self.closes_after_report() && !self.process.has_draft
    }

    pub fn conversation(&self) -> Option<&str> {
        self.conversation.id.as_deref()
    }

    pub fn transcript(&self) -> Option<&Path> {
        self.conversation.transcript.as_deref()
    }

    /// The words of the dialog that it was last seen at.
    pub fn dialog(&self) -> &str {
        &self.dialog
    }

    pub fn last_words(&self) -> &str {
        self.turn.words()
    }

    pub fn ending(&self) -> Option<Ending> {
        self.turn.ending()
    }

    pub fn awaited_by(&self) -> &BTreeMap<Party, Vec<MessageId>> {
        &self.awaited_by
    }

    pub fn standing_mails(&self) -> u32 {
        self.unattended.standing_mails
    }

    /// Why its mail was last found to wait.
    pub fn held(&self) -> Option<Reason> {
        self.held
    }

    /// Why mail would wait for it, as far as its state tells.
    pub fn reason_by_state(&self) -> Option<Reason> {
        match self.state {
            State::Idle => None,
            State::Starting | State::Working => Some(Reason::Busy),
            State::Blocked => Some(Reason::Dialog),
            State::Limited => Some(Reason::Limited),
            State::Exited => Some(Reason::Exited),
            State::Unknown => Some(Reason::UnknownScreen),
        }
    }

    pub fn takes_mail_between_tools(&self) -> bool {
        self.delivery == Delivery::Hooks && self.state == State::Working && self.turn.is_open()
    }

    /// It has been given mail, and no hook of its has ever run.
    pub fn seems_to_lack_hooks(&self) -> bool {
        self.delivery == Delivery::Hooks
            && self.is_alive()
            && self.handed_at > Timestamp::NEVER
            && self.turn.id().is_none()
            && self.conversation.id.is_none()
    }

    /// Whether something waits for a turn of its. `has_waking` says that waking mail is queued.
    pub fn wants_turn(&self, has_waking: bool) -> bool {
        has_waking || self.offers.has_unread() || self.ring.typing().is_some()
    }

    /// The message that is being typed into it.
    pub fn typing(&self) -> Option<MessageId> {
        self.ring.typing()
    }

    pub fn has_line_in_flight(&self) -> bool {
        !self.ring.is_quiet()
    }

    /// What stood before the cursor when the line in flight was pasted.
    pub fn prompt_at_paste(&self) -> Option<&str> {
        self.ring.prompt().filter(|_| self.has_line_in_flight())
    }

    /// It was started in an earlier conversation, and has yet to show its prompt.
    pub fn is_resuming(&self) -> bool {
        self.state == State::Starting
            && self.process.awaits_history
            && self.conversation.id.is_some()
            && !self.turn.is_open()
    }

    pub fn may_be_drawing_history(&self, now: Timestamp) -> bool {
        self.process.awaits_history
            && self.state == State::Starting
            && !now.is_past(self.process.launched_at, HISTORY_SHOWS_WITHIN)
    }

    /// Some agents look idle for a moment after Enter, and drop or reorder what is typed then. On a busy machine that
    /// moment comes late, so their screen must have been still for `lag`.
    pub fn may_be_taking_up_mail(&self, lag: Span, has_screen_changed: bool, now: Timestamp) -> bool {
        let moved_at = if has_screen_changed { now } else { self.output_at.max(self.handed_at) };
        self.delivery == Delivery::Typed && !now.is_past(self.handed_at, MAIL_TAKEN_UP_WITHIN) && now < moved_at + lag
    }

    /// The last hook of a turn that has ended. It changes whenever another has.
    pub fn last_turn_end(&self) -> Option<Timestamp> {
        (!self.turn.is_open()).then(|| self.turn.last_hook())
    }

    /// Its last turn failed with mail in it, and nobody has been told.
    pub fn is_stalled(&self) -> bool {
        self.state == State::Idle && self.turn.failed_with_mail()
    }

    pub fn keeps_failing(&self) -> bool {
        self.is_stalled() && self.unattended.retries > 0
    }

    /// Its turn is over for good, rather than about to start or to be taken up by the person.
    pub fn has_stopped(&self, now: Timestamp) -> bool {
        let is_said_by_hook = self.turn.last_hook() >= self.handed_at;
        self.state == State::Idle
            && self.offers.is_empty()
            && (is_said_by_hook || now.is_past(self.handed_at.max(self.since), TURN_STARTS_WITHIN))
            && now.is_past(self.interrupted_at, PERSON_TAKES_OVER_WITHIN)
    }

    /// It has stopped while somebody waits for a word from it, and no mail will start it again.
    pub fn has_fallen_silent(&self, has_waking: bool, now: Timestamp) -> bool {
        // A program without screen rules has no turns, and its silence means nothing.
        !self.awaited_by.is_empty() && self.delivery != Delivery::Blind && self.has_come_to_rest(has_waking, now)
    }

    /// It has stopped, and neither mail nor a command of its own will start it again.
    pub fn has_come_to_rest(&self, has_waking: bool, now: Timestamp) -> bool {
        let awaits_command = self.turn.background().commands && !now.is_past(self.turn.last_hook(), COMMANDS_TAKE);
        let will_be_woken = self.wants_turn(has_waking) && self.held != Some(Reason::Unanswered);
        self.has_stopped(now) && !awaits_command && !will_be_woken
    }

    /// Ending its process now would lose nothing: not a turn, a draft, mail or the end of its transcript.
    pub fn can_be_ended(&self, holds: Holds, has_waking: bool, now: Timestamp) -> bool {
        self.has_stopped(now)
            && now.is_past(self.turn.last_hook(), TRANSCRIPT_LAG)
            && holds == Holds::Nothing
            && !self.wants_turn(has_waking)
    }

    /// For the loop breaker: the hops of waking mail that it sends now. A hop is mail that mail caused, with no
    /// other work in between.
    pub fn hops_of_next_mail(&self, is_report: bool, now: Timestamp) -> u32 {
        let worked_unseen = self.delivery != Delivery::Hooks && (is_report || now.is_past(self.handed_at, WORK_TAKES));
        if worked_unseen { 1 } else { self.hops_of_notice() }
    }

    /// Those of a notice about it. A lead that keeps prodding a worker that keeps stopping is a loop too.
    pub fn hops_of_notice(&self) -> u32 {
        self.unattended.hops.saturating_add(1)
    }

    /// Nothing is under way, so its pane needs no look until it shows output.
    pub fn is_at_rest(&self, pace: &Pace) -> bool {
        let is_awaited = !self.awaited_by.is_empty() && pace.has_rules;
        self.state == State::Idle
            && !pace.has_mail
            && self.offers.is_empty()
            && !self.is_free_to_close()
            && !is_awaited
            && !self.is_stalled()
    }

    /// When to look again: soon after something happened, and ever later while nothing does. `None` leaves it to the sweep.
    pub fn next_look(&self, pace: &Pace, now: Timestamp) -> Option<Span> {
        let backoff =
            |since: Timestamp, least: Span| Some((now - since).divided_by(4).max(least)).filter(|&wait| wait < SWEEP);
        let is_pending =
            pace.has_mail || self.state == State::Working || !self.offers.is_empty() || !self.awaited_by.is_empty();
        match self.ring.step() {
            Step::InBox { since } if self.held.is_none() && !now.is_past(since, pace.enter_delay) => {
                Some(since + pace.enter_delay - now)
            }
            Step::Pasted { at, .. } | Step::InBox { since: at } if self.held.is_none() => backoff(at, Span::ZERO),
            Step::Submitted { at } => {
                backoff(at, if self.typing().is_some() { LOOK_AFTER_TYPING } else { LOOK_AFTER_RING })
            }
            _ if !pace.has_rules && self.state != State::Idle && (pace.has_mail || !now.is_past(self.since, SWEEP)) => {
                Some(LOOK_FOR_STILLNESS)
            }
            _ if self.state == State::Starting => backoff(
                self.process.launched_at,
                if self.turn.is_open() { LOOK_WHILE_STARTING_A_TURN } else { LOOK_WHILE_STARTING },
            ),
            _ if self.turn.is_open() => self.turn.is_in_doubt().then_some(LOOK_WHILE_IN_DOUBT),
            _ if is_pending => {
                backoff(self.turn.last_hook().max(self.since).max(self.ring.moved_at()), LOOK_WHILE_PENDING)
            }
            _ => None,
        }
    }

    pub fn outline(&self) -> Outline {
        Outline {
            state: self.state,
            dialog: self.dialog.clone(),
            held: self.held,
            closed: self.process.closed,
            delivery: self.delivery,
            in_turn: self.turn.is_open(),
            pane: self.process.pane.clone(),
            awaited_by: self.awaited_by.keys().cloned().collect(),
        }
    }
}
