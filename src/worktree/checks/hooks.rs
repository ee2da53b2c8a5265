//! The person's commit hooks. `git commit` runs them in a scratch tree, on all of a result's changes at once. They
//! are those of the person's checkout, so an agent that edits or deletes its own copy changes nothing.

use super::Verdict;
use crate::fence::Watch;
use crate::git::Commit;
use crate::model::{Objection, Setback};
use crate::sys::text;
use crate::worktree::Repo;
use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};
use std::path::PathBuf;

/// Those that can change a commit or refuse it.
const COMMIT_HOOKS: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];
const MESSAGE: &str = ".git/ORCA_MESSAGE";
/// Prints the new commit's id, and then the objects that the real repository lacks.
const EXPORT: &str = "git rev-parse HEAD && echo HEAD | git pack-objects -q --revs --local --stdout";

/// A commit that is about to be made: the tree of `commit`, on `start`.
pub struct Draft<'a> {
    pub slug: &'a str,
    pub start: &'a str,
    pub commit: &'a str,
    pub message: &'a str,
}

/// The commit as the hooks left it, if there are any. Or their refusal, with its whole log.
pub type Hooked = Result<Option<Commit>, (Setback, String)>;

impl Repo {
    /// Their folder, if there are any.
    pub fn commit_hooks(&self) -> Result<Option<PathBuf>> {
        let folder = self.git.hooks(&self.common)?;
        Ok(COMMIT_HOOKS.iter().any(|name| access(&folder.join(name), AccessFlags::X_OK).is_ok()).then_some(folder))
    }

    /// `None` if it was no longer wanted.
    pub(in crate::worktree) fn run_hooks(&self, draft: &Draft, is_wanted: &dyn Fn() -> bool) -> Result<Option<Hooked>> {
        let Some(hooks) = self.commit_hooks()? else { return Ok(Some(Ok(None))) };
        // The person's may depend on where the repository is. And having none is no fault of the worker's.
        let identity = self.git.run(&["var", "GIT_COMMITTER_IDENT"])?;
        let (name, address) = identity.rsplit_once('>').and_then(|(who, _)| who.rsplit_once(" <")).unwrap_or_default();
        let settings = self.settings()?;
        let Some(mut scratch) = self.take_scratch(&settings, is_wanted)? else { return Ok(None) };
        let filled = scratch.fill(draft.commit, Some((&format!("orca-{}", draft.slug), draft.start)), is_wanted)?;
        let mut fence = scratch.fence();
        fence.visible.push(hooks.clone());
        for role in ["AUTHOR", "COMMITTER"] {
            fence.environment.extend(
                [("NAME", name), ("EMAIL", address)]
                    .map(|(part, value)| (format!("GIT_{role}_{part}").into(), value.into())),
            );
        }
        let verdict = match filled {
            Err(set_up) => Verdict::of("the set-up for the commit hooks", set_up),
            Ok(()) => {
                // The message goes by a variable, since the set-up may have put a link where the file is to be.
                fence.environment.push(("ORCA_MESSAGE".into(), draft.message.replace('\0', "").into()));
                let setting = text::shell_word(&format!("core.hooksPath={}", hooks.display()));
                let commit = format!("git -c {setting} commit -q --allow-empty --cleanup=whitespace -F {MESSAGE}");
                let line = format!("printf '%s\\n' \"$ORCA_MESSAGE\" > {MESSAGE} && {commit}");
                Verdict::of("a commit hook", fence.run(&line, Watch { echo: false, is_wanted })?)
            }
        };
        let Some(verdict) = verdict else { return Ok(None) };
        if let Some(setback) = verdict.setback(Objection::Hook) {
            return Ok(Some(Err((setback, verdict.log))));
        }
        let exported = fence.output(EXPORT).context("git cannot hand over the commit that the hooks made")?;
        let end_of_id = exported.iter().position(|&byte| byte == b'\n').context("the hooks left no commit")?;
        let made = crate::model::CommitId::try_from(String::from_utf8_lossy(&exported[..end_of_id]).into_owned())?;
        self.git.bytes(&["unpack-objects", "-q", "--strict"], &exported[end_of_id + 1..])?;
        Ok(Some(Ok(Some(self.git.commit(&made)?))))
    }
}
