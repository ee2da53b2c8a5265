//! The only place that starts git. Hooks and fsmonitor are off, since an agent may have written them.

mod checkout;
mod commits;
pub mod drivers;
pub mod listing;
mod merging;
pub mod settings;
pub mod storage;

pub use checkout::{Checkout, Enclosing, WORKTREES, branch_in, git_dir, here};
pub use commits::{Commit, Signing};
pub use merging::Conflict;

use crate::sys::files::path_from;
use crate::sys::process;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(30 * 60);
const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "rerere.enabled=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

#[derive(Clone)]
pub struct Git {
    pub dir: PathBuf,
    env: Vec<(&'static str, OsString)>,
    lock: Option<Arc<File>>,
}

impl Git {
    pub fn at(dir: &Path) -> Self {
        Self { dir: dir.into(), env: vec![], lock: None }
    }

    /// Ignores the `.git` file in `dir`, which a sandboxed agent could point at a config of its own.
    pub fn pinned(dir: &Path, git_dir: &Path) -> Self {
        Self::at(dir).with("GIT_DIR", git_dir).with("GIT_WORK_TREE", dir)
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    /// For commands that must not be cut short; see [`process::run_holding`]. They take no input.
    pub fn holding(&self, lock: &Arc<File>) -> Self {
        Self { lock: Some(lock.clone()), ..self.clone() }
    }

    fn command(&self, args: &[&str]) -> Result<Command> {
        let mut command = Command::new("git");
        command.current_dir(&self.dir).arg("--no-optional-locks").arg("--literal-pathspecs");
        for setting in SETTINGS.map(String::from).into_iter().chain(drivers::overrides(self, args[0])?) {
            command.args(["-c", &setting]);
        }
        for inherited in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
            command.env_remove(inherited);
        }
        command.args(args).env("GIT_TERMINAL_PROMPT", "0").envs(self.env.clone());
        Ok(command)
    }

    pub fn output(&self, args: &[&str], input: &[u8]) -> Result<Output> {
        let mut command = self.command(args)?;
        drivers::check(match &self.lock {
            Some(lock) => process::run_holding(&mut command, lock, DEADLINE)?,
            None => process::run(&mut command, input, DEADLINE)?,
        })
    }

    /// What git prints, without its final newline.
    pub fn feed(&self, args: &[&str], input: &[u8]) -> Result<String> {
        let mut text = process::checked("git", self.output(args, input)?)?;
        text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
        Ok(text)
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.feed(args, b"")
    }

    /// `None` where git says no by exiting 1.
    pub fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.output(args, b"")?;
        (output.status.code() != Some(1)).then(|| Ok(process::checked("git", output)?.trim_end().into())).transpose()
    }

    pub fn bytes(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut output = self.output(args, input)?;
        let bytes = std::mem::take(&mut output.stdout);
        process::checked("git", output).map(|_| bytes)
    }

    /// The paths that a `-z` command prints, byte for byte.
    pub fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes(args, b"")?).map(path_from).collect())
    }

    /// Runs a command that reads paths, if there are any.
    pub fn feed_paths<'a>(&self, args: &[&str], paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<Vec<u8>> {
        let input = nul_separated(paths);
        if input.is_empty() { Ok(vec![]) } else { self.bytes(&[args, &["-z", "--stdin"]].concat(), &input) }
    }

    pub fn config(&self, key: &str) -> Result<Option<String>> {
        self.ask(&["config", "--get", key])
    }

    /// The folder of the person's hooks, as it is for the checkout that this runs in.
    pub fn hooks(&self, common: &Path) -> Result<PathBuf> {
        let all = self.paths(&["config", "-z", "--type=path", "--get-all", "core.hooksPath"])?;
        // The last is orca's own.
        Ok(all.iter().rev().nth(1).map_or_else(|| common.join("hooks"), |path| self.dir.join(path)))
    }

    /// Ignored files, and folders that are ignored whole.
    pub fn ignored(&self) -> Result<Vec<PathBuf>> {
        let mut entries =
            self.paths(&["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"])?;
        entries.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(entries)
    }

    pub fn commit_id(&self, revision: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
    }

    /// The branch that is checked out, as a full ref.
    pub fn branch(&self) -> Result<Option<String>> {
        self.ask(&["symbolic-ref", "--quiet", "HEAD"])
    }

    pub fn is_ancestor(&self, ancestor: &str, of: &str) -> Result<bool> {
        Ok(ancestor == of || self.ask(&["merge-base", "--is-ancestor", ancestor, of])?.is_some())
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let args: Vec<&str> =
            ["commit-tree", tree].into_iter().chain(parents.iter().flat_map(|parent| ["-p", parent])).collect();
        self.feed(&args, format!("{message}\n").as_bytes())
    }

    /// The git folder that all of a repository's checkouts share.
    pub fn common_dir(&self) -> Result<PathBuf> {
        self.run(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).map(PathBuf::from)
    }

    /// A file in a commit or tree, as it is stored.
    pub fn blob(&self, tree: &str, file: &Path) -> Result<Vec<u8>> {
        let name = [tree.as_bytes(), b":", file.as_os_str().as_bytes(), b"\0"].concat();
        let output = self.bytes(&["cat-file", "--batch=%(objecttype)", "-z"], &name)?;
        let content = output.strip_prefix(b"blob\n").and_then(|rest| rest.strip_suffix(b"\n"));
        content.map(Vec::from).with_context(|| format!("{tree} has no file {}", file.display()))
    }
}

/// The fields of what a `-z` command prints.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn nul_separated<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).collect::<Vec<_>>().concat()
}
