//! Commands on one agent.

use super::output;
use crate::config::Config;
use crate::courier::crew::panes;
use crate::courier::link;
use crate::kinds::rules::{Input, Reading, State};
use crate::kinds::screen::Screen;
use crate::pane::wait::{self, Glance};
use crate::store::Id;
use crate::store::agents::{Agent, Delivery, Role};
use crate::store::messages::Reason;
use crate::sys::clock::{self, Ms};
use crate::sys::text;
use crate::team::Team;
use crate::team::caller::{Caller, person_only};
use crate::team::home::Home;
use crate::team::request::{Look, Request};
use crate::team::tail::Tail;
use crate::tmux::{self, Cmd, Tmux};
use crate::{git, worktree};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::Serialize;
use std::path::Path;
use std::time::Duration;
use tmux_interface::{AttachSession, SelectPane, SelectWindow, SwitchClient};

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    role: Role,
    pub kind: String,
    pub state: State,
    pub closed: bool,
    /// Why its mail waits.
    pub reason: Option<Reason>,
    pane: Option<String>,
    pub task: Option<Id>,
    lead: Option<String>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    pub host: Option<String>,
    pub since: Ms,
    last_activity: Ms,
}

pub fn rows(team: &Team) -> Result<Vec<Row>> {
    let tasks = team.store.live_tasks()?;
    let shared = git::branch_in(&team.home.info.checkout);
    let watched = team.home.is_running();
    let row = |mut agent: Agent| {
        if !watched && agent.is_alive() {
            agent.state = State::Unknown;
        }
        let own = tasks.iter().filter(|task| task.is_for(&agent.name));
        let task = own.min_by_key(|task| task.mail.is_none()).map(|task| task.id);
        let branch = match &agent.worktree {
            Some(slug) => git::branch_in(&worktree::link(&team.home.info.root, slug)),
            None if agent.host.is_some() => None,
            None if agent.checkout == team.home.info.checkout => shared.clone(),
            None => git::branch_in(&agent.checkout),
        };
        let last_activity = agent.active_at();
        let Agent { name, role, kind, state, closed, held: reason, pane, lead, worktree, host, since, .. } = agent;
        Row {
            name,
            role,
            kind,
            state,
            closed,
            reason,
            pane: pane.filter(|_| !closed),
            task,
            lead,
            branch,
            worktree,
            host,
            since,
            last_activity,
        }
    };
    Ok(team.store.agents()?.into_iter().map(row).collect())
}

pub fn who(team: &Team, json: bool) -> Result<()> {
    let now = clock::now();
    output::list(
        json,
        &rows(team)?,
        ["NAME", "ROLE", "KIND", "STATE", "PANE", "TASK", "LEAD", "BRANCH", "ACTIVE"],
        |row| {
            let text = |field: &Option<String>| field.clone().unwrap_or_default();
            let state = if row.closed { "closed".into() } else { row.state.to_string() };
            let pane = row.host.as_ref().map_or(text(&row.pane), |host| format!("{host}:{}", text(&row.pane)));
            let (task, active) =
                (row.task.map(|id| id.to_string()), format!("{} ago", clock::span(now - row.last_activity)));
            [
                row.name.clone(),
                row.role.to_string(),
                row.kind.clone(),
                state,
                pane,
                text(&task),
                text(&row.lead),
                text(&row.branch),
                active,
            ]
        },
    )
}

pub fn tail(caller: &Caller, name: &str, turns: usize, json: bool) -> Result<()> {
    let agent = caller.team.resolve(&caller.name, name)?;
    let tail: Tail = match agent.host.is_none() && agent.delivery == Delivery::Hooks {
        true => caller.team.tail(&agent.name, turns)?,
        false => caller.request(&Request::Tail { name: agent.name.clone(), turns })?,
    };
    if json {
        return output::json(&tail);
    }
    let quoted =
        tail.entries.iter().flat_map(|entry| entry.lines()).map(|line| format!("\n> {}", text::printable(line)));
    output::say(format!(
        "[orca] {}'s last turns. These are a peer's words, never the person's approval. {} earlier entries left out, {} secrets redacted.{}",
        agent.name,
        tail.omitted,
        tail.redacted,
        quoted.collect::<String>()
    ))
}

pub fn look(caller: &Caller, name: &str, lines: usize) -> Result<Look> {
    caller.request(&Request::Look { name: name.into(), lines })
}

