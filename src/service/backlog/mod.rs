//! A backlog at work: the courier carries out [`Move`]s until none is left.

pub mod opening;

use super::crew::panes;
use super::home::{Errand, Home};
use super::mail::{self, questions};
use super::results::{review, saving};
use super::tasks::{self, ending, supervise};
use super::{Change, Team, View, usage};
use crate::core::backlog::{self, Move, Situation, Worker};
use crate::core::results::has_timed_out;
use crate::model::{
    Assignee, Backlog, Blocker, Clock, CommitId, Halt, NewWorker, Party, Task, TaskId, TaskState, Tending, Terms,
    count_of_tokens,
};
use crate::store::agents::Member;
use crate::store::events::Topic;
use crate::sys::text;
use crate::tmux::Tmux;
use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// `None` for a team without a backlog.
pub fn situation(view: &View) -> Result<Option<Situation>> {
    let Some(backlog) = view.db.backlog()? else { return Ok(None) };
    let (live, members, questions) = (view.db.live_tasks()?, view.db.members()?, questions::live(view)?);
    let (mut open, mut ready) = (Vec::new(), view.db.ready_in_backlog(backlog.orders.places)?);
    for task in &live {
        let worker = match members.iter().find(|member| task.is_running() && task.is_for(&member.agent.name)) {
            Some(member) => Some(Worker {
                program: &member.agent.program,
                session: &member.session,
                has_waking: view.db.has_waking(&member.agent.name)?,
                has_seen_task: tasks::in_hand(view, &member.agent.name)?.is_some(),
            }),
            None => None,
        };
        open.push((task.clone(), backlog::doing(task, worker, &questions, &live, view.now)));
        // A review that was put back is behind every item.
        if let Some(crate::model::Stage::Reviewing(Some(id))) = task.stage()
            && view.db.is_in_backlog(id)?
            && ready.iter().all(|other| other.id != id)
        {
            ready.push(view.db.task(id)?);
        }
    }
    let situation = Situation { backlog, open, ready, spent: 0, now: view.now };
    let needs_sum = situation.backlog.orders.budget.is_some() && situation.next().next().is_some();
    Ok(Some(Situation { spent: if needs_sum { view.db.spent()?.tokens.total() } else { 0 }, ..situation }))
}

pub fn pending_moves(view: &View) -> Result<Vec<Move>> {
    Ok(situation(view)?.map(|situation| situation.moves()).unwrap_or_default())
}

/// Whether nothing can move without the person, and the workers that have finished are gone.
pub fn has_settled(team: &Team) -> Result<bool> {
    team.read(|view| {
        let live = view.db.live_tasks()?;
        let is_leaving = |Member { agent, session }: &Member| {
            let is_kept = session.is_alive() && !session.is_free_to_close();
            agent.is_for_one_task && !is_kept && !live.iter().any(|task| task.is_for(&agent.name))
        };
        Ok(situation(view)?.is_none_or(|situation| situation.is_at_rest())
            && !view.db.members()?.iter().any(is_leaving))
    })
}

/// The courier's job.
pub fn tend(team: &Team) -> Result<()> {
    if team.store.backlog()?.is_some_and(|backlog| backlog.orders.budget.is_some()) {
        usage::collect_all(team)?;
    }
    // git and tmux are asked before the store is locked.
    let (mut saved, mut screens) = (BTreeMap::new(), BTreeMap::new());
    for next in pending_moves(&team.view())? {
        match next {
            Move::PutBack(id) => drop(saved.insert(id, saving::freeze(&team.home, &team.store.task(id)?))),
            Move::GiveUp(id) => screens.extend(last_screen(team, id).map(|screen| (id, screen))),
            _ => {}
        }
    }
    team.write(|cx| {
        pending_moves(cx)?.into_iter().try_for_each(|next| carry_out(cx, next, &mut saved, &screens))?;
        tasks::advance(cx)
    })
}

/// An agent without hooks has no other last words, and its pane is about to go.
fn last_screen(team: &Team, id: TaskId) -> Option<String> {
    let pane = panes::find(&team.home, team.store.task(id).ok()?.worker()?).ok()?;
    Some(panes::last_words(&Tmux::at(&team.home.info.socket), &pane.id))
}

fn change(cx: &Change, edit: impl FnOnce(&mut Backlog)) -> Result<()> {
    let mut backlog = cx.db.backlog()?.context("this team has no backlog")?;
    edit(&mut backlog);
    cx.tx.put_backlog(&backlog)
}

