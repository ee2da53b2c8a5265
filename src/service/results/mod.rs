//! What becomes of a task's work: it is frozen at `done`, committed, checked, reviewed and landed, or sent back.
//! This file has the changes of state. The slow steps are the courier's jobs.

pub mod diff;
pub mod landing;
pub mod logs;
pub mod merge;
pub mod prepare;
pub mod review;
pub mod saving;
pub mod submit;
pub mod verify;

use super::tasks::{self, ending};
use super::{Change, View, mail};
use crate::core::results::{self, MOST_RETURNS};
use crate::model::{Agent, Check, Clock, Objection, Obstacle, Party, Progress, Setback, Stage, Task, TaskState};
use crate::store::events::Topic;
use crate::worktree::short;
use anyhow::{Context, Result};

/// The worktree in which an agent's tasks have results. One that it shares with its lead, or that the person
/// started it in, is not orca's to clear or commit in.
pub fn own_tree(agent: &Agent, lead: Option<&Agent>) -> Option<String> {
    agent.worktree.clone().filter(|_| agent.joined.is_none() && lead.is_none_or(|lead| lead.worktree != agent.worktree))
}

pub fn own_tree_of(view: &View, agent: &Agent) -> Result<Option<String>> {
    Ok(own_tree(agent, agent.lead.as_ref().map(|lead| view.db.find_agent(lead)).transpose()?.flatten().as_ref()))
}

/// Takes a task on from the stage that it has `passed`, or from its worker's `done`.
/// Where it is not known that there is no check, `may_have_check` leaves that to the job.
pub fn go_on(cx: &Change, task: Task, passed: Option<Stage>, may_have_check: bool) -> Result<Task> {
    let worker = task.worker().context("it has no worker")?.clone();
    // In a backlog, a long queue or a reviewer's wait must not fail work that is finished.
    let clock = if task.is_tended() { Clock::Stopped } else { task.clock.running(cx.now) };
    let mut task = Task { hold: None, setback: None, clock, ..task };
    let Some(mut stage) = results::next_stage(&task, passed, may_have_check) else {
        let report = cx.db.task_texts(task.id)?.1.unwrap_or_default();
        return ending::settle(cx, task, (&worker).into(), &report, false);
    };
    match stage {
        Stage::Reviewing(_) => stage = Stage::Reviewing(Some(review::request(cx, &task)?)),
        Stage::Landing => {
            if let Err(refusal) = landing::enqueue(cx, &mut task) {
                mail::notify(cx, &task.giver, &format!("Task {} will not land by itself: {refusal:#}", task.id))?;
                return go_on(cx, Task { landing: None, ..task }, Some(Stage::Committing), true);
            }
        }
        Stage::Committing | Stage::Checking => {}
    }
    let task = Task { state: TaskState::Verifying { worker, stage }, ..task };
    cx.tx.update_task(&task).map(|()| task)
}

/// Gives a result back to its worker, which costs its giver no turn. After too many returns the task fails.
pub fn send_back(cx: &Change, mut task: Task, setback: Setback) -> Result<Task> {
    let worker = task.worker().context("it has no worker")?.clone();
    task.check = (setback.objection == Objection::Check).then_some(Check::Failed);
    task.work.iter_mut().for_each(|work| work.is_squashed |= setback.objection == Objection::Hook);
    task.landing.iter_mut().for_each(|landing| landing.is_moving = false);
    if cx.db.find_agent(&worker)?.is_none() {
        let report = format!("Its worker is gone, and {}.\n{}", setback.why, setback.details);
        return ending::settle(cx, Task { setback: Some(setback), ..task }, Party::Orca, &report, true);
    }
    let Some(returns) = results::returns_after(task.returns, setback.objection) else {
        let Setback { why, details, .. } = &setback;
        let said = cx.db.task_texts(task.id)?.1.unwrap_or_default();
        let report = format!(
            "It was sent back {MOST_RETURNS} times, and then {why}.\n{details}\n\n{worker}'s last report: {said}"
        );
        return ending::settle(cx, Task { setback: Some(setback), ..task }, Party::Orca, &report, true);
    };
    cx.tx.record(Topic::Task, &worker, &format!("task {} sent back: {}", task.id, setback.why), cx.now)?;
    let id = task.id;
    cx.tx.update_task(&Task {
        returns,
        setback: Some(setback),
        hold: None,
        state: TaskState::Returned { worker },
        ..task
    })?;
    tasks::advance(cx)?;
    cx.db.task(id)
}

