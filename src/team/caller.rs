//! Who is calling, and for which team. It comes from the environment, never from an argument.

use super::home::{Home, Joined};
use super::{HUMAN, Team};
use crate::git::Checkout;
use crate::kinds;
use crate::sys::{self, folders, text};
use anyhow::{Result, bail, ensure};

pub struct Caller {
    pub team: Team,
    /// An agent's name, or `human`.
    pub name: String,
}

/// The team and name that orca gave this process's agent at launch.
pub fn launched() -> Option<(String, String)> {
    Some((sys::env("ORCA_SESSION")?, sys::env("ORCA_AGENT")?))
}

/// What tells this process's agent from other hand-started ones.
pub fn fingerprint() -> Joined {
    let place = ["TMUX", "TMUX_PANE"].map(|name| sys::env(name).unwrap_or_default()).join(" ");
    Joined { marker: kinds::calling().map(|(_, marker)| marker).unwrap_or_default(), place }
}

/// The team and name of the agent that is calling, if it is in one.
pub fn member() -> Result<Option<(Home, String)>> {
    if let Some((team, name)) = launched() {
        return Ok(Some((Home::named(&team)?, name)));
    }
    let own = fingerprint();
    if own.marker.is_empty() {
        return Ok(None);
    }
    let find =
        |home: Home| Some((home.specs().into_iter().find(|spec| spec.joined.as_ref() == Some(&own))?.name, home));
    Ok(Home::all().into_iter().filter(|home| !home.info.stopped).find_map(find).map(|(name, home)| (home, name)))
}

/// Refuses what only the person may do.
pub fn person_only(action: &str) -> Result<()> {
    ensure!(
        launched().is_none() && kinds::calling().is_none(),
        "only the person can {action}, from a shell of their own; use `orca send human` to ask"
    );
    Ok(())
}

/// The teams of the current folder: the running ones, or else all.
pub fn teams_here() -> Result<Vec<Home>> {
    let here = Checkout::here()?;
    let is_here = |home: &Home| {
        home.info.serves.is_none()
            && (folders::is_same(&home.info.root, &here.root) || !here.is_git && here.top.starts_with(&home.info.root))
    };
    let mut homes: Vec<Home> = Home::all().into_iter().filter(is_here).collect();
    if homes.is_empty() {
        super::moved::follow(&here.top)?;
        homes = Home::all().into_iter().filter(is_here).collect();
    }
    for narrower in [&(|home: &Home| home.info.checkout == here.top) as &dyn Fn(&Home) -> bool, &Home::is_running] {
        if homes.len() > 1 && homes.iter().any(narrower) {
            homes.retain(narrower);
        }
    }
    Ok(homes)
}

impl Caller {
    pub fn find(team: Option<&str>) -> Result<Self> {
        let (home, name) = match (member()?, team) {
            (Some((home, _)), Some(team)) if home.name != team => {
                bail!(
                    "an agent acts only in its own team, {}; to reach another run `orca send {team}/NAME TEXT`",
                    home.name
                )
            }
            (Some(member), _) => member,
            (None, Some(team)) => (Home::named(team)?, HUMAN.into()),
            (None, None) => (only(teams_here()?)?, HUMAN.into()),
        };
        Ok(Self { team: Team::open(home)?, name })
    }

    /// Like [`Caller::find`], for a command that speaks in the caller's name.
    pub fn speaker(team: Option<&str>) -> Result<Self> {
        let caller = Self::find(team)?;
        caller.may_speak().map(|()| caller)
    }

    /// An agent that has not joined must not pass for the person.
    pub fn may_speak(&self) -> Result<()> {
        ensure!(
            !self.is_human() || kinds::calling().is_none(),
            "this agent is not in the team; run `orca join NAME` first"
        );
        Ok(())
    }

    pub fn is_human(&self) -> bool {
        self.name == HUMAN
    }
}

pub fn only(mut homes: Vec<Home>) -> Result<Home> {
    let names: Vec<&str> = homes.iter().map(|home| home.name.as_str()).collect();
    match names.len() {
        0 => bail!("this folder has no team; run `orca` to start one, or name one with --team"),
        1 => Ok(homes.remove(0)),
        _ => bail!("this folder has several teams ({}); choose one with --team", text::some(&names, 10)),
    }
}
