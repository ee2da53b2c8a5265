//! Reading commits, and making them as the person would.

use super::{Git, fields};
use crate::sys::{process, text};
use anyhow::{Context, Result};
use std::io::IsTerminal;
use std::time::Duration;

/// The name on commits that are orca's own and never reach a branch of the person's.
const ANONYMOUS: &str = "orca";

/// A signer that takes longer is waiting for somebody. At a terminal, somebody is there.
const SIGNER_ANSWERS_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commit {
    /// Empty for one that is yet to be made.
    pub id: String,
    pub tree: String,
    pub parents: Vec<String>,
    /// Name, address and date. Without, it is the person, now.
    pub author: Option<[String; 3]>,
    pub is_anonymous: bool,
    pub message: String,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signing {
    Off,
    On,
}

impl Git {
    /// For commits that are orca's own.
    pub fn anonymous(&self) -> Self {
        ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"]
            .into_iter()
            .fold(self.clone(), |git, name| git.with(name, ANONYMOUS))
    }

    /// What `git log` lists for these arguments, oldest first.
    pub fn commits(&self, selection: &[&str]) -> Result<Vec<Commit>> {
        let format = "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%ce%n%B";
        let options =
            ["log", "-z", "--reverse", "--topo-order", "--no-show-signature", "--no-notes", "--date=raw", format];
        let parse = |entry: &[u8]| {
            let entry = String::from_utf8_lossy(entry);
            let [id, tree, parents, name, address, date, committer, message] =
                entry.splitn(8, '\n').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(Commit {
                id: id.into(),
                tree: tree.into(),
                parents: parents.split_whitespace().map(String::from).collect(),
                author: Some([name, address, date].map(String::from)),
                is_anonymous: committer == ANONYMOUS,
                message: message.trim_end().into(),
            })
        };
        let listing = self.bytes(&[&options, selection, &["--"]].concat(), b"")?;
        fields(&listing).map(parse).collect::<Option<_>>().context("git's log is garbled")
    }

    pub fn commit(&self, id: &str) -> Result<Commit> {
        self.commits(&["-1", id])?.pop().with_context(|| format!("there is no commit {id}"))
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.run(&["rev-parse", "--verify", "--end-of-options", &format!("{commit}^{{tree}}")])
    }

    /// The person's setting, which `git commit-tree` does not read by itself.
    pub fn signing(&self) -> Result<Signing> {
        let is_on = self.ask(&["config", "--bool", "commit.gpgSign"])?.as_deref() == Some("true");
        Ok(if is_on { Signing::On } else { Signing::Off })
    }

    /// Makes a commit like this one, and gives its id.
    pub fn make_commit(&self, commit: &Commit, signing: Signing) -> Result<String> {
        let author =
            ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(commit.author.iter().flatten());
        let git = author.fold(self.clone(), |git, (name, value)| git.with(name, value));
        let (parents, message) = (commit.parents.iter().map(String::as_str), commit.message.replace('\0', ""));
        if signing == Signing::Off {
            return git.commit_tree(&commit.tree, &parents.collect::<Vec<_>>(), &message);
        }
        let args: Vec<&str> =
            ["commit-tree", "-S", &commit.tree].into_iter().chain(parents.flat_map(|id| ["-p", id])).collect();
        let (mut command, message) = (git.command(&args)?, message + "\n");
        let signed = match std::io::stdin().is_terminal() {
            true => process::run(&mut command, message.as_bytes(), super::DEADLINE),
            // With this variable, gpg would ask on the terminal that the team was started from.
            false => process::run_as_group(command.env_remove("GPG_TTY"), message.as_bytes(), SIGNER_ANSWERS_WITHIN),
        };
        signed.and_then(|output| process::checked("git", output)).map(|id| id.trim_end().into()).map_err(|error| {
            let why = text::line(&format!("{error:#}"), 200);
            anyhow::anyhow!(
                "the commit could not be signed ({why}); if the key wants a passphrase, the person must unlock it"
            )
        })
    }
}
