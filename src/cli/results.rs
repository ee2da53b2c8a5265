//! Commands on a task's result.

use super::caller::Caller;
use super::output;
use crate::model::{Id, TaskId};
use crate::service::request::{Edit, Job};
use crate::service::results::landing;
use crate::service::tasks::{self, TaskRow};
use anyhow::{Result, bail};

pub fn diff(caller: &Caller, id: TaskId, json: bool) -> Result<()> {
    let diff: String = caller.ask(Job::Diff { id })?;
    if json {
        return output::json(&serde_json::json!({"id": id, "diff": diff}));
    }
    output::note(&if diff.is_empty() { format!("task {id} changed nothing") } else { String::new() });
    output::say(diff)
}

pub fn land(caller: &Caller, ids: &[Id], json: bool) -> Result<()> {
    let ids: Vec<TaskId> = ids.iter().map(|id| id.as_task()).collect();
    let rows: Vec<TaskRow> = caller.ask(Edit::Land { ids: ids.clone() })?;
    let Caller::Person(team) = caller else {
        let line = |row: &TaskRow| match &row.reason {
            Some(reason) => format!("task {}: {reason}; end your turn, and the outcome will wake you", row.id),
            None => format!("task {} has nothing left to land", row.id),
        };
        return if json { output::json(&rows) } else { rows.iter().map(line).try_for_each(output::say) };
    };
    landing::run(team, Some(&ids))?;
    let (mut rows, mut unlanded) = (Vec::new(), Vec::new());
    for &id in &ids {
        let task = team.store.task(id)?;
        match landing::outcome(&task) {
            (true, words) if !json => output::say(words)?,
            (true, _) => {}
            (false, words) => unlanded.push(words),
        }
        rows.push(tasks::row(&team.view(), task)?);
        caller.ask::<()>(Edit::CollectReport { id })?;
    }
    if json {
        output::json(&rows)?;
    }
    unlanded.iter().for_each(|words| output::note(words));
    if !unlanded.is_empty() {
        bail!("{} of {} did not land; `orca show ID` has the logs", unlanded.len(), ids.len());
    }
    Ok(())
}
