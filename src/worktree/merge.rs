//! Merging. The result is worked out in git's object store first, so a conflict changes nothing.

use super::base::Base;
use super::changes::{Changes, has_markers};
use super::journal::Lock;
use super::update::{Goal, Prepared, Target};
use super::{Repo, Tree, lfs, names, short, submodules};
use crate::git::{Conflict, Git, git_dir};
use crate::sys::{folders, text};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};

/// The commit that joins `theirs` to `ours`, unless they conflict.
fn join(git: &Git, ours: &str, theirs: &str, message: &str) -> Result<Result<String, Conflict>> {
    if git.is_ancestor(theirs, ours)? {
        return Ok(Ok(ours.into()));
    }
    if git.is_ancestor(ours, theirs)? {
        return Ok(Ok(theirs.into()));
    }
    match git.merge_tree(ours, theirs)? {
        Ok(tree) => git.commit_tree(&tree, &[ours, theirs], message).map(Ok),
        Err(conflict) => Ok(Err(conflict)),
    }
}

impl Tree {
    fn target(&self, at: &str, expendable: Vec<PathBuf>) -> Result<Target> {
        let reference = self.git().branch()?.unwrap_or_else(|| "HEAD".into());
        Ok(Target { folder: self.path.clone(), git_dir: self.admin.clone(), reference, at: at.into(), expendable })
    }

    /// For an update of its files. What the set-up wrote gives way to what is merged in.
    fn target_with_files(&self, at: &str) -> Result<Target> {
        let Changes { by_products, .. } = self.changes()?;
        self.target(at, by_products)
    }
}

impl Repo {
    pub fn merge(&self, slug: &str, squash: bool, into: Option<&str>) -> Result<String> {
        self.bring_home(&self.tree(slug)?)?;
        let lock = self.lock()?;
        let tree = self.tree(slug)?;
        let base = self.merge_target(&tree, into)?;
        if let Some(inner) = submodules::unpublished(&tree.admin, &self.common)? {
            bail!(
                "the submodule {} has commits that exist only in {slug}; push them, then merge again",
                inner.display()
            );
        }
        let (name, tip, work) = (short(&base.branch), &base.tip, tree.work()?);
        let merged = match self.git.merge_tree(tip, &work)? {
            Ok(merged) => merged,
            Err(conflict) => bail!(
                "{slug} conflicts with {name} in {conflict}; nothing was changed; run `orca-worktree sync {slug}`, have the marked files resolved there, and merge again"
            ),
        };
        let said = if merged == self.git.run(&["rev-parse", &format!("{tip}^{{tree}}")])? {
            self.adopt(&lock, &tree, &work)?;
            format!("{slug} has nothing that {name} lacks")
        } else {
            let result = self.merge_commit(&tree, tip, &work, &merged, squash)?;
            self.move_base(&lock, &tree, &work, &base, &result)?;
            format!("merged {slug} into {name}:{}", self.git.run(&["diff", "--shortstat", tip, &result])?)
        };
        if squash {
            // Without the squashed commit in its history, the tree's next change would conflict with it.
            self.take_in_base(&lock, &tree, &work, &self.required_base(&self.tree(slug)?)?).ok();
        }
        Ok(said)
    }

    /// With `into`, that branch is the tree's base from now on.
    fn merge_target(&self, tree: &Tree, into: Option<&str>) -> Result<Base> {
        let base = match into {
            Some(name) => {
                let base = self.branch_named(&format!("refs/heads/{}", short(name)))?;
                let base =
                    base.with_context(|| format!("`{}` is not a branch; run `git branch`", text::line(name, 100)))?;
                Tree { base: base.branch.clone(), ..tree.clone() }.write_record().map(|()| base)?
            }
            None => self.required_base(tree)?,
        };
        ensure!(base.branch.starts_with("refs/heads/"), "{} is merged on its lead's machine; run it there", tree.slug);
        let name = short(&base.branch);
        ensure!(!self.is_rewriting(&base.branch), "{name} is being rebased or bisected; finish that, then merge again");
        Ok(base)
    }

    /// The commit that the base moves to. `merged` is its tree.
    fn merge_commit(&self, tree: &Tree, tip: &str, work: &str, merged: &str, squash: bool) -> Result<String> {
        if squash {
            let options = ["--reverse", "--no-merges", "--no-show-signature", "--format=* %s"];
            let subjects = self.git.run(&[&["log"], &options[..], &[&format!("{tip}..{work}")]].concat())?;
            self.git.commit_tree(merged, &[tip], &format!("Merge {}\n\n{subjects}", tree.slug))
        } else if self.git.is_ancestor(tip, work)? {
            Ok(work.into())
        } else {
            let branch = tree.git().branch()?.unwrap_or_else(|| tree.slug.clone());
            self.git.commit_tree(merged, &[tip, work], &format!("Merge branch '{}'", short(&branch)))
        }
    }

