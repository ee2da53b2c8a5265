//! Bringing commits into a worktree. The result is worked out in git's object store first, so a conflict changes nothing.

use super::base::Base;
use super::changes::{Changes, has_markers};
use super::journal::Lock;
use super::update::{Goal, Target};
use super::{Repo, Tree, lfs, names, short};
use crate::git::{Commit, Conflict, Signing};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};

impl Tree {
    fn target(&self, at: &str, expendable: Vec<PathBuf>) -> Result<Target> {
        let reference = self.git().branch()?.unwrap_or_else(|| "HEAD".into());
        Ok(Target { folder: self.path.clone(), git_dir: self.admin.clone(), reference, at: at.into(), expendable })
    }

    /// For an update of its files. What the set-up wrote gives way to what is merged in.
    pub(super) fn target_with_files(&self, at: &str) -> Result<Target> {
        let Changes { by_products, .. } = self.changes()?;
        self.target(at, by_products)
    }
}

impl Repo {
    /// Moves the tree's branch and index to a commit that was made from its files. No file changes.
    pub(super) fn adopt(&self, lock: &Lock, tree: &Tree, head: &str, work: &str) -> Result<()> {
        if work == head {
            return Ok(());
        }
        self.prepare_update(lock, &tree.target(head, vec![])?, Goal::Adopt(work))?.apply(self, lock)
    }

    /// Moves the tree's branch, index and files to another commit.
    pub(super) fn move_tree(&self, lock: &Lock, tree: &Tree, head: &str, to: &str) -> Result<()> {
        if to == head {
            return Ok(());
        }
        self.prepare_update(lock, &tree.target_with_files(head)?, Goal::FastForward(to))?.apply(self, lock)
    }

    /// In a tree that has tasks, orca's commits are only steps on the way to a result. Elsewhere they land as they are.
    fn commit_in(&self, tree: &Tree, commit: &Commit) -> Result<String> {
        match tree.task {
            Some(_) => self.git.anonymous().make_commit(commit, Signing::Off),
            None => self.git.make_commit(commit, self.git.signing()?),
        }
    }

    /// Commits what is uncommitted in a tree.
    pub(super) fn commit(&self, lock: &Lock, tree: &Tree) -> Result<String> {
        let head = tree.head()?;
        let Some(work) = tree.uncommitted(&head)? else { return Ok(head) };
        let work = self.commit_in(tree, &Commit { message: tree.describe(&self.git, &work)?, ..work })?;
        self.adopt(lock, tree, &head, &work).map(|()| work)
    }

    /// Merges the base into the tree, with conflicts left marked in its files.
    pub fn sync(&self, slug: &str) -> Result<String> {
        self.bring_home(&self.tree(slug)?)?;
        let lock = self.lock()?;
        let tree = self.tree(slug)?;
        let (base, head) = (self.required_base(&tree)?, self.commit(&lock, &tree)?);
        let (name, place) = (short(&base.branch), self.link(slug));
        let Err(conflict) = self.take_in_base(&lock, &tree, &head, &base)? else {
            drop(lock);
            return self.send_out(&tree).map(|()| format!("{slug} is up to date with {name}"));
        };
        if let Some(host) = &tree.host {
            bail!(
                "{slug} conflicts with {name} in {conflict}; its worker is on {host}, so run `git merge {name}` in {}",
                place.display()
            );
        }
        let mut unmarked = conflict.files();
        let is_in_lfs =
            |file: &Path| self.git.blob(&conflict.tree, file).is_ok_and(|content| lfs::is_pointer(&content));
        unmarked.retain(|file| !has_markers(&self.git, &conflict.tree, &[&head, &base.tip], file) || is_in_lfs(file));
        ensure!(
            unmarked.is_empty(),
            "the conflict in {} cannot be marked (a binary file, or one side deleted it); make the worktree's copy match {name}'s, then sync again",
            names(&unmarked)
        );
        let prepared =
            self.prepare_update(&lock, &tree.target_with_files(&head)?, Goal::Conflicted(&base.tip, &conflict));
        prepared.with_context(|| format!("{slug} was not synced; clear this, then sync again"))?.apply(self, &lock)?;
        Ok(format!(
            "conflicts are marked in {conflict}; when they are resolved in {}, run `orca-worktree merge {slug}`",
            place.display()
        ))
    }

    /// The record comes first: a tree that is thought to hold more of its base than it does is only merged with more care.
    pub(super) fn take_in_base(
        &self,
        lock: &Lock,
        tree: &Tree,
        head: &str,
        base: &Base,
    ) -> Result<Result<(), Conflict>> {
        if tree.synced_to.as_ref().unwrap_or(&tree.start) != &base.tip {
            Tree { base: base.branch.clone(), synced_to: Some(base.tip.clone()), ..tree.clone() }.write_record()?;
        }
        self.take_in(lock, tree, head, &base.tip, short(&base.branch))
    }

    /// Merges a commit, which people know by `name`, into a tree with nothing uncommitted, unless they conflict.
    pub(super) fn take_in(
        &self,
        lock: &Lock,
        tree: &Tree,
        head: &str,
        commit: &str,
        name: &str,
    ) -> Result<Result<(), Conflict>> {
        let joined = match () {
            () if self.git.is_ancestor(commit, head)? => head.into(),
            () if self.git.is_ancestor(head, commit)? => commit.into(),
            () => match self.git.merge_tree(head, commit)? {
                Ok(merged) => {
                    let (parents, message) =
                        (vec![head.into(), commit.into()], format!("Merge {name} into orca-{}", tree.slug));
                    self.commit_in(tree, &Commit { tree: merged, parents, message, ..Commit::default() })?
                }
                Err(conflict) => return Ok(Err(conflict)),
            },
        };
        self.move_tree(lock, tree, head, &joined)
            .with_context(|| format!("cannot bring {name} into {}", tree.slug))
            .map(Ok)
    }
}
