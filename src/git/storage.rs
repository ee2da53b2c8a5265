//! A repository's storage: the folder, outside its checkout, that holds orca's worktrees and what is
//! kept of removed ones. The two name each other, so that either can tell a rename from a copy.

use crate::sys::{files, folders, text};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const OWNER: &str = "repository.json";
/// Under the repository's git folder.
const POINTER: &str = "orca/storage.json";
const TREES: &str = "trees";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Owner {
    root: PathBuf,
    common: PathBuf,
    former_roots: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Storage {
    dir: PathBuf,
    owner: Owner,
}

/// Orca's part of the XDG data folder.
pub fn data_dir() -> PathBuf {
    files::resolve(Path::new("/"), &files::xdg("XDG_DATA_HOME", ".local/share").join("orca"))
}

fn named_by(common: &Path) -> Option<PathBuf> {
    files::load(&common.join(POINTER)).ok()
}

/// On the checkout's own file system if possible: reflinks need that, and a container may keep no other.
fn new_place(root: &Path) -> PathBuf {
    // Plain letters mean the same to every file system, and in every agent's rules.
    let name =
        root.file_name().unwrap_or_default().to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = format!("{}-{}", &name[..name.len().min(40)], text::token(6));
    let can_hold = |parent: &&Path| {
        folders::share_a_device(parent, root) && folders::is_writable(parent) && !super::Checkout::of(parent).is_git
    };
    match root.parent().filter(|_| !folders::share_a_device(&data_dir(), root)).filter(can_hold) {
        Some(parent) => parent.join(format!(".orca-{name}")),
        None => data_dir().join("worktrees").join(name),
    }
}

impl Storage {
    fn at(dir: PathBuf) -> Option<Self> {
        Some(Self { owner: serde_json::from_str(&files::read_small(&dir.join(OWNER))?).ok()?, dir })
    }

    /// The storage of the repository whose git folder is `common`, if it has one and neither has moved.
    pub fn find(common: &Path) -> Option<Self> {
        Self::at(named_by(common)?)
            .filter(|storage| folders::is_same(&storage.owner.common, common) && storage.owner.root.exists())
    }

    /// Follows a repository that has moved, and makes a storage for one that is new or is a copy.
    /// The caller holds the repository's lock.
    pub fn establish(root: &Path, common: &Path) -> Result<Self> {
        if let Some(storage) = Self::find(common) {
            return Ok(storage);
        }
        let named = named_by(common);
        // One that is beside the checkout moves with the folder that holds both.
        let beside = named.as_ref().and_then(|dir| Some(root.parent()?.join(dir.file_name()?)));
        let is_unclaimed = |storage: &Self| {
            let other = &storage.owner.common;
            folders::is_same(other, common) || named_by(other).as_ref() != Some(&storage.dir)
        };
        let moved = named.into_iter().chain(beside).filter_map(Self::at).find(is_unclaimed);
        let mut storage = moved.unwrap_or_else(|| Self { dir: new_place(root), owner: Owner::default() });
        let former = std::mem::replace(&mut storage.owner.root, root.into());
        storage.owner.former_roots.extend(Some(former).filter(|former| former.is_absolute() && former != root));
        storage.owner.common = common.into();
        files::private_dir(&storage.trees())?;
        files::save(&storage.dir.join(OWNER), &storage.owner)?;
        files::save(&common.join(POINTER), &storage.dir)?;
        Ok(storage)
    }

    /// The main checkout, if `folder` is where a storage has its trees.
    pub(super) fn root_of_trees_in(folder: &Path) -> Option<PathBuf> {
        Some(Self::at(folder.parent().filter(|_| folder.ends_with(TREES))?.into())?.owner.root)
    }

    pub fn is_trash(folder: &Path) -> bool {
        folder.parent().and_then(|dir| Self::at(dir.into())).is_some_and(|storage| storage.trash() == folder)
    }

    pub fn note_former_root(&self, root: &Path) -> Result<()> {
        let mut owner: Owner = files::load(&self.dir.join(OWNER))?;
        if !owner.former_roots.iter().any(|former| former == root) {
            owner.former_roots.push(root.into());
            files::save(&self.dir.join(OWNER), &owner)?;
        }
        Ok(())
    }

    /// Where the main checkout was before it was moved.
    pub fn former_roots(&self) -> Vec<PathBuf> {
        Self::at(self.dir.clone()).map(|now| now.owner.former_roots).unwrap_or_default()
    }

    /// The worktrees, by slug. It is the only part that a sandbox is granted.
    pub fn trees(&self) -> PathBuf {
        self.dir.join(TREES)
    }

    /// Worktrees on their way in or out.
    pub fn drafts(&self) -> PathBuf {
        self.dir.join("drafts")
    }

    /// The ignored files of removed worktrees.
    pub fn kept(&self) -> PathBuf {
        self.dir.join("kept")
    }

    /// The trees that checks and hooks run in.
    pub fn scratch(&self) -> PathBuf {
        self.dir.join("scratch")
    }

    /// Which trees have passed the check, and the logs.
    pub fn verdicts(&self) -> PathBuf {
        self.dir.join("verdicts")
    }

    /// Where results have landed.
    pub fn landings(&self) -> PathBuf {
        self.dir.join("landings")
    }

    /// What was cleared out of a worktree, and fits in no commit.
    pub fn cleared(&self) -> PathBuf {
        self.dir.join("cleared")
    }

    /// The fence's cache.
    pub fn cache(&self) -> PathBuf {
        self.dir.join("cache")
    }

    /// Whatever is in here may be deleted at any moment.
    pub fn trash(&self) -> PathBuf {
        self.dir.join("trash")
    }
}
