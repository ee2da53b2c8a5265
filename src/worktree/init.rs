//! `orca init`: a project's settings as they would be, tried before any is saved.

use super::Repo;
use super::checks::Verdict;
use super::includes::PATTERNS;
use crate::core::project::{self, Files, Proposal};
use crate::git::Git;
use crate::sys::files;
use anyhow::{Context, Result};
use std::io::Write;

struct Checkout {
    git: Git,
    tracked: Vec<std::path::PathBuf>,
    ignored: Vec<String>,
}

impl Files for Checkout {
    fn read(&self, name: &str) -> Option<String> {
        files::read_small(&self.git.dir.join(name)).filter(|_| self.has(name))
    }

    fn ignored(&self) -> &[String] {
        &self.ignored
    }

    fn has(&self, pattern: &str) -> bool {
        let pattern = glob::Pattern::new(pattern).unwrap_or_default();
        self.tracked.iter().any(|path| pattern.matches_path(path))
    }
}

impl Repo {
    fn listed_includes(&self) -> String {
        std::fs::read_to_string(self.root.join(PATTERNS)).unwrap_or_default()
    }

    /// What the person has set stays, and only includes that they do not have are named.
    pub fn propose(&self) -> Result<Proposal> {
        let ignored =
            self.git.ignored()?.iter().map(|path| path.components().as_path().display().to_string()).collect();
        let tracked = self.git.paths(&["ls-files", "-z"])?;
        let (mut found, own) =
            (project::propose(&Checkout { git: Git::at(&self.git.dir), tracked, ignored }), self.settings()?);
        let included = self.includes()?;
        found
            .includes
            .retain(|pattern| !included.iter().any(|include| include.path() == std::path::Path::new(pattern)));
        Ok(Proposal { check: own.check.or(found.check), setup: own.setup.or(found.setup), ..found })
    }

    /// Checks the last commit as a result would be.
    pub fn try_out(&mut self, proposal: &Proposal) -> Result<Verdict> {
        let head = self.git.commit_id("HEAD")?.context("this repository has no commit; commit the project first")?;
        let mut settings = self.settings()?;
        (settings.check, settings.setup) = (proposal.check.clone(), proposal.setup.clone());
        self.includes_on_trial.clone_from(&proposal.includes);
        self.check(&settings, &head, &|| true)?.context("there is no check to try")
    }

    pub fn save_proposal(&self, Proposal { check, setup, includes }: &Proposal) -> Result<()> {
        if !includes.is_empty() {
            let listed = self.listed_includes();
            let (gap, end) =
                (!listed.is_empty() && !listed.ends_with('\n'), if listed.contains("\r\n") { "\r\n" } else { "\n" });
            let lines = if gap { end } else { "" }.to_owned() + &includes.join(end) + end;
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(self.root.join(PATTERNS))?
                .write_all(lines.as_bytes())?;
        }
        for (key, line) in [("orca.setup", setup), ("orca.check", check)] {
            line.iter()
                .try_for_each(|line| self.git.run(&["config", "--local", "--replace-all", key, line]).map(drop))?;
        }
        Ok(())
    }
}
