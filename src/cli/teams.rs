//! Commands on whole teams.

use super::args::Start;
use super::caller::{self, person_only};
use super::{agents, init, output};
use crate::config::Config;
use crate::model::{Error, State, Tone};
use crate::service::crew::lifecycle;
use crate::service::home::Home;
use crate::service::teams::{self, Wanted};
use crate::service::{Team, health, leadless, moved, primer};
use crate::store::agents::Member;
use crate::sys::{clock, text};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::path::PathBuf;

/// The team that was named, this folder's only one, or the person's pick among several.
fn pick(named: Option<&str>, here: fn() -> Result<Vec<Home>>) -> Result<Option<Home>> {
    if let Some(name) = named {
        crate::git::here().iter().try_for_each(|here| moved::follow(here))?;
        return Home::named(name).map(Some);
    }
    let mut homes = here()?;
    if homes.len() > 1 && output::has_terminal() {
        for (home, number) in homes.iter().zip(1..) {
            let agents: Vec<String> =
                agents_of(home).iter().map(|agent| format!("{} ({})", agent.name, agent.program)).collect();
            output::note(&format!(
                "{number}. {}, {}: {}",
                home.name,
                if home.is_running() { "running" } else { "stopped" },
                text::some(&agents, 4)
            ));
        }
        let choice = output::prompt("Which team?")?;
        let chosen =
            homes.iter().zip(1..).position(|(home, number)| choice == *home.name || choice.parse() == Ok(number));
        return Ok(Some(homes.remove(chosen.context("no team was chosen; answer with its number, or give --team")?)));
    }
    (!homes.is_empty()).then(|| caller::only(homes)).transpose()
}

fn agents_of(home: &Home) -> Vec<crate::model::Agent> {
    Team::open(home.clone()).and_then(|team| team.store.agents()).unwrap_or_default()
}

pub fn start(start: &Start, named: Option<&str>, json: bool) -> Result<()> {
    ensure!(caller::launched().is_none(), "you are in a team already; for another worker run `orca spawn TEXT`");
    crate::tmux::check_version()?;
    let config = Config::load()?;
    let prompt = Some(start.prompt.join(" ")).filter(|prompt| !prompt.trim().is_empty());
    let picked = if start.new { None } else { pick(named, teams::here_with_leads)? };
    let lock = Home::lock_all()?;
    if let Some(home) = picked.as_ref().filter(|home| home.info.is_leadless()) {
        leadless::wake(&mut Team::open(home.clone())?)?;
        return output::say(format!(
            "team {} has no lead, and goes on by itself; see `orca top --team {0}`",
            home.name
        ));
    }
    // Another `orca` may have made the team while this one waited.
    let existing = if start.new || picked.is_some() { picked } else { pick(named, teams::here_with_leads)? };
    let (lead, worker, workflow) = (start.lead.clone(), start.worker.clone(), start.workflow.clone());
    let wanted = Wanted {
        lead,
        worker,
        workers: start.workers.map(Into::into),
        workflow,
        worktrees: start.worktree,
        unattended: start.unattended,
        prompt,
    };
    let is_first = existing.is_none() && !start.new;
    let team = teams::start(&config, &wanted, existing, output::note)?;
    drop(lock);
    if is_first {
        init::mention(&team.home.info.checkout);
    }

    let (home, lead) = (&team.home, team.store.agents()?.into_iter().next().context("the team has no agents")?);
    if !start.detach && (output::has_terminal() || !home.info.own_server) {
        return agents::go_to(&team, &lead, false);
    }
    await_start(&team)?;
    ensure!(
        team.store.session(&lead.name)?.is_alive(),
        "the lead of team {} has exited; run `orca attach {}` to see why",
        home.name,
        lead.name
    );
    output::note(&format!("team {} is running; run `orca` to watch it", home.name));
    if json { output::json(&row(home)) } else { output::say(&*home.name) }
}

