//! The person's set-up and teardown commands. They run on files that agents may have written, so they run only
//! in the process of whoever asked, under their sandbox, and never in the courier's.

use super::relocate::Relocation;
use super::tree::Stage;
use super::{Op, Outcome, Repo, Tree};
use crate::git::{Checkout, Enclosing, Git};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const SETUP: &str = "orca.setup";
pub const TEARDOWN: &str = "orca.teardown";

/// What a program needs to know to run in a worktree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub slug: String,
    pub id: String,
    /// `.orca/worktree/SLUG`.
    pub link: PathBuf,
    pub folder: PathBuf,
    root: PathBuf,
    port: Option<u16>,
    /// If it is new and awaits its set-up: the file that whoever runs that holds.
    setup_lock: Option<PathBuf>,
}

impl Repo {
    pub fn site(&self, tree: &Tree) -> Site {
        Site {
            slug: tree.slug.clone(),
            id: tree.id.clone(),
            link: self.link(&tree.slug),
            folder: tree.path.clone(),
            root: self.root.clone(),
            port: tree.port,
            setup_lock: (tree.stage == Stage::AwaitsSetup).then(|| setup_lock(&tree.admin)),
        }
    }
}

impl Site {
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let port = self.port.map(|port| ("ORCA_PORT", port.to_string()));
        [("ORCA_ROOT", self.root.display().to_string()), ("ORCA_SLUG", self.slug.clone())].into_iter().chain(port)
    }

    /// An environment that was made for `checkout`, with what points into that, or into the main one, pointing here.
    pub fn relocated(&self, checkout: &Path, variables: Vec<(OsString, OsString)>) -> Vec<(OsString, OsString)> {
        let relocate = |variables, from| Relocation { from, to: &self.folder }.environment(variables);
        [checkout, &self.root].into_iter().fold(variables, relocate)
    }
}

/// The shell line under `key`, for the repository that holds `folder`.
pub fn line(folder: &Path, key: &str) -> Result<Option<String>> {
    let Checkout { root, is_git: true, .. } = Checkout::of(folder) else { return Ok(None) };
    Git::at(&root).config(key)
}

pub(super) fn setup_lock(admin: &Path) -> PathBuf {
    admin.join("orca-setup.lock")
}

/// A sandbox may only read git's folder, which is enough for a shared lock.
fn hold(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.lock_shared().is_ok())
}

fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock().is_err())
}

/// Held from before a tree exists until it is handed over, so that no other command takes it for abandoned.
pub(super) fn announce_setup(common: &Path) -> Option<File> {
    hold(common)
}

pub(super) fn is_any_setup_running(common: &Path) -> bool {
    is_held(common)
}

pub(super) fn is_being_set_up(admin: &Path) -> bool {
    is_held(&setup_lock(admin))
}

/// Carries out an operation for a caller in `folder`. `git_part` is [`Repo::run`], here or in the courier.
pub fn perform(folder: &Path, op: &Op, git_part: &dyn Fn(&Op) -> Result<Outcome>) -> Result<Outcome> {
    let caller = Caller { folder, git_part };
    match op {
        Op::Create { slug, .. } if line(folder, SETUP)?.is_some() => caller.create(slug, op),
        Op::Setup { .. } => {
            ensure!(
                line(folder, SETUP)?.is_some(),
                "there is no set-up command; give one with `git config {SETUP} LINE`"
            );
            caller.set_up(&caller.site(op)?)
        }
        Op::Remove { slug, force } if line(folder, TEARDOWN)?.is_some() => caller.remove(slug, *force),
        Op::Clean if line(folder, TEARDOWN)?.is_some() => caller.clean(),
        _ => git_part(op),
    }
}

struct Caller<'a> {
    folder: &'a Path,
    git_part: &'a dyn Fn(&Op) -> Result<Outcome>,
}

impl Caller<'_> {
    fn site(&self, op: &Op) -> Result<Site> {
        match (self.git_part)(op)? {
            Outcome::Site { site, .. } => Ok(site),
            _ => bail!("the courier named no worktree; run `orca doctor`"),
        }
    }

    fn create(&self, slug: &str, op: &Op) -> Result<Outcome> {
        let _announced = announce_setup(&Git::at(&Checkout::of(self.folder).top).common_dir()?);
        let site = self.site(op)?;
        self.set_up(&site).with_context(|| format!("{slug} was not created"))
    }

    fn set_up(&self, site: &Site) -> Result<Outcome> {
        let running = site.setup_lock.as_deref().and_then(hold);
        let ran = self.run(SETUP, site);
        if ran.is_err() && running.is_some() {
            // It may have started something before it failed.
            self.run(TEARDOWN, site).ok();
            drop(running);
        }
        let ended =
            (self.git_part)(&Op::SetupEnded { slug: site.slug.clone(), id: site.id.clone(), succeeded: ran.is_ok() });
        ran.and(ended)
    }

    fn remove(&self, slug: &str, force: bool) -> Result<Outcome> {
        let site = self.site(&Op::CheckRemovable { slug: slug.into(), force })?;
        let torn_down = if site.folder.exists() { self.run(TEARDOWN, &site) } else { Ok(()) };
        let remark = match torn_down {
            Err(error) if !force => bail!("kept {slug}: {error:#}; or run `orca-worktree remove {slug} --force`"),
            Err(_) => "; its teardown failed",
            Ok(()) => "",
        };
        Ok(match (self.git_part)(&Op::Remove { slug: slug.into(), force })? {
            Outcome::Said(words) => Outcome::Said(words + remark),
            other => other,
        })
    }

    fn clean(&self) -> Result<Outcome> {
        let Outcome::Listed { trees, .. } = (self.git_part)(&Op::List { saved: false })? else {
            bail!("the courier listed no worktrees; run `orca doctor`")
        };
        let line = |slug: &str| match self.remove(slug, false) {
            Ok(Outcome::Said(words)) => words,
            Ok(_) => format!("removed {slug}"),
            Err(error) => format!("{error:#}"),
        };
        Ok(Outcome::Said(trees.iter().rev().map(|tree| line(&tree.slug)).collect::<Vec<_>>().join("\n")))
    }

    fn run(&self, key: &str, site: &Site) -> Result<()> {
        let Some(line) = line(self.folder, key)? else { return Ok(()) };
        let own = Enclosing::of(self.folder).map_or_else(|| Checkout::of(self.folder).top, |tree| tree.folder);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &line]).current_dir(&site.folder);
        command
            .envs(site.relocated(&own, std::env::vars_os().collect()))
            .envs(site.variables())
            .env("PWD", &site.folder);
        let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status()?;
        ensure!(
            status.success(),
            "the command in `git config {key}` failed ({status}); correct it, or if a sandbox stopped it, ask to run this outside"
        );
        Ok(())
    }
}
