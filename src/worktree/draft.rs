//! A worktree that is being built aside, where neither git nor anyone else sees it.
//!
//! The spare is a draft that was filled ahead of need. It cannot be stale, because it is filled again
//! when it is taken, exactly as an empty draft would be. Filling only skips what is provably there.

use super::fingerprint::{Fingerprint, let_clock_pass};
use super::includes::Include;
use super::journal::Lock;
use super::relocate::Relocation;
use super::{Repo, name_of};
use crate::git::listing::Difference;
use crate::git::storage::Storage;
use crate::git::{Git, fields, git_dir};
use crate::sys::{files, folders, text};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// In a draft's folder: held by whoever is building it.
const BUSY: &str = "lock";
/// In the spare's folder: what it was filled from.
const SPARE: &str = "spare.json";
/// Files of a worktree's own that git copies from the checkout that it is made from.
const PER_CHECKOUT: [&str; 2] = ["info/sparse-checkout", "config.worktree"];
/// Where git-crypt keeps its keys. It looks in each worktree's own git folder.
const GIT_CRYPT: &str = "git-crypt";

/// All that decides the content of a filled draft.
#[derive(Serialize, Deserialize)]
struct Filling {
    commit: String,
    settings: Fingerprint,
    includes: Vec<Fingerprint>,
}

pub(super) struct Draft {
    pub name: String,
    dir: PathBuf,
    /// The worktree to be.
    pub files: PathBuf,
    /// git's folder for it, as deep in the shared one as it will be.
    pub admin: PathBuf,
    settings: Fingerprint,
    filled: Option<Filling>,
    _busy: File,
}

/// Where a draft of that name has its files.
pub(super) fn files_of(repo: &Repo, name: &str) -> PathBuf {
    repo.storage.drafts().join(name).join("files")
}

/// Takes the lock on a draft that nobody is building.
fn seize(dir: &Path) -> Option<File> {
    files::lock_file(&dir.join(BUSY)).ok().filter(|file| file.try_lock().is_ok())
}

fn is_abandoned(dir: &Path) -> bool {
    !dir.join(SPARE).exists() && File::open(dir.join(BUSY)).ok().is_none_or(|file| file.try_lock().is_ok())
}

impl Repo {
    fn drafts(&self) -> impl Iterator<Item = PathBuf> + use<> {
        folders::children(&self.storage.drafts())
    }

    pub(super) fn has_abandoned_drafts(&self) -> bool {
        self.drafts().any(|dir| is_abandoned(&dir))
    }

    /// Only under the lock, with the journal finished, since a plan may need a draft.
    pub(super) fn clear_abandoned_drafts(&self) -> Result<()> {
        let abandoned: Vec<PathBuf> = self.drafts().filter(|dir| is_abandoned(dir)).collect();
        for dir in &abandoned {
            folders::delete(&self.common.join("worktrees").join(name_of(dir)))?;
            folders::delete(&self.private(name_of(dir)))?;
            self.throw_away(dir)?;
        }
        if !abandoned.is_empty() {
            self.empty_trash_later();
        }
        Ok(())
    }

    /// A name for something in the drafts' folder.
    pub(super) fn new_draft_name() -> String {
        format!("orca-draft-{}", text::token(10))
    }

    /// The settings that decide how git writes a commit's files.
    fn checkout_settings(&self) -> Result<Fingerprint> {
        let config = self.git.bytes(&["config", "--list", "-z"], b"")?;
        let own = git_dir(&self.git.dir).unwrap_or_else(|| self.common.clone());
        let attributes = match self.git.ask(&["config", "--type=path", "--get", "core.attributesFile"])? {
            Some(path) => path.into(),
            None => files::xdg("XDG_CONFIG_HOME", ".config").join("git/attributes"),
        };
        let paths = PER_CHECKOUT
            .map(|name| own.join(name))
            .into_iter()
            .chain([attributes, self.common.join("info/attributes")]);
        let mut parts: Vec<Vec<u8>> = paths.map(|path| std::fs::read(path).unwrap_or_default()).collect();
        // A branch's settings change as people work, and have no say in it.
        parts.extend(fields(&config).filter(|setting| !setting.starts_with(b"branch.")).map(Vec::from));
        parts.push(mode_of_new_files().unwrap_or_default().to_le_bytes().into());
        Ok(Fingerprint::of_bytes(&parts.iter().map(Vec::as_slice).collect::<Vec<_>>()))
    }

    fn draft_at(&self, dir: PathBuf, busy: File, settings: Fingerprint, filled: Option<Filling>) -> Draft {
        let name = name_of(&dir);
        Draft { files: files_of(self, &name), admin: self.private(&name), name, dir, settings, filled, _busy: busy }
    }

    /// The spare if there is one that was made with today's settings, and otherwise an empty draft.
    pub(super) fn take_draft(&self, lock: &Lock, start: &str) -> Result<Draft> {
        let settings = self.checkout_settings()?;
        for dir in self.spares() {
            let Some(busy) = seize(&dir) else { continue };
            let filled = files::load::<Filling>(&dir.join(SPARE)).ok().filter(|filled| filled.settings == settings);
            folders::delete(&dir.join(SPARE))?;
            let draft = self.draft_at(dir, busy, settings, filled);
            if draft.filled.is_some() && draft.admin.exists() {
                return Ok(draft);
            }
        }
        let dir = self.storage.drafts().join(Self::new_draft_name());
        files::private_dir(&dir)?;
        let draft = self.draft_at(dir.clone(), files::lock(&dir.join(BUSY))?, settings, None);

        // git names its folder after the worktree's, and that name is how an abandoned one is found.
        let registered = dir.join(&draft.name);
        let options = ["--quiet", "--no-checkout", "--detach", "--", &registered.to_string_lossy(), start];
        lock.held(&self.git).run(&[&["worktree", "add"], &options[..]].concat())?;
        folders::rename(&self.common.join("worktrees").join(&draft.name), &draft.admin)?;
        folders::rename(&registered, &draft.files)?;
        draft.link_to_git(&draft.admin)?;
        if self.common.join(GIT_CRYPT).is_dir() {
            std::os::unix::fs::symlink(Path::new("../..").join(GIT_CRYPT), draft.admin.join(GIT_CRYPT))?;
        }
        Ok(draft)
    }

