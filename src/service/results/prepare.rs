//! Readying a worker's worktree for a task, or for a result that has come back.

use super::own_tree_of;
use crate::model::{
    AgentName, Assignee, CommitId, Objection, Party, Patch, Progress, Status, Task, TaskId, TaskState, Work,
};
use crate::service::crew::trees;
use crate::service::mail::{self, Letter};
use crate::service::tasks::{self, ending};
use crate::service::{Change, Team, View, remote};
use crate::store::events::Topic;
use crate::worktree::results::Start;
use crate::worktree::{Repo, Tree};
use anyhow::{Context, Result, bail};

/// A tree that is ready, and the commit that saves what was cleared out of it.
struct Readied {
    work: Work,
    cleared: Option<CommitId>,
}

pub(super) fn new_work(tree: &Tree, start: &Start, needs: Vec<TaskId>) -> Work {
    let (slug, tree_id, branch) = (tree.slug.clone(), tree.id.clone(), start.branch.clone());
    Work {
        slug,
        tree_id,
        branch,
        forked_at: start.forked_at.clone(),
        start: start.commit.clone(),
        needs,
        ..Work::default()
    }
}

/// The work of the first task in a tree that has just been made for it, and so needs no readying.
pub fn in_new_tree(team: &Team, slug: &str) -> Result<Work> {
    let repo = trees::repo(&team.home)?;
    let start = repo.begin_in_new_tree(slug)?;
    Ok(new_work(&repo.tree(slug)?, &start, vec![]))
}

/// These tasks and all that they were built on, each after what it needs.
pub(super) fn with_needs(view: &View, ids: &[TaskId]) -> Result<Vec<Task>> {
    let (mut ordered, mut path): (Vec<Task>, Vec<Task>) = (Vec::new(), Vec::new());
    let mut seen = std::collections::HashSet::new();
    loop {
        let needs = path
            .last()
            .map_or(ids, |task| task.work.iter().find(|work| work.landed.is_none()).map_or(&[], |work| &work.needs));
        match needs.iter().copied().find(|id| !seen.contains(id)) {
            Some(id) => {
                seen.insert(id);
                path.extend(view.db.find_task(id)?);
            }
            None if path.is_empty() => return Ok(ordered),
            None => ordered.extend(path.pop()),
        }
    }
}

/// What a task's result adds to a tree on `branch`. One that is being worked on again gives what it last had.
fn patch_of(task: &Task, branch: &str) -> Option<Patch> {
    let work = task
        .work
        .as_ref()
        .filter(|_| task.reviews.is_none() && matches!(task.progress(), Progress::Done | Progress::Running))?;
    match &work.landed {
        Some(landed) => (work.branch != branch).then(|| landed.clone()),
        None => work.to_land(),
    }
}

/// The base with the results of `tasks`. If they conflict with what has landed since, the base as it was for the last of them.
fn compose(repo: &Repo, tree: &Tree, tasks: &[Task], more: &[Patch]) -> Result<Result<Start, String>> {
    let branch = format!("refs/heads/{}", tree.base_branch());
    let patches: Vec<Patch> =
        more.iter().cloned().chain(tasks.iter().filter_map(|task| patch_of(task, &branch))).collect();
    let conflict = match repo.compose(&tree.slug, None, &patches)? {
        Ok(start) => return Ok(Ok(start)),
        Err(conflict) => conflict.to_string(),
    };
    let earlier = tasks.iter().rev().find_map(|task| task.work.as_ref().filter(|work| work.to_land().is_some()));
    let on_earlier = earlier.map(|work| repo.compose(&tree.slug, Some(&work.forked_at), &patches)).transpose()?;
    Ok(on_earlier.and_then(Result::ok).ok_or(conflict))
}

