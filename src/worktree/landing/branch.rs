//! Moving a branch, and the checkout that it is in, without touching what is uncommitted there.

use super::TreeWork;
use crate::git::listing::{Difference, OnDisk};
use crate::git::{Git, git_dir};
use crate::sys::folders;
use crate::worktree::base::Base;
use crate::worktree::update::{Goal, Target};
use crate::worktree::{Repo, short};
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// A checkout of the base, as a look that takes no lock finds it. The move itself makes sure.
pub(super) struct Checkout {
    folder: PathBuf,
    changed: HashSet<PathBuf>,
    expendable: Vec<PathBuf>,
}

impl Checkout {
    pub(super) fn in_the_way(&self, changes: &[Difference]) -> Vec<PathBuf> {
        let deleted: HashSet<String> = changes
            .iter()
            .filter(|change| change.after.is_none())
            .map(|change| change.path.to_string_lossy().to_lowercase())
            .collect();
        let is_taken = |path: &Path| {
            let is_file = self.folder.join(path).symlink_metadata().is_ok_and(|meta| !meta.is_dir());
            is_file
                && !folders::is_behind_link(&self.folder, path)
                && !deleted.contains(&path.to_string_lossy().to_lowercase())
        };
        let is_in_the_way = |change: &&Difference| {
            self.changed.contains(&change.path) || change.before.is_none() && is_taken(&change.path)
        };
        let paths = changes.iter().filter(is_in_the_way).map(|change| change.path.clone());
        paths.filter(|path| !self.expendable.contains(path)).collect()
    }
}

impl Repo {
    /// A branch that can be moved now.
    pub(super) fn open_base(&self, branch: &str) -> Result<Base> {
        let name = short(branch);
        ensure!(branch.starts_with("refs/heads/"), "this work lands on its lead's machine; run the command there");
        ensure!(!self.is_rewriting(branch), "{name} is being rebased or bisected; finish that first");
        self.branch_named(branch)?.with_context(|| format!("the branch {name} is gone; run `git branch`"))
    }

    /// A branch in that state is checked out nowhere, and an abort would put it back where it was.
    fn is_rewriting(&self, branch: &str) -> bool {
        let marks = self.admins().chain([self.common.clone()]).flat_map(|dir| {
            ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"].map(|mark| dir.join(mark))
        });
        marks.filter_map(|mark| std::fs::read_to_string(mark).ok()).any(|name| short(name.trim_end()) == short(branch))
    }

    fn checkout_of(&self, branch: &str, tip: &str) -> Result<Option<Target>> {
        // With a separate git folder, git names that folder as the main checkout.
        let folder = match self.git.branch()?.as_deref() == Some(branch) {
            true => self.git.dir.clone(),
            false => self.git.run(&["for-each-ref", "--format=%(worktreepath)", branch])?.into(),
        };
        if folder == Path::new("") {
            return Ok(None);
        }
        if let Some(ours) = self.trees().iter().find(|tree| folders::is_same(&tree.path, &folder)) {
            return ours.target_with_files(tip).map(Some);
        }
        let gone = || {
            format!("{} is checked out in {}, which is gone; run `git worktree prune`", short(branch), folder.display())
        };
        let git_dir = git_dir(&folder).with_context(gone)?;
        Ok(Some(Target { folder, git_dir, reference: branch.into(), at: tip.into(), expendable: vec![] }))
    }

    pub(super) fn survey_checkout(&self, branch: &str, tip: &str) -> Result<Option<Checkout>> {
        let Some(Target { folder, git_dir, expendable, .. }) = self.checkout_of(branch, tip)? else { return Ok(None) };
        let status = Git::pinned(&folder, &git_dir).status(false)?;
        // A submodule is never written to, and a file that the person has deleted loses nothing.
        let is_edit = |path: &Path| folder.join(path).symlink_metadata().is_ok_and(|meta| !meta.is_dir());
        let changed =
            status.into_iter().filter(|entry| entry.is_staged || entry.on_disk != OnDisk::Same && is_edit(&entry.path));
        Ok(Some(Checkout { changed: changed.map(|entry| entry.path).collect(), folder, expendable }))
    }

    /// False, with nothing changed, if the branch is no longer at `from` or `may_go_on` says no. Each of the `trees`
    /// takes its commit first, so that no interruption leaves merged work looking uncommitted.
    pub(super) fn move_base(
        &self,
        branch: &str,
        from: &str,
        to: &str,
        trees: &[(TreeWork, String)],
        may_go_on: impl FnOnce() -> Result<bool>,
    ) -> Result<bool> {
        let lock = self.lock()?;
        let has_moved = || Ok::<_, anyhow::Error>(self.open_base(branch)?.tip != from);
        if has_moved()? {
            return Ok(false);
        }
        let target = if from == to { None } else { self.checkout_of(branch, from)? };
        let prepared =
            match target.as_ref().map(|target| self.prepare_update(&lock, target, Goal::FastForward(to))).transpose() {
                Err(_) if has_moved()? => return Ok(false),
                prepared => {
                    prepared.with_context(|| format!("{} cannot be moved until this is cleared", short(branch)))?
                }
            };
        if has_moved()? || !may_go_on()? {
            return Ok(false);
        }
        trees.iter().try_for_each(|(work, own)| self.take_own_commit(&lock, work, own))?;
        let moved = match prepared {
            Some(prepared) => prepared.apply(self, &lock),
            None => lock.update_ref(&self.git, &["-m", "orca-worktree merge", branch, to, from]),
        };
        if moved.is_err() && !self.journal().exists() && has_moved()? {
            return Ok(false);
        }
        moved?;
        if let Some(target) = target {
            // As after `git merge`, `git reset ORIG_HEAD` undoes it.
            lock.update_ref(&Git::pinned(&target.folder, &target.git_dir), &["ORIG_HEAD", from]).ok();
        }
        Ok(true)
    }
}
