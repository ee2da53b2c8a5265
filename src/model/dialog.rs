//! A request for permission, as an agent's hook has reported it.

use super::{AgentName, Id, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub struct Dialog {
    pub id: Id,
    pub agent: AgentName,
    /// When it came to be in this state.
    pub at: Timestamp,
    pub state: DialogState,
    pub request: String,
}

/// `hook` is the process that waits to give the agent an answer. It is tied to this request and to no other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DialogState {
    /// It can be answered in the pane or through the hook.
    Open {
        hook: u32,
    },
    /// The agent draws nothing until the hook has ended.
    Held {
        hook: u32,
    },
    InPane,
    Answered {
        is_allowed: bool,
    },
    Over,
}

impl Dialog {
    pub fn hook(&self) -> Option<u32> {
        match self.state {
            DialogState::Open { hook } | DialogState::Held { hook } => Some(hook),
            _ => None,
        }
    }
}
