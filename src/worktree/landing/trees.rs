//! Merging worktrees that have had no task: all that is in one is its work, and its commits keep their ids.

use super::{Change, Desk, Outcome};
use crate::core::queue::{Entry, Position, Refusal};
use crate::git::{Commit, Conflict, Signing};
use crate::model::Timestamp;
use crate::worktree::checks::Draft;
use crate::worktree::journal::Lock;
use crate::worktree::results::with_subjects;
use crate::worktree::{Repo, names, short};
use anyhow::{Result, anyhow, bail};
use std::collections::BTreeMap;

/// How worktrees are to be merged.
#[derive(Clone, Copy)]
pub struct Merge<'a> {
    pub squash: bool,
    /// For the commit of what is uncommitted.
    pub message: Option<&'a str>,
}

#[derive(Clone)]
pub struct TreeWork {
    slug: String,
    /// Its HEAD, and the tree object of its files, when it was looked at.
    head: String,
    files: String,
    /// All its work. That is HEAD if there is nothing to add.
    pub(super) commit: Commit,
    squash: bool,
}

/// One command's worktrees, for one branch.
struct Batch<'a> {
    repo: &'a Repo,
    branch: &'a str,
    waiting: Vec<(Entry, Change)>,
    said: &'a mut BTreeMap<String, Result<String>>,
}

impl Repo {
    /// Lands each, and says what came of it.
    pub fn merge(&self, slugs: &[&str], how: Merge) -> BTreeMap<String, Result<String>> {
        let (mut said, mut by_branch) = (BTreeMap::new(), BTreeMap::<String, Vec<_>>::new());
        let (asked_at, gathered) = (Timestamp::now(), crate::sys::each_at_once(slugs, |slug| self.gather(slug, how)));
        for (&slug, gathered) in slugs.iter().zip(gathered) {
            let entry = Entry { name: slug.into(), needs: vec![], asked_at };
            match gathered {
                Ok((branch, work)) => by_branch.entry(branch).or_default().push((entry, Change::Tree(work.into()))),
                Err(error) => _ = said.insert(entry.name, Err(error)),
            }
        }
        for (branch, waiting) in by_branch {
            let mut batch = Batch { repo: self, branch: &branch, waiting, said: &mut said };
            if let Err(error) = self.land(&branch, &mut batch) {
                let failure = |(entry, _): (Entry, _)| {
                    (entry.name.clone(), Err(anyhow!("{} was not merged: {error:#}", entry.name)))
                };
                batch.said.extend(batch.waiting.into_iter().map(failure));
            }
        }
        said
    }

    /// A tree's base, and its work as the person's commit hooks will have it. Nothing in the tree changes.
    fn gather(&self, slug: &str, how: Merge) -> Result<(String, TreeWork)> {
        self.bring_home(&self.tree(slug)?)?;
        let tree = self.tree(slug)?;
        let (base, head) = (self.required_base(&tree)?, self.git.commit(&tree.head()?)?);
        self.ensure_submodules_are_published(&tree)?;
        let made = |commit: Commit| {
            Ok::<_, anyhow::Error>(Commit { id: self.git.make_commit(&commit, Signing::Off)?, ..commit })
        };
        let mut commit = match tree.uncommitted(&head.id)? {
            Some(work) => made(Commit {
                message: how.message.map_or_else(|| tree.describe(&self.git, &work), |own| Ok(own.into()))?,
                ..work
            })?,
            None => head.clone(),
        };
        let files = commit.tree.clone();
        if self.commit_hooks()?.is_some()
            && let Some(fork) = self.git.ask(&["merge-base", &base.tip, &commit.id])?.filter(|fork| *fork != commit.id)
        {
            let draft = Draft { slug, start: &fork, commit: &commit.id, message: &commit.message };
            match self.run_hooks(&draft, &|| true)?.transpose() {
                Err((setback, _)) => bail!("{slug} was not merged: {}\n{}", setback.why, setback.details),
                Ok(Some(Some(Commit { tree, message, .. }))) if commit.id != head.id => {
                    commit = made(Commit { tree, message, ..commit })?
                }
                Ok(Some(Some(Commit { tree, message, .. }))) if tree != head.tree => {
                    commit = made(Commit { tree, message, parents: vec![head.id.clone()], ..Commit::default() })?
                }
                Ok(_) => {}
            }
        }
        Ok((base.branch, TreeWork { slug: slug.into(), head: head.id, files, commit, squash: how.squash }))
    }

