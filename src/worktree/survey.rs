//! What each worktree holds, and what it would conflict with. Nothing here takes a lock or moves a ref.

use super::base::Base;
use super::changes::Changes;
use super::conflicts::{Rival, ScratchObjects};
use super::{Repo, Tree, names, short};
use crate::git::Git;
use crate::sys::clock::{self, Ms};
use crate::sys::text;
use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub slug: String,
    /// `.orca/worktree/SLUG`.
    pub path: PathBuf,
    /// Where that leads.
    pub folder: PathBuf,
    /// `HEAD` if it is on none.
    pub branch: String,
    pub head: String,
    pub base: String,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub dirty: bool,
    pub ahead: usize,
    pub agents: Vec<String>,
    /// Its base's name, or the slugs of other worktrees.
    pub conflicts: Vec<String>,
}

pub(super) struct Survey {
    pub tree: Tree,
    pub base: Base,
    head: String,
    branch: String,
    /// Those that its base lacks.
    pub commits: HashSet<String>,
    pub is_behind: bool,
    /// The last commit that it shares with its base.
    pub fork: Option<String>,
    dirty: Changes,
    /// Committed or not.
    pub changed: BTreeSet<PathBuf>,
}

impl Survey {
    /// A commit that stands for all the work in the tree.
    pub(super) fn work(&self, scratch: &ScratchObjects) -> Result<String> {
        if self.dirty.all.is_empty() {
            return Ok(self.head.clone());
        }
        let git = scratch.git(self.tree.git());
        git.commit_tree(&self.tree.snapshot(&git, &self.dirty.unstaged)?, &[&self.head], "survey")
    }

    fn name_of(&self, rival: Rival, all: &[Survey]) -> String {
        match rival {
            Rival::Base => short(&self.base.branch).into(),
            Rival::Tree(other) => all[other].tree.slug.clone(),
        }
    }
}

impl Repo {
    /// A tree's HEAD, its branch and its base. Unless the base has been renamed or deleted, one call gives all three.
    fn ends_of(&self, tree: &Tree) -> Result<(String, String, Base)> {
        let ask = |base: &Base| {
            let lines = self.git_without_files(tree).run(&[
                "rev-parse",
                "HEAD",
                &base.tip,
                "--symbolic-full-name",
                "HEAD",
                "--",
            ])?;
            let [head, tip, branch, ..] = lines.lines().collect::<Vec<_>>()[..] else {
                anyhow::bail!("git named no commits")
            };
            Ok((head.into(), branch.into(), Base { branch: base.branch.clone(), tip: tip.into() }))
        };
        ask(&Base { branch: tree.base.clone(), tip: tree.base.clone() }).or_else(|_| ask(&self.base_or_start(tree)?))
    }

    fn survey_tree(&self, tree: Tree) -> Result<Survey> {
        let (head, branch, base) = self.ends_of(&tree)?;
        let dirty = if tree.is_present() { tree.changes()? } else { Changes::default() };
        let (mut commits, mut fork) = (HashSet::new(), Some(head.clone()));
        if head != base.tip {
            commits.extend(self.git.run(&["rev-list", &head, "--not", &base.tip, "--"])?.lines().map(String::from));
        }
        let mut changed = BTreeSet::from_iter(dirty.all.clone());
        if !commits.is_empty() {
            fork = self.git.ask(&["merge-base", &base.tip, &head])?;
            let committed = fork.iter().map(|fork| self.git.differences(fork, &head)).next().transpose()?;
            changed.extend(committed.into_iter().flatten().map(|difference| difference.path));
        }
        let is_behind = fork.as_ref() != Some(&base.tip);
        Ok(Survey { tree, base, head, branch, commits, is_behind, fork, dirty, changed })
    }

    fn survey_all(&self) -> Result<Vec<Survey>> {
        // One that is being removed at this moment is left out.
        let survey = |tree: Tree| {
            let (was_present, survey) = (tree.is_present(), self.survey_tree(tree.clone()));
            Some(survey).filter(|_| tree.admin.exists() && was_present == tree.is_present())
        };
        self.trees().into_par_iter().filter_map(survey).collect()
    }

