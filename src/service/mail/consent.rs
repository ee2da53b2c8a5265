//! The person's approval: of mail between strangers, of gated tasks, and of starting another kind of agent.

use super::{Letter, post_to, room};
use crate::core::consent::{self, Kin, Standing, Verdict};
use crate::core::session::Input;
use crate::model::{Actor, AgentName, Assignee, Destination, Error, Gate, Id, Message, Party, Progress, Status, Task};
use crate::service::tasks::{self, ending};
use crate::service::{Change, View, dialogs, remote, sessions};
use crate::store::consents::Consent;
use anyhow::{Result, bail, ensure};

fn kin_of(view: &View, name: &AgentName) -> Result<Option<Kin>> {
    let line = view.db.line_of(name)?;
    Ok(line.first().zip(line.last()).map(|(own, head)| Kin { role: own.role, head: head.name.clone() }))
}

pub fn are_kin(view: &View, a: &AgentName, b: &AgentName) -> Result<bool> {
    Ok(kin_of(view, a)?.zip(kin_of(view, b)?).is_some_and(|(a, b)| a.is_kin_of(&b)))
}

/// An agent whose hooks would hand it a post, though mail from the poster would need consent.
fn stranger_in(view: &View, room: &std::path::Path, poster: &AgentName) -> Result<Option<AgentName>> {
    let mut readers = view.db.agents()?;
    readers.retain(|agent| agent.checkout == room && agent.joined.is_none());
    // One worker stands for all of its lead's.
    readers.dedup_by(|a, b| a.lead.is_some() && a.lead == b.lead);
    for reader in readers {
        if !are_kin(view, poster, &reader.name)? {
            return Ok(Some(reader.name));
        }
    }
    Ok(None)
}

fn verdict(view: &View, sender: &AgentName, to: &Destination) -> Result<Verdict> {
    let reader = match to {
        // A host leaves the question to the lead's machine, where the person is.
        _ if remote::is_host(view.home) => return Ok(Verdict::Free),
        Destination::Party(Party::Person | Party::Orca) => return Ok(Verdict::Free),
        Destination::Party(Party::Foreign(..)) => None,
        Destination::Party(Party::Agent(name)) => kin_of(view, name)?,
        Destination::Room(room) => match stranger_in(view, room, sender)? {
            Some(stranger) => kin_of(view, &stranger)?,
            None => return Ok(Verdict::Free),
        },
    };
    let Some(own) = kin_of(view, sender)? else { return Ok(Verdict::NeedsApproval) };
    let standing = match reader.as_ref().is_some_and(|reader| own.is_kin_of(reader)) {
        true => Standing::default(),
        false => Standing {
            is_on: view.db.has_consent(&Consent::Standing)?,
            used: view.db.session(sender)?.standing_mails(),
            has_held_mail: view
                .db
                .open_messages()?
                .iter()
                .any(|held| held.status == Status::Held && held.to == *to && held.from.is(sender)),
        },
    };
    Ok(consent::check(&own, reader.as_ref(), standing))
}

/// Lets an agent's message go without approval if it may, counting it against a standing grant.
pub(super) fn admit(cx: &Change, sender: &AgentName, to: &Destination) -> Result<bool> {
    let verdict = verdict(cx, sender, to)?;
    if verdict == Verdict::OnStanding {
        sessions::tell(cx, sender, Input::MailedOnStanding)?;
    }
    Ok(verdict != Verdict::NeedsApproval)
}

pub fn set_standing(cx: &Change, actor: &Actor, on: bool) -> Result<()> {
    if on {
        ensure!(*actor == Actor::Person, Error::only_the_person("set standing on"));
        cx.db.agents()?.iter().try_for_each(|agent| sessions::tell(cx, &agent.name, Input::StandingGranted))?;
    }
    cx.tx.set_consent(&Consent::Standing, on)
}

/// The person's word on a task that waits for it, on an agent's request for permission, on held mail, or on mail that the loop breaker stopped.
pub fn approve(cx: &Change, actor: &Actor, id: Id, yes: bool) -> Result<String> {
    ensure!(*actor == Actor::Person, Error::only_the_person("approve or refuse"));
    let word = if yes { "approved" } else { "refused" };
    if let Some(task) = cx.db.find_task(id.as_task())? {
        return approve_task(cx, task, yes).map(|()| format!("task {id} {word}"));
    }
    if let Some(dialog) = cx.db.find_dialog(id)? {
        return dialogs::answer(cx, &dialog, yes).map(|()| format!("request {id} of {} {word}", dialog.agent));
    }
    let message = cx.db.message(id.as_message())?;
    match message.status {
        Status::Held if yes => rule_on(cx, message, Status::Queued, "was approved by the person")?,
        Status::Held => rule_on(cx, message, Status::Refused, "was refused by the person, and not delivered")?,
        Status::Queued if message.looped => {
            cx.tx.update_message(&Message { wake: yes, open: yes && message.is_question(), ..message })?
        }
        status => {
            bail!(Error::refused(format!("message {id} is {status} and waits for no approval"), "run `orca inbox`"))
        }
    }
    Ok(format!("#{id} {word}"))
}

fn approve_task(cx: &Change, task: Task, yes: bool) -> Result<()> {
    let start = |task: &Task| match &task.assignee {
        Assignee::ToBeStarted { worker, approved: false } => Some(worker.consent()),
        _ => None,
    };
    ensure!(
        task.progress() == Progress::Waiting && (task.gate != Gate::None || start(&task).is_some()),
        Error::refused(
            format!("task {} is {} and waits for no approval", task.id, task.progress()),
            "run `orca inbox`"
        )
    );
    match start(&task) {
        _ if !yes => return ending::call_off(cx, &Party::Person, task).map(drop),
        None => cx.tx.update_task(&Task { gate: Gate::Open, ..task })?,
        // It holds for the team, and so for every task that waits for the same.
        Some(what) => {
            for mut task in cx.db.live_tasks()?.into_iter().filter(|task| start(task).as_ref() == Some(&what)) {
                if let Assignee::ToBeStarted { approved, .. } = &mut task.assignee {
                    *approved = true;
                }
                cx.tx.update_task(&task)?;
            }
            cx.tx.set_consent(&Consent::Start(what), true)?;
        }
    }
    tasks::advance(cx)
}

/// Ends the wait of a message, and tells its sender.
pub(super) fn rule_on(cx: &Change, message: Message, status: Status, outcome: &str) -> Result<()> {
    let approved = status == Status::Queued;
    let message = Message { status, open: approved && message.is_question(), ..message };
    cx.tx.update_message(&message)?;
    let message = room::publish(cx, message)?;
    let body = format!("Your message #{} to {} {outcome}.", message.id, message.to);
    let running =
        message.to.party().and_then(Party::agent).map(|worker| cx.db.running_task(worker)).transpose()?.flatten();
    match running.filter(|task| !approved && task.mail() == Some(message.id)) {
        Some(task) => ending::fail(cx, task, &body),
        None if matches!(message.from, Party::Foreign(..) | Party::Orca)
            || approved && message.from == Party::Person =>
        {
            Ok(())
        }
        None => post_to(cx, message.from, &Letter { fyi: approved, ..Letter::new(Party::Orca, &body) }).map(drop),
    }
}
