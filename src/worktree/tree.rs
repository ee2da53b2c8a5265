//! One worktree: orca's record of it, and where it is.

use super::{Repo, check_slug};
use crate::git::{Git, WORKTREES, git_dir};
use crate::model::Work;
use crate::sys::{files, folders};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const RECORD: &str = "orca.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// In place, since set-up writes its path into files, but given to nobody yet. It has no link, and
    /// counts as absent.
    AwaitsSetup,
    #[default]
    Ready,
}

/// The last task that was given a worktree.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TaskMark {
    pub start: String,
    /// The last commit that was made of the tree. A ref keeps it.
    pub frozen: Option<String>,
    /// Tree objects that hold no unlanded work of this task's: what it started from, and what has landed.
    pub settled_trees: Vec<String>,
}

/// Stored in git's folder for the worktree, where no sandbox can write. Release 0.1 wrote the first five fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tree {
    pub slug: String,
    /// The branch it merges into, as a full ref.
    pub(super) base: String,
    /// The commit that it was made at.
    pub(super) start: String,
    /// Its worker is on this host, and this is a mirror.
    pub host: Option<String>,
    /// What `.worktreeinclude` brought that must not be committed, whatever the tree's ignore rules say.
    pub(super) copied: BTreeSet<PathBuf>,

    /// Tells it from other trees that have had its slug.
    pub id: String,
    /// Its place in the order of making.
    pub(super) number: u64,
    pub(super) stage: Stage,
    /// The first of its ports.
    pub port: Option<u16>,
    /// The last commit of its base that was merged into it.
    pub(super) synced_to: Option<String>,
    /// The save whose kept files it gets once it is set up.
    pub(super) inherits: Option<u64>,
    /// It was made from a commit of somebody's choosing, which its base may lack.
    pub(super) starts_off_base: bool,
    /// Missing until it has had a task.
    pub(super) task: Option<TaskMark>,

    /// Where it really is.
    #[serde(skip)]
    pub path: PathBuf,
    /// git's folder for it.
    #[serde(skip)]
    pub(super) admin: PathBuf,
}

impl Tree {
    /// What a task's work records of its tree, which may be gone.
    pub fn stand_in(work: &Work) -> Self {
        let (slug, id, base) = (work.slug.clone(), work.tree_id.clone(), work.branch.clone());
        Self { slug, id, base, start: work.forked_at.to_string(), ..Self::default() }
    }

    /// The branch that it merges into.
    pub fn base_branch(&self) -> &str {
        super::short(&self.base)
    }

    pub fn has_had_tasks(&self) -> bool {
        self.task.is_some()
    }

    /// Whether a commit is known to hold no work of its last task's that has yet to land.
    pub(super) fn is_settled(&self, git: &Git, commit: &str) -> Result<bool> {
        let Some(mark) = &self.task else { return Ok(false) };
        Ok(mark.settled_trees.contains(&git.tree_of(commit)?))
    }

    pub(super) fn git(&self) -> Git {
        Git::pinned(&self.path, &self.admin)
    }

    /// Whether its folder is there, and is not a link to somewhere else.
    pub(super) fn is_present(&self) -> bool {
        let redirected = self.is_in_checkout() && self.path.ancestors().skip(1).take(2).any(Path::is_symlink);
        folders::is_real(&self.path) && !redirected
    }

    /// Release 0.1 made its trees where the links are now. They stay, since files in them hold their path.
    pub(super) fn is_in_checkout(&self) -> bool {
        self.path.parent().is_some_and(|parent| parent.ends_with(WORKTREES))
    }

    pub(super) fn write_record(&self) -> Result<()> {
        files::save(&self.admin.join(RECORD), self)
    }

    pub(super) fn head(&self) -> Result<String> {
        self.git().run(&["rev-parse", "HEAD"])
    }

    /// What is checked out there: a branch as a full ref, or else a commit.
    pub fn checked_out(&self) -> Result<String> {
        self.git().branch()?.map_or_else(|| self.head(), Ok)
    }
}

/// Where git has recorded that a worktree is.
pub(super) fn recorded_folder(admin: &Path) -> Option<PathBuf> {
    let dot_git = files::read_small(&admin.join("gitdir"))?;
    let folder = Path::new(dot_git.trim_end()).parent()?;
    Some(files::resolve(admin, folder.parent()?).join(folder.file_name()?))
}

impl Repo {
    /// git's folder for each worktree, orca's or not.
    pub(super) fn admins(&self) -> impl Iterator<Item = PathBuf> + use<> {
        folders::children(&self.common.join("worktrees"))
    }

    /// git's record is followed, since `git worktree move` changes it. But in a repository that was moved it
    /// is stale, and in a copy it names the original's tree.
    fn locate(&self, slug: &str, admin: &Path) -> PathBuf {
        let is_anothers =
            |folder: &Path| git_dir(folder).is_some_and(|dir| dir.exists() && !folders::is_same(&dir, admin));
        let recorded = recorded_folder(admin).filter(|folder| !is_anothers(folder));
        let usual = self.storage.trees().join(slug);
        let mut candidates = recorded.into_iter().chain([usual.clone(), self.link(slug)]);
        candidates.find(|folder| folders::is_real(folder)).unwrap_or(usual)
    }

    /// For questions about a tree's commits, which have answers even if its folder is gone.
    pub(super) fn git_without_files(&self, tree: &Tree) -> Git {
        Git::at(&self.root).with("GIT_DIR", &tree.admin)
    }

    /// Oldest first, with those that await their set-up.
    pub(super) fn all_trees(&self) -> Vec<Tree> {
        let load = |admin: PathBuf| {
            let tree: Tree = files::load(&admin.join(RECORD)).ok()?;
            let written = admin.join(RECORD).metadata().and_then(|meta| meta.modified()).ok();
            Some(((tree.number, written), Tree { path: self.locate(&tree.slug, &admin), admin, ..tree }))
        };
        let mut trees: Vec<_> = self.admins().filter_map(load).collect();
        trees.sort_by_key(|(order, _)| *order);
        trees.into_iter().map(|(_, tree)| tree).collect()
    }

    /// Oldest first.
    pub fn trees(&self) -> Vec<Tree> {
        self.all_trees().into_iter().filter(|tree| tree.stage == Stage::Ready).collect()
    }

    pub fn find(&self, slug: &str) -> Option<Tree> {
        self.trees().into_iter().find(|tree| tree.slug == slug)
    }

    /// A worktree, whose folder may be gone.
    pub(super) fn recorded(&self, slug: &str) -> Result<Tree> {
        check_slug(slug)?;
        self.find(slug).with_context(|| format!("there is no worktree {slug}; run `orca-worktree list`"))
    }

    pub fn tree(&self, slug: &str) -> Result<Tree> {
        let tree = self.recorded(slug)?;
        ensure!(
            tree.is_present(),
            "the folder of {slug} is gone; run `orca-worktree remove {slug} --force`, then `restore`"
        );
        Ok(tree)
    }
}
