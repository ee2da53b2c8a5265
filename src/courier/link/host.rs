//! The far end: what `orca link` does on a host.

use super::{Call, HOME, VERSION, session};
use crate::config::Config;
use crate::courier::crew::{launch, lifecycle, spawn, trees};
use crate::courier::{keeper, requests};
use crate::git::Checkout;
use crate::team::home::{Home, Info, Spec};
use crate::team::request::Answer;
use crate::team::{HUMAN, Team};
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
    if std::mem::take(&mut home.info.stopped) {
        home.save()?;
        lifecycle::resume(&Team::open(home.clone())?, &Config::load()?, None, |_| {}).ok();
    }
    keeper::ensure(&home)?;
    Team::open(Home::at(&home.dir)?)
}

pub fn serve(team: &Team) -> Result<()> {
    session::run(team, HOME, std::io::stdin(), std::io::stdout())
}

pub fn answer(team: &Team, call: Call) -> Answer {
    let done = match call {
        Call::Open { spec, transient } => open(team, *spec, transient).map(|()| Value::Null),
        Call::Close { name } => spawn::close(team, HUMAN, &name).map(|()| Value::Null),
        Call::Request(request) => requests::carry_out(team, HUMAN, &request),
        Call::Stop => lifecycle::stop(team.home.clone()).map(|_| Value::Null),
    };
    team.poke();
    done.map_err(|error| format!("{error:#}"))
}

fn open(team: &Team, spec: Spec, transient: bool) -> Result<()> {
    let (config, info) = (Config::load()?, &team.home.info);
    spawn::check_name(team, &spec.name)?;
    if !config.knows(&spec.agent) {
        bail!("`{}` is neither a kind nor a profile on this host; add it to the config there", spec.agent);
    }
    spec.worktree.iter().try_for_each(|slug| worktree::check_slug(slug))?;
    let checkout =
        spec.worktree.as_ref().map_or_else(|| info.checkout.clone(), |slug| worktree::link(&info.root, slug));
    let spec = Spec { checkout, host: None, joined: None, ..spec };
    let opened = launch::enrol(team, &spec, &config.program(&spec.agent)?, transient)
        .and_then(|()| trees::leave_setup_to(team, &spec))
        .and_then(|()| launch::open(team, &config, &spec.name, None));
    if opened.is_err() {
        spawn::forget(team, &spec.name)?;
    }
    opened
}
