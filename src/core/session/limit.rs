//! Usage limits: mail is held, the lead hears once, and the work is resumed once after the reset.

use super::looks::{Holds, Look};
use super::{Effect, Session};
use crate::model::{Span, State, Timestamp};
use serde::{Deserialize, Serialize};

/// For a limit that names no time, or whose time has come and gone twice.
const RETRY_AFTER: Span = Span::minutes(15);
/// For one that is first seen when its time has just gone.
const RETRY_SOON: Span = Span::seconds(5);

/// The words of a limit stay on the screen after the reset, so it is remembered until they go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Limit {
    until: Timestamp,
    resumed: bool,
    #[serde(default)]
    at_menu: bool,
}

impl Session {
    /// Until when it is at a usage limit, and whether a menu keeps it from going on by itself then.
    pub fn limited_until(&self) -> Option<(Timestamp, bool)> {
        self.limit.as_ref().filter(|_| self.state == State::Limited).map(|limit| (limit.until, limit.at_menu))
    }

    /// The state of an agent whose screen shows a limit.
    pub(super) fn state_at_limit(&mut self, look: &Look, now: Timestamp) -> State {
        let is_first = self.limit.is_none();
        if is_first || self.state == State::Working {
            // At a start, the words are those of an earlier conversation.
            let is_history = self.state == State::Starting;
            let until = match look.resets_at {
                _ if is_history => now,
                Some(reset) if reset > now => reset,
                Some(_) if is_first => now + RETRY_SOON,
                _ => now + RETRY_AFTER,
            };
            self.limit = Some(Limit { until, resumed: is_history, at_menu: false });
        }
        self.limit.iter_mut().for_each(|limit| limit.at_menu = look.holds == Holds::NoBox);
        match (&self.limit, look.holds) {
            (Some(limit), _) if now < limit.until => State::Limited,
            (_, Holds::NoBox) => State::Blocked,
            _ => State::Idle,
        }
    }

    pub(super) fn follow_limit(&mut self, look: &Look, had_limit: bool) -> Option<Effect> {
        let limit = self.limit.as_mut()?;
        let effect = match self.state {
            State::Limited if !had_limit => {
                Some(Effect::HitLimit { until: limit.until, at_menu: look.holds == Holds::NoBox })
            }
            State::Idle if !limit.resumed => {
                limit.resumed = true;
                self.ring.answered();
                Some(Effect::ResumeAfterLimit)
            }
            // A turn is running, so the person or orca has already resumed it.
            State::Working => {
                limit.resumed = true;
                None
            }
            _ => None,
        };
        self.limit.take_if(|_| self.state == State::Idle && look.state == State::Idle);
        effect
    }
}
