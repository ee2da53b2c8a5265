//! Deleting without making anyone wait: a rename now, and a process of its own for the rest.

use super::Repo;
use crate::sys::{folders, process, text};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;

impl Repo {
    /// Makes `path` vanish, in one step if it is on the storage's file system.
    pub(super) fn throw_away(&self, path: &Path) -> Result<()> {
        if folders::exists(path) && folders::rename(path, &self.storage.trash().join(text::token(12))).is_err() {
            folders::delete(path)?;
        }
        Ok(())
    }

    pub(super) fn empty_trash_later(&self) {
        let trash = self.storage.trash();
        let start = || {
            anyhow::Ok(process::detach(Command::new(process::orca()?).arg("empty-trash").arg(&trash).current_dir("/"))?)
        };
        if folders::children(&trash).next().is_some() && start().is_err() {
            empty(&trash).ok();
        }
    }
}

/// What cannot be deleted, such as a container's files that belong to root, waits for the next time.
pub fn empty(trash: &Path) -> Result<()> {
    ensure!(crate::git::storage::Storage::is_trash(trash), "{} is not orca's trash", trash.display());
    // One at a time, since two would only get in each other's way.
    let turn = std::fs::File::open(trash)?;
    turn.lock().ok();
    folders::children(trash).for_each(|path| drop(folders::delete(&path)));
    Ok(())
}
