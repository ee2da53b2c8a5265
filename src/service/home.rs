//! A team's folder. A sandbox can write nothing in it but its own agent's [outbox](super::folder).

use crate::model::{AgentName, Error, TeamName, is_name};
use crate::store::{Store, format1};
use crate::sys::process::Running;
use crate::sys::{disk, fifo, files, folders, text};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const INFO: &str = "team.json";
pub(super) const FIFO: &str = "courier.fifo";
const LONGEST_BASE_NAME: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    /// As its folder is spelled. Where case is ignored, that is also found under other spellings.
    pub name: Option<TeamName>,
    /// The main checkout.
    pub root: PathBuf,
    /// Where the team was started: the root, or a worktree of the person's own.
    pub checkout: PathBuf,
    /// The way from there to the folder that the person was in. Agents start in the same part of their checkout.
    pub subfolder: PathBuf,
    /// The fence reads this by its name, to hide it.
    pub socket: String,
    /// The tmux server's process, by which it is found again if its socket is deleted.
    pub server: Option<Running>,
    /// The tmux session's id.
    pub session: String,
    /// The tmux server is the team's, not the person's.
    pub own_server: bool,
    pub workflow: Option<String>,
    pub worktrees: bool,
    pub unattended: bool,
    /// What it is for, if it has no lead.
    pub errand: Option<Errand>,
    pub urgent: u8,
    /// What `spawn` starts unless told otherwise.
    pub worker: String,
    /// The command lines that the person has chosen as agents. An agent can name only these.
    pub commands: Vec<String>,
    /// This is the far end of another machine's team, which goes by this name there.
    pub serves: Option<String>,
    pub stopped: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Errand {
    /// That of `orca run`.
    OneTask,
    /// The list in this file, named from the checkout, or with none, whatever comes on stdin.
    Backlog(Option<PathBuf>),
}

impl Info {
    pub fn is_leadless(&self) -> bool {
        self.errand.is_some()
    }

    pub fn has_backlog(&self) -> bool {
        matches!(self.errand, Some(Errand::Backlog(_)))
    }
}

#[derive(Clone, Debug)]
pub struct Home {
    pub name: TeamName,
    pub dir: PathBuf,
    pub info: Info,
}

pub fn no_such_team(name: &str) -> Error {
    Error::not_found(format!("no team is called {}", text::line(name, 60)), "run `orca ps`")
}

impl Home {
    /// A new team, named after `wanted` but unlike any other.
    pub fn create(wanted: &str, info: Info) -> Result<Self> {
        let words: Vec<&str> =
            wanted.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let base = words.join("-");
        let base = Some(base[..base.floor_char_boundary(LONGEST_BASE_NAME)].trim_matches(['-', '_']))
            .filter(|base| is_name(base))
            .unwrap_or("team");
        files::private_dir(&files::state_dir())?;
        let mut names = (1..).map(|n| if n == 1 { base.to_owned() } else { format!("{base}-{n}") });
        let name = names.find(|name| !files::state_dir().join(name).exists()).unwrap_or_default();
        Self::create_in(&files::state_dir(), name.parse()?, info)
    }

    pub fn create_in(parent: &Path, name: TeamName, info: Info) -> Result<Self> {
        let home = Self { dir: parent.join(&*name), info: Info { name: Some(name.clone()), ..info }, name };
        files::private_dir(&home.dir)?;
        Store::create(&home.store())?;
        home.save()?;
        Ok(home)
    }

    /// Held while teams are made, started or removed.
    pub fn lock_all() -> Result<std::fs::File> {
        files::private_dir(&files::state_dir())?;
        files::lock(&files::state_dir().join(".lock"))
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::in_folder(&files::state_dir(), name)
    }

    /// Another team of this machine.
    pub fn neighbour(&self, name: &str) -> Result<Self> {
        Self::in_folder(self.dir.parent().unwrap_or(&self.dir), name)
    }

    fn in_folder(parent: &Path, name: &str) -> Result<Self> {
        let dir = parent.join(name);
        anyhow::ensure!(is_name(name) && dir.is_dir(), no_such_team(name));
        Self::at(&dir)
    }

    pub fn at(dir: &Path) -> Result<Self> {
        let info: Info = files::load(&dir.join(INFO))?;
        let recorded = info.name.as_ref().map(|name| dir.with_file_name(&**name));
        let listed =
            || folders::children(dir.parent()?).find(|found| folders::is_real(found) && folders::is_same(found, dir));
        let dir = recorded
            .filter(|recorded| recorded == dir || folders::is_same(recorded, dir))
            .or_else(listed)
            .unwrap_or_else(|| dir.into());
        Ok(Self { name: dir.file_name().unwrap_or_default().to_string_lossy().parse()?, dir, info })
    }

    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let dirs = folders::children(&files::state_dir()).filter(|dir| folders::is_real(dir));
        let mut homes: Vec<Self> = dirs.filter_map(|dir| Self::at(&dir).ok()).collect();
        homes.sort_by_cached_key(|home| (home.dir.metadata().and_then(|meta| meta.created()).ok(), home.name.clone()));
        homes
    }

    /// Those whose main checkout is `root`.
    pub fn of_repository(root: &Path) -> Vec<Self> {
        Self::all().into_iter().filter(|home| folders::is_same(&home.info.root, root)).collect()
    }

    pub fn save(&self) -> Result<()> {
        files::save(&self.dir.join(INFO), &self.info)
    }

    pub fn store(&self) -> PathBuf {
        self.dir.join("store.db")
    }

    pub fn fifo(&self) -> PathBuf {
        self.dir.join(FIFO)
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join("courier.log")
    }

    pub fn is_of_format_1(&self) -> bool {
        !self.store().exists() && self.dir.join(format1::STORE).exists()
    }

    pub(super) fn fifo_of_format_1(&self) -> PathBuf {
        self.dir.join("mail/courier.fifo")
    }

    /// Whether a courier, or the parent that restarts it, is alive.
    pub fn is_running(&self) -> bool {
        fifo::has_reader(&if self.is_of_format_1() { self.fifo_of_format_1() } else { self.fifo() })
    }

    pub fn courier_pid(&self) -> Option<u32> {
        std::fs::read_to_string(self.dir.join("courier.pid")).ok()?.parse().ok().filter(|_| self.is_running())
    }

    /// A folder on the team's own disk, and one on its repository's.
    pub fn disks(&self) -> [&Path; 2] {
        [&self.dir, &self.info.root]
    }

    /// Waits while either is full. True if it had to.
    pub fn wait_for_room(&self) -> bool {
        disk::wait_for_room(&self.disks())
    }

    /// For the courier's jobs: a step that has failed on a full disk is taken again once there is room.
    pub fn with_room<T>(&self, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        self.wait_for_room();
        loop {
            match step() {
                Err(_) if self.wait_for_room() => {}
                outcome => return outcome,
            }
        }
    }

    pub fn label(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    pub fn agent_dir(&self, name: &AgentName) -> PathBuf {
        self.dir.join("agents").join(&**name)
    }

    /// The FIFO on which an agent with a channel of its own listens for rings.
    pub fn channel(&self, name: &AgentName) -> PathBuf {
        self.agent_dir(name).join("bell.fifo")
    }
}
