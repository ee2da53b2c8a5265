//! Commands on whole teams.

use super::args::Start;
use super::{agents, output};
use crate::config::Config;
use crate::courier::crew::lifecycle::{self, Roster};
use crate::courier::crew::panes;
use crate::courier::keeper;
use crate::kinds;
use crate::kinds::rules::State;
use crate::store::messages::Status;
use crate::sys::{clock, text};
use crate::team::caller::{self, person_only};
use crate::team::home::Home;
use crate::team::{HUMAN, Team, primer};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::path::PathBuf;

/// The team that was named, this folder's only one, or the person's pick among several.
fn pick(named: Option<&str>) -> Result<Option<Home>> {
    if let Some(name) = named {
        crate::git::here().iter().try_for_each(|here| crate::team::moved::follow(here))?;
        return Home::named(name).map(Some);
    }
    let mut homes = caller::teams_here()?;
    if homes.len() > 1 && output::has_terminal() {
        for (home, number) in homes.iter().zip(1..) {
            let agents: Vec<String> =
                home.specs().iter().map(|spec| format!("{} ({})", spec.name, spec.agent)).collect();
            output::note(&format!(
                "{number}. {}, {}: {}",
                home.name,
                if home.is_running() { "running" } else { "stopped" },
                text::some(&agents, 4)
            ));
        }
        let choice = output::prompt("Which team?")?;
        let chosen =
            homes.iter().zip(1..).position(|(home, number)| choice == home.name || choice.parse() == Ok(number));
        return Ok(Some(homes.remove(chosen.context("no team was chosen; answer with its number, or give --team")?)));
    }
    (!homes.is_empty()).then(|| caller::only(homes)).transpose()
}

/// Whether the options ask for nothing that this team lacks.
fn fits(start: &Start, home: &Home) -> bool {
    let specs = home.specs();
    let first_workers = specs.iter().filter(|spec| spec.name == format!("worker-{}", spec.number)).count();
    start.lead.as_ref().is_none_or(|lead| specs.first().is_some_and(|spec| spec.agent == *lead))
        && start.worker.as_ref().is_none_or(|worker| *worker == home.info.worker)
        && start.workers.is_none_or(|workers| usize::from(workers) <= first_workers)
        && (start.workflow.is_none() || start.workflow == home.info.workflow)
        && (!start.worktree || home.info.worktrees)
}

pub fn start(start: &Start, named: Option<&str>, json: bool) -> Result<()> {
    ensure!(caller::launched().is_none(), "you are in a team already; for another worker run `orca spawn TEXT`");
    crate::tmux::check_version()?;
    let config = Config::load()?;
    let prompt = Some(start.prompt.join(" ")).filter(|prompt| !prompt.trim().is_empty());
    let picked = if start.new { None } else { pick(named)? };
    let lock = Home::lock_all()?;
    // Another `orca` may have made the team while this one waited.
    let existing = if start.new || picked.is_some() { picked } else { pick(named)? };
    let existing = match existing {
        Some(home)
            if fits(start, &home) && home.specs().iter().any(|spec| spec.joined.is_none() || home.is_running()) =>
        {
            Some(home)
        }
        Some(home) if home.is_running() => bail!(
            "team {} runs here with other options; go back to it with `orca`, or start another with `orca --new`",
            home.name
        ),
        Some(home) => {
            output::note(&format!(
                "team {} had other options, and stays stopped; resume it with `orca --team {0}`, or delete it with `orca rm {0}`",
                home.name
            ));
            None
        }
        None => None,
    };
    let is_new = existing.is_none();
    let mut team = match existing {
        Some(home) => Team::open(Home::at(&home.dir)?)?,
        None => lifecycle::create(&config, &roster(start, &config), output::note)?,
    };
    if !is_new && panes::list(&team.home)?.is_empty() {
        keeper::stop(&team.home)?;
        lifecycle::place(&mut team.home.info);
    }
    team.home.info.stopped = false;
    team.home.save()?;
    let resumed = lifecycle::resume(&team, &config, prompt.as_deref(), output::note);
    let home = Home::at(&team.home.dir)?;
    if is_new && resumed.is_err() {
        lifecycle::stop(home.clone())?;
        std::fs::remove_dir_all(&home.dir)?;
    } else {
        keeper::ensure(&home)?;
        team.poke();
    }
    resumed?;
    drop(lock);

    let lead = home.specs().into_iter().next().unwrap_or_default().name;
    if !start.detach && (output::has_terminal() || !home.info.own_server) {
        return agents::go_to(&home, &lead);
    }
    await_start(&team)?;
    ensure!(
        team.store.agent(&lead)?.is_alive(),
        "the lead of team {} has exited; run `orca attach {lead}` to see why",
        home.name
    );
    output::note(&format!("team {} is running; run `orca` to watch it", home.name));
    if json { output::json(&row(&home)) } else { output::say(&home.name) }
}

fn roster(start: &Start, config: &Config) -> Roster {
    Roster {
        lead: start.lead.clone().unwrap_or_else(|| lifecycle::default_agent(config.lead.as_ref(), &kinds::LEADS)),
        worker: start
            .worker
            .clone()
            .unwrap_or_else(|| lifecycle::default_agent(config.worker.as_ref(), &kinds::WORKERS)),
        workers: start.workers.unwrap_or(1).into(),
        workflow: start.workflow.clone(),
        worktrees: start.worktree,
    }
}

