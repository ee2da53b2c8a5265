//! Running the person's check and commit hooks on a commit, in the fence.

mod hooks;
mod repository;
mod scratch;

pub(super) use hooks::Draft;

use super::Repo;
use crate::core::queue::Position;
use crate::fence::{End, Ran, Watch};
use crate::git::settings::Settings;
use crate::model::{Objection, Setback, Span, Timestamp};
use crate::sys::{disk, files, text};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// How much of the end of a log goes to a worker.
const LOG_IN_MAIL: usize = 4000;
const VERDICTS_LAST: Span = Span::days(30);
/// One check in this many clears out the old verdicts.
const EXPIRE_EVERY: u8 = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    /// A sentence without its full stop, unless it passed.
    pub failure: Option<String>,
    pub log: String,
    pub at: Timestamp,
}

impl Verdict {
    /// `None` if it was stopped. `what` is the subject of the sentence.
    fn of(what: &str, ran: Ran) -> Option<Self> {
        let failure = (!ran.has_passed()).then(|| format!("{what} {}", ran.failure()));
        (ran.end != End::Stopped).then(|| Self { failure, log: ran.log, at: Timestamp::now() })
    }

    pub fn setback(&self, objection: Objection) -> Option<Setback> {
        self.failure.clone().map(|why| Setback { objection, why, details: text::ending(&self.log, LOG_IN_MAIL) })
    }
}

fn name_of_check(line: &str) -> String {
    format!("the check `{}`", text::line(line, 100))
}

impl Repo {
    fn verdict_file(&self, settings: &Settings, tree: &str) -> PathBuf {
        self.storage.verdicts().join(text::sha256(format!("{tree} {}", settings.terms_of_check())))
    }

    /// That a tree has passed holds for good. That it has failed holds only for whoever asked before then,
    /// since checks can be flaky.
    pub(super) fn verdict(&self, settings: &Settings, tree: &str, asked_at: Timestamp) -> Option<Verdict> {
        let verdict: Verdict = files::load(&self.verdict_file(settings, tree)).ok()?;
        (verdict.failure.is_none() || verdict.at >= asked_at || asked_at > Timestamp::now()).then_some(verdict)
    }

    /// Checks a commit, unless its tree has a verdict. `None` if there is no check, or it was no longer wanted.
    pub fn check(&self, settings: &Settings, commit: &str, is_wanted: &dyn Fn() -> bool) -> Result<Option<Verdict>> {
        self.check_position(settings, &self.position(commit)?, is_wanted)
    }

    pub(super) fn check_position(
        &self,
        settings: &Settings,
        position: &Position,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Option<Verdict>> {
        let (Some(line), asked_at) = (&settings.check, Timestamp::now()) else { return Ok(None) };
        files::private_dir(&self.storage.verdicts())?;
        let file = self.verdict_file(settings, &position.tree);
        let Some(_only_one) = files::lock_any(&[file.with_extension("lock")], is_wanted)? else { return Ok(None) };
        if let Some(known) = self.verdict(settings, &position.tree, asked_at) {
            return Ok(Some(known));
        }
        let Some(mut scratch) = self.take_scratch(settings, is_wanted)? else { return Ok(None) };
        let verdict = match scratch.fill(&position.commit, None, is_wanted)? {
            Err(set_up) => Verdict::of("the set-up for the check", set_up),
            Ok(()) => Verdict::of(&name_of_check(line), scratch.fence().run(line, Watch { echo: false, is_wanted })?),
        };
        if verdict.as_ref().is_some_and(|verdict| verdict.failure.is_some()) {
            disk::ensure_room(&self.storage.verdicts())?;
        }
        verdict.iter().try_for_each(|verdict| files::write(&file, serde_json::to_vec(verdict)?))?;
        if fastrand::u8(..EXPIRE_EVERY) == 0 {
            files::expire(&self.storage.verdicts(), "", VERDICTS_LAST.duration());
        }
        Ok(verdict)
    }

    /// Checks a checkout that several share, as its files are now.
    pub fn check_in_place(
        &self,
        settings: &Settings,
        checkout: &Path,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Option<Verdict>> {
        let Some(line) = &settings.check else { return Ok(None) };
        files::private_dir(&self.storage.verdicts())?;
        let turn = self.storage.verdicts().join(text::sha256(checkout.as_os_str().as_encoded_bytes()) + ".lock");
        let Some(_only_one) = files::lock_any(&[turn], is_wanted)? else { return Ok(None) };
        let fence = self.fence_for_checkout(settings, checkout)?;
        Ok(Verdict::of(&name_of_check(line), fence.run(line, Watch { echo: false, is_wanted })?))
    }
}
