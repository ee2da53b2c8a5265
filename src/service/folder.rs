//! An agent's folder, which is its identity. Its sandbox can write only the outbox there, so a request in
//! that outbox is that agent's. It is answered in a folder that it can read and not write.
//!
//! This is the asker's side. [`intake`](super::intake) is the reader's.

use super::home::{Home, no_such_team};
use super::request::{Answer, Request};
use crate::model::{Actor, Agent, AgentName, Error, Id, Joined, is_name};
use crate::sys::{fifo, files, folders, text};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

pub(super) const REQUEST: &str = ".request";
pub(super) const ANSWER: &str = "answer-";
pub const BODY: &str = "body-";
const ABOUT: &str = "about.json";
const FIFO: &str = "poke.fifo";

#[derive(Clone, Debug)]
pub struct Folder {
    pub actor: Actor,
    team_dir: PathBuf,
}

/// What an agent's commands need to know without asking.
#[derive(Serialize, Deserialize)]
pub struct About {
    pub checkout: PathBuf,
    pub worktree: Option<String>,
    pub joined: Option<Joined>,
}

/// A request in an outbox. Its file is locked for as long as this lives, which tells the reader that the asker waits.
pub struct Pending {
    file: File,
    path: PathBuf,
    /// From a shared outbox, where it must go once its agent has one of its own.
    later_path: Option<PathBuf>,
    answer: PathBuf,
}

fn requests_in(outbox: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folders::is_real(outbox).then(|| folders::children(outbox)).into_iter().flatten();
    entries.take(super::intake::MAX_ENTRIES).filter(|entry| entry.to_string_lossy().ends_with(REQUEST))
}

impl Folder {
    pub fn of(home: &Home, name: &AgentName) -> Self {
        Self::of_actor(home, Actor::Agent(name.clone()))
    }

    /// The person has one too, for what must be done in the courier's environment.
    pub fn of_actor(home: &Home, actor: Actor) -> Self {
        Self { actor, team_dir: home.dir.clone() }
    }

    /// From the names alone, since a sandbox may be able to read nothing else of the team.
    pub fn named(team: &str, name: &str) -> Result<Self> {
        ensure!(is_name(team), no_such_team(team));
        Ok(Self { actor: Actor::Agent(name.parse()?), team_dir: files::state_dir().join(team) })
    }

    pub fn team_dir(&self) -> &Path {
        &self.team_dir
    }

