//! A task's work in a worktree: it starts from known commits, is frozen at `done`, and becomes a line of commits.
//!
//! A result is its own changes and nothing else, so it can be put on any commit, with or without what it was built on.

mod history;
mod starting;

pub(super) use history::with_subjects;
pub use history::{Committed, Wording};
pub use starting::Start;

use super::tree::TaskMark;
use super::{Repo, Tree, submodules};
use crate::git::{Commit, Signing};
use crate::model::{CommitId, Patch, Work};
use anyhow::{Result, bail};

/// Keeps a commit from `git gc` until it has landed.
pub(super) fn reference(slug: &str, commit: &str) -> String {
    format!("refs/orca/results/{slug}/{commit}")
}

fn id(commit: String) -> Result<CommitId> {
    Ok(commit.try_into()?)
}

impl Repo {
    pub(super) fn ensure_submodules_are_published(&self, tree: &Tree) -> Result<()> {
        match submodules::unpublished(&tree.admin, &self.common)? {
            Some(inner) => {
                bail!(
                    "the submodule {} has commits that exist only in {}; push them, then try again",
                    inner.display(),
                    tree.slug
                )
            }
            None => Ok(()),
        }
    }

    /// Makes a commit of a tree as it is now. No file changes, and no hook runs.
    pub fn freeze(&self, slug: &str, subject: &str) -> Result<CommitId> {
        let lock = self.lock()?;
        let mut tree = self.tree(slug)?;
        self.ensure_submodules_are_published(&tree)?;
        let head = tree.head()?;
        let frozen = match tree.uncommitted(&head)? {
            Some(work) => {
                self.git.anonymous().make_commit(&Commit { message: subject.into(), ..work }, Signing::Off)?
            }
            None => head.clone(),
        };
        lock.update_ref(&self.git, &[&reference(slug, &frozen), &frozen])?;
        self.adopt(&lock, &tree, &head, &frozen)?;
        let mark = tree.task.get_or_insert_with(|| TaskMark { start: tree.start.clone(), ..TaskMark::default() });
        mark.frozen = Some(frozen.clone());
        tree.write_record().and_then(|()| id(frozen))
    }

    /// After a landing: the refs go, and a tree that holds nothing else can be removed.
    pub fn note_landed(&self, work: &Work) -> Result<()> {
        let lock = self.lock()?;
        if let Some((mut tree, frozen)) = self.find(&work.slug).zip(work.frozen.as_ref()) {
            let landed = self.git.tree_of(frozen)?;
            tree.task.iter_mut().for_each(|mark| mark.settled_trees.push(landed.clone()));
            tree.write_record()?;
        }
        let Some(newest) = &work.frozen else { return Ok(()) };
        // Those of earlier attempts too, which the last one was built on.
        let (merged, unmerged) = (format!("--merged={newest}"), format!("--no-merged={}", work.start));
        let attempts =
            self.git.run(&["for-each-ref", "--format=%(refname)", &merged, &unmerged, &reference(&work.slug, "")])?;
        let result = work.commit.iter().map(|commit| reference(&work.slug, commit));
        attempts.lines().map(String::from).chain(result).try_for_each(|name| lock.update_ref(&self.git, &["-d", &name]))
    }

    /// With its summary first.
    pub fn diff_of(&self, patch: &Patch) -> Result<String> {
        self.git.diff(&patch.start, &patch.end)
    }
}
