//! How a task ends: by a report, on orca's own word, or called off.

use super::{TaskRow, advance, assignee, in_hand, may_direct, row};
use crate::core::session::Input;
use crate::model::{
    Actor, Assignee, Error, Frozen, Message, Objection, Outcome, Party, Progress, Purpose, Setback, Stage, Status,
    Task, TaskId, TaskState, Tending,
};
use crate::service::mail::{self, Letter};
use crate::service::results::submit::Submission;
use crate::service::results::{self, review};
use crate::service::{Change, View, backlog, remote, sessions};
use crate::store::events::Topic;
use crate::store::messages::{Body, Pick};
use crate::sys::text;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const LATE: &str = "(A report with no open task, which settles nothing.)";
/// How far back a giver's mail is searched for a report that it has read elsewhere.
const REPORTS_SEARCHED: u32 = 100;

#[derive(Serialize, Deserialize)]
pub enum Reported {
    Settled(Box<TaskRow>),
    /// There was no task in hand. The report settles nothing, but is not thrown away either.
    PassedOn {
        to: Party,
    },
}

/// `orca done`.
pub fn done(cx: &Change, actor: &Actor, report: &str, failed: bool, submission: Submission) -> Result<Reported> {
    mail::check_length(report)?;
    let no_task = || Error::refused("you have no open task", "run `orca task list`, or `orca send NAME TEXT`");
    let name = actor.agent().ok_or_else(no_task)?;
    if let Some(task) = in_hand(cx, name)? {
        sessions::tell(cx, name, Input::Reported)?;
        sessions::tell(cx, name, Input::Mailed(task.giver.clone()))?;
        return row(cx, take_report(cx, task, name.into(), report, failed, submission)?)
            .map(|row| Reported::Settled(row.into()));
    }
    let lead = cx.db.agent(name)?.lead.map(Party::Agent);
    let to = cx.db.last_task(name)?.map(|task| task.giver).or(lead).ok_or_else(no_task)?;
    mail::post_to(cx, to.clone(), &Letter { fyi: true, ..Letter::new(name, &format!("{LATE}\n{report}")) })?;
    Ok(Reported::PassedOn { to })
}

/// A worker's report ends its task, unless there is still something to verify.
pub fn take_report(
    cx: &Change,
    task: Task,
    from: Party,
    report: &str,
    failed: bool,
    submission: Submission,
) -> Result<Task> {
    let Submission { evidence, frozen, work, has_check } = submission;
    let task = Task { evidence, work: work.or(task.work), setback: None, check: None, ..task };
    if task.reviews.is_some() {
        return review::conclude(cx, task, report, !failed);
    }
    if failed || remote::is_host(cx.home) {
        return settle_with(cx, task, from, report, failed, frozen);
    }
    cx.tx.set_report(task.id, Some(report))?;
    let is_committed = task.work.as_ref().is_some_and(|work| work.commit.is_some());
    results::go_on(cx, task, is_committed.then_some(Stage::Committing), has_check)
}

/// Marks what was mailed of a task as delivered, for one who has read it as a command's output.
pub fn collect_report(cx: &Change, actor: &Actor, id: TaskId) -> Result<()> {
    for mail in cx.db.ids(actor, Status::Queued, Pick::Newest(REPORTS_SEARCHED))? {
        let purpose = cx.db.find_message(mail, Body::Start)?.map(|mail| mail.purpose);
        if matches!(purpose, Some(Purpose::Report { task, .. } | Purpose::Landing { task }) if task == id) {
            cx.tx.set_status(&[mail], Status::Delivered)?;
        }
    }
    Ok(())
}

/// Fails a task on orca's own word.
pub fn fail(cx: &Change, task: Task, why: &str) -> Result<()> {
    let is_untouched = !withdraw(cx, &task)? && task.setback.is_none() && task.stage().is_none();
    // Its tmux server may have been killed at just that moment, and some agents trip over each other as they start.
    if is_untouched && task.tending.is_some_and(|tending| !tending.had_false_start) {
        return backlog::put_back(
            cx,
            Task { tending: Some(Tending { had_false_start: true, was_reminded: false }), ..task },
            why,
        );
    }
    call_off_review(cx, &task)?;
    let reviewed = task.reviews.filter(|_| !task.is_tended());
    let waits = reviewed.map(|reviewed| format!(" Task {reviewed} waits until `orca task retry {}`.", task.id));
    settle(cx, task, Party::Orca, &(why.to_owned() + &waits.unwrap_or_default()), true).map(drop)
}

/// Ends a task, and tells its giver.
pub fn settle(cx: &Change, task: Task, from: Party, report: &str, failed: bool) -> Result<Task> {
    settle_with(cx, task, from, report, failed, None)
}

