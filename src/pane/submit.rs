//! The checks around a line's paste and its Enter. The bridge goes through them in one call, and the courier a step
//! at a time. Each stroke is [`type_if_unmoved`](super::input::type_if_unmoved).

use super::{Pane, line};
use crate::core::session::Holds;
use crate::kinds::rules::{Input, Reading, Rules};
use crate::kinds::screen::Screen;
use crate::model::Span;

/// What the box holds, beside `line`. A program without screen rules has no `reading`.
pub fn box_holds(screen: &Screen, reading: Option<&Reading>, line: &str) -> Holds {
    match reading.map(|reading| &reading.input) {
        Some(Input::Absent) => Holds::NoBox,
        Some(Input::Empty) => Holds::Nothing,
        Some(input) if input.is(line) => Holds::Ours { erasable: input.can_erase(line) },
        None if screen.ends_with(line) => Holds::Ours { erasable: true },
        None if screen.is_at_prompt() => Holds::Nothing,
        Some(Input::Text { .. }) | None => Holds::Draft,
    }
}

/// How long after a paste a program would take Enter for a part of it.
pub fn enter_delay(pane: &Pane, rules: Option<&Rules>) -> Span {
    let unbracketed = if pane.in_mode { line::UNBRACKETED_DELAY_MS } else { 0 };
    Span::millis(rules.map_or(unbracketed, Rules::enter_delay_ms).into())
}