/// The mail that brings a result back.
pub fn words_of_return(task: &Task, setback: &Setback) -> String {
    let Setback { objection, why, details } = setback;
    let conflicts = task.work.iter().map(|work| &work.conflicts).find(|files| !files.is_empty());
    let advice = match (objection, conflicts) {
        (_, Some(files)) => format!(
            "Your worktree now has your work on top of the newest base. Resolve the conflict markers in {}, by editing only; \
             a file without markers holds one side's version.",
            crate::worktree::names(files)
        ),
        (Objection::Conflict, None) => {
            "Your worktree has your work as it stands on the base; see that it is right.".into()
        }
        (Objection::Hook, _) => {
            "Fix that. If it is the commit's subject that was refused, give one with `orca done --subject`.".into()
        }
        (Objection::Check, _) => "Fix that.".into(),
        (Objection::Review | Objection::Rejected, _) => "Deal with that.".into(),
    };
    let count = match objection {
        Objection::Rejected => String::new(),
        _ => format!(" (return {} of {MOST_RETURNS})", task.returns),
    };
    let details = if details.is_empty() { String::new() } else { format!("\n\n{details}\n") };
    format!(
        "Task {0} is back with you{count}: {why}.{details}\n{advice} Then run `orca done REPORT` again, with a report on the whole \
         task. `orca show {0}` has the task and its logs.",
        task.id
    )
}

/// Makes a result wait for something that is not its worker's to put right. Whoever waits for it hears once.
pub fn hold(cx: &Change, mut task: Task, obstacle: Obstacle, why: String) -> Result<()> {
    let is_news = task.hold.as_ref().is_none_or(|hold| hold.obstacle != obstacle);
    task.landing.iter_mut().for_each(|landing| landing.is_moving = false);
    if is_news {
        let words = format!("Task {} waits: {why}. Orca goes on by itself once that is cleared.", task.id);
        cx.tx.record(Topic::Task, Party::Orca, &format!("task {} waits: {why}", task.id), cx.now)?;
        let waiter = task.landing.as_ref().map_or(&task.giver, |landing| &landing.by);
        // The person sees it among their needs.
        if obstacle != Obstacle::OtherWork && *waiter != Party::Person && !task.handoff {
            landing::tell(cx, waiter, task.id, &words)?;
        }
    }
    cx.tx.update_task(&Task {
        hold: Some(results::hold(task.hold.as_ref(), obstacle, why, cx.now)),
        clock: Clock::Stopped,
        ..task
    })
}

/// Where a task's result stands, as orca knows it. It goes before the evidence from git.
pub fn standing(task: &Task) -> String {
    if task.reviews.is_some() || task.is_live() {
        return String::new();
    }
    let (id, mut parts) = (task.id, Vec::new());
    if task.progress() == Progress::Done {
        parts.push(
            if task.check == Some(Check::Passed) { "the check passed" } else { "nothing was checked" }.to_owned(),
        );
        parts.extend(task.terms.review.as_ref().map(|reviewer| format!("{reviewer} approved it")));
    }
    if let Some(work) = &task.work {
        parts.push(match (task.progress(), &work.landed, work.to_land(), work.saved()) {
            (Progress::Done, Some(landed), ..) => {
                format!("it landed on {} as {}", short(&work.branch), landed.end.short())
            }
            (Progress::Done, None, Some(result), _) => {
                format!("its result is commit {}, for `orca diff {id}` and `orca land {id}`", result.end.short())
            }
            (Progress::Done, ..) => "it changed nothing".into(),
            (.., Some(saved)) => format!("its work is saved as commit {}, for `orca diff {id}`", saved.end.short()),
            _ if work.frozen.is_some() => "it changed nothing".into(),
            _ => format!("its work is in the worktree {}, for `orca diff {id}`", work.slug),
        });
    }
    parts.join("; ")
}

pub fn evidence(task: &Task) -> String {
    [standing(task), task.evidence.clone()].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}