/// The work of earlier tasks that release 0.1 finished, which is only in their trees.
fn without_results(view: &View, repo: &Repo, own: &Tree, earlier: &[Task]) -> Result<Vec<Patch>> {
    let tree_of = |task: &Task| view.db.agent(task.worker().filter(|_| task.started_at.is_none())?).ok()?.worktree;
    let slugs = earlier.iter().filter_map(tree_of).filter(|slug| *slug != own.slug && repo.tree(slug).is_ok());
    slugs.map(|slug| repo.all_work_in(&slug)).collect()
}

fn begin(view: &View, repo: &Repo, tree: &Tree, task: &Task) -> Result<Readied> {
    let (start, needs) = match task.reviews {
        Some(reviewed) => {
            let work = view.db.task(reviewed)?.work.unwrap_or_default();
            (
                Start {
                    commit: work.commit.context("there is no result to review")?,
                    branch: work.branch,
                    forked_at: work.forked_at,
                },
                vec![],
            )
        }
        None => start_of(view, repo, tree, task)?,
    };
    let cleared = repo.begin_task(&tree.slug, &start)?;
    Ok(Readied {
        work: Work { left_before: task.work.as_ref().and_then(Work::saved), ..new_work(tree, &start, needs) },
        cleared,
    })
}

/// The base, the results of the tasks that it comes after, and for a task that was given to this worker, those
/// that were done in this tree: only their own changes, unless they cannot do without what they borrowed.
fn start_of(view: &View, repo: &Repo, tree: &Tree, task: &Task) -> Result<(Start, Vec<TaskId>)> {
    let after = with_needs(view, &task.after)?;
    let mut own = if task.assignee == Assignee::Anyone { vec![] } else { view.db.tasks_in_tree(&tree.slug)? };
    own.retain(|earlier| {
        earlier.unlanded().is_some() && earlier.work.as_ref().is_some_and(|work| work.tree_id == tree.id)
    });
    own.retain(|earlier| after.iter().all(|other| other.id != earlier.id));
    // On a retry, some may have been built on this very task.
    own.retain(|earlier| {
        with_needs(view, &[earlier.id]).is_ok_and(|needs| needs.iter().all(|need| need.id != task.id))
    });
    own.sort_by_key(|earlier| earlier.started_at);
    let ids = |tasks: &[Task]| tasks.iter().map(|task| task.id).collect::<Vec<_>>();
    let (older, bare) = (without_results(view, repo, tree, &after)?, [after, own].concat());
    let mut conflict = String::new();
    for tasks in [bare.clone(), with_needs(view, &ids(&bare))?] {
        match compose(repo, tree, &tasks, &older)? {
            Ok(start) => {
                return Ok((
                    start,
                    tasks
                        .iter()
                        .filter(|task| task.work.as_ref().and_then(Work::to_land).is_some())
                        .map(|task| task.id)
                        .collect(),
                ));
            }
            Err(files) => conflict = files,
        }
    }
    bail!("the results that it starts from conflict in {conflict}; land them with `orca land ID`, then retry the task")
}

/// A result that was refused as it would be on the branch goes back on top of that.
fn resume(view: &View, repo: &Repo, tree: &Tree, task: &Task, work: &Work, objection: Objection) -> Result<Readied> {
    let is_from_queue =
        task.landing.is_some() && work.commit.is_some() && matches!(objection, Objection::Conflict | Objection::Check);
    let newer = is_from_queue
        .then(|| compose(repo, tree, &with_needs(view, &work.needs)?, &[]))
        .transpose()?
        .and_then(Result::ok);
    let (start, forked_at) =
        newer.map_or((work.start.clone(), work.forked_at.clone()), |newer| (newer.commit, newer.forked_at));
    let (work, cleared) = repo.resume_task(&Work { forked_at, tree_id: tree.id.clone(), ..work.clone() }, &start)?;
    Ok(Readied { work, cleared })
}

