//! Saving the work of a task that is being taken from its worker.

use crate::model::{CommitId, Task};
use crate::service::crew::trees;
use crate::service::home::Home;

/// `None` if it has no tree, or that cannot be made a commit. The work then stays where it is.
pub fn freeze(home: &Home, task: &Task) -> Option<CommitId> {
    let slug = &task.work.as_ref()?.slug;
    home.with_room(|| trees::repo(home)?.freeze(slug, &task.title)).ok()
}

/// The task, with what [`freeze`] gave on record.
pub fn noted(mut task: Task, frozen: Option<CommitId>) -> Task {
    task.work.iter_mut().for_each(|work| work.frozen = frozen.clone().or(work.frozen.take()));
    task
}
