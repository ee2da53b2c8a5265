//! Work that may take long, each piece on a thread and a store connection of its own.

use super::log::log;
use crate::core::session::SWEEP;
use crate::service::Team;
use crate::service::home::Home;
use anyhow::Result;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Jobs {
    dir: std::path::PathBuf,
    running: Arc<Mutex<HashSet<String>>>,
}

impl Jobs {
    pub fn new(home: &Home) -> Self {
        Self { dir: home.dir.clone(), running: Arc::default() }
    }

    /// Does nothing while a job of the same name runs.
    pub fn start(&self, name: String, job: impl FnOnce(&Team) -> Result<()> + Send + 'static) {
        if !self.running.lock().is_ok_and(|mut running| running.insert(name.clone())) {
            return;
        }
        let Self { dir, running } = self.clone();
        std::thread::spawn(move || {
            let outcome = Home::at(&dir).and_then(Team::open).and_then(|team| job(&team).map(|()| team));
            if let Err(error) = &outcome {
                log(&anyhow::anyhow!("{name}: {error:#}"));
                // Whatever started it would start it again at once.
                std::thread::sleep(SWEEP.duration());
            }
            running.lock().map(|mut running| running.remove(&name)).ok();
            outcome.map(|team| team.poke()).ok();
        });
    }
}
