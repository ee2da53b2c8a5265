//! Moving a checkout to another commit, wholly or not at all.
//!
//! git writes files in place, so a full disk or Ctrl-C would leave them truncated. Here the new files and
//! the new index are written aside first. Then the branch moves, and only renames are left.

use super::fingerprint::Fingerprint;
use super::journal::{Lock, Plan};
use super::{Repo, names};
use crate::git::listing::Difference;
use crate::git::{Conflict, Git, fields, nul_separated};
use crate::sys::files::path_from;
use crate::sys::signals::{self, Postponed};
use crate::sys::{clock, files, folders, text};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// In orca's part of the git folder, while any update is being prepared or carried out.
const SCRATCH: &str = "update";
/// Orca's `index.lock` is a link to these words, so that it can be told from a git's.
const OUR_LOCK: &str = "held by orca; if that was killed, run orca-worktree list";
const INDEX_LOCK_WAIT: Duration = Duration::from_secs(2);

/// A checkout, and the commit that it is believed to be at.
pub(super) struct Target {
    pub folder: PathBuf,
    pub git_dir: PathBuf,
    /// The branch that it is on as a full ref, or `HEAD`.
    pub reference: String,
    pub at: String,
    /// Changed files that are not work, and may be overwritten.
    pub expendable: Vec<PathBuf>,
}

pub(super) enum Goal<'a> {
    /// The branch, the index and the files go to this commit.
    FastForward(&'a str),
    /// The branch and the index go to this commit, which was made from the files.
    Adopt(&'a str),
    /// The branch stays, and the index and the files show a merge with this commit that conflicts.
    Conflicted(&'a str, &'a Conflict),
}

/// The step that decides an update.
#[derive(Serialize, Deserialize)]
enum Decision {
    MoveBranch {
        reference: String,
        from: String,
        to: String,
    },
    /// `MERGE_HEAD` is renamed into place.
    StartMerge,
}

#[derive(Serialize, Deserialize)]
struct FileChange {
    path: OsString,
    /// What was there when git found it safe to replace. Anything else is a later edit, and stays.
    seen: Fingerprint,
    is_deletion: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Update {
    folder: PathBuf,
    git_dir: PathBuf,
    /// Holds the new index.
    scratch: PathBuf,
    /// Holds the new files, on the checkout's own file system.
    staged: PathBuf,
    index_seen: Fingerprint,
    decision: Decision,
    files: Vec<FileChange>,
}

/// An update that needs no more disk space for files. Dropped, it leaves the checkout as it was.
pub(super) struct Prepared {
    update: Update,
    _leftovers: Leftovers,
}

struct Leftovers {
    git_dir: PathBuf,
    folders: [PathBuf; 2],
    /// While this exists, the update may be half done, and all is left for the next command.
    journal: PathBuf,
    /// Dropped last, so that Ctrl-C never leaves the index locked.
    _uninterrupted: Postponed,
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        if !self.journal.exists() {
            unlock_index(&self.git_dir).ok();
            self.folders.iter().for_each(|folder| drop(folders::delete(folder)));
            self.folders[0].parent().map(std::fs::remove_dir);
        }
    }
}

fn holds_index(git_dir: &Path) -> bool {
    std::fs::read_link(git_dir.join("index.lock")).is_ok_and(|words| words == Path::new(OUR_LOCK))
}

fn lock_index(git_dir: &Path) -> Result<()> {
    let lock = git_dir.join("index.lock");
    let take = || match std::os::unix::fs::symlink(OUR_LOCK, &lock) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        taken => Ok(Some(taken?)),
    };
    clock::poll(INDEX_LOCK_WAIT, take)?.with_context(|| {
        format!("another git is at work there; wait for it, or if there is none, delete {}", lock.display())
    })
}

fn unlock_index(git_dir: &Path) -> Result<()> {
    if holds_index(git_dir) {
        folders::delete(&git_dir.join("index.lock"))?;
    }
    Ok(())
}

/// Copies an index with its time, by which git knows which files may have changed without a change of size or time.
pub(super) fn copy_index(git_dir: &Path, copy: &Path) -> Result<()> {
    let written = git_dir.join("index").metadata()?.modified()?;
    std::fs::copy(git_dir.join("index"), copy)?;
    Ok(std::fs::File::open(copy)?.set_modified(written)?)
}

impl Repo {
    pub(super) fn has_leftover_update(&self) -> bool {
        self.private(SCRATCH).exists()
    }