fn settle_with(
    cx: &Change,
    task: Task,
    from: Party,
    report: &str,
    failed: bool,
    frozen: Option<Frozen>,
) -> Result<Task> {
    if task.is_tended() {
        return backlog::settle(cx, task, report, failed);
    }
    let is_relayed = !task.is_running();
    let asker = task.landing.as_ref().map(|landing| landing.by.clone()).filter(|asker| failed && *asker != task.giver);
    let task = close(cx, task, report, failed)?;
    asker
        .iter()
        .try_for_each(|asker| mail::notify(cx, asker, &format!("Task {} has failed, and will not land.", task.id)))?;
    let stuck = tell_dependents(cx, &task)?;
    if !task.handoff {
        // What a host says of a result would be out of date by the time that it is read.
        let evidence = stuck + &if remote::is_host(cx.home) { task.evidence.clone() } else { results::evidence(&task) };
        let purpose = Purpose::Report { task: task.id, attempt: task.attempt, failed, evidence, frozen };
        mail::post_to(cx, task.giver.clone(), &Letter { purpose, is_relayed, ..Letter::new(from, report) })?;
    }
    Ok(task)
}

/// Records a task's end, and tells nobody.
pub fn close(cx: &Change, task: Task, report: &str, failed: bool) -> Result<Task> {
    let task = task.ended(if failed { Outcome::Failed } else { Outcome::Done }, cx.now);
    cx.tx.update_task(&task)?;
    cx.tx.set_report(task.id, Some(report))?;
    // Its landing is on record already.
    if task.has_landed() {
        return Ok(task);
    }
    let why = if failed { format!(": {}", text::line(report, 200)) } else { String::new() };
    cx.tx.record(
        Topic::Task,
        task.worker().map_or(Party::Orca, Party::from),
        &format!("task {} {}{why}", task.id, task.progress()),
        cx.now,
    )?;
    Ok(task)
}

/// Tells whoever has tasks that come after one that was not done. Its own giver, who hears of it
/// anyway, is not told: the words for them are returned.
fn tell_dependents(cx: &Change, ended: &Task) -> Result<String> {
    let (mut stuck, mut own) = (BTreeMap::<Party, Vec<String>>::new(), String::new());
    if ended.progress() == Progress::Done {
        return Ok(own);
    }
    for later in cx.db.live_tasks()?.into_iter().filter(|later| later.after.contains(&ended.id)) {
        stuck.entry(later.giver).or_default().push(later.id.to_string());
    }
    for (giver, ids) in &stuck {
        let words = format!("tasks {} wait until `orca task retry {}`.", text::some(ids, 10), ended.id);
        if *giver == ended.giver && !ended.handoff {
            own = words + " ";
        } else {
            mail::notify(cx, giver, &format!("Task {}: {}, so your {words}", ended.id, ended.progress()))?;
        }
    }
    Ok(own)
}

/// Takes back a task's mail if its worker has not seen it, and says whether the worker may have.
pub fn withdraw(cx: &Change, task: &Task) -> Result<bool> {
    let TaskState::Running { worker, mail, .. } = &task.state else { return Ok(false) };
    let Some(mail) = cx.db.find_message(*mail, Body::Start)? else { return Ok(false) };
    let is_out = mail.status.is_out();
    if !mail.status.is_final() && !is_out {
        cx.tx.update_message(&Message { status: Status::Withdrawn, open: false, ..mail })?;
    }
    // A copy may be on its way to another machine.
    Ok(is_out || cx.db.find_agent(worker)?.is_some_and(|agent| !agent.is_here()))
}

pub fn cancel(cx: &Change, actor: &Actor, id: TaskId) -> Result<Task> {
    let task = owned_task(cx, actor, id)?;
    ensure!(
        task.is_live(),
        Error::refused(format!("task {id} is already {}", task.progress()), "run `orca task list`")
    );
    call_off(cx, &actor.into(), task)
}

/// Like [`cancel`], and also for a result that is done and has not landed.
pub fn discard(cx: &Change, actor: &Actor, id: TaskId) -> Result<Task> {
    let task = owned_task(cx, actor, id)?;
    ensure!(
        task.can_be_discarded(),
        Error::refused(
            format!("task {id} is {}, and has nothing to discard", task.way()),
            format!("run `orca show {id}`")
        )
    );
    collect_report(cx, actor, id)?;
    call_off(cx, &actor.into(), task)
}

pub fn call_off(cx: &Change, by: &Party, task: Task) -> Result<Task> {
    recall(cx, by, &task)?;
    let task = task.ended(Outcome::Cancelled, cx.now);
    cx.tx.update_task(&task)?;
    // Without its review, a result can go no further.
    review::reviewed_by(cx, &task)?.into_iter().try_for_each(|reviewed| call_off(cx, by, reviewed).map(drop))?;
    cx.tx.record(Topic::Task, by.clone(), &format!("cancelled task {}", task.id), cx.now)?;
    let stuck = tell_dependents(cx, &task)?;
    if *by != task.giver && !task.handoff && !remote::is_host(cx.home) {
        mail::notify(cx, &task.giver, format!("Task {} was cancelled by {by}. {stuck}", task.id).trim_end())?;
    }
    Ok(task)
}

