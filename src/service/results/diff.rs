//! `orca diff`.

use crate::model::{Error, MAX_BODY, Patch, Progress, TaskId};
use crate::service::View;
use crate::service::crew::trees;
use crate::sys::text;
use anyhow::Result;

/// A task's result. For one that has none, its work as it was saved or as it is now.
pub fn of(view: &View, id: TaskId) -> Result<String> {
    let task = view.db.task(id)?;
    let no_work = || match task.started_at {
        Some(_) => {
            Error::refused(format!("task {id} was done in a shared checkout, and has no commit"), "run `git diff`")
        }
        None => Error::refused(format!("task {id} has no result"), "run `orca task list`"),
    };
    let (work, repo) = (task.work.as_ref().ok_or_else(no_work)?, trees::repo(view.home)?);
    let saved = || work.saved().or(work.frozen.clone().map(|end| Patch { start: work.start.clone(), end }));
    let patch = match task.progress() {
        _ if task.is_running() => None,
        Progress::Done => work.landed.clone().filter(|landed| !landed.is_empty()).or(work.result()),
        Progress::Running => work.result().or_else(saved),
        _ => saved(),
    };
    let is_last = || {
        Ok::<_, anyhow::Error>(
            view.db.tasks_in_tree(&work.slug)?.iter().all(|other| other.started_at <= task.started_at),
        )
    };
    let diff = match patch {
        Some(patch) => repo.diff_of(&patch)?,
        None if task.is_running() || is_last()? => repo.diff(&work.slug)?,
        None => String::new(),
    };
    Ok(text::clip(&diff, MAX_BODY))
}
