//! `.worktreeinclude`: the ignored files of the main checkout that every new worktree gets a copy of.

use super::Repo;
use super::fingerprint::Fingerprint;
use crate::git::Git;
use crate::sys::folders::{self, Entry};
use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::path::{Path, PathBuf};

pub(super) const PATTERNS: &str = ".worktreeinclude";

/// A file or folder to be copied whole.
pub(super) struct Include {
    /// The checkout that it is in.
    pub source: PathBuf,
    /// Itself, and then all that it holds.
    pub entries: Vec<Entry>,
    pub state: Fingerprint,
}

impl Include {
    pub(super) fn path(&self) -> &Path {
        &self.entries[0].path
    }
}

fn read_patterns(checkout: &Path, more: &[String]) -> Result<Gitignore> {
    let mut patterns = GitignoreBuilder::new("");
    let file = Some(checkout.join(PATTERNS)).filter(|file| file.is_file());
    let text = file.map(std::fs::read_to_string).transpose().context("save it as UTF-8")?.unwrap_or_default();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().chain(more.iter().map(String::as_str)).zip(1..) {
        patterns.add_line(None, line).with_context(|| format!("correct line {number}"))?;
    }
    Ok(patterns.build()?)
}

/// The outermost paths at or below `path` that match. Other repositories are not searched.
fn matching(checkout: &Path, path: &Path, patterns: &Gitignore) -> Vec<PathBuf> {
    let (full, mut found) = (checkout.join(path), Vec::new());
    let is_folder = folders::is_real(&full);
    if patterns.matched_path_or_any_parents(path, is_folder).is_ignore() {
        found.push(path.into());
    } else if is_folder && !folders::exists(&full.join(".git")) {
        for child in std::fs::read_dir(&full).into_iter().flatten().flatten() {
            let inner = path.join(child.file_name());
            if child.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.extend(matching(checkout, &inner, patterns));
            } else if patterns.matched(&inner, false).is_ignore() {
                found.push(inner);
            }
        }
    }
    found
}

impl Repo {
    /// What is both ignored and matched by `.worktreeinclude`, as it is now.
    pub(super) fn includes(&self) -> Result<Vec<Include>> {
        let has_patterns = |dir: &&PathBuf| dir.join(PATTERNS).is_file() || !self.includes_on_trial.is_empty();
        // A bare repository has no main checkout.
        let Some(source) = [&self.root, &self.git.dir].into_iter().find(has_patterns) else {
            return Ok(vec![]);
        };
        let patterns =
            read_patterns(source, &self.includes_on_trial).with_context(|| format!("cannot use {PATTERNS}"))?;
        // A copy of a `.git` file would make git in the copy change the original.
        let is_git_link = |entry: &Entry| entry.path.ends_with(".git") && !entry.meta.is_dir();
        let mut includes = Vec::new();
        for ignored in Git::at(source).ignored()?.iter().filter(|path| !path.starts_with(".orca")) {
            for path in matching(source, ignored.components().as_path(), &patterns) {
                let entries = folders::list(source, &path, &is_git_link)
                    .with_context(|| format!("cannot read {}", path.display()))?;
                if !entries.is_empty() {
                    includes.push(Include { source: source.clone(), state: state_of(&entries), entries });
                }
            }
        }
        Ok(includes)
    }
}

/// Unlike a plain fingerprint, it also tells when an empty folder comes or goes.
fn state_of(entries: &[Entry]) -> Fingerprint {
    let mut folders: Vec<&[u8]> = entries
        .iter()
        .filter(|entry| entry.meta.is_dir())
        .map(|entry| entry.path.as_os_str().as_encoded_bytes())
        .collect();
    folders.sort_unstable();
    Fingerprint::of_bytes(&[&[Fingerprint::of(entries).to_string().as_bytes()], &folders[..]].concat())
}
