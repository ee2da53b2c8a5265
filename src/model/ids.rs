//! Messages, tasks and dialogs are numbered from one series, so that a number names one thing.

use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
pub struct MessageId(pub i64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
pub struct TaskId(pub i64);

/// A number as someone gave it, which may be any of them.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
pub struct Id(pub i64);

impl Id {
    pub fn as_message(self) -> MessageId {
        MessageId(self.0)
    }

    pub fn as_task(self) -> TaskId {
        TaskId(self.0)
    }
}

impl From<MessageId> for Id {
    fn from(id: MessageId) -> Self {
        Self(id.0)
    }
}

impl From<TaskId> for Id {
    fn from(id: TaskId) -> Self {
        Self(id.0)
    }
}
