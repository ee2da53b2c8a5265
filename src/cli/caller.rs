//! Who is calling, and how its requests reach the service. The environment only says which folder to try:
//! what makes a request an agent's is that it can write that agent's outbox.

use crate::git::drivers;
use crate::kinds;
use crate::model::{Actor, Error, Joined};
use crate::service::crew::keeper;
use crate::service::folder::{Folder, Pending};
use crate::service::home::Home;
use crate::service::intake::Intake;
use crate::service::request::{Answer, Job, Request};
use crate::service::{self, Team, teams};
use crate::sys::{self, clock, folders, text};
use anyhow::{Result, bail, ensure};
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// How long a courier has to answer, and to be back after it was killed.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_WITH_JOBS: Duration = Duration::from_secs(3600);
const COURIER_RETURNS_WITHIN: Duration = Duration::from_secs(2);
/// After this long without an answer, an asker looks whether anyone is listening.
const USUAL_WAIT: Duration = Duration::from_millis(100);

pub enum Caller {
    Person(Box<Team>),
    Agent(Folder),
}

/// No courier answered, and the request waits for the next. That is no failure.
#[derive(Debug, derive_more::Display, derive_more::Error)]
#[display(
    "queued in your outbox, since the team's courier does not answer; it is carried out when that is back, so do not repeat it"
)]
pub struct Postponed;

/// The team and name that orca gave this process's agent at launch.
pub fn launched() -> Option<(String, String)> {
    Some((sys::env("ORCA_SESSION")?, sys::env("ORCA_AGENT")?))
}

/// What tells this process's agent from other hand-started ones.
pub fn fingerprint() -> Joined {
    let place = ["TMUX", "TMUX_PANE"].map(|name| sys::env(name).unwrap_or_default()).join(" ");
    Joined { marker: kinds::calling().map(|(_, marker)| marker).unwrap_or_default(), place }
}

/// The folder of the agent that is calling, if it is in a team.
pub fn member() -> Result<Option<Folder>> {
    if let Some((team, name)) = launched() {
        let folder = Folder::named(&team, &name)?;
        // Release 0.1 left nothing in it to go by.
        if folder.is_shared() && folders::is_writable(folder.team_dir()) {
            Team::open(Home::at(folder.team_dir())?)?;
        }
        return Ok(Some(folder));
    }
    let own = fingerprint();
    if own.marker.is_empty() {
        return Ok(None);
    }
    let running = Home::all().into_iter().filter(|home| !home.info.stopped);
    let upgraded = running
        .map(|home| if home.is_of_format_1() { Team::open(home.clone()).map_or(home, |team| team.home) } else { home });
    let is_own = |folder: &Folder| folder.about().is_ok_and(|about| about.joined.as_ref() == Some(&own));
    Ok(upgraded.filter_map(|home| Folder::all(&home).find(is_own)).next())
}

/// Refuses, with a better word than its sandbox would have, what only the person may do.
pub fn person_only(action: &str) -> Result<()> {
    ensure!(launched().is_none() && kinds::calling().is_none(), Error::only_the_person(action));
    Ok(())
}

pub fn only(mut homes: Vec<Home>) -> Result<Home> {
    let names: Vec<&str> = homes.iter().map(|home| &*home.name).collect();
    match names.len() {
        0 => bail!(Error::not_found("this folder has no team", "run `orca` to start one, or name one with --team")),
        1 => Ok(homes.remove(0)),
        _ => bail!(Error::refused(
            format!("this folder has several teams ({})", text::some(&names, 10)),
            "choose one with --team"
        )),
    }
}

impl Caller {
    pub fn find(team: Option<&str>) -> Result<Self> {
        match (member()?, team) {
            (Some(folder), Some(team)) if folder.team_name() != team => bail!(Error::forbidden(
                format!("an agent acts only in its own team, {}", folder.team_name()),
                format!("to reach another run `orca send {team}/NAME TEXT`")
            )),
            (Some(folder), _) => Ok(Self::Agent(folder)),
            (None, Some(team)) => Self::person(Home::named(team)?),
            (None, None) => Self::person(only(teams::here()?)?),
        }
    }

    /// Like [`Caller::find`], but of several teams it takes the one in which something happened last.
    pub fn latest(team: Option<&str>) -> Result<Self> {
        let latest = (team.is_none() && member()?.is_none()).then(teams::latest_here).transpose()?.flatten();
        latest.map_or_else(|| Self::find(team), Self::person)
    }

    pub fn person(home: Home) -> Result<Self> {
        Team::open(home).map(|team| Self::Person(team.into()))
    }

