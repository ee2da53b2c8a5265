//! Readying a worktree for a task. Whatever else it holds is saved, and cleared away.

use super::{id, reference};
use crate::git::{Commit, Conflict, Signing};
use crate::model::{CommitId, Patch, Work};
use crate::sys::{folders, text};
use crate::worktree::base::Base;
use crate::worktree::changes::is_folder;
use crate::worktree::journal::Lock;
use crate::worktree::saved::{self, Contents};
use crate::worktree::tree::TaskMark;
use crate::worktree::{Repo, Tree, own_branch};
use anyhow::{Result, bail};
use std::path::PathBuf;

/// What git leaves in a worktree's folder while one of these is under way.
const UNFINISHED: [&str; 5] = ["rebase-merge", "rebase-apply", "sequencer", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/// A commit that a task can start from.
pub struct Start {
    /// The base that it is built on, and where that was.
    pub branch: String,
    pub forked_at: CommitId,
    pub commit: CommitId,
}

impl Repo {
    /// The tree's base, with each of these results on it. With `at`, the base as it was then.
    pub fn compose(&self, slug: &str, at: Option<&CommitId>, results: &[Patch]) -> Result<Result<Start, Conflict>> {
        let Base { branch, tip } = self.base_or_start(&self.tree(slug)?)?;
        let forked_at = at.cloned().map_or_else(|| id(tip), Ok)?;
        let mut position = self.position(&forked_at)?;
        for result in results {
            position = match self.put_on(&position, result, false, Signing::Off)? {
                Ok(next) => next,
                Err(conflict) => return Ok(Err(conflict)),
            };
        }
        Ok(Ok(Start { branch, forked_at, commit: id(position.commit)? }))
    }

    /// All that a tree holds beyond its base, for a task that an earlier release left without a result.
    pub fn all_work_in(&self, slug: &str) -> Result<Patch> {
        self.bring_home(&self.tree(slug)?)?;
        let (lock, tree) = (self.lock()?, self.tree(slug)?);
        let end = self.commit(&lock, &tree)?;
        let fork = self.git.ask(&["merge-base", &self.base_or_start(&tree)?.tip, &end])?;
        Ok(Patch { start: id(fork.unwrap_or(tree.start))?, end: id(end)? })
    }

    /// Gives a tree that has just been made to its first task.
    pub fn begin_in_new_tree(&self, slug: &str) -> Result<Start> {
        let (_lock, tree) = (self.lock()?, self.tree(slug)?);
        let start =
            Start { branch: tree.base.clone(), forked_at: id(tree.start.clone())?, commit: id(tree.start.clone())? };
        Tree { task: Some(self.mark(&tree.start)?), ..tree }.write_record().map(|()| start)
    }

    /// Gives a tree to a task, and returns the commit that saves what was cleared away, if anything was.
    /// What somebody put there before its first task stays, and is part of that task's work.
    pub fn begin_task(&self, slug: &str, start: &Start) -> Result<Option<CommitId>> {
        let tree = self.tree(slug)?;
        if tree.task.is_some() || tree.host.is_some() || self.is_pristine(&tree)? {
            return self.reset(slug, &start.commit, &start.commit);
        }
        let lock = self.lock()?;
        let tree = Tree { task: Some(self.mark(&start.commit)?), ..self.tree(slug)? };
        // A merge in progress is probably what the task is about.
        if !tree.admin.join("MERGE_HEAD").exists() && !self.git.is_ancestor(&start.commit, &tree.head()?)? {
            let taken =
                self.take_in(&lock, &tree, &self.commit(&lock, &tree)?, &start.commit, "what the task starts from")?;
            if let Some(conflict) = taken.err().filter(|_| start.commit != start.forked_at) {
                bail!(
                    "what is in {slug} conflicts with the earlier tasks' results in {conflict}; give the task another worktree"
                );
            }
        }
        tree.write_record().map(|()| None)
    }

    /// Gives a tree back to a task, with its work put on `start`. Files that conflict hold markers where they can.
    /// Also returns the commit that saves what was cleared away.
    pub fn resume_task(&self, work: &Work, start: &CommitId) -> Result<(Work, Option<CommitId>)> {
        let (frozen, mut work) = (work.frozen.as_ref().unwrap_or(&work.start), work.clone());
        if *start == work.start {
            let tree = self.tree(&work.slug)?;
            let is_untouched = tree.task.is_some_and(|mark| mark.frozen.as_deref() == Some(frozen));
            let cleared = if is_untouched { None } else { self.reset(&work.slug, start, frozen)? };
            return Ok((work, cleared));
        }
        let tree = self.git.apply_changes(&work.start, frozen, start)?.unwrap_or_else(|conflict| {
            work.conflicts.extend(conflict.files());
            conflict.tree
        });
        let (parents, message) = (vec![frozen.to_string(), start.to_string()], "Bring the work up to date".into());
        let merged = id(self
            .git
            .anonymous()
            .make_commit(&Commit { tree, parents, message, ..Commit::default() }, Signing::Off)?)?;
        self.lock()?.update_ref(&self.git, &[&reference(&work.slug, &merged), &merged])?;
        let cleared = self.reset(&work.slug, start, &merged)?;
        work.earlier_starts.push(std::mem::replace(&mut work.start, start.clone()));
        Ok((Work { frozen: Some(merged), commit: None, ..work }, cleared))
    }

    /// Whether nobody has put anything there: it is as it was made from its base, or last synced.
    fn is_pristine(&self, tree: &Tree) -> Result<bool> {
        let head = tree.head()?;
        let is_as_given = head == tree.start && !tree.starts_off_base || Some(&head) == tree.synced_to.as_ref();
        Ok(is_as_given && !tree.admin.join("MERGE_HEAD").exists() && tree.changes()?.all.is_empty())
    }

    fn mark(&self, start: &str) -> Result<TaskMark> {
        Ok(TaskMark { start: start.into(), frozen: None, settled_trees: vec![self.git.tree_of(start)?] })
    }

    /// Makes a tree, and its copy on a host, exactly `commit`, apart from ignored files.
    pub(in crate::worktree) fn reset(&self, slug: &str, start: &str, commit: &str) -> Result<Option<CommitId>> {
        let lock = self.lock()?;
        let tree = self.tree(slug)?;
        let (head, saved) = self.put_away(&lock, &tree, commit)?;
        self.move_tree(&lock, &tree, &head, commit)?;
        // What only the earlier task's `.gitignore` hid would now pass for work.
        self.set_aside(&tree, &tree.changes()?.unstaged)?;
        let frozen = (commit != start).then(|| commit.into());
        let tree = Tree { task: Some(TaskMark { frozen, ..self.mark(start)? }), ..tree };
        tree.write_record()?;
        drop(lock);
        self.reset_on_host(&tree, start)?;
        saved.map(id).transpose()
    }

    /// Saves what exists only in the tree, and leaves it on its own branch with nothing uncommitted.
    /// Returns the commit that it is then at, and that of the save.
    fn put_away(&self, lock: &Lock, tree: &Tree, next: &str) -> Result<(String, Option<String>)> {
        let (git, branch) = (tree.git(), own_branch(&tree.slug));
        let mut changes = tree.changes()?;
        let repositories: Vec<PathBuf> = changes.all.extract_if(.., |path| is_folder(path)).collect();
        self.set_aside(tree, &repositories)?;
        let head = tree.head()?;
        let is_astray = git.branch()?.as_ref() != Some(&branch);
        let tip = if is_astray { self.git.commit_id(&branch)? } else { None }.unwrap_or_else(|| head.clone());
        let is_kept = |commit: &str| {
            let is_frozen = tree.task.as_ref().is_some_and(|mark| mark.frozen.as_deref() == Some(commit));
            anyhow::Ok(is_frozen || tree.is_settled(&self.git, commit)? || self.git.is_ancestor(commit, next)?)
        };
        let mut saved = None;
        if !changes.all.is_empty() || !is_kept(&head)? || is_astray && !is_kept(&tip)? {
            let contents = Contents {
                head: &head,
                tip: &tip,
                work: &changes.all,
                unwatched: &[],
                kept: &[],
                has_unmerged_work: true,
            };
            let commit = self.commit_save(tree, &contents)?;
            lock.update_ref(
                &self.git,
                &[&saved::reference(&tree.slug, self.next_save_number(&tree.slug)?), &commit, ""],
            )?;
            saved = Some(commit);
        }
        if is_astray {
            lock.update_ref(&self.git, &[&branch, &head])?;
            lock.held(&git).run(&["symbolic-ref", "HEAD", &branch])?;
        }
        self.keep_autostashes(lock, tree)?;
        UNFINISHED.iter().try_for_each(|name| folders::delete(&tree.admin.join(name)))?;
        if changes.all.is_empty() && !tree.admin.join("MERGE_HEAD").exists() {
            return Ok((head, saved));
        }
        let all =
            self.git.anonymous().commit_tree(&tree.snapshot(&git, &changes.unstaged)?, &[&head], "Cleared away")?;
        self.adopt(lock, tree, &head, &all).map(|()| (all, saved))
    }

    /// Moves files and folders out of a tree, into the storage.
    fn set_aside(&self, tree: &Tree, paths: &[PathBuf]) -> Result<()> {
        let place = self.storage.cleared().join(format!("{}-{}", tree.slug, text::token(6)));
        let tracked = if paths.is_empty() { vec![] } else { tree.git().index()? };
        let is_loose = |path: &&PathBuf| {
            !tracked.iter().any(|entry| entry.path == **path) && !folders::is_behind_link(&tree.path, path)
        };
        paths.iter().filter(is_loose).try_for_each(|path| {
            let path = path.components().as_path();
            folders::rename(&tree.path.join(path), &place.join(path))
        })
    }
}
