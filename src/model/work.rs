//! A task's work in a worktree: where it starts, the commit that it ends as, and its way onto a branch.

use super::{Party, Span, TaskId, Timestamp};
use derive_more::Display;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A commit's whole id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Display, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CommitId(String);

impl CommitId {
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

impl TryFrom<String> for CommitId {
    type Error = super::Error;
    fn try_from(id: String) -> Result<Self, Self::Error> {
        match [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            true => Ok(Self(id)),
            false => Err(super::Error::failed("that is not a commit's id", "run `orca doctor`")),
        }
    }
}

impl std::ops::Deref for CommitId {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

/// The changes from one commit to a later one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Patch {
    pub start: CommitId,
    pub end: CommitId,
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }
}

/// A worktree as it was when its worker reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    pub commit: CommitId,
    pub subject: Option<String>,
}

/// What a task's giver asks for, beyond its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// It lands without being asked.
    pub land: bool,
    /// The kind or profile that must approve its result.
    pub review: Option<String>,
    pub timeout: Option<Span>,
}

impl Terms {
    pub fn need_a_worktree(&self) -> bool {
        self.land || self.review.is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// The worktree that it is done in.
    pub slug: String,
    pub tree_id: String,
    /// The branch that it lands on, as a full ref, and where that was when the work began.
    pub branch: String,
    pub forked_at: CommitId,
    /// That commit, with the results of `needs`, which had not landed. They land before this does.
    pub start: CommitId,
    pub needs: Vec<TaskId>,
    /// What it started from before it was put on a newer base. None of that is its own.
    pub earlier_starts: Vec<CommitId>,
    /// The files in which it was given conflicts to resolve.
    pub conflicts: Vec<PathBuf>,
    /// The tree as its worker last left it.
    pub frozen: Option<CommitId>,
    /// What an earlier try at the task left.
    pub left_before: Option<Patch>,
    /// The worker's own subject for the commit.
    pub subject: Option<String>,
    /// A hook has refused it, so its worker's own commits may hold what must not land.
    pub is_squashed: bool,
    /// The result: a line of commits on `start`.
    pub commit: Option<CommitId>,
    /// What it became on the branch.
    pub landed: Option<Patch>,
}

impl Work {
    pub fn result(&self) -> Option<Patch> {
        self.commit.clone().map(|end| Patch { start: self.start.clone(), end })
    }

    /// What its worker last left, or if that is nothing, what one before it did.
    pub fn saved(&self) -> Option<Patch> {
        let own = self.frozen.clone().map(|end| Patch { start: self.start.clone(), end });
        own.filter(|own| !own.is_empty()).or(self.left_before.clone())
    }

    /// Its result, if that changes something and has not landed.
    pub fn to_land(&self) -> Option<Patch> {
        self.result().filter(|patch| !patch.is_empty() && self.landed.is_none())
    }
}

/// What happens between a worker's `done` and the task's being done, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
pub enum Stage {
    #[display("its work is being committed")]
    Committing,
    #[display("it is being checked")]
    Checking,
    /// By this task, once that is added.
    #[display("it is in review{}", _0.map(|id| format!(", as task {id}")).unwrap_or_default())]
    Reviewing(Option<TaskId>),
    #[display("it is in the queue to land")]
    Landing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Check {
    Passed,
    Failed,
}

/// Why a result goes back to its worker.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Objection {
    Hook,
    Check,
    Review,
    Conflict,
    /// By its giver.
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setback {
    pub objection: Objection,
    /// One sentence, without its full stop.
    pub why: String,
    /// The end of a log, or a reviewer's words.
    pub details: String,
}

/// A standing request that a task land. It outlasts returns to the worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    pub by: Party,
    /// Its place in the queue.
    pub at: Timestamp,
    pub squash: bool,
    /// The branch is being moved to it, so it is too late to call it off.
    pub is_moving: bool,
}

impl Landing {
    pub fn new(by: Party, at: Timestamp) -> Self {
        Self { by, at, squash: false, is_moving: false }
    }
}

/// What keeps a result from going on, through no fault of its worker's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    /// In the checkout of the branch that it lands on.
    UncommittedChanges,
    RedBase,
    /// Work goes on at a result that it was built on, or in the checkout that it shares.
    OtherWork,
    /// Such as a signer that wants a passphrase, or no fence.
    Trouble,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub obstacle: Obstacle,
    /// With the next step.
    pub why: String,
    /// When it was last tried, and the pause before the next try.
    pub tried_at: Timestamp,
    pub pause: Span,
}
