//! `orca-worktree merge`. Of a tree that has had tasks it lands the done results, and of any other all that is there.

use super::landing;
use crate::model::{Actor, Progress, Task, TaskId};
use crate::service::home::Home;
use crate::service::request::explain;
use crate::service::{Team, View};
use crate::worktree::landing::Merge;
use crate::worktree::{Merged, Repo};
use anyhow::{Result, anyhow, bail};

/// The tasks that were done in the tree of this name, or if that is gone, in the last one.
fn tasks_of(view: &View, repo: &Repo, slug: &str) -> Result<Vec<Task>> {
    let mut tasks = view.db.tasks_in_tree(slug)?;
    let id_of = |task: &Task| task.work.as_ref().map(|work| work.tree_id.clone());
    let id = repo.find(slug).map(|tree| tree.id).or_else(|| tasks.last().and_then(id_of));
    tasks.retain(|task| id_of(task) == id);
    Ok(tasks)
}

/// Queues a tree's done results, and gives the tasks that the answer is about.
fn queue(team: &Team, actor: &Actor, tasks: Vec<Task>, squash: bool, into: Option<&str>) -> Result<Vec<TaskId>> {
    let ids: Vec<TaskId> =
        tasks.iter().filter(|task| task.unlanded().is_some() || task.is_queued()).map(|task| task.id).collect();
    let last = tasks.iter().max_by_key(|task| task.started_at);
    if let Some(last) = last.filter(|last| ids.is_empty() && last.progress() != Progress::Done) {
        let (id, state) = (last.id, last.reason().unwrap_or_else(|| format!("it is {}", last.progress())));
        let next = if last.is_live() { "wait for its report".into() } else { format!("run `orca task retry {id}`") };
        bail!("only done results land, and task {id} is not done: {state}; {next}");
    }
    team.write_durably(|cx| {
        for (id, branch) in ids.iter().filter_map(|&id| Some((id, into?))) {
            let mut task = cx.db.task(id)?;
            task.work.iter_mut().for_each(|work| work.branch = branch.into());
            cx.tx.update_task(&task)?;
        }
        landing::request(cx, actor, &ids, squash)?;
        // What they were built on lands with them, and its outcome is part of the answer.
        let all = super::prepare::with_needs(cx, &ids)?.into_iter();
        Ok(all.filter(|task| task.is_queued() || ids.contains(&task.id)).map(|task| task.id).collect())
    })
}

/// `own` is the team of an agent that asks. The caller has seen to it that it may.
pub fn run(
    repo: &Repo,
    actor: &Actor,
    own: Option<&Home>,
    slugs: &[String],
    how: Merge,
    into: Option<&str>,
) -> Result<Vec<Merged>> {
    let teams: Vec<Team> = own
        .map_or_else(|| Home::of_repository(repo.root()), |home| vec![home.clone()])
        .into_iter()
        .filter_map(|home| Team::open(home).ok())
        .collect();
    let mut unique: Vec<&str> = Vec::new();
    slugs.iter().for_each(|slug| unique.extend((!unique.contains(&slug.as_str())).then_some(slug.as_str())));
    let (mut plain, mut queued, mut without_results) = (Vec::new(), Vec::new(), Vec::new());
    for &slug in &unique {
        let branch = into.map(|name| repo.redirect(slug, name)).transpose()?;
        let before = queued.len();
        for (number, team) in teams.iter().enumerate() {
            let tasks = tasks_of(&team.view(), repo, slug)?;
            if !tasks.is_empty() {
                queued.push((slug, number, queue(team, actor, tasks, how.squash, branch.as_deref())));
            }
        }
        match queued.len() == before {
            true if repo.find(slug).is_some_and(|tree| tree.has_had_tasks()) => without_results.push(slug),
            true => plain.push(slug),
            false => {}
        }
    }
    for (number, team) in teams.iter().enumerate() {
        let ids: Vec<TaskId> = queued
            .iter()
            .filter(|(_, of, _)| *of == number)
            .flat_map(|(.., ids)| ids.iter().flatten().copied())
            .collect();
        if !ids.is_empty() {
            landing::run(team, Some(&ids))?;
        }
    }
    let mut merged: Vec<Merged> =
        repo.merge(&plain, how).into_iter().map(|(slug, said)| row(&slug, said, vec![])).collect();
    let refusal =
        |slug| anyhow!("only done results land, and the tasks in {slug} left none; for what is there, use git");
    merged.extend(without_results.into_iter().map(|slug| row(slug, Err(refusal(slug)), vec![])));
    for (slug, number, ids) in queued {
        let tasks = ids.as_deref().unwrap_or_default().to_vec();
        merged.push(row(slug, ids.and_then(|ids| describe(&teams[number].view(), slug, &ids)), tasks));
    }
    merged.sort_by_key(|row| unique.iter().position(|slug| *slug == row.slug));
    Ok(merged)
}

fn describe(view: &View, slug: &str, ids: &[TaskId]) -> Result<String> {
    let outcomes: Vec<(bool, String)> =
        ids.iter().map(|&id| Ok(landing::outcome(&view.db.task(id)?))).collect::<Result<_>>()?;
    let words = outcomes.iter().map(|(_, words)| words.as_str()).collect::<Vec<_>>().join("\n");
    match () {
        () if ids.is_empty() => Ok(format!("{slug} has no done result that has not landed")),
        () if outcomes.iter().all(|(is_landed, _)| *is_landed) => Ok(format!("merged {slug}: {words}")),
        () => bail!("{words}"),
    }
}

fn row(slug: &str, said: Result<String>, tasks: Vec<TaskId>) -> Merged {
    let landed = said.is_ok();
    Merged {
        slug: slug.into(),
        landed,
        outcome: said.unwrap_or_else(|error| explain(&error).to_string()).trim_end().into(),
        tasks,
    }
}
