//! Where a folder stands in a repository, worked out without starting git.

use super::storage::Storage;
use crate::sys::files;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// Where the links to orca's worktrees are, under the main checkout. Release 0.1 kept the trees themselves there.
pub const WORKTREES: &str = ".orca/worktree";

pub struct Checkout {
    /// The main checkout, or the folder itself outside a repository.
    pub root: PathBuf,
    /// The checkout that holds the folder. Orca's worktrees count as the main one.
    pub top: PathBuf,
    pub is_git: bool,
}

/// One of orca's worktrees, known by its place alone, since an agent can rewrite its `.git` file.
pub struct Enclosing {
    pub slug: String,
    pub folder: PathBuf,
    root: PathBuf,
}

impl Enclosing {
    /// The worktree that holds `folder`. An agent could imitate one inside its own, so the outermost counts.
    pub fn of(folder: &Path) -> Option<Self> {
        let as_tree = |tree: &Path| {
            let parent = tree.parent()?;
            let root = match parent.ends_with(WORKTREES) {
                true => parent.ancestors().nth(2)?.to_owned(),
                false => Storage::root_of_trees_in(parent)?,
            };
            Some(Self { slug: tree.file_name()?.to_str()?.into(), folder: tree.into(), root })
        };
        folder.ancestors().filter_map(as_tree).last()
    }
}

/// Codex's sandbox puts an empty `.git` in the folders that it is granted.
fn is_top(folder: &Path) -> bool {
    folder.join(".git").is_file() || folder.join(".git/HEAD").exists()
}

impl Checkout {
    pub fn here() -> Result<Self> {
        Ok(Self::of(&here()?))
    }

    pub fn of(folder: &Path) -> Self {
        let tree = Enclosing::of(folder);
        let Some(top) = tree.as_ref().map_or(folder, |tree| &tree.root).ancestors().find(|dir| is_top(dir)) else {
            return Self { root: folder.into(), top: folder.into(), is_git: false };
        };
        let main = || {
            Some(git_dir(top)?.parent().filter(|dir| dir.ends_with(".git/worktrees"))?.ancestors().nth(2)?.to_owned())
        };
        Self { root: main().unwrap_or_else(|| top.into()), top: top.into(), is_git: true }
    }

    /// The way from the top of whichever checkout or worktree holds `folder`, down to it.
    pub fn subfolder(folder: &Path) -> PathBuf {
        let top = Enclosing::of(folder).map_or_else(|| Self::of(folder).top, |tree| tree.folder);
        folder.strip_prefix(top).unwrap_or(Path::new("")).into()
    }
}

pub fn here() -> Result<PathBuf> {
    std::env::current_dir().context("the current folder is gone; change to another")
}

/// The branch that a checkout is on, where git keeps that in a plain file.
pub fn branch_in(checkout: &Path) -> Option<String> {
    let head = files::read_small(&git_dir(checkout)?.join("HEAD"))?;
    head.trim_end().strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid").map(String::from)
}

/// A checkout's `.git` folder, or the folder that its `.git` file names.
pub fn git_dir(checkout: &Path) -> Option<PathBuf> {
    let dot_git = checkout.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    let link = files::read_small(&dot_git)?;
    Some(files::resolve(checkout, Path::new(link.strip_prefix("gitdir: ")?.trim_end())))
}
