//! Commands on mail.

use super::caller::{Caller, person_only};
use super::{output, tasks};
use crate::model::{Address, Id, Party, Purpose, Reason, Status, Timestamp, check_html};
use crate::service::mail::Receipt;
use crate::service::mail::reading::{Bookmark, Entry, Inbox, LogPage, Mail, Shown};
use crate::service::needs::{NeedKind, NeedRow};
use crate::service::request::{Edit, Query, Question};
use crate::sys::text;
use anyhow::Result;
use serde_json::{Value, json};
use std::time::Duration;

const HTML_WIDTH: usize = 78;
const FOLLOW_EVERY: Duration = Duration::from_millis(200);

/// `queued (busy)`.
pub fn standing_of(receipt: &Receipt) -> String {
    receipt.reason.map_or(receipt.state.to_string(), |reason| format!("{} ({reason})", receipt.state))
}

/// What `send` and `ask` give beside the address and the text.
#[derive(Default)]
pub struct Manner {
    pub priority: u8,
    pub fyi: bool,
    pub question: Option<Question>,
    pub is_html: bool,
}

/// What a terminal shows of a fragment.
fn text_of(html: &str) -> Result<String> {
    check_html(html)?;
    let text = html2text::config::plain().allow_width_overflow().string_from_read(html.as_bytes(), HTML_WIDTH)?;
    Ok(Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("(a picture or a form; see `orca web`)").into())
}

pub fn send(caller: &Caller, to: &str, text: String, manner: Manner, json: bool) -> Result<()> {
    let (Manner { priority, fyi, question, is_html }, to): (_, Address) = (manner, to.parse()?);
    let (body, html) = if is_html { (text_of(&text)?, Some(text)) } else { (text, None) };
    let mut receipts: Vec<Receipt> =
        caller.ask(Edit::Send { to: to.clone(), body: body.clone(), priority, fyi, question, html })?;
    if json {
        receipts.iter_mut().for_each(|receipt| receipt.body.clone_from(&body));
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

pub fn reply(caller: &Caller, id: Id, body: &str, json: bool) -> Result<()> {
    print_receipts(caller, &[caller.ask(Edit::Reply { to: id.as_message(), body: body.into() })?], false, json)
}

/// A dialog, with the fields of a message.
fn as_mail(need: &NeedRow) -> Option<Value> {
    let words = need.detail.as_ref().filter(|_| need.kind == NeedKind::Dialog)?;
    Some(json!({
        "id": need.id, "from": need.agent, "to": Party::Person, "body": words, "state": Status::Queued,
        "reason": Reason::Dialog, "arrives": null, "at": Timestamp::now(), "purpose": "dialog",
    }))
}

pub fn inbox(caller: &Caller, all: bool, json: bool) -> Result<()> {
    let Inbox { page, new, read_before, ticket } =
        caller.ask(Edit::OpenInbox { with_read: all, with_surroundings: !json })?;
    let shown = if json {
        let mut receipts: Vec<Receipt> = read_before.into_iter().map(|mail| mail.receipt).chain(new).collect();
        receipts.sort_by_key(|receipt| receipt.id);
        receipts.dedup_by_key(|receipt| receipt.id);
        let needs: Vec<NeedRow> = if caller.is_person() { caller.ask(Query::Needs)? } else { vec![] };
        output::json(&Vec::from_iter(
            receipts.iter().map(|receipt| json!(receipt)).chain(needs.iter().filter_map(as_mail)),
        ))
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
        Shown::Dialog { id, agent, request } if json => {
            output::json(&json!({"id": id, "agent": agent, "text": request}))
        }
        Shown::Dialog { id, agent, request } => output::say(format!("request {id} of {agent}\n{request}")),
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
