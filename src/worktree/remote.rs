//! A worktree whose worker is on another machine. The one here is a mirror, and git moves commits
//! between the two over ssh.

use super::{Repo, Tree, check_slug, results, short};
use crate::config::Config;
use crate::git::drivers;
use crate::model::CommitId;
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

fn cannot_fetch(host: &str) -> String {
    format!("cannot fetch its work from {host} until ssh works")
}

fn host_of(tree: &Tree) -> Result<Option<Host>> {
    tree.host.as_ref().map(|name| Config::load()?.host(name)).transpose()
}

impl Repo {
    fn push(&self, host: &Host, tree: &Tree) -> Result<()> {
        let refspec = format!("+{}:{}", tree.head()?, incoming(&tree.slug));
        let options = ["--quiet", "--no-verify", "--no-follow-tags", &host.git_url(), &refspec];
        self.git.run(&[&["-c", "protocol.ext.allow=always", "push"], &options[..]].concat()).map(drop)
    }

    fn fetch(&self, host: &Host, from: &str, to: &str) -> Result<()> {
        let refspec = format!("+{from}:{to}");
        let options =
            ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", &host.git_url(), &refspec];
        self.git.run(&[&["-c", "protocol.ext.allow=always", "fetch"], &options[..]].concat()).map(drop)
    }

    /// Gives the host this tree's commits. It makes its own tree from them if it has none.
    pub fn send_out(&self, tree: &Tree) -> Result<()> {
        let Some(host) = host_of(tree)? else { return Ok(()) };
        self.push(&host, tree)?;
        host.run(&["worktree", "exchange", &tree.slug], b"").map(drop)
    }

    /// Makes the host's tree what the mirror is, for a task.
    pub(super) fn reset_on_host(&self, tree: &Tree, start: &str) -> Result<()> {
        let Some(host) = host_of(tree)? else { return Ok(()) };
        self.push(&host, tree)?;
        host.run(&["worktree", "reset", "--", &tree.slug, start], b"").map(drop)
    }

    /// The host's side of that.
    pub(super) fn reset_to_incoming(&self, slug: &str, start: &str) -> Result<String> {
        drivers::distrust();
        let commit = self.git.commit_id(&incoming(slug))?.with_context(|| format!("nothing was pushed for {slug}"))?;
        self.reset(slug, start, &commit)?;
        self.lock()?.update_ref(&self.git, &["-d", &incoming(slug)]).map(|()| commit)
    }

    /// Fetches what a worker on `host` has frozen.
    pub fn fetch_frozen(&self, host: &str, slug: &str, frozen: &CommitId) -> Result<()> {
        let reference = results::reference(slug, frozen);
        if self.git.commit_id(&reference)?.is_none() {
            self.fetch(&Config::load()?.host(host)?, &reference, &reference).with_context(|| cannot_fetch(host))?;
        }
        Ok(())
    }

    pub(super) fn bring_home(&self, tree: &Tree) -> Result<()> {
        let (Some(host), slug) = (host_of(tree)?, &tree.slug) else { return Ok(()) };
        let fetch = || {
            host.run(&["worktree", "exchange", slug], b"")?;
            self.fetch(&host, &outgoing(slug), &incoming(slug))
        };
        fetch().with_context(|| cannot_fetch(tree.host.as_deref().unwrap_or_default()))?;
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
            let tree = Tree { slug: slug.into(), base, start, id: text::token(12), ..Tree::default() };
            self.build_and_set_up(&self.settings()?, tree)?;
        }
        let tree = self.tree(slug)?;
        self.take_incoming(&tree)?;
        self.lock()?.update_ref(&self.git, &[&outgoing(slug), &tree.head()?])?;
        Ok(short(&tree.checked_out()?).into())
    }

    /// The host's side of [`Repo::release`].
    pub(super) fn remove_released(&self, slug: &str) -> Result<String> {
        drivers::distrust();
        let said = self.remove(slug, true)?;
        let (lock, frozen) =
            (self.lock()?, self.git.run(&["for-each-ref", "--format=%(refname)", &results::reference(slug, "")])?);
        frozen
            .lines()
            .chain([&*outgoing(slug)])
            .try_for_each(|name| lock.update_ref(&self.git, &["-d", name]))
            .map(|()| said)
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
