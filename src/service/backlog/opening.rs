//! `orca backlog`: finding or making the list's team and its branch, and bringing its tasks into line with the list.

use super::put_back;
use crate::config::Config;
use crate::core::checklist::{self, Earlier, Item};
use crate::git::Checkout;
use crate::kinds;
use crate::model::{
    Actor, Assignee, Backlog, Blocker, Error, Halt, Orders, Outcome, Party, Progress, Span, Task, TaskId, TaskState,
    Tending,
};
use crate::service::crew::{keeper, lifecycle, spawn};
use crate::service::home::{Errand, Home};
use crate::service::{Change, Team, leadless, moved, tasks};
use crate::store::backlog::Known;
use crate::sys::folders;
use crate::worktree::{Repo, Users};
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const DEFAULT_PLACES: usize = 2;

/// The options of `orca backlog`. What is not given stays as it was in the last run.
pub struct Wanted {
    /// Missing for stdin.
    pub file: Option<PathBuf>,
    pub places: Option<usize>,
    pub agents: Vec<String>,
    pub review: Option<String>,
    pub into: Option<String>,
    pub timeout: Option<Span>,
    pub budget: Option<i64>,
}

pub struct Plan {
    pub orders: Orders,
    pub check: Option<String>,
    /// One for each open item, in the list's order, and then those that this run has called off.
    pub tasks: Vec<TaskId>,
    /// What is recorded after this is the run's progress.
    pub last_event: i64,
}

fn orders(config: &Config, wanted: &Wanted, last: Orders) -> Orders {
    let default = || vec![lifecycle::default_agent(config.worker.as_ref(), kinds::workers)];
    Orders {
        is_own_branch: wanted.into.is_none() && (last.is_own_branch || last.branch.is_empty()),
        branch: last.branch,
        places: wanted.places.or(Some(last.places).filter(|places| *places > 0)).unwrap_or(DEFAULT_PLACES),
        most_aside: config.max_agents.into(),
        agents: [wanted.agents.clone(), last.agents]
            .into_iter()
            .find(|agents| !agents.is_empty())
            .unwrap_or_else(default),
        review: wanted.review.clone().or(last.review),
        timeout: wanted.timeout.or(last.timeout),
        budget: wanted.budget.or(last.budget),
    }
}

/// Starts the list's backlog, or goes on with it. Nothing is left of a first try that is refused.
pub fn open(wanted: &Wanted, items: &[Item]) -> Result<(Team, Plan)> {
    let (config, here) = (Config::load()?, Checkout::here()?);
    let repo = Repo::open(&here.top, Users::new())?;
    moved::follow(&here.top)?;
    let errand = Errand::Backlog(wanted.file.as_ref().map(|file| file.strip_prefix(&here.top).unwrap_or(file).into()));
    let _lock = Home::lock_all()?;
    let is_its =
        |home: &Home| home.info.errand.as_ref() == Some(&errand) && folders::is_same(&home.info.checkout, &here.top);
    let teams =
        Home::of_repository(&here.root).into_iter().filter(is_its).map(Team::open).collect::<Result<Vec<_>>>()?;
    let existing = teams.into_iter().rev().find(|team| wanted.file.is_some() || is_same_list(team, items));
    let last = existing.as_ref().map(|team| team.store.backlog()).transpose()?.flatten();
    let orders = orders(&config, wanted, last.clone().unwrap_or_default().orders);
    let mut team = existing.map_or_else(|| leadless::create(&config, errand.clone(), &orders.agents[0], true), Ok)?;
    match take_list(&team, &config, &repo, wanted, orders, items) {
        Ok(plan) => leadless::wake(&mut team).map(|()| (team, plan)),
        Err(error) if last.is_none() => std::fs::remove_dir_all(&team.home.dir).map_err(Into::into).and(Err(error)),
        Err(error) => Err(error),
    }
}

/// A list on stdin has no name, so it is known by having most of the items that are still to do, or with none, any.
fn is_same_list(team: &Team, items: &[Item]) -> bool {
    let (names, known): (BTreeSet<&String>, _) =
        (items.iter().map(|item| &item.name).collect(), team.store.items().unwrap_or_default());
    let waiting: Vec<&Known> =
        known.iter().filter(|known| team.store.is_in_backlog(known.task).unwrap_or(true)).collect();
    let kept = waiting.iter().filter(|known| names.contains(&known.name)).count();
    kept * 2 >= waiting.len() && known.iter().any(|known| names.contains(&known.name))
}

fn take_list(
    team: &Team,
    config: &Config,
    repo: &Repo,
    wanted: &Wanted,
    orders: Orders,
    items: &[Item],
) -> Result<Plan> {
    let (view, check) = (team.view(), repo.settings()?.check);
    orders
        .agents
        .iter()
        .chain(&orders.review)
        .try_for_each(|program| spawn::check_agent(&view, config, &Actor::Person, program))?;
    let is_idle = view.db.live_tasks()?.is_empty();
    let branch = choose_branch(repo, wanted, &orders, is_idle)?;
    // A courier with nothing to do may be about to end.
    if is_idle {
        keeper::stop(&team.home)?;
    }
    let was_running = team.home.is_running();
    team.write_durably(|cx| {
        let orders = Orders { branch, ..orders };
        begin_run(cx, orders.clone(), was_running)?;
        let tasks = match_tasks(cx, items)?;
        Ok(Plan { orders, check, tasks, last_event: cx.db.recent_events(0, 1)?.pop().map_or(0, |event| event.id) })
    })
}