    pub(super) fn clear_leftover_update(&self) -> Result<()> {
        if self.has_leftover_update() {
            self.admins().chain([self.common.clone()]).try_for_each(|git_dir| unlock_index(&git_dir))?;
            folders::delete(&self.private(SCRATCH))?;
        }
        Ok(())
    }

    /// Fails, with nothing changed, if an edited, untracked or ignored file is in the way.
    pub(super) fn prepare_update(&self, _: &Lock, target: &Target, goal: Goal) -> Result<Prepared> {
        let scratch = self.private(SCRATCH).join(text::token(8));
        let staged = match folders::share_a_device(&scratch, &target.folder) {
            true => scratch.join("files"),
            false => self.storage.drafts().join(Self::new_draft_name()),
        };
        let leftovers = Leftovers {
            _uninterrupted: signals::postpone(),
            git_dir: target.git_dir.clone(),
            folders: [scratch.clone(), staged.clone()],
            journal: self.journal(),
        };
        files::private_dir(&scratch)?;
        lock_index(&target.git_dir)?;
        copy_index(&target.git_dir, &scratch.join("index"))?;
        let Target { folder, git_dir, reference, at, .. } = target;
        let mut update = Update {
            folder: folder.clone(),
            git_dir: git_dir.clone(),
            scratch,
            staged,
            index_seen: Fingerprint::of_file(git_dir, Path::new("index")),
            decision: match goal {
                Goal::FastForward(to) | Goal::Adopt(to) => {
                    Decision::MoveBranch { reference: reference.clone(), from: at.clone(), to: to.into() }
                }
                Goal::Conflicted(..) => Decision::StartMerge,
            },
            files: vec![],
        };
        let now_on = update.git().branch()?.unwrap_or_else(|| "HEAD".into());
        ensure!(now_on == *reference, "another branch has just been checked out there; try again");
        match goal {
            Goal::Adopt(commit) => drop(update.git().run(&["read-tree", "--reset", commit])?),
            Goal::FastForward(commit) => update.stage(target, commit, &[])?,
            Goal::Conflicted(other, conflict) => {
                update.stage(target, &conflict.tree, &conflict.files())?;
                update.git().feed(&["update-index", "-z", "--index-info"], &conflict.index_info())?;
                files::write(&update.scratch.join("MERGE_HEAD"), format!("{other}\n"))?;
            }
        }
        Ok(Prepared { update, _leftovers: leftovers })
    }
}

impl Prepared {
    pub(super) fn apply(self, repo: &Repo, lock: &Lock) -> Result<()> {
        repo.carry_out(lock, Plan::Update(self.update))
    }
}

impl Update {
    pub(super) fn paths(&mut self) -> Vec<&mut PathBuf> {
        vec![&mut self.folder, &mut self.git_dir, &mut self.scratch, &mut self.staged]
    }

    /// On the new index.
    fn git(&self) -> Git {
        Git::pinned(&self.folder, &self.git_dir).with("GIT_INDEX_FILE", self.scratch.join("index"))
    }

    /// Brings the new index to `to`, and writes the files that change. Those in `conflicts` are written even
    /// where a sparse checkout would leave them out.
    fn stage(&mut self, target: &Target, to: &str, conflicts: &[PathBuf]) -> Result<()> {
        let git = self.git();
        ensure!(
            !self.git_dir.join("MERGE_HEAD").exists(),
            "a merge is under way in {}; finish it",
            self.folder.display()
        );
        // git leaves a file alone whose change is staged already.
        let unstaged: HashSet<PathBuf> = git
            .paths(&[
                "diff-index",
                "--cached",
                "--name-only",
                "--no-renames",
                "--ignore-submodules=none",
                "-z",
                to,
                "--",
            ])?
            .into_iter()
            .collect();
        let mut changes = git.differences(&target.at, to)?;
        changes.retain(|change| unstaged.contains(&change.path));
        let file_change = |change: &Difference| FileChange {
            path: change.path.clone().into(),
            seen: Fingerprint::of_file(&self.folder, &change.path),
            is_deletion: change.after.is_none(),
        };
        self.files = changes.iter().map(file_change).collect();

        let expendable: HashSet<&PathBuf> = target.expendable.iter().collect();
        self.ensure_writable(&changes)?;
        self.ensure_nothing_is_in_the_way(&changes, &expendable)?;
        let overwritten: Vec<&Difference> = changes.iter().filter(|change| expendable.contains(&change.path)).collect();
        if !overwritten.is_empty() {
            git.feed(&["update-index", "-z", "--index-info"], &index_info(&overwritten, to.len()))?;
        }
        git.output(&["update-index", "-q", "--ignore-submodules", "--refresh"], b"")?;
        git.run(&["read-tree", "-m", &target.at, to])?;
        self.skip_what_is_outside_the_cone(&changes)?;
        self.write_files(&changes, conflicts)
    }

