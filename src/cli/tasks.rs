//! Commands on tasks.

use super::args::{self, TaskCommand};
use super::caller::Caller;
use super::output;
use crate::model::{Error, Id, NewWorker, Progress, TaskId};
use crate::service::request::{Edit, Job, NewTask, Query, Spawn};
use crate::service::tasks::TaskRow;
use crate::service::tasks::ending::Reported;
use crate::sys::text;
use anyhow::{Result, bail};

/// How much of the end of its logs a task is shown with. `--json` has all that is kept.
const LOG_SHOWN: usize = 8000;

pub fn is_live(task: &TaskRow) -> bool {
    matches!(task.state, Progress::Waiting | Progress::Running)
}

fn task_ids(ids: &[Id]) -> Vec<TaskId> {
    ids.iter().map(|id| id.as_task()).collect()
}

pub fn headline(task: &TaskRow) -> String {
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
        TaskCommand::Add { text, to, after, gate, terms } => {
            Edit::AddTask(NewTask { text: text.read()?, to, after: task_ids(&after), gate, terms: (&terms).into() })
        }
        TaskCommand::Reject { id, text } => Edit::Reject { id: id.as_task(), words: text.read()? },
        TaskCommand::Cancel { id } => Edit::Cancel { id: id.as_task() },
        TaskCommand::Discard { id } => Edit::Discard { id: id.as_task() },
        TaskCommand::Retry { id, to } => Edit::Retry { id: id.as_task(), to },
    };
    caller.may_speak()?;
    receipt(caller, &caller.ask(edit)?, json)
}

fn list(rows: &[TaskRow], json: bool) -> Result<()> {
    let (heads, tone) =
        (["ID", "STATE", "AGENT", "AFTER", "TASK", "REPORT OR REASON"], |row: &TaskRow| row.state.into());
    output::list_with_tones(json, rows, heads, tone, |row| {
        let after: Vec<String> = row.after.iter().map(TaskId::to_string).collect();
        let state = if row.landed.is_some() { "landed".into() } else { row.state.to_string() };
        let outcome =
            row.reason.as_ref().or(row.report.as_ref()).map(|words| text::line(words, 80)).unwrap_or_default();
        let agent = row.agent.as_deref().unwrap_or_default().into();
        [row.id.to_string(), state, agent, after.join(","), text::line(&row.text, 40), outcome]
    })
}

pub fn show(task: &TaskRow, json: bool) -> Result<()> {
    if json { output::json(task) } else { output::say(in_full(task, LOG_SHOWN)) }
}

/// With its report, and that many bytes of its logs.
pub fn in_full(task: &TaskRow, log_shown: usize) -> String {
    let report =
        task.report.as_ref().map(|report| format!("\n\nreport:\n{report}\n{}", task.evidence)).unwrap_or_default();
    let log = task.log.as_ref().map(|log| format!("\n\nlog:\n{}", text::ending(log, log_shown))).unwrap_or_default();
    format!("{}\n{}{}{log}", headline(task), task.text, report.trim_end())
}

pub fn done(caller: &Caller, report: String, failed: bool, subject: Option<String>, json: bool) -> Result<()> {
    match caller.ask(Edit::Done { report, failed, subject })? {
        Reported::Settled(task) if is_live(&task) && !json => output::say(format!(
            "task {} is handed in, and {}; end your turn, and you will be woken if it comes back",
            task.id,
            task.reason.unwrap_or_default()
        )),
        Reported::Settled(task) => receipt(caller, &task, json),
        Reported::PassedOn { to } => bail!(Error::refused(
            format!("you have no open task, so this settles nothing; {to} will see it later"),
            format!("to wake them run `orca send {to} TEXT`")
        )),
    }
}

pub fn request(args: &args::NewWorker, keep_open: bool, handoff: bool) -> Result<Spawn> {
    let args::NewWorker { text, name, agent, model, worktree, after, on, terms } = args;
    let worker = NewWorker {
        name: name.clone(),
        program: agent.clone(),
        model: model.clone(),
        worktree: worktree.clone(),
        host: on.clone(),
        keep_open,
        is_for_one_task: false,
    };
    Ok(Spawn { text: text.read()?, worker, after: task_ids(after), handoff, terms: terms.into() })
}

pub fn spawn(caller: &Caller, worker: &args::NewWorker, keep_open: bool, handoff: bool, json: bool) -> Result<()> {
    receipt(caller, &caller.ask(Job::Spawn(request(worker, keep_open, handoff)?))?, json)
}
