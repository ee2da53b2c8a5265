//! Tasks: how one is added, waits its turn and starts.

pub mod ending;
pub mod supervise;

use super::delivery::take;
use super::mail::{self, Letter, addresses};
use super::{Change, View, remote};
use crate::core::schedule::{self, Candidate, Move};
use crate::model::{
    Actor, AgentName, Assignee, Blocker, Error, Gate, Id, Party, Progress, Purpose, Role, Task, TaskId, TaskState,
};
use crate::store::agents::Member;
use crate::store::events::Topic;
use crate::sys::text;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_LIVE: usize = 1000;
const FINISHED_LISTED: u32 = 100;
const TITLE: usize = 100;
pub const HANDOFF: &str = "\n\n(This work is handed over to you. No report is expected.)";

#[derive(Serialize, Deserialize)]
pub struct TaskRow {
    pub id: TaskId,
    pub agent: Option<AgentName>,
    pub state: Progress,
    pub reason: Option<String>,
    pub from: Party,
    pub after: Vec<TaskId>,
    pub text: String,
    pub report: Option<String>,
    pub evidence: String,
    pub handoff: bool,
    /// No courier runs, so nothing will come of it until `orca` is run.
    pub team_stopped: bool,
}

pub fn row(view: &View, task: Task) -> Result<TaskRow> {
    let (text, report) = view.db.task_texts(task.id)?;
    let (agent, state, reason) = (task.worker().cloned(), task.progress(), task.reason());
    let Task { id, giver: from, after, evidence, handoff, .. } = task;
    Ok(TaskRow {
        id,
        agent,
        state,
        reason,
        from,
        after,
        text,
        report,
        evidence,
        handoff,
        team_stopped: view.home.info.stopped,
    })
}

pub fn list(view: &View) -> Result<Vec<TaskRow>> {
    view.db.recent_tasks(FINISHED_LISTED)?.into_iter().map(|task| row(view, task)).collect()
}

pub fn title(text: &str) -> String {
    text::line(text, TITLE)
}

/// The worker that `actor` names for a task of `giver`'s.
fn assignee(view: &View, actor: &Actor, giver: &Party, name: &str) -> Result<Assignee> {
    let agent = addresses::resolve(view, actor, name)?;
    let name = agent.name;
    ensure!(
        actor.agent() != Some(&name),
        Error::refused(format!("{name} is you"), "give the task to another, or do it")
    );
    ensure!(!giver.is(&name), Error::refused(format!("{name} gave this task"), "give it to another"));
    ensure!(
        agent.joined.is_none() || view.db.session(&name)?.is_alive(),
        Error::refused(format!("{name} has left"), "run `orca who`")
    );
    Ok(Assignee::Worker(name))
}

/// `orca task add`.
pub fn give(cx: &Change, actor: &Actor, text: &str, to: Option<&str>, after: &[TaskId], gate: bool) -> Result<Task> {
    let assignee = to.map_or(Ok(Assignee::Anyone), |name| assignee(cx, actor, &actor.into(), name))?;
    add(
        cx,
        Task {
            after: after.into(),
            gate: if gate { Gate::Closed } else { Gate::None },
            ..Task::new(actor.into(), assignee)
        },
        text,
    )
}

pub fn add(cx: &Change, task: Task, text: &str) -> Result<Task> {
    mail::check_length(text)?;
    ensure!(
        cx.db.live_tasks()?.len() < MAX_LIVE,
        Error::refused(format!("{MAX_LIVE} tasks are open"), "finish some, or run `orca task cancel ID`")
    );
    task.after.iter().try_for_each(|&id| cx.db.task(id).map(drop))?;
    let task = Task { title: title(text), ..task };
    let id = cx.tx.add_task(&task, text)?;
    cx.tx.record(Topic::Task, task.giver, &format!("added task {id}: {}", task.title), cx.now)?;
    advance(cx)?;
    cx.db.task(id)
}

/// What [`advance`] would do.
pub fn pending_moves(view: &View) -> Result<Vec<(TaskId, Move)>> {
    let live = view.db.live_tasks()?;
    let waiting: Vec<&Task> = live.iter().filter(|task| matches!(task.state, TaskState::Waiting(_))).collect();
    if waiting.is_empty() {
        return Ok(vec![]);
    }
    let mut earlier: BTreeMap<TaskId, Progress> = live.iter().map(|task| (task.id, task.progress())).collect();
    for &id in waiting.iter().flat_map(|task| &task.after) {
        if !earlier.contains_key(&id) {
            earlier.extend(view.db.find_task(id)?.map(|task| (id, task.progress())));
        }
    }
    let candidate = |Member { agent, session }| Candidate {
        name: agent.name,
        role: agent.role,
        lead: agent.lead,
        state: session.state(),
        has_worktree: agent.worktree.is_some(),
    };
    Ok(schedule::plan(&live, &earlier, &view.db.members()?.into_iter().map(candidate).collect::<Vec<_>>()))
}

