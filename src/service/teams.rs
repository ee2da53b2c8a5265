//! Whole teams, for the person: finding one, starting it and deleting it.

use super::crew::lifecycle::{self, Lineup};
use super::crew::{binaries, keeper, panes};
use super::home::{Errand, Home};
use super::{Team, health, moved, remote};
use crate::config::Config;
use crate::git::Checkout;
use crate::kinds;
use crate::model::{Error, Party, Purpose, State, Status};
use crate::store::messages::{Body, Pick};
use crate::sys::folders;
use anyhow::{Context, Result, bail, ensure};

/// The options of `orca`. What is not given comes from the config, or from the team that is there.
pub struct Wanted {
    pub lead: Option<String>,
    pub worker: Option<String>,
    pub workers: Option<u32>,
    pub workflow: Option<String>,
    pub worktrees: bool,
    pub unattended: bool,
    pub prompt: Option<String>,
}

/// The teams of the current folder: the running ones, or else all.
pub fn here() -> Result<Vec<Home>> {
    here_among(|_| true)
}

/// The same, of those that have a lead or could have one.
pub fn here_with_leads() -> Result<Vec<Home>> {
    here_among(|home| !home.info.is_leadless())
}

pub fn all_here(counts: fn(&Home) -> bool) -> Result<Vec<Home>> {
    let here = Checkout::here()?;
    let is_here = |home: &Home| {
        !remote::is_host(home)
            && counts(home)
            && (folders::is_same(&home.info.root, &here.root) || !here.is_git && here.top.starts_with(&home.info.root))
    };
    let mut homes: Vec<Home> = Home::all().into_iter().filter(is_here).collect();
    if homes.is_empty() {
        moved::follow(&here.top)?;
        homes = Home::all().into_iter().filter(is_here).collect();
    }
    Ok(homes)
}

fn here_among(counts: fn(&Home) -> bool) -> Result<Vec<Home>> {
    let (here, mut homes) = (Checkout::here()?, all_here(counts)?);
    for narrower in [&(|home: &Home| home.info.checkout == here.top) as &dyn Fn(&Home) -> bool, &Home::is_running] {
        if homes.len() > 1 && homes.iter().any(narrower) {
            homes.retain(narrower);
        }
    }
    Ok(homes)
}

/// Of this folder's teams, the one in which something happened last.
pub fn latest_here() -> Result<Option<Home>> {
    let last_event = |home: &Home| Some(Team::open(home.clone()).ok()?.store.recent_events(0, 1).ok()?.pop()?.at);
    Ok(all_here(|_| true)?.into_iter().max_by_key(last_event))
}

/// Whether the options ask for nothing that this team lacks.
fn fits(wanted: &Wanted, team: &Team) -> Result<bool> {
    let (info, agents) = (&team.home.info, team.store.agents()?);
    let first_workers = agents.iter().filter(|agent| *agent.name == *format!("worker-{}", agent.number)).count();
    Ok(wanted.lead.as_ref().is_none_or(|lead| agents.first().is_some_and(|first| first.program == *lead))
        && wanted.worker.as_ref().is_none_or(|worker| *worker == info.worker)
        && wanted.workers.is_none_or(|workers| workers as usize <= first_workers)
        && (wanted.workflow.is_none() || wanted.workflow == info.workflow)
        && (!wanted.worktrees || info.worktrees)
        && (!wanted.unattended || info.unattended)
        && agents.iter().any(|agent| agent.joined.is_none() || team.home.is_running()))
}

fn lineup(wanted: &Wanted, config: &Config) -> Lineup {
    Lineup {
        lead: wanted.lead.clone().unwrap_or_else(|| lifecycle::default_agent(config.lead.as_ref(), kinds::all)),
        worker: wanted
            .worker
            .clone()
            .unwrap_or_else(|| lifecycle::default_agent(config.worker.as_ref(), kinds::workers)),
        workers: wanted.workers.unwrap_or(1),
        workflow: wanted.workflow.clone(),
        worktrees: wanted.worktrees,
        unattended: wanted.unattended,
    }
}

