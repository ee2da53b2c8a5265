//! Taking away a worker that was opened for one task, and its worktree, once that task is over or has gone to another.

use super::{closing, panes, trees};
use crate::model::{AgentName, Party, Progress, Span, Task, TaskState};
use crate::service::mail::questions;
use crate::service::results::saving;
use crate::service::tasks::ending;
use crate::service::{Change, Team, View, usage};
use crate::store::agents::Member;
use crate::sys::{clock, process};
use anyhow::Result;
use std::time::Duration;

/// How long it may go on after its task is done, unless the person has taken it up.
const LAST_TURN_TAKES: Span = Span::seconds(30);
/// It writes the last of its transcript as it ends.
const ENDS_WITHIN: Duration = Duration::from_secs(5);

pub fn is_due(view: &View, Member { agent, session }: &Member, live: &[Task]) -> Result<bool> {
    if !agent.is_for_one_task || live.iter().any(|task| task.is_for(&agent.name)) {
        return Ok(false);
    }
    Ok(match view.db.last_task(&agent.name)? {
        _ if !session.is_alive() => true,
        Some(task @ Task { state: TaskState::Ended { at, .. }, .. }) if task.progress() == Progress::Done => {
            session.is_free_to_close() && view.now.is_past(at, LAST_TURN_TAKES)
        }
        _ => true,
    })
}

/// Nothing may wait for an agent that is gone, or be waited for by it.
fn release_from_duties(cx: &Change, name: &AgentName) -> Result<()> {
    for task in cx.db.live_tasks()?.into_iter().filter(|task| task.giver.is(name)) {
        ending::call_off(cx, &name.into(), task)?;
    }
    questions::open(cx)?
        .iter()
        .filter(|asked| asked.from.is(name))
        .try_for_each(|asked| cx.tx.close_message(asked.id))?;
    if cx.db.session(name)?.is_closed() { Ok(()) } else { closing::mark_closed(cx, &Party::Orca, name) }
}

fn end_and_count(team: &Team, name: &AgentName) -> Result<()> {
    team.write(|cx| release_from_duties(cx, name))?;
    if let Some(pane) = panes::list(&team.home)?.get(name) {
        panes::release(&team.home, name, pane)?;
        clock::poll(ENDS_WITHIN, || Ok((!pane.alive || !process::exists(pane.pid)).then_some(())))?;
    }
    usage::collect(team, &Member { agent: team.store.agent(name)?, session: team.store.session(name)? })
}

/// Whatever it leaves that has not landed is saved. The workers that it started go with it.
pub fn run(team: &Team, name: &AgentName) -> Result<()> {
    let Some(agent) = team.store.find_agent(name)? else { return Ok(()) };
    let mut line = team.store.agents()?;
    line.retain(|other| {
        other.is_here()
            && team.store.line_of(&other.name).is_ok_and(|leads| leads.iter().any(|lead| lead.name == *name))
    });
    line.iter().try_for_each(|one| end_and_count(team, &one.name))?;

    let (repo, slug) = (trees::repo(&team.home)?, agent.worktree.unwrap_or_default());
    if repo.find(&slug).is_some() {
        let unfinished = team
            .store
            .tasks_in_tree(&slug)?
            .into_iter()
            .find(|task| task.progress() != Progress::Done && task.reviews.is_none());
        if let Some(task) = unfinished {
            let frozen = saving::freeze(&team.home, &task);
            team.write_durably(|cx| {
                // It may have been given to another worker meanwhile, in another tree.
                let now =
                    Some(cx.db.task(task.id)?).filter(|now| now.work.as_ref().is_some_and(|work| work.slug == slug));
                now.map_or(Ok(()), |now| cx.tx.update_task(&saving::noted(now, frozen)))
            })?;
        }
        // One that cannot be saved stays where it is.
        team.home.with_room(|| repo.remove(&slug, false).or_else(|_| repo.remove(&slug, true))).ok();
    }
    line.iter().rev().try_for_each(|one| closing::forget(team, &one.name))
}
