//! Whether a team can deliver, and the config that it runs on.

use super::crew::panes;
use super::home::Home;
use crate::config::{self, Config};
use crate::sys::{disk, files, folders};
use anyhow::Result;
use serde::{Deserialize, Serialize};

const FAULT: &str = "fault.json";
const LAST_GOOD_CONFIG: &str = "config.toml";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
pub enum Fault {
    #[display("its courier is not running, so no mail is delivered; run `orca --team {_0} --detach`")]
    NoCourier(crate::model::TeamName),
    #[display("its courier keeps failing, so no mail is delivered: {_0}")]
    CourierFails(String),
    #[display("it runs on the last config that was right, and can start no new worker: {_0}")]
    BadConfig(String),
    #[display("its work waits, since {_0}")]
    FullDisk(String),
}

impl Fault {
    pub fn stops_mail(&self) -> bool {
        !matches!(self, Self::BadConfig(_) | Self::FullDisk(_))
    }
}

pub fn has_live_pane(home: &Home) -> bool {
    !home.info.stopped && panes::list(home).map_or(true, |panes| panes.values().any(|pane| pane.alive))
}

fn full_disk(home: &Home) -> Option<Fault> {
    home.disks()
        .into_iter()
        .find_map(|folder| disk::ensure_room(folder).err())
        .map(|full| Fault::FullDisk(full.to_string()))
}

pub fn fault(home: &Home) -> Option<Fault> {
    match home.is_running() {
        true => full_disk(home).or_else(|| files::load(&home.dir.join(FAULT)).ok()),
        false => has_live_pane(home).then(|| Fault::NoCourier(home.name.clone())),
    }
}

/// For the courier and its keeper.
pub fn report(home: &Home, fault: Option<&Fault>) -> Result<()> {
    match fault {
        Some(fault) => files::write(&home.dir.join(FAULT), serde_json::to_vec(fault)?),
        None => Ok(folders::delete(&home.dir.join(FAULT))?),
    }
}

/// The person's config. If that has a mistake in it, the last one that had none, and the mistake.
pub fn config(home: &Home) -> (Config, Option<Fault>) {
    let copy = home.dir.join(LAST_GOOD_CONFIG);
    match crate::kinds::catalog::check().and_then(|()| Config::read(&config::path())) {
        Ok((config, text)) => {
            if std::fs::read_to_string(&copy).unwrap_or_default() != text {
                files::write(&copy, text).ok();
            }
            (config, None)
        }
        Err(error) => (
            Config::read(&copy).map(|(config, _)| config).unwrap_or_default(),
            Some(Fault::BadConfig(format!("{error:#}"))),
        ),
    }
}
