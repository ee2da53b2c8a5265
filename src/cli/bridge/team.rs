//! The bridge towards an agent of an orca team, where a message is mail and no key is pressed.

use super::{Command, identity, print_lines};
use crate::bridge::Bridge;
use crate::bridge::ledger::Ledger;
use crate::cli::caller::{self, Caller};
use crate::cli::{agents, mail, output};
use crate::model::{Error, ErrorKind};
use crate::pane::input;
use crate::service::agents::AgentDetails;
use crate::service::folder::Folder;
use crate::service::home::Home;
use crate::sys;
use anyhow::{Result, bail, ensure};

/// Serves a launched agent's command towards its own team. False if the target is not in that team.
/// A sandboxed agent cannot reach tmux, so this goes by the courier.
pub fn within(target: &str, command: &Command, json: bool) -> Result<bool> {
    let Some(own) = caller::launched().and_then(|_| caller::member().transpose()).transpose()? else {
        return Ok(false);
    };
    let caller = Caller::Agent(own.clone());
    // The agent may run commands towards its team's labels unprompted, so none may reach another pane.
    let is_peer = sys::env("ORCA_PEER").is_some_and(|peer| peer == target);
    let is_unknown = |error: &anyhow::Error| {
        error
            .downcast_ref::<Error>()
            .is_some_and(|error| matches!(error.kind, ErrorKind::NotFound | ErrorKind::Refused))
    };
    match agents::details(&caller, target) {
        Ok(agent) => in_team(&caller, &own, &agent, target, command, json).map(|()| true),
        Err(error) if !is_unknown(&error) => Err(error),
        Err(_) if is_peer => bail!("{target} is not in your team now; run `orca who`"),
        Err(_) => Ok(false),
    }
}

/// An agent's commands towards its own team, none of which touches tmux.
fn in_team(
    caller: &Caller,
    own: &Folder,
    agent: &AgentDetails,
    target: &str,
    command: &Command,
    json: bool,
) -> Result<()> {
    let (name, pane) = (&agent.name, agent.pane.as_deref().unwrap_or_default());
    let ledger = || Ledger::open(&own.outbox(), name);
    match command {
        Command::Resolve { .. } => output::say(pane),
        Command::Read { lines, .. } => {
            let lines = if agent.closed {
                format!("({name} is closed; a message reopens it)")
            } else {
                agents::look(caller, agent, *lines as usize)?.lines
            };
            ledger()?.note_read(&identity(), String::new())?;
            print_lines(pane, &lines, json)
        }
        Command::Wait { text, timeout, .. } => agents::wait(caller, &agent.label, text.as_ref(), *timeout),
        _ => match as_mail(caller, &agent.label, target, command, ledger()?)? {
            Some(()) => Ok(()),
            None => bail!(
                "{name} is in your team, whose panes only orca labels and types into; run `orca send {name} TEXT`"
            ),
        },
    }
}

/// A command for a pane that tmux marks as a team's. `None` if it is to be done as for any pane.
pub fn towards(bridge: &Bridge, dir: &std::path::Path, name: &str, command: &Command) -> Result<Option<()>> {
    if matches!(command, Command::Read { .. } | Command::Resolve { .. } | Command::Name { .. }) {
        return Ok(None);
    }
    let Ok(home) = Home::at(dir) else { return Ok(None) };
    let own = caller::member()?;
    let is_inside = own.as_ref().is_none_or(|own| own.team_dir() == home.dir);
    let to = if is_inside { home.label(name) } else { format!("{}/{name}", home.name) };
    let caller = own.map_or_else(|| Caller::person(home), |own| Ok(Caller::Agent(own)))?;
    if let Command::Wait { text, timeout, .. } = command {
        return is_inside.then(|| agents::wait(&caller, &to, text.as_ref(), *timeout)).transpose();
    }
    let done = as_mail(&caller, &to, bridge.target, command, Ledger::of_pane(&bridge.pane)?)?;
    ensure!(
        done.is_some() || !is_inside || caller.is_person(),
        "{name} is in your team, whose panes only orca types into; run `orca send {name} TEXT`"
    );
    Ok(done)
}

/// `message` and `send` post mail, and the Enter that follows a `message` presses nothing.
fn as_mail(caller: &Caller, to: &str, target: &str, command: &Command, mut ledger: Ledger) -> Result<Option<()>> {
    let me = identity();
    match command {
        Command::Message { text, .. } | Command::Send { text, .. } => {
            let (body, is_send) = (text.read()?, matches!(command, Command::Send { .. }));
            caller.may_speak()?;
            if !is_send {
                ledger.use_read(&me, target)?;
            }
            mail::send(caller, to, body, mail::Manner::default(), false)?;
            if is_send { Ok(Some(())) } else { ledger.note_unsent(&me).map(Some) }
        }
        Command::Keys { keys, .. }
            if matches!(&keys[..], [key] if input::is_enter(key)) && ledger.awaits_enter(&me) =>
        {
            ledger.use_read(&me, target)?;
            ledger.use_unsent(&me).map(Some)
        }
        _ => Ok(None),
    }
}
