//! Tasks: how one is added, waits its turn and starts.

pub mod ending;
pub mod supervise;
pub mod timeout;

use super::crew::spawn;
use super::delivery::take;
use super::mail::{self, Letter, addresses, questions};
use super::request::NewTask;
use super::{Change, View, health, remote, results};
use crate::core::schedule::{self, Candidate, Move};
use crate::core::supervision::question_to_person;
use crate::model::{
    Actor, AgentName, Assignee, Blocker, Check, CommitId, Error, Gate, Id, Message, Party, Progress, Purpose, Role,
    Spend, Task, TaskId, TaskState, Tending, Tokens, Way,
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
    pub way: Way,
    pub reason: Option<String>,
    pub from: Party,
    pub after: Vec<TaskId>,
    pub text: String,
    pub report: Option<String>,
    pub evidence: String,
    pub handoff: bool,
    /// Its result, and what that became on the branch.
    pub commit: Option<CommitId>,
    pub landed: Option<CommitId>,
    pub has_changes: bool,
    /// The commit that saves the work of one that was not done.
    pub saved: Option<CommitId>,
    pub check: Option<Check>,
    /// The kind or profile that is to approve it, and has if it is done.
    pub review: Option<String>,
    pub returns: u8,
    /// The task whose result it reviews.
    pub reviews: Option<TaskId>,
    /// Since it reached a worker, until it ended.
    pub seconds: Option<f64>,
    pub tokens: Tokens,
    pub dollars: Option<f64>,
    /// Of its checks and hooks. Only `show` gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// No courier runs, so nothing will come of it until `orca` is run.
    pub team_stopped: bool,
}

/// Why it waits, in words. `questions` are those whose askers still wait.
pub fn reason(task: &Task, questions: &[Message]) -> Option<String> {
    let asked = task.worker().filter(|_| task.is_running()).and_then(|name| question_to_person(name, questions));
    asked.map(|asked| format!("it waits for the person's answer to #{}", asked.id)).or_else(|| task.reason())
}

pub fn row(view: &View, task: Task) -> Result<TaskRow> {
    let questions = if task.is_running() { questions::live(view)? } else { vec![] };
    describe(view, task, &questions)
}

pub fn rows(view: &View, tasks: Vec<Task>) -> Result<Vec<TaskRow>> {
    let questions = questions::live(view)?;
    tasks.into_iter().map(|task| describe(view, task, &questions)).collect()
}

fn describe(view: &View, task: Task, questions: &[Message]) -> Result<TaskRow> {
    let (text, report) = view.db.task_texts(task.id)?;
    let parent =
        task.after.first().filter(|_| task.is_in_backlog()).map(|&id| view.db.find_task(id)).transpose()?.flatten();
    let behind = parent
        .filter(|parent| parent.progress() != Progress::Done)
        .map(|parent| Blocker::After(parent.id, parent.progress()));
    let (agent, state, reason) =
        (task.worker().cloned(), task.progress(), behind.map(|behind| behind.to_string()).or(reason(&task, questions)));
    let Spend { tokens, dollars } = view.db.spent_on(task.id)?;
    let (way, end) = (task.way(), task.ended_at().unwrap_or(view.now));
    let (evidence, seconds) = (results::evidence(&task), task.started_at.map(|start| (end - start).as_seconds()));
    let Task { id, giver: from, after, handoff, check, returns, reviews, work, terms, .. } = task;
    let has_changes = work.as_ref().and_then(|work| work.result()).is_some_and(|result| !result.is_empty());
    let saved = work.as_ref().and_then(|work| work.saved()).filter(|_| state != Progress::Done).map(|saved| saved.end);
    let (commit, landed) = work.map(|work| (work.commit, work.landed.map(|landed| landed.end))).unwrap_or_default();
    Ok(TaskRow {
        id,
        agent,
        state,
        way,
        reason,
        from,
        after,
        text,
        report,
        evidence,
        handoff,
        commit: commit.filter(|_| reviews.is_none()),
        landed,
        has_changes,
        saved,
        check,
        review: terms.review,
        returns,
        reviews,
        seconds,
        tokens,
        dollars,
        log: None,
        team_stopped: view.home.info.stopped,
    })
}

