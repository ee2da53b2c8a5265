//! When a reported request for permission is what an agent waits at, and what the hook that reported it does meanwhile.

use crate::model::{Dialog, DialogState, Span, State, Timestamp};

/// How long a dialog may take to be drawn and seen, or to be seen gone.
pub const SEEN_WITHIN: Span = Span::seconds(4);
/// A look that shows no dialog may have been taken before one this young was drawn.
pub const LOOKS_LAG: Span = Span::seconds(1);

/// An agent's state, and since when it has been in it.
pub type Seen = (State, Timestamp);

/// Whether it belongs to the spell that the agent has now been blocked for.
pub fn is_of_this_spell(dialog: &Dialog, (state, since): Seen) -> bool {
    state == State::Blocked && since <= dialog.at + SEEN_WITHIN
}

/// Whether the agent waits for the person's word on it.
pub fn is_waiting(dialog: &Dialog, seen: Seen, is_running: impl Fn(u32) -> bool) -> bool {
    match dialog.state {
        DialogState::Held { hook } => is_running(hook),
        DialogState::Open { hook } => is_running(hook) && is_of_this_spell(dialog, seen),
        DialogState::InPane => is_of_this_spell(dialog, seen),
        DialogState::Answered { .. } | DialogState::Over => false,
    }
}

/// Whether it has been answered, and may still be on the screen.
pub fn is_closing(dialog: &Dialog, now: Timestamp) -> bool {
    matches!(dialog.state, DialogState::Answered { .. } | DialogState::Over) && !now.is_past(dialog.at, SEEN_WITHIN)
}

/// For an agent that draws no dialog while its hook runs. That is kept waiting only for a person who is not at the pane.
pub fn undrawn(hook: u32, is_away: bool) -> DialogState {
    if is_away { DialogState::Held { hook } } else { DialogState::InPane }
}

/// The state that its hook is to put it in.
pub fn next_state(dialog: &Dialog, state: State, is_away: impl FnOnce() -> bool, now: Timestamp) -> DialogState {
    match dialog.state {
        DialogState::Open { .. } | DialogState::Held { .. } if state == State::Exited => DialogState::Over,
        DialogState::Open { hook } if state != State::Blocked && now.is_past(dialog.at, SEEN_WITHIN) => {
            undrawn(hook, is_away())
        }
        DialogState::Held { hook } => undrawn(hook, is_away()),
        unchanged => unchanged,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::session::tests::secs;
    use crate::model::Id;
    use DialogState::*;

    fn dialog(state: DialogState) -> Dialog {
        Dialog { id: Id(1), agent: "ann".parse().unwrap(), at: secs(10), state, request: String::new() }
    }

    #[test]
    fn a_request_is_never_taken_for_a_later_dialog() {
        for (state, seen, is_running, wanted) in [
            (Open { hook: 1 }, (State::Blocked, secs(11)), true, true),
            (Open { hook: 1 }, (State::Blocked, secs(2)), true, true),
            (Open { hook: 1 }, (State::Blocked, secs(11)), false, false),
            (Open { hook: 1 }, (State::Blocked, secs(60)), true, false),
            (Open { hook: 1 }, (State::Working, secs(2)), true, false),
            (InPane, (State::Blocked, secs(11)), false, true),
            (InPane, (State::Blocked, secs(60)), false, false),
            (Held { hook: 1 }, (State::Working, secs(2)), true, true),
            (Held { hook: 1 }, (State::Working, secs(2)), false, false),
            (Answered { is_allowed: true }, (State::Blocked, secs(11)), true, false),
        ] {
            assert_eq!(is_waiting(&dialog(state), seen, |_| is_running), wanted, "{state:?} {seen:?}");
        }
    }

    #[test]
    fn a_hook_keeps_a_dialog_off_the_screen_only_while_the_person_is_away() {
        for (state, agent, is_away, at, wanted) in [
            (Open { hook: 1 }, State::Blocked, false, 9000, Open { hook: 1 }),
            (Open { hook: 1 }, State::Working, false, 11, Open { hook: 1 }),
            (Open { hook: 1 }, State::Working, false, 15, InPane),
            (Open { hook: 1 }, State::Working, true, 15, Held { hook: 1 }),
            (Held { hook: 1 }, State::Working, true, 9000, Held { hook: 1 }),
            (Held { hook: 1 }, State::Working, false, 11, InPane),
            (Held { hook: 1 }, State::Exited, true, 11, Over),
        ] {
            assert_eq!(next_state(&dialog(state), agent, || is_away, secs(at)), wanted, "{state:?} {agent} {at}");
        }
    }
}