    pub fn survey(&self) -> Result<Vec<Row>> {
        let all = self.survey_all()?;
        let conflicts = self.conflicts(&all, None)?;
        let row = |(at, own): (usize, &Survey)| {
            let Tree { slug, path: folder, host, port, .. } = own.tree.clone();
            Row {
                path: self.link(&slug),
                folder,
                branch: short(&own.branch).into(),
                head: own.head.clone(),
                base: short(&own.base.branch).into(),
                host,
                port,
                dirty: !own.dirty.all.is_empty(),
                ahead: own.commits.len(),
                agents: self.users.get(&slug).cloned().unwrap_or_default(),
                conflicts: conflicts[at].keys().map(|&rival| own.name_of(rival, &all)).collect(),
                slug,
            }
        };
        Ok(all.iter().enumerate().map(row).collect())
    }

    /// One line on a worktree, for its worker's report.
    pub fn evidence(&self, slug: &str) -> Result<String> {
        let all = self.survey_all()?;
        let Some(at) = all.iter().position(|survey| survey.tree.slug == slug) else {
            return Ok(format!("worktree {slug} is gone"));
        };
        let own = &all[at];
        let clash = |(&rival, files): (&Rival, &Vec<PathBuf>)| {
            let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
            format!("{} ({})", own.name_of(rival, &all), text::some(&files, 5))
        };
        let conflicts: Vec<String> = self.conflicts(&all, Some(at))?[at].iter().map(clash).collect();
        let conflicts = if conflicts.is_empty() {
            "no conflicts".into()
        } else {
            format!("conflicts with {}", conflicts.join(", "))
        };
        let (changed, commits) = match &own.tree.task {
            Some(mark) => self.changes_since(own, &mark.start)?,
            None => (own.changed.clone(), own.commits.len()),
        };
        Ok(format!("worktree {slug}: {}; {conflicts}", describe(&changed, commits, &own.dirty.all)))
    }

    /// The files that a task has changed, and how many commits its worker has made. What it started with is left out.
    fn changes_since(&self, own: &Survey, start: &str) -> Result<(BTreeSet<PathBuf>, usize)> {
        let mut changed = BTreeSet::from_iter(own.dirty.all.clone());
        if own.head == start {
            return Ok((changed, 0));
        }
        changed.extend(self.git.differences(start, &own.head)?.into_iter().map(|difference| difference.path));
        let commits = self.git.commits(&[&own.head, "--not", start, &own.base.tip])?;
        Ok((changed, commits.iter().filter(|commit| !commit.is_anonymous).count()))
    }

    /// The work in a worktree as it is now: its task's, or else all that its base lacks.
    pub fn diff(&self, slug: &str) -> Result<String> {
        let (survey, scratch) = (self.survey_tree(self.tree(slug)?)?, ScratchObjects::new(&self.common)?);
        let start = survey.tree.task.as_ref().map(|mark| &mark.start);
        let fork = start.or(survey.fork.as_ref()).with_context(|| format!("{slug} shares no history with its base"))?;
        let work = survey.work(&scratch).unwrap_or_else(|_| survey.head.clone());
        scratch.git(self.git.clone()).diff(fork, &work)
    }
}

/// One line on what has changed in a shared checkout since a task began, by whoever's hand.
pub fn shared_evidence(checkout: &Path, since: Ms) -> Result<String> {
    let git = Git::at(checkout);
    // File times lag the clock by a tick. A deleted file has none, and is counted.
    let is_new = |path: &PathBuf| {
        checkout
            .join(path)
            .symlink_metadata()
            .and_then(|meta| meta.modified())
            .map_or(true, |at| clock::at(at) >= since - 20)
    };
    let since = format!("--since=@{}", since / 1000);
    let log = || git.paths(&["log", "--no-show-signature", &since, "--format=tformat:/", "--name-only", "-z"]);
    let (changes, log) = rayon::join(|| Changes::of(&git), log);
    let (dirty, log): (Vec<PathBuf>, _) = (changes?.all.into_iter().filter(is_new).collect(), log.unwrap_or_default());
    let (commits, files): (Vec<PathBuf>, Vec<PathBuf>) = log.into_iter().partition(|entry| entry == Path::new("/"));
    let files = files.iter().map(|path| PathBuf::from(path.to_string_lossy().trim_start_matches('\n')));
    Ok(format!(
        "shared checkout, since the task began: {}",
        describe(&files.chain(dirty.clone()).collect(), commits.len(), &dirty)
    ))
}

fn describe(changed: &BTreeSet<PathBuf>, commits: usize, dirty: &[PathBuf]) -> String {
    let list = |paths: &[PathBuf]| if paths.is_empty() { "none".into() } else { names(paths) };
    format!(
        "files changed: {}; commits: {commits}; uncommitted: {}",
        list(&Vec::from_iter(changed.iter().cloned())),
        list(dirty)
    )
}
