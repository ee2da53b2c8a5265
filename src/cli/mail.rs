//! Commands on mail.

use super::caller::{Caller, person_only};
use super::{output, tasks};
use crate::model::{Address, Id, Purpose};
use crate::service::mail::Receipt;
use crate::service::mail::reading::{Bookmark, Entry, Inbox, LogPage, Mail, Shown};
use crate::service::request::{Edit, Query, Question};
use crate::sys::text;
use anyhow::Result;
use std::time::Duration;

const FOLLOW_EVERY: Duration = Duration::from_millis(200);

/// `queued (busy)`.
pub fn standing_of(receipt: &Receipt) -> String {
    receipt.reason.map_or(receipt.state.to_string(), |reason| format!("{} ({reason})", receipt.state))
}

fn post(
    caller: &Caller,
    to: &str,
    body: &str,
    priority: u8,
    fyi: bool,
    question: Option<Question>,
    json: bool,
) -> Result<()> {
    let to: Address = to.parse()?;
    let mut receipts: Vec<Receipt> =
        caller.ask(Edit::Send { to: to.clone(), body: body.into(), priority, fyi, question })?;
    if json {
        receipts.iter_mut().for_each(|receipt| receipt.body = body.into());
    }
    print_receipts(caller, &receipts, to.is_group(), json)
}

fn print_receipts(caller: &Caller, receipts: &[Receipt], group: bool, json: bool) -> Result<()> {
    let line = |receipt: &Receipt| {
        let arrives = receipt.arrives.as_ref().map(|when| format!(", arrives {when}")).unwrap_or_default();
        let next = match receipt.purpose {
            Purpose::Question { .. } if !caller.is_person() => "; end your turn, and the reply will wake you".into(),
            Purpose::Task { task, .. } => format!("; it reopens as task {task}"),
            _ => String::new(),
        };
        format!("#{} to {}: {}{arrives}{next}", receipt.id, receipt.to, standing_of(receipt))
    };
    match receipts {
        [one] if json && !group => output::json(one),
        all if json => output::json(&all),
        all => output::say(all.iter().map(line).collect::<Vec<_>>().join("\n")),
    }
}

pub fn send(caller: &Caller, to: &str, body: &str, priority: u8, fyi: bool, json: bool) -> Result<()> {
    post(caller, to, body, priority, fyi, None, json)
}

pub fn ask(caller: &Caller, to: &str, body: &str, question: Question, json: bool) -> Result<()> {
    post(caller, to, body, 0, false, Some(question), json)
}

pub fn reply(caller: &Caller, id: Id, body: &str, json: bool) -> Result<()> {
    print_receipts(caller, &[caller.ask(Edit::Reply { to: id.as_message(), body: body.into() })?], false, json)
}

pub fn inbox(caller: &Caller, all: bool, json: bool) -> Result<()> {
    let Inbox { page, new, read_before, ticket } =
        caller.ask(Edit::OpenInbox { with_read: all, with_surroundings: !json })?;
    let shown = if json {
        let mut receipts: Vec<Receipt> = read_before.into_iter().map(|mail| mail.receipt).chain(new).collect();
        receipts.sort_by_key(|receipt| receipt.id);
        receipts.dedup_by_key(|receipt| receipt.id);
        output::json(&receipts)
    } else {
        // New mail comes first, since an agent may cut the output short.
        let earlier = read_before
            .iter()
            .map(|mail| format!("\nread before: {}: {}", mail.heading, text::line(&mail.receipt.body, 200)));
        output::say(if page.is_empty() { "no new mail" } else { &page }.to_owned() + &earlier.collect::<String>())
    };
    caller.ask::<()>(Edit::CloseInbox { ticket, was_shown: shown.is_ok() })?;
    shown
}

pub fn show(caller: &Caller, id: Id, json: bool) -> Result<()> {
    match caller.ask(Query::Show { id })? {
        Shown::Task(task) => tasks::show(&task, json),
        Shown::Mail { mail, .. } if json => output::json(&mail.receipt),
        Shown::Mail { mail: Mail { heading, appendix, receipt }, file } => {
            let file = file.map(|file| format!(", also in {}", file.display())).unwrap_or_default();
            let appendix = appendix.map(|text| format!("\n{text}")).unwrap_or_default();
            output::say(format!(
                "{heading} to {}: {}{file}\n{}{appendix}",
                receipt.to,
                standing_of(&receipt),
                receipt.body
            ))
        }
    }
}

pub fn approve(caller: &Caller, id: Id, yes: bool) -> Result<()> {
    person_only("approve or refuse")?;
    output::say(caller.ask::<String>(Edit::Approve { id, yes })?)
}

pub fn standing(caller: &Caller, on: bool) -> Result<()> {
    if on {
        person_only("set standing on")?;
    }
    caller.ask::<()>(Edit::Standing { on })?;
    output::say(if on {
        "standing is on: a joined peer may mail a lead 3 times, and 3 more whenever you type to that peer"
    } else {
        "standing is off"
    })
}

fn log_line(entry: &Entry) -> String {
    let (at, line) = match entry {
        Entry::Mail(Mail { heading, receipt, .. }) => (
            receipt.at,
            format!("{heading} to {}, {}: {}", receipt.to, standing_of(receipt), text::line(&receipt.body, 200)),
        ),
        Entry::Event(event) => (event.at, text::line(&format!("{}: {}", event.agent, event.text), 400)),
    };
    format!("{} {line}", at.local("%m-%d %T"))
}

pub fn log(caller: &Caller, follow: bool, lines: u32, json: bool) -> Result<()> {
    let (mut after, mut limit) = (Bookmark::default(), lines);
    let data = |entry: &Entry| match entry {
        Entry::Mail(mail) => serde_json::to_value(&mail.receipt),
        Entry::Event(event) => serde_json::to_value(event),
    };
    loop {
        let LogPage { entries, end } = caller.ask(Query::Log { after, limit, whole_bodies: json })?;
        match (json, follow) {
            (true, false) => output::json(&entries.iter().map(data).collect::<Result<Vec<_>, _>>()?)?,
            (true, true) => entries.iter().try_for_each(|entry| output::json(&data(entry)?))?,
            (false, _) => output::say(entries.iter().map(log_line).collect::<Vec<_>>().join("\n"))?,
        }
        if !follow {
            return Ok(());
        }
        (after, limit) = (end, u32::MAX);
        std::thread::sleep(FOLLOW_EVERY);
    }
}