/// Starts a task again, with `to` or else with the worker it had.
pub fn retry(cx: &Change, actor: &Actor, id: TaskId, to: Option<&str>) -> Result<Task> {
    let task = owned_task(cx, actor, id)?;
    let progress = task.progress();
    ensure!(
        progress != Progress::Done,
        Error::refused(format!("task {id} is done"), "for more work run `orca task add TEXT`")
    );
    ensure!(
        progress != Progress::Waiting || to.is_some(),
        Error::refused(format!("task {id} has not started"), "see why with `orca task list`")
    );
    let reviewed = task.reviews.map(|reviewed| cx.db.task(reviewed)).transpose()?;
    ensure!(
        !task.is_tended() || to.is_none() && reviewed.as_ref().is_none_or(Task::is_live),
        Error::refused(
            "a backlog chooses its own workers and reviewers",
            format!("run `orca task retry {}`", task.reviews.unwrap_or(id))
        )
    );
    let assignee = match (to, reviewed) {
        (Some(name), _) => assignee(cx, actor, &task.giver, name)?,
        _ if task.is_tended() => Assignee::Anyone,
        (None, Some(reviewed)) => review::reviewer(cx, &reviewed, reviewed.terms.review.clone())?,
        (None, None) => task.assignee.clone(),
    };
    recall(cx, &actor.into(), &task)?;
    let task = task.afresh(assignee);
    super::ensure_worktree(cx, &task)?;
    cx.tx.update_task(&Task { landing: task.asked_landing(cx.now), ..task })?;
    cx.tx.set_report(id, None)?;
    advance(cx)?;
    cx.db.task(id)
}

/// `orca task reject`.
pub fn reject(cx: &Change, actor: &Actor, id: TaskId, words: &str) -> Result<Task> {
    mail::check_length(words)?;
    let task = owned_task(cx, actor, id)?;
    ensure!(
        !task.has_landed(),
        Error::refused(format!("task {id} has landed"), "for a change to it run `orca task add TEXT`")
    );
    let has_worker = task.worker().map(|name| cx.db.find_agent(name)).transpose()?.flatten().is_some();
    ensure!(
        task.can_be_sent_back() && has_worker,
        Error::refused(
            format!("task {id} is {}, and has no result to send back", task.progress()),
            format!("run `orca show {id}`")
        )
    );
    recall(cx, &actor.into(), &task)?;
    collect_report(cx, actor, id)?;
    let setback = Setback {
        objection: Objection::Rejected,
        why: format!("{actor} has rejected its result"),
        details: words.into(),
    };
    results::send_back(cx, Task { landing: task.asked_landing(cx.now), ..task }, setback)
}

/// Ends the review that a task waits for, if there is one.
fn call_off_review(cx: &Change, task: &Task) -> Result<()> {
    let Some(Stage::Reviewing(Some(id))) = task.stage() else { return Ok(()) };
    let Some(review) = cx.db.find_task(id)?.filter(Task::is_live) else { return Ok(()) };
    recall(cx, &Party::Orca, &review)?;
    cx.tx.update_task(&review.ended(Outcome::Cancelled, cx.now))
}

/// Stops an attempt that is under way.
pub(in crate::service) fn recall(cx: &Change, by: &Party, task: &Task) -> Result<()> {
    let is_moving = task.landing.as_ref().is_some_and(|landing| landing.is_moving);
    ensure!(
        !is_moving,
        Error::refused(format!("task {} is landing at this moment", task.id), format!("run `orca show {}`", task.id))
    );
    call_off_review(cx, task)?;
    if let TaskState::Running { worker, .. } = &task.state
        && withdraw(cx, task)?
    {
        let body = format!("Stop work on task {}: {by} has called this attempt off. Do not report on it.", task.id);
        // Urgent, so that it gets in between tool calls, but not worth a turn of its own.
        let letter = Letter {
            purpose: Purpose::Cancel { task: task.id },
            urgent: true,
            fyi: true,
            ..Letter::new(Party::Orca, &body)
        };
        mail::post_to(cx, worker, &letter)?;
    }
    Ok(())
}

fn owned_task(view: &View, actor: &Actor, id: TaskId) -> Result<Task> {
    let task = view.db.task(id)?;
    let giver = &task.giver;
    ensure!(
        may_direct(view, actor, giver)?,
        Error::forbidden(format!("task {id} is {giver}'s to change"), format!("run `orca send {giver} TEXT`"))
    );
    Ok(task)
}