/// Starts every waiting task that can start, and notes why the others cannot.
pub fn advance(cx: &Change) -> Result<()> {
    for (id, next) in pending_moves(cx)? {
        let task = cx.db.task(id)?;
        match next {
            Move::Start(worker) => start(cx, task, worker)?,
            // The courier does it, since a sandbox cannot.
            Move::Prepare(worker) => cx.tx.update_task(&Task { state: TaskState::Preparing { worker }, ..task })?,
            Move::Wait(blocker) => {
                // Its receipt says so if that is how it starts.
                if blocker == Blocker::NoWorker && task.state != TaskState::Waiting(Blocker::Unscheduled) {
                    mail::notify(cx, &task.giver, &format!("Task {id} is ready, but {blocker}."))?;
                }
                cx.tx.update_task(&Task { state: TaskState::Waiting(blocker), ..task })?;
            }
        }
    }
    Ok(())
}

/// The outcome of the courier's work on a task's worktree.
pub fn prepared(cx: &Change, id: TaskId, worker: &AgentName, outcome: Result<()>) -> Result<()> {
    let task = cx.db.task(id)?;
    match outcome {
        _ if task.state != (TaskState::Preparing { worker: worker.clone() }) => Ok(()),
        Ok(()) => start(cx, task, worker.clone()),
        Err(error) => ending::fail(cx, task, &format!("It could not start: {error:#}")),
    }
}

fn start(cx: &Change, task: Task, worker: AgentName) -> Result<()> {
    let mut body = cx.db.task_texts(task.id)?.0;
    for &earlier in &task.after {
        body += &report_for(cx, earlier, &worker)?;
    }
    if task.handoff {
        body += HANDOFF;
    }
    let attempt = task.attempt + 1;
    let letter = Letter { purpose: Purpose::Task { task: task.id, attempt }, ..Letter::new(task.giver.clone(), &body) };
    let mail = mail::post_to(cx, &worker, &letter)?.id;
    cx.tx.record(Topic::Task, &worker, &format!("started task {}", task.id), cx.now)?;
    cx.tx.update_task(&Task { attempt, state: TaskState::Running { worker, mail, since: cx.now }, ..task })
}

/// An earlier task's report, as it is added to the text of one that comes after it.
fn report_for(view: &View, earlier: TaskId, reader: &AgentName) -> Result<String> {
    let (reader, report) = (view.db.agent(reader)?, view.db.task_texts(earlier)?.1.unwrap_or_default());
    let author = view
        .db
        .find_task(earlier)?
        .and_then(|task| task.worker().cloned())
        .map(|name| view.db.find_agent(&name))
        .transpose()?
        .flatten();
    let by = author.map(|author| match (&author.worktree, &reader.worktree) {
        (None, _) => format!(" by {}", author.name),
        (Some(_), Some(_)) => format!(" by {}, whose work is in your worktree", author.name),
        (Some(slug), None) => format!(
            " by {}, whose work is in {} until `orca-worktree merge {slug}`",
            author.name,
            author.checkout.display()
        ),
    });
    // A file here is of no use on another machine.
    let report = if reader.is_here() { take::inline(view, &reader.name, earlier.into(), &report)? } else { report };
    Ok(format!("\n\nReport on task {earlier}{}:\n{report}", by.unwrap_or_default()))
}

/// The id by which `orca show` gives a task. On a host, a message may have the task's own.
pub fn shown_as(view: &View, task: &Task) -> Id {
    task.mail().filter(|_| remote::is_host(view.home)).map_or(task.id.into(), Id::from)
}

/// The task that a report from `name` would settle: one that it has actually been handed.
pub fn in_hand(view: &View, name: &AgentName) -> Result<Option<Task>> {
    let Some((mail, task)) = view.db.running_task(name)?.and_then(|task| Some((task.mail()?, task))) else {
        return Ok(None);
    };
    Ok(view.db.status_of(mail)?.is_some_and(|status| status.is_out()).then_some(task))
}

/// Whether `actor` is the person, `party` itself, or a lead above it. A lead may act for the person.
pub fn commands(view: &View, actor: &Actor, party: &Party) -> Result<bool> {
    Ok(match (actor, party) {
        (Actor::Person, _) => true,
        (Actor::Agent(own), Party::Person) => view.db.agent(own)?.role == Role::Lead,
        (Actor::Agent(own), Party::Agent(name)) => view.db.line_of(name)?.iter().any(|agent| agent.name == *own),
        (Actor::Agent(_), Party::Orca | Party::Foreign(..)) => false,
    })
}
