//! The trees that checks and hooks run in. They are kept, with their ignored files, so that a build stays incremental.
//! Whatever ran there last may have left anything, so nothing in one is trusted.

use super::repository;
use crate::fence::{Fence, Ran, Watch};
use crate::git::settings::Settings;
use crate::git::{Git, listing::Difference};
use crate::sys::{files, folders};
use crate::worktree::fingerprint::Fingerprint;
use crate::worktree::relocate::Relocation;
use crate::worktree::scripts::Site;
use crate::worktree::{Repo, name_of, ports};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const STATE: &str = "state.json";
/// File times lag the clock by up to this.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// A change to a file whose name holds one of these may call for another set-up.
const DEPENDENCY_FILES: [&str; 17] = [
    "lock",
    "package.json",
    "pnpm-workspace",
    "requirements",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "Pipfile",
    "Cargo.toml",
    "go.mod",
    "Gemfile",
    "composer.json",
    "pom.xml",
    ".gradle",
    "mix.exs",
    "Makefile",
    ".gitmodules",
];

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// What is checked out.
    commit: Option<String>,
    port: Option<u16>,
    includes: Vec<(PathBuf, Fingerprint)>,
    /// A set-up has been started here, so a teardown is owed.
    needs_teardown: bool,
    set_up: Option<SetUp>,
}

/// A set-up that has ended well.
#[derive(Serialize, Deserialize)]
struct SetUp {
    line: String,
    commit: String,
    /// What it left that is neither tracked nor ignored.
    made: Vec<PathBuf>,
}

pub(super) struct Scratch<'a> {
    repo: &'a Repo,
    settings: &'a Settings,
    dir: PathBuf,
    state: State,
    _taken: File,
}

fn changes_dependencies(setup: &str, change: &Difference) -> bool {
    let name = name_of(&change.path);
    let is_submodule = change.after.as_ref().is_some_and(|version| version.is_submodule());
    is_submodule || setup.contains(&name) || DEPENDENCY_FILES.iter().any(|part| name.contains(part))
}

impl Repo {
    fn scratch_at<'a>(&'a self, settings: &'a Settings, dir: PathBuf, taken: File) -> Scratch<'a> {
        Scratch { repo: self, settings, state: files::load(&dir.join(STATE)).unwrap_or_default(), dir, _taken: taken }
    }

    /// Waits for one to be free. Their number is how many checks run at once, in all processes.
    pub(super) fn take_scratch<'a>(
        &'a self,
        settings: &'a Settings,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Option<Scratch<'a>>> {
        files::private_dir(&self.storage.scratch())?;
        let locks: Vec<PathBuf> = (1..=settings.checks_at_once)
            .map(|number| self.storage.scratch().join(format!("check-{number}.lock")))
            .collect();
        Ok(files::lock_any(&locks, is_wanted)?
            .map(|(at, taken)| self.scratch_at(settings, locks[at].with_extension(""), taken)))
    }

    /// Those that are in use stay.
    pub(in crate::worktree) fn drop_scratch_trees(&self) {
        for dir in folders::children(&self.storage.scratch()).filter(|dir| folders::is_real(dir)) {
            let discard = || {
                let (settings, free) = (self.settings()?, files::lock_any(&[dir.with_extension("lock")], &|| false)?);
                free.into_iter().try_for_each(|(_, taken)| self.scratch_at(&settings, dir.clone(), taken).discard())
            };
            discard().ok();
        }
    }
}

