//! `--timeout`: failing a task that has had its time.

use super::ending;
use crate::core::results::has_timed_out;
use crate::model::{Party, TaskId};
use crate::service::Team;
use crate::service::crew::{spawn, trees};
use anyhow::Result;

/// Its work is saved. A worker that was opened for it is closed, since it may be past hearing.
pub fn run(team: &Team, id: TaskId) -> Result<()> {
    let task = team.store.task(id)?;
    let worker = task.worker().filter(|_| task.is_running()).map(|name| team.store.agent(name)).transpose()?;
    let freeze = |slug: &str| trees::repo(&team.home).and_then(|repo| repo.freeze(slug, &task.title)).ok();
    let frozen = task
        .work
        .as_ref()
        .filter(|_| worker.as_ref().is_some_and(|worker| worker.is_here()))
        .and_then(|work| freeze(&work.slug));
    let has_failed = team.write_durably(|cx| {
        let Some(mut task) = Some(cx.db.task(id)?).filter(|task| has_timed_out(task, cx.now)) else { return Ok(false) };
        task.work.iter_mut().for_each(|work| work.frozen = frozen.clone().or(work.frozen.take()));
        let allowed = humantime::format_duration(task.terms.timeout.unwrap_or_default().duration());
        let doing = task.reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
        ending::recall(cx, &Party::Orca, &task)?;
        ending::fail(cx, task, &format!("It timed out after {allowed}{doing}.")).map(|()| true)
    })?;
    match worker {
        Some(worker) if has_failed && team.store.session(&worker.name)?.closes_after_report() => {
            spawn::end(team, &Party::Orca, &worker)
        }
        _ => Ok(()),
    }
}
