//! The ignored files of removed worktrees. They are moved, never copied into git, so size is no object.

use super::by_products::contents;
use super::{Repo, Tree, name_of};
use crate::sys::{files, folders};
use anyhow::Result;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// In a save's folder: the files, at the paths that they had in the tree.
pub(super) const FILES: &str = "files";
const SIZE: &str = "size.json";

/// Moves `from/path` to `to/path`, merging folders. What is there stays, unless `make_way` removes it.
pub(super) fn merge_into(from: &Path, to: &Path, path: &Path, make_way: &dyn Fn(&Path) -> Result<()>) -> Result<()> {
    for child in folders::children(&from.join(path)).collect::<Vec<_>>() {
        let inner = path.join(child.file_name().unwrap_or_default());
        let target = to.join(&inner);
        if folders::exists(&target) {
            make_way(&inner)?;
        }
        if !folders::exists(&target) {
            folders::rename(&child, &target)?;
        } else if folders::is_real(&child) && folders::is_real(&target) {
            merge_into(from, to, &inner, make_way)?;
        }
    }
    Ok(())
}

impl Repo {
    pub(super) fn kept_folder(&self, slug: &str, save: u64) -> PathBuf {
        self.storage.kept().join(slug).join(save.to_string())
    }

    /// The slug and number of each save that has a folder.
    pub(super) fn kept_folders(&self) -> Vec<(String, u64)> {
        let saves_in = |dir: PathBuf| {
            folders::children(&dir).filter_map(move |save| Some((name_of(&dir), name_of(&save).parse().ok()?)))
        };
        folders::children(&self.storage.kept()).flat_map(saves_in).collect()
    }

    /// Throws away all under `folder` but `keep`. What cannot be deleted stays too.
    pub(super) fn keep_only(&self, folder: &Path, keep: &[&Path]) {
        let holders: HashSet<&Path> = keep.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let keep: HashSet<&Path> = keep.iter().copied().collect();
        for holder in holders.iter().filter(|holder| !folders::is_behind_link(folder, &holder.join("any"))) {
            for child in folders::children(&folder.join(holder)).collect::<Vec<_>>() {
                let path = child.strip_prefix(folder).unwrap_or(&child);
                if !keep.contains(path) && !holders.contains(path) {
                    self.throw_away(&child).ok();
                }
            }
        }
    }

    /// Moves a save's kept files into a new tree. They replace only what can be made again; the rest stays kept.
    pub(super) fn bring_back_kept(&self, tree: &Tree, save: u64) -> Result<()> {
        let (folder, made) = (self.kept_folder(&tree.slug, save), tree.made());
        folders::delete(&folder.join(SIZE))?;
        let make_way = |path: &Path| match contents(&tree.path, path) {
            Ok(found) if made.has(&found) => self.throw_away(&tree.path.join(path)),
            _ => Ok(()),
        };
        // Files that belong to another user cannot be moved, and `list` goes on showing them.
        merge_into(&folder.join(FILES), &tree.path, Path::new(""), &make_way).ok();
        folders::delete_empty(&folder);
        self.empty_trash_later();
        Ok(())
    }

    /// The outermost paths that a save keeps, as far as they tell it from the tree's tracked folders.
    pub(super) fn kept_paths(&self, slug: &str, save: u64) -> Vec<PathBuf> {
        let folder = self.kept_folder(slug, save).join(FILES);
        let mut paths: Vec<PathBuf> = folders::children(&folder).map(|child| name_of(&child).into()).collect();
        paths.sort();
        paths
    }

    /// Counted once, since a save can hold a hundred thousand files.
    pub(super) fn kept_bytes(&self, slug: &str, save: u64) -> u64 {
        let folder = self.kept_folder(slug, save);
        files::load(&folder.join(SIZE)).unwrap_or_else(|_| {
            let entries = folders::list(&folder, Path::new(""), &|_| false).unwrap_or_default();
            let bytes = entries.iter().filter(|entry| entry.meta.is_file()).map(|entry| entry.meta.len()).sum();
            if bytes > 0 {
                std::fs::write(folder.join(SIZE), format!("{bytes}")).ok();
            }
            bytes
        })
    }
}
