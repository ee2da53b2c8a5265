//! Having a fresh worker approve a result. Its task is a task like another, in a tree of its own that never lands.

use super::{go_on, send_back};
use crate::model::{Actor, Assignee, NewWorker, Objection, Setback, Stage, Task, TaskId, Tending, Terms};
use crate::service::crew::spawn;
use crate::service::tasks::{self, ending};
use crate::service::{Change, View, health};
use crate::sys::text;
use anyhow::Result;

/// How much of the task, its report and its diff goes into the reviewer's task.
const TEXT_SHOWN: usize = 20_000;
const DIFF_SHOWN: usize = 200_000;

/// A fresh reviewer for this task's result.
pub(in crate::service) fn reviewer(view: &View, task: &Task, program: Option<String>) -> Result<Assignee> {
    let (id, token) = (task.id, text::token(4));
    let worker = NewWorker {
        name: Some(format!("reviewer-{id}-{token}")),
        program,
        worktree: Some(format!("review-{id}-{token}")),
        is_for_one_task: true,
        ..NewWorker::default()
    };
    let giver = task.giver.agent().cloned().map_or(Actor::Person, Actor::Agent);
    let approved = spawn::may_start(view, &health::config(view.home).0, &giver, &worker)?;
    Ok(Assignee::ToBeStarted { worker: worker.into(), approved })
}

/// Adds the task of reviewing this one's result.
pub(super) fn request(cx: &Change, task: &Task) -> Result<TaskId> {
    let id = task.id;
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
        tending: task.tending.map(|_| Tending::default()),
        ..Task::new(task.giver.clone(), reviewer(cx, task, task.terms.review.clone())?)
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
