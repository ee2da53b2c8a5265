//! Having a fresh worker approve a result. Its task is a task like another, in a tree of its own that never lands.

use super::{go_on, send_back};
use crate::model::{Actor, Assignee, NewWorker, Objection, Progress, Setback, Stage, Task, TaskId, Terms};
use crate::service::crew::{spawn, trees};
use crate::service::tasks::{self, ending};
use crate::service::{Change, Team, View, health};
use crate::store::agents::Member;
use crate::sys::text;
use anyhow::Result;

/// How much of the task, its report and its diff goes into the reviewer's task.
const TEXT_SHOWN: usize = 20_000;
const DIFF_SHOWN: usize = 200_000;

/// Adds the task of reviewing this one's result.
pub(super) fn request(cx: &Change, task: &Task) -> Result<TaskId> {
    let (id, token) = (task.id, text::token(4));
    let worker = NewWorker {
        name: Some(format!("reviewer-{id}-{token}")),
        program: task.terms.review.clone(),
        worktree: Some(format!("review-{id}-{token}")),
        is_for_one_task: true,
        ..NewWorker::default()
    };
    let giver = task.giver.agent().cloned().map_or(Actor::Person, Actor::Agent);
    let approved = spawn::may_start(cx, &health::config(cx.home).0, &giver, &worker)?;
    let (text, report) = cx.db.task_texts(id)?;
    let text = format!(
        "Review the result of task {id}: {}\n\nYour worktree holds that result. Nothing that you edit is kept. To approve it, \
         run `orca done 'WHY'`. To send it back to its author, run `orca done --failed 'WHAT MUST CHANGE'`.\n\n\
         The task:\n{}\n\nIts author's report:\n{}",
        task.title,
        text::clip(&text, TEXT_SHOWN),
        text::clip(&report.unwrap_or_default(), TEXT_SHOWN)
    );
    let review = Task {
        reviews: Some(id),
        terms: Terms { timeout: task.terms.timeout, ..Terms::default() },
        ..Task::new(task.giver.clone(), Assignee::ToBeStarted { worker: worker.into(), approved })
    };
    tasks::insert(cx, review, &text)
}

/// What is added to a reviewer's task as it starts.
pub fn diff_for(view: &View, reviewed: TaskId) -> String {
    let diff = super::diff::of(view, reviewed).unwrap_or_else(|error| format!("{error:#}"));
    format!("\n\nIts diff (`orca diff {reviewed}` has it whole):\n{}", text::clip(&diff, DIFF_SHOWN))
}

/// The task that waits for this review.
pub fn reviewed_by(view: &View, review: &Task) -> Result<Option<Task>> {
    let task = review.reviews.map(|id| view.db.find_task(id)).transpose()?.flatten();
    Ok(task.filter(|task| task.stage() == Some(Stage::Reviewing(Some(review.id)))))
}

/// A reviewer's `done`. The review is done either way.
pub fn conclude(cx: &Change, review: Task, words: &str, is_approved: bool) -> Result<Task> {
    let (reviewed, reviewer) =
        (reviewed_by(cx, &review)?, review.worker().map(ToString::to_string).unwrap_or_default());
    let verdict = if is_approved { "Approved" } else { "Sent back" };
    let review = ending::close(cx, review, &format!("{verdict}: {words}"), false)?;
    match reviewed {
        Some(task) if is_approved => drop(go_on(cx, task, Some(Stage::Reviewing(None)), true)?),
        Some(task) => {
            let why = format!("its reviewer, {reviewer}, does not approve");
            send_back(cx, task, Setback { objection: Objection::Review, why, details: text::clip(words, TEXT_SHOWN) })?;
        }
        None => {}
    }
    Ok(review)
}

/// Whether this is a reviewer whose work is over.
pub fn is_finished(view: &View, Member { agent, session }: &Member) -> Result<bool> {
    let is_over =
        |task: Task| task.reviews.is_some() && matches!(task.progress(), Progress::Done | Progress::Cancelled);
    Ok(session.is_closed() && agent.worktree.is_some() && view.db.last_task(&agent.name)?.is_some_and(is_over))
}

/// Takes a reviewer and its tree away. What it edited is saved, like anything else.
pub fn dismiss(team: &Team, name: &crate::model::AgentName) -> Result<()> {
    let (repo, slug) = (trees::repo(&team.home)?, team.store.agent(name)?.worktree.unwrap_or_default());
    if repo.find(&slug).is_some() {
        repo.remove(&slug, false).or_else(|_| repo.remove(&slug, true)).ok();
    }
    spawn::forget(team, name)
}
