//! Ending an agent.

use super::panes;
use crate::core::session::Input;
use crate::model::{Actor, Agent, AgentName, Error, Party, Role};
use crate::service::home::Home;
use crate::service::tasks::{self, ending, supervise};
use crate::service::{Change, Team, remote, sessions};
use anyhow::{Result, bail, ensure};

/// Takes away every trace of an agent.
pub fn forget(team: &Team, name: &AgentName) -> Result<()> {
    team.write(|cx| cx.tx.remove_agent(name))?;
    let home = Home::at(&team.home.dir)?;
    if let Ok(pane) = panes::find(&home, name) {
        panes::release(&home, name, &pane)?;
    }
    std::fs::remove_dir_all(team.home.agent_dir(name)).ok();
    Ok(())
}

/// Ends an agent and cancels its tasks. Its conversation and its worktree stay.
pub fn close(team: &Team, actor: &Actor, agent: &Agent) -> Result<()> {
    let name = &agent.name;
    let is_theirs = tasks::may_direct(&team.view(), actor, &name.into())?;
    ensure!(
        is_theirs,
        Error::forbidden(
            format!("{name} is not your worker"),
            format!("its lead can close it; run `orca send {name} TEXT`")
        )
    );
    if agent.role == Role::Lead && agent.joined.is_none() {
        bail!(Error::refused(format!("{name} leads the team"), "to end it all, the person runs `orca stop`"));
    }
    end(team, &actor.into(), agent)
}

/// [`close`], for one who may.
pub fn end(team: &Team, by: &Party, agent: &Agent) -> Result<()> {
    remote::close(team, agent)?;
    team.write(|cx| mark_closed(cx, by, &agent.name))?;
    release(team, &agent.name)
}

/// Closes a worker that was opened for one task, unless more has come for it.
pub fn close_if_finished(team: &Team, name: &AgentName) -> Result<()> {
    let is_closed = team.write(|cx| {
        tasks::advance(cx)?;
        let has_finished = !cx.db.has_waking(name)? && supervise::has_finished(cx, name)?;
        if has_finished { mark_closed(cx, &Party::Orca, name).map(|()| true) } else { Ok(false) }
    })?;
    // One that is to be dismissed is ended there.
    if is_closed && !team.store.agent(name)?.is_for_one_task { release(team, name) } else { Ok(()) }
}

pub(super) fn mark_closed(cx: &Change, by: &Party, name: &AgentName) -> Result<()> {
    for task in cx.db.live_tasks()?.into_iter().filter(|task| task.is_for(name) && task.stage().is_none()) {
        ending::call_off(cx, by, task)?;
    }
    sessions::tell(cx, name, Input::Closed)?;
    supervise::died(cx, name, "was closed", "")?;
    // Mail from before must not open it again.
    cx.tx.stop_waking(name)
}

fn release(team: &Team, name: &AgentName) -> Result<()> {
    panes::list(&team.home)?.get(name).map_or(Ok(()), |pane| panes::release(&team.home, name, pane))
}
