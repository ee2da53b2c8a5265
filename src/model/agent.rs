//! Who an agent is, and the states that it is seen in.

use super::AgentName;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Lead,
    Worker,
    Peer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    #[default]
    Starting,
    Idle,
    Working,
    Blocked,
    Limited,
    Exited,
    Unknown,
}

/// How a turn ended, where it did not simply finish.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Interrupted,
    Error,
}

/// How mail gets in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Delivery {
    /// It is rung, and its hooks take the mail.
    #[default]
    Hooks,
    /// Typed, when the screen rules say that it is safe.
    Typed,
    /// Typed, when the screen is still.
    Blind,
}

/// How to recognise an agent that the person started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    /// The value of its kind's marker variable.
    pub marker: String,
    /// `$TMUX` and `$TMUX_PANE`.
    pub place: String,
}

/// An agent's identity, and how to start it. What it is doing is in its session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub name: AgentName,
    pub role: Role,
    pub lead: Option<AgentName>,
    /// Its place among the team's agents; the first worker has 1.
    pub number: u32,
    /// A kind, a profile or a command line.
    pub program: String,
    /// The kind that this runs, or else the name of its command.
    pub kind: String,
    pub model: Option<String>,
    pub instructions: String,
    pub checkout: PathBuf,
    /// The folder that it was last started in, if that is not its checkout.
    pub started_in: Option<PathBuf>,
    /// The slug of its worktree, and the id that tells that from others that have had the slug.
    pub worktree: Option<String>,
    pub worktree_id: String,
    /// The machine that it runs on, if not this one.
    pub host: Option<String>,
    pub joined: Option<Joined>,
    /// Orca opened it for one task, and takes it and its worktree away afterwards.
    pub is_for_one_task: bool,
}

impl Agent {
    pub fn new(name: AgentName, role: Role, program: &str, checkout: &Path) -> Self {
        Self {
            name,
            role,
            lead: None,
            number: 0,
            program: program.into(),
            kind: program.into(),
            model: None,
            instructions: String::new(),
            checkout: checkout.into(),
            started_in: None,
            worktree: None,
            worktree_id: String::new(),
            host: None,
            joined: None,
            is_for_one_task: false,
        }
    }

    pub fn started_in(&self) -> &Path {
        self.started_in.as_ref().unwrap_or(&self.checkout)
    }

    /// It has, or had, a pane on this machine.
    pub fn is_here(&self) -> bool {
        self.host.is_none()
    }

    /// Orca started it here, and so can start it again.
    pub fn is_launched_here(&self) -> bool {
        self.is_here() && self.joined.is_none()
    }
}
