//! Upgrading a team of format 1, which may be running. Each step can be done again, so an upgrade that is cut
//! short is finished by the next command.

use super::crew::{binaries, keeper, launch};
use super::folder::Folder;
use super::home::Home;
use super::{Clock, Team};
use crate::model::Timestamp;
use crate::store::{Store, format1};
use crate::sys::{files, folders};
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// It is there from the first step to the last, and says whether the team was running.
const UNDER_WAY: &str = "upgrading.json";

pub(super) fn is_due(home: &Home) -> bool {
    home.is_of_format_1() || home.dir.join(UNDER_WAY).exists()
}

/// The old courier is stopped first and a new one started after, so that no two releases work on one team.
/// Agents that are running stay so; the new courier starts each again once it is at rest.
pub(super) fn from_format_1(home: &Home) -> Result<Home> {
    let _one_at_a_time = files::lock(&home.dir.join("upgrade.lock"))?;
    let (mut home, marker) = (Home::at(&home.dir)?, home.dir.join(UNDER_WAY));
    if !is_due(&home) {
        return Ok(home);
    }
    let was_running = home.is_running() || files::load(&marker).unwrap_or(false);
    let env = home.courier_pid().and_then(environment_of).unwrap_or_else(launch::inherited_env);
    files::save(&marker, &was_running)?;
    keeper::stop(&home)?;
    // To the old release the file itself means stop, and it must be able to go on if this fails.
    folders::delete(&home.dir.join(keeper::STOP))?;
    home.info.name = Some(home.name.clone());
    home.save()?;
    format1::migrate(&home.dir, &home.store(), Timestamp::now())
        .with_context(|| format!("cannot upgrade team {}", home.name))?;

    let team = Team { store: Store::open(&home.store())?, home, clock: Clock::System };
    for member in team.store.members()? {
        let folder = Folder::of(&team.home, &member.agent.name);
        if member.session.is_alive() && member.agent.is_launched_here() {
            folder.describe(&member.agent)?;
        } else {
            folder.make(&member.agent)?;
        }
    }
    team.write(super::tasks::advance)?;
    if was_running {
        binaries::refresh(&team.home)?;
        keeper::ensure_with(&team.home, env)?;
    }
    folders::delete(&marker)?;
    Ok(team.home)
}

/// The old courier has the team's environment, where this process may have one worker's. Only Linux shows it.
fn environment_of(pid: u32) -> Option<Vec<(OsString, OsString)>> {
    let variable = |entry: &[u8]| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    let bytes = std::fs::read(format!("/proc/{pid}/environ")).ok().filter(|bytes| !bytes.is_empty())?;
    Some(bytes.split(|&byte| byte == 0).filter_map(variable).collect())
}
