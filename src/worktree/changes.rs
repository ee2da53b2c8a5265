//! Uncommitted work: finding it, and making a commit of it without touching the real index.

use super::by_products::is_litter;
use super::{Tree, name_of, names, submodules};
use crate::git::listing::{Difference, IndexEntry, OnDisk, StatusEntry};
use crate::git::{Commit, Git};
use crate::sys::text;
use anyhow::{Result, bail, ensure};
use std::cell::LazyCell;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What is not committed in a checkout.
#[derive(Default)]
pub struct Changes {
    /// The work: edited, staged and untracked paths.
    pub all: Vec<PathBuf>,
    /// Those that are on disk otherwise than in the index.
    pub unstaged: Vec<PathBuf>,
    /// What differs from the index without being work, and can be made again.
    pub by_products: Vec<PathBuf>,
    /// What is never committed: files that `.worktreeinclude` brought, and if they were asked for, ignored ones.
    pub ignored: Vec<PathBuf>,
}

/// Why a path is on disk otherwise than in the index.
enum Cause {
    Work,
    ByProduct,
    NeverCommitted,
    /// It is the same after all, or is a submodule that a merge has left behind.
    None,
}

impl Changes {
    /// Of a checkout that is not one of orca's worktrees.
    pub fn of(git: &Git) -> Result<Self> {
        Self::sort(git.status(false)?, |entry| {
            Ok(match entry.on_disk {
                OnDisk::Same => Cause::None,
                OnDisk::Untracked if is_litter(&git.dir, &entry.path) => Cause::ByProduct,
                _ => Cause::Work,
            })
        })
    }

    fn sort(status: Vec<StatusEntry>, cause: impl Fn(&StatusEntry) -> Result<Cause>) -> Result<Self> {
        let mut changes = Self::default();
        for entry in status {
            let cause = cause(&entry)?;
            if entry.is_staged || matches!(cause, Cause::Work) {
                changes.all.push(entry.path.clone());
            }
            match cause {
                Cause::Work => changes.unstaged.push(entry.path),
                Cause::ByProduct => changes.by_products.push(entry.path),
                Cause::NeverCommitted => changes.ignored.push(entry.path),
                Cause::None => {}
            }
        }
        Ok(changes)
    }
}

pub fn is_folder(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/")
}

/// Whether a file in `tree` has a conflict marker that it has in none of the `sides`. It is read as git stores it,
/// since on disk it may be in another encoding.
pub fn has_markers(git: &Git, tree: &str, sides: &[&str], file: &Path) -> bool {
    let markers = |tree: &str| {
        let content = git.blob(tree, file).unwrap_or_default();
        content
            .split(|&byte| byte == b'\n')
            .filter(|line| line.starts_with(b"<<<<<<<"))
            .map(Vec::from)
            .collect::<Vec<_>>()
    };
    let own: Vec<Vec<u8>> = sides.iter().flat_map(|side| markers(side)).collect();
    markers(tree).iter().any(|marker| !own.contains(marker))
}

impl Tree {
    pub(super) fn changes(&self) -> Result<Changes> {
        self.sort_changes(false)
    }

    pub(super) fn changes_and_ignored(&self) -> Result<Changes> {
        self.sort_changes(true)
    }

    fn sort_changes(&self, with_ignored: bool) -> Result<Changes> {
        let (git, made) = (self.git(), LazyCell::new(|| self.made()));
        Changes::sort(git.status(with_ignored)?, |entry| {
            Ok(match entry.on_disk {
                OnDisk::Same => Cause::None,
                OnDisk::Ignored => Cause::NeverCommitted,
                OnDisk::Untracked if self.copied.contains(&entry.path) => Cause::NeverCommitted,
                OnDisk::Untracked if is_litter(&self.path, &entry.path) => Cause::ByProduct,
                // A submodule that a merge has taken out of the project.
                OnDisk::Untracked
                    if is_folder(&entry.path)
                        && submodules::is_untouched(&self.path.join(&entry.path), &self.admin, with_ignored)? =>
                {
                    Cause::ByProduct
                }
                // A submodule's commit is not in its folder's fingerprint.
                OnDisk::Modified if self.path.join(&entry.path).join(".git").exists() => {
                    if submodules::lags(&git, &entry.path, &self.start)? { Cause::None } else { Cause::Work }
                }
                _ if made.explains(&self.path, entry) => Cause::ByProduct,
                _ => Cause::Work,
            })
        })
    }

