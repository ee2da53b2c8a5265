//! Reading mail: one message, an inbox, or the team's history.

use super::frame::{self, Frames};
use super::{Receipt, receipt, room};
use crate::core::session::{Input, Occasion};
use crate::core::supervision::Trouble;
use crate::kinds::{self, CONTEXT_BUDGET};
use crate::model::{Actor, AgentName, Assignee, Dialog, Id, Message, MessageId, Party, Status};
use crate::service::delivery::take;
use crate::service::folder::Folder;
use crate::service::needs::{self, Ask};
use crate::service::results;
use crate::service::tasks::{self, TaskRow};
use crate::service::{Change, View, sessions};
use crate::store::events::Event;
use crate::store::messages::{Body, Pick};
use crate::sys::secrets;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const READ_SHOWN: u32 = 100;
const UNREAD_SHOWN: u32 = 1000;

/// A message with its receipt.
#[derive(Serialize, Deserialize)]
pub struct Mail {
    pub heading: String,
    pub appendix: Option<String>,
    pub receipt: Receipt,
}

impl Mail {
    fn of(view: &View, message: Message) -> Result<Self> {
        Ok(Self {
            heading: frame::heading(&message),
            appendix: frame::appendix(&message.purpose),
            receipt: receipt(view, message)?,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub enum Shown {
    /// Agents cut a command's output short, so a long body is also left in a file.
    Mail {
        mail: Mail,
        file: Option<PathBuf>,
    },
    Task(TaskRow),
    Dialog {
        id: Id,
        agent: AgentName,
        request: String,
    },
}

pub fn show(view: &View, actor: &Actor, id: Id) -> Result<Shown> {
    // On a host, a message may have a task's own id.
    if let Some(task) = view
        .db
        .find_task(id.as_task())?
        .filter(|_| view.db.status_of(id.as_message()).is_ok_and(|status| status.is_none()))
    {
        let log = results::logs::read(view.home, task.id);
        return tasks::row(view, task).map(|row| Shown::Task(TaskRow { log, ..row }));
    }
    if let Some(Dialog { id, agent, request, .. }) = view.db.find_dialog(id)? {
        let request = if *actor == Actor::Person { request } else { secrets::redact(&request) };
        return Ok(Shown::Dialog { id, agent, request });
    }
    let message = view.db.message(id.as_message())?;
    let leave = || Folder::of_actor(view.home, actor.clone()).leave_body(id, &message.body).ok();
    let file = (message.body.len() > kinds::most_inline("")).then(leave).flatten();
    Ok(Shown::Mail { mail: Mail::of(view, message)?, file })
}

/// What an opened inbox has given out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ticket {
    Offer { tag: String },
    Unread(Vec<MessageId>),
}

#[derive(Serialize, Deserialize)]
pub struct Inbox {
    /// The new mail, as it is to be printed.
    pub page: String,
    pub new: Vec<Receipt>,
    pub read_before: Vec<Mail>,
    pub ticket: Ticket,
}

pub fn open_inbox(cx: &Change, actor: &Actor, with_read: bool, with_surroundings: bool) -> Result<Inbox> {
    let mut read_before = Vec::new();
    for status in [Status::Delivered, Status::Typed, Status::Offered].into_iter().filter(|_| with_read) {
        for id in cx.db.ids(actor, status, Pick::Newest(READ_SHOWN))? {
            read_before.push(Mail::of(cx, cx.db.message(id)?)?);
        }
    }
    let (page, new, ticket) = match actor {
        Actor::Person => persons_inbox(cx)?,
        Actor::Agent(name) => agents_inbox(cx, name, with_surroundings)?,
    };
    let new = new.into_iter().map(|message| receipt(cx, Message { status: Status::Delivered, ..message }));
    Ok(Inbox { page, new: new.collect::<Result<_>>()?, read_before, ticket })
}

fn agents_inbox(cx: &Change, name: &AgentName, with_surroundings: bool) -> Result<(String, Vec<Message>, Ticket)> {
    let mut frames = Frames::within(CONTEXT_BUDGET);
    let taken = take::take(cx, name, Occasion::Inbox, &mut frames)?;
    if with_surroundings {
        room::tell_surroundings(cx, &cx.db.agent(name)?, &mut frames)?;
    }
    let more = if cx.db.has_waking(name)? { "\nMore mail waits; run `orca inbox` again." } else { "" };
    // Settings that orca cannot see may keep its hooks out, and the primer with them.
    let is_unprimed = with_surroundings && !taken.is_empty() && cx.db.session(name)?.seems_to_lack_hooks();
    let is_first = is_unprimed && cx.db.ids(name, Status::Delivered, Pick::Oldest(1))?.is_empty();
    let primer =
        if is_first { crate::service::primer::role(&cx.home.info, &cx.db.agent(name)?) + "\n" } else { String::new() };
    Ok((primer + &frames.finish() + more, taken, Ticket::Offer { tag: frames.tag }))
}

/// The person sees a question until it is answered, and the exact text of all they may approve.
fn persons_inbox(view: &View) -> Result<(String, Vec<Message>, Ticket)> {
    let unread = view.db.ids(Party::Person, Status::Queued, Pick::Oldest(UNREAD_SHOWN))?;
    let mut messages = unread.iter().map(|&id| view.db.message(id)).collect::<Result<Vec<_>>>()?;
    let mut page: Vec<String> = messages.iter().filter(|message| !message.open).map(whole).collect();
    for need in needs::all(view, &view.db.members()?)? {
        let text = match need.ask {
            Ask::Read(_) => continue,
            Ask::Dialog(_, ref words) => format!("{} {}:\n{words}", need.about, Trouble::Dialog),
            Ask::Look | Ask::Doctor | Ask::Clear(_) | Ask::Rerun(_) => need.text.clone(),
            Ask::Answer(id) | Ask::Approve(id) => {
                messages.extend(
                    view.db
                        .find_message(id.as_message(), Body::Whole)?
                        .filter(|message| message.is_for(&Party::Person)),
                );
                exact_text(view, id)?
            }
        };
        page.push(format!("{text}\n-> {}", need.next_step("")));
    }
    Ok((page.join("\n\n"), messages, Ticket::Unread(unread)))
}

pub fn close_inbox(cx: &Change, actor: &Actor, ticket: &Ticket, was_shown: bool) -> Result<()> {
    match (actor, ticket) {
        (Actor::Agent(name), Ticket::Offer { tag }) => {
            sessions::tell(cx, name, Input::InboxEnded { tag: tag.clone(), was_shown })
        }
        (Actor::Person, Ticket::Unread(ids)) if was_shown => cx.tx.set_status(ids, Status::Delivered),
        _ => Ok(()),
    }
}

pub fn whole(message: &Message) -> String {
    let appendix = frame::appendix(&message.purpose).map(|text| format!("\n{text}")).unwrap_or_default();
    format!("{}:\n{}{appendix}", frame::heading(message), message.body.trim_end())
}

/// All of a message or task that the person is asked to answer or approve.
pub fn exact_text(view: &View, id: Id) -> Result<String> {
    if let Some(task) = view.db.find_task(id.as_task())? {
        let what = match &task.assignee {
            Assignee::ToBeStarted { worker, .. } => {
                format!(" to start {}, for this task and from now on", worker.consent())
            }
            _ => String::new(),
        };
        return Ok(format!("task {id} from {} needs approval{what}:\n{}", task.giver, view.db.task_texts(task.id)?.0));
    }
    let message = view.db.message(id.as_message())?;
    let held = match message.status {
        Status::Held => format!("For {}, if you approve: ", message.to),
        _ if message.is_stopped_loop() => {
            format!("Agents are only mailing each other, so this wakes {} only if you approve: ", message.to)
        }
        _ => String::new(),
    };
    Ok(held + &whole(&message))
}

/// How far the history has been read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    message: MessageId,
    event: i64,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Mail(Mail),
    Event(Event),
}

#[derive(Serialize, Deserialize)]
pub struct LogPage {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub end: Bookmark,
}

/// The newest `limit` entries after the bookmark.
pub fn log(view: &View, after: Bookmark, limit: u32, whole_bodies: bool) -> Result<LogPage> {
    let messages =
        view.db.recent_messages(after.message, limit.max(1), if whole_bodies { Body::Whole } else { Body::Start })?;
    let events = view.db.recent_events(after.event, limit.max(1))?;
    let end = Bookmark {
        message: messages.last().map_or(after.message, |last| last.id),
        event: events.last().map_or(after.event, |last| last.id),
    };
    let mail = messages.into_iter().map(|message| Mail::of(view, message).map(Entry::Mail));
    let mut entries =
        events.into_iter().map(|event| Ok(Entry::Event(event))).chain(mail).collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| match entry {
        Entry::Mail(mail) => mail.receipt.at,
        Entry::Event(event) => event.at,
    });
    entries.drain(..entries.len().saturating_sub(limit as usize));
    Ok(LogPage { entries, end })
}
