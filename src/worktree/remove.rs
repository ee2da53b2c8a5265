//! Removal. One gate guards it: what goes is proven to be in its base, can be made again, or is saved first.

use super::base::Base;
use super::by_products::contents;
use super::changes::Changes;
use super::journal::{Lock, Plan};
use super::proof::{Proof, proof};
use super::saved::{self, Contents};
use super::tree::Stage;
use super::{Repo, Tree, kept, names, own_branch, ports, scripts, short, submodules};
use crate::git::git_dir;
use crate::git::listing::IndexEntry;
use crate::sys::{files, folders, text};
use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const AUTOSTASHES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];

/// What is on disk in a worktree beyond its commits.
#[derive(Default)]
struct Belongings {
    /// Uncommitted work.
    work: Vec<PathBuf>,
    /// Tracked files that may hold edits which no status shows.
    unwatched: Vec<IndexEntry>,
    /// Ignored files and folders that cannot be made again, and their size.
    keep: Vec<PathBuf>,
    kept_bytes: u64,
    /// A repository inside it with work that exists only there.
    inner: Option<PathBuf>,
}

/// A worktree that has passed the gate.
struct Cleared {
    belongings: Belongings,
    head: String,
    /// Of its own branch, if that still exists.
    tip: Option<String>,
    base: Base,
    /// For HEAD and for the branch.
    proofs: [Option<Proof>; 2],
}

/// Takes a worktree away. Its save's ref is made first, and then the rename of its folder decides.
#[derive(Serialize, Deserialize)]
pub(super) struct Removal {
    slug: String,
    folder: PathBuf,
    admin: PathBuf,
    /// The folder of a draft that holds the kept files, and becomes the save's.
    bundle: PathBuf,
    /// Where the worktree is renamed to: into the bundle, or if that is on another file system, beside itself.
    aside: PathBuf,
    keep: Vec<OsString>,
    tip: Option<String>,
    port: Option<u16>,
    /// Its number and commit.
    save: Option<(u64, String)>,
}

impl Tree {
    fn belongings(&self) -> Result<Belongings> {
        let (changes, unwatched) = rayon::join(|| self.changes_and_ignored(), || self.unwatched());
        let (changes, made): (Changes, _) = (changes?, self.made());
        let weigh = |path: &PathBuf| match contents(&self.path, path) {
            Ok(entries) if made.covers(&entries) => None,
            // What cannot be read cannot be shown to be a copy.
            entries => Some((path.clone(), entries.unwrap_or_default())),
        };
        let (inner, own): (_, Vec<_>) =
            rayon::join(|| self.inner_work(&changes, true), || changes.ignored.par_iter().filter_map(weigh).collect());
        let entries = || own.iter().flat_map(|(_, entries)| entries);
        let mut repositories =
            entries().filter(|entry| entry.path.ends_with(".git")).filter_map(|entry| entry.path.parent());
        let repository = repositories.find(|folder| git_dir(&self.path.join(folder)).is_some()).map(PathBuf::from);
        Ok(Belongings {
            inner: inner?.or(repository),
            kept_bytes: entries().filter(|entry| entry.meta.is_file()).map(|entry| entry.meta.len()).sum(),
            keep: own.into_iter().map(|(path, _)| path).collect(),
            work: changes.all,
            unwatched: unwatched?,
        })
    }
}

impl Repo {
    pub fn remove(&self, slug: &str, force: bool) -> Result<String> {
        let tree = self.recorded(slug)?;
        self.remove_tree(&tree, force).map_err(|error| error.context(format!("kept {slug}")))
    }

    /// Removes each tree that is merged, unused, and not refused by `permit`.
    pub fn clean(&self, permit: impl Fn(&Tree) -> Result<()>) -> String {
        // Newest first, since a tree may have come from an older one.
        let outcomes =
            self.trees().into_iter().rev().map(|tree| permit(&tree).and_then(|()| self.remove(&tree.slug, false)));
        let said: Vec<String> = outcomes.map(|outcome| outcome.unwrap_or_else(|error| format!("{error:#}"))).collect();
        if self.trees().is_empty() {
            self.drop_scratch_trees();
            ports::forget_stale().ok();
        }
        said.join("\n")
    }