    /// The first repository inside the tree with work that no commit of the tree can hold.
    pub(super) fn inner_work(&self, changes: &Changes, ignored_too: bool) -> Result<Option<PathBuf>> {
        // A status names another repository by its folder.
        match changes.all.iter().find(|path| is_folder(path)) {
            Some(folder) => Ok(Some(folder.clone())),
            None => submodules::edited(&self.git(), &self.admin, ignored_too),
        }
    }

    /// Tracked files that git has been told not to look at, whose edits no status shows.
    pub(super) fn unwatched(&self) -> Result<Vec<IndexEntry>> {
        let flagged = self.git().index()?.into_iter().filter(|entry| entry.is_skipped || entry.is_assumed_unchanged);
        Ok(flagged.filter(|entry| self.path.join(&entry.path).is_file()).collect())
    }

    pub(super) fn unmerged(&self) -> Result<Vec<PathBuf>> {
        let mut paths = self.git().paths(&["ls-files", "--unmerged", "--format=%(path)", "-z"])?;
        paths.dedup();
        Ok(paths)
    }

    /// The commit that would hold all that is uncommitted, without a message. `None` if nothing is.
    pub(super) fn uncommitted(&self, head: &str) -> Result<Option<Commit>> {
        let (git, slug) = (self.git(), &self.slug);
        let busy = ["rebase-merge", "rebase-apply"].iter().any(|mark| self.admin.join(mark).exists())
            || git.commit_id("CHERRY_PICK_HEAD")?.or(git.commit_id("REVERT_HEAD")?).is_some();
        ensure!(!busy, "{slug} is in the middle of a rebase or cherry-pick; finish it in {}", self.path.display());
        let (changes, merging) = (self.changes()?, git.commit_id("MERGE_HEAD")?);
        if let Some(inner) = self.inner_work(&changes, false)? {
            bail!(
                "{} in {slug} is another repository with work that a merge would leave out; commit it there, or delete its .git",
                inner.display()
            );
        }
        if changes.all.is_empty() && merging.is_none() {
            return Ok(None);
        }
        // `git add` takes a file off the list of unmerged ones, resolved or not.
        let mut unresolved = match merging.as_ref().map(|other| git.merge_tree(head, other)).transpose()? {
            Some(Err(conflict)) => conflict.files(),
            _ => self.unmerged()?,
        };
        let parents: Vec<&str> = [Some(head), merging.as_deref()].into_iter().flatten().collect();
        let files = self.snapshot(&git, &changes.unstaged)?;
        unresolved.retain(|file| has_markers(&git, &files, &parents, file));
        ensure!(
            unresolved.is_empty(),
            "{slug} still has conflict markers in {}; resolve them, then try again",
            names(&unresolved)
        );
        Ok(Some(Commit { tree: files, parents: parents.into_iter().map(String::from).collect(), ..Commit::default() }))
    }

    /// A subject for a commit that nobody has described, such as `fix-parser: add lexer.rs, change main.rs`.
    pub(super) fn describe(&self, git: &Git, commit: &Commit) -> Result<String> {
        const NAMED: usize = 3;
        let said = |change: &Difference| {
            let verb = if change.before.is_none() {
                "add"
            } else if change.after.is_none() {
                "delete"
            } else {
                "change"
            };
            format!("{verb} {}", name_of(&change.path))
        };
        let changes: Vec<String> = git.differences(&commit.parents[0], &commit.tree)?.iter().map(said).collect();
        let what = if commit.parents.len() > 1 { "merge its base".into() } else { text::some(&changes, NAMED) };
        Ok(format!("{}: {what}", self.slug))
    }
}
