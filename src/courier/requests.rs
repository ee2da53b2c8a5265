//! One reader for each outbox, so that no asker can hold up another.

use super::log::log;
use crate::model::Actor;
use crate::service::Team;
use crate::service::folder::Folder;
use crate::service::intake::{Intake, Taken};
use crate::sys::{fifo, files, folders};
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How often an outbox is read without a poke, which a sandbox may be unable to give.
const UNPOKED_PASS: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_secs(60);
/// While the asker itself is serving its outbox.
const WHILE_TAKEN: Duration = Duration::from_millis(5);

/// The keys of the jobs that are running.
#[derive(Clone, Default)]
struct InHand(Arc<Mutex<BTreeSet<String>>>);

impl InHand {
    fn keys(&self) -> std::sync::MutexGuard<'_, BTreeSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, folder: &Folder, job: Taken) {
        let (in_hand, folder, key) = (self.clone(), folder.clone(), job.key.clone());
        self.keys().insert(key.clone());
        std::thread::spawn(move || {
            job.finish().inspect_err(log).ok();
            in_hand.keys().remove(&key);
            folder.poke();
        });
    }
}

/// Serves an outbox until its agent has exited.
pub fn serve(team: &Team, actor: Actor) -> Result<()> {
    let folder = Folder::of_actor(&team.home, actor);
    if folder.actor == Actor::Person || folder.is_shared() {
        files::private_dir(&folder.outbox())?;
    }
    let (in_hand, mut listener, mut tidied) = (InHand::default(), None, Instant::now());
    loop {
        // Its agent can delete or replace the FIFO. It then only waits longer.
        if (listener.is_none() || !fifo::has_reader(&folder.fifo())) && folders::is_real(&folder.outbox()) {
            listener = fifo::Listener::new(&folder.fifo()).ok();
        }
        let running = in_hand.keys().clone();
        let pause = match Intake::open(team, &folder)? {
            Some(intake) => {
                let served =
                    intake.serve(&running, Some(&mut |job| in_hand.start(&folder, job))).inspect_err(log).unwrap_or(0);
                if tidied.elapsed() >= TIDY_EVERY {
                    tidied = Instant::now();
                    intake.tidy().inspect_err(log).ok();
                }
                if served > 1 { Duration::ZERO } else { UNPOKED_PASS }
            }
            None if folders::is_real(&folder.outbox()) => WHILE_TAKEN,
            None => UNPOKED_PASS,
        };
        let is_poked = match &mut listener {
            Some(listener) => listener.wait(pause),
            None => {
                std::thread::sleep(pause);
                false
            }
        };
        let has_exited =
            |name| team.store.find_session(name).is_ok_and(|session| session.is_none_or(|session| !session.is_alive()));
        if !is_poked
            && pause == UNPOKED_PASS
            && in_hand.keys().is_empty()
            && folder.actor.agent().is_some_and(has_exited)
        {
            return Ok(());
        }
    }
}
