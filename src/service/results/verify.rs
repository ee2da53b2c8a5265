//! The courier's jobs on a result: committing it through the person's hooks, and checking it.

use super::{go_on, hold, logs, send_back};
use crate::core::results::MOST_RETURNS;
use crate::model::{Check, Objection, Obstacle, Setback, Stage, Task, TaskId, Work};
use crate::service::crew::trees;
use crate::service::{Team, View};
use crate::sys::{secrets, text};
use crate::worktree::Repo;
use crate::worktree::results::Wording;
use anyhow::{Context, Result};

const LONGEST_SUBJECT: usize = 72;
const LONGEST_BODY: usize = 4000;

/// With the whole log.
type Refusal = (Setback, String);

enum Finding {
    Committed(Box<Work>),
    /// With its log, if there is a check.
    Passed(Option<String>),
    Refused(Refusal),
}

/// The first line of a task that says something, without Markdown's marks, cut at a word.
fn subject_of(task_text: &str) -> String {
    let lines = task_text.lines().map(|line| line.trim_start_matches(['#', '>', ' ', '\t']).trim_end());
    let first = text::line(lines.into_iter().find(|line| !line.is_empty()).unwrap_or("Finish a task"), 1000);
    let sentence = first.split_once(". ").map_or(&*first, |(sentence, _)| sentence);
    let whole = if first.len() <= LONGEST_SUBJECT { &first } else { sentence };
    if whole.len() <= LONGEST_SUBJECT {
        return whole.trim_end_matches(['.', ':']).into();
    }
    let start = &whole[..whole.floor_char_boundary(LONGEST_SUBJECT - '…'.len_utf8())];
    format!("{}…", start.rsplit_once(' ').map_or(start, |(words, _)| words))
}

/// The work with its result. `None` if that was no longer wanted.
pub(super) fn commit(
    view: &View,
    repo: &Repo,
    task: &Task,
    work: &Work,
    report: &str,
    is_wanted: &dyn Fn() -> bool,
) -> Result<Option<Result<Work, Refusal>>> {
    let subject = match &work.subject {
        Some(own) => text::line(own, 200),
        None => subject_of(&view.db.task_texts(task.id)?.0),
    };
    let wording = Wording {
        subject: &subject,
        body: &text::printable(&text::clip(&secrets::redact(report.trim()), LONGEST_BODY)),
    };
    let with = |result: crate::model::Patch| Work {
        start: result.start,
        commit: Some(result.end),
        conflicts: vec![],
        ..work.clone()
    };
    Ok(repo
        .commit_result(work, &wording, task.started_at.unwrap_or_default(), is_wanted)?
        .map(|committed| committed.map(with)))
}

fn examine(team: &Team, task: &Task, stage: Stage, is_wanted: &dyn Fn() -> bool) -> Result<Option<Finding>> {
    let (repo, worker) = (trees::repo(&team.home)?, team.store.agent(task.worker().context("it has no worker")?)?);
    if let (Stage::Committing, Some(work)) = (stage, &task.work) {
        worker
            .host
            .iter()
            .zip(&work.frozen)
            .try_for_each(|(host, frozen)| repo.fetch_frozen(host, &work.slug, frozen))?;
        let report = team.store.task_texts(task.id)?.1.unwrap_or_default();
        let committed = commit(&team.view(), &repo, task, work, &report, is_wanted)?;
        return Ok(committed.map(|made| made.map_or_else(Finding::Refused, |work| Finding::Committed(work.into()))));
    }
    let settings = repo.settings()?;
    if settings.check.is_none() {
        return Ok(Some(Finding::Passed(None)));
    }
    let verdict = match task.work.as_ref().and_then(|work| work.commit.as_ref()) {
        Some(commit) => repo.check(&settings, commit, is_wanted)?,
        None => repo.check_in_place(&settings, &worker.checkout, is_wanted)?,
    };
    Ok(verdict.map(|verdict| match verdict.setback(Objection::Check) {
        Some(setback) => Finding::Refused((setback, verdict.log)),
        None => Finding::Passed(Some(verdict.log)),
    }))
}

/// Why a failed check cannot fail this task yet: in a shared checkout, another task's half-done work may be the cause.
fn shares_last_check(view: &View, task: &Task) -> Result<Option<String>> {
    let checkout = |task: &Task| Some(view.db.agent(task.worker()?).ok()?.checkout);
    let is_beside = |other: &Task| {
        other.is_running()
            && !other.handoff
            && other.giver.agent() != task.worker()
            && task.giver.agent() != other.worker()
            && checkout(other) == checkout(task)
    };
    let is_last = task.work.is_none() && task.returns >= MOST_RETURNS;
    let other = if is_last { view.db.live_tasks()?.into_iter().find(is_beside) } else { None };
    Ok(other.map(|other| format!("its check is run again once task {}, in the same checkout, is handed in", other.id)))
}

/// Does the stage that a task is at. It stops if the task is called off meanwhile.
pub fn run(team: &Team, id: TaskId) -> Result<()> {
    let task = team.store.task(id)?;
    let Some(stage @ (Stage::Committing | Stage::Checking)) = task.stage() else { return Ok(()) };
    let is_same = |now: &Task| (&now.state, now.attempt) == (&task.state, task.attempt);
    if task.hold.is_some()
        && let Some(why) = shares_last_check(&team.view(), &task)?
    {
        return team.write(|cx| {
            Some(cx.db.task(id)?).filter(is_same).map_or(Ok(()), |task| hold(cx, task, Obstacle::OtherWork, why))
        });
    }
    let is_wanted = || team.store.task(id).map_or(true, |now| is_same(&now));
    let finding = team.home.with_room(|| examine(team, &task, stage, &is_wanted));
    team.write_durably(|cx| {
        let Some(task) = Some(cx.db.task(id)?).filter(is_same) else { return Ok(()) };
        match finding {
            Ok(None) => Ok(()),
            Ok(Some(Finding::Committed(work))) => {
                go_on(cx, Task { work: Some(*work), ..task }, Some(stage), true).map(drop)
            }
            Ok(Some(Finding::Passed(log))) => {
                log.iter().for_each(|log| logs::add(cx, &task, "the check passed", log));
                go_on(cx, Task { check: log.map(|_| Check::Passed), ..task }, Some(stage), true).map(drop)
            }
            Ok(Some(Finding::Refused((setback, log)))) => {
                logs::add(cx, &task, &setback.why, &log);
                match shares_last_check(cx, &task)? {
                    Some(why) => hold(cx, task, Obstacle::OtherWork, why),
                    None => send_back(cx, task, setback).map(drop),
                }
            }
            Err(error) => hold(cx, task, Obstacle::Trouble, text::line(&format!("{error:#}"), 600)),
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_subject_is_the_start_of_the_task() {
        let long = "word ".repeat(30);
        for (text, wanted) in [
            ("\n## Fix the parser.\r\nIt drops the last line.", "Fix the parser"),
            (&format!("Add v1.2 export. {long}"), "Add v1.2 export"),
            (&long, &format!("{}…", long[..65].trim_end())),
            ("a\x1b[2Jb", "a␛[2Jb"),
        ] {
            assert_eq!(super::subject_of(text), wanted);
        }
    }
}
