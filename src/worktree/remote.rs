//! A worktree whose worker is on another machine. The one here is a mirror, and git moves commits
//! between the two over ssh.

use super::{Repo, Tree, check_slug, short};
use crate::config::Config;
use crate::git::drivers;
use crate::ssh::Host;
use crate::sys::text;
use anyhow::{Context, Result, bail};

/// Where commits from the other machine wait.
fn incoming(slug: &str) -> String {
    format!("refs/orca/incoming/{slug}")
}

/// On a host: what the worktree had at the last exchange, whichever branch it is on.
fn outgoing(slug: &str) -> String {
    format!("refs/orca/outgoing/{slug}")
}

fn host_of(tree: &Tree) -> Result<Option<Host>> {
    tree.host.as_ref().map(|name| Config::load()?.host(name)).transpose()
}

impl Repo {
    /// Gives the host this tree's commits. It makes its own tree from them if it has none.
    pub fn send_out(&self, tree: &Tree) -> Result<()> {
        let Some(host) = host_of(tree)? else { return Ok(()) };
        let refspec = format!("+{}:{}", tree.head()?, incoming(&tree.slug));
        self.git.run(&[
            "-c",
            "protocol.ext.allow=always",
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            &host.git_url(),
            &refspec,
        ])?;
        host.run(&["worktree", "exchange", &tree.slug], b"").map(drop)
    }

    pub(super) fn bring_home(&self, tree: &Tree) -> Result<()> {
        let (Some(host), slug) = (host_of(tree)?, &tree.slug) else { return Ok(()) };
        let fetch = || {
            host.run(&["worktree", "exchange", slug], b"")?;
            let refspec = format!("+{}:{}", outgoing(slug), incoming(slug));
            let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
            self.git.run(
                &[&["-c", "protocol.ext.allow=always", "fetch"], &options[..], &[&host.git_url(), &refspec]].concat(),
            )
        };
        fetch().with_context(|| {
            format!("cannot fetch its work from {}; try again when ssh works", tree.host.as_deref().unwrap_or_default())
        })?;
        self.take_incoming(tree)
    }

    fn take_incoming(&self, tree: &Tree) -> Result<()> {
        let lock = self.lock()?;
        let (head, incoming) = (self.commit(&lock, tree)?, incoming(&tree.slug));
        if let Some(commit) = self.git.commit_id(&incoming)? {
            let taken = self.take_in(&lock, tree, &head, &commit, &incoming)?;
            lock.update_ref(&self.git, &["-d", &incoming])?;
            if let Err(conflict) = taken {
                bail!(
                    "the two copies of {} conflict in {conflict}; undo the change in {}",
                    tree.slug,
                    tree.path.display()
                );
            }
        }
        Ok(())
    }

    /// The host's side of both.
    pub(super) fn exchange(&self, slug: &str) -> Result<String> {
        check_slug(slug)?;
        drivers::distrust();
        if self.find(slug).is_none() {
            // A base of its own, so that reports count only the worker's commits.
            let start = self
                .git
                .commit_id(&incoming(slug))?
                .with_context(|| format!("there is no worktree {slug} on this host"))?;
            let base = format!("refs/orca/base/{slug}");
            self.lock()?.update_ref(&self.git, &[&base, &start])?;
            self.build(Tree { slug: slug.into(), base, start, id: text::token(12), ..Tree::default() }, |_| Ok(()))?;
        }
        let tree = self.tree(slug)?;
        self.take_incoming(&tree)?;
        self.lock()?.update_ref(&self.git, &[&outgoing(slug), &tree.head()?])?;
        Ok(short(&tree.checked_out()?).into())
    }

    /// The host's side of [`Repo::release`]. No teardown runs, since it would run an agent's files outside any sandbox.
    pub(super) fn remove_released(&self, slug: &str) -> Result<String> {
        drivers::distrust();
        let said = self.remove(slug, true)?;
        self.lock()?.update_ref(&self.git, &["-d", &outgoing(slug)]).map(|()| said)
    }

    /// Removes a mirror whose host never got its copy.
    pub fn remove_unsent(&self, slug: &str) -> Result<()> {
        Tree { host: None, ..self.tree(slug)? }.write_record()?;
        self.remove(slug, false).map(drop)
    }

    /// Removes the host's tree too, once its work has `reached` here. Says so if it stays.
    pub(super) fn release(&self, tree: &Tree, reached: bool) -> String {
        let Some(name) = &tree.host else { return String::new() };
        let remove = || Config::load()?.host(name)?.run(&["worktree", "release", &tree.slug], b"");
        if reached && remove().is_ok() { String::new() } else { format!("; its copy on {name} stays") }
    }
}
