//! The far end: what `orca link` does on a host.

use super::{Call, VERSION};
use crate::config::Config;
use crate::git::Checkout;
use crate::model::{Actor, Agent};
use crate::service::crew::{binaries, closing, confine, keeper, launch, lifecycle, spawn};
use crate::service::home::{Home, Info};
use crate::service::request::{Answer, explain};
use crate::service::{Team, handle};
use crate::worktree;
use anyhow::{Result, bail, ensure};
use serde_json::Value;

/// This host's end of the team that has `key`, made if it is new, with its courier running.
pub fn team(version: &str, name: &str, key: &str, urgent: u8) -> Result<Team> {
    ensure!(
        version == VERSION,
        "this host has orca {VERSION} and the lead's machine has {version}; install the same version on both"
    );
    let _lock = Home::lock_all()?;
    let mut home = match Home::all().into_iter().find(|home| home.info.serves.as_deref() == Some(key)) {
        Some(home) => home,
        None => {
            let Checkout { root, top, .. } = Checkout::here()?;
            Home::create(
                name,
                Info { root, checkout: top, own_server: true, urgent, serves: Some(key.into()), ..Info::default() },
            )?
        }
    };
    home = Team::open(home)?.home;
    if binaries::refresh(&home)? {
        keeper::stop(&home)?;
    }
    if std::mem::take(&mut home.info.stopped) {
        home.save()?;
        lifecycle::resume(&Team::open(home.clone())?, &Config::load()?, None, |_| {}).ok();
    }
    keeper::ensure(&home)?;
    Team::open(Home::at(&home.dir)?)
}

pub fn answer(team: &Team, call: Call) -> Answer {
    let done = match call {
        Call::Open { agent, closes_after_report, unattended } => {
            open(team, *agent, closes_after_report, unattended).map(|()| Value::Null)
        }
        Call::Job(job) => handle(team, &Actor::Person, &(*job).into()),
        Call::Stop => lifecycle::stop(team.home.clone()).map(|_| Value::Null),
    };
    team.poke();
    done.map_err(|error| explain(&error))
}

fn open(team: &Team, agent: Agent, closes_after_report: bool, unattended: bool) -> Result<()> {
    let (config, info) = (Config::load()?, &team.home.info);
    spawn::free_name(&team.view(), &agent.name)?;
    if !config.knows(&agent.program) {
        bail!("`{}` is neither a kind nor a profile on this host; add it to the config there", agent.program);
    }
    if unattended {
        confine::check(&agent.program, &config.program(&agent.program)?, &info.checkout)?;
        Home { info: Info { unattended, ..Home::at(&team.home.dir)?.info }, ..team.home.clone() }.save()?;
    }
    let team = &Team::open(Home::at(&team.home.dir)?)?;
    agent.worktree.iter().try_for_each(|slug| worktree::check_slug(slug))?;
    let checkout =
        agent.worktree.as_ref().map_or_else(|| info.checkout.clone(), |slug| worktree::link(&info.root, slug));
    let agent = Agent { checkout, host: None, joined: None, ..agent };
    let opened = team
        .write(|cx| launch::enrol(cx, &agent, &config.program(&agent.program)?, closes_after_report))
        .and_then(|()| launch::open(team, &config, &agent.name, None));
    if opened.is_err() {
        closing::forget(team, &agent.name)?;
    }
    opened
}