    fn spares(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.drafts().filter(|dir| dir.join(SPARE).exists())
    }

    /// Fills a draft ahead of need, so that the next create only has to check it and rename it.
    pub fn make_spare(&self) -> Result<()> {
        let Some(start) = self.git.commit_id("HEAD")?.filter(|_| !has_spare(&self.storage)) else { return Ok(()) };
        let made = (|| {
            let mut draft = self.take_draft(&self.lock()?, &start)?;
            draft.fill(&start, &self.includes()?)?;
            files::write(&draft.dir.join(SPARE), serde_json::to_vec(&draft.filled)?)
        })();
        made.inspect_err(|_| drop(self.lock()))
    }

    pub fn drop_spares(&self) -> Result<()> {
        let _lock = self.lock()?;
        self.spares().try_for_each(|dir| folders::delete(&dir.join(SPARE)))?;
        self.clear_abandoned_drafts()
    }
}

pub fn has_spare(storage: &Storage) -> bool {
    folders::children(&storage.drafts()).any(|dir| dir.join(SPARE).exists())
}

/// Asking the system for the umask would change it for other threads.
fn mode_of_new_files() -> std::io::Result<u32> {
    let probe = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o777)).tempfile()?;
    Ok(probe.as_file().metadata()?.permissions().mode())
}

impl Draft {
    pub(super) fn git(&self) -> Git {
        Git::pinned(&self.files, &self.admin)
    }

    pub(super) fn link_to_git(&self, admin: &Path) -> Result<()> {
        Ok(std::fs::write(self.files.join(".git"), format!("gitdir: {}\n", admin.display()))?)
    }

    /// Checks out `commit`, and meanwhile copies the includes beside it.
    pub(super) fn fill(&mut self, commit: &str, includes: &[Include]) -> Result<()> {
        let wanted = Filling {
            commit: commit.into(),
            settings: self.settings,
            includes: includes.iter().map(|one| one.state).collect(),
        };
        let earlier = self.filled.take();
        std::thread::scope(|scope| {
            let copying = scope.spawn(|| includes.iter().try_for_each(|include| self.copy(include, earlier.as_ref())));
            let checked_out = self.check_out(&wanted, earlier.as_ref());
            checked_out.and(copying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        self.filled = Some(wanted);
        self.confirm_index()
    }

    /// git reads every file again that was written in the same second as the index. But nobody can have changed one here.
    fn confirm_index(&self) -> Result<()> {
        Ok(File::open(self.admin.join("index"))?.set_modified(SystemTime::now())?)
    }

    fn check_out(&self, wanted: &Filling, earlier: Option<&Filling>) -> Result<()> {
        if let Some(earlier) = earlier {
            // Attributes change how the other files are written. And a build's output that is newer than the
            // sources would pass for up to date, whatever it was built from.
            let changes_attributes =
                |changes: Vec<Difference>| changes.iter().any(|change| change.path.ends_with(".gitattributes"));
            let is_reusable = earlier.includes == wanted.includes
                && self
                    .git()
                    .differences(&earlier.commit, &wanted.commit)
                    .is_ok_and(|changes| !changes_attributes(changes));
            if is_reusable {
                self.confirm_index()?;
            } else {
                folders::rename(&self.files, &self.dir.join("stale"))?;
                std::fs::create_dir(&self.files)?;
                self.link_to_git(&self.admin)?;
                folders::delete(&self.admin.join("index"))?;
            }
        }
        self.git().run(&["read-tree", "--reset", "-u", &wanted.commit]).map(drop)
    }

    /// A copy is filed under the state of its original, so a stale one is never found.
    fn copy_of(&self, include: &Include) -> PathBuf {
        self.dir.join("copies").join(include.state.to_string())
    }

    fn copy(&self, include: &Include, earlier: Option<&Filling>) -> Result<()> {
        if earlier.is_some_and(|earlier| earlier.includes.contains(&include.state)) {
            return Ok(());
        }
        let_clock_pass(&include.entries);
        folders::copy(&include.source, &include.entries, &self.copy_of(include))
    }

    /// Moves the copies in among the checked-out files, made out for a worktree at `destination`.
    /// What the commit has wins, so no link in it can lead a copy out of the tree.
    pub(super) fn add_includes(&self, includes: &[Include], destination: &Path) -> Result<()> {
        for include in includes {
            super::kept::merge_into(&self.copy_of(include), &self.files, Path::new(""), &|_| Ok(()))?;
        }
        for include in includes.iter().filter(|include| !folders::is_behind_link(&self.files, include.path())) {
            // What is still among the copies has not been moved in.
            if !folders::exists(&self.copy_of(include).join(include.path())) {
                Relocation { from: &include.source, to: destination }.files(&include.entries, &self.files)?;
            }
        }
        Ok(())
    }
}
