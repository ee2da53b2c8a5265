//! The person's set-up and teardown commands. They run on files that agents may have written, so they run in the fence.

use super::relocate::Relocation;
use super::{Repo, Tree};
use crate::fence::{Fence, Watch};
use crate::git::settings::Settings;
use crate::git::{Enclosing, drivers};
use crate::kinds;
use crate::sys::text;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

/// How much of a failed command's output goes into its error.
const LOG_IN_ERROR: usize = 1500;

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
}

impl Site {
    /// For a folder that is not one of orca's worktrees.
    pub(super) fn of_folder(root: &Path, folder: &Path, slug: &str, port: Option<u16>) -> Self {
        Self {
            slug: slug.into(),
            id: String::new(),
            link: folder.into(),
            folder: folder.into(),
            root: root.into(),
            port,
        }
    }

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

pub(super) fn setup_lock(admin: &Path) -> PathBuf {
    admin.join("orca-setup.lock")
}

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

/// Its output goes to the person's terminal, or for an agent into the error.
fn run(fence: &Fence, key: &str, line: &str) -> Result<()> {
    let echo = !drivers::is_for_agents();
    let ran =
        fence.run(line, Watch { echo, ..Watch::NONE }).with_context(|| format!("cannot run `git config {key}`"))?;
    if !ran.has_passed() {
        let log = Some(text::ending(&ran.log, LOG_IN_ERROR)).filter(|log| !echo && !log.is_empty());
        bail!(
            "the command in `git config {key}` {}{}",
            ran.failure(),
            log.map(|log| format!(": {log}")).unwrap_or_default()
        );
    }
    Ok(())
}

impl Repo {
    pub fn settings(&self) -> Result<Settings> {
        Settings::read(&self.git.dir)
    }

    pub fn site(&self, tree: &Tree) -> Site {
        Site {
            slug: tree.slug.clone(),
            id: tree.id.clone(),
            link: self.link(&tree.slug),
            folder: tree.path.clone(),
            root: self.root.clone(),
            port: tree.port,
        }
    }

    /// The fence for a command in a tree that only orca's commands run in.
    pub(super) fn fence_for_scratch(&self, settings: &Settings, site: &Site) -> Fence {
        let mut fence = settings.fence(&site.folder, &self.common, &self.storage);
        let here = crate::git::here().ok().and_then(|here| Enclosing::of(&here));
        let made_for = here.map_or_else(|| self.git.dir.clone(), |tree| tree.folder);
        fence.environment = site.relocated(&made_for, fence.environment);
        fence.environment.extend(site.variables().map(|(name, value)| (name.into(), value.into())));
        fence.writable.push(site.folder.clone());
        fence.visible.push(self.root.clone());
        fence
    }

    /// The fence for a command in a checkout that agents run in. It cannot change what they are allowed.
    pub(super) fn fence_for(&self, settings: &Settings, site: &Site) -> Fence {
        let mut fence = self.fence_for_scratch(settings, site);
        fence.protected.extend([".git", ".orca"].map(|name| site.folder.join(name)));
        fence.reserved.extend(kinds::project_settings().iter().map(|name| site.folder.join(name)));
        fence
    }

    /// The same, for any checkout.
    pub fn fence_for_checkout(&self, settings: &Settings, checkout: &Path) -> Result<Fence> {
        let tree = self.trees().into_iter().find(|tree| tree.path == checkout);
        let mut fence = self.fence_for(
            settings,
            &tree.map_or_else(|| Site::of_folder(&self.root, checkout, "", None), |tree| self.site(&tree)),
        );
        fence.protected.push(self.git.hooks(&self.common)?);
        Ok(fence)
    }

    /// For a tree that awaits it. If the set-up fails, the tree goes.
    pub(super) fn set_up_new(&self, settings: &Settings, tree: &Tree) -> Result<Tree> {
        let running = hold(&setup_lock(&tree.admin));
        // No agent has been here yet. So it may give them settings, and `git submodule update` may make its repositories.
        let mut fence = Fence { has_network: true, reserved: vec![], ..self.fence_for(settings, &self.site(tree)) };
        if tree.path.join(".gitmodules").exists() {
            std::fs::create_dir_all(tree.admin.join("modules"))?;
            fence.writable_within.push(tree.admin.join("modules"));
        }
        let Err(error) = settings.setup.iter().try_for_each(|line| run(&fence, "orca.setup", line)) else {
            return self.open_tree(tree);
        };
        // It may have made something before it failed.
        self.tear_down(settings, tree).ok();
        // Closing it is not enough while another thread has a copy in a child that it is starting.
        running.iter().try_for_each(File::unlock)?;
        self.discard(&self.lock()?, tree)?;
        Err(error.context(format!("{} was not created", tree.slug)))
    }

    /// `orca-worktree setup`.
    pub(super) fn set_up_again(&self, slug: &str) -> Result<Tree> {
        let (settings, tree) = (self.settings()?, self.tree(slug)?);
        let line = settings
            .setup
            .as_ref()
            .context("there is no set-up command; give one with `git config orca.setup LINE`")?;
        // What another wrote meanwhile would be taken for the set-up's.
        self.ensure_unused(slug)?;
        tree.note_before_setup()?;
        let ran = run(&Fence { has_network: true, ..self.fence_for(&settings, &self.site(&tree)) }, "orca.setup", line);
        ran.and(tree.note_after_setup(false)).map(|()| tree)
    }

    pub(super) fn tear_down(&self, settings: &Settings, tree: &Tree) -> Result<()> {
        let Some(line) = settings.teardown.as_ref().filter(|_| tree.is_present()) else { return Ok(()) };
        run(&self.fence_for(settings, &self.site(tree)), "orca.teardown", line)
    }
}
