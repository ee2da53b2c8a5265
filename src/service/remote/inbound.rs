//! Taking in what the other end of a link says. The lead's machine believes a host only about that host's own agents.

use super::is_host;
use crate::core::session::{Input, Outline};
use crate::model::{
    Agent, AgentName, Assignee, MAX_BODY, Message, Outcome, Party, Purpose, Reason, Role, Status, Task, TaskState,
};
use crate::service::mail::{consent, exchange, frame};
use crate::service::results::submit;
use crate::service::tasks::{self, HANDOFF, ending};
use crate::service::{Change, View, sessions};
use crate::store::agents::Member;
use crate::store::events::Topic;
use crate::sys::text;
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// All that the other end needs to know of an agent.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sketch {
    name: AgentName,
    role: Role,
    lead: Option<AgentName>,
    kind: String,
    session: Outline,
}

impl From<&Member> for Sketch {
    fn from(Member { agent, session }: &Member) -> Self {
        Self {
            name: agent.name.clone(),
            role: agent.role,
            lead: agent.lead.clone(),
            kind: agent.kind.clone(),
            session: session.outline(),
        }
    }
}

/// Whether this party is at the other end. The store says so, not the peer.
fn is_theirs(view: &View, peer: &str, party: &Party) -> Result<bool> {
    Ok(match party {
        Party::Person => is_host(view.home),
        Party::Agent(name) => view.db.find_agent(name)?.is_some_and(|agent| agent.host.as_deref() == Some(peer)),
        Party::Orca | Party::Foreign(..) => false,
    })
}

/// Takes over what the other end says of one of its own agents.
pub fn mirror(cx: &Change, peer: &str, theirs: Sketch) -> Result<()> {
    let Sketch { name, role, lead, kind, session } = theirs;
    let stand_in = || Agent {
        lead,
        host: Some(peer.into()),
        number: (role != Role::Lead).into(),
        ..Agent::new(name.clone(), role, "", "".as_ref())
    };
    let known = cx.db.find_agent(&name)?.or_else(|| is_host(cx.home).then(stand_in));
    let Some(agent) = known.filter(|agent| agent.host.as_deref() == Some(peer)) else { return Ok(()) };
    cx.tx.put_agent(&Agent { kind: text::line(&kind, 40), ..agent })?;
    sessions::tell(cx, &name, Input::Mirrored(session))
}

/// Nothing fails for a link that is down: its agents are only unknown.
pub fn mark_down(cx: &Change, host: &str) -> Result<()> {
    for Member { agent, session } in cx.db.members()? {
        if agent.host.as_deref() == Some(host) && session.held() != Some(Reason::Link) {
            sessions::tell(cx, &agent.name, Input::LinkDown)?;
            cx.tx.record(Topic::Agent, &agent.name, "is out of reach", cx.now)?;
        }
    }
    Ok(())
}

/// Stores the copy of a message. `None` if the other end has no right to send it.
pub fn receive(cx: &Change, peer: &str, message: Message) -> Result<Option<Message>> {
    let Some(to) = message.to.party().cloned() else { return Ok(None) };
    let may_send = is_host(cx.home) || message.from == Party::Orca || is_theirs(cx, peer, &message.from)?;
    let exists = to == Party::Person || to.agent().map(|name| cx.db.find_agent(name)).transpose()?.flatten().is_some();
    if !may_send || !exists || is_theirs(cx, peer, &to)? || message.body.len() > MAX_BODY {
        return Ok(None);
    }
    exchange::import(cx, peer, message, |copy| {
        if is_host(cx.home) { on_host(cx, &to, copy) } else { from_host(cx, peer, &to, copy) }
    })
    .map(Some)
}

/// A host follows the tasks that the lead's machine gives and calls off.
fn on_host(cx: &Change, to: &Party, copy: Message) -> Result<Message> {
    let copy = cx.tx.add_message(copy)?;
    match (&copy.purpose, to.agent()) {
        (&Purpose::Task { task: id, attempt }, Some(worker)) => {
            let state = TaskState::Running { worker: worker.clone(), mail: copy.id, since: cx.now };
            let (title, handoff) = (tasks::title(&copy.body), copy.body.ends_with(HANDOFF));
            let task = Task {
                id,
                title,
                handoff,
                attempt,
                state,
                ..Task::new(copy.from.clone(), Assignee::Worker(worker.clone()))
            };
            cx.tx.put_task(&task, &copy.body)?;
        }
        (&Purpose::Cancel { task }, _) => {
            if let Some(task) = cx.db.find_task(task)?.filter(Task::is_live) {
                ending::withdraw(cx, &task)?;
                cx.tx.update_task(&task.ended(Outcome::Cancelled, cx.now))?;
            }
        }
        _ => {}
    }
    Ok(copy)
}

/// A host's report settles only the attempt that its worker was given, and its mail needs consent like any other.
fn from_host(cx: &Change, peer: &str, to: &Party, mut copy: Message) -> Result<Message> {
    if let (Party::Agent(sender), Party::Agent(reader)) = (&copy.from, to)
        && !consent::are_kin(cx, sender, reader)?
    {
        (copy.status, copy.open) = (Status::Held, true);
    }
    match copy.purpose {
        Purpose::Report { task, attempt, failed, ref evidence, ref frozen } => {
            let is_by = |worker: &AgentName| {
                (copy.from.is(worker) || copy.from == Party::Orca)
                    && is_theirs(cx, peer, &worker.into()).unwrap_or(false)
            };
            let is_current = |task: &Task| {
                task.is_running() && task.attempt == attempt && task.giver == *to && task.worker().is_some_and(is_by)
            };
            match cx.db.find_task(task)?.filter(is_current) {
                Some(task) => {
                    let submission = submit::from_host(
                        cx,
                        &task,
                        text::line(evidence, frame::LONGEST_APPENDIX),
                        frozen.clone(),
                        failed,
                    )?;
                    ending::take_report(cx, task, copy.from.clone(), &copy.body, failed, submission)?;
                    // Its giver gets the report from here, once that is true.
                    (copy.status, copy.open) = (Status::Delivered, false);
                }
                None => {
                    (copy.purpose, copy.wake, copy.body) =
                        (Purpose::Text, false, format!("{}\n{}", ending::LATE, copy.body))
                }
            }
        }
        Purpose::Task { .. } | Purpose::Cancel { .. } | Purpose::Landing { .. } => copy.purpose = Purpose::Text,
        Purpose::Text | Purpose::Question { .. } | Purpose::Reply { .. } => {}
    }
    cx.tx.add_message(copy)
}