/// Brings back `existing` if it fits, and otherwise starts a new team. The caller holds [`Home::lock_all`].
pub fn start(config: &Config, wanted: &Wanted, existing: Option<Home>, progress: impl Fn(&str)) -> Result<Team> {
    let existing = match existing.map(|home| Team::open(Home::at(&home.dir)?)).transpose()? {
        Some(team) if fits(wanted, &team)? => Some(team),
        Some(Team { home, .. }) if home.is_running() => bail!(Error::refused(
            format!("team {} runs here with other options", home.name),
            "go back to it with `orca`, or start another with `orca --new`"
        )),
        Some(Team { home: Home { name, .. }, .. }) => {
            progress(&format!(
                "team {name} had other options, and stays stopped; resume it with `orca --team {name}`, or delete it with `orca rm {name}`"
            ));
            None
        }
        None => None,
    };
    let is_new = existing.is_none();
    let mut team = existing.map_or_else(|| lifecycle::create(config, &lineup(wanted, config), &progress), Ok)?;
    let (has_new_binaries, has_no_panes) =
        (binaries::refresh(&team.home)?, !is_new && panes::list(&team.home)?.is_empty());
    if has_new_binaries || has_no_panes {
        keeper::stop(&team.home)?;
    }
    if has_no_panes {
        lifecycle::place(&mut team.home.info);
    }
    team.home.info.stopped = false;
    team.home.save()?;
    let resumed = lifecycle::resume(&team, config, wanted.prompt.as_deref(), progress);
    team.home = Home::at(&team.home.dir)?;
    if is_new && resumed.is_err() {
        lifecycle::stop(team.home.clone())?;
        std::fs::remove_dir_all(&team.home.dir)?;
    } else {
        keeper::ensure(&team.home)?;
        team.poke();
    }
    resumed.map(|()| team)
}

pub fn is_busy(home: &Home) -> Result<bool> {
    let store = Team::open(home.clone())?.store;
    Ok(!store.live_tasks()?.is_empty()
        || store.members()?.iter().any(|member| member.session.state() == State::Working))
}

/// The list of a backlog, if that is still there. Only its team knows which of the items have landed.
pub fn list_of(home: &Home) -> Option<std::path::PathBuf> {
    let Some(Errand::Backlog(Some(file))) = &home.info.errand else { return None };
    Some(home.info.checkout.join(file)).filter(|file| file.is_file())
}

pub fn remove(name: &str, force: bool) -> Result<()> {
    let (_lock, home) = (Home::lock_all()?, Home::named(name)?);
    let is_running =
        health::has_live_pane(&home) || (remote::is_host(&home) || home.info.is_leadless()) && home.is_running();
    ensure!(
        !is_running,
        Error::refused(format!("team {name} is running"), format!("run `orca stop --team {name}` first"))
    );
    if !force {
        let anyway = format!("to delete it all the same, run `orca rm {name} --force`");
        let store = Team::open(home.clone()).with_context(|| anyway.clone())?.store;
        let mut is_unfinished =
            store.recent_tasks(0)?.iter().any(|task| task.is_live()) || !store.unlanded_tasks()?.is_empty();
        for party in store.agents()?.into_iter().map(|agent| Party::Agent(agent.name)).chain([Party::Person]) {
            // Mail that wakes nobody is still somebody's words.
            let waiting = store.ids(party.clone(), Status::Queued, Pick::Newest(u32::MAX))?.into_iter();
            let mut waiting = waiting.filter_map(|id| store.find_message(id, Body::Start).ok().flatten());
            is_unfinished |= waiting.any(|mail| mail.purpose == Purpose::Text && mail.from != Party::Orca);
            is_unfinished |=
                store.has_waking(party.clone())? || !store.ids(party, Status::Held, Pick::Oldest(1))?.is_empty();
        }
        ensure!(
            !is_unfinished,
            Error::refused(format!("team {name} has open tasks, unlanded results or undelivered mail"), anyway)
        );
    }
    keeper::stop(&home)?;
    panes::list(&home)?.iter().try_for_each(|(agent, pane)| panes::release(&home, agent, pane))?;
    Ok(std::fs::remove_dir_all(&home.dir)?)
}
