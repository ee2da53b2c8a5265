//! What a state means to the person at a glance, and the colour that says so.

use super::{Progress, State, Status, Way};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Good,
    Busy,
    Waiting,
    Bad,
    Unsure,
}

impl Tone {
    /// By a name that tmux and the terminal libraries share.
    pub fn colour(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Good => Some("green"),
            Self::Busy => Some("cyan"),
            Self::Waiting => Some("yellow"),
            Self::Bad => Some("red"),
            Self::Unsure => Some("magenta"),
        }
    }
}

impl From<State> for Tone {
    fn from(state: State) -> Self {
        match state {
            State::Idle => Self::Good,
            State::Starting | State::Working => Self::Busy,
            State::Blocked | State::Limited => Self::Waiting,
            State::Exited => Self::Bad,
            State::Unknown => Self::Unsure,
        }
    }
}

impl From<Progress> for Tone {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Done => Self::Good,
            Progress::Running => Self::Busy,
            Progress::Waiting => Self::Waiting,
            Progress::Failed => Self::Bad,
            Progress::Cancelled => Self::Plain,
        }
    }
}

impl From<Way> for Tone {
    fn from(way: Way) -> Self {
        match way {
            Way::Done | Way::Landed => Self::Good,
            Way::Working | Way::Checking | Way::InReview => Self::Busy,
            Way::Waiting | Way::Queued | Way::SentBack => Self::Waiting,
            Way::Failed => Self::Bad,
            Way::Cancelled => Self::Plain,
        }
    }
}

impl From<Status> for Tone {
    fn from(status: Status) -> Self {
        match status {
            Status::Delivered | Status::Typed => Self::Good,
            Status::Offered => Self::Busy,
            Status::Held | Status::Queued => Self::Waiting,
            Status::Refused | Status::Expired => Self::Bad,
            Status::Withdrawn => Self::Plain,
        }
    }
}