    /// Runs the teardown in a tree that is about to go, and gives what there is to say of it.
    fn tear_down_if_removable(&self, tree: &Tree, force: bool) -> Result<&'static str> {
        let settings = self.settings()?;
        if settings.teardown.is_none() || tree.host.is_some() {
            return Ok("");
        }
        self.clear(tree, force)?;
        match self.tear_down(&settings, tree) {
            Ok(()) => Ok(""),
            Err(_) if force => Ok("; its teardown failed"),
            Err(error) => bail!("{error:#}; correct it, or run `orca-worktree remove {} --force`", tree.slug),
        }
    }

    fn ensure_not_held(&self, tree: &Tree) -> Result<()> {
        self.ensure_unused(&tree.slug)?;
        ensure!(!tree.admin.join("locked").exists(), "it is locked; run `git worktree unlock {}`", tree.path.display());
        ensure!(
            tree.is_present() || !folders::exists(&tree.path),
            "its folder is a link to somewhere else; remove the link"
        );
        Ok(())
    }

    fn remove_tree(&self, tree: &Tree, force: bool) -> Result<String> {
        self.ensure_not_held(tree)?;
        let reached = if tree.is_present() { self.bring_home(tree) } else { Ok(()) };
        let reached = if force { reached.is_ok() } else { reached.map(|()| true)? };
        let remark = self.tear_down_if_removable(tree, force)?;
        self.use_reserve_if_full();
        let lock = self.lock()?;
        // Another command may have changed it while this one waited.
        let tree = self.recorded(&tree.slug)?;
        let said = self.clear(&tree, force).and_then(|cleared| self.save_and_delete(&lock, &tree, &cleared, force));
        self.clear_abandoned_drafts()?;
        Ok(said? + remark + &self.release(&tree, reached))
    }

    /// The gate.
    fn clear(&self, tree: &Tree, force: bool) -> Result<Cleared> {
        let slug = &tree.slug;
        let belongings = || if tree.is_present() { tree.belongings() } else { Ok(Belongings::default()) };
        let (belongings, commits) = rayon::join(belongings, || self.weigh_commits(tree));
        let cleared = Cleared { belongings: belongings?, ..commits? };
        let Belongings { work, inner, .. } = &cleared.belongings;
        if let Some(path) = submodules::unpublished(&tree.admin, &self.common)?.as_ref().or(inner.as_ref()) {
            bail!("the repository in {} has work that exists only there; push it or move it away", path.display());
        }
        if !force {
            // What a task left lands only if the task was done, which its team knows.
            let keep = match tree.has_had_tasks() {
                true => "run `orca report` to see what can land".into(),
                false => format!("run `orca-worktree merge {slug}`"),
            };
            let next = format!("{keep}, or `orca-worktree remove {slug} --force` to save it and remove it");
            let base = Some(short(&cleared.base.branch)).filter(|name| !name.is_empty()).unwrap_or("any branch");
            ensure!(work.is_empty(), "it has uncommitted work in {}; {next}", names(work));
            ensure!(!cleared.proofs.contains(&None), "it has commits that are not in {base}; {next}");
        }
        Ok(cleared)
    }

    fn weigh_commits(&self, tree: &Tree) -> Result<Cleared> {
        let own = self.git_without_files(tree);
        let head = own.run(&["rev-parse", "HEAD"])?;
        let branch =
            self.git.run(&["for-each-ref", "--format=%(objectname) %(worktreepath)", &own_branch(&tree.slug)])?;
        let (tip, holder) = branch.split_once(' ').map_or((None, ""), |(tip, holder)| (Some(tip.to_owned()), holder));
        ensure!(
            holder.is_empty() || own.branch()? == Some(own_branch(&tree.slug)),
            "its branch is checked out in {holder}; switch away from it there"
        );
        // With its base gone, its commits may be all that holds what it started from.
        let base = match self.base_of(tree)? {
            Some(base) => base,
            None => Base { branch: tree.base.clone(), tip: self.git.run(&["rev-parse", "HEAD"])? },
        };
        let prove = |commit: &str| match tree.is_settled(&self.git, commit)? {
            true => Ok(Some(Proof::Settled)),
            false => proof(&self.git, commit, &base.tip),
        };
        let of_head = prove(&head)?;
        let of_tip = tip.iter().find(|tip| **tip != head).map_or(Ok(of_head), |tip| prove(tip))?;
        Ok(Cleared { belongings: Belongings::default(), head, tip, base, proofs: [of_head, of_tip] })
    }

    fn save_and_delete(&self, lock: &Lock, tree: &Tree, cleared: &Cleared, force: bool) -> Result<String> {
        let (slug, Cleared { belongings, head, tip, base, proofs }) = (&tree.slug, cleared);
        let Belongings { work, unwatched, keep, kept_bytes, .. } = belongings;
        let (mut removal, mut said) = (self.plan_removal(tree, tip.clone())?, format!("removed {slug}"));
        // Twin patches may differ in white space, so anything short of certainty is saved too.
        let is_certain = proofs.iter().all(|proof| matches!(proof, Some(Proof::Ancestor | Proof::Settled)));
        if force || !is_certain || !keep.is_empty() || !unwatched.is_empty() {
            let contents = Contents {
                head,
                tip: tip.as_ref().unwrap_or(head),
                work,
                unwatched,
                kept: keep,
                has_unmerged_work: proofs.contains(&None) || !work.is_empty(),
            };
            let commit = self.commit_save(tree, &contents)?;
            self.keep_lfs(&commit, &base.tip, &removal.bundle)?;
            removal.keep(keep)?;
            files::private_dir(&self.storage.kept().join(slug))?;
            removal.save = Some((self.next_save_number(slug)?, commit));
            said += &format!("; saved for `orca-worktree restore {slug}`");
        }
        if !keep.is_empty() {
            said += &format!(", with {} of ignored files: {}", text::bytes(*kept_bytes), names(keep));
        }
        if self.keep_autostashes(lock, tree)? {
            said += "; its autostash is in `git stash list`";
        }
        if !proofs.contains(&None) {
            self.pass_on_base(lock, tree, base)?;
        }
        self.carry_out(lock, Plan::Remove(removal)).map(|()| said)
    }

    /// Edits that a rebase or merge has put by are known only to the tree's git folder. True if there were any.
    pub(super) fn keep_autostashes(&self, lock: &Lock, tree: &Tree) -> Result<bool> {
        let stashes: Vec<String> =
            AUTOSTASHES.iter().filter_map(|name| files::read_small(&tree.admin.join(name))).collect();
        for stash in &stashes {
            lock.held(&self.git).run(&[
                "stash",
                "store",
                "--message",
                &format!("autostash of {}", tree.slug),
                stash.trim_end(),
            ])?;
        }
        Ok(!stashes.is_empty())
    }

    fn plan_removal(&self, tree: &Tree, tip: Option<String>) -> Result<Removal> {
        let name = Self::new_draft_name();
        let bundle = self.storage.drafts().join(&name);
        files::private_dir(&bundle)?;
        let aside = match folders::share_a_device(&tree.path, &bundle) {
            true => bundle.join(kept::FILES),
            false => tree.path.with_file_name(format!(".{name}")),
        };
        let Tree { slug, path: folder, admin, port, .. } = tree.clone();
        Ok(Removal { slug, folder, admin, bundle, aside, keep: vec![], tip, port, save: None })
    }

    /// Deletes, unsaved, a tree that nobody has been given.
    pub(super) fn discard(&self, lock: &Lock, tree: &Tree) -> Result<()> {
        ensure!(tree.stage == Stage::AwaitsSetup, "{} may hold work; run `orca-worktree remove {0}`", tree.slug);
        ensure!(!scripts::is_being_set_up(&tree.admin), "another command is setting {} up; wait for it", tree.slug);
        self.use_reserve_if_full();
        let removal = self.plan_removal(tree, self.git.commit_id(&own_branch(&tree.slug))?)?;
        self.carry_out(lock, Plan::Remove(removal))?;
        self.clear_abandoned_drafts()
    }
}

