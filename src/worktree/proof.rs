//! Proving that a commit's work is in a branch.

use crate::git::Git;
use anyhow::Result;

/// Why a commit's work is known to be in a branch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    Ancestor,
    /// It is what a task started from, or a result that has landed.
    Settled,
    /// Merging it would change nothing.
    SameContent,
    /// Each commit has a twin there, as after a rebase.
    SamePatches,
    /// All of it together has a twin there, as after a squash.
    SameSum,
}

pub(super) fn proof(git: &Git, commit: &str, base: &str) -> Result<Option<Proof>> {
    if git.is_ancestor(commit, base)? {
        return Ok(Some(Proof::Ancestor));
    }
    let Some(fork) = git.ask(&["merge-base", base, commit])? else { return Ok(None) };
    if git.merge_tree(base, commit)? == Ok(git.run(&["rev-parse", &format!("{base}^{{tree}}")])?) {
        return Ok(Some(Proof::SameContent));
    }
    let has_twins = |commit: &str| {
        Ok::<_, anyhow::Error>(
            git.run(&["rev-list", "--right-only", "--cherry-pick", &format!("{base}...{commit}")])?.is_empty(),
        )
    };
    if has_twins(commit)? {
        return Ok(Some(Proof::SamePatches));
    }
    let sum = git.anonymous().commit_tree(&format!("{commit}^{{tree}}"), &[&fork], "sum")?;
    Ok(has_twins(&sum)?.then_some(Proof::SameSum))
}