fn ready(team: &Team, task: &Task, worker: &AgentName) -> Result<Readied> {
    let (view, agent) = (team.view(), team.store.agent(worker)?);
    let slug = trees::ensure(team, &agent)?.context("its worker has no worktree")?.slug;
    let repo = trees::repo(&team.home)?;
    match (&task.work, &task.setback) {
        (Some(work), Some(setback)) => resume(&view, &repo, &repo.tree(&slug)?, task, work, setback.objection),
        _ => begin(&view, &repo, &repo.tree(&slug)?, task),
    }
}

/// Notes where the work that was cleared away is, and tells the worker if it was of an earlier try at this task.
fn note_cleared(cx: &Change, task: &Task, worker: &AgentName, readied: &Readied) -> Result<()> {
    let slug = &readied.work.slug;
    if let Some(cleared) = &readied.cleared {
        cx.tx.record(
            Topic::Task,
            worker,
            &format!("saved what was left in {slug} as commit {}", cleared.short()),
            cx.now,
        )?;
        let last = cx.db.tasks_in_tree(slug)?.into_iter().max_by_key(|task| task.started_at);
        if let Some(mut last) = last.filter(|last| matches!(last.progress(), Progress::Failed | Progress::Cancelled)) {
            last.work.iter_mut().for_each(|work| work.frozen = Some(cleared.clone()));
            cx.tx.update_task(&last)?;
        }
    }
    let earlier = task.work.as_ref().filter(|_| task.setback.is_none() && task.reviews.is_none());
    let cleared = |work: &Work| readied.cleared.clone().filter(|_| work.slug == *slug);
    let saved = earlier.and_then(|work| Work { frozen: cleared(work).or(work.frozen.clone()), ..work.clone() }.saved());
    let Some(Patch { start, end: saved }) = saved else { return Ok(()) };
    let body = format!(
        "Task {} starts again in a clean worktree. To take up the earlier attempt's work, run: git diff --binary {} {} | git apply",
        task.id,
        start.short(),
        saved.short()
    );
    mail::post_to(cx, worker, &Letter { fyi: true, ..Letter::new(Party::Orca, &body) }).map(drop)
}

/// The courier's job for a task that is `Preparing`.
pub fn run(team: &Team, id: TaskId) -> Result<()> {
    let task = team.store.task(id)?;
    let TaskState::Preparing { worker } = &task.state else { return Ok(()) };
    let readied = team.home.with_room(|| ready(team, &task, worker));
    team.write(|cx| {
        let now = cx.db.task(id)?;
        match readied {
            _ if now.state != task.state => Ok(()),
            Ok(readied) => {
                note_cleared(cx, &now, worker, &readied)?;
                tasks::start(cx, Task { work: Some(readied.work), ..now }, worker.clone())
            }
            Err(error) => ending::fail(cx, now, &format!("It could not start: {error:#}")),
        }
    })
}

/// Mail to a closed worker is a task at once. Its tree is readied before the worker is opened.
pub fn for_follow_up(team: &Team, worker: &AgentName) -> Result<()> {
    let is_unseen = |task: &Task| {
        task.mail().is_some_and(|mail| team.store.status_of(mail).is_ok_and(|now| now == Some(Status::Queued)))
    };
    let Some(task) = team.store.running_task(worker)?.filter(|task| task.work.is_none() && is_unseen(task)) else {
        return Ok(());
    };
    // On a host, the lead's machine readies it.
    let Some(slug) = own_tree_of(&team.view(), &team.store.agent(worker)?)?.filter(|_| !remote::is_host(&team.home))
    else {
        return Ok(());
    };
    let is_taken = team.store.tasks_in_tree(&slug)?.iter().any(|other| other.is_running() && !other.is_for(worker));
    anyhow::ensure!(!is_taken, "another task is at work in its worktree, {slug}");
    let readied = ready(team, &task, worker)?;
    team.write(|cx| {
        note_cleared(cx, &task, worker, &readied)?;
        cx.tx.update_task(&Task { work: Some(readied.work), ..cx.db.task(task.id)? })
    })
}
