//! The repository's lock, and the journal that makes a change of several steps all or nothing.
//!
//! A [`Plan`] is written down before its first step. That step is atomic, and may fail. The others only
//! rename and delete, so they need no disk space and can be repeated. Whoever takes the lock next does
//! them if the first step was taken, and otherwise drops the plan.

use super::Repo;
use super::create::{Opening, Placing};
use super::remove::Removal;
use super::update::Update;
use crate::git::Git;
use crate::sys::{clock, files, folders, signals};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const JOURNAL: &str = "journal.json";
/// Exists while git changes a ref for orca, and so tells that a lock file of git's may be orca's to clear.
const REF_IN_FLIGHT: &str = "changing-a-ref";
/// Longer than git holds the lock on a ref.
const REF_LOCK_LASTS: Duration = Duration::from_millis(300);
/// Longer than git takes from its start to its last lock on a ref.
const REF_CHANGE_TAKES: Duration = Duration::from_secs(60);

/// Takes up room, and is given up on a full disk so that a removal, which frees room, can still be written down.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 128 << 10;

#[derive(Serialize, Deserialize)]
pub(super) enum Plan {
    Place(Placing),
    Open(Opening),
    Remove(Removal),
    Update(Update),
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Where the repository was when the plan was made.
    root: PathBuf,
    plan: Plan,
}

/// Proof that no other command is changing worktrees or their branches, and that no change is half done.
pub(super) struct Lock {
    file: Arc<File>,
    in_flight: PathBuf,
}

pub(super) fn lock_path(common: &Path) -> PathBuf {
    common.join("orca.lock")
}

impl Lock {
    /// A git that finishes its command even if orca is interrupted, and makes the next command wait for it.
    pub(super) fn held(&self, git: &Git) -> Git {
        git.holding(&self.file)
    }

    pub(super) fn update_ref(&self, git: &Git, args: &[&str]) -> Result<()> {
        // It is only an aid to recovery, and a removal must work without room for it.
        File::create(&self.in_flight).ok();
        let updated = self.held(git).run(&[&["update-ref"], args].concat());
        folders::delete(&self.in_flight)?;
        updated.map(drop)
    }
}

impl Repo {
    pub(super) fn lock(&self) -> Result<Lock> {
        let lock = Lock { file: files::lock(&lock_path(&self.common))?.into(), in_flight: self.private(REF_IN_FLIGHT) };
        self.recover(&lock).context("an interrupted command cannot be finished yet; clear the cause, and try again")?;
        Ok(lock)
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.private(JOURNAL)
    }

    pub(super) fn has_unfinished_business(&self) -> bool {
        [JOURNAL, REF_IN_FLIGHT].iter().any(|name| self.private(name).exists())
            || self.has_leftover_update()
            || self.has_abandoned_drafts()
    }

    fn recover(&self, lock: &Lock) -> Result<()> {
        if let Ok(began) = lock.in_flight.metadata().and_then(|meta| meta.modified()) {
            self.clear_ref_locks(began)?;
            folders::delete(&lock.in_flight)?;
        }
        if self.journal().exists() {
            let Entry { root, mut plan } = files::load(&self.journal())?;
            plan.follow(|path| {
                path.strip_prefix(&root).ok().filter(|_| !root.exists()).map(|rest| self.root.join(rest))
            });
            self.finish(lock, &plan)?;
        }
        self.clear_leftover_update()?;
        self.clear_abandoned_drafts()
    }

    pub(super) fn carry_out(&self, lock: &Lock, plan: Plan) -> Result<()> {
        let _uninterrupted = signals::postpone();
        let entry = Entry { root: self.root.clone(), plan };
        files::save(&self.journal(), &entry)?;
        let begun = match &entry.plan {
            Plan::Place(placing) => placing.begin(self, lock),
            Plan::Open(_) => Ok(()),
            Plan::Remove(removal) => removal.begin(self, lock),
            Plan::Update(update) => update.begin(lock),
        };
        let finished = self.finish(lock, &entry.plan);
        begun.and(finished.context("it is half done; clear the cause, and run `orca-worktree list` to finish it"))
    }

    fn finish(&self, lock: &Lock, plan: &Plan) -> Result<()> {
        match plan {
            Plan::Place(placing) => placing.finish(self),
            Plan::Open(opening) => opening.finish(self),
            Plan::Remove(removal) => removal.finish(self, lock),
            Plan::Update(update) => update.finish(lock),
        }?;
        Ok(folders::delete(&self.journal())?)
    }

    /// A git that is killed leaves its lock files, and no git can then move that ref.
    fn clear_ref_locks(&self, began: SystemTime) -> Result<()> {
        let mut suspects = Vec::new();
        for git_dir in self.admins().chain([self.common.clone()]) {
            suspects.extend(
                ["HEAD.lock", "ORIG_HEAD.lock", "packed-refs.lock", "packed-refs.new"].map(|name| git_dir.join(name)),
            );
            for store in ["refs", "reftable"] {
                let paths = folders::list(&git_dir, Path::new(store), &|_| false)?
                    .into_iter()
                    .map(|entry| git_dir.join(entry.path));
                suspects.extend(paths.filter(|path| path.extension().is_some_and(|ending| ending == "lock")));
            }
        }
        let is_from_then = |path: &PathBuf| {
            let made = path.metadata().and_then(|meta| meta.modified());
            made.is_ok_and(|made| (began..began + REF_CHANGE_TAKES).contains(&made))
        };
        clock::poll(REF_LOCK_LASTS, || {
            suspects.retain(is_from_then);
            Ok(suspects.is_empty().then_some(()))
        })?;
        Ok(suspects.iter().try_for_each(|path| folders::delete(path))?)
    }

    pub(super) fn keep_reserve(&self) {
        if !self.private(RESERVE).exists() {
            // Random, so that a file system that compresses cannot shrink it.
            let bytes: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(RESERVE_BYTES).collect();
            files::write(&self.private(RESERVE), bytes).ok();
        }
    }

    pub(super) fn use_reserve_if_full(&self) {
        let room = nix::sys::statvfs::statvfs(&self.common)
            .map(|disk| disk.blocks_available() as f64 * disk.fragment_size() as f64);
        if room.is_ok_and(|bytes| bytes < RESERVE_BYTES as f64) {
            folders::delete(&self.private(RESERVE)).ok();
        }
    }
}

impl Plan {
    /// Changes each path for which `moved` gives another.
    fn follow(&mut self, moved: impl Fn(&Path) -> Option<PathBuf>) {
        let paths = match self {
            Self::Place(_) | Self::Open(_) => vec![],
            Self::Remove(removal) => removal.paths(),
            Self::Update(update) => update.paths(),
        };
        for path in paths {
            *path = moved(path).unwrap_or_else(|| path.clone());
        }
    }
}
