//! What waits for the person.

use super::mail::frame;
use super::{View, backlog, health};
use crate::core::backlog::{Doing, Situation};
use crate::core::supervision::{self, Trouble};
use crate::model::{
    AgentName, Assignee, Id, Message, MessageId, Obstacle, Party, Progress, Status, Task, TaskId, Timestamp,
};
use crate::store::agents::Member;
use crate::store::messages::{Body, Pick};
use crate::sys::text;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const HALT: &str = "halt";
const UNREAD_SHOWN: u32 = 50;
const FAILURES_NAMED_AMONG: u32 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Ask {
    /// Go to the agent's pane.
    Look,
    Doctor,
    Answer(Id),
    Approve(Id),
    Read(MessageId),
    /// Clear what holds this task up.
    Clear(TaskId),
    /// This command goes on with a backlog that has halted.
    Rerun(String),
}

#[derive(Clone, Debug)]
pub struct Need {
    /// The same for as long as the need lasts, so that the person is told once.
    pub key: String,
    pub about: Party,
    pub text: String,
    pub ask: Ask,
}

#[derive(Serialize, Deserialize)]
pub struct NeedRow {
    pub kind: String,
    pub id: Option<Id>,
    pub agent: Option<AgentName>,
    pub text: String,
    /// The command that deals with it.
    pub next: String,
}

impl NeedRow {
    /// With `option`, which names the team. Running a backlog again finds that by itself.
    pub fn next_with(&self, option: &str) -> String {
        if self.kind == HALT { self.next.clone() } else { self.next.replacen("orca ", &format!("orca {option}"), 1) }
    }
}

pub fn rows(view: &View) -> Result<Vec<NeedRow>> {
    Ok(all(view, &view.db.members()?)?.iter().map(Need::row).collect())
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
            Ask::Clear(id) => format!("orca show {id}"),
            Ask::Rerun(ref command) => command.clone(),
        }
    }

    pub fn row(&self) -> NeedRow {
        let (kind, id) = match self.ask {
            Ask::Look => ("dialog", None),
            Ask::Doctor => ("fault", None),
            Ask::Answer(id) => ("question", Some(id)),
            Ask::Approve(id) => ("approval", Some(id)),
            Ask::Read(id) => ("mail", Some(id.into())),
            Ask::Clear(id) => ("hold", Some(id.into())),
            Ask::Rerun(_) => (HALT, None),
        };
        NeedRow {
            kind: kind.into(),
            id,
            agent: self.about.agent().cloned(),
            text: self.text.clone(),
            next: self.next_step(),
        }
    }
}

