//! The words that every layer shares: names, ids, times, states and errors. No behaviour lives here
//! beyond parsing and printing them.

mod agent;
mod backlog;
mod dialog;
mod error;
mod ids;
mod message;
mod names;
mod spend;
mod task;
mod time;
mod tone;
mod work;

pub use agent::{Agent, Delivery, Ending, Joined, Role, State};
pub use backlog::{Backlog, Halt, Orders, Streak};
pub use dialog::{Dialog, DialogState};
pub use error::{Error, ErrorKind};
pub use ids::{Id, MessageId, TaskId};
pub use message::{Destination, MAX_AS_JSON, MAX_BODY, Message, Origin, Purpose, Reason, Status, check_html};
pub use names::{Actor, Address, AgentName, Party, TeamName, is_name};
pub use spend::{Spend, Tokens, count_of_tokens};
pub use task::{Assignee, Blocker, Clock, Gate, NewWorker, Outcome, Progress, Task, TaskState, Tending, Way};
pub use time::{Span, Timestamp};
pub use tone::Tone;
pub use work::{Check, CommitId, Frozen, Hold, Landing, Objection, Obstacle, Patch, Setback, Stage, Terms, Work};