    /// Like [`Caller::find`], for a command that speaks in the caller's name.
    pub fn speaker(team: Option<&str>) -> Result<Self> {
        let caller = Self::find(team)?;
        caller.may_speak().map(|()| caller)
    }

    /// An agent that has not joined must not pass for the person.
    pub fn may_speak(&self) -> Result<()> {
        let is_stranger = self.is_person() && kinds::calling().is_some();
        ensure!(!is_stranger, Error::forbidden("this agent is not in the team", "run `orca join NAME` first"));
        Ok(())
    }

    pub fn is_person(&self) -> bool {
        matches!(self, Self::Person(_))
    }

    pub fn actor(&self) -> &Actor {
        match self {
            Self::Person(_) => &Actor::Person,
            Self::Agent(folder) => &folder.actor,
        }
    }

    pub fn team(&self) -> Result<&Team> {
        match self {
            Self::Person(team) => Ok(team),
            Self::Agent(_) => bail!(Error::only_the_person("do that")),
        }
    }

    /// Asks for something, and gives the answer that [`Request`] names for it.
    pub fn ask<T: DeserializeOwned>(&self, request: impl Into<Request>) -> Result<T> {
        let request = request.into();
        let answer = match self {
            Self::Agent(folder) => through(folder, &request)?,
            // An agent is started in the team's environment, which the courier has.
            Self::Person(team) if matches!(request, Request::Job(Job::Spawn(_))) => {
                let home = &team.home;
                ensure!(
                    !home.info.stopped,
                    Error::refused(format!("team {} is stopped", home.name), "run `orca` first")
                );
                if let Request::Job(Job::Spawn(spawn)) = &request
                    && home.info.is_leadless()
                {
                    // Its courier would end at once if it found no task.
                    let id = service::crew::spawn::order(team, spawn)?;
                    keeper::ensure(home)?;
                    team.poke();
                    return self.ask(service::request::Query::Task { id });
                }
                keeper::ensure(home)?;
                through(&Folder::of_actor(home, Actor::Person), &request)?
            }
            Self::Person(team) => {
                let answer = service::handle(team, &Actor::Person, &request)?;
                let has_changed = !matches!(
                    request,
                    Request::Query(_)
                        | Request::Job(Job::Look { .. } | Job::Tail { .. } | Job::Diff { .. } | Job::Report)
                );
                // The person's command also brings a dead courier back.
                if has_changed && !team.poke() && !team.home.info.stopped {
                    keeper::ensure(&team.home).ok();
                }
                answer
            }
        };
        Ok(serde_json::from_value(answer)?)
    }
}

/// Posts a request in an outbox, and waits for the answer.
fn through(folder: &Folder, request: &Request) -> Result<serde_json::Value> {
    let pending = folder.post(request)?;
    match wait(folder, &pending, matches!(request, Request::Job(_)))? {
        Some(answer) => Ok(answer?),
        None if request.can_wait() => pending.leave().and(Err(Postponed.into())),
        None => {
            pending.withdraw();
            bail!(Error::failed(
                "the team's courier is not running, or does not answer",
                "the person can start it with `orca`"
            ))
        }
    }
}

fn wait(folder: &Folder, pending: &Pending, is_job: bool) -> Result<Option<Answer>> {
    let (start, mut heard) = (Instant::now(), Instant::now());
    let mut is_served = folder.poke();
    let outcome = clock::poll(if is_job { PATIENCE_WITH_JOBS } else { PATIENCE }, || {
        if let Some(answer) = pending.answer()? {
            return Ok(Some(Some(answer)));
        }
        if is_served && start.elapsed() < USUAL_WAIT {
            return Ok(None);
        }
        is_served = folder.has_reader();
        let has_courier = is_served || folder.poke_courier();
        if !is_job && (!is_served || start.elapsed() >= COURIER_RETURNS_WITHIN) {
            serve_alone(folder)?;
        }
        if is_served || has_courier && start.elapsed() < PATIENCE {
            heard = Instant::now();
        }
        Ok((heard.elapsed() >= COURIER_RETURNS_WITHIN).then_some(None))
    })?;
    outcome.flatten().map_or_else(|| pending.answer(), |answer| Ok(Some(answer)))
}

/// An agent outside any sandbox can do the courier's part itself.
fn serve_alone(folder: &Folder) -> Result<()> {
    if !folders::is_writable(folder.team_dir()) {
        return Ok(());
    }
    drivers::distrust();
    let team = Team::open(Home::at(folder.team_dir())?)?;
    Intake::open(&team, folder)?.map_or(Ok(()), |intake| intake.serve(&BTreeSet::new(), None).map(drop))
}
