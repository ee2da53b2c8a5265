//! Upgrading a team of format 1, which may be running.

use super::Team;
use super::crew::keeper;
use super::folder::Folder;
use super::home::Home;
use crate::model::Timestamp;
use crate::store::format1;
use crate::sys::files;
use anyhow::{Context, Result};

/// The old courier is stopped first and a new one started after, so that no two releases work on one team.
/// Agents that are running stay so; the new courier starts each again once it is at rest.
pub(super) fn from_format_1(home: &Home) -> Result<Home> {
    let _one_at_a_time = files::lock(&home.dir.join("upgrade.lock"))?;
    let mut home = Home::at(&home.dir)?;
    if !home.is_of_format_1() {
        return Ok(home);
    }
    let was_running = home.is_running();
    keeper::stop(&home)?;
    home.info.name = Some(home.name.clone());
    home.save()?;
    format1::migrate(&home.dir, &home.store(), Timestamp::now())
        .with_context(|| format!("cannot upgrade team {}", home.name))?;
    let team = Team::open(home.clone())?;
    for member in team.store.members()? {
        let folder = Folder::of(&home, &member.agent.name);
        if member.session.is_alive() && member.agent.is_launched_here() {
            folder.describe(&member.agent)?;
        } else {
            folder.make(&member.agent)?;
        }
    }
    team.write(super::tasks::advance)?;
    if was_running {
        super::crew::binaries::refresh(&home)?;
        keeper::ensure(&home)?;
    }
    Ok(home)
}
