//! A team's part of the landing queue. The store says what waits, so whoever lands it can be killed.

use super::prepare::with_needs;
use super::{go_on, hold, logs, send_back, standing};
use crate::core::queue::{Entry, Refusal};
use crate::core::results::is_due;
use crate::git::drivers;
use crate::model::{
    Actor, Check, Error, Landing, Objection, Obstacle, Party, Patch, Progress, Purpose, Setback, Stage, Task, TaskId,
    Timestamp, Work,
};
use crate::service::crew::trees;
use crate::service::mail::{self, Letter};
use crate::service::{Change, Team, View, worktrees};
use crate::store::events::Topic;
use crate::sys::text;
use crate::worktree::checks::Verdict;
use crate::worktree::landing::{self, ABOUT_RED_BASE, Desk, Outcome};
use crate::worktree::{Repo, names, short};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, HashSet};

/// `orca land`. The results that these were built on are queued too.
pub fn request(cx: &Change, actor: &Actor, ids: &[TaskId], squash: bool) -> Result<Vec<Task>> {
    for &id in ids {
        let mut task = cx.db.task(id)?;
        let is_on_its_way = task.landing.is_some();
        let shared = || {
            Error::refused(
                format!("task {id} has no result of its own"),
                "its work is in a shared checkout; commit it there",
            )
        };
        ensure!(
            task.reviews.is_none(),
            Error::refused(format!("task {id} is a review"), "land the task that it reviews")
        );
        ensure!(
            task.progress() == Progress::Done || is_on_its_way,
            Error::refused(
                format!("task {id} is {}, and only what is done lands", task.progress()),
                format!("run `orca show {id}`")
            )
        );
        ensure!(task.work.is_some() || is_on_its_way, shared());
        if task.unlanded().is_some() && !is_on_its_way {
            task.landing = Some(Landing { squash, ..Landing::new(actor.into(), cx.now) });
        }
        // Asking again tries again at once, and with a new check.
        if task.is_queued() && (!is_on_its_way || task.hold.is_some()) {
            enqueue(cx, &mut task)?;
            cx.tx.update_task(&Task { hold: None, ..task })?;
        }
    }
    ids.iter().map(|&id| cx.db.task(id)).collect()
}

/// Gives a task that is to land its place in the queue, behind what it needs.
pub(super) fn enqueue(cx: &Change, task: &mut Task) -> Result<()> {
    let (Some(landing), Some(work)) = (&mut task.landing, &task.work) else { return Ok(()) };
    let actor = landing.by.agent().cloned().map_or(Actor::Person, Actor::Agent);
    let mut needs = with_needs(cx, &work.needs)?;
    needs.retain(|need| need.work.as_ref().is_some_and(|work| work.landed.is_none()));
    if let Some(lost) = needs.iter().find(|need| matches!(need.progress(), Progress::Failed | Progress::Cancelled)) {
        let (id, lost, state) = (task.id, lost.id, lost.progress());
        bail!(Error::refused(
            format!("task {id} was built on task {lost}, which is now {state}"),
            format!("run `orca task retry {lost}`")
        ));
    }
    needs.retain(|need| need.unlanded().is_some() && need.landing.is_none());
    for work in needs.iter().flat_map(|need| &need.work).chain([work]) {
        worktrees::check_landing(cx, &actor, work)?;
    }
    landing.at = cx.now;
    needs.into_iter().try_for_each(|need| cx.tx.update_task(&Task { landing: Some(landing.clone()), ..need }))
}

/// Mail on what has come of a landing. The person's does not alert them.
pub(super) fn tell(cx: &Change, to: &Party, task: TaskId, words: &str) -> Result<()> {
    let letter =
        Letter { purpose: Purpose::Landing { task }, fyi: *to == Party::Person, ..Letter::new(Party::Orca, words) };
    mail::post_to(cx, to.clone(), &letter).map(drop)
}

/// The tasks that are in the queue, and are to be tried now.
pub fn due(view: &View) -> Result<Vec<Task>> {
    Ok(view.db.tasks_to_land()?.into_iter().filter(|task| task.is_queued() && is_due(task, view.now)).collect())
}