/// With nobody watching the panes, says what the team waits for and what went wrong.
fn await_start(team: &Team) -> Result<()> {
    let mut said = String::new();
    clock::poll(std::time::Duration::from_secs(20), || {
        let starting =
            team.store.agents()?.into_iter().filter(|agent| agent.state == State::Starting && agent.host.is_none());
        let names = text::some(&starting.map(|agent| agent.name).collect::<Vec<_>>(), 4);
        if !names.is_empty() && std::mem::replace(&mut said, names.clone()).is_empty() {
            output::note(&format!("waiting for {names} to show a prompt"));
        }
        Ok(names.is_empty().then_some(()))
    })?;
    for agent in team.store.agents()?.iter().filter(|agent| !agent.closed && !agent.joined) {
        match agent.state {
            State::Blocked => {
                output::note(&format!("{} shows a dialog, which is yours to answer; run `orca attach {0}`", agent.name))
            }
            State::Exited | State::Unknown | State::Starting => {
                output::note(&format!("{} shows as {}; run `orca attach {0}` to see why", agent.name, agent.state))
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn stop(named: Option<&str>, yes: bool) -> Result<()> {
    ensure!(caller::launched().is_none(), "only the person can stop the team; use `orca send human` to ask");
    let home = pick(named)?.context("this folder has no team; run `orca ps`")?;
    let busy = |team: Team| -> Result<bool> {
        Ok(!team.store.live_tasks()?.is_empty()
            || team.store.agents()?.iter().any(|agent| agent.state == State::Working))
    };
    if !yes && home.is_running() && Team::open(home.clone()).and_then(busy).unwrap_or(false) {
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
struct Row {
    name: String,
    root: PathBuf,
    socket: String,
    running: bool,
    courier_pid: Option<u32>,
    dir: PathBuf,
}

fn row(home: &Home) -> Row {
    let running = home.is_running() || has_live_pane(home);
    let (name, root, socket) = (home.name.clone(), home.info.root.clone(), home.info.socket.clone());
    Row { name, root, socket, running, courier_pid: home.courier_pid(), dir: home.dir.clone() }
}

fn has_live_pane(home: &Home) -> bool {
    !home.info.stopped && panes::list(home).map_or(true, |panes| panes.values().any(|pane| pane.alive))
}

pub fn ps(json: bool) -> Result<()> {
    let rows: Vec<Row> = Home::all().iter().map(row).collect();
    output::list(json, &rows, ["TEAM", "STATE", "ROOT"], |row| {
        [row.name.clone(), if row.running { "running" } else { "stopped" }.into(), row.root.display().to_string()]
    })
}

pub fn rm(name: &str, force: bool) -> Result<()> {
    ensure!(caller::launched().is_none(), "only the person can delete a team; use `orca send human` to ask");
    let (_lock, home) = (Home::lock_all()?, Home::named(name)?);
    ensure!(
        !has_live_pane(&home) && (home.info.serves.is_none() || !home.is_running()),
        "team {name} is running; run `orca stop --team {name}` first"
    );
    if !force {
        let anyway = format!("to delete it all the same, run `orca rm {name} --force`");
        let store = Team::open(home.clone()).with_context(|| anyway.clone())?.store;
        let names = store.agents()?.into_iter().map(|agent| agent.name).chain([HUMAN.into()]);
        let mail = names
            .map(|name| Ok(store.has_waking(&name)? || !store.ids(&name, Status::Held, 1)?.is_empty()))
            .collect::<Result<Vec<bool>>>()?;
        ensure!(
            store.live_tasks()?.is_empty() && !mail.contains(&true),
            "team {name} has open tasks or undelivered mail; {anyway}"
        );
    }
    keeper::stop(&home)?;
    panes::list(&home)?.iter().try_for_each(|(agent, pane)| panes::release(&home, agent, pane))?;
    std::fs::remove_dir_all(&home.dir)?;
    output::say(format!("deleted {name}"))
}

pub fn prune() -> Result<()> {
    person_only("delete teams")?;
    for home in Home::all().iter().filter(|home| !has_live_pane(home)) {
        if let Err(error) = rm(&home.name, false) {
            output::say(format!("kept {}: {error}", home.name))?;
        }
    }
    Ok(())
}

pub fn join(named: Option<&str>, name: Option<&str>, as_lead: bool) -> Result<()> {
    if let Some((home, name)) = caller::member()? {
        bail!("you are {name} in team {} already; run `orca who`", home.name);
    }
    let _lock = Home::lock_all()?;
    // A stopped team of launched agents is the person's to resume.
    let mut here = caller::teams_here()?;
    here.retain(|home| home.is_running() || home.specs().iter().all(|spec| spec.joined.is_some()));
    let home = match named {
        Some(name) => Some(Home::named(name)?),
        None => (!here.is_empty()).then(|| caller::only(here)).transpose()?,
    };
    let (team, spec) = lifecycle::join(home, name, as_lead)?;
    output::say(format!(
        "joined team {} as {}\n{}",
        team.home.name,
        spec.name,
        primer::role(&team.home.info, &spec).trim_end()
    ))
}
