//! The logs of a task's checks and hooks, one file for each task.

use crate::model::{Task, TaskId};
use crate::service::View;
use crate::service::home::Home;
use crate::sys::{files, text};
use std::path::PathBuf;

/// The end of the file is kept, which is room for the logs of all attempts.
const MOST_BYTES: usize = 256 << 10;

pub fn folder(home: &Home) -> PathBuf {
    home.dir.join("logs")
}

pub fn file(home: &Home, id: TaskId) -> PathBuf {
    folder(home).join(format!("{id}.log"))
}

pub fn read(home: &Home, id: TaskId) -> Option<String> {
    std::fs::read_to_string(file(home, id)).ok()
}

/// A log that cannot be written, as on a full disk, holds nothing up.
pub(super) fn add(view: &View, task: &Task, what: &str, log: &str) {
    let earlier = read(view.home, task.id).unwrap_or_default();
    let all = format!("{earlier}--- attempt {}, {}: {what}\n{log}", task.attempt, view.now.local("%b %-d %H:%M:%S"));
    files::write(&file(view.home, task.id), text::ending(&all, MOST_BYTES) + "\n").ok();
}
