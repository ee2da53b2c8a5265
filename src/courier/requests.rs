//! Serves the requests that agents leave in the store.

use super::crew::{panes, spawn, trees};
use super::link::{self, Call};
use crate::pane;
use crate::store::agents::Delivery;
use crate::team::Team;
use crate::team::request::{Answer, Look, Request};
use crate::team::tail::Tail;
use crate::tmux::Tmux;
use crate::worktree::Op;
use anyhow::{Result, bail};
use serde_json::{Value, to_value};

pub(super) fn abandon(team: &Team) -> Result<()> {
    let answer: Answer =
        Err("the courier was restarted half-way; see what was done with `orca log`, and try again".into());
    team.store.answer_abandoned(&serde_json::to_string(&answer)?)
}

pub(super) fn serve(team: &Team, id: i64, request: &str) -> Result<()> {
    let attempt = || {
        let (from, request): (String, Request) = serde_json::from_str(request)?;
        carry_out(team, &from, &request)
    };
    let answer: Answer = attempt().map_err(|error| format!("{error:#}"));
    team.store.answer_request(id, &serde_json::to_string(&answer)?)
}

pub fn carry_out(team: &Team, from: &str, request: &Request) -> Result<Value> {
    if let Request::Look { name, .. } | Request::Tail { name, .. } | Request::Keep { name } = request
        && let Some(host) = team.home.spec(name)?.host
    {
        return link::call(team, &host, &Call::Request(request.clone()));
    }
    Ok(match request {
        Request::Spawn(request) => to_value(spawn::spawn(team, from, request)?)?,
        Request::Close { name } => to_value(spawn::close(team, from, name)?)?,
        Request::Keep { name } => team.store.change_agent(name, |agent| {
            anyhow::ensure!(!agent.closed, "{name} has closed already; mail reopens it, and then it can be kept");
            agent.transient = false;
            Ok(Value::Null)
        })?,
        Request::Look { name, lines } => to_value(look(team, name, *lines)?)?,
        Request::Tail { name, turns } if team.store.agent(name)?.delivery == Delivery::Hooks => {
            to_value(team.tail(name, *turns)?)?
        }
        Request::Tail { name, turns } => {
            let lines = look(team, name, turns.saturating_mul(20).min(80))?.lines;
            to_value(Tail::of(0, vec![format!("screen:\n{lines}")]))?
        }
        Request::Evidence => to_value(trees::evidence(team, from)?)?,
        Request::Worktree(Op::Exchange { .. } | Op::Release { .. }) => {
            bail!("that is for the lead's machine to ask; run `orca done REPORT`")
        }
        Request::Worktree(Op::Purge { .. }) => {
            bail!("only the person can delete what is saved; use `orca send human` to ask")
        }
        Request::Worktree(op) => to_value(trees::run(&team.home.info.checkout, from, op)?)?,
        Request::StandingOff => to_value(team.home.set_standing(false)?)?,
    })
}

fn look(team: &Team, name: &str, lines: usize) -> Result<Look> {
    let found = pane::target::find(
        &Tmux::at(&team.home.info.socket),
        &panes::find(&team.home, name)?.id,
        None,
        lines.min(100_000),
    )?;
    Ok(Look { screen: found.pane.screen, lines: found.lines })
}
