//! What git lists of a checkout, an index or a change, as values.

use super::{Git, fields};
use crate::sys::files::path_from;
use anyhow::{Context, Result};
use std::path::PathBuf;

const SUBMODULE_MODE: &str = "160000";
const NO_MODE: &str = "000000";

/// How a path on disk stands to the index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnDisk {
    Same,
    Modified,
    /// Deleted, in conflict, or of another type.
    Otherwise,
    Untracked,
    Ignored,
}

/// A line of `git status`. The path of an ignored folder, or of another repository, ends in a slash.
pub struct StatusEntry {
    pub path: PathBuf,
    pub is_staged: bool,
    pub on_disk: OnDisk,
}

pub struct IndexEntry {
    pub path: PathBuf,
    pub id: String,
    pub is_submodule: bool,
    /// A sparse checkout leaves it out, or the person has told git to skip it.
    pub is_skipped: bool,
    pub is_assumed_unchanged: bool,
}

/// A file, link or submodule in a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub mode: String,
    pub id: String,
}

impl Version {
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE_MODE
    }
}

#[derive(Debug, PartialEq)]
pub struct Difference {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Git {
    /// git is kept out of submodules, whose config an agent can write.
    pub fn status(&self, with_ignored: bool) -> Result<Vec<StatusEntry>> {
        let ignored = if with_ignored { "--ignored=matching" } else { "--ignored=no" };
        let options = ["--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty"];
        let entry = |line: &[u8]| {
            let on_disk = match line[1] {
                b' ' => OnDisk::Same,
                b'M' => OnDisk::Modified,
                b'?' => OnDisk::Untracked,
                b'!' => OnDisk::Ignored,
                _ => OnDisk::Otherwise,
            };
            StatusEntry { path: path_from(&line[3..]), is_staged: !b" ?!".contains(&line[0]), on_disk }
        };
        Ok(fields(&self.bytes(&[&["status", ignored], &options[..]].concat(), b"")?).map(entry).collect())
    }

    pub fn index(&self) -> Result<Vec<IndexEntry>> {
        // TAG MODE ID STAGE, a tab, and the path.
        let entry = |line: &[u8]| {
            Some(IndexEntry {
                path: path_from(line.splitn(2, |&byte| byte == b'\t').nth(1)?),
                id: String::from_utf8_lossy(line.split(|&byte| byte == b' ').nth(2)?).into(),
                is_submodule: line[2..].starts_with(SUBMODULE_MODE.as_bytes()),
                is_skipped: line[0].eq_ignore_ascii_case(&b'S'),
                is_assumed_unchanged: line[0].is_ascii_lowercase(),
            })
        };
        Ok(fields(&self.bytes(&["ls-files", "-v", "--stage", "-z"], b"")?).filter_map(entry).collect())
    }

    /// For reading, with a summary first. No program of the person's or an agent's has a say in it.
    pub fn diff(&self, from: &str, to: &str) -> Result<String> {
        let options = ["--stat", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv", "--no-color"];
        self.run(&[&["diff-tree", "-r"], &options[..], &[from, to, "--"]].concat())
    }

    /// File by file, between two commits or trees.
    pub fn differences(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        let options = ["-r", "-z", "--no-renames", "--ignore-submodules=none"];
        parse_raw(&self.bytes(&[&["diff-tree"], &options[..], &[from, to, "--"]].concat(), b"")?)
    }
}

/// git's `--raw -z` format: `:MODE MODE ID ID LETTER`, then the path.
pub fn parse_raw(output: &[u8]) -> Result<Vec<Difference>> {
    let version = |mode: &str, id: &str| (mode != NO_MODE).then(|| Version { mode: mode.into(), id: id.into() });
    let difference = |pair: &[&[u8]]| {
        let words: Vec<&str> = str::from_utf8(pair[0]).ok()?.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _] = words[..] else { return None };
        Some(Difference {
            path: path_from(pair.get(1)?),
            before: version(old_mode, old_id),
            after: version(new_mode, new_id),
        })
    };
    fields(output).collect::<Vec<_>>().chunks(2).map(difference).collect::<Option<_>>().context("git's diff is garbled")
}