pub fn all(view: &View, members: &[Member]) -> Result<Vec<Need>> {
    let fault = health::fault(view.home).map(|fault| format!("team {}: {fault}", view.home.name));
    let mut needs = Vec::from_iter(fault.map(|words| Need::new(words.clone(), Party::Orca, words, Ask::Doctor)));
    let situation = backlog::situation(view)?;
    needs.extend(situation.iter().flat_map(|situation| of_backlog(view, situation)));
    for Member { agent, session } in members {
        let (name, has_waking) = (&agent.name, !session.is_alive() && view.db.has_waking(&agent.name)?);
        let is_unstarted = |(task, doing): &(Task, Doing)| task.is_for(name) && *doing == Doing::Unstarted;
        // What stops one worker at its start stops them all, and is told once.
        let key = match situation.iter().flat_map(|situation| &situation.open).any(is_unstarted) {
            true => format!("start of {}", agent.program),
            false => format!("{name} {}", session.since()),
        };
        let need = |trouble| Need::new(format!("{key} {trouble}"), name, format!("{name} {trouble}"), Ask::Look);
        let is_seen_to =
            |trouble: &Trouble| view.home.info.has_backlog() && matches!(trouble, Trouble::Limit | Trouble::Exited);
        needs.extend(
            supervision::trouble(session, has_waking, view.now).filter(|trouble| !is_seen_to(trouble)).map(need),
        );
    }
    needs.extend(of_open_mail(view)?);
    let live = view.db.live_tasks()?;
    needs.extend(of_holds(view, &live)?);
    for task in live.into_iter().filter(|task| task.needs_approval()) {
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

fn of_backlog(view: &View, situation: &Situation) -> Option<Need> {
    let rerun = |key: &str, words, more| {
        Need::new(key.into(), Party::Orca, words, Ask::Rerun(backlog::command(view.home) + more))
    };
    let limit =
        |until: Timestamp| format!("the backlog waits for a usage limit to end at {}", until.local("%b %-d %H:%M"));
    let halt = backlog::why_halted(&situation.backlog).map(|words| rerun("halt", words, ""));
    halt.or_else(|| situation.all_limited_until().map(|until| rerun("limit", limit(until), " --agent ANOTHER")))
}

/// One for each thing that holds results up, however many they are.
fn of_holds(view: &View, live: &[Task]) -> Result<Vec<Need>> {
    let (queued, mut held) = (view.db.tasks_to_land()?, BTreeMap::<&str, Vec<TaskId>>::new());
    for task in live.iter().chain(queued.iter().filter(|task| !task.is_live())) {
        let hold = task.hold.as_ref().filter(|hold| hold.obstacle != Obstacle::EarlierTask);
        hold.iter().for_each(|hold| held.entry(&hold.why).or_default().push(task.id));
    }
    let need = |(why, ids): (&str, Vec<TaskId>)| {
        Need::new(
            format!("hold {why}"),
            Party::Orca,
            format!("{} must wait: {why}", numbered(&ids)),
            Ask::Clear(ids[0]),
        )
    };
    Ok(held.into_iter().map(need).collect())
}

/// `task 3`, or `tasks 3, 4`.
fn numbered(ids: &[TaskId]) -> String {
    let ids: Vec<String> = ids.iter().map(TaskId::to_string).collect();
    format!("task{} {}", if ids.len() == 1 { "" } else { "s" }, text::some(&ids, 10))
}

/// What has failed of late or has not landed, in words.
pub fn left_over(view: &View) -> Result<Option<String>> {
    let failed =
        view.db.recent_tasks(FAILURES_NAMED_AMONG)?.into_iter().filter(|task| task.progress() == Progress::Failed);
    let failed: Vec<TaskId> = failed.map(|task| task.id).collect();
    let unlanded: Vec<TaskId> = view.db.unlanded_tasks()?.iter().map(|task| task.id).collect();
    let parts = [(failed, "failed"), (unlanded, "done but not landed (`orca land ID`)")];
    let parts: Vec<String> = parts
        .iter()
        .filter(|(ids, _)| !ids.is_empty())
        .map(|(ids, state)| format!("{} {state}", numbered(ids)))
        .collect();
    Ok((!parts.is_empty()).then(|| parts.join("; ")))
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

/// Something that differs each time that the team comes to rest, while it is at rest.
pub fn finished(view: &View, members: &[Member]) -> Result<Option<String>> {
    if let Some(situation) = backlog::situation(view)? {
        // Of these the person has heard already.
        let is_stuck =
            situation.backlog.halt.is_some() || situation.open.iter().any(|(_, doing)| *doing == Doing::Unstarted);
        let tally = (situation.is_at_rest() && !is_stuck).then(|| view.db.tally()).transpose()?;
        return Ok(tally.map(|tally| format!("{tally:?}")));
    }
    let is_busy = |Member { agent, session }: &Member| {
        let has_mail = || session.wants_turn(view.db.has_waking(&agent.name).unwrap_or(true));
        session.is_alive() && (!session.has_stopped(view.now) || session.is_stalled() || has_mail())
    };
    let tasks = view.db.recent_tasks(1)?;
    let is_open = tasks.iter().any(|task| task.is_live() && !(task.handoff && task.is_running()));
    let is_open = is_open || view.db.tasks_to_land()?.iter().any(|task| task.hold.is_none());
    Ok(tasks.last().filter(|_| !is_open && !members.iter().any(is_busy)).map(|task| task.id.to_string()))
}

/// What the person is told then.
pub fn last_word(view: &View) -> Result<String> {
    if let Some(backlog) = view.db.backlog()? {
        return Ok(format!(
            "the backlog has come to rest, with {} (orca report)",
            super::report::headline(view.db.tally()?, &backlog.orders.branch)
        ));
    }
    Ok(left_over(view)?
        .map_or("the team has finished its tasks".into(), |left| format!("the team has come to rest, with {left}")))
}
