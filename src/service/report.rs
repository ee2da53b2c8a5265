//! `orca report`: all that a team has done, as it stands now.

use super::needs::{self, NeedRow};
use super::tasks::{self, TaskRow};
use super::{Team, View, usage};
use crate::model::{Actor, AgentName, Spend, Tokens};
use crate::store::backlog::Tally;
use crate::worktree::short;
use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub team: String,
    /// Where its work lands.
    pub branch: Option<String>,
    /// Of a backlog.
    pub items: Option<Tally>,
    pub needs: Vec<NeedRow>,
    pub tasks: Vec<TaskRow>,
    pub agents: Vec<AgentSpend>,
    pub tokens: Tokens,
    pub dollars: Option<f64>,
    /// From the start of the first task to the end of the last.
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct AgentSpend {
    pub name: AgentName,
    pub kind: String,
    pub tokens: Tokens,
    pub dollars: Option<f64>,
}

/// `5 of 8 items done on backlog-todo, 1 failed`.
pub fn headline(Tally { all, done, failed }: Tally, branch: &str) -> String {
    let failed = if failed == 0 { String::new() } else { format!(", {failed} failed") };
    format!("{done} of {all} item{} done on {}{failed}", if all == 1 { "" } else { "s" }, short(branch))
}

pub fn make(team: &Team, actor: &Actor) -> Result<Report> {
    usage::collect_all(team)?;
    team.read(|view| read(view, actor))
}

fn read(view: &View, actor: &Actor) -> Result<Report> {
    let (tasks, backlog, Spend { tokens, dollars }) = (view.db.all_tasks()?, view.db.backlog()?, view.db.spent()?);
    let of_work = tasks.iter().rev().find_map(|task| task.work.as_ref()).map(|work| work.branch.clone());
    let branch = backlog
        .as_ref()
        .map(|backlog| backlog.orders.branch.clone())
        .or(of_work)
        .or_else(|| crate::git::branch_in(&view.home.info.checkout));
    let started = tasks.iter().filter(|task| task.started_at.is_some());
    let end = started.clone().map(|task| task.ended_at().unwrap_or(view.now)).max();
    let seconds = started
        .filter_map(|task| task.started_at)
        .min()
        .zip(end)
        .map_or(0.0, |(start, end)| (end - start).as_seconds());
    let agent = |(name, kind, Spend { tokens, dollars })| AgentSpend { name, kind, tokens, dollars };
    let agents: Vec<AgentSpend> = view.db.spent_by_agents()?.into_iter().map(agent).collect();
    // Money is not summed over kinds of which some give none.
    let has_price = |one: &AgentSpend| agents.iter().any(|other| other.kind == one.kind && other.dollars.is_some());
    let dollars = dollars.filter(|_| agents.iter().all(has_price));
    Ok(Report {
        team: view.home.name.to_string(),
        branch: branch.map(|branch| short(&branch).into()),
        items: backlog.map(|_| view.db.tally()).transpose()?,
        needs: needs::rows_for(view, actor)?,
        tasks: tasks::rows(view, tasks)?,
        agents,
        tokens,
        dollars,
        seconds,
    })
}