    /// Once the update is decided, a rename must not fail.
    fn ensure_writable(&self, changes: &[Difference]) -> Result<()> {
        let holder = |change: &Difference| {
            self.folder.join(&change.path).ancestors().skip(1).find(|dir| folders::is_real(dir)).map(PathBuf::from)
        };
        match changes.iter().filter_map(holder).find(|folder| !folders::is_writable(folder)) {
            Some(folder) => bail!("{} is not writable", folder.display()),
            None => Ok(()),
        }
    }

    /// git checks the tracked files. This checks for untracked and ignored ones.
    fn ensure_nothing_is_in_the_way(&self, changes: &[Difference], expendable: &HashSet<&PathBuf>) -> Result<()> {
        // By identity, since where case is ignored, a file that is renamed by case is in its own way.
        let identity =
            |path: &Path| self.folder.join(path).symlink_metadata().ok().map(|meta| (meta.dev(), meta.ino()));
        let leaving: HashSet<_> = changes
            .iter()
            .filter(|change| change.after.is_none())
            .filter_map(|change| identity(&change.path))
            .collect();
        let is_staying_file = |path: &Path| {
            identity(path).is_some_and(|found| !leaving.contains(&found))
                && !folders::is_real(&self.folder.join(path))
                && !folders::is_behind_link(&self.folder, path)
        };
        let mut obstacles: Vec<PathBuf> = Vec::new();
        for Difference { path, before, after } in changes {
            let Some(new) = after else { continue };
            obstacles.extend(folders::parents(path).filter(|parent| is_staying_file(parent)).map(PathBuf::from));
            let needs_room =
                if folders::is_real(&self.folder.join(path)) { !new.is_submodule() } else { before.is_none() };
            if needs_room && !expendable.contains(path) {
                let there = folders::list(&self.folder, path, &|_| false)?.into_iter().map(|entry| entry.path);
                obstacles.extend(there.filter(|path| is_staying_file(path)));
            }
        }
        obstacles.dedup();
        let Some(first) = obstacles.first() else { return Ok(()) };
        let is_ignored = self.git().ignored()?.iter().any(|ignored| first.starts_with(ignored));
        bail!("it would overwrite the {} {}", if is_ignored { "ignored" } else { "untracked" }, names(&obstacles))
    }

    /// `git sparse-checkout reapply` would delete ignored files. Before 2.41 git cannot be asked, and new files are all written.
    fn skip_what_is_outside_the_cone(&self, changes: &[Difference]) -> Result<()> {
        if self.git().ask(&["config", "--bool", "core.sparseCheckout"])?.as_deref() != Some("true") {
            return Ok(());
        }
        let added: Vec<&PathBuf> =
            changes.iter().filter(|change| change.before.is_none()).map(|change| &change.path).collect();
        let Ok(inside) =
            self.git().bytes(&["sparse-checkout", "check-rules", "-z"], &nul_separated(added.iter().copied()))
        else {
            return Ok(());
        };
        let inside: HashSet<PathBuf> = fields(&inside).map(path_from).collect();
        self.git()
            .feed_paths(&["update-index", "--skip-worktree"], added.into_iter().filter(|path| !inside.contains(*path)))
            .map(drop)
    }

    fn write_files(&self, changes: &[Difference], conflicts: &[PathBuf]) -> Result<()> {
        let mut git = self.git();
        let mut skipped: HashSet<PathBuf> =
            git.index()?.into_iter().filter(|entry| entry.is_skipped).map(|entry| entry.path).collect();
        conflicts.iter().for_each(|path| _ = skipped.remove(path));
        let is_wanted = |change: &&Difference| {
            change.after.is_some()
                && (!skipped.contains(&change.path) || folders::exists(&self.folder.join(&change.path)))
        };
        files::private_dir(&self.staged)?;
        // git reads attributes from the checkout before the index. A filter's script is in the checkout, though.
        if changes.iter().any(|change| change.path.ends_with(".gitattributes")) {
            git = Git::pinned(&self.scratch, &self.git_dir).with("GIT_INDEX_FILE", self.scratch.join("index"));
        }
        let prefix = format!("--prefix={}/", self.staged.display());
        let paths = changes.iter().filter(is_wanted).map(|change| &change.path);
        git.feed_paths(&["checkout-index", "--ignore-skip-worktree-bits", &prefix], paths).map(drop)
    }

