//! Merging commits without touching any file or ref.

use super::{Git, fields};
use crate::sys::files::path_from;
use crate::sys::{process, text};
use anyhow::{Result, ensure};
use std::path::PathBuf;

/// A merge that has left conflicts.
#[derive(Debug, PartialEq)]
pub struct Conflict {
    /// The merged files, with markers where they can have them.
    pub tree: String,
    /// For each side of each file: `MODE ID STAGE`, a tab, and the path.
    stages: Vec<Vec<u8>>,
}

impl Conflict {
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = self
            .stages
            .iter()
            .filter_map(|stage| stage.splitn(2, |&byte| byte == b'\t').nth(1))
            .map(path_from)
            .collect();
        files.dedup();
        files
    }

    /// Input for `git update-index -z --index-info` that makes those files unmerged.
    pub fn index_info(&self) -> Vec<u8> {
        let removal = |file: PathBuf| {
            [format!("0 {}\t", "0".repeat(self.tree.len())).as_bytes(), file.as_os_str().as_encoded_bytes()].concat()
        };
        let lines = self.files().into_iter().map(removal).chain(self.stages.iter().cloned());
        lines.flat_map(|line| line.into_iter().chain([0])).collect()
    }
}

impl std::fmt::Display for Conflict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&text::some(&self.files().iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(), 30))
    }
}

impl Git {
    /// The tree that merges two commits.
    pub fn merge_tree(&self, ours: &str, theirs: &str) -> Result<Result<String, Conflict>> {
        let output = self.output(&["merge-tree", "--write-tree", "--no-messages", "-z", ours, theirs], b"")?;
        let listing: Vec<Vec<u8>> = fields(&output.stdout).map(Vec::from).collect();
        match (output.status.code(), listing.split_first()) {
            (Some(0), Some((tree, _))) => Ok(Ok(String::from_utf8_lossy(tree).into())),
            (Some(1), Some((tree, stages))) => {
                Ok(Err(Conflict { tree: String::from_utf8_lossy(tree).into(), stages: stages.into() }))
            }
            _ => process::checked("git merge-tree (orca needs git 2.39 or later)", output).map(Ok),
        }
    }

    /// The tree that `onto` becomes with the changes from `start` to `end`, a later commit.
    pub fn apply_changes(&self, start: &str, end: &str, onto: &str) -> Result<Result<String, Conflict>> {
        // Before 2.40, git cannot be told a merge's base.
        let stand_in = self.anonymous().commit_tree(&format!("{onto}^{{tree}}"), &[start], "onto")?;
        self.merge_tree(&stand_in, end)
    }

    /// For each pair of commits, the files that conflict.
    pub fn conflicts_of(&self, pairs: &[[&str; 2]]) -> Result<Vec<Vec<PathBuf>>> {
        let input: String = pairs.iter().map(|[ours, theirs]| format!("{ours} {theirs}\n")).collect();
        let options = ["--stdin", "--name-only", "--no-messages", "--allow-unrelated-histories"];
        let output = self.bytes(&[&["merge-tree"], &options[..]].concat(), input.as_bytes())?;
        // Each merge gives its status, its tree and its files, and ends with an empty field.
        let all: Vec<&[u8]> = output.split(|&byte| byte == 0).collect();
        let merges = all.split(|field| field.is_empty()).filter(|merge| !merge.is_empty());
        let files: Vec<Vec<PathBuf>> =
            merges.map(|merge| merge.iter().skip(2).map(|file| path_from(file)).collect()).collect();
        ensure!(files.len() == pairs.len(), "git merge-tree answered for {} of {} merges", files.len(), pairs.len());
        Ok(files)
    }
}
