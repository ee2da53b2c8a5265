//! Commands on tasks.

use super::args::{self, TaskCommand};
use super::caller::Caller;
use super::output;
use super::worktree::perform;
use crate::model::{Error, Id, NewWorker, Progress, TaskId};
use crate::service::agents::Roster;
use crate::service::request::{Edit, Job, Query, Spawn};
use crate::service::tasks::TaskRow;
use crate::service::tasks::ending::Reported;
use crate::sys::{clock, text};
use crate::worktree::{Op, Outcome, scripts};
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use std::time::Duration;

fn is_live(task: &TaskRow) -> bool {
    matches!(task.state, Progress::Waiting | Progress::Running)
}

fn task_ids(ids: &[Id]) -> Vec<TaskId> {
    ids.iter().map(|id| id.as_task()).collect()
}

fn headline(task: &TaskRow) -> String {
    let agent = task.agent.as_ref().map(|name| format!(" for {name}")).unwrap_or_default();
    let reason = task.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("task {}{agent}: {}{reason}", task.id, task.state)
}

fn receipt(caller: &Caller, task: &TaskRow, json: bool) -> Result<()> {
    let next = match is_live(task) {
        true if task.team_stopped => "; but first run `orca`, since the team is stopped",
        true if task.handoff => "; no report will come",
        true if caller.is_person() => "; its report comes to `orca inbox`",
        true => "; end your turn, and its report will wake you",
        false => "",
    };
    if json { output::json(task) } else { output::say(headline(task) + next) }
}

pub fn task(caller: &Caller, command: TaskCommand, json: bool) -> Result<()> {
    let edit = match command {
        TaskCommand::List => return list(&caller.ask::<Vec<TaskRow>>(Query::Tasks)?, json),
        TaskCommand::Add { text, to, after, gate } => {
            Edit::AddTask { text: text.read()?, to, after: task_ids(&after), gate }
        }
        TaskCommand::Cancel { id } => Edit::Cancel { id: id.as_task() },
        TaskCommand::Retry { id, to } => Edit::Retry { id: id.as_task(), to },
    };
    caller.may_speak()?;
    receipt(caller, &caller.ask(edit)?, json)
}

fn list(rows: &[TaskRow], json: bool) -> Result<()> {
    output::list(json, rows, ["ID", "STATE", "AGENT", "AFTER", "TASK", "REPORT OR REASON"], |row| {
        let after: Vec<String> = row.after.iter().map(TaskId::to_string).collect();
        let outcome =
            row.report.as_ref().or(row.reason.as_ref()).map(|words| text::line(words, 80)).unwrap_or_default();
        let agent = row.agent.as_deref().unwrap_or_default().into();
        [row.id.to_string(), row.state.to_string(), agent, after.join(","), text::line(&row.text, 40), outcome]
    })
}

pub fn show(task: &TaskRow, json: bool) -> Result<()> {
    if json {
        return output::json(task);
    }
    let report =
        task.report.as_ref().map(|report| format!("\n\nreport:\n{report}\n{}", task.evidence)).unwrap_or_default();
    output::say(format!("{}\n{}{}", headline(task), task.text, report.trim_end()))
}

pub fn done(caller: &Caller, report: &str, failed: bool, json: bool) -> Result<()> {
    match caller.ask(Edit::Done { report: report.into(), failed })? {
        Reported::Settled(task) => receipt(caller, &task, json),
        Reported::PassedOn { to } => bail!(Error::refused(
            format!("you have no open task, so this settles nothing; {to} will see it later"),
            format!("to wake them run `orca send {to} TEXT`")
        )),
    }
}

fn open_worker(caller: &Caller, args: &args::NewWorker, keep_open: bool, handoff: bool) -> Result<TaskRow> {
    let args::NewWorker { text, name, agent, model, worktree, after, on } = args;
    let worker = NewWorker {
        name: name.clone(),
        program: agent.clone(),
        model: model.clone(),
        worktree: worktree.clone(),
        host: on.clone(),
        keep_open,
    };
    let request = Spawn { text: text.read()?, worker, after: task_ids(after), handoff };
    let checkout = match caller {
        Caller::Person(team) => team.home.info.checkout.clone(),
        Caller::Agent(folder) => folder.about()?.checkout,
    };
    let prepared =
        prepare_worktree(caller, &checkout, &request.worker).context("spawn failed at making the worktree")?;
    let undo = |slug: &String| drop(perform(&checkout, &Op::Remove { slug: slug.clone(), force: false }));
    caller.ask(Job::Spawn(request)).inspect_err(|_| prepared.iter().for_each(undo))
}

/// Makes a new worker's worktree if that takes a set-up command, which the courier never runs.
fn prepare_worktree(caller: &Caller, checkout: &Path, worker: &NewWorker) -> Result<Option<String>> {
    let (Some(slug), None) = (&worker.worktree, &worker.host) else { return Ok(None) };
    if scripts::line(checkout, scripts::SETUP)?.is_none() {
        return Ok(None);
    }
    let Outcome::Listed { trees, .. } = perform(checkout, &Op::List { saved: false })? else { return Ok(None) };
    if trees.iter().any(|tree| tree.slug == *slug) {
        return Ok(None);
    }
    let own = if let Caller::Agent(folder) = caller { folder.about()?.worktree } else { None };
    let from = trees.iter().find(|tree| Some(&tree.slug) == own.as_ref()).map(|tree| tree.revision());
    perform(checkout, &Op::Create { slug: slug.clone(), from, successor_of: None }).map(|_| Some(slug.clone()))
}

pub fn spawn(caller: &Caller, worker: &args::NewWorker, keep_open: bool, handoff: bool, json: bool) -> Result<()> {
    receipt(caller, &open_worker(caller, worker, keep_open, handoff)?, json)
}

pub fn run(caller: &Caller, worker: &args::NewWorker, json: bool) -> Result<()> {
    let task = open_worker(caller, worker, false, false)?;
    let id = task.id;
    output::note(&headline(&task));
    // Nothing is marked until the report is printed, so a caller that gives up waiting still gets it as mail.
    let outcome = || {
        let task: TaskRow = caller.ask(Query::Task { id })?;
        let is_running = !is_live(&task) || caller.ask::<Roster>(Query::Who)?.has_courier;
        ensure!(is_running, Error::failed(format!("the team has stopped with task {id} open"), "`orca` resumes it"));
        Ok((!is_live(&task)).then_some(task))
    };
    let task = clock::poll(Duration::MAX, outcome)?.unwrap_or(task);
    if json {
        output::json(&task)?
    } else {
        output::say(task.report.as_deref().unwrap_or_default())?
    }
    caller.ask::<()>(Edit::CollectReport { id })?;
    match task.state {
        Progress::Done => Ok(()),
        state => bail!(Error::failed(format!("task {id} {state}"), format!("to try again run `orca task retry {id}`"))),
    }
}
