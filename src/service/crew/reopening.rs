//! Starting an agent that has run before.

use super::launch;
use crate::core::session::Input;
use crate::kinds;
use crate::model::AgentName;
use crate::service::results::prepare;
use crate::service::tasks::supervise;
use crate::service::{Team, health, sessions};
use crate::sys::folders;
use anyhow::Result;

/// Starts an agent that is running and at rest again, in its conversation.
pub fn restart(team: &Team, name: &AgentName) -> Result<()> {
    launch::open(team, &health::config(&team.home).0, name, None)?;
    team.write(|cx| supervise::remind_of_task(cx, name))
}

/// Starts an agent in a new conversation.
pub fn start_afresh(team: &Team, name: &AgentName) -> Result<()> {
    team.write(|cx| {
        sessions::tell(cx, name, Input::ConversationLost).and_then(|()| launch::tell_of_fresh_start(cx, name))
    })?;
    folders::delete(&kinds::sign_in(&team.home.agent_dir(name)))?;
    launch::open(team, &health::config(&team.home).0, name, None)
}

/// Starts a closed or dead worker again. If that fails, whoever gave it work hears why.
pub fn reopen(team: &Team, name: &AgentName) -> Result<()> {
    if team.store.session(name)?.is_alive() {
        return Ok(());
    }
    team.write(|cx| supervise::remind_of_task(cx, name))?;
    let open = |()| launch::open(team, &health::config(&team.home).0, name, None);
    let attempt = || team.home.with_room(|| prepare::for_follow_up(team, name).and_then(open));
    // A team with no lead starts its own server, which may have been ending at that very moment.
    let again = |error| if team.home.info.is_leadless() { attempt() } else { Err(error) };
    let Err(error) = attempt().or_else(again) else { return Ok(()) };
    team.write(|cx| {
        sessions::tell(cx, name, Input::ReopenFailed)?;
        supervise::died(cx, name, &format!("could not be started again: {error:#}"), "")
    })
}
