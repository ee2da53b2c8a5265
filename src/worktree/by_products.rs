//! What is in a tree without being anyone's work, and can be made again: caches, a sandbox's
//! placeholders, and what orca or the set-up put there, for as long as it is unchanged.

use super::Tree;
use super::fingerprint::{Fingerprint, has_content, let_clock_pass};
use crate::git::listing::{OnDisk, StatusEntry};
use crate::sys::files;
use crate::sys::folders::{self, Entry};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MADE: &str = "orca-made.json";
/// What was changed or ignored in a tree before a set-up that is running now.
const BEFORE_SETUP: &str = "orca-before-setup.json";

/// Paths that end in one of these are caches, whatever they hold.
const CACHES: [&str; 13] = [
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".eslintcache",
    ".parcel-cache",
    ".next/cache",
    ".turbo/cache",
    "node_modules/.cache",
    "node_modules/.vite",
    "node_modules/.vite-temp",
    "node_modules/.vitest",
    ".DS_Store",
];
/// How a folder declares itself a cache, by the Cache Directory Tagging Specification. Cargo's `target` does.
const CACHE_TAG: (&str, &str) = ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");

fn is_named_cache(path: &Path) -> bool {
    let ends_in = |name: &&str| {
        let rest = path.as_os_str().as_bytes().strip_suffix(name.as_bytes());
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(b"/"))
    };
    CACHES.iter().any(ends_in)
}

/// Virtualenvs carry the tag too, but people install and patch things there by hand.
fn is_tagged_cache(folder: &Path) -> bool {
    files::read_small(&folder.join(CACHE_TAG.0)).is_some_and(|tag| tag.starts_with(CACHE_TAG.1))
        && !folder.join("pyvenv.cfg").exists()
}

/// Whether an untracked file is left by tools in any checkout.
pub(super) fn is_litter(checkout: &Path, path: &Path) -> bool {
    path.ancestors().any(is_named_cache) || folders::is_placeholder(&checkout.join(path))
}

/// What an ignored file or folder holds, less caches.
pub(super) fn contents(tree: &Path, ignored: &Path) -> std::io::Result<Vec<Entry>> {
    let ignored = ignored.components().as_path();
    if is_litter(tree, ignored) || ignored.ancestors().any(|folder| is_tagged_cache(&tree.join(folder))) {
        return Ok(vec![]);
    }
    folders::list(tree, ignored, &|entry| is_named_cache(&entry.path))
}

/// The state in which orca or the set-up left each thing that they put in a tree.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Made(HashSet<Fingerprint>);

impl Made {
    /// Whether these contents of an ignored path can be made again.
    pub(super) fn covers(&self, contents: &[Entry]) -> bool {
        !contents.iter().any(has_content) || self.has(contents)
    }

    pub(super) fn has(&self, contents: &[Entry]) -> bool {
        self.0.contains(&Fingerprint::of(contents))
    }

    /// Whether a path in a status is as orca or the set-up left it.
    pub(super) fn explains(&self, tree: &Path, entry: &StatusEntry) -> bool {
        !self.0.is_empty() && state_of(tree, entry).is_ok_and(|(state, _)| self.0.contains(&state))
    }
}

/// A tracked file goes by its content, since an install writes the same lock file again.
fn state_of(tree: &Path, entry: &StatusEntry) -> std::io::Result<(Fingerprint, Vec<Entry>)> {
    Ok(match entry.on_disk {
        OnDisk::Ignored | OnDisk::Untracked => {
            let contents = contents(tree, &entry.path)?;
            (Fingerprint::of(&contents), contents)
        }
        _ => (Fingerprint::of_content(tree, &entry.path), vec![]),
    })
}

fn key_of(path: &Path) -> Fingerprint {
    Fingerprint::of_bytes(&[path.components().as_path().as_os_str().as_bytes()])
}

impl Tree {
    /// With no record, nothing counts as made, so everything is kept.
    pub(super) fn made(&self) -> Made {
        files::load(&self.admin.join(MADE)).unwrap_or_default()
    }

    /// Records these entries of the tree's status as made by orca or the set-up.
    pub(super) fn note_made<'a>(&self, entries: impl IntoIterator<Item = &'a StatusEntry>) -> Result<()> {
        let (mut made, mut files) = (self.made(), Vec::new());
        for (state, contents) in entries.into_iter().filter_map(|entry| state_of(&self.path, entry).ok()) {
            made.0.extend((state != Fingerprint::default()).then_some(state));
            files.extend(contents);
        }
        let_clock_pass(&files);
        files::write(&self.admin.join(MADE), serde_json::to_vec(&made)?)
    }

    /// Notes what is somebody's own in a tree that has been worked in, so that the set-up gets no credit for it.
    pub(super) fn note_before_setup(&self) -> Result<()> {
        let (made, status) = (self.made(), self.git().status(true)?);
        let own = status.iter().filter(|entry| !made.explains(&self.path, entry));
        // A set-up may change what is ignored, and then a status names the folder in place of its files.
        let own: HashSet<Fingerprint> = own.flat_map(|entry| entry.path.ancestors()).map(key_of).collect();
        files::save(&self.admin.join(BEFORE_SETUP), &own)
    }

    pub(super) fn note_after_setup(&self, was_new: bool) -> Result<()> {
        let before = self.admin.join(BEFORE_SETUP);
        let own: HashSet<Fingerprint> = if was_new { HashSet::new() } else { files::load(&before)? };
        self.note_made(self.git().status(true)?.iter().filter(|entry| !own.contains(&key_of(&entry.path))))?;
        Ok(folders::delete(&before)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn can_be_made_again(files: &[(&str, &str)], ignored: &str) -> bool {
        let tree = tempfile::tempdir().unwrap();
        for (name, content) in files {
            files::write(&tree.path().join(name), content).unwrap();
        }
        Made::default().covers(&contents(tree.path(), Path::new(ignored)).unwrap())
    }

    #[test]
    fn only_known_caches_can_be_made_again_without_a_record() {
        assert!(can_be_made_again(&[("app/__pycache__/a.pyc", "x")], "app/__pycache__/"));
        assert!(can_be_made_again(&[("node_modules/.cache/a", "x")], "node_modules/"));
        assert!(can_be_made_again(&[("target/CACHEDIR.TAG", CACHE_TAG.1), ("target/a", "x")], "target/"));

        assert!(!can_be_made_again(&[("target/a", "x")], "target/"));
        assert!(!can_be_made_again(&[("target/CACHEDIR.TAG", "not the tag")], "target/"));
        assert!(!can_be_made_again(&[(".venv/CACHEDIR.TAG", CACHE_TAG.1), (".venv/pyvenv.cfg", "")], ".venv/"));
        assert!(!can_be_made_again(&[("my__pycache__/a", "x")], "my__pycache__/"));
        assert!(!can_be_made_again(&[(".cache/model", "x")], ".cache/"));
    }
}
