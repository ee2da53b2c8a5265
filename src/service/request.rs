//! All that can be asked of a team. A request names kinds, profiles, hosts, agents and slugs; from an agent
//! never a command line, a pane or a key. Each says what it is answered with.

use crate::model::{Address, Error, ErrorKind, Id, MessageId, NewWorker, Span, TaskId, Terms};
use crate::worktree::Op;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize, derive_more::From)]
pub enum Request {
    Query(Query),
    Edit(Edit),
    Job(Job),
}

/// It changes nothing. A `name` is a name, a label or `lead`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// [`Roster`](super::agents::Roster).
    Who,
    /// [`AgentDetails`](super::agents::AgentDetails). The name may also be the id of a pane.
    Agent { name: String },
    /// [`Shown`](super::mail::reading::Shown).
    Show { id: Id },
    /// [`LogPage`](super::mail::reading::LogPage).
    Log { after: super::mail::reading::Bookmark, limit: u32, whole_bodies: bool },
    /// A list of [`TaskRow`](super::tasks::TaskRow).
    Tasks,
    /// [`TaskRow`](super::tasks::TaskRow).
    Task { id: TaskId },
    /// Why a running task is getting nowhere, if it is.
    Stall { id: TaskId },
    /// [`Claims`](super::mail::room::Claims), of everyone in the asker's room.
    Claims,
    /// A list of [`NeedRow`](super::needs::NeedRow).
    Needs,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub options: Vec<String>,
    pub default: Option<String>,
    pub deadline: Option<Span>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewTask {
    pub text: String,
    pub to: Option<String>,
    pub after: Vec<TaskId>,
    pub gate: bool,
    #[serde(default)]
    pub terms: Terms,
}

/// One transaction. If no courier runs, it can wait on disk for the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// A [`Receipt`](super::mail::Receipt) for each recipient, without the body.
    Send {
        to: Address,
        body: String,
        priority: u8,
        fyi: bool,
        question: Option<Question>,
        #[serde(default)]
        html: Option<String>,
    },
    /// [`Receipt`](super::mail::Receipt).
    Reply {
        to: MessageId,
        body: String,
    },
    /// These five: [`TaskRow`](super::tasks::TaskRow).
    AddTask(NewTask),
    Reject {
        id: TaskId,
        words: String,
    },
    Cancel {
        id: TaskId,
    },
    Discard {
        id: TaskId,
    },
    Retry {
        id: TaskId,
        to: Option<String>,
    },
    /// [`Reported`](super::tasks::ending::Reported).
    Done {
        report: String,
        failed: bool,
        subject: Option<String>,
    },
    /// A list of [`TaskRow`](super::tasks::TaskRow). It only queues them.
    Land {
        ids: Vec<TaskId>,
    },
    /// The asker has read how this task ended or landed, as a command's output.
    CollectReport {
        id: TaskId,
    },
    /// [`Claims`](super::mail::room::Claims), of others that these overlap. Paths are absolute.
    Claim {
        paths: Vec<PathBuf>,
    },
    Unclaim {
        paths: Vec<PathBuf>,
    },
    /// [`AgentDetails`](super::agents::AgentDetails), of the agent that the note is for.
    Note {
        name: String,
        body: String,
    },
    /// [`Inbox`](super::mail::reading::Inbox). Its mail is delivered by the `CloseInbox` that follows.
    OpenInbox {
        with_read: bool,
        with_surroundings: bool,
    },
    CloseInbox {
        ticket: super::mail::reading::Ticket,
        was_shown: bool,
    },
    /// A sentence.
    Approve {
        id: Id,
        yes: bool,
    },
    Standing {
        on: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub text: String,
    pub worker: NewWorker,
    pub after: Vec<TaskId>,
    pub handoff: bool,
    pub terms: Terms,
}

/// It runs tmux, git or ssh, and may take long.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Job {
    /// [`TaskRow`](super::tasks::TaskRow).
    Spawn(Spawn),
    /// These two: the agent's name.
    Close {
        name: String,
    },
    Keep {
        name: String,
    },
    /// [`Glimpse`](super::agents::Glimpse).
    Look {
        name: String,
        lines: usize,
    },
    /// [`Tail`](super::tail::Tail).
    Tail {
        name: String,
        turns: usize,
    },
    /// A text.
    Diff {
        id: TaskId,
    },
    /// [`Report`](super::report::Report).
    Report,
    /// [`Outcome`](crate::worktree::Outcome).
    Worktree(Op),
}

impl Request {
    /// Whether it is to be carried out even if its asker cannot wait for the answer.
    pub fn can_wait(&self) -> bool {
        matches!(self, Self::Edit(edit) if !matches!(edit, Edit::OpenInbox { .. }))
    }
}

/// What a request comes to, as it is written down.
pub type Answer = Result<serde_json::Value, Error>;

/// An error as it is shown or passed on, with its causes.
pub fn explain(error: &anyhow::Error) -> Error {
    // SQLite says everything twice.
    let depth = error.chain().position(|cause| cause.is::<rusqlite::Error>()).map_or(usize::MAX, |at| at + 1);
    let own = error.downcast_ref::<Error>();
    let words = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<Error>().map_or_else(|| cause.to_string(), |own| own.message.clone())
    };
    Error {
        kind: own.map_or(ErrorKind::Failed, |own| own.kind),
        message: error.chain().take(depth).map(words).collect::<Vec<_>>().join(": "),
        hint: own.and_then(|own| own.hint.clone()).or(crate::store::advice(error).map(String::from)),
    }
}
