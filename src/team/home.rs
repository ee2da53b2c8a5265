//! A team's folder. Everything in it but `mail/` is out of a sandbox's reach, and so can be trusted.

use crate::store::Store;
use crate::store::agents::{Delivery, Role};
use crate::sys::{fifo, files, text};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    /// The main checkout.
    pub root: PathBuf,
    /// Where the team was started: the root, or a worktree of the person's own.
    pub checkout: PathBuf,
    /// The way from there to the folder that the person was in. Agents start in the same part of their checkout.
    pub subfolder: PathBuf,
    pub socket: String,
    /// The tmux session's id.
    pub session: String,
    /// The tmux server is the team's, not the person's.
    pub own_server: bool,
    pub workflow: Option<String>,
    pub worktrees: bool,
    pub urgent: u8,
    /// What `spawn` starts unless told otherwise.
    pub worker: String,
    /// The command lines that the person has chosen as agents. A request can name only these.
    pub commands: Vec<String>,
    /// This is the far end of another machine's team, which goes by this name there.
    pub serves: Option<String>,
    pub stopped: bool,
}

/// How to start one agent, or how to recognise one that the person started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub name: String,
    pub role: Role,
    pub lead: Option<String>,
    /// A kind, a profile or a command line.
    pub agent: String,
    pub model: Option<String>,
    pub checkout: PathBuf,
    pub worktree: Option<String>,
    /// Tells that worktree from others that have had its slug.
    pub worktree_id: String,
    /// The folder that it was last started in, if that is not its checkout.
    pub started_in: Option<PathBuf>,
    pub host: Option<String>,
    /// Its place among the team's agents; the first worker has 1.
    pub number: usize,
    pub instructions: String,
    pub delivery: Delivery,
    pub joined: Option<Joined>,
}

impl Spec {
    pub fn started_in(&self) -> &Path {
        self.started_in.as_ref().unwrap_or(&self.checkout)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    /// The value of its kind's marker variable.
    pub marker: String,
    /// `$TMUX` and `$TMUX_PANE`.
    pub place: String,
}

#[derive(Clone, Debug)]
pub struct Home {
    pub name: String,
    pub dir: PathBuf,
    pub info: Info,
}

fn teams_dir() -> PathBuf {
    files::resolve(Path::new("/"), &files::xdg("XDG_STATE_HOME", ".local/state").join("orca"))
}

/// Fit for a file name, a tmux label and a shell word.
pub fn is_name(name: &str) -> bool {
    name.len() <= 40
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

impl Home {
    /// A new team, named after `wanted` but unlike any other.
    pub fn create(wanted: &str, info: Info) -> Result<Self> {
        let words: Vec<&str> =
            wanted.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let base = words.join("-");
        let base = Some(base[..base.floor_char_boundary(32)].trim_matches(['-', '_']))
            .filter(|base| is_name(base))
            .unwrap_or("team");
        files::private_dir(&teams_dir())?;
        let mut names = (1..).map(|n| if n == 1 { base.to_owned() } else { format!("{base}-{n}") });
        let name = names.find(|name| !teams_dir().join(name).exists()).unwrap_or_default();
        let home = Self { dir: teams_dir().join(&name), name, info };
        files::private_dir(&home.mail())?;
        Store::create(&home.store())?;
        fifo::create(&home.fifo())?;
        home.save()?;
        Ok(home)
    }

    /// Held while teams are made, started or removed.
    pub fn lock_all() -> Result<std::fs::File> {
        files::private_dir(&teams_dir())?;
        files::lock(&teams_dir().join(".lock"))
    }

    pub fn named(name: &str) -> Result<Self> {
        let dir = teams_dir().join(name);
        ensure!(is_name(name) && dir.is_dir(), "no team is called {}; run `orca ps`", text::line(name, 60));
        Self::at(&dir)
    }

    pub fn at(dir: &Path) -> Result<Self> {
        let name = dir.file_name().unwrap_or_default().display().to_string();
        Ok(Self { name, dir: dir.into(), info: files::load(&dir.join("team.json"))? })
    }

    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let dirs = std::fs::read_dir(teams_dir()).into_iter().flatten().flatten();
        let mut homes: Vec<Self> = dirs.filter_map(|entry| Self::at(&entry.path()).ok()).collect();
        homes.sort_by_cached_key(|home| {
            (home.mail().metadata().and_then(|meta| meta.created()).ok(), home.name.clone())
        });
        homes
    }

    pub fn save(&self) -> Result<()> {
        files::save(&self.dir.join("team.json"), &self.info)
    }

    pub fn mail(&self) -> PathBuf {
        self.dir.join("mail")
    }

    pub fn store(&self) -> PathBuf {
        self.dir.join("mail/store.db")
    }

    pub fn fifo(&self) -> PathBuf {
        self.dir.join("mail/courier.fifo")
    }

    pub fn log(&self) -> PathBuf {
        self.dir.join("courier.log")
    }

    /// Whether a courier, or the parent that restarts it, is alive.
    pub fn is_running(&self) -> bool {
        fifo::has_reader(&self.fifo())
    }

    pub fn courier_pid(&self) -> Option<u32> {
        std::fs::read_to_string(self.dir.join("courier.pid")).ok()?.parse().ok().filter(|_| self.is_running())
    }

    pub fn label(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    pub fn agent_dir(&self, name: &str) -> Result<PathBuf> {
        ensure!(is_name(name), "`{}` is not an agent's name; run `orca who`", text::line(name, 60));
        Ok(self.dir.join("agents").join(name))
    }

    pub fn bell(&self, name: &str) -> Result<PathBuf> {
        Ok(self.agent_dir(name)?.join("bell.fifo"))
    }

    pub fn spec(&self, name: &str) -> Result<Spec> {
        files::load(&self.agent_dir(name)?.join("spec.json"))
            .with_context(|| format!("no agent is called {name}; run `orca who`"))
    }

    /// The agent, its lead, that one's lead, and so on.
    pub fn line_of(&self, name: &str) -> impl Iterator<Item = Spec> {
        std::iter::successors(self.spec(name).ok(), |spec| self.spec(spec.lead.as_ref()?).ok()).take(256)
    }

    pub fn save_spec(&self, spec: &Spec) -> Result<()> {
        files::save(&self.agent_dir(&spec.name)?.join("spec.json"), spec)
    }

    /// In the order they were added.
    pub fn specs(&self) -> Vec<Spec> {
        let dirs = std::fs::read_dir(self.dir.join("agents")).into_iter().flatten().flatten();
        let mut specs: Vec<Spec> = dirs.filter_map(|entry| files::load(&entry.path().join("spec.json")).ok()).collect();
        specs.sort_by_key(|spec| spec.number);
        specs
    }

    fn grant_file(&self, key: impl ToString) -> PathBuf {
        self.dir.join("grants").join(key.to_string())
    }

    /// Records that the person approved exactly this `text` under `key`. A sandbox cannot.
    pub fn grant(&self, key: impl ToString, text: &str) -> Result<()> {
        files::save(&self.grant_file(key), &text::sha256(text))
    }

    pub fn has_grant(&self, key: &str) -> bool {
        self.grant_file(key).exists()
    }

    pub fn is_granted(&self, key: impl ToString, text: &str) -> bool {
        files::load::<String>(&self.grant_file(key)).is_ok_and(|digest| digest == text::sha256(text))
    }

    pub fn revoke(&self, key: &str) -> Result<()> {
        match std::fs::remove_file(self.grant_file(key)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}