pub fn list(view: &View) -> Result<Vec<TaskRow>> {
    rows(view, view.db.recent_tasks(FINISHED_LISTED)?)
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
pub fn give(cx: &Change, actor: &Actor, NewTask { text, to, after, gate, terms }: &NewTask) -> Result<Task> {
    let assignee = to.as_ref().map_or(Ok(Assignee::Anyone), |name| assignee(cx, actor, &actor.into(), name))?;
    let gate = if *gate { Gate::Closed } else { Gate::None };
    let task = Task { after: after.clone(), gate, terms: terms.clone(), ..Task::new(actor.into(), assignee) };
    ensure_worktree(cx, &task)?;
    terms.review.iter().try_for_each(|program| spawn::check_agent(cx, &health::config(cx.home).0, actor, program))?;
    add(cx, task, text)
}

/// Only work in a worktree of its own can land or be reviewed.
fn ensure_worktree(view: &View, task: &Task) -> Result<()> {
    let could_take = |agent: &Candidate| agent.owns_tree && task.worker().is_none_or(|worker| *worker == agent.name);
    ensure!(
        !task.terms.need_a_worktree()
            || task.is_tended()
            || matches!(task.assignee, Assignee::ToBeStarted { .. })
            || candidates(view)?.iter().any(could_take),
        Error::refused(
            "--land and --review need a worker with a worktree of its own",
            "give the task to `orca spawn`, or start the team with `orca --worktree`"
        )
    );
    Ok(())
}

pub fn add(cx: &Change, task: Task, text: &str) -> Result<Task> {
    ensure!(
        cx.db.live_tasks()?.len() < MAX_LIVE,
        Error::refused(format!("{MAX_LIVE} tasks are open"), "finish some, or run `orca task cancel ID`")
    );
    let id = insert(cx, task, text)?;
    advance(cx)?;
    cx.db.task(id)
}

/// Stores a task, and leaves starting it to the next [`advance`].
pub fn insert(cx: &Change, task: Task, text: &str) -> Result<TaskId> {
    mail::check_length(text)?;
    task.after.iter().try_for_each(|&id| cx.db.task(id).map(drop))?;
    let task = Task { title: title(text), landing: task.asked_landing(cx.now), ..task };
    let id = cx.tx.add_task(&task, text)?;
    cx.tx.record(Topic::Task, task.giver, &format!("added task {id}: {}", task.title), cx.now).map(|()| id)
}

fn candidates(view: &View) -> Result<Vec<Candidate>> {
    let members = view.db.members()?;
    let candidate = |Member { agent, session }: &Member| {
        let lead = members.iter().map(|member| &member.agent).find(|lead| agent.lead.as_ref() == Some(&lead.name));
        Candidate {
            name: agent.name.clone(),
            role: agent.role,
            lead: agent.lead.clone(),
            state: session.state(),
            worktree: agent.worktree.clone(),
            owns_tree: results::own_tree(agent, lead).is_some(),
            is_for_one_task: agent.is_for_one_task,
        }
    };
    Ok(members.iter().map(candidate).collect())
}

/// What [`advance`] would do.
pub fn pending_moves(view: &View) -> Result<Vec<(TaskId, Move)>> {
    let live = view.db.live_tasks()?;
    let waiting: Vec<&Task> =
        live.iter().filter(|task| matches!(task.state, TaskState::Waiting(_) | TaskState::Returned { .. })).collect();
    if waiting.is_empty() {
        return Ok(vec![]);
    }
    let mut earlier: BTreeMap<TaskId, Progress> = live.iter().map(|task| (task.id, task.progress())).collect();
    for &id in waiting.iter().flat_map(|task| &task.after) {
        if !earlier.contains_key(&id) {
            earlier.extend(view.db.find_task(id)?.map(|task| (id, task.progress())));
        }
    }
    Ok(schedule::plan(&live, &earlier, &candidates(view)?))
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
                // Its worker may do another task first, in the tree that was ready for it.
                cx.tx.update_task(&Task { state: TaskState::Waiting(blocker), skips_sync: false, ..task })?;
            }
        }
    }
    Ok(())
}

/// Hands a task, or its result that has come back, to a worker.
pub(super) fn start(cx: &Change, task: Task, worker: AgentName) -> Result<()> {
    let body = match &task.setback {
        Some(setback) => results::words_of_return(&task, setback),
        None => first_words(cx, &task, &worker)?,
    } + if task.handoff { HANDOFF } else { "" };
    let attempt = task.attempt + 1;
    let purpose = Purpose::Task { task: task.id, attempt };
    let letter = Letter { purpose, is_relayed: task.setback.is_some(), ..Letter::new(task.giver.clone(), &body) };
    let mail = mail::post_to(cx, &worker, &letter)?.id;
    cx.tx.record(Topic::Task, &worker, &format!("started task {}: {}", task.id, task.title), cx.now)?;
    let (started_at, state) = (task.started_at.or(Some(cx.now)), TaskState::Running { worker, mail, since: cx.now });
    let tending = task.tending.map(|tending| Tending { was_reminded: false, ..tending });
    cx.tx.update_task(&Task { attempt, started_at, clock: task.clock.running(cx.now), state, tending, ..task })
}

fn first_words(view: &View, task: &Task, worker: &AgentName) -> Result<String> {
    let mut body = view.db.task_texts(task.id)?.0;
    for &earlier in &task.after {
        body += &report_for(view, earlier, task, worker)?;
    }
    Ok(body + &task.reviews.map(|reviewed| results::review::diff_for(view, reviewed)).unwrap_or_default())
}

/// An earlier task's report, as it is added to the text of one that comes after it.
fn report_for(view: &View, id: TaskId, later: &Task, reader: &AgentName) -> Result<String> {
    let (reader, report) = (view.db.agent(reader)?, view.db.task_texts(id)?.1.unwrap_or_default());
    let earlier = view.db.find_task(id)?;
    let by = earlier.as_ref().and_then(Task::worker).map(|author| format!(" by {author}")).unwrap_or_default();
    let place = match (earlier.as_ref().and_then(|earlier| earlier.work.as_ref()), &later.work) {
        (Some(_), Some(_)) => ", whose work is in your worktree".into(),
        (Some(work), None) if work.to_land().is_some() => {
            format!(", whose work has not landed; `orca diff {id}` shows it")
        }
        _ => String::new(),
    };
    // A file here is of no use on another machine.
    let report = if reader.is_here() { take::inline(view, &reader.name, id.into(), &report)? } else { report };
    Ok(format!("\n\nReport on task {id}{by}{place}:\n{report}"))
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
pub fn may_direct(view: &View, actor: &Actor, party: &Party) -> Result<bool> {
    Ok(match (actor, party) {
        (Actor::Person, _) => true,
        (Actor::Agent(own), Party::Person) => view.db.agent(own)?.role == Role::Lead,
        (Actor::Agent(own), Party::Agent(name)) => view.db.line_of(name)?.iter().any(|agent| agent.name == *own),
        (Actor::Agent(_), Party::Orca | Party::Foreign(..)) => false,
    })
}
