//! The Git LFS content of saves. `git lfs prune` does not look at them, so each keeps its own.

use super::Repo;
use crate::sys::folders;
use anyhow::Result;
use regex::bytes::Regex;
use std::path::{Path, PathBuf};

/// In a save's folder.
const LFS: &str = "lfs";
/// The specification keeps a pointer under this size.
const POINTERS_ONLY: &str = "--filter=blob:limit=1024";

pub(super) fn is_pointer(content: &[u8]) -> bool {
    content.starts_with(b"version https://git-lfs.")
}

/// An object never changes, so unlike other files it may be shared by a hard link.
fn share(object: &Path, target: &Path) -> Result<()> {
    if let Some(folder) = target.parent().filter(|_| object.exists() && !target.exists()) {
        std::fs::create_dir_all(folder)?;
        if std::fs::hard_link(object, target).is_err() {
            let copy = tempfile::NamedTempFile::new_in(folder)?;
            std::fs::copy(object, &copy)?;
            copy.persist(target)?;
        }
    }
    Ok(())
}

impl Repo {
    fn lfs_objects(&self) -> Result<PathBuf> {
        Ok(self.common.join(self.git.config("lfs.storage")?.as_deref().unwrap_or("lfs")).join("objects"))
    }

    /// Puts in `save_folder` the objects that `commit` has and `base` has not.
    pub(super) fn keep_lfs(&self, commit: &str, base: &str, save_folder: &Path) -> Result<()> {
        let objects = self.lfs_objects()?;
        if !objects.exists() {
            return Ok(());
        }
        let listing = ["rev-list", "--objects", "--no-object-names", POINTERS_ONLY, "--filter=object:type=blob"];
        let blobs = self.git.bytes(&[&listing[..], &[commit, "--not", base]].concat(), b"")?;
        let pointers = self.git.bytes(&["cat-file", "--batch"], &blobs)?;
        for pointer in Regex::new(r"(?m)^oid sha256:([0-9a-f]{64})")?.captures_iter(&pointers) {
            let id = String::from_utf8_lossy(&pointer[1]);
            let path = Path::new(&id[..2]).join(&id[2..4]).join(&*id);
            share(&objects.join(&path), &save_folder.join(LFS).join(&path))?;
        }
        Ok(())
    }

    /// Of every save, since one tree may have come from another.
    pub(super) fn bring_back_lfs(&self) -> Result<()> {
        let objects = self.lfs_objects()?;
        for (slug, save) in self.kept_folders() {
            let kept = self.kept_folder(&slug, save).join(LFS);
            for object in folders::list(&kept, Path::new(""), &|_| false)?.iter().filter(|entry| entry.meta.is_file()) {
                share(&kept.join(&object.path), &objects.join(&object.path))?;
            }
        }
        Ok(())
    }
}