    pub fn team_name(&self) -> String {
        self.team_dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(super) fn dir(&self) -> PathBuf {
        match &self.actor {
            Actor::Person => self.team_dir.join("person"),
            Actor::Agent(name) => self.team_dir.join("agents").join(&**name),
        }
    }

    /// It was started by release 0.1 and is still running, in a sandbox that is granted the `mail/` that all shared then.
    pub fn is_shared(&self) -> bool {
        self.actor != Actor::Person && !self.dir().join("outbox").exists() && self.team_dir.join("mail").exists()
    }

    pub fn outbox(&self) -> PathBuf {
        if self.is_shared() {
            self.team_dir.join(format!("mail/outbox-{}", self.actor))
        } else {
            self.dir().join("outbox")
        }
    }

    pub fn answers(&self) -> PathBuf {
        self.dir().join("answers")
    }

    /// It carries no content, since a sandbox can write to any FIFO that it can see.
    pub fn fifo(&self) -> PathBuf {
        self.outbox().join(FIFO)
    }

    /// Where a long message is left for it to read.
    pub fn body_file(&self, id: impl std::fmt::Display) -> PathBuf {
        self.answers().join(format!("{BODY}{id}.txt"))
    }

    pub fn leave_body(&self, id: Id, body: &str) -> Result<PathBuf> {
        files::write(&self.body_file(id), body).map(|()| self.body_file(id))
    }

    pub fn make(&self, agent: &Agent) -> Result<()> {
        let (former, own) = (self.outbox(), self.dir().join("outbox"));
        files::private_dir(&own)?;
        for request in requests_in(&former).filter(|_| former != own) {
            std::fs::rename(&request, own.join(request.file_name().unwrap_or_default()))?;
        }
        self.describe(agent)
    }

    pub fn describe(&self, agent: &Agent) -> Result<()> {
        let Agent { checkout, worktree, joined, .. } = agent.clone();
        files::write(&self.answers().join(ABOUT), serde_json::to_vec(&About { checkout, worktree, joined })?)
    }

    /// Those of all of a team's agents.
    pub fn all(home: &Home) -> impl Iterator<Item = Self> {
        let name = |dir: PathBuf| dir.file_name()?.to_str()?.parse().ok();
        folders::children(&home.dir.join("agents")).filter_map(name).map(|name| Self::of(home, &name))
    }

    pub fn about(&self) -> Result<About> {
        files::load(&self.answers().join(ABOUT))
    }

    /// Puts a request in the outbox, whole or not at all.
    pub fn post(&self, request: &Request) -> Result<Pending> {
        // By these names, one asker's requests are read in the order they were made.
        let key = format!("{:020}-{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos(), text::token(6));
        let (outbox, content) = (self.outbox(), serde_json::to_vec(request)?);
        let path = outbox.join(format!("{key}{REQUEST}"));
        let write = || {
            if self.actor == Actor::Person || self.is_shared() {
                std::fs::create_dir_all(&outbox)?;
            }
            let mut draft = tempfile::NamedTempFile::new_in(&outbox)?;
            draft.as_file().lock()?;
            draft.write_all(&content)?;
            Ok(draft.persist(&path)?)
        };
        let file = write().map_err(|error| self.cannot_write(&error))?;
        let later_path = Some(self.dir().join("outbox").join(format!("{key}{REQUEST}"))).filter(|own| *own != path);
        Ok(Pending { file, path, later_path, answer: self.answers().join(format!("{ANSWER}{key}")) })
    }

    fn cannot_write(&self, error: &std::io::Error) -> Error {
        let name = &self.actor;
        match error.kind() {
            ErrorKind::NotFound if !self.team_dir.exists() => no_such_team(&self.team_name()),
            ErrorKind::NotFound => Error::not_found(format!("no agent is called {name}"), "run `orca who`"),
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Error::forbidden(
                format!("nothing was stored, because the folder of {name} is not writable here"),
                format!("only {name} can speak as {name}; if that is you, ask to run this command outside the sandbox"),
            ),
            _ => {
                Error::failed(format!("{error}; nothing was stored"), "free some disk space and run the command again")
            }
        }
    }

    /// Wakes the courier's reader of this folder. False if there is none.
    pub fn poke(&self) -> bool {
        fifo::poke(&self.fifo())
    }

    pub fn has_requests(&self) -> bool {
        requests_in(&self.outbox()).next().is_some()
    }

    pub fn has_reader(&self) -> bool {
        fifo::has_reader(&self.fifo())
    }

    /// Wakes the courier itself, which gives an open agent's folder a reader. False if there is none.
    pub fn poke_courier(&self) -> bool {
        fifo::poke(&self.team_dir.join(super::home::FIFO))
    }
}

impl Pending {
    pub fn answer(&self) -> Result<Option<Answer>> {
        if let Some(later_path) = &self.later_path {
            std::fs::rename(&self.path, later_path).ok();
        }
        // The answer is written before the request is removed.
        let is_waiting = self.path.exists() || self.later_path.as_ref().is_some_and(|path| path.exists());
        match std::fs::read(&self.answer) {
            Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
            Err(_) if is_waiting => Ok(None),
            Err(error) => Err(Error::failed(
                format!("the request was taken, but its answer cannot be read ({error})"),
                "see what was done with `orca log`",
            )
            .into()),
        }
    }

    /// Leaves it for the next courier, on disk for certain.
    pub fn leave(self) -> Result<()> {
        self.file.sync_all()?;
        Ok(self.path.parent().map(|outbox| File::open(outbox)?.sync_all()).transpose().map(drop)?)
    }

    pub fn withdraw(self) {
        std::fs::remove_file(self.path).ok();
    }
}
