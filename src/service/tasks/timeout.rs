//! `--timeout`: failing a task that has had its time.

use super::ending;
use crate::core::results::has_timed_out;
use crate::model::{Party, TaskId};
use crate::service::Team;
use crate::service::crew::closing;
use crate::service::results::saving;
use anyhow::Result;

/// Its work is saved. A worker that was opened for it is closed, since it may be past hearing.
pub fn run(team: &Team, id: TaskId) -> Result<()> {
    let task = team.store.task(id)?;
    let worker = task.worker().filter(|_| task.is_running()).map(|name| team.store.agent(name)).transpose()?;
    let frozen = worker.as_ref().filter(|worker| worker.is_here()).and_then(|_| saving::freeze(&team.home, &task));
    let has_failed = team.write_durably(|cx| {
        let Some(task) = Some(cx.db.task(id)?).filter(|task| has_timed_out(task, cx.now)) else { return Ok(false) };
        let task = saving::noted(task, frozen);
        let allowed = humantime::format_duration(task.terms.timeout.unwrap_or_default().duration());
        let doing = task.reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
        ending::recall(cx, &Party::Orca, &task)?;
        ending::fail(cx, task, &format!("It timed out after {allowed}{doing}.")).map(|()| true)
    })?;
    match worker {
        Some(worker) if has_failed && team.store.session(&worker.name)?.is_free_to_close() => {
            closing::end(team, &Party::Orca, &worker)
        }
        _ => Ok(()),
    }
}
