//! What an agent program really is, as against what orca believes of it.

use orca::core::session::{Holds, Look};
use orca::model::{MessageId, State, Timestamp};

#[derive(Default)]
pub struct Program {
    pub kind: &'static str,
    pub has_hooks: bool,
    pub dead: bool,
    pub dialog: bool,
    /// When its usage limit ends.
    pub limit: Option<Timestamp>,
    pub input: String,
    pub turn: Option<u32>,
    /// What hooks gave it that the model has yet to see, and whether Esc would drop that.
    pub unanswered: Vec<(String, bool)>,
    pub conversation: Vec<MessageId>,
    shown: String,
}

/// The mail in a hook's text.
pub fn ids_in(context: &str) -> impl Iterator<Item = MessageId> {
    context
        .lines()
        .filter_map(|line| line.strip_prefix('[')?.split_once(" #")?.1.split_once(' ')?.0.parse().ok().map(MessageId))
}

/// A message as it is typed.
pub fn typed(id: MessageId) -> String {
    format!("[typed #{id} ]")
}

impl Program {
    pub fn new(kind: &'static str, has_hooks: bool) -> Self {
        Self { kind, has_hooks, ..Self::default() }
    }

    pub fn kill(&mut self) {
        *self = Self {
            dead: true,
            conversation: std::mem::take(&mut self.conversation),
            ..Self::new(self.kind, self.has_hooks)
        };
    }

    /// Its screen, beside the line that orca would type.
    pub fn look(&mut self, line: &str) -> Look {
        let state = match self {
            Self { dialog: true, .. } => State::Blocked,
            Self { turn: Some(_), .. } => State::Working,
            Self { limit: Some(_), .. } => State::Limited,
            _ => State::Idle,
        };
        let holds = match self.input.as_str() {
            _ if self.dialog => Holds::NoBox,
            "" => Holds::Nothing,
            input if input == line => Holds::Ours { erasable: true },
            _ => Holds::Draft,
        };
        let shown = format!("{state} {}", self.input);
        let changed = std::mem::replace(&mut self.shown, shown.clone()) != shown;
        let echoed = self.conversation.iter().any(|&id| typed(id) == line);
        Look { state, holds, changed, echoed, resets_at: self.limit, ..Look::default() }
    }
}
