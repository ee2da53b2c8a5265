//! Which worktrees would conflict with their base, and with each other.

use super::Repo;
use super::hunks::{self, Edit};
use super::survey::Survey;
use crate::git::{Git, fields};
use crate::sys::files::path_from;
use anyhow::Result;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// How many merges one git tries.
const MERGES_PER_BATCH: usize = 200;

/// What a tree is tried against.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rival {
    Base,
    /// By its place among the surveys.
    Tree(usize),
}

/// A survey, by its place, and what it is tried against.
type Trial = (usize, Rival);

/// For each survey, the files in which it conflicts with each rival.
pub(super) type Conflicts = Vec<BTreeMap<Rival, Vec<PathBuf>>>;

/// A place for the objects that a trial merge makes, so that the repository gets none of them.
pub(super) struct ScratchObjects(tempfile::TempDir);

impl ScratchObjects {
    pub(super) fn new(common: &Path) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        crate::sys::files::write(
            &dir.path().join("info/alternates"),
            format!("{}\n", common.join("objects").display()),
        )?;
        Ok(Self(dir))
    }

    pub(super) fn git(&self, git: Git) -> Git {
        git.with("GIT_OBJECT_DIRECTORY", self.0.path()).anonymous()
    }
}

/// For each pair of trees, later one first, the paths that both change, or that one changes and hold what the other does.
fn contested(surveys: &[Survey]) -> BTreeMap<(usize, usize), BTreeSet<&Path>> {
    let mut changers: HashMap<&Path, Vec<usize>> = HashMap::new();
    for (at, survey) in surveys.iter().enumerate() {
        survey.changed.iter().for_each(|path| changers.entry(path).or_default().push(at));
    }
    let mut pairs: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (at, survey) in surveys.iter().enumerate() {
        for path in survey.changed.iter().flat_map(|path| path.ancestors()) {
            for &other in changers.get(path).into_iter().flatten().filter(|&&other| other != at) {
                pairs.entry((at.max(other), at.min(other))).or_default().insert(path);
            }
        }
    }
    pairs
}

impl Repo {
    /// With `only`, for that survey and no other.
    pub(super) fn conflicts(&self, surveys: &[Survey], only: Option<usize>) -> Result<Conflicts> {
        let is_wanted = |at: usize| only.is_none_or(|only| only == at);
        let mut pairs = contested(surveys);
        pairs.retain(|&(a, b), _| is_wanted(a) || is_wanted(b));
        let edits = self.text_edits(surveys, &pairs)?;

        let (mut found, mut to_merge) = (Vec::new(), Vec::new());
        for (&(a, b), paths) in &pairs {
            let verdict =
                |path: &&Path| Some((path.to_path_buf(), edits[a].get(*path)?.conflicts_with(edits[b].get(*path)?)?));
            // Commits that they share are no one's edit.
            let verdicts: Option<Vec<_>> = surveys[a]
                .commits
                .is_disjoint(&surveys[b].commits)
                .then(|| paths.iter().map(verdict).collect())
                .flatten();
            match verdicts {
                Some(verdicts) => found.push((
                    (a, Rival::Tree(b)),
                    verdicts.into_iter().filter(|(_, clash)| *clash).map(|(path, _)| path).collect(),
                )),
                None => to_merge.push((a, Rival::Tree(b))),
            }
        }
        let behind = surveys
            .iter()
            .enumerate()
            .filter(|(at, survey)| is_wanted(*at) && survey.is_behind && !survey.changed.is_empty());
        to_merge.extend(behind.map(|(at, _)| (at, Rival::Base)));
        found.extend(self.try_merges(surveys, &to_merge)?);

        let mut conflicts: Conflicts = vec![BTreeMap::new(); surveys.len()];
        for ((at, rival), files) in found.into_iter().filter(|(_, files)| !files.is_empty()) {
            if let Rival::Tree(other) = rival {
                conflicts[other].insert(Rival::Tree(at), files.clone());
            }
            conflicts[at].insert(rival, files);
        }
        Ok(conflicts)
    }

    /// For each survey, its edits of the contested files that git merges line by line.
    fn text_edits(
        &self,
        surveys: &[Survey],
        pairs: &BTreeMap<(usize, usize), BTreeSet<&Path>>,
    ) -> Result<Vec<HashMap<PathBuf, Edit>>> {
        let involved: HashSet<usize> = pairs.keys().flat_map(|&(a, b)| [a, b]).collect();
        let paths: HashSet<&Path> = pairs.values().flatten().copied().collect();
        let paths: Vec<PathBuf> = paths.into_iter().map(PathBuf::from).collect();
        let attributes = self.git.feed_paths(&["check-attr", "merge"], &paths)?;
        // PATH, ATTRIBUTE and VALUE for each.
        let attributes: Vec<&[u8]> = fields(&attributes).collect();
        let by_lines: HashSet<PathBuf> = attributes
            .chunks(3)
            .filter(|found| found.get(2).is_some_and(|value| *value == b"unspecified"))
            .map(|found| path_from(found[0]))
            .collect();
        let edits = |(at, survey): (usize, &Survey)| {
            let fork = survey.fork.as_ref().filter(|_| involved.contains(&at) && survey.tree.is_present())?;
            let diff = survey.tree.git().bytes(
                &[&["diff-index", "--ignore-submodules"], &hunks::DIFF_OPTIONS[..], &[fork, "--"]].concat(),
                b"",
            );
            Some(hunks::parse(&diff.ok()?).into_iter().filter(|(path, _)| by_lines.contains(path)).collect())
        };
        Ok(surveys.par_iter().enumerate().map(|survey| edits(survey).unwrap_or_default()).collect())
    }

    /// A merge that cannot be tried, as of a tree that is being removed, is left out.
    fn try_merges(&self, surveys: &[Survey], trials: &[Trial]) -> Result<Vec<(Trial, Vec<PathBuf>)>> {
        if trials.is_empty() {
            return Ok(vec![]);
        }
        let scratch = ScratchObjects::new(&self.common)?;
        let of_rival = |rival| if let Rival::Tree(other) = rival { Some(other) } else { None };
        let involved: HashSet<usize> =
            trials.iter().flat_map(|&(at, rival)| [Some(at), of_rival(rival)]).flatten().collect();
        let work: HashMap<usize, String> =
            involved.into_par_iter().filter_map(|at| Some((at, surveys[at].work(&scratch).ok()?))).collect();
        let commits = |&(at, rival): &Trial| {
            let theirs = of_rival(rival).map_or(Some(&surveys[at].base.tip), |other| work.get(&other))?;
            Some(((at, rival), [theirs.as_str(), work.get(&at)?.as_str()]))
        };
        let (trials, commits): (Vec<_>, Vec<_>) = trials.iter().filter_map(commits).unzip();
        let git = scratch.git(self.git.clone());
        let batch = |pairs: &[[&str; 2]]| git.conflicts_of(pairs).unwrap_or_else(|_| vec![vec![]; pairs.len()]);
        let files: Vec<Vec<PathBuf>> = commits.par_chunks(MERGES_PER_BATCH).flat_map(batch).collect();
        Ok(trials.into_iter().zip(files).collect())
    }
}
