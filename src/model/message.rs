//! Mail.

use super::{Error, Frozen, MessageId, Party, TaskId, Timestamp};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const MAX_BODY: usize = 10_000_000;
/// Parsing deeply nested tags takes time by the square of their number.
const MAX_HTML: usize = 1_000_000;
const MAX_TAGS: usize = 10_000;
/// The most that a message takes as JSON, where a body of control characters grows sixfold.
pub const MAX_AS_JSON: u64 = 7 * MAX_BODY as u64;

pub fn check_html(html: &str) -> Result<(), Error> {
    match html.len() <= MAX_HTML && html.matches('<').count() <= MAX_TAGS {
        true => Ok(()),
        false => Err(Error::refused("the HTML is over 1 MB or 10,000 tags", "shorten it, or send the path of a file")),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// Waits for the person's approval. Receipts call it queued.
    Held,
    Queued,
    Offered,
    Delivered,
    Typed,
    Refused,
    Expired,
    /// Its task was cancelled before it was handed over.
    Withdrawn,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Held | Self::Queued | Self::Offered)
    }

    /// The recipient may have seen it.
    pub fn is_out(self) -> bool {
        matches!(self, Self::Offered | Self::Delivered | Self::Typed)
    }
}

/// Why a message waits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reason {
    Busy,
    Dialog,
    Draft,
    Limited,
    Exited,
    #[serde(rename = "unknown screen")]
    #[strum(serialize = "unknown screen")]
    UnknownScreen,
    Unanswered,
    Approval,
    Loop,
    Fyi,
    Link,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    #[default]
    Text,
    /// `attempt` counts from 1.
    Task {
        task: TaskId,
        attempt: u32,
    },
    Report {
        task: TaskId,
        attempt: u32,
        failed: bool,
        evidence: String,
        /// From a host: the worker's tree as it was at `done`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        frozen: Option<Frozen>,
    },
    /// What came of asking that a task land.
    Landing {
        task: TaskId,
    },
    Cancel {
        task: TaskId,
    },
    Question {
        options: Vec<String>,
        default: Option<String>,
        deadline: Option<Timestamp>,
    },
    Reply {
        to: MessageId,
        by_default: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
pub enum Destination {
    Party(Party),
    /// Whoever works in this checkout.
    #[display("@room")]
    Room(PathBuf),
}

impl Destination {
    pub fn party(&self) -> Option<&Party> {
        if let Self::Party(party) = self { Some(party) } else { None }
    }
}

/// The original of a message that was copied from another store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// A team of this machine, or the other end of a link.
    pub source: String,
    pub id: MessageId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub from: Party,
    pub to: Destination,
    pub purpose: Purpose,
    pub status: Status,
    /// It starts a turn, and does not only ride along with one.
    pub wake: bool,
    pub urgent: bool,
    /// Somebody has yet to answer, approve or release it.
    pub open: bool,
    /// How many mails in a row, with no work between them, led to it.
    pub hops: u32,
    /// The loop breaker took away its power to wake.
    pub looped: bool,
    pub at: Timestamp,
    pub origin: Option<Origin>,
    /// For the person: what the web page shows in place of the body, which is then its text.
    pub html: Option<String>,
    pub body: String,
}

impl Message {
    /// Plain mail that wakes its recipient. The store gives it its id.
    pub fn new(from: Party, to: Destination, body: &str, at: Timestamp) -> Self {
        let (id, purpose, origin, html) = Default::default();
        Self {
            id,
            from,
            to,
            purpose,
            status: Status::Queued,
            wake: true,
            urgent: false,
            open: false,
            hops: 0,
            looped: false,
            at,
            origin,
            html,
            body: body.into(),
        }
    }

    /// The id that its sender knows it by.
    pub fn first_id(&self) -> MessageId {
        self.origin.as_ref().map_or(self.id, |origin| origin.id)
    }

    pub fn is_for(&self, party: &Party) -> bool {
        self.to.party() == Some(party)
    }

    pub fn is_question(&self) -> bool {
        matches!(self.purpose, Purpose::Question { .. })
    }

    /// The loop breaker holds it, and the person has not let it through.
    pub fn is_stopped_loop(&self) -> bool {
        self.looped && !self.wake
    }
}