    pub(super) fn begin(&self, lock: &Lock) -> Result<()> {
        match &self.decision {
            Decision::MoveBranch { reference, from, to } => {
                lock.update_ref(&self.git(), &["-m", "orca-worktree merge", reference, to, from])
            }
            Decision::StartMerge => folders::rename(&self.scratch.join("MERGE_HEAD"), &self.git_dir.join("MERGE_HEAD")),
        }
    }

    fn is_decided(&self) -> Result<bool> {
        Ok(match &self.decision {
            _ if !self.folder.exists() || !self.git_dir.exists() => false,
            Decision::MoveBranch { to, .. } => self.git().commit_id("HEAD")?.as_ref() == Some(to),
            Decision::StartMerge => {
                !self.scratch.join("MERGE_HEAD").exists() && self.git_dir.join("MERGE_HEAD").exists()
            }
        })
    }

    pub(super) fn finish(&self, lock: &Lock) -> Result<()> {
        if self.is_decided()? {
            let (deletions, writes): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| file.is_deletion);
            deletions.iter().try_for_each(|file| self.delete(file))?;
            writes.iter().try_for_each(|file| self.put_in_place(file))?;
            self.install_index(lock)?;
        }
        unlock_index(&self.git_dir)
    }

    fn delete(&self, file: &FileChange) -> Result<()> {
        let (path, full) = (Path::new(&file.path), self.folder.join(&file.path));
        if folders::is_behind_link(&self.folder, path) {
            return Ok(());
        }
        if folders::is_real(&full) {
            // A submodule, which goes only if it is not checked out.
            std::fs::remove_dir(&full).ok();
        } else if Fingerprint::of_file(&self.folder, path) == file.seen {
            folders::delete(&full)?;
        }
        // Somebody's shell may be in a folder that is about to get new files.
        for parent in folders::parents(path).filter(|parent| !folders::is_real(&self.staged.join(parent))) {
            std::fs::remove_dir(self.folder.join(parent)).ok();
        }
        Ok(())
    }

    fn put_in_place(&self, file: &FileChange) -> Result<()> {
        let path = Path::new(&file.path);
        let new = self.staged.join(path);
        if !folders::exists(&new) {
            return Ok(());
        }
        // A new folder moves in whole, since making one takes room.
        if let Some(top) = folders::parents(path).filter(|parent| !folders::is_real(&self.folder.join(parent))).last() {
            return match folders::exists(&self.folder.join(top)) {
                true => Ok(()),
                false => folders::rename(&self.staged.join(top), &self.folder.join(top)),
            };
        }
        let old = self.folder.join(path);
        if ![file.seen, Fingerprint::default()].contains(&Fingerprint::of_file(&self.folder, path)) {
            return Ok(());
        }
        // A folder that still holds something is a submodule, or has been written to since.
        folders::delete_empty(&old);
        if folders::is_real(&old) {
            return Ok(());
        }
        if folders::is_real(&new) {
            folders::delete(&old)?;
        }
        folders::move_file(&new, &old)
    }

    fn install_index(&self, lock: &Lock) -> Result<()> {
        let (new, real) = (self.scratch.join("index"), Git::pinned(&self.folder, &self.git_dir));
        if !new.exists() {
            return Ok(());
        }
        if let Decision::MoveBranch { from, to, .. } = &self.decision {
            for mark in ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE"] {
                folders::delete(&self.git_dir.join(mark))?;
            }
            if Fingerprint::of_file(&self.git_dir, Path::new("index")) != self.index_seen {
                // After an interruption, the person has deleted the lock and staged something.
                return lock.held(&real).output(&["read-tree", "-i", "-m", from, to], b"").map(drop);
            }
        }
        // Without this, each later status would read the new files again. A full disk may refuse it.
        lock.held(&self.git())
            .output(&["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"], b"")
            .ok();
        if !holds_index(&self.git_dir) && folders::exists(&self.git_dir.join("index.lock")) {
            bail!("another git is at work in {}", self.folder.display());
        }
        folders::rename(&new, &self.git_dir.join("index"))
    }
}

/// Input for `git update-index -z --index-info` that gives each path its new version.
fn index_info(changes: &[&Difference], id_length: usize) -> Vec<u8> {
    let line = |change: &&Difference| {
        let head = match &change.after {
            Some(version) => format!("{} {}\t", version.mode, version.id),
            None => format!("0 {}\t", "0".repeat(id_length)),
        };
        [head.as_bytes(), change.path.as_os_str().as_bytes(), b"\0"].concat()
    };
    changes.iter().flat_map(line).collect()
}