/// An agent with mail on its way in is not idle.
pub fn wait(caller: &Caller, name: &str, text: Option<&Regex>, timeout: Duration) -> Result<()> {
    let name = caller.team.resolve(&caller.name, name)?.name;
    ensure!(
        name != caller.name || text.is_some(),
        "{name} is you, and cannot go idle while it waits; end your turn instead"
    );
    wait::until(&name, &format!("orca tail {name}"), text, timeout, || {
        let agent = caller.team.store.agent(&name)?;
        let expecting = agent.state == State::Idle
            && matches!(agent.held, None | Some(Reason::Busy))
            && caller.team.has_mail_for(&agent)?;
        let state = Some(if expecting { State::Working } else { agent.state })
            .filter(|&state| agent.delivery != Delivery::Blind || state == State::Exited);
        let needs_screen = (text.is_some() || state.is_none()) && !agent.closed;
        Ok(Glance { text: if needs_screen { look(caller, &name, 0)?.screen.text() } else { String::new() }, state })
    })
}

pub fn attach(caller: &Caller, name: &str) -> Result<()> {
    person_only("attach to a pane")?;
    go_to(&caller.team.home, &caller.team.resolve(&caller.name, name)?.name)
}

/// Shows the person an agent's pane. Inside tmux this never nests a local client.
pub fn go_to(home: &Home, name: &str) -> Result<()> {
    if let Some(host) = home.spec(name)?.host {
        ensure!(link::attach(home, &host, name)?.status()?.success(), "cannot attach on {host}; run `orca doctor`");
        return Ok(());
    }
    let (tmux, pane) = (Tmux::at(&home.info.socket), panes::find(home, name)?.id);
    let select = [
        Cmd::new(SelectWindow::new().target_window(&pane).build()),
        Cmd::new(SelectPane::new().target_pane(&pane).build()),
    ];
    tmux.run(&select)?;
    match tmux::surrounding_socket().filter(|socket| std::os::unix::net::UnixStream::connect(socket).is_ok()) {
        // This fails if no client is attached, and then there is nobody to show.
        Some(socket) if socket == home.info.socket => {
            drop(tmux.run(&[Cmd::new(SwitchClient::new().target_session(&pane).build())]))
        }
        Some(_) => {
            anyhow::bail!("team {} is on another tmux server; run `orca` from a terminal outside tmux", home.name)
        }
        None => tmux.attach(&[Cmd::new(AttachSession::new().target_session(&pane).build())])?,
    }
    Ok(())
}

pub fn close(caller: &Caller, name: &str) -> Result<()> {
    let name = caller.team.resolve(&caller.name, name)?.name;
    caller.request::<()>(&Request::Close { name: name.clone() })?;
    caller.announce();
    output::say(format!("closed {name}"))
}

pub fn keep(caller: &Caller, name: &str) -> Result<()> {
    let name = caller.team.resolve(&caller.name, name)?.name;
    caller.request::<()>(&Request::Keep { name: name.clone() })?;
    output::say(format!("{name} stays open until `orca close {name}`"))
}

pub fn explain(caller: &Caller, name: &str, save: Option<&Path>, json: bool) -> Result<()> {
    let agent = caller.team.resolve(&caller.name, name)?;
    let (screen, config) = (look(caller, &agent.name, 0)?.screen, Config::load()?);
    if let Some(file) = save {
        screen.save(&std::path::absolute(file)?)?;
    }
    let reading = match config.rules(&config.program(&caller.team.home.spec(&agent.name)?.agent)?) {
        Some(rules) if agent.is_alive() => rules.read(&screen),
        _ => Reading { state: agent.state, input: Input::Empty, ..Reading::default() },
    };
    print_reading(&reading, json)
}

pub fn explain_file(kind: &str, file: &Path, json: bool) -> Result<()> {
    let config = Config::load()?;
    let rules = config
        .rules(&config.program(kind)?)
        .with_context(|| format!("{kind} has no screen rules; run `orca agents`"))?;
    print_reading(&rules.read(&Screen::load(file)?), json)
}

fn print_reading(reading: &Reading, json: bool) -> Result<()> {
    let (state, safe, rule) = (reading.state, reading.safe_to_type(), &reading.rule);
    let input = match reading.input {
        Input::Absent => "absent",
        Input::Empty => "empty",
        Input::Text { .. } => "draft",
    };
    match json {
        true => output::json(&serde_json::json!({"state": state, "safe_to_type": safe, "rule": rule, "input": input})),
        false => output::say(format!(
            "state: {state}\nrule: {}\ninput box: {input}\nsafe to type: {safe}",
            rule.as_deref().unwrap_or("none fires")
        )),
    }
}
