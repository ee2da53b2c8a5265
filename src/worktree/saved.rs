//! Saves: what is left of a removed worktree, and bringing it back.
//!
//! A save is a commit under `refs/orca/saved/SLUG/`, which `git gc` keeps and an ordinary push leaves
//! alone, and a folder of [kept](super::kept) files. They are numbered in order, with no help from the clock.

use super::{Repo, Tree, Wanted, check_slug, names, own_branch};
use crate::git::listing::IndexEntry;
use crate::sys::files::path_from;
use crate::sys::{files, folders, text};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

const REFS: &str = "refs/orca/saved/";

/// The saved commit's message. Its tree is the files as they were. Release 0.1 wrote the fields up to `modes`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Manifest {
    base: String,
    head: String,
    tip: String,
    /// What was checked out, unless HEAD was detached.
    branch: Option<String>,
    index: String,
    /// What a merge in progress was bringing in.
    merging: Option<String>,
    /// The files that were saved byte for byte. Of a mode, git keeps only the executable bit.
    modes: Vec<(String, u32)>,

    /// Of those files together.
    bytes: u64,
    links: Vec<PathBuf>,
    /// The files that git was told not to watch, in either way.
    skipped: Vec<PathBuf>,
    assumed_unchanged: Vec<PathBuf>,
    has_unmerged_work: Option<bool>,
    /// From the tree's record.
    id: Option<String>,
    port: Option<u16>,
    synced_to: Option<String>,
    copied: BTreeSet<PathBuf>,
}

pub(super) struct Save {
    slug: String,
    pub number: u64,
    /// Missing if the person has deleted the ref and left the kept files.
    commit: Option<(String, Manifest)>,
}

impl Save {
    pub(super) fn port(&self) -> Option<u16> {
        self.commit.as_ref()?.1.port
    }
}

#[derive(Serialize, Deserialize)]
pub struct SaveRow {
    pub slug: String,
    pub save: u64,
    /// Of its kept files, its uncommitted files and its LFS content.
    pub bytes: u64,
    /// Whether it holds commits or edits that its base did not have.
    pub work: bool,
    /// The top of each kept path.
    pub kept: Vec<String>,
}

/// What goes into a save's commit.
pub(super) struct Contents<'a> {
    pub head: &'a str,
    /// Of the tree's own branch.
    pub tip: &'a str,
    /// These two are saved byte for byte.
    pub work: &'a [PathBuf],
    pub unwatched: &'a [IndexEntry],
    pub kept: &'a [PathBuf],
    pub has_unmerged_work: bool,
}

pub(super) fn reference(slug: &str, number: u64) -> String {
    format!("{REFS}{slug}/{number}")
}

impl Repo {
    /// Of one slug or of all, each slug's oldest first.
    fn saves(&self, only: Option<&str>) -> Result<Vec<Save>> {
        let mut saves: BTreeMap<(String, u64), Option<(String, Manifest)>> = BTreeMap::new();
        let kept = self.kept_folders().into_iter().filter(|(slug, _)| only.is_none_or(|only| only == slug));
        saves.extend(kept.map(|key| (key, None)));
        let pattern = only.map_or(REFS.into(), |slug| format!("{REFS}{slug}/"));
        let listing = self.git.run(&["for-each-ref", "--format=%(refname) %(objectname) %(subject)", &pattern])?;
        let parse = |line: &str| {
            let (name, rest) = line.strip_prefix(REFS)?.split_once(' ')?;
            let ((slug, number), (commit, manifest)) = (name.split_once('/')?, rest.split_once(' ')?);
            Some(((slug.into(), number.parse().ok()?), Some((commit.into(), serde_json::from_str(manifest).ok()?))))
        };
        saves.extend(listing.lines().filter_map(parse));
        Ok(saves.into_iter().map(|((slug, number), commit)| Save { slug, number, commit }).collect())
    }

    pub(super) fn next_save_number(&self, slug: &str) -> Result<u64> {
        Ok(self.saves(Some(slug))?.last().map_or(0, |save| save.number) + 1)
    }

