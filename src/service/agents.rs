//! The team's agents, as others see them.

use super::crew::panes;
use super::health::{self, Fault};
use super::home::Home;
use super::{Team, View, sessions};
use crate::core::session::Input;
use crate::kinds::screen::Screen;
use crate::model::{Agent, AgentName, Delivery, Error, Reason, Role, State, TaskId, Timestamp};
use crate::store::agents::Member;
use crate::tmux::Tmux;
use crate::{git, pane, worktree};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const MAX_LINES: usize = 100_000;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct AgentRow {
    pub name: AgentName,
    pub role: Role,
    pub kind: String,
    pub state: State,
    pub closed: bool,
    /// Why its mail waits.
    pub reason: Option<Reason>,
    pub pane: Option<String>,
    pub task: Option<TaskId>,
    pub lead: Option<AgentName>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    pub host: Option<String>,
    pub since: Timestamp,
    pub last_activity: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Roster {
    pub agents: Vec<AgentRow>,
    pub has_courier: bool,
    pub fault: Option<Fault>,
}

pub fn roster(view: &View) -> Result<Roster> {
    let (info, tasks, is_watched) = (&view.home.info, view.db.live_tasks()?, view.home.is_running());
    let shared = git::branch_in(&info.checkout);
    let row = |Member { agent, session }| {
        let own = tasks.iter().filter(|task| task.is_for(&agent.name));
        let branch = match &agent.worktree {
            Some(slug) => git::branch_in(&worktree::link(&info.root, slug)),
            None if !agent.is_here() => None,
            None if agent.checkout == info.checkout => shared.clone(),
            None => git::branch_in(&agent.checkout),
        };
        AgentRow {
            task: own.min_by_key(|task| !task.is_running()).map(|task| task.id),
            state: if is_watched || !session.is_alive() { session.state() } else { State::Unknown },
            closed: session.is_closed(),
            reason: session.held(),
            pane: session.pane().filter(|_| !session.is_closed()).map(String::from),
            since: session.since(),
            last_activity: session.active_at(),
            branch,
            name: agent.name,
            role: agent.role,
            kind: agent.kind,
            lead: agent.lead,
            worktree: agent.worktree,
            host: agent.host,
        }
    };
    Ok(Roster {
        agents: view.db.members()?.into_iter().map(row).collect(),
        has_courier: is_watched,
        fault: health::fault(view.home),
    })
}

/// How one agent stands.
#[derive(Serialize, Deserialize)]
pub struct AgentDetails {
    pub name: AgentName,
    pub label: String,
    pub program: String,
    /// One with mail on its way in is working.
    pub state: State,
    pub delivery: Delivery,
    pub closed: bool,
    pub pane: Option<String>,
}

pub fn details(view: &View, agent: &Agent) -> Result<AgentDetails> {
    let session = view.db.session(&agent.name)?;
    let is_expecting = session.state() == State::Idle
        && matches!(session.held(), None | Some(Reason::Busy))
        && session.wants_turn(view.db.has_waking(&agent.name)?);
    Ok(AgentDetails {
        name: agent.name.clone(),
        label: view.home.label(&agent.name),
        program: agent.program.clone(),
        state: if is_expecting { State::Working } else { session.state() },
        delivery: session.delivery(),
        closed: session.is_closed(),
        pane: session.pane().map(String::from),
    })
}

/// An agent's screen, and the last lines of its pane.
#[derive(Serialize, Deserialize)]
pub struct Glimpse {
    pub screen: Screen,
    pub lines: String,
}

pub fn glimpse(home: &Home, name: &AgentName, lines: usize) -> Result<Glimpse> {
    let found =
        pane::target::find(&Tmux::at(&home.info.socket), &panes::find(home, name)?.id, None, lines.min(MAX_LINES))?;
    Ok(Glimpse { screen: found.pane.screen, lines: found.lines })
}

pub fn keep(team: &Team, name: &AgentName) -> Result<()> {
    team.write(|cx| {
        ensure!(
            !cx.db.session(name)?.is_closed(),
            Error::refused(format!("{name} has closed already"), "mail reopens it, and then it can be kept")
        );
        sessions::tell(cx, name, Input::Kept)
    })
}