impl Removal {
    pub(super) fn paths(&mut self) -> Vec<&mut PathBuf> {
        vec![&mut self.folder, &mut self.admin, &mut self.aside]
    }

    /// Where the rename cannot take them along, they are copied first.
    fn keep(&mut self, paths: &[PathBuf]) -> Result<()> {
        if self.aside.starts_with(&self.bundle) {
            self.keep = paths.iter().map(|path| path.components().as_path().into()).collect();
            return Ok(());
        }
        let copy = |path: &PathBuf| {
            folders::copy(&self.folder, &folders::list(&self.folder, path, &|_| false)?, &self.bundle.join(kept::FILES))
        };
        paths.iter().try_for_each(copy)
    }

    pub(super) fn begin(&self, repo: &Repo, lock: &Lock) -> Result<()> {
        if let Some((number, commit)) = &self.save {
            lock.update_ref(&repo.git, &[&saved::reference(&self.slug, *number), commit, ""])?;
        }
        if folders::exists(&self.folder) {
            folders::rename(&self.folder, &self.aside)?;
        }
        Ok(())
    }

    pub(super) fn finish(&self, repo: &Repo, lock: &Lock) -> Result<()> {
        // A program that still runs there may have made the folder again, so that alone says nothing.
        let is_aside = folders::exists(&self.aside) || !folders::exists(&self.folder) || !self.admin.exists();
        if let Some(save) = self.save.as_ref().map(|(number, _)| saved::reference(&self.slug, *number)) {
            if repo.git.commit_id(&save)?.is_none() {
                return Ok(());
            } else if !is_aside {
                return lock.update_ref(&repo.git, &["-d", &save]);
            }
        }
        if is_aside { self.clear_away(repo, lock) } else { Ok(()) }
    }