    /// The newest save of the tree that had this id.
    pub(super) fn last_save_of(&self, slug: &str, id: &str) -> Result<Option<Save>> {
        let is_of_it =
            |save: &Save| save.commit.as_ref().is_some_and(|(_, manifest)| manifest.id.as_deref() == Some(id));
        Ok(self.saves(Some(slug))?.into_iter().rfind(is_of_it))
    }

    pub fn list_saves(&self) -> Result<Vec<SaveRow>> {
        let row = |Save { slug, number, commit }: Save| {
            let manifest = commit.map(|(_, manifest)| manifest);
            SaveRow {
                bytes: self.kept_bytes(&slug, number) + manifest.as_ref().map_or(0, |manifest| manifest.bytes),
                work: manifest.is_some_and(|manifest| manifest.has_unmerged_work != Some(false)),
                kept: self.kept_paths(&slug, number).iter().map(|path| path.to_string_lossy().into()).collect(),
                slug,
                save: number,
            }
        };
        // One that only kept files, which have gone back, has nothing left to show.
        Ok(self
            .saves(None)?
            .into_iter()
            .map(row)
            .filter(|row| row.work || row.bytes > 0 || !row.kept.is_empty())
            .collect())
    }

    /// Makes a save's commit, on no ref yet.
    pub(super) fn commit_save(&self, tree: &Tree, contents: &Contents) -> Result<String> {
        let (git, &Contents { head, tip, .. }) = (self.git.anonymous(), contents);
        let flagged = |is: fn(&IndexEntry) -> bool| {
            contents.unwatched.iter().filter(move |entry| is(entry)).map(|entry| &entry.path)
        };
        let exact: Vec<PathBuf> = contents.work.iter().chain(flagged(|_| true)).cloned().collect();
        let committed = format!("{head}^{{tree}}");
        let (mut files, mut index, mut branch, mut merging) =
            (committed.clone(), committed, Some(own_branch(&tree.slug)), None);
        if tree.is_present() {
            files = tree.exact_snapshot(&exact)?;
            // An index with conflicts in it has no tree; the marked files are saved all the same.
            if tree.unmerged()?.is_empty() {
                index = tree.snapshot(&tree.git(), &[])?;
            }
            (branch, merging) = (tree.git().branch()?, tree.git().commit_id("MERGE_HEAD")?);
        }
        let utf8 = |path: &PathBuf| path.to_str().map(PathBuf::from);
        let size = |path: &PathBuf| tree.path.join(path).symlink_metadata().map_or(0, |meta| meta.len());
        let manifest = Manifest {
            base: tree.base.clone(),
            head: head.into(),
            tip: tip.into(),
            branch,
            index: git.commit_tree(&index, &[head], "index")?,
            merging,
            modes: exact.iter().filter_map(|path| Some((path.to_str()?.into(), tree.mode_of(path)?))).collect(),
            bytes: exact.iter().map(size).sum(),
            links: exact.iter().filter(|path| tree.path.join(path).is_symlink()).filter_map(utf8).collect(),
            skipped: flagged(|entry| entry.is_skipped).filter_map(utf8).collect(),
            assumed_unchanged: flagged(|entry| entry.is_assumed_unchanged).filter_map(utf8).collect(),
            has_unmerged_work: Some(contents.has_unmerged_work),
            id: Some(tree.id.clone()),
            port: tree.port,
            synced_to: Some(tree.synced_to.clone().unwrap_or_else(|| tree.start.clone())),
            copied: contents.kept.iter().filter(|path| tree.copied.contains(*path)).cloned().collect(),
        };
        let parents: Vec<&str> = [&manifest.index, tip].into_iter().chain(manifest.merging.as_deref()).collect();
        git.commit_tree(&files, &parents, &serde_json::to_string(&manifest)?)
    }

    /// The save with that number, or else all of the slug's.
    fn chosen_saves(&self, slug: &str, number: Option<u64>) -> Result<Vec<Save>> {
        check_slug(slug)?;
        let mut saves = self.saves(Some(slug))?;
        ensure!(!saves.is_empty(), "nothing is saved for {slug}; run `orca-worktree list`");
        saves.retain(|save| number.is_none_or(|number| number == save.number));
        ensure!(!saves.is_empty(), "{slug} has no save with that number; run `orca-worktree list`");
        Ok(saves)
    }

