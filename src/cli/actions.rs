//! What the person does from either dashboard, as requests to the service.

use super::caller::Caller;
use super::{mail, tasks};
use crate::model::{Address, Id, TaskId};
use crate::service::Team;
use crate::service::home::Home;
use crate::service::mail::Receipt;
use crate::service::mail::reading::Ticket;
use crate::service::request::Edit;
use crate::service::results::landing;
use crate::service::tasks::TaskRow;
use anyhow::Result;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Action {
    Send { to: String, text: String },
    Reply { id: Id, text: String },
    Approve { id: Id, yes: bool },
    MarkRead { id: Id },
    Land { id: TaskId },
    SendBack { id: TaskId, text: String },
    Discard { id: TaskId },
    Retry { id: TaskId },
}

pub fn caller(team: &str) -> Result<Caller> {
    Caller::person(Home::named(team)?)
}

/// Gives a line on what came of it.
pub fn perform(team: &str, action: Action) -> Result<String> {
    let caller = caller(team)?;
    let (home, on_task) = (&caller.team()?.home, |edit| caller.ask::<TaskRow>(edit).map(|task| tasks::headline(&task)));
    let sent = |receipt: &Receipt| format!("#{} to {}: {}", receipt.id, receipt.to, mail::standing_of(receipt));
    match action {
        Action::Send { to, text: body } => {
            let to = Address::Named(home.label(&to));
            let receipts: Vec<Receipt> =
                caller.ask(Edit::Send { to, body, priority: 0, fyi: false, question: None, html: None })?;
            Ok(receipts.iter().map(sent).collect())
        }
        Action::Reply { id, text: body } => Ok(sent(&caller.ask(Edit::Reply { to: id.as_message(), body })?)),
        Action::Approve { id, yes } => caller.ask(Edit::Approve { id, yes }),
        Action::MarkRead { id } => {
            let ticket = Ticket::Unread(vec![id.as_message()]);
            caller.ask(Edit::CloseInbox { ticket, was_shown: true }).map(|()| format!("#{id} is read"))
        }
        Action::Land { id } => {
            caller.ask::<Vec<TaskRow>>(Edit::Land { ids: vec![id] })?;
            caller.ask::<()>(Edit::CollectReport { id })?;
            if home.info.stopped {
                land_without_courier(home.clone(), id);
            }
            Ok(format!("task {id} is in the queue to land"))
        }
        Action::SendBack { id, text: words } => on_task(Edit::Reject { id, words }),
        Action::Discard { id } => on_task(Edit::Discard { id }),
        Action::Retry { id } => on_task(Edit::Retry { id, to: None }),
    }
}

/// What comes of it is noted in the store. If the dashboard ends first, the task stays queued.
fn land_without_courier(home: Home, id: TaskId) {
    std::thread::spawn(move || Team::open(home).and_then(|team| landing::run(&team, Some(&[id]))));
}
