//! A worktree's files as a tree object, made without touching its index.

use super::Tree;
use super::changes::is_folder;
use super::update::copy_index;
use crate::git::Git;
use crate::sys::{files, folders};
use anyhow::{Result, ensure};
use rayon::prelude::*;
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const ADD: &[&str] = &["--add", "--remove", "--replace"];
const REMOVE: &[&str] = &["--force-remove"];

impl Tree {
    /// The index, with `paths` as `git add` would store them.
    pub(super) fn snapshot(&self, git: &Git, paths: &[PathBuf]) -> Result<String> {
        let (there, gone): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| self.has_entry(path));
        self.with_copy_of_index(git, |git| update(git, REMOVE, &gone).and_then(|()| update(git, ADD, &there)))
    }

    /// The index, with `paths` byte for byte as they are on disk. Filters and line-end rules lose content.
    pub(super) fn exact_snapshot(&self, paths: &[PathBuf]) -> Result<String> {
        let (files, others): (Vec<_>, Vec<_>) =
            paths.iter().filter(|path| self.has_entry(path)).cloned().partition(|path| self.mode_of(path).is_some());
        self.with_copy_of_index(&self.git(), |git| {
            // This also drops the flags that tell git not to look at a file.
            update(git, REMOVE, paths)?;
            update(git, ADD, &others)?;
            let names: Vec<String> = files.iter().map(|path| quoted(path)).collect();
            let ids = git.feed(&["hash-object", "-w", "--no-filters", "--stdin-paths"], names.concat().as_bytes())?;
            let entry = |((path, name), id): ((&PathBuf, &String), &str)| {
                let runs = self.mode_of(path).is_some_and(|mode| mode & 0o100 != 0);
                format!("{} {id}\t{name}", if runs { 100755 } else { 100644 })
            };
            let entries: String = files.iter().zip(&names).zip(ids.lines()).map(entry).collect();
            git.feed(&["update-index", "--index-info"], entries.as_bytes()).map(drop)
        })
    }

    /// Gives the files at `paths` the exact bytes that they have in `commit`, which the index must hold. A checkout
    /// passes files through filters, and leaves out those beyond a sparse cone.
    pub(super) fn make_exact(&self, commit: &str, paths: &[PathBuf]) -> Result<()> {
        let (git, there): (_, Vec<&PathBuf>) =
            (self.git(), paths.iter().filter(|path| self.mode_of(path).is_some()).collect());
        let names: String = there.iter().map(|path| quoted(path)).collect();
        let on_disk = git.feed(&["hash-object", "--no-filters", "--stdin-paths"], names.as_bytes())?;
        let on_disk: HashMap<&PathBuf, &str> = there.into_iter().zip(on_disk.lines()).collect();
        let stored: HashMap<PathBuf, String> = git.index()?.into_iter().map(|entry| (entry.path, entry.id)).collect();
        paths
            .par_iter()
            .filter(|path| on_disk.get(path).copied() != stored.get(*path).map(String::as_str))
            .try_for_each(|path| {
                ensure!(!folders::is_behind_link(&self.path, path), "{} is behind a link", path.display());
                files::write(&self.path.join(path), git.blob(commit, path)?)
            })
    }

    /// What is at a path, unless a link leads there.
    fn entry_at(&self, path: &Path) -> Option<std::fs::Metadata> {
        self.path.join(path).symlink_metadata().ok().filter(|_| !folders::is_behind_link(&self.path, path))
    }

    /// Whether a path is a file, link or submodule on disk. It may have become a folder.
    fn has_entry(&self, path: &Path) -> bool {
        self.entry_at(path).is_some_and(|meta| !meta.is_dir() || self.path.join(path).join(".git").exists())
    }

    /// The permissions of a regular file that no link leads to.
    pub(super) fn mode_of(&self, path: &Path) -> Option<u32> {
        self.entry_at(path).filter(|meta| meta.is_file()).map(|meta| meta.permissions().mode())
    }

    fn with_copy_of_index(&self, git: &Git, change: impl FnOnce(&Git) -> Result<()>) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("index");
        copy_index(&self.admin, &copy)?;
        let git = git.clone().with("GIT_INDEX_FILE", copy);
        change(&git)?;
        git.run(&["write-tree"])
    }
}

fn update(git: &Git, how: &[&str], paths: &[PathBuf]) -> Result<()> {
    git.feed_paths(&[&["update-index"], how].concat(), paths.iter().filter(|path| !is_folder(path))).map(drop)
}

/// A path as one line of git's input, whatever bytes it holds.
fn quoted(path: &Path) -> String {
    format!("\"{}\"\n", path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect::<String>())
}
