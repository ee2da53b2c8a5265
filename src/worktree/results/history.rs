//! From a frozen tree to a result's commits, and from those to commits on a branch.

use super::{id, reference};
use crate::core::queue::Position;
use crate::git::{Commit, Conflict, Signing};
use crate::model::{CommitId, Objection, Patch, Setback, Timestamp, Work};
use crate::worktree::changes::has_markers;
use crate::worktree::checks::Draft;
use crate::worktree::{Repo, names};
use anyhow::{Context, Result};

/// What a result's last commit says.
pub struct Wording<'a> {
    pub subject: &'a str,
    pub body: &'a str,
}

/// A result, or with the whole log, why there is none.
pub type Committed = Result<Patch, (Setback, String)>;

impl Repo {
    pub(in crate::worktree) fn position(&self, commit: &str) -> Result<Position> {
        Ok(Position { commit: commit.into(), tree: self.git.tree_of(commit)? })
    }

    /// Makes a task's result of its frozen tree, as the person's commit hooks will have it.
    /// `None` if it was no longer wanted.
    pub fn commit_result(
        &self,
        work: &Work,
        wording: &Wording,
        began: Timestamp,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Option<Committed>> {
        let frozen = self.git.commit(work.frozen.as_ref().context("its worker's tree was not frozen")?)?;
        let base = self.git.commit_id(&work.branch)?.unwrap_or_else(|| work.forked_at.to_string());
        let start = self.position(&self.real_start(&work.start, &base, &frozen.id)?)?;
        let mut marked = work.conflicts.clone();
        marked.retain(|file| has_markers(&self.git, &frozen.tree, &[&start.commit], file));
        if !marked.is_empty() {
            let why = format!("there are still conflict markers in {}", names(&marked));
            return Ok(Some(Err((
                Setback { objection: Objection::Conflict, why, details: String::new() },
                String::new(),
            ))));
        }
        let known: Vec<&str> =
            [&*start.commit, &base].into_iter().chain(work.earlier_starts.iter().map(|start| &**start)).collect();
        let (own, merged) =
            if work.is_squashed { Default::default() } else { self.own_commits(&frozen.id, &known, began)? };
        let message = format!("{}\n\n{}", wording.subject, wording.body).trim_end().to_owned();
        let mut last = Commit { tree: frozen.tree.clone(), message, ..Commit::default() };
        if last.tree != start.tree {
            let said = own.last().filter(|own| own.tree == last.tree).unwrap_or(&last).message.clone();
            let draft = Draft { slug: &work.slug, start: &start.commit, commit: &frozen.id, message: &said };
            match self.run_hooks(&draft, is_wanted)? {
                Some(Ok(None)) => {}
                Some(Ok(Some(hooked))) => (last.tree, last.message) = (hooked.tree, hooked.message),
                Some(Err(refusal)) => return Ok(Some(Err(refusal))),
                None => return Ok(None),
            }
        }
        last.parents = [start.commit.clone()].into_iter().chain(merged).collect();
        let end = match last.tree == start.tree && last.parents.len() == 1 {
            true => start.commit.clone(),
            false => self.line_up(&start, &own, last, Signing::Off)?.commit,
        };
        let lock = self.lock()?;
        if end != start.commit {
            lock.update_ref(&self.git, &[&reference(&work.slug, &end), &end])?;
        } else if frozen.id == start.commit && self.git.is_ancestor(&frozen.id, &base)? {
            lock.update_ref(&self.git, &["-d", &reference(&work.slug, &frozen.id)])?;
        }
        Ok(Some(Ok(Patch { start: id(start.commit)?, end: id(end)? })))
    }

    /// What a worker's changes are measured from. It may have merged its base since it was `given` its start,
    /// or gone back to an earlier commit, and neither is its work.
    fn real_start(&self, given: &CommitId, base: &str, frozen: &str) -> Result<String> {
        let shared = |other: &str| {
            self.git.ask(&["merge-base", other, frozen])?.context("its work shares no history with its base")
        };
        let start = shared(given)?;
        let fork = if *base == **given { start.clone() } else { shared(base).unwrap_or_else(|_| start.clone()) };
        Ok(match () {
            () if self.git.is_ancestor(&fork, &start)? => start,
            () if self.git.is_ancestor(&start, &fork)? => fork,
            () => match self.git.merge_tree(&start, &fork)? {
                Ok(both) => self.git.anonymous().commit_tree(&both, &[&start, &fork], "Start")?,
                Err(_) => start,
            },
        })
    }

    /// The commits that the worker made, and the tips of other branches that it merged. Those keep their ids.
    /// What it has committed since it `began` is its own, even if it has pushed or tagged that.
    fn own_commits(&self, frozen: &str, known: &[&str], began: Timestamp) -> Result<(Vec<Commit>, Vec<String>)> {
        let all = self.git.commits(&[&[frozen, "--not"], known].concat())?;
        if all.iter().all(|commit| commit.is_anonymous) {
            return Ok((vec![], vec![]));
        }
        let list = |first: &[&str], last: &[&str]| {
            self.git.run(&[&["rev-list"], first, &[frozen, "--not"], known, last, &["--"]].concat())
        };
        let unshared = list(&[], &["--exclude=orca-*", "--branches", "--remotes", "--tags"])?;
        let recent = list(&["--first-parent", &format!("--max-age={}", began.0 / 1000)], &[])?;
        let (own, shared): (Vec<Commit>, Vec<Commit>) =
            all.into_iter().partition(|commit| unshared.contains(&commit.id) || recent.contains(&commit.id));
        let is_tip = |commit: &&Commit| !shared.iter().any(|later| later.parents.contains(&commit.id));
        let tips = shared.iter().filter(is_tip).map(|commit| commit.id.clone()).collect();
        Ok((own.into_iter().filter(|commit| !commit.is_anonymous && commit.parents.len() == 1).collect(), tips))
    }

    /// `onto`, with a result's commits. It is `onto` itself if that has all their changes.
    pub(in crate::worktree) fn put_on(
        &self,
        onto: &Position,
        result: &Patch,
        squash: bool,
        signing: Signing,
    ) -> Result<Result<Position, Conflict>> {
        let mut commits = self.git.commits(&["--first-parent", &result.end, "--not", &result.start, &onto.commit])?;
        let Some(last) = commits.pop() else { return Ok(Ok(onto.clone())) };
        let tree = match *result.start == onto.commit {
            true => last.tree.clone(),
            false => match self.git.apply_changes(&result.start, &result.end, &onto.commit)? {
                Ok(tree) if tree == onto.tree && last.parents.len() == 1 => return Ok(Ok(onto.clone())),
                Ok(tree) => tree,
                Err(conflict) => return Ok(Err(conflict)),
            },
        };
        let last = if tree == last.tree { last } else { Commit { id: String::new(), tree, ..last } };
        match squash {
            true => self.line_up(onto, &[], with_subjects(last, &commits), signing).map(Ok),
            false => self.line_up(onto, &commits, last, signing).map(Ok),
        }
    }

    /// Puts the `earlier` commits on `onto` for as long as they apply, and then `last`, which has the final tree
    /// and so takes in the rest.
    fn line_up(&self, onto: &Position, earlier: &[Commit], last: Commit, signing: Signing) -> Result<Position> {
        let (mut position, mut applied) = (onto.clone(), 0);
        for commit in earlier {
            let tree = match commit.parents[0] == position.commit {
                true => Ok(commit.tree.clone()),
                false => self.git.apply_changes(&commit.parents[0], &commit.id, &position.commit)?,
            };
            let Ok(tree) = tree else { break };
            position = self.recommit(&position, Commit { tree, ..commit.clone() }, signing)?;
            applied += 1;
        }
        self.recommit(&position, with_subjects(last, &earlier[applied..]), signing)
    }

    /// A commit that is already on `parent` keeps its id, unless it is to be signed. One that changes nothing is left out.
    fn recommit(&self, parent: &Position, mut commit: Commit, signing: Signing) -> Result<Position> {
        if commit.tree == parent.tree && commit.parents.len() == 1 {
            return Ok(parent.clone());
        }
        if commit.id.is_empty() || commit.parents[0] != parent.commit || signing == Signing::On {
            commit.parents[0].clone_from(&parent.commit);
            commit.id = self.git.make_commit(&commit, signing)?;
        }
        Ok(Position { commit: commit.id, tree: commit.tree })
    }
}

/// A commit that also stands for others, and names them.
pub(in crate::worktree) fn with_subjects(commit: Commit, others: &[Commit]) -> Commit {
    if others.is_empty() {
        return commit;
    }
    let subjects: String = others.iter().map(|other| format!("\n* {}", other.subject())).collect();
    Commit { id: String::new(), message: format!("{}\n{subjects}", commit.message), ..commit }
}