    /// `onto` with a tree's work, and the commit that holds just that work.
    pub(super) fn merge_onto(
        &self,
        onto: &Position,
        work: &TreeWork,
        signing: Signing,
    ) -> Result<Result<(Position, String), Conflict>> {
        let tree = match self.git.merge_tree(&onto.commit, &work.commit.id)? {
            Ok(tree) => tree,
            Err(conflict) => return Ok(Err(conflict)),
        };
        let own = match signing == Signing::On && work.commit.id != work.head {
            true => self.git.make_commit(&work.commit, signing)?,
            false => work.commit.id.clone(),
        };
        let commit = if tree == onto.tree {
            onto.commit.clone()
        } else if work.squash {
            let mut commits = self.git.commits(&["--no-merges", &own, "--not", &onto.commit])?;
            let message = if commits.is_empty() { work.commit.message.clone() } else { commits.remove(0).message };
            let all = Commit { tree: tree.clone(), parents: vec![onto.commit.clone()], message, ..Commit::default() };
            self.git.make_commit(&with_subjects(all, &commits), signing)?
        } else if self.git.is_ancestor(&onto.commit, &own)? {
            own.clone()
        } else {
            let message = format!(
                "Merge branch 'orca-{}': {}",
                work.slug,
                work.commit.subject().trim_start_matches(&format!("{}: ", work.slug))
            );
            self.git.make_commit(
                &Commit {
                    tree: tree.clone(),
                    parents: vec![onto.commit.clone(), own.clone()],
                    message,
                    ..Commit::default()
                },
                signing,
            )?
        };
        Ok(Ok((Position { commit, tree }, own)))
    }

    /// Puts a tree on the commit that was made of its files, unless somebody has committed there since.
    pub(super) fn take_own_commit(&self, lock: &Lock, work: &TreeWork, own: &str) -> Result<()> {
        let Some(tree) = self.tree(&work.slug).ok().filter(|tree| tree.head().is_ok_and(|head| head == work.head))
        else {
            return Ok(());
        };
        if work.files == work.commit.tree {
            return self.adopt(lock, &tree, &work.head, own);
        }
        // A hook has changed files. If they have been edited again meanwhile, they stay as they are.
        let before_hooks = self.git.anonymous().commit_tree(&work.files, &[&work.head], "Before the hooks")?;
        self.adopt(lock, &tree, &work.head, &before_hooks)?;
        self.move_tree(lock, &tree, &before_hooks, own).or_else(|_| self.adopt(lock, &tree, &before_hooks, own))
    }

    /// Without the squashed commit in its history, a tree's next change would conflict with it.
    fn catch_up_after_squash(&self, slug: &str) -> Result<()> {
        let (lock, tree) = (self.lock()?, self.tree(slug)?);
        self.take_in_base(&lock, &tree, &tree.head()?, &self.required_base(&tree)?).map(drop)
    }
}

impl Batch<'_> {
    fn words(&self, slug: &str, outcome: Outcome) -> Result<String> {
        let name = short(self.branch);
        let (refusal, verdict) = match outcome {
            Outcome::Landed(patch, _) if patch.is_empty() => {
                return Ok(format!("{slug} has nothing that {name} lacks"));
            }
            Outcome::Landed(patch, verdict) => {
                let size = self.repo.git.run(&["diff-tree", "-r", "-M", "--shortstat", &patch.start, &patch.end])?;
                let checked = if verdict.is_some() { "the check passed" } else { "nothing was checked" };
                return Ok(format!("merged {slug} into {name}:{size}; {checked}"));
            }
            Outcome::Refused(refusal, verdict) => {
                (refusal, verdict.and_then(|verdict| verdict.setback(crate::model::Objection::Check)))
            }
        };
        let (why, log) = verdict.map(|setback| (setback.why, setback.details)).unwrap_or_default();
        match refusal {
            Refusal::Conflict(files) => bail!(
                "{slug} conflicts with {name} in {}; nothing was changed; run `orca-worktree sync {slug}`, have the marked files resolved there, and merge again",
                names(&files)
            ),
            Refusal::InTheWay(files) => {
                bail!(
                    "{slug} was not merged: it would overwrite uncommitted changes to {}; commit or move them, then merge again",
                    names(&files)
                )
            }
            Refusal::Fails(_) => bail!("{slug} was not merged: with it, {why}\n{log}"),
            Refusal::BaseIsRed(_) => {
                bail!("{slug} was not merged: {name} is red by itself, as {why}; {}\n{log}", super::ABOUT_RED_BASE)
            }
            Refusal::Behind(other) => bail!("{slug} was not merged: {other} comes first"),
        }
    }
}

impl Desk for Batch<'_> {
    fn waiting(&mut self) -> Result<Vec<(Entry, Change)>> {
        Ok(self.waiting.clone())
    }

    fn commit_to(&mut self, _: &[&Entry]) -> Result<bool> {
        Ok(true)
    }

    fn settle(&mut self, outcomes: Vec<(&Entry, Outcome)>) -> Result<()> {
        for (Entry { name: slug, .. }, outcome) in outcomes {
            let settled = self.waiting.extract_if(.., |(entry, _)| entry.name == *slug).last();
            if matches!((settled, &outcome), (Some((_, Change::Tree(work))), Outcome::Landed(..)) if work.squash) {
                self.repo.catch_up_after_squash(slug).ok();
            }
            self.said.insert(slug.clone(), self.words(slug, outcome));
        }
        Ok(())
    }
}
