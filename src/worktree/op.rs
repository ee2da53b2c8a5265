//! What can be asked of a repository's worktrees: by the person directly, or by an agent through the courier.

use super::scripts::Site;
use super::survey::Row;
use super::{Repo, SaveRow, Wanted};
use crate::model::TaskId;
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, clap::Subcommand)]
pub enum Op {
    /// Make a worktree on branch orca-SLUG, and print its path, .orca/worktree/SLUG
    Create {
        /// 3-40 lower-case letters, digits and hyphens, starting with a letter
        slug: String,
        /// Where it starts [default: the main checkout's HEAD]
        #[arg(long, value_name = "REF")]
        from: Option<String>,
    },
    /// Show each worktree's state, who works there and what it conflicts with, and what is saved
    List {
        /// Only what is saved of removed worktrees
        #[arg(long)]
        saved: bool,
    },
    /// Check the work in worktrees, and land it on the branch that each came from. Of one that has had tasks, only done results
    Merge {
        #[arg(value_name = "SLUG", required = true)]
        slugs: Vec<String>,
        /// Each as one commit
        #[arg(long)]
        squash: bool,
        /// Into this branch instead, now and from now on
        #[arg(long, value_name = "BRANCH")]
        into: Option<String>,
        /// The message for what is uncommitted [default: the slug and the files]
        #[arg(short, long, value_name = "TEXT")]
        message: Option<String>,
    },
    /// Merge its base into a worktree, leaving any conflicts marked for its worker to resolve
    Sync { slug: String },
    /// Run the command in `git config orca.setup` in a worktree, as after a restore
    Setup { slug: String },
    /// Remove a worktree whose work is merged, keeping the ignored files that cannot be made again
    Remove {
        slug: String,
        /// Save unmerged work for `restore`, and remove it all the same
        #[arg(long)]
        force: bool,
    },
    /// Bring back what `remove` saved
    Restore {
        slug: String,
        /// Which save, as `list` numbers them [default: the last]
        #[arg(long, value_name = "N")]
        save: Option<u64>,
    },
    /// For the person: delete for good what `remove` saved
    Purge {
        slug: String,
        /// Only this save [default: all of them]
        #[arg(long, value_name = "N")]
        save: Option<u64>,
    },
    /// Remove every worktree that is merged and unused
    Clean,

    /// On a host: take in what was pushed for this worktree, and commit what is uncommitted
    #[command(hide = true)]
    Exchange { slug: String },
    /// On a host: remove a worktree whose work has reached the lead's machine
    #[command(hide = true)]
    Release { slug: String },
    /// On a host: make a worktree what was pushed for it, for a task
    #[command(hide = true)]
    Reset { slug: String, start: String },
}

impl Op {
    pub fn slugs(&self) -> &[String] {
        match self {
            Self::Create { slug, .. }
            | Self::Sync { slug }
            | Self::Setup { slug }
            | Self::Remove { slug, .. }
            | Self::Restore { slug, .. }
            | Self::Purge { slug, .. }
            | Self::Exchange { slug }
            | Self::Release { slug }
            | Self::Reset { slug, .. } => std::slice::from_ref(slug),
            Self::Merge { slugs, .. } => slugs,
            Self::List { .. } | Self::Clean => &[],
        }
    }
}

/// What came of asking that one worktree be merged.
#[derive(Serialize, Deserialize)]
pub struct Merged {
    pub slug: String,
    pub landed: bool,
    pub outcome: String,
    /// The tasks that it speaks of.
    pub tasks: Vec<TaskId>,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Site { site: Site, remarks: Vec<String> },
    Listed { trees: Vec<Row>, saves: Vec<SaveRow> },
    Merged(Vec<Merged>),
    Said(String),
}

impl Repo {
    /// Any operation but a merge, which needs to know of tasks.
    pub fn run(&self, op: &Op) -> Result<Outcome> {
        let site = |tree| Outcome::Site { site: self.site(&tree), remarks: vec![] };
        Ok(match op {
            Op::Create { slug, from } => {
                site(self.create(&Wanted { slug, from: from.as_deref(), ..Wanted::default() })?)
            }
            Op::List { saved } => {
                Outcome::Listed { trees: if *saved { vec![] } else { self.survey()? }, saves: self.list_saves()? }
            }
            Op::Merge { .. } => bail!("a merge goes through the service"),
            Op::Sync { slug } => Outcome::Said(self.sync(slug)?),
            Op::Setup { slug } => site(self.set_up_again(slug)?),
            Op::Remove { slug, force } => Outcome::Said(self.remove(slug, *force)?),
            Op::Release { slug } => Outcome::Said(self.remove_released(slug)?),
            Op::Restore { slug, save } => {
                let (tree, left) = self.restore(slug, *save)?;
                // After a restore the set-up could overwrite what has just come back.
                let setup = self
                    .settings()?
                    .setup
                    .map(|_| format!("not set up; if it needs that, run `orca-worktree setup {slug}`"));
                Outcome::Site { site: self.site(&tree), remarks: left.into_iter().chain(setup).collect() }
            }
            Op::Purge { slug, save } => Outcome::Said(self.purge(slug, *save)?),
            Op::Clean => Outcome::Said(self.clean(|_| Ok(()))),
            Op::Exchange { slug } => Outcome::Said(self.exchange(slug)?),
            Op::Reset { slug, start } => Outcome::Said(self.reset_to_incoming(slug, start)?),
        })
    }
}
