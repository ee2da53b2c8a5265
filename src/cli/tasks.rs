//! Commands on tasks.

use super::args::{NewWorker, TaskCommand};
use super::output;
use super::worktree::perform;
use crate::config::Config;
use crate::store::Id;
use crate::store::tasks::{Progress, Task};
use crate::sys::{clock, text};
use crate::team::caller::Caller;
use crate::team::request::{Request, Spawn};
use crate::team::{HUMAN, Team};
use crate::worktree::{Op, Outcome, scripts};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::time::Duration;

#[derive(Serialize)]
struct Row {
    id: Id,
    agent: Option<String>,
    state: Progress,
    reason: Option<String>,
    from: String,
    after: Vec<Id>,
    text: String,
    report: Option<String>,
    evidence: String,
}

fn row(team: &Team, task: Task) -> Result<Row> {
    let (text, report) = team.store.task_texts(task.id)?;
    let Task { id, agent, state, reason, giver: from, after, evidence, .. } = task;
    Ok(Row { id, agent, state, reason, from, after, text, report, evidence })
}

fn headline(task: &Task) -> String {
    let agent = task.agent.as_ref().map(|name| format!(" for {name}")).unwrap_or_default();
    let reason = task.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("task {}{agent}: {}{reason}", task.id, task.state)
}

fn receipt(caller: &Caller, task: Task, json: bool) -> Result<()> {
    caller.announce();
    let next = match task.is_live() {
        true if caller.team.home.info.stopped => "; but first run `orca`, since the team is stopped",
        true if task.handoff => "; no report will come",
        true if caller.is_human() => "; its report comes to `orca inbox`",
        true => "; end your turn, and its report will wake you",
        false => "",
    };
    if json { output::json(&row(&caller.team, task)?) } else { output::say(headline(&task) + next) }
}

pub fn task(caller: Caller, command: TaskCommand, json: bool) -> Result<()> {
    if !matches!(command, TaskCommand::List) {
        caller.may_speak()?;
    }
    let (team, from, now) = (&caller.team, &caller.name, clock::now());
    let resolve = |to: Option<String>| to.map(|name| team.resolve(from, &name).map(|agent| agent.name)).transpose();
    let task = match command {
        TaskCommand::Add { text, to, after, gate } => team.add_task(
            Task { giver: from.clone(), agent: resolve(to)?, after, gate, ..Task::default() },
            &text.read()?,
            now,
        )?,
        TaskCommand::Cancel { id } => team.cancel(from, id, now)?,
        TaskCommand::Retry { id, to } => team.retry(from, id, resolve(to)?, now)?,
        TaskCommand::List => {
            let rows =
                team.store.recent_tasks(100)?.into_iter().map(|task| row(team, task)).collect::<Result<Vec<_>>>()?;
            return output::list(json, &rows, ["ID", "STATE", "AGENT", "AFTER", "TASK", "REPORT OR REASON"], |row| {
                let after: Vec<String> = row.after.iter().map(Id::to_string).collect();
                let outcome =
                    row.report.as_ref().or(row.reason.as_ref()).map(|words| text::line(words, 80)).unwrap_or_default();
                [
                    row.id.to_string(),
                    row.state.to_string(),
                    row.agent.clone().unwrap_or_default(),
                    after.join(","),
                    text::line(&row.text, 40),
                    outcome,
                ]
            });
        }
    };
    receipt(&caller, task, json)
}

pub fn show(team: &Team, id: Id, json: bool) -> Result<()> {
    let task = team.store.task(id)?;
    let (headline, row) = (headline(&task), row(team, task)?);
    if json {
        return output::json(&row);
    }
    let report = row.report.map(|report| format!("\n\nreport:\n{report}\n{}", row.evidence)).unwrap_or_default();
    output::say(format!("{headline}\n{}{}", row.text, report.trim_end()))
}