/// Lands what is due. With `until`, it stops once none of those tasks waits.
pub fn run(team: &Team, until: Option<&[TaskId]>) -> Result<()> {
    drivers::distrust();
    let (due, repo) = (due(&team.view())?, trees::repo(&team.home));
    let mut by_branch: BTreeMap<String, Vec<&Task>> = BTreeMap::new();
    due.iter().for_each(|task| {
        by_branch.entry(task.work.iter().map(|work| work.branch.clone()).collect()).or_default().push(task)
    });
    for (known_as, tasks) in by_branch {
        let land = |repo: &Repo| {
            // If a backlog's branch is gone, its work must not go to the person's own instead.
            let branch = match tasks.iter().any(|task| task.is_tended()) {
                true => known_as.clone(),
                false => repo.branch_of(tasks[0].work.as_ref().unwrap_or(&Work::default()))?,
            };
            repo.land(
                &branch,
                &mut TeamDesk { team, repo, known_as: &known_as, branch: &branch, until, settled: HashSet::new() },
            )
        };
        let Err(why) = repo
            .as_ref()
            .map_err(|error| format!("{error:#}"))
            .and_then(|repo| land(repo).map_err(|error| format!("{error:#}")))
        else {
            continue;
        };
        // The courier tries again as soon as there is room. The person's command says why it cannot go on.
        if until.is_none() && team.home.wait_for_room() {
            continue;
        }
        team.write(|cx| {
            let mut left = self::due(cx)?
                .into_iter()
                .filter(|task| task.work.as_ref().is_some_and(|work| work.branch == known_as));
            left.try_for_each(|task| hold(cx, task, Obstacle::Trouble, text::line(&why, 600)))
        })?;
    }
    Ok(())
}

struct TeamDesk<'a> {
    team: &'a Team,
    repo: &'a Repo,
    /// The branch as the tasks name it, and as it is called now.
    known_as: &'a str,
    branch: &'a str,
    until: Option<&'a [TaskId]>,
    /// What has had its try in this run.
    settled: HashSet<(TaskId, Timestamp)>,
}

/// The task, unless it has left the queue or been queued anew.
fn still_queued(view: &View, entry: &Entry) -> Result<Option<Task>> {
    let task = view.db.find_task(TaskId(entry.name.parse()?))?;
    Ok(task
        .filter(|task| task.is_queued() && task.landing.as_ref().is_some_and(|landing| landing.at == entry.asked_at)))
}

impl Desk for TeamDesk<'_> {
    fn waiting(&mut self) -> Result<Vec<(Entry, landing::Change)>> {
        let (view, mut waiting, mut is_wanted) = (self.team.view(), Vec::new(), self.until.is_none());
        for task in due(&view)? {
            let (Some(work), Some(landing)) = (&task.work, &task.landing) else { continue };
            let is_ours = work.branch == self.known_as && !self.settled.contains(&(task.id, landing.at));
            let Some(patch) = work.to_land().filter(|_| is_ours) else { continue };
            let is_missing = |need: &Task| {
                let is_empty = need.progress() == Progress::Done && need.unlanded().is_none();
                !is_empty && need.work.as_ref().is_some_and(|work| work.landed.is_none())
            };
            let needs = with_needs(&view, &work.needs)?
                .into_iter()
                .filter(is_missing)
                .map(|need| need.id.to_string())
                .collect();
            is_wanted |= self.until.is_some_and(|ids| ids.contains(&task.id));
            waiting.push((
                Entry { name: task.id.to_string(), needs, asked_at: landing.at },
                landing::Change::Result { patch, squash: landing.squash },
            ));
        }
        Ok(if is_wanted { waiting } else { vec![] })
    }

    fn commit_to(&mut self, entries: &[&Entry]) -> Result<bool> {
        self.team.write_durably(|cx| {
            let tasks: Option<Vec<Task>> =
                entries.iter().map(|entry| still_queued(cx, entry)).collect::<Result<_>>()?;
            let Some(tasks) = tasks else { return Ok(false) };
            for mut task in tasks {
                task.landing.iter_mut().for_each(|landing| landing.is_moving = true);
                cx.tx.update_task(&task)?;
            }
            Ok(true)
        })
    }

    fn settle(&mut self, outcomes: Vec<(&Entry, Outcome)>) -> Result<()> {
        let mut landed = Vec::new();
        self.team.write_durably(|cx| {
            for (entry, outcome) in outcomes {
                let Some(task) = still_queued(cx, entry)? else { continue };
                self.settled.insert((task.id, entry.asked_at));
                match outcome {
                    Outcome::Landed(patch, verdict) => {
                        landed.extend(note_landed(cx, task, self.branch, patch, verdict)?.work)
                    }
                    Outcome::Refused(refusal, verdict) => note_refused(cx, task, short(self.branch), refusal, verdict)?,
                }
            }
            Ok(())
        })?;
        self.team.poke();
        // It only tidies up.
        landed.iter().for_each(|work| drop(self.repo.note_landed(work)));
        Ok(())
    }
}

