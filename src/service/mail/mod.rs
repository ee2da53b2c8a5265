//! Sending: what a message may do, and what its receipt says.

pub mod addresses;
pub mod consent;
pub mod exchange;
pub mod frame;
pub mod questions;
pub mod reading;
pub mod room;

use super::{Change, View, remote, sessions, tasks};
use crate::core::consent::is_loop;
use crate::core::session::{Input, Session};
use crate::model::{
    Actor, Address, AgentName, Assignee, Destination, Error, MAX_BODY, Message, MessageId, Party, Progress, Purpose,
    Reason, Status, Task, Timestamp, check_html,
};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Letter<'a> {
    pub from: Party,
    pub body: &'a str,
    pub html: Option<&'a str>,
    pub purpose: Purpose,
    pub urgent: bool,
    pub fyi: bool,
    /// For a notice: how many hops led to what it reports.
    pub hops: u32,
    /// Orca sends it in its sender's name, later than that said it. It is no part of what the sender does now.
    pub is_relayed: bool,
}

impl<'a> Letter<'a> {
    pub fn new(from: impl Into<Party>, body: &'a str) -> Self {
        Self {
            from: from.into(),
            body,
            html: None,
            purpose: Purpose::Text,
            urgent: false,
            fyi: false,
            hops: 0,
            is_relayed: false,
        }
    }
}

/// When urgent mail gets in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
pub enum Arrival {
    #[serde(rename = "between tool calls")]
    #[display("between tool calls")]
    BetweenTools,
    #[serde(rename = "next turn")]
    #[display("next turn")]
    NextTurn,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub id: MessageId,
    pub from: Party,
    pub to: String,
    pub body: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
    pub state: Status,
    pub reason: Option<Reason>,
    pub arrives: Option<Arrival>,
    pub at: Timestamp,
    pub purpose: Purpose,
}

pub fn check_length(text: &str) -> Result<()> {
    ensure!(text.len() <= MAX_BODY, Error::refused("the text is over 10 MB", "put it in a file and send the path"));
    Ok(())
}

/// Sends to every recipient that `address` stands for. The receipts leave out the body, which the sender has.
pub fn send(cx: &Change, actor: &Actor, address: &Address, letter: &Letter) -> Result<Vec<Receipt>> {
    check_length(letter.body)?;
    letter.html.map(check_html).transpose()?;
    let send_one = |to: Destination| {
        ensure!(
            letter.html.is_none() || to.party() == Some(&Party::Person),
            Error::usage("--html is only for the person", "send it to `human`, or send an agent plain text")
        );
        let message = match to.party().and_then(Party::agent) {
            Some(name) => send_to_agent(cx, name, letter)?,
            None => post(cx, to, letter)?,
        };
        receipt(cx, Message { body: String::new(), html: None, ..message })
    };
    addresses::destinations(cx, actor, address)?.into_iter().map(send_one).collect()
}

fn send_to_agent(cx: &Change, name: &AgentName, letter: &Letter) -> Result<Message> {
    let session = cx.db.session(name)?;
    let can_reopen = session.is_closed() && cx.db.agent(name)?.joined.is_none();
    ensure!(
        session.is_alive() || can_reopen || !matches!(letter.purpose, Purpose::Question { .. }),
        Error::refused(
            format!("{name} has exited and cannot answer"),
            "see `orca who`, or leave it mail with `orca send`"
        )
    );
    // Mail to a closed worker is a new task in its old conversation.
    let is_follow_up = can_reopen && !letter.fyi && letter.purpose == Purpose::Text && !remote::is_host(cx.home);
    if is_follow_up && !cx.db.live_tasks()?.iter().any(|task| task.is_for(name)) {
        let (agent, last) = (cx.db.agent(name)?, cx.db.last_task(name)?);
        ensure!(
            agent.is_here() || agent.worktree.is_none() || last.is_none_or(|last| last.progress() == Progress::Done),
            Error::refused(
                format!("{name}'s worktree holds work that was not done"),
                format!("run `orca task add --to {name} TEXT`")
            )
        );
        let task = Task { skips_sync: true, ..Task::new(letter.from.clone(), Assignee::Worker(name.clone())) };
        if let Some(mail) = tasks::add(cx, task, letter.body)?.mail() {
            return cx.db.message(mail);
        }
    }
    post_to(cx, name, letter)
}

pub fn post_to(cx: &Change, to: impl Into<Party>, letter: &Letter) -> Result<Message> {
    post(cx, Destination::Party(to.into()), letter)
}

/// Stores one message for one destination.
fn post(cx: &Change, to: Destination, letter: &Letter) -> Result<Message> {
    let mut message = Message {
        purpose: letter.purpose.clone(),
        wake: !letter.fyi && to.party().is_some(),
        urgent: letter.urgent,
        open: matches!(letter.purpose, Purpose::Question { .. }),
        hops: letter.hops,
        html: letter.html.map(String::from),
        ..Message::new(letter.from.clone(), to, letter.body, cx.now)
    };
    if let Party::Agent(sender) = &letter.from {
        if let Some(recipient) = message.to.party().filter(|_| message.wake && !letter.is_relayed) {
            message.hops =
                cx.db.session(sender)?.hops_of_next_mail(matches!(message.purpose, Purpose::Report { .. }), cx.now);
            sessions::tell(cx, sender, Input::Mailed(recipient.clone()))?;
        }
        if !consent::admit(cx, sender, &message.to)? {
            (message.status, message.open) = (Status::Held, true);
        }
    }
    if is_loop(message.hops) && !message.is_for(&Party::Person) {
        (message.looped, message.wake, message.open) = (true, false, true);
    }
    room::publish(cx, cx.tx.add_message(message)?)
}

/// Mail from orca itself.
pub fn notify(cx: &Change, to: &Party, body: &str) -> Result<()> {
    post_to(cx, to.clone(), &Letter::new(Party::Orca, body)).map(drop)
}

pub fn receipt(view: &View, message: Message) -> Result<Receipt> {
    let recipient = message.to.party().and_then(Party::agent).filter(|_| !message.status.is_final());
    let session = recipient.map(|name| view.db.find_session(name)).transpose()?.flatten();
    let reason = match message.status {
        Status::Held => Some(Reason::Approval),
        Status::Queued if !message.wake => Some(if message.looped { Reason::Loop } else { Reason::Fyi }),
        Status::Queued if view.home.info.stopped && !message.is_for(&Party::Person) => Some(Reason::Exited),
        Status::Queued => session.as_ref().and_then(|session| session.held().or(session.reason_by_state())),
        _ => None,
    };
    let arrival =
        |session: Session| if session.takes_mail_between_tools() { Arrival::BetweenTools } else { Arrival::NextTurn };
    let arrives = session.filter(|_| message.urgent).map(arrival);
    let state = if message.status == Status::Held { Status::Queued } else { message.status };
    let Message { id, from, to, body, html, at, purpose, .. } = message;
    Ok(Receipt { id, from, to: to.to_string(), body, html, state, reason, arrives, at, purpose })
}
