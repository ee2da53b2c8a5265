//! A list that a team works through with no lead.

use super::{Span, TaskId, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What the person has asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// Where its items land, as a full ref.
    pub branch: String,
    /// Orca named that branch, and the person did not.
    pub is_own_branch: bool,
    /// How many are worked on at once.
    pub places: usize,
    /// How many more may be open without a place. Each keeps its worker running.
    pub most_aside: usize,
    /// Kinds, profiles or command lines. The first that is not at a usage limit gets the next item.
    pub agents: Vec<String>,
    pub review: Option<String>,
    pub timeout: Option<Span>,
    /// In tokens, for one run.
    pub budget: Option<i64>,
}

/// The tasks that ended last, which all failed in one way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    pub cause: String,
    pub tasks: Vec<TaskId>,
}

/// Why nothing new is started until the person runs it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Halt {
    Budget,
    /// `words` are the last one's report.
    Failures {
        tasks: Vec<TaskId>,
        words: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    pub orders: Orders,
    /// The tokens of earlier runs.
    pub spent_before: i64,
    /// Until when each agent is at a usage limit.
    pub limits: BTreeMap<String, Timestamp>,
    pub streak: Streak,
    pub halt: Option<Halt>,
}
