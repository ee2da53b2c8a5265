//! Orca's worktrees. Only those that orca made, and recorded in git's own folder for them, are ever
//! listed, merged or removed.
//!
//! A worktree is whole or absent. It is built aside as a [`draft`] and renamed into place, and renamed
//! aside before it is deleted. Every change that takes more than one step goes through the [`journal`],
//! so that the next command finishes or undoes what an interrupted one left.

mod base;
mod by_products;
mod changes;
pub mod checks;
mod conflicts;
mod create;
mod draft;
mod fingerprint;
mod hunks;
mod includes;
mod init;
mod journal;
mod kept;
pub mod landing;
mod lfs;
pub mod op;
mod ports;
mod proof;
pub mod relocate;
mod remote;
mod remove;
mod repair;
pub mod results;
mod saved;
pub mod scripts;
mod snapshot;
mod submodules;
pub mod survey;
mod sync;
pub mod trash;
mod tree;
mod update;

pub use create::Wanted;
pub use draft::has_spare;
pub use op::{Merged, Op, Outcome};
pub use saved::SaveRow;
pub use tree::Tree;

use crate::git::storage::Storage;
use crate::git::{Checkout, Git, WORKTREES};
use crate::model::Error;
use crate::sys::{files, text};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The live agents in each worktree, by slug.
pub type Users = BTreeMap<String, Vec<String>>;

pub struct Repo {
    /// The main checkout.
    root: PathBuf,
    /// The git folder that all checkouts share.
    common: PathBuf,
    /// In the checkout that new worktrees start from.
    git: Git,
    storage: Storage,
    users: Users,
    /// Patterns that count as if they stood in `.worktreeinclude`.
    includes_on_trial: Vec<String>,
}

impl Repo {
    /// Opens the repository that holds `folder`, and mends what an interrupted command or a move has left.
    pub fn open(folder: &Path, users: Users) -> Result<Self> {
        let shown = folder.display();
        ensure!(folder.exists(), "{shown} is gone; if the repository was moved, run `orca` in its new place");
        let Checkout { root, top, is_git } = Checkout::of(folder);
        ensure!(is_git, "{shown} is not in a git repository; run `git init` and commit something first");
        let git = Git::at(&top);
        let common = git.common_dir()?;
        let storage = match Storage::find(&common) {
            Some(storage) => storage,
            None => files::lock(&journal::lock_path(&common)).and_then(|_lock| Storage::establish(&root, &common))?,
        };
        let repo = Self { root, common, git, storage, users, includes_on_trial: vec![] };
        // What cannot be mended does not stop a look, and a command that changes something meets it again.
        repo.mend().ok();
        Ok(repo)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Orca's own place inside the git folder.
    fn private(&self, name: impl AsRef<Path>) -> PathBuf {
        self.common.join("orca").join(name)
    }

    /// The path by which people and agents know a worktree.
    fn link(&self, slug: &str) -> PathBuf {
        link(&self.root, slug)
    }

    fn ensure_unused(&self, slug: &str) -> Result<()> {
        match self.users.get(slug).and_then(|users| users.first()) {
            Some(user) => anyhow::bail!("{user} works there; run `orca close {user}` first"),
            None => Ok(()),
        }
    }
}

pub fn check_slug(slug: &str) -> Result<()> {
    let word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    let valid = (3..=40).contains(&slug.len())
        && slug.starts_with(|c: char| c.is_ascii_lowercase())
        && slug.split('-').all(word);
    let rule = "use 3-40 lower-case letters, digits and single hyphens, starting with a letter, as in fix-parser";
    ensure!(valid, Error::usage(format!("`{}` is not a slug", text::line(slug, 60)), rule));
    Ok(())
}

pub fn link(root: &Path, slug: &str) -> PathBuf {
    root.join(WORKTREES).join(slug)
}

/// The branch that a worktree is made on, as a full ref. Its worker may go to another.
fn own_branch(slug: &str) -> String {
    format!("refs/heads/orca-{slug}")
}

pub fn short(reference: &str) -> &str {
    reference.strip_prefix("refs/heads/").unwrap_or(reference)
}

pub fn names(paths: &[PathBuf]) -> String {
    text::some(&paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(), 10)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
