//! The landing queue on a real repository. Its rules are in [`crate::core::queue`].
//!
//! What waits is known to a [`Desk`]: a team's store, or one command. Each process lands its own, and they take turns.

mod branch;
mod trees;

pub use trees::{Merge, TreeWork};

use super::Repo;
use super::checks::Verdict;
use crate::core::queue::{self, Entry, Ground, Position, Refusal, Step};
use crate::git::Signing;
use crate::git::settings::Settings;
use crate::model::{Patch, Span, Timestamp};
use crate::sys::{clock, files, text};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// After this long, a failure that still holds something up is checked again. It may have been a flake.
const FAILURES_LAST: Span = Span::minutes(30);

/// A check that passes for the person and fails here is most often held back by the fence.
pub const ABOUT_RED_BASE: &str =
    "mend that, or if only the fence is the cause, set `orca.writable` or `orca.network` in git config";

#[derive(Clone)]
pub enum Change {
    /// A task's.
    Result { patch: Patch, squash: bool },
    /// All that is in a worktree that has had no task.
    Tree(Box<TreeWork>),
}

pub enum Outcome {
    /// The patch is empty if the branch had it all. There is no verdict if nothing was checked.
    Landed(Patch, Option<Verdict>),
    /// With the verdict on the position that it names.
    Refused(Refusal, Option<Verdict>),
}

pub trait Desk {
    /// Oldest first, without those that have been settled.
    fn waiting(&mut self) -> Result<Vec<(Entry, Change)>>;
    /// Called just before the branch moves. False if one has been withdrawn; otherwise none can be any longer.
    fn commit_to(&mut self, entries: &[&Entry]) -> Result<bool>;
    fn settle(&mut self, outcomes: Vec<(&Entry, Outcome)>) -> Result<()>;
}

struct Queue<'a> {
    repo: &'a Repo,
    desk: &'a mut dyn Desk,
    branch: &'a str,
    settings: Settings,
    began: Timestamp,
    /// Held from reading the base until it moves, so that no two processes check against the same one.
    turn: Option<File>,
    base: String,
    waiting: HashMap<String, (Entry, Change)>,
    /// What an entry, as asked for at some time, made of a commit.
    applied: HashMap<(String, Timestamp, String), Result<Position, Refusal>>,
    /// Where the base is checked out, as of this round.
    checkout: Option<branch::Checkout>,
}

impl Repo {
    /// Lands on `branch`, a full ref, until nothing waits.
    pub fn land(&self, branch: &str, desk: &mut dyn Desk) -> Result<()> {
        let (settings, began, (turn, base, waiting, applied, checkout)) =
            (self.settings()?, Timestamp::now(), Default::default());
        queue::run(&mut Queue { repo: self, desk, branch, settings, began, turn, base, waiting, applied, checkout })
    }

    /// Written before the branch moves. It tells whoever finds the result still waiting, after a crash, that it has landed.
    fn record_of_landing(&self, result: &Patch) -> PathBuf {
        self.storage.landings().join(&*result.end)
    }

    fn landed_as(&self, result: &Patch, on: &str) -> Option<Patch> {
        let landed: Patch = files::load(&self.record_of_landing(result)).ok()?;
        self.git.is_ancestor(&landed.end, on).ok()?.then_some(landed)
    }
}

impl Queue<'_> {
    /// Whoever has just had its turn finds the gate held by the next in line.
    fn take_turn(&self) -> Result<File> {
        let name = self.repo.storage.landings().join(text::sha256(self.branch));
        files::private_dir(&self.repo.storage.landings())?;
        let _gate = files::lock(&name.with_extension("gate"))?;
        files::lock(&name.with_extension("turn"))
    }

    fn change(&self, entry: &Entry) -> &Change {
        &self.waiting[&entry.name].1
    }

    /// Also gives the commit that a worktree's own branch is to have.
    fn put_on(
        &self,
        onto: &Position,
        entry: &Entry,
        signing: Signing,
    ) -> Result<Result<(Position, Option<String>), Refusal>> {
        let applied = match self.change(entry) {
            Change::Result { patch, .. } if self.repo.landed_as(patch, &self.base).is_some() => {
                Ok((onto.clone(), None))
            }
            Change::Result { patch, squash } => {
                self.repo.put_on(onto, patch, *squash, signing)?.map(|after| (after, None))
            }
            Change::Tree(work) => self.repo.merge_onto(onto, work, signing)?.map(|(after, own)| (after, Some(own))),
        };
        Ok(applied.map_err(|conflict| Refusal::Conflict(conflict.files())))
    }

    fn known(&self, position: &Position, since: Timestamp) -> Option<Verdict> {
        self.settings.check.as_ref()?;
        self.repo.verdict(&self.settings, &position.tree, since.max(self.began - FAILURES_LAST))
    }

    /// The steps with the commits that really land. Those that were checked are not signed, since a signature may
    /// cost the person a touch of their key.
    fn finalise(&self, steps: &[Step]) -> Result<Vec<(Step, Option<String>)>> {
        let (signing, mut done) = (self.repo.git.signing()?, Vec::<(Step, Option<String>)>::new());
        for step in steps {
            let before = done.last().map_or(&step.before, |(last, _)| &last.after).clone();
            let (after, own) = match self.change(&step.entry) {
                _ if signing == Signing::On => {
                    self.put_on(&before, &step.entry, signing)?.ok().context("it no longer applies")?
                }
                Change::Tree(work) => (step.after.clone(), Some(work.commit.id.clone())),
                Change::Result { .. } => (step.after.clone(), None),
            };
            anyhow::ensure!(after.tree == step.after.tree, "the merge came out differently the second time");
            done.push((Step { entry: step.entry.clone(), before, after }, own));
        }
        Ok(done)
    }
}