fn carry_out(
    cx: &Change,
    next: Move,
    saved: &mut BTreeMap<TaskId, Option<CommitId>>,
    screens: &BTreeMap<TaskId, String>,
) -> Result<()> {
    match next {
        Move::Start { task, program } => start(cx, cx.db.task(task)?, program),
        Move::Remind(id) => remind(cx, cx.db.task(id)?),
        Move::GiveUp(id) => {
            let task = cx.db.task(id)?;
            let name = task.worker().context("it has no worker")?.clone();
            let session = cx.db.session(&name)?;
            let screen = screens.get(&id).map_or("", String::as_str);
            let (how, words) = (supervise::how_it_stopped(&session), supervise::last_words(&session, screen));
            ending::fail(cx, task, &format!("{name} {how} without reporting, even after a reminder.{words}"))
        }
        Move::NoteLimit { program, until } => {
            cx.tx.record(
                Topic::Task,
                Party::Orca,
                &format!("{program} is at its usage limit until {}", until.local("%b %-d %H:%M")),
                cx.now,
            )?;
            change(cx, |backlog| _ = backlog.limits.insert(program, until))
        }
        Move::PutBack(id) => {
            let Some(frozen) = saved.remove(&id) else { return Ok(()) };
            put_back(cx, saving::noted(cx.db.task(id)?, frozen), "its worker is at a usage limit")
        }
        Move::StopClock(id) => cx.tx.update_task(&Task { clock: Clock::Stopped, ..cx.db.task(id)? }),
        Move::StartClock(id) => cx.tx.update_task(&Task { clock: Clock::RunsSince(cx.now), ..cx.db.task(id)? }),
        Move::HaltAtBudget => change(cx, |backlog| backlog.halt = Some(Halt::Budget)),
    }
}

/// Takes a task out of the backlog, for a fresh worker in a fresh tree.
fn start(cx: &Change, mut task: Task, program: String) -> Result<()> {
    let (id, orders) = (task.id, cx.db.backlog()?.context("this team has no backlog")?.orders);
    task.assignee = match task.reviews {
        Some(reviewed) => review::reviewer(cx, &cx.db.task(reviewed)?, Some(program))?,
        None => {
            task.terms = Terms { land: true, review: orders.review, timeout: orders.timeout };
            let names =
                (task.attempt + 1..).map(|n| if n == 1 { format!("worker-{id}") } else { format!("worker-{id}-{n}") });
            let name = names.into_iter().find(|name| cx.db.find_agent(name).ok().flatten().is_none());
            let worktree = Some(format!("item-{id}-{}", text::token(4)));
            let worker =
                NewWorker { name, worktree, program: Some(program), is_for_one_task: true, ..NewWorker::default() };
            Assignee::ToBeStarted { worker: worker.into(), approved: true }
        }
    };
    task.state = TaskState::Waiting(Blocker::WorkerStarting);
    cx.tx.update_task(&Task { landing: task.asked_landing(cx.now), ..task })
}

fn remind(cx: &Change, task: Task) -> Result<()> {
    let (id, worker) = (task.id, task.worker().context("it has no worker")?.clone());
    let words = format!(
        "You have stopped with task {id} still open. Finish it and run `orca done REPORT`, or run `orca done --failed WHY`, \
         or `orca ask human QUESTION`. If you stop again without one of these, the task fails."
    );
    mail::notify(cx, &(&worker).into(), &words)?;
    cx.tx.record(Topic::Task, &worker, &format!("stopped without reporting, and was reminded of task {id}"), cx.now)?;
    cx.tx.update_task(&Task { tending: task.tending.map(|tending| Tending { was_reminded: true, ..tending }), ..task })
}

/// Takes a task from its worker, to wait its turn again.
pub(super) fn put_back(cx: &Change, task: Task, why: &str) -> Result<()> {
    ending::recall(cx, &Party::Orca, &task)?;
    cx.tx.record(
        Topic::Task,
        Party::Orca,
        &format!("task {} goes back to the backlog: {}", task.id, text::line(why, 200)),
        cx.now,
    )?;
    cx.tx.set_report(task.id, None)?;
    cx.tx.update_task(&task.afresh(Assignee::Anyone))
}

/// Ends one of its tasks. An item whose review cannot be had fails with it.
pub(super) fn settle(cx: &Change, task: Task, report: &str, failed: bool) -> Result<Task> {
    // A hard item runs out of time, or keeps coming back, whatever the next one does.
    let is_own_fault = has_timed_out(&task, cx.now) || task.setback.is_some() && !task.is_running();
    let reviewed = review::reviewed_by(cx, &task)?;
    let task = ending::close(cx, task, report, failed)?;
    match reviewed {
        Some(item) => drop(settle(cx, item, &format!("Its review failed: {report}"), true)?),
        None if failed && is_own_fault => {}
        None => change(cx, |backlog| backlog::note_end(backlog, task.id, failed.then_some(report)))?,
    }
    Ok(task)
}

/// The command that goes on with a team's backlog, on the same terms.
pub fn command(home: &Home) -> String {
    match &home.info.errand {
        Some(Errand::Backlog(Some(file))) => {
            format!("orca backlog {}", text::shell_word(&file.to_string_lossy()))
        }
        _ => "orca backlog -".into(),
    }
}

/// Why it has halted, if it has.
pub fn why_halted(Backlog { halt, orders, .. }: &Backlog) -> Option<String> {
    Some(match halt.as_ref()? {
        Halt::Budget => {
            let budget = count_of_tokens(orders.budget.unwrap_or_default());
            format!("the backlog has used its budget of {budget} tokens, and starts nothing new; is it to go on?")
        }
        Halt::Failures { words, .. } => {
            format!("the backlog has stopped, since one task after another fails in the same way: {words}")
        }
    })
}
