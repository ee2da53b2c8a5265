//! Teams with no lead. One is made for an errand, on a tmux server of its own, and winds itself up when that is over.

use super::crew::{binaries, decor, keeper, lifecycle, panes, spawn, trees};
use super::home::{Errand, Home, Info};
use super::request::Spawn;
use super::{Change, Team, backlog, remote};
use crate::config::Config;
use crate::git::Checkout;
use crate::kinds;
use crate::model::{Clock, Party, Progress, Status, Task, TaskId};
use crate::store::agents::Member;
use crate::store::messages::Pick;
use crate::sys::clock;
use crate::tmux::Tmux;
use anyhow::{Result, ensure};
use std::time::Duration;

/// Its last worker may go on talking after its report.
const WORKER_STOPS_WITHIN: Duration = Duration::from_secs(20);

/// The caller holds [`Home::lock_all`].
pub(super) fn create(config: &Config, errand: Errand, worker: &str, unattended: bool) -> Result<Team> {
    let (purpose, worktrees) = if errand == Errand::OneTask { ("run", false) } else { ("backlog", true) };
    let found = lifecycle::found(config, worker.into(), vec![])?;
    let (socket, session) = Default::default();
    let info = Info { errand: Some(errand), unattended, worktrees, own_server: true, socket, session, ..found };
    let folder = info.checkout.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Team::open(Home::create(&format!("{} {purpose}", &folder[..folder.floor_char_boundary(20)]), info)?)
}

/// Sets it going, in the caller's environment unless it runs already.
pub fn wake(team: &mut Team) -> Result<()> {
    if !team.home.is_running() {
        // The time in which nothing ran does not count towards a timeout.
        let stop_clock = |cx: &Change, task: Task| cx.tx.update_task(&Task { clock: Clock::Stopped, ..task });
        team.write(|cx| cx.db.live_tasks()?.into_iter().try_for_each(|task| stop_clock(cx, task)))?;
    }
    if binaries::refresh(&team.home)? {
        keeper::stop(&team.home)?;
    }
    team.home = Home::at(&team.home.dir)?;
    if std::mem::take(&mut team.home.info.stopped) {
        team.home.save()?;
    }
    keeper::ensure(&team.home)?;
    team.poke();
    Ok(())
}

/// Starts a team for one task.
pub fn for_one_task(request: &Spawn, unattended: bool) -> Result<(Team, TaskId)> {
    let (config, _lock) = (Config::load()?, Home::lock_all()?);
    let default = || lifecycle::default_agent(config.worker.as_ref(), kinds::workers);
    let mut team =
        create(&config, Errand::OneTask, &request.worker.program.clone().unwrap_or_else(default), unattended)?;
    match spawn::order(&team, request).and_then(|id| wake(&mut team).map(|()| id)) {
        Ok(id) => Ok((team, id)),
        Err(error) => std::fs::remove_dir_all(&team.home.dir).map_err(Into::into).and(Err(error)),
    }
}

/// Ends the team of one task, and deletes it unless it has unread mail, or work that has not landed. True if it is kept.
pub fn end_one_task(team: &Team, is_interrupted: bool) -> Result<bool> {
    let is_alive = |member: &Member| member.session.is_alive();
    clock::poll(WORKER_STOPS_WITHIN, || {
        Ok((is_interrupted || !team.store.members()?.iter().any(is_alive)).then_some(()))
    })?;
    let (_lock, home) = (Home::lock_all()?, Home::at(&team.home.dir)?);
    keeper::stop(&home)?;
    let team = Team::open(Home::at(&home.dir)?)?;
    team.write(|cx| cx.db.agents()?.iter().try_for_each(|agent| super::tasks::supervise::ended(cx, &agent.name)))?;
    wind_up(&team)?;
    let has_work = |task: &Task| {
        task.is_live() || task.unlanded().is_some() || task.work.is_some() && task.progress() == Progress::Failed
    };
    let is_kept = team.store.all_tasks()?.iter().any(has_work) || has_unread_mail(&team)?;
    if !is_kept {
        std::fs::remove_dir_all(&home.dir)?;
    }
    Ok(is_kept)
}

/// From a worker. What orca has to say about the task is out of date once that has ended.
fn has_unread_mail(team: &Team) -> Result<bool> {
    let unread = team.store.ids(Party::Person, Status::Queued, Pick::Newest(u32::MAX))?;
    Ok(unread.into_iter().any(|id| team.store.message(id).is_ok_and(|mail| mail.from != Party::Orca)))
}

/// Whether there is nothing left for its courier to do. A command of the person's that gives it work starts another.
pub fn is_over(team: &Team) -> Result<bool> {
    let is_there = |Member { agent, session }: &Member| session.is_alive() || agent.is_for_one_task;
    team.read(|view| {
        Ok(view.db.live_tasks()?.is_empty()
            && !view.db.members()?.iter().any(is_there)
            && view.db.tasks_to_land()?.is_empty()
            && backlog::situation(view)?.is_none_or(|situation| situation.is_at_rest()))
    })
}

/// Leaves no pane and no tmux server, and of its own worktrees only those with work that has not landed.
pub fn wind_up(team: &Team) -> Result<()> {
    let (home, agents) = (&team.home, team.store.agents()?);
    panes::list(home)?.iter().try_for_each(|(name, pane)| panes::release(home, name, pane))?;
    let_server_end(home);
    remote::stop_hosts(team)?;
    if Checkout::of(&home.info.checkout).is_git
        && (home.info.worktrees || agents.iter().any(|agent| agent.worktree.is_some()))
    {
        let repo = trees::open_for(&home.info.checkout, &crate::model::Actor::Person, &crate::worktree::Op::Clean)?;
        repo.drop_spares()?;
        repo.clean(|tree| {
            ensure!(agents.iter().any(|agent| agent.worktree_id == tree.id), "it is not this team's");
            Ok(())
        });
    }
    Ok(())
}

/// It ends with its last pane, unless the person has opened one there. It may have ended already.
pub(super) fn let_server_end(home: &Home) {
    if home.info.is_leadless() && !home.info.socket.is_empty() {
        Tmux::at(&home.info.socket).run(&[decor::outlive_panes(false)]).ok();
    }
}