pub fn done(caller: &Caller, report: &str, failed: bool, json: bool) -> Result<()> {
    let evidence = match caller.team.home.is_running() && caller.team.task_in_hand(&caller.name)?.is_some() {
        true => caller.request(&Request::Evidence).unwrap_or_else(|error| format!("none could be gathered ({error})")),
        false => String::new(),
    };
    receipt(caller, caller.team.done(&caller.name, report, failed, &evidence, clock::now())?, json)
}

fn open_worker(caller: &mut Caller, worker: &NewWorker, how: Spawn) -> Result<Task> {
    let home = &mut caller.team.home;
    ensure!(!home.info.stopped, "team {} is stopped; run `orca` first", home.name);
    // A request cannot carry a command line, but the person can add one to those that it may name.
    if let Some(command) =
        worker.agent.as_ref().filter(|agent| caller.name == HUMAN && !home.info.commands.contains(agent))
    {
        let config = Config::load()?;
        if !config.knows(command) {
            config.program(command)?.check(&home.info.checkout)?;
            home.info.commands.push(command.clone());
            home.save()?;
        }
    }
    let NewWorker { text, name, agent, model, worktree, after, on } = worker;
    let (name, agent, model, worktree, host) =
        (name.clone(), agent.clone(), model.clone(), worktree.clone(), on.clone());
    let request = Spawn { text: text.read()?, name, agent, model, worktree, host, after: after.clone(), ..how };
    let prepared = prepare_worktree(caller, &request).context("spawn failed at making the worktree")?;
    let undo = |slug: &String| {
        drop(perform(&caller.team.home.info.checkout, &Op::Remove { slug: slug.clone(), force: false }))
    };
    caller.team.store.task(caller.request(&Request::Spawn(request)).inspect_err(|_| prepared.iter().for_each(undo))?)
}

/// Makes a new worker's worktree if that takes a set-up command, which the courier never runs.
fn prepare_worktree(caller: &Caller, request: &Spawn) -> Result<Option<String>> {
    let (home, Some(slug), None) = (&caller.team.home, &request.worktree, &request.host) else { return Ok(None) };
    if scripts::line(&home.info.checkout, scripts::SETUP)?.is_none() {
        return Ok(None);
    }
    let Outcome::Listed { trees, .. } = perform(&home.info.checkout, &Op::List { saved: false })? else {
        return Ok(None);
    };
    if trees.iter().any(|tree| tree.slug == *slug) {
        return Ok(None);
    }
    let own = home.spec(&caller.name).ok().and_then(|own| own.worktree);
    let from = trees.iter().find(|tree| Some(&tree.slug) == own.as_ref()).map(|tree| tree.revision());
    perform(&home.info.checkout, &Op::Create { slug: slug.clone(), from, successor_of: None })
        .map(|_| Some(slug.clone()))
}

pub fn spawn(mut caller: Caller, worker: &NewWorker, keep_open: bool, handoff: bool, json: bool) -> Result<()> {
    let task = open_worker(&mut caller, worker, Spawn { keep_open, handoff, ..Spawn::default() })?;
    receipt(&caller, task, json)
}

pub fn run(mut caller: Caller, worker: &NewWorker, json: bool) -> Result<()> {
    let task = open_worker(&mut caller, worker, Spawn::default())?;
    let (team, id) = (&caller.team, task.id);
    output::note(&headline(&task));
    // Nothing is marked until the report is printed, so a caller that gives up waiting still gets it as mail.
    let outcome = || {
        let task = team.store.task(id)?;
        ensure!(
            !task.is_live() || team.home.is_running(),
            "the team has stopped with task {id} open; `orca` resumes it"
        );
        Ok((!task.is_live()).then_some(task))
    };
    let row = row(team, clock::poll(Duration::MAX, outcome)?.unwrap_or(task))?;
    if json {
        output::json(&row)?
    } else {
        output::say(row.report.clone().unwrap_or_default())?
    }
    team.collect_report(&caller.name, id)?;
    match row.state {
        Progress::Done => Ok(()),
        state => bail!("task {id} {state}; to try again run `orca task retry {id}`"),
    }
}