impl Scratch<'_> {
    pub(super) fn files(&self) -> PathBuf {
        self.dir.join("files")
    }

    /// Orca's own view of it, by an index that no fenced command can write.
    fn git(&self) -> Git {
        let whole =
            [("GIT_CONFIG_PARAMETERS", "'core.sparseCheckout=false' 'core.splitIndex=false' 'core.bare=false'")];
        let git = Git::pinned(&self.files(), &self.repo.common).with("GIT_INDEX_FILE", self.dir.join("index"));
        whole.into_iter().fold(git, |git, (name, value)| git.with(name, value))
    }

    pub(super) fn fence(&self) -> Fence {
        let site = Site::of_folder(&self.repo.root, &self.files(), &name_of(&self.dir), self.state.port);
        self.repo.fence_for_scratch(self.settings, &site)
    }

    fn save(&self) -> Result<()> {
        files::write(&self.dir.join(STATE), serde_json::to_vec(&self.state)?)
    }

    /// Makes it ready to run `commit`. For git there, that is HEAD, or with `staged_on` it is staged on that branch
    /// and commit. The inner error is a set-up that failed.
    pub(super) fn fill(
        &mut self,
        commit: &str,
        staged_on: Option<(&str, &str)>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Result<(), Ran>> {
        if self.check_out(commit).is_err() {
            self.discard()?;
            self.check_out(commit)?;
        }
        repository::make(self.repo, &self.dir, &self.files(), staged_on.unwrap_or(("orca-check", commit)))?;
        self.set_up(commit, is_wanted)
    }

    fn check_out(&mut self, commit: &str) -> Result<()> {
        files::private_dir(&self.files())?;
        folders::delete(&self.dir.join("index.lock"))?;
        repository::remove(&self.dir, &self.files())?;
        if let Some(earlier) = &self.state.commit {
            self.let_second_pass(&self.git().differences(earlier, commit)?);
        }
        self.git().run(&["read-tree", "--reset", "-u", commit])?;
        self.state.commit = Some(commit.into());
        if !self.state.port.is_some_and(|port| ports::is_held_by(port, &self.files())) {
            self.state.port = Some(ports::claim(self.state.port, &[&self.files()])?);
        }
        self.copy_includes()?;
        let included = self.state.includes.iter().map(|(path, _)| path);
        let own: Vec<&PathBuf> = self.state.set_up.iter().flat_map(|set_up| &set_up.made).chain(included).collect();
        let is_left_over = |path: &PathBuf| !own.iter().any(|own| path.starts_with(own) || own.starts_with(path));
        self.untracked()?
            .into_iter()
            .filter(is_left_over)
            .try_for_each(|path| folders::delete(&self.files().join(path)))?;
        self.save()
    }

    fn untracked(&self) -> Result<Vec<PathBuf>> {
        let listed = self.git().paths(&[
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory",
        ])?;
        Ok(listed.iter().map(|path| path.components().collect()).collect())
    }

    /// Python takes a file for unchanged if it has the same size, and was written in the same second.
    fn let_second_pass(&self, changes: &[Difference]) {
        let written = |change: &Difference| self.files().join(&change.path).symlink_metadata().ok()?.modified().ok();
        let Some(Ok(newest)) = changes.iter().filter_map(written).max().map(|at| at.duration_since(UNIX_EPOCH)) else {
            return;
        };
        let next_second = UNIX_EPOCH + Duration::from_secs(newest.as_secs() + 1) + CLOCK_TICK;
        std::thread::sleep(
            next_second.duration_since(SystemTime::now()).unwrap_or_default().min(Duration::from_secs(2)),
        );
    }

    fn copy_includes(&mut self) -> Result<()> {
        let (includes, files) = (self.repo.includes()?, self.files());
        let wanted: Vec<(PathBuf, Fingerprint)> =
            includes.iter().map(|include| (include.path().into(), include.state)).collect();
        if wanted == self.state.includes {
            return Ok(());
        }
        let earlier = std::mem::take(&mut self.state.includes);
        self.state.set_up = None;
        self.save()?;
        let tracked = self.git().index()?;
        let is_free = |path: &Path| {
            !folders::is_behind_link(&files, path) && !tracked.iter().any(|entry| entry.path.starts_with(path))
        };
        let stale = earlier
            .iter()
            .filter(|one| !wanted.contains(one))
            .chain(wanted.iter().filter(|one| !earlier.contains(one)));
        stale.filter(|(path, _)| is_free(path)).try_for_each(|(path, _)| self.repo.throw_away(&files.join(path)))?;
        for include in
            includes.iter().filter(|include| is_free(include.path()) && !folders::exists(&files.join(include.path())))
        {
            folders::copy(&include.source, &include.entries, &files)?;
            Relocation { from: &include.source, to: &files }.files(&include.entries, &files)?;
        }
        // A build's output that is newer than the sources would pass for up to date, whatever it was built from.
        if !earlier.is_empty() {
            folders::delete(&self.dir.join("index"))?;
            self.git().run(&["read-tree", "--reset", "-u", self.state.commit.as_deref().unwrap_or_default()])?;
        }
        self.repo.empty_trash_later();
        self.state.includes = wanted;
        Ok(())
    }

    fn set_up(&mut self, commit: &str, is_wanted: &dyn Fn() -> bool) -> Result<Result<(), Ran>> {
        let Some(line) = &self.settings.setup else { return Ok(Ok(())) };
        let holds = |earlier: &SetUp| {
            let changes = self.git().differences(&earlier.commit, commit);
            earlier.line == *line
                && changes.is_ok_and(|changes| !changes.iter().any(|change| changes_dependencies(line, change)))
        };
        if self.state.set_up.as_ref().is_some_and(holds) {
            return Ok(Ok(()));
        }
        self.tear_down();
        let earlier = self.state.set_up.take().into_iter().flat_map(|set_up| set_up.made);
        earlier
            .filter(|path| !folders::is_behind_link(&self.files(), path) && !self.is_tracked(path))
            .try_for_each(|path| folders::delete(&self.files().join(path)))?;
        self.state.needs_teardown = true;
        self.save()?;
        let ran = Fence { has_network: true, ..self.fence() }.run(line, Watch { echo: false, is_wanted })?;
        if !ran.has_passed() {
            return Ok(Err(ran));
        }
        // What it does to tracked files is undone by the next checkout, so then it has to run each time.
        self.git().output(&["update-index", "-q", "--ignore-submodules", "--refresh"], b"")?;
        if self.git().paths(&["diff-files", "--name-only", "--ignore-submodules", "-z"])?.is_empty() {
            self.state.set_up = Some(SetUp { line: line.clone(), commit: commit.into(), made: self.untracked()? });
        }
        self.save().map(Ok)
    }

    fn is_tracked(&self, path: &Path) -> bool {
        self.git().run(&["ls-files", "--", &path.to_string_lossy()]).is_ok_and(|listed| !listed.is_empty())
    }

    /// Its failure holds nothing up: there is no work here to keep.
    fn tear_down(&mut self) {
        if std::mem::take(&mut self.state.needs_teardown) {
            self.settings.teardown.iter().for_each(|line| drop(self.fence().run(line, Watch::NONE)));
        }
    }

    fn discard(&mut self) -> Result<()> {
        self.tear_down();
        let port = std::mem::take(&mut self.state).port;
        self.repo.throw_away(&self.dir).map(|()| self.repo.empty_trash_later())?;
        port.iter().try_for_each(|&port| ports::release(port, &self.files()))
    }
}