fn note_landed(cx: &Change, mut task: Task, branch: &str, patch: Patch, verdict: Option<Verdict>) -> Result<Task> {
    cx.tx.record(
        Topic::Task,
        Party::Orca,
        &format!("task {} landed on {} as {}", task.id, short(branch), patch.end.short()),
        cx.now,
    )?;
    task.work.iter_mut().for_each(|work| (work.branch, work.landed) = (branch.into(), Some(patch.clone())));
    if let Some(verdict) = verdict {
        logs::add(cx, &task, "the check passed, for landing", &verdict.log);
        task.check = Some(Check::Passed);
    }
    let (asker, is_reported) = (task.landing.take().map(|landing| landing.by), task.is_live());
    task.hold = None;
    let task = if task.is_live() {
        go_on(cx, task, Some(Stage::Landing), true)?
    } else {
        cx.tx.update_task(&task).map(|()| task)?
    };
    if let Some(asker) = asker.filter(|asker| !is_reported || *asker != task.giver) {
        tell(cx, &asker, task.id, &format!("Task {}: {}.", task.id, standing(&task)))?;
    }
    Ok(task)
}

fn note_refused(cx: &Change, task: Task, branch: &str, refusal: Refusal, verdict: Option<Verdict>) -> Result<()> {
    let failure = verdict.as_ref().and_then(|verdict| verdict.setback(Objection::Check));
    let Setback { why, details, .. } = failure.unwrap_or(Setback {
        objection: Objection::Check,
        why: "the check failed".into(),
        details: String::new(),
    });
    let log = verdict.map(|verdict| verdict.log).unwrap_or_default();
    match refusal {
        Refusal::Conflict(files) => {
            let why = format!("it conflicts with {branch} in {}", names(&files));
            send_back(cx, task, Setback { objection: Objection::Conflict, why, details: String::new() }).map(drop)
        }
        Refusal::Fails(_) => {
            let why = format!("on top of {branch}, {why}");
            logs::add(cx, &task, &why, &log);
            send_back(cx, task, Setback { objection: Objection::Check, why, details }).map(drop)
        }
        Refusal::BaseIsRed(_) => {
            let why = format!("{branch} is red by itself, as {why}; {ABOUT_RED_BASE}");
            if task.hold.as_ref().is_none_or(|hold| hold.why != why) {
                logs::add(cx, &task, &why, &log);
            }
            hold(cx, task, Obstacle::RedBase, why)
        }
        Refusal::InTheWay(files) => {
            let why = format!(
                "landing would overwrite uncommitted changes to {} where {branch} is checked out; commit or move them",
                names(&files)
            );
            hold(cx, task, Obstacle::UncommittedChanges, why)
        }
        Refusal::Behind(need) => wait_for(cx, task, cx.db.task(TaskId(need.parse()?))?),
    }
}

fn wait_for(cx: &Change, mut task: Task, need: Task) -> Result<()> {
    let id = need.id;
    let is_elsewhere = need.work.as_ref().map(|work| &work.branch) != task.work.as_ref().map(|work| &work.branch);
    let (obstacle, why) = match need.progress() {
        state @ (Progress::Failed | Progress::Cancelled) => {
            (Obstacle::Trouble, format!("which is now {state}; run `orca task retry {id}`"))
        }
        // It was being worked on again when this one was queued.
        Progress::Done if need.landing.is_none() && !is_elsewhere && enqueue(cx, &mut task).is_ok() => {
            return cx.tx.update_task(&task);
        }
        Progress::Done if need.landing.is_none() => {
            (Obstacle::Trouble, format!("which must land first; run `orca land {id}`"))
        }
        _ => (Obstacle::OtherWork, "which must land first".into()),
    };
    hold(cx, task, obstacle, format!("it was built on task {id}, {why}"))
}

/// One line on how a task that was asked to land stands, and whether there is nothing more to wait for.
pub fn outcome(task: &Task) -> (bool, String) {
    let is_landed = task.progress() == Progress::Done && task.unlanded().is_none();
    let words = match (&task.setback, task.reason()) {
        _ if is_landed => standing(task),
        (Some(setback), _) if task.is_live() => {
            let worker = task.worker().map(ToString::to_string).unwrap_or_default();
            format!("{}; it has gone back to {worker}, and lands when that is put right", setback.why)
        }
        (Some(setback), _) => format!("it has failed, as {}", setback.why),
        (None, Some(reason)) if task.landing.is_some() => format!("{reason}; it stays queued"),
        (None, reason) => reason.unwrap_or_else(|| format!("it is {}", task.progress())),
    };
    (is_landed, format!("task {}: {words}", task.id))
}