/// Gives the branch as a full ref, and makes it if it is new or has been deleted.
fn choose_branch(repo: &Repo, wanted: &Wanted, orders: &Orders, is_idle: bool) -> Result<String> {
    let last = orders.branch.as_str();
    let name = match (&wanted.into, last) {
        (Some(name), _) => name.clone(),
        (None, "") => repo.free_branch(&stem_of(wanted.file.as_deref()))?,
        (None, last) => last.into(),
    };
    let branch = format!("refs/heads/{}", crate::worktree::short(&name));
    ensure!(
        is_idle || branch == last,
        Error::refused(
            format!("tasks are on their way to {}", crate::worktree::short(last)),
            "leave out --into, or let them end first"
        )
    );
    repo.provide_branch(&branch, is_idle && orders.is_own_branch)?;
    Ok(branch)
}

fn stem_of(file: Option<&Path>) -> String {
    let name = file.and_then(Path::file_stem).unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty() && *word != "backlog")
        .take(4)
        .collect();
    [&["backlog"], &words[..]].concat().join("-")
}

/// Running it again is the person's answer to a halt.
fn begin_run(cx: &Change, orders: Orders, was_running: bool) -> Result<()> {
    let last = cx.db.backlog()?.unwrap_or_default();
    let had_finished = last.halt.is_none() && cx.db.live_tasks()?.is_empty() && cx.db.ready_in_backlog(1)?.is_empty();
    let has_new_budget = had_finished || last.halt == Some(Halt::Budget) || orders.budget != last.orders.budget;
    let spent_before = if has_new_budget { cx.db.spent()?.tokens.total() } else { last.spent_before };
    for task in cx.db.live_tasks()? {
        // What is held is tried again at once.
        cx.tx.update_task(&Task { hold: None, ..task })?;
    }
    if was_running && last.halt.is_none() {
        return cx.tx.put_backlog(&Backlog { orders, spent_before, ..last });
    }
    if let Some(Halt::Failures { tasks, .. }) = &last.halt {
        let failed =
            tasks.iter().filter_map(|&id| cx.db.task(id).ok()).filter(|task| task.progress() == Progress::Failed);
        failed.into_iter().try_for_each(|task| {
            put_back(cx, Task { tending: Some(Tending::default()), ..task }, "the run was halted")
        })?;
    }
    cx.tx.put_backlog(&Backlog { orders, spent_before, ..Backlog::default() })
}

/// Adds a task for each new item, and calls off those that wait and are no longer open in the list. Gives all of these.
fn match_tasks(cx: &Change, items: &[Item]) -> Result<Vec<TaskId>> {
    let known = cx.db.items()?;
    let earlier = |known: &Known| {
        let is_done = cx.db.task(known.task)?.progress() == Progress::Done;
        Ok(Earlier { name: known.name.clone(), text: cx.db.task_texts(known.task)?.0, is_done })
    };
    let found = checklist::recognise(items, &known.iter().map(earlier).collect::<Result<Vec<_>>>()?);
    let mut ids: BTreeMap<usize, TaskId> = BTreeMap::new();
    for (at, item) in items.iter().enumerate().filter(|(_, item)| !item.is_ticked) {
        let after = Vec::from_iter(item.parent.map(|parent| ids[&parent]));
        let task = match found[at].map(|found| &known[found]) {
            Some(known) => revise(cx, known, item, after).map(|()| known.task)?,
            None => {
                let (state, tending) = (TaskState::Waiting(Blocker::InBacklog), Some(Tending::default()));
                tasks::insert(
                    cx,
                    Task { after, state, tending, ..Task::new(Party::Person, Assignee::Anyone) },
                    &item.text,
                )?
            }
        };
        cx.tx.put_item(&Known { name: item.name.clone(), task, is_listed: true })?;
        ids.insert(at, task);
    }
    let (listed, mut ids): (BTreeSet<TaskId>, Vec<TaskId>) =
        (ids.values().copied().collect(), ids.into_values().collect());
    for gone in known.into_iter().filter(|known| known.is_listed && !listed.contains(&known.task)) {
        if cx.db.is_in_backlog(gone.task)? {
            cx.tx.update_task(&cx.db.task(gone.task)?.ended(Outcome::Cancelled, cx.now))?;
            ids.push(gone.task);
        }
        cx.tx.put_item(&Known { is_listed: false, ..gone })?;
    }
    Ok(ids)
}

/// A task that waits takes the item as it is now. One that was not done gets another try if the item has changed, or is back in the list.
fn revise(cx: &Change, known: &Known, item: &Item, after: Vec<TaskId>) -> Result<()> {
    let task = cx.db.task(known.task)?;
    let is_renewed = !known.is_listed || cx.db.task_texts(task.id)?.0 != item.text;
    if task.is_in_backlog() || is_renewed && matches!(task.progress(), Progress::Failed | Progress::Cancelled) {
        cx.tx.set_text(task.id, &item.text)?;
        cx.tx.set_report(task.id, None)?;
        cx.tx.update_task(&Task { after, title: tasks::title(&item.text), ..task.afresh(Assignee::Anyone) })?;
    }
    Ok(())
}
