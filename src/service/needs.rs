//! What waits for the person.

use super::dialogs::{self, Asked};
use super::mail::{frame, reading};
use super::{View, backlog, health};
use crate::core::backlog::{Doing, Situation};
use crate::core::supervision::{self, Trouble};
use crate::model::{
    Actor, AgentName, Assignee, Id, Message, MessageId, Obstacle, Party, Progress, Purpose, Status, Task, TaskId,
    Timestamp,
};
use crate::store::agents::Member;
use crate::store::messages::{Body, Pick};
use crate::sys::{secrets, text};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const LONGEST_LINE: usize = 400;
/// Of a question or mail. `orca show` has the rest.
const LONGEST_DETAIL: usize = 200_000;
const UNREAD_SHOWN: u32 = 50;
const FAILURES_NAMED_AMONG: u32 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Ask {
    /// Go to the agent's pane.
    Look,
    /// These words, which `orca approve` can answer if they have an id.
    Dialog(Option<Id>, String),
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NeedKind {
    /// Whatever is put right in an agent's pane.
    Dialog,
    Fault,
    Question,
    Approval,
    Mail,
    Hold,
    Halt,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct NeedRow {
    pub kind: NeedKind,
    pub id: Option<Id>,
    pub agent: Option<AgentName>,
    /// One line.
    pub text: String,
    /// The command that deals with it.
    pub next: String,
    /// The exact words of a dialog, a question, mail or what is to be approved.
    pub detail: Option<String>,
    pub options: Vec<String>,
    pub has_html: bool,
    /// As [`Need::key`].
    pub key: String,
}

/// A command with `option`, which names the team. Running a backlog again finds that by itself.
fn with_team(command: &str, option: &str) -> String {
    if command.starts_with("orca backlog") {
        command.into()
    } else {
        command.replacen("orca ", &format!("orca {option}"), 1)
    }
}

impl NeedRow {
    pub fn next_with(&self, option: &str) -> String {
        with_team(&self.next, option)
    }
}

pub fn rows(view: &View) -> Result<Vec<NeedRow>> {
    all(view, &view.db.members()?)?.into_iter().map(|need| need.row(view)).collect()
}

/// What a dialog asks may hold a secret, which is not for other agents.
pub fn rows_for(view: &View, actor: &Actor) -> Result<Vec<NeedRow>> {
    let redact = |row: NeedRow| NeedRow {
        text: secrets::redact(&row.text),
        detail: row.detail.as_deref().map(secrets::redact),
        ..row
    };
    Ok(rows(view)?.into_iter().map(|row| if *actor == Actor::Person { row } else { redact(row) }).collect())
}

impl Need {
    fn new(key: String, about: impl Into<Party>, words: String, ask: Ask) -> Self {
        Self { key, about: about.into(), text: text::line(&words, LONGEST_LINE), ask }
    }

    pub fn next_step(&self, option: &str) -> String {
        let command = match self.ask {
            Ask::Look | Ask::Dialog(None, _) => format!("orca attach {}", self.about),
            Ask::Doctor => "orca doctor".into(),
            Ask::Answer(id) => format!("orca reply {id} TEXT, or an option's number"),
            Ask::Approve(id) | Ask::Dialog(Some(id), _) => format!("orca approve {id} [--refuse]"),
            Ask::Read(_) => "orca inbox".into(),
            Ask::Clear(id) => format!("orca show {id}"),
            Ask::Rerun(ref command) => command.clone(),
        };
        with_team(&command, option)
    }

    fn row(self, view: &View) -> Result<NeedRow> {
        let (kind, id) = match self.ask {
            Ask::Look => (NeedKind::Dialog, None),
            Ask::Dialog(id, _) => (NeedKind::Dialog, id),
            Ask::Doctor => (NeedKind::Fault, None),
            Ask::Answer(id) => (NeedKind::Question, Some(id)),
            Ask::Approve(id) => (NeedKind::Approval, Some(id)),
            Ask::Read(id) => (NeedKind::Mail, Some(id.into())),
            Ask::Clear(id) => (NeedKind::Hold, Some(id.into())),
            Ask::Rerun(_) => (NeedKind::Halt, None),
        };
        let to_read = id.filter(|_| matches!(kind, NeedKind::Question | NeedKind::Mail));
        let mail = to_read.map(|id| view.db.message(id.as_message())).transpose()?;
        let detail = match (&self.ask, &mail) {
            (Ask::Dialog(_, words), _) => Some(words.clone()),
            (Ask::Approve(id), _) => Some(reading::exact_text(view, *id)?),
            (_, Some(mail)) if mail.is_question() => Some(text::clip(&mail.body, LONGEST_DETAIL)),
            (_, mail) => mail.as_ref().map(|mail| text::clip(&reading::whole(mail), LONGEST_DETAIL)),
        };
        let has_html = mail.as_ref().is_some_and(|mail| mail.html.is_some());
        let options = match mail.map(|mail| mail.purpose) {
            Some(Purpose::Question { options, .. }) => options,
            _ => vec![],
        };
        let (agent, next) = (self.about.agent().cloned(), self.next_step(""));
        Ok(NeedRow { kind, id, agent, text: self.text, next, detail, options, has_html, key: self.key })
    }
}

pub fn all(view: &View, members: &[Member]) -> Result<Vec<Need>> {
    let fault = health::fault(view.home).map(|fault| format!("team {}: {fault}", view.home.name));
    let mut needs = Vec::from_iter(fault.map(|words| Need::new(words.clone(), Party::Orca, words, Ask::Doctor)));
    let situation = backlog::situation(view)?;
    needs.extend(situation.iter().flat_map(|situation| of_backlog(view, situation)));
    let held = view.db.held_dialogs()?;
    for member @ Member { agent, session } in members {
        let (name, has_waking) = (&agent.name, !session.is_alive() && view.db.has_waking(&agent.name)?);
        let is_unstarted = |(task, doing): &(Task, Doing)| task.is_for(name) && *doing == Doing::Unstarted;
        // What stops one worker at its start stops them all, and is told once.
        let key = match situation.iter().flat_map(|situation| &situation.open).any(is_unstarted) {
            true => format!("start of {}", agent.program),
            false => format!("{name} {}", session.since()),
        };
        for Asked { reported, can_be_approved, words } in dialogs::asked_by(view, member, &held)? {
            let key = reported.map_or_else(|| format!("{key} {}", Trouble::Dialog), |id| format!("dialog {id}"));
            let line = format!("{name} {}: {words}", Trouble::Dialog);
            needs.push(Need::new(key, name, line, Ask::Dialog(reported.filter(|_| can_be_approved), words)));
        }
        let need = |trouble| Need::new(format!("{key} {trouble}"), name, format!("{name} {trouble}"), Ask::Look);
        let is_seen_to = |trouble: &Trouble| match trouble {
            Trouble::Dialog => true,
            Trouble::Limit | Trouble::Exited => view.home.info.has_backlog(),
            _ => false,
        };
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
        let hold = task.hold.as_ref().filter(|hold| hold.obstacle != Obstacle::OtherWork);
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
