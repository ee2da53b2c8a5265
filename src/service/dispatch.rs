//! From a request to the use case that serves it.

use super::crew::{closing, spawn};
use super::mail::{self, addresses, consent, questions, reading, room};
use super::request::{Edit, Job, Query, Request};
use super::results::submit::{self, Submission};
use super::results::{diff, landing};
use super::tasks::{self, ending};
use super::{Change, Team, View, agents, needs, remote, report, tail, worktrees};
use crate::model::Actor;
use anyhow::Result;
use serde_json::{Value, to_value};

/// Carries out a request as `actor`.
pub fn handle(team: &Team, actor: &Actor, request: &Request) -> Result<Value> {
    handle_and(team, actor, request, |_, _| Ok(()))
}

/// For an edit, `also` runs in the same transaction, with the answer.
pub(super) fn handle_and(
    team: &Team,
    actor: &Actor,
    request: &Request,
    also: impl FnOnce(&Change, &Value) -> Result<()>,
) -> Result<Value> {
    remote::check_side(&team.home, request)?;
    match request {
        Request::Query(query) => answer(&team.view(), actor, query),
        Request::Job(job) => run(team, actor, job),
        Request::Edit(edit) => {
            // git is asked before the store is locked.
            let submission = match edit {
                Edit::Done { report, failed, subject } => {
                    submit::freeze(&team.view(), actor, report, subject.as_deref(), *failed)?
                }
                _ => Submission::default(),
            };
            let change =
                |cx: &Change| apply(cx, actor, edit, submission).and_then(|value| also(cx, &value).map(|()| value));
            match edit {
                Edit::Claim { .. } | Edit::Unclaim { .. } | Edit::OpenInbox { .. } | Edit::CloseInbox { .. } => {
                    team.write(change)
                }
                _ => team.write_durably(change),
            }
        }
    }
}

fn answer(view: &View, actor: &Actor, query: &Query) -> Result<Value> {
    Ok(match query {
        Query::Who => to_value(agents::roster(view)?),
        Query::Agent { name } => to_value(agents::details(view, &addresses::by_name_or_pane(view, actor, name)?)?),
        Query::Show { id } => to_value(reading::show(view, actor, *id)?),
        Query::Log { after, limit, whole_bodies } => to_value(reading::log(view, *after, *limit, *whole_bodies)?),
        Query::Tasks => to_value(tasks::list(view)?),
        Query::Task { id } => to_value(tasks::row(view, view.db.task(*id)?)?),
        Query::Stall { id } => to_value(tasks::supervise::stall(view, &view.db.task(*id)?)?),
        Query::Needs => to_value(needs::rows_for(view, actor)?),
        Query::Claims => to_value(room::all_claims(view, actor)?),
    }?)
}

fn apply(cx: &Change, actor: &Actor, edit: &Edit, submission: Submission) -> Result<Value> {
    let row = |task| tasks::row(cx, task);
    Ok(match edit {
        Edit::Send { to, body, priority, fyi, question, html } => {
            let purpose = question
                .as_ref()
                .map(|question| questions::purpose(question, to, cx.now))
                .transpose()?
                .unwrap_or_default();
            let letter = mail::Letter {
                purpose,
                urgent: *priority >= cx.home.info.urgent,
                fyi: *fyi,
                html: html.as_deref(),
                ..mail::Letter::new(actor, body)
            };
            to_value(mail::send(cx, actor, to, &letter)?)
        }
        Edit::Reply { to, body } => to_value(questions::reply(cx, actor, *to, body)?),
        Edit::AddTask(new) => to_value(row(tasks::give(cx, actor, new)?)?),
        Edit::Reject { id, words } => to_value(row(ending::reject(cx, actor, *id, words)?)?),
        Edit::Land { ids } => {
            to_value(landing::request(cx, actor, ids, false)?.into_iter().map(row).collect::<Result<Vec<_>>>()?)
        }
        Edit::Cancel { id } => to_value(row(ending::cancel(cx, actor, *id)?)?),
        Edit::Discard { id } => to_value(row(ending::discard(cx, actor, *id)?)?),
        Edit::Retry { id, to } => to_value(row(ending::retry(cx, actor, *id, to.as_deref())?)?),
        Edit::Done { report, failed, .. } => to_value(ending::done(cx, actor, report, *failed, submission)?),
        Edit::CollectReport { id } => to_value(ending::collect_report(cx, actor, *id)?),
        Edit::Claim { paths } => to_value(room::claim(cx, actor, paths)?),
        Edit::Unclaim { paths } => to_value(room::unclaim(cx, actor, paths)?),
        Edit::Note { name, body } => to_value(agents::details(cx, &room::note(cx, actor, name, body)?)?),
        Edit::OpenInbox { with_read, with_surroundings } => {
            to_value(reading::open_inbox(cx, actor, *with_read, *with_surroundings)?)
        }
        Edit::CloseInbox { ticket, was_shown } => to_value(reading::close_inbox(cx, actor, ticket, *was_shown)?),
        Edit::Approve { id, yes } => to_value(consent::approve(cx, actor, *id, *yes)?),
        Edit::Standing { on } => to_value(consent::set_standing(cx, actor, *on)?),
    }?)
}

fn run(team: &Team, actor: &Actor, job: &Job) -> Result<Value> {
    if let Some(answer) = remote::forward(team, actor, job)? {
        return Ok(answer);
    }
    let named = |name| addresses::resolve(&team.view(), actor, name);
    Ok(match job {
        Job::Spawn(request) => {
            let id = spawn::spawn(team, actor, request)?;
            to_value(tasks::row(&team.view(), team.store.task(id)?)?)
        }
        Job::Close { name } => {
            to_value(named(name).and_then(|agent| closing::close(team, actor, &agent).map(|()| agent.name))?)
        }
        Job::Keep { name } => {
            to_value(named(name).and_then(|agent| agents::keep(team, &agent.name).map(|()| agent.name))?)
        }
        Job::Look { name, lines } => to_value(agents::glimpse(&team.home, &named(name)?.name, *lines)?),
        Job::Tail { name, turns } => to_value(tail::tail(&team.view(), &named(name)?.name, *turns)?),
        Job::Diff { id } => to_value(diff::of(&team.view(), *id)?),
        Job::Report => to_value(report::make(team, actor)?),
        Job::Worktree(op) => to_value(worktrees::run_in_team(team, actor, op)?),
    }?)
}
