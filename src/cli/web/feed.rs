//! Live updates: one thread watches the teams, and a page's request waits until there is news.

use crate::model::Timestamp;
use crate::service::board::{PULSE, Watch};
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::watch;

/// Proxies cut off a request that stays silent for long.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// Some JSON, and the version in which it last changed.
#[derive(Clone, Default)]
struct Part {
    json: String,
    version: u64,
}

impl Part {
    fn set(&mut self, value: &impl Serialize, version: u64) -> bool {
        let json = serde_json::to_string(value).unwrap_or_default();
        let has_changed = json != self.json;
        if has_changed {
            *self = Self { json, version };
        }
        has_changed
    }
}

#[derive(Default)]
struct Snapshot {
    teams: Part,
    tasks: Part,
}

impl Snapshot {
    fn version(&self) -> u64 {
        self.teams.version.max(self.tasks.version)
    }

    fn update(&mut self, teams: &Watch) -> bool {
        let (boards, version) = (teams.boards(), self.version() + 1);
        let tasks: BTreeMap<&str, _> = boards.iter().map(|board| (&*board.name, &board.tasks)).collect();
        self.teams.set(&boards, version) | self.tasks.set(&tasks, version)
    }
}

#[derive(Clone)]
pub struct Feed(watch::Receiver<Snapshot>);

impl Feed {
    pub fn start() -> Self {
        let (sender, receiver) = watch::channel(Snapshot::default());
        std::thread::spawn(move || {
            let (mut teams, mut is_first) = (Watch::default(), true);
            loop {
                if teams.refresh() | std::mem::take(&mut is_first) {
                    sender.send_if_modified(|snapshot| snapshot.update(&teams));
                }
                std::thread::sleep(PULSE);
            }
        });
        Self(receiver)
    }

    /// What has changed since that version, as JSON. A part that has not is null.
    pub async fn after(mut self, known: u64) -> String {
        let _news =
            tokio::time::timeout(LONGEST_WAIT, self.0.wait_for(|snapshot| snapshot.version() > known)).await.is_ok();
        let snapshot = self.0.borrow();
        let [teams, tasks] =
            [&snapshot.teams, &snapshot.tasks].map(|part| if part.version > known { &part.json } else { "null" });
        format!(r#"{{"version":{},"now":{},"teams":{teams},"tasks":{tasks}}}"#, snapshot.version(), Timestamp::now().0)
    }
}