    /// The tree takes its commit first, so that no interruption leaves merged work looking uncommitted.
    fn move_base(&self, lock: &Lock, tree: &Tree, work: &str, base: &Base, result: &str) -> Result<()> {
        let prepare = |target: Target| {
            let prepared = self.prepare_update(lock, &target, Goal::FastForward(result));
            prepared.map(|prepared| (prepared, target)).context("nothing was merged; clear this, then merge again")
        };
        let prepared: Option<(Prepared, Target)> = self.checkout_of(base)?.map(prepare).transpose()?;
        self.adopt(lock, tree, work)?;
        let Some((prepared, target)) = prepared else {
            return lock.update_ref(&self.git, &["-m", "orca-worktree merge", &base.branch, result, &base.tip]);
        };
        prepared.apply(self, lock)?;
        // As after `git merge`, `git reset ORIG_HEAD` undoes it.
        lock.update_ref(&Git::pinned(&target.folder, &target.git_dir), &["ORIG_HEAD", &base.tip]).ok();
        Ok(())
    }

    /// A branch in that state is checked out nowhere, and an abort would put it back where it was.
    fn is_rewriting(&self, branch: &str) -> bool {
        let marks = self.admins().chain([self.common.clone()]).flat_map(|dir| {
            ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"].map(|mark| dir.join(mark))
        });
        marks.filter_map(|mark| std::fs::read_to_string(mark).ok()).any(|name| short(name.trim_end()) == short(branch))
    }

    /// Where a branch is checked out.
    fn checkout_of(&self, base: &Base) -> Result<Option<Target>> {
        // With a separate git folder, git names that folder as the main checkout.
        let folder = match self.git.branch()?.as_ref() == Some(&base.branch) {
            true => self.git.dir.clone(),
            false => self.git.run(&["for-each-ref", "--format=%(worktreepath)", &base.branch])?.into(),
        };
        if folder == Path::new("") {
            return Ok(None);
        }
        if let Some(ours) = self.trees().iter().find(|tree| folders::is_same(&tree.path, &folder)) {
            return ours.target_with_files(&base.tip).map(Some);
        }
        let gone = || {
            format!(
                "{} is checked out in {}, which is gone; run `git worktree prune`",
                short(&base.branch),
                folder.display()
            )
        };
        let git_dir = git_dir(&folder).with_context(gone)?;
        Ok(Some(Target { folder, git_dir, reference: base.branch.clone(), at: base.tip.clone(), expendable: vec![] }))
    }

    /// Moves the tree's branch and index to a commit from [`Tree::work`]. No file changes.
    fn adopt(&self, lock: &Lock, tree: &Tree, work: &str) -> Result<()> {
        let head = tree.head()?;
        if work == head {
            return Ok(());
        }
        self.prepare_update(lock, &tree.target(&head, vec![])?, Goal::Adopt(work))?.apply(self, lock)
    }

    /// Commits what is uncommitted in a tree.
    pub(super) fn commit(&self, lock: &Lock, tree: &Tree) -> Result<String> {
        let work = tree.work()?;
        self.adopt(lock, tree, &work).map(|()| work)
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
    fn take_in_base(&self, lock: &Lock, tree: &Tree, head: &str, base: &Base) -> Result<Result<(), Conflict>> {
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
        let joined = match join(&self.git, head, commit, &format!("Merge {name} into orca-{}", tree.slug))? {
            Ok(joined) => joined,
            Err(conflict) => return Ok(Err(conflict)),
        };
        if joined != head {
            let prepared = self.prepare_update(lock, &tree.target_with_files(head)?, Goal::FastForward(&joined));
            prepared.with_context(|| format!("cannot bring {name} into {}", tree.slug))?.apply(self, lock)?;
        }
        Ok(Ok(()))
    }

    /// Readies a tree for a new task: with its base if that merges cleanly, and with the work of
    /// the trees in `earlier`, which must.
    pub fn prepare(&self, slug: &str, earlier: &[String]) -> Result<()> {
        let tree = self.tree(slug)?;
        // One that is gone was merged, so the base has its work.
        let earlier: Vec<Tree> =
            earlier.iter().filter(|other| *other != slug).filter_map(|other| self.tree(other).ok()).collect();
        earlier.iter().chain([&tree]).try_for_each(|tree| self.bring_home(tree))?;
        let lock = self.lock()?;
        // A merge in progress is probably what the new task is about.
        if let Some(base) = self.base_of(&tree)?.filter(|_| !tree.admin.join("MERGE_HEAD").exists())
            && !self.git.is_ancestor(&base.tip, &tree.head()?)?
        {
            self.take_in_base(&lock, &tree, &self.commit(&lock, &tree)?, &base)?.ok();
        }
        for other in &earlier {
            let (own, theirs) = (self.commit(&lock, &tree)?, self.commit(&lock, other)?);
            if let Err(conflict) = self.take_in(&lock, &tree, &own, &theirs, &other.slug)? {
                bail!(
                    "the work in {} conflicts with {slug} in {conflict}; merge the earlier worktrees first, then retry the task",
                    other.slug
                );
            }
        }
        drop(lock);
        self.send_out(&tree)
    }
}