/// With nobody watching the panes, says what the team waits for and what went wrong.
fn await_start(team: &Team) -> Result<()> {
    let mut said = String::new();
    clock::poll(std::time::Duration::from_secs(20), || {
        let starting = team
            .store
            .members()?
            .into_iter()
            .filter(|member| member.session.state() == State::Starting && member.agent.is_here());
        let names = text::some(&starting.map(|member| member.agent.name.to_string()).collect::<Vec<_>>(), 4);
        if !names.is_empty() && std::mem::replace(&mut said, names.clone()).is_empty() {
            output::note(&format!("waiting for {names} to show a prompt"));
        }
        Ok(names.is_empty().then_some(()))
    })?;
    for Member { agent, session } in
        team.store.members()?.iter().filter(|member| !member.session.is_closed() && member.agent.joined.is_none())
    {
        match session.state() {
            State::Blocked => {
                output::note(&format!("{} shows a dialog, which is yours to answer; run `orca attach {0}`", agent.name))
            }
            State::Exited | State::Unknown | State::Starting => {
                output::note(&format!("{} shows as {}; run `orca attach {0}` to see why", agent.name, session.state()))
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn stop(named: Option<&str>, yes: bool) -> Result<()> {
    // An agent that was started by hand may stop the team that it began by joining. Nothing is lost by that.
    ensure!(caller::launched().is_none(), Error::only_the_person("stop the team"));
    let home = pick(named, teams::here)?.context("this folder has no team; run `orca ps`")?;
    if !yes && home.is_running() && teams::is_busy(&home).unwrap_or(false) {
        ensure!(
            output::has_terminal(),
            "team {} has work under way; to stop it all the same, run `orca stop --yes`",
            home.name
        );
        let answer =
            output::prompt(&format!("Team {} has work under way, which `orca` can resume. Stop it? [y/N]", home.name))?;
        ensure!(answer.to_lowercase().starts_with('y'), "nothing was stopped");
    }
    let (_lock, name) = (Home::lock_all()?, home.name.clone());
    lifecycle::stop(home)?.iter().try_for_each(output::say)?;
    output::say(format!("stopped {name}"))
}

#[derive(Serialize)]
pub struct Row {
    name: String,
    root: PathBuf,
    socket: String,
    running: bool,
    courier_pid: Option<u32>,
    dir: PathBuf,
    /// What is wrong with it, and the fix.
    fault: Option<String>,
    #[serde(skip)]
    is_stalled: bool,
}

pub fn row(home: &Home) -> Row {
    let (running, fault) = (home.is_running() || health::has_live_pane(home), health::fault(home));
    let (name, root, socket) = (home.name.to_string(), home.info.root.clone(), home.info.socket.clone());
    let (is_stalled, fault) =
        (fault.as_ref().is_some_and(health::Fault::stops_mail), fault.map(|fault| fault.to_string()));
    Row { name, root, socket, running, courier_pid: home.courier_pid(), dir: home.dir.clone(), fault, is_stalled }
}

pub fn ps(json: bool) -> Result<()> {
    let rows: Vec<Row> = Home::all().iter().map(row).collect();
    let state = |row: &Row| match (row.is_stalled, row.running) {
        (true, _) => ("stalled", Tone::Bad),
        (false, true) => ("running", Tone::Busy),
        (false, false) => ("stopped", Tone::Plain),
    };
    let cells = |row: &Row| [row.name.clone(), state(row).0.into(), row.root.display().to_string()];
    output::list_with_tones(json, &rows, ["TEAM", "STATE", "ROOT"], |row| state(row).1, cells)?;
    let faults =
        rows.iter().filter(|_| !json).filter_map(|row| Some(format!("team {}: {}", row.name, row.fault.as_ref()?)));
    faults.into_iter().try_for_each(output::say)
}

pub fn rm(name: &str, force: bool) -> Result<()> {
    person_only("delete a team")?;
    teams::remove(name, force)?;
    output::say(format!("deleted {name}"))
}

pub fn prune() -> Result<()> {
    person_only("delete teams")?;
    for home in Home::all().iter().filter(|home| !health::has_live_pane(home)) {
        if let Some(list) = teams::list_of(home) {
            output::say(format!(
                "kept {}: it knows which items of {} have landed; run `orca rm {0}`",
                home.name,
                list.display()
            ))?;
        } else if let Err(error) = rm(&home.name, false) {
            output::say(format!("kept {}: {error}", home.name))?;
        }
    }
    Ok(())
}

pub fn join(named: Option<&str>, name: Option<&str>, as_lead: bool) -> Result<()> {
    if let Some(own) = caller::member()? {
        bail!("you are {} in team {} already; run `orca who`", own.actor, own.team_name());
    }
    let _lock = Home::lock_all()?;
    // A stopped team of launched agents is the person's to resume.
    let mut here = teams::here_with_leads()?;
    here.retain(|home| home.is_running() || agents_of(home).iter().all(|agent| agent.joined.is_some()));
    let home = match named {
        Some(name) => Some(Home::named(name)?),
        None => (!here.is_empty()).then(|| caller::only(here)).transpose()?,
    };
    let (team, agent) = lifecycle::join(home, name, as_lead, caller::fingerprint())?;
    output::say(format!(
        "joined team {} as {}\n{}",
        team.home.name,
        agent.name,
        primer::role(&team.home.info, &agent).trim_end()
    ))
}
