//! What waits for the person.

use super::mail::frame;
use super::{View, health};
use crate::core::supervision;
use crate::model::{Assignee, Id, Message, MessageId, Party, Status, TaskId};
use crate::store::agents::Member;
use crate::store::messages::{Body, Pick};
use crate::sys::text;
use anyhow::Result;

const UNREAD_SHOWN: u32 = 50;

#[derive(Clone, Debug, PartialEq)]
pub enum Ask {
    /// Go to the agent's pane.
    Look,
    Doctor,
    Answer(Id),
    Approve(Id),
    Read(MessageId),
}

#[derive(Clone, Debug)]
pub struct Need {
    /// The same for as long as the need lasts, so that the person is told once.
    pub key: String,
    pub about: Party,
    pub text: String,
    pub ask: Ask,
}

impl Need {
    fn new(key: String, about: impl Into<Party>, words: String, ask: Ask) -> Self {
        Self { key, about: about.into(), text: text::line(&words, 400), ask }
    }

    pub fn next_step(&self) -> String {
        match self.ask {
            Ask::Look => format!("orca attach {}", self.about),
            Ask::Doctor => "orca doctor".into(),
            Ask::Answer(id) => format!("orca reply {id} TEXT, or an option's number"),
            Ask::Approve(id) => format!("orca approve {id} [--refuse]"),
            Ask::Read(_) => "orca inbox".into(),
        }
    }
}

pub fn all(view: &View, members: &[Member]) -> Result<Vec<Need>> {
    let fault = health::fault(view.home).map(|fault| format!("team {}: {fault}", view.home.name));
    let mut needs = Vec::from_iter(fault.map(|words| Need::new(words.clone(), Party::Orca, words, Ask::Doctor)));
    for Member { agent, session } in members {
        let (name, has_waking) = (&agent.name, !session.is_alive() && view.db.has_waking(&agent.name)?);
        let need = |trouble| {
            Need::new(format!("{name} {} {trouble}", session.since()), name, format!("{name} {trouble}"), Ask::Look)
        };
        needs.extend(supervision::trouble(session, has_waking, view.now).map(need));
    }
    needs.extend(of_open_mail(view)?);
    for task in view.db.live_tasks()?.into_iter().filter(|task| task.needs_approval()) {
        let what = if let Assignee::ToBeStarted { worker, .. } = &task.assignee {
            format!(" to start {}", worker.consent())
        } else {
            String::new()
        };
        let words = format!("task {} needs approval{what}: {}", task.id, task.title);
        needs.push(Need::new(format!("gate {}", task.id), task.giver, words, Ask::Approve(task.id.into())));
    }
    for id in view.db.ids(Party::Person, Status::Queued, Pick::Newest(UNREAD_SHOWN))? {
        if let Some(message) = view.db.find_message(id, Body::Start)?.filter(|message| message.wake && !message.open) {
            let words = format!("{}: {}", frame::heading(&message), message.body);
            needs.push(Need::new(format!("mail {id}"), message.from, words, Ask::Read(id)));
        }
    }
    Ok(needs)
}

fn of_open_mail(view: &View) -> Result<Vec<Need>> {
    let (mut needs, mut has_loop) = (Vec::new(), false);
    for message in view.db.open_messages()? {
        let Message { id, from, to, body, .. } = &message;
        let need = |key, words, ask: fn(Id) -> Ask| Need::new(key, from.clone(), words, ask((*id).into()));
        if message.status == Status::Held {
            needs.push(need(
                format!("held {id}"),
                format!("#{id} from {from} to {to} needs approval: {body}"),
                Ask::Approve,
            ));
        } else if message.is_stopped_loop() && message.status == Status::Queued {
            let words = format!("agents are only mailing each other, so #{id} from {from} does not wake {to}");
            needs.extend((!std::mem::replace(&mut has_loop, true)).then(|| need("loop".into(), words, Ask::Approve)));
        } else if message.is_for(&Party::Person) && message.is_question() {
            needs.push(need(format!("question {id}"), format!("#{id} {from} asks: {body}"), Ask::Answer));
        }
    }
    Ok(needs)
}

/// The id of the last task, once every task has ended and every agent has come to rest.
pub fn finished(view: &View, members: &[Member]) -> Result<Option<TaskId>> {
    let is_busy = |Member { agent, session }: &Member| {
        let has_mail = || session.wants_turn(view.db.has_waking(&agent.name).unwrap_or(true));
        session.is_alive() && (!session.has_stopped(view.now) || session.is_stalled() || has_mail())
    };
    let tasks = view.db.recent_tasks(1)?;
    let is_open = tasks.iter().any(|task| task.is_live() && !(task.handoff && task.is_running()));
    Ok(tasks.last().filter(|_| !is_open && !members.iter().any(is_busy)).map(|task| task.id))
}