    /// Returns the tree, and what it would have had to overwrite and so stays kept.
    pub fn restore(&self, slug: &str, number: Option<u64>) -> Result<(Tree, Option<String>)> {
        let save = self.chosen_saves(slug, number)?.pop().context("no save is chosen")?;
        self.bring_back_lfs()?;
        let described = match &save.commit {
            Some((_, manifest)) => Tree {
                slug: slug.into(),
                base: manifest.base.clone(),
                start: manifest.tip.clone(),
                id: manifest.id.clone().unwrap_or_else(|| text::token(12)),
                port: manifest.port,
                synced_to: manifest.synced_to.clone(),
                copied: manifest.copied.clone(),
                ..Tree::default()
            },
            None => self.describe(&Wanted { slug, ..Wanted::default() })?,
        };
        let tree = self.build(Tree { inherits: Some(save.number), ..described }, |tree| match &save.commit {
            Some((commit, manifest)) => put_back(tree, commit, manifest),
            None => Ok(()),
        })?;
        let left = self.kept_paths(slug, save.number);
        let folder = self.kept_folder(slug, save.number);
        Ok((
            tree,
            (!left.is_empty())
                .then(|| format!("could not put back all of {}, which stays in {}", names(&left), folder.display())),
        ))
    }

    /// Deletes saves for good.
    pub fn purge(&self, slug: &str, number: Option<u64>) -> Result<String> {
        self.use_reserve_if_full();
        let (lock, mut bytes) = (self.lock()?, 0);
        let saves = self.chosen_saves(slug, number)?;
        for save in &saves {
            bytes += self.kept_bytes(slug, save.number);
            self.throw_away(&self.kept_folder(slug, save.number))?;
            lock.update_ref(&self.git, &["-d", &reference(slug, save.number)])?;
        }
        std::fs::remove_dir(self.storage.kept().join(slug)).ok();
        self.empty_trash_later();
        let count = if saves.len() == 1 { "1 save".into() } else { format!("{} saves", saves.len()) };
        Ok(format!("deleted {count} of {slug}, with {} of kept files", text::bytes(bytes)))
    }
}

/// Gives a draft the HEAD, the index and the files of a save.
fn put_back(tree: &Tree, saved: &str, manifest: &Manifest) -> Result<()> {
    let git = tree.git();
    if manifest.head != manifest.tip || manifest.branch != Some(own_branch(&tree.slug)) {
        // It goes back to another branch only if that has not moved, and is not checked out elsewhere.
        let state = |branch: &str| git.run(&["for-each-ref", "--format=%(objectname)%(worktreepath)", branch]);
        match manifest.branch.as_ref().filter(|branch| state(branch).is_ok_and(|state| state == manifest.head)) {
            Some(branch) => git.run(&["symbolic-ref", "HEAD", branch])?,
            None => git.run(&["update-ref", "--no-deref", "HEAD", &manifest.head])?,
        };
    }
    git.run(&["read-tree", "--reset", "-u", saved])?;
    tree.make_exact(saved, &manifest.modes.iter().map(|(name, _)| name.into()).collect::<Vec<_>>())?;
    for (name, mode) in &manifest.modes {
        std::fs::set_permissions(tree.path.join(name), PermissionsExt::from_mode(*mode))?;
    }
    // A sparse checkout leaves these out.
    for link in manifest
        .links
        .iter()
        .filter(|link| !folders::exists(&tree.path.join(link)) && !folders::is_behind_link(&tree.path, link))
    {
        tree.path.join(link).parent().map(std::fs::create_dir_all).transpose()?;
        std::os::unix::fs::symlink(path_from(&git.blob(saved, link)?), tree.path.join(link))?;
    }
    git.run(&["read-tree", "--reset", &manifest.index])?;
    git.feed_paths(&["update-index", "--skip-worktree"], &manifest.skipped)?;
    git.feed_paths(&["update-index", "--assume-unchanged"], &manifest.assumed_unchanged)?;
    manifest.merging.iter().try_for_each(|other| files::write(&tree.admin.join("MERGE_HEAD"), format!("{other}\n")))
}
