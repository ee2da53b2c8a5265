//! `orca run`: one task, waited for.

use super::caller::{self, Caller};
use super::tasks::{headline, is_live, request};
use super::{args, output};
use crate::model::{Error, Progress, TaskId};
use crate::service::agents::Roster;
use crate::service::request::{Edit, Job, Query};
use crate::service::tasks::TaskRow;
use crate::service::{leadless, teams};
use crate::sys::{clock, signals};
use anyhow::{Result, bail, ensure};
use std::time::Duration;

pub fn run(named: Option<&str>, worker: &args::NewWorker, unattended: bool, json: bool) -> Result<()> {
    let (spawn, is_in_a_team) = (request(worker, false, false)?, named.is_some() || caller::member()?.is_some());
    ensure!(
        !unattended || !is_in_a_team,
        Error::usage("a team is unattended as a whole, or not", "leave out --unattended")
    );
    let running = || {
        anyhow::Ok(
            teams::here_with_leads()?.into_iter().filter(|home| home.is_running() && !unattended).collect::<Vec<_>>(),
        )
    };
    let caller = match if is_in_a_team { vec![] } else { running()? } {
        _ if is_in_a_team => Caller::find(named)?,
        homes if homes.is_empty() => return alone(&spawn, unattended, json),
        homes => Caller::person(caller::only(homes)?)?,
    };
    caller.may_speak()?;
    let (task, interrupted) = (caller.ask::<TaskRow>(Job::Spawn(spawn))?, signals::postpone());
    let task = see_through(&caller, task.id, &interrupted, json)?;
    exit_by(&task, &format!("to try again run `orca task retry {}`", task.id))
}

/// In a team of its own.
fn alone(spawn: &crate::service::request::Spawn, unattended: bool, json: bool) -> Result<()> {
    ensure!(
        crate::kinds::calling().is_none(),
        Error::forbidden("this agent is not in a team", "run `orca join` first")
    );
    crate::tmux::check_version()?;
    let interrupted = signals::postpone();
    let (team, id) = leadless::for_one_task(spawn, unattended)?;
    let name = team.home.name.clone();
    output::note(&format!("started team {name} for this task"));
    let caller = Caller::Person(team.into());
    let task = see_through(&caller, id, &interrupted, json)?;
    if leadless::end_one_task(caller.team()?, interrupted.has_come())? {
        output::note(&format!(
            "team {name} is kept, since it has unlanded work or unread mail; name it with --team {name}, and delete it with `orca rm {name}`"
        ));
    }
    exit_by(&task, "its report says why")
}

/// Waits for a task to end, and prints its report.
fn see_through(caller: &Caller, id: TaskId, interrupted: &signals::Postponed, json: bool) -> Result<TaskRow> {
    let (task, mut said): (TaskRow, _) = (caller.ask(Query::Task { id })?, None);
    output::note(&headline(&task));
    // Nothing is marked until the report is printed, so a caller that is killed still gets it as mail.
    let outcome = || {
        let is_running = caller.ask::<Roster>(Query::Who)?.has_courier;
        let task: TaskRow = caller.ask(Query::Task { id })?;
        if !is_live(&task) {
            return Ok(Some(task));
        }
        if interrupted.has_come() {
            return caller.ask(Edit::Cancel { id }).inspect(|task| output::note(&headline(task))).map(Some);
        }
        ensure!(is_running, Error::failed(format!("the team has stopped with task {id} open"), "`orca` resumes it"));
        let stall: Option<String> = caller.ask(Query::Stall { id })?;
        if std::mem::replace(&mut said, stall.clone()) != stall {
            output::note(&stall.unwrap_or_default());
        }
        Ok(None)
    };
    let task = clock::poll(Duration::MAX, outcome)?.unwrap_or(task);
    if json {
        output::json(&task)?
    } else {
        output::say(task.report.as_deref().unwrap_or_default())?
    }
    output::note(&task.evidence);
    caller.ask::<()>(Edit::CollectReport { id }).map(|()| task)
}

fn exit_by(task: &TaskRow, advice: &str) -> Result<()> {
    match task.state {
        Progress::Done => Ok(()),
        state => bail!(Error::failed(format!("task {} {state}", task.id), advice)),
    }
}