    fn clear_away(&self, repo: &Repo, lock: &Lock) -> Result<()> {
        let doomed_admin = repo.private(self.bundle.file_name().unwrap_or_default());
        if self.admin.exists() {
            folders::rename(&self.admin, &doomed_admin)?;
        }
        folders::delete(&doomed_admin)?;
        std::fs::remove_dir(repo.common.join("worktrees")).ok();
        if self.keep.is_empty() {
            // What belongs to another user cannot be deleted, and must not hold up every later command.
            repo.throw_away(&self.aside).ok();
        } else {
            repo.keep_only(&self.aside, &self.keep.iter().map(Path::new).collect::<Vec<_>>());
        }
        std::fs::remove_dir(&self.bundle).ok();
        if let Some((number, _)) = self.save.as_ref().filter(|_| self.bundle.exists()) {
            folders::rename(&self.bundle, &repo.kept_folder(&self.slug, *number))?;
        }
        repo.remove_link(&self.slug)?;
        let branch = own_branch(&self.slug);
        if let Some(tip) = &self.tip
            && let Err(error) = lock.update_ref(&repo.git, &["-d", &branch, tip])
        {
            // Otherwise it is gone already, or somebody has moved it since.
            ensure!(repo.git.commit_id(&branch)?.as_ref() != Some(tip), error);
        }
        self.port.iter().try_for_each(|port| ports::release(*port, &self.folder))?;
        repo.empty_trash_later();
        Ok(())
    }
}