fn patch_of(step: &Step) -> Result<Patch> {
    Ok(Patch { start: step.before.commit.clone().try_into()?, end: step.after.commit.clone().try_into()? })
}

impl Ground for Queue<'_> {
    fn base(&mut self) -> Result<Position> {
        if self.turn.is_none() {
            self.turn = Some(self.take_turn()?);
        }
        (self.settings, self.checkout) = (self.repo.settings()?, None);
        let base = self.repo.open_base(self.branch)?;
        if self.base != base.tip {
            self.applied.retain(|(.., onto), _| *onto != self.base);
            self.base = base.tip;
        }
        self.repo.position(&self.base)
    }

    fn waiting(&mut self) -> Result<Vec<Entry>> {
        let waiting = self.desk.waiting()?;
        let entries: Vec<Entry> = waiting.iter().map(|(entry, _)| entry.clone()).collect();
        self.waiting = waiting.into_iter().map(|(entry, change)| (entry.name.clone(), (entry, change))).collect();
        self.applied.retain(|(name, ..), _| self.waiting.contains_key(name));
        if !entries.is_empty() {
            self.checkout = self.repo.survey_checkout(self.branch, &self.base)?;
        }
        Ok(entries)
    }

    fn apply(&mut self, onto: &Position, entry: &Entry) -> Result<Result<Position, Refusal>> {
        let key = (entry.name.clone(), entry.asked_at, onto.commit.clone());
        if !self.applied.contains_key(&key) {
            let applied = self.put_on(onto, entry, Signing::Off)?.map(|(after, _)| after);
            self.applied.insert(key.clone(), applied);
        }
        let (Ok(after), Some(checkout)) = (&self.applied[&key], &self.checkout) else {
            return Ok(self.applied[&key].clone());
        };
        let in_the_way = checkout.in_the_way(&self.repo.git.differences(&onto.commit, &after.commit)?);
        Ok(if in_the_way.is_empty() { Ok(after.clone()) } else { Err(Refusal::InTheWay(in_the_way)) })
    }

    fn verdict(&self, position: &Position, since: Timestamp) -> Option<bool> {
        match self.settings.check {
            Some(_) => self.known(position, since).map(|verdict| verdict.failure.is_none()),
            None => Some(true),
        }
    }

    fn checks_at_once(&self) -> usize {
        self.settings.checks_at_once
    }

    fn check(&mut self, positions: &[&Position]) -> Result<()> {
        const LOOK_EVERY: Duration = Duration::from_millis(250);
        let (repo, settings, is_wanted) = (self.repo, &self.settings, AtomicBool::new(true));
        std::thread::scope(|scope| {
            let check = |position| repo.check_position(settings, position, &|| is_wanted.load(Relaxed));
            let running: Vec<_> = positions.iter().map(|&position| scope.spawn(move || check(position))).collect();
            while clock::poll(LOOK_EVERY, || Ok(running.iter().all(|check| check.is_finished()).then_some(())))?
                .is_none()
            {
                let still = self.desk.waiting().unwrap_or_default();
                let is_withdrawn = |name: &String| still.iter().all(|(entry, _)| entry.name != *name);
                is_wanted.fetch_and(!self.waiting.keys().any(is_withdrawn), Relaxed);
            }
            running
                .into_iter()
                .try_for_each(|check| check.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(drop))
        })
    }

    fn advance(&mut self, steps: &[Step]) -> Result<()> {
        let (repo, done) = (self.repo, self.finalise(steps)?);
        let Some((last, _)) = done.last() else { return Ok(()) };
        let (mut outcomes, mut trees) = (Vec::new(), Vec::new());
        for (step, own) in &done {
            let mut landed = patch_of(step)?;
            match (self.change(&step.entry), own) {
                (Change::Result { patch, .. }, _) => match repo.landed_as(patch, &self.base) {
                    Some(earlier) => landed = earlier,
                    None => files::save(&repo.record_of_landing(patch), &landed)?,
                },
                (Change::Tree(work), own) => trees.extend(own.clone().map(|own| (*work.clone(), own))),
            }
            let verdict = self.known(&last.after, Timestamp::NEVER).filter(|verdict| verdict.failure.is_none());
            outcomes.push((&step.entry, Outcome::Landed(landed, verdict)));
        }
        let entries: Vec<&Entry> = steps.iter().map(|step| &step.entry).collect();
        if repo.move_base(self.branch, &self.base, &last.after.commit, &trees, || self.desk.commit_to(&entries))? {
            self.desk.settle(outcomes)?;
            for entry in entries {
                if let Change::Result { patch, .. } = self.change(entry) {
                    std::fs::remove_file(repo.record_of_landing(patch)).ok();
                }
            }
        }
        self.turn = None;
        Ok(())
    }

    fn refuse(&mut self, entry: &Entry, refusal: Refusal) -> Result<()> {
        let verdict = match &refusal {
            Refusal::Fails(position) | Refusal::BaseIsRed(position) => self.known(position, Timestamp::NEVER),
            _ => None,
        };
        self.desk.settle(vec![(entry, Outcome::Refused(refusal, verdict))])
    }
}
