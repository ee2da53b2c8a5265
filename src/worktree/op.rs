//! What can be asked of a repository's worktrees: by the person directly, or by an agent through the courier.

use super::scripts::{self, Site};
use super::survey::Row;
use super::{Repo, SaveRow, Wanted};
use anyhow::{Context, Result};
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
        /// See [`Wanted::successor_of`].
        #[arg(skip)]
        successor_of: Option<String>,
    },
    /// Show each worktree's state, who works there and what it conflicts with, and what is saved
    List {
        /// Only what is saved of removed worktrees
        #[arg(long)]
        saved: bool,
    },
    /// Commit what is uncommitted there, and merge it into the branch it came from
    Merge {
        slug: String,
        /// As one commit
        #[arg(long)]
        squash: bool,
        /// Into this branch instead, now and from now on
        #[arg(long, value_name = "BRANCH")]
        into: Option<String>,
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
    /// The set-up command has ended in the tree with this id.
    #[command(skip)]
    SetupEnded { slug: String, id: String, succeeded: bool },
    /// Fails as `Remove` would, and otherwise answers with the site, for the teardown command.
    #[command(skip)]
    CheckRemovable { slug: String, force: bool },
}

impl Op {
    pub fn slug(&self) -> Option<&str> {
        match self {
            Self::Create { slug, .. }
            | Self::Merge { slug, .. }
            | Self::Sync { slug }
            | Self::Setup { slug }
            | Self::Remove { slug, .. }
            | Self::Restore { slug, .. }
            | Self::Purge { slug, .. }
            | Self::Exchange { slug }
            | Self::Release { slug }
            | Self::SetupEnded { slug, .. }
            | Self::CheckRemovable { slug, .. } => Some(slug),
            Self::List { .. } | Self::Clean => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Site { site: Site, remarks: Vec<String> },
    Listed { trees: Vec<Row>, saves: Vec<SaveRow> },
    Said(String),
}

impl Repo {
    /// git's part of an operation. [`scripts::perform`] adds the person's commands to it.
    pub fn run(&self, op: &Op) -> Result<Outcome> {
        let site = |tree| Outcome::Site { site: self.site(&tree), remarks: vec![] };
        Ok(match op {
            Op::Create { slug, from, successor_of } => site(self.create(&Wanted {
                slug,
                from: from.as_deref(),
                host: None,
                successor_of: successor_of.as_deref(),
            })?),
            Op::List { saved } => {
                Outcome::Listed { trees: if *saved { vec![] } else { self.survey()? }, saves: self.list_saves()? }
            }
            Op::Merge { slug, squash, into } => Outcome::Said(self.merge(slug, *squash, into.as_deref())?),
            Op::Sync { slug } => Outcome::Said(self.sync(slug)?),
            Op::Setup { slug } => {
                let tree = self.tree(slug)?;
                // What they wrote meanwhile would be taken for the set-up's.
                self.ensure_unused(slug)?;
                tree.note_before_setup().map(|()| site(tree))?
            }
            Op::SetupEnded { slug, id, succeeded } => self.setup_ended(slug, id, *succeeded)?,
            Op::CheckRemovable { slug, force } => site(self.check_removable(slug, *force)?),
            Op::Remove { slug, force } => Outcome::Said(self.remove(slug, *force)?),
            Op::Release { slug } => Outcome::Said(self.remove_released(slug)?),
            Op::Restore { slug, save } => {
                let (tree, left) = self.restore(slug, *save)?;
                // After a restore the set-up could overwrite what has just come back.
                let setup = self
                    .git
                    .config(scripts::SETUP)?
                    .map(|_| format!("not set up; if it needs that, run `orca-worktree setup {slug}`"));
                Outcome::Site { site: self.site(&tree), remarks: left.into_iter().chain(setup).collect() }
            }
            Op::Purge { slug, save } => Outcome::Said(self.purge(slug, *save)?),
            Op::Clean => Outcome::Said(self.clean()),
            Op::Exchange { slug } => Outcome::Said(self.exchange(slug)?),
        })
    }

    fn setup_ended(&self, slug: &str, id: &str, succeeded: bool) -> Result<Outcome> {
        let tree = match self.awaiting_setup(slug, id) {
            Some(tree) if succeeded => self.open_tree(&tree)?,
            Some(tree) => {
                return self.discard(&self.lock()?, &tree).map(|()| Outcome::Said(format!("discarded {slug}")));
            }
            None => {
                let tree =
                    self.tree(slug).ok().filter(|tree| tree.id == id).context("another command has removed it")?;
                self.ensure_unused(slug)?;
                tree.note_after_setup(false).map(|()| tree)?
            }
        };
        Ok(Outcome::Site { site: self.site(&tree), remarks: vec![] })
    }
}
