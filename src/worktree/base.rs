//! The branch that a worktree merges into, which may have been renamed or deleted since.

use super::journal::Lock;
use super::{Repo, Tree, own_branch, short};
use crate::model::Work;
use crate::sys::text;
use anyhow::{Context, Result, bail};

/// A branch and its commit.
pub(super) struct Base {
    /// A full ref.
    pub branch: String,
    pub tip: String,
}

impl Repo {
    pub(super) fn branch_named(&self, branch: &str) -> Result<Option<Base>> {
        Ok(self.git.commit_id(branch)?.map(|tip| Base { branch: branch.into(), tip }))
    }

    /// The branch that the tree came from, under whatever name it has now. If that is gone, it is the one that is
    /// checked out, but only if that has all that the tree started from: a merge must bring only the tree's own work.
    pub(super) fn base_of(&self, tree: &Tree) -> Result<Option<Base>> {
        if let Some(base) = self.branch_named(&tree.base)? {
            return Ok(Some(base));
        }
        if let Some(renamed) = self.renamed_from(&tree.base)? {
            return self.branch_named(&renamed);
        }
        let Some(current) = self.git.branch()?.map(|branch| self.branch_named(&branch)).transpose()?.flatten() else {
            return Ok(None);
        };
        let borrowed = tree.synced_to.as_ref().unwrap_or(&tree.start);
        Ok(self.git.is_ancestor(borrowed, &current.tip).unwrap_or(false).then_some(current))
    }

    /// A name that starts with `stem`, which no branch has or is under.
    pub fn free_branch(&self, stem: &str) -> Result<String> {
        let taken = self.git.run(&["for-each-ref", "--format=%(refname)", "refs/heads/"])?.to_lowercase();
        let is_free = |name: &String| taken.lines().all(|branch| short(branch).split('/').next() != Some(name));
        Ok((1..).map(|n| if n == 1 { stem.into() } else { format!("{stem}-{n}") }).find(is_free).unwrap_or_default())
    }

    /// Makes a branch at HEAD unless it exists. With `catch_up`, one that has been merged into HEAD is moved there too.
    pub fn provide_branch(&self, branch: &str, catch_up: bool) -> Result<()> {
        let is_name = self.git.ask(&["check-ref-format", branch])?.is_some()
            && !short(branch).starts_with('-')
            && short(branch) != "HEAD";
        anyhow::ensure!(is_name, "`{}` cannot be the name of a branch; choose another", text::line(short(branch), 100));
        let head = self.git.commit_id("HEAD")?.context("this repository has no commits yet; make one first")?;
        let (lock, tip) = (self.lock()?, self.git.commit_id(branch)?);
        let is_unused = || anyhow::Ok(self.git.run(&["for-each-ref", "--format=%(worktreepath)", branch])?.is_empty());
        match tip {
            Some(tip) if !(catch_up && self.git.is_ancestor(&tip, &head)? && is_unused()?) => Ok(()),
            tip => lock.update_ref(&self.git, &["-m", "orca backlog", branch, &head, &tip.unwrap_or_default()]),
        }
    }

    /// The name that a result's branch has now.
    pub fn branch_of(&self, work: &Work) -> Result<String> {
        self.required_base(&Tree::stand_in(work)).map(|base| base.branch)
    }

    /// Makes `name` the base of the worktree, if that still exists, and gives it as a full ref.
    pub fn redirect(&self, slug: &str, name: &str) -> Result<String> {
        let base = self.branch_named(&format!("refs/heads/{}", short(name)))?;
        let base = base.with_context(|| format!("`{}` is not a branch; run `git branch`", text::line(name, 100)))?;
        let _lock = self.lock()?;
        self.find(slug).into_iter().try_for_each(|tree| Tree { base: base.branch.clone(), ..tree }.write_record())?;
        Ok(base.branch)
    }

    pub(super) fn required_base(&self, tree: &Tree) -> Result<Base> {
        let Tree { slug, base, .. } = tree;
        match self.base_of(tree)? {
            Some(found) => Ok(found),
            None if base.is_empty() => {
                bail!("{slug} came from no branch; run `orca-worktree merge {slug} --into BRANCH`")
            }
            None => bail!(
                "{slug} came from {}, which is gone, and may hold its commits; run `orca-worktree merge {slug} --into BRANCH`",
                short(base)
            ),
        }
    }

    /// What the tree's work is measured against: its base, or with none, the commit that it started from.
    pub(super) fn base_or_start(&self, tree: &Tree) -> Result<Base> {
        Ok(self.base_of(tree)?.unwrap_or_else(|| Base { branch: tree.base.clone(), tip: tree.start.clone() }))
    }

    /// A rename leaves a line in the branch's reflog, which git never translates. So does a copy of that
    /// branch, and then there is no telling which is meant.
    fn renamed_from(&self, former: &str) -> Result<Option<String>> {
        let search = format!("--grep-reflog=Branch: renamed {former} to ");
        let options =
            ["--walk-reflogs", "--branches", "--no-show-signature", "--fixed-strings", "--format=%gD", &search];
        let entries = self.git.run(&[&["log"], &options[..]].concat())?;
        let mut branches: Vec<&str> = entries.lines().filter_map(|entry| Some(entry.rsplit_once("@{")?.0)).collect();
        branches.sort_unstable();
        branches.dedup();
        Ok(match branches[..] {
            [only] => Some(format!("refs/heads/{}", short(only))),
            _ => None,
        })
    }

    /// The trees that came from a merged tree's branch belong to that tree's base from now on.
    pub(super) fn pass_on_base(&self, _: &Lock, merged: &Tree, base: &Base) -> Result<()> {
        let children = self.trees().into_iter().filter(|tree| tree.base == own_branch(&merged.slug));
        children.map(|child| Tree { base: base.branch.clone(), ..child }).try_for_each(|child| child.write_record())
    }
}
