//! Questions, their replies and their deadlines.

use super::{Letter, Receipt, check_length, consent, post_to, receipt};
use crate::core::consent::{Lapse, lapse};
use crate::core::supervision;
use crate::model::{Actor, Address, Error, Message, MessageId, Party, Purpose, Span, Status, Timestamp};
use crate::service::request::Question;
use crate::service::{Change, Team, View};
use anyhow::{Result, ensure};

const MAX_OPTIONS: usize = 20;
const MAX_OPTION: usize = 200;
/// For a question with a default and no deadline.
const DEFAULT_DEADLINE: Span = Span::minutes(10);

pub fn purpose(question: &Question, to: &Address, now: Timestamp) -> Result<Purpose> {
    ensure!(
        *to != Address::Room,
        Error::usage("nobody answers for the room", "ask one agent, or run `orca send @room TEXT`")
    );
    let options: Vec<String> =
        question.options.iter().map(|option| option.trim().to_owned()).filter(|option| !option.is_empty()).collect();
    let default = question.default.clone();
    ensure!(
        options.len() <= MAX_OPTIONS && options.iter().chain(&default).all(|option| option.len() <= MAX_OPTION),
        Error::usage(
            format!("give at most {MAX_OPTIONS} options of {MAX_OPTION} bytes each"),
            "put details in the text"
        )
    );
    let is_offered = default.as_ref().is_none_or(|default| options.is_empty() || options.contains(default));
    ensure!(
        is_offered,
        Error::usage("--default must be one of the options", format!("they are {}", options.join(", ")))
    );
    let deadline = question.deadline.or(default.as_ref().map(|_| DEFAULT_DEADLINE)).map(|span| now + span);
    Ok(Purpose::Question { options, default, deadline })
}

/// Answers any message. The number of an option stands for that option.
pub fn reply(cx: &Change, actor: &Actor, id: MessageId, text: &str) -> Result<Receipt> {
    check_length(text)?;
    let asked = cx.db.message(id)?;
    ensure!(
        asked.is_for(&actor.into()),
        Error::forbidden(format!("#{id} was sent to {}, not to you", asked.to), "use `orca send`")
    );
    ensure!(
        asked.from != Party::Orca && asked.status != Status::Held,
        Error::refused(format!("#{id} takes no reply"), "use `orca send`")
    );
    let mut body = text;
    if let Purpose::Question { options, .. } = &asked.purpose {
        ensure!(
            asked.open,
            Error::refused(
                format!("#{id} already has its answer"),
                format!("to add to it run `orca send {} TEXT`", asked.from)
            )
        );
        if let Some(number) =
            text.parse::<usize>().ok().filter(|_| !options.is_empty() && !options.iter().any(|option| option == text))
        {
            let out_of_range =
                || Error::refused(format!("#{id} has options 1 to {}", options.len()), "give one of those, or words");
            body = options.get(number.wrapping_sub(1)).ok_or_else(out_of_range)?;
        }
    }
    let letter = Letter { purpose: Purpose::Reply { to: id, by_default: false }, ..Letter::new(actor, body) };
    let reply = post_to(cx, asked.from.clone(), &letter)?;
    cx.tx.close_message(id)?;
    if *actor == Actor::Person {
        cx.tx.set_status(&[id], Status::Delivered)?;
    }
    receipt(cx, reply)
}

/// Questions that wait for an answer.
pub fn open(view: &View) -> Result<Vec<Message>> {
    Ok(view.db.open_messages()?.into_iter().filter(Message::is_question).collect())
}

/// Those whose askers still wait.
pub fn live(view: &View) -> Result<Vec<Message>> {
    let session =
        |party: Option<&Party>| party.and_then(Party::agent).map_or(Ok(None), |name| view.db.find_session(name));
    let mut live = Vec::new();
    for asked in open(view)? {
        if supervision::is_still_awaited(
            &asked,
            session(Some(&asked.from))?.as_ref(),
            session(asked.to.party())?.as_ref(),
        ) {
            live.push(asked);
        }
    }
    Ok(live)
}

/// Applies defaults at their deadlines, and expires what the person never approved.
pub fn keep_time(team: &Team) -> Result<()> {
    let view = team.view();
    if view.db.open_messages()?.iter().all(|message| lapse(message, view.now).is_none()) {
        return Ok(());
    }
    team.write(|cx| cx.db.open_messages()?.into_iter().try_for_each(|message| apply_lapse(cx, message)))
}

fn apply_lapse(cx: &Change, message: Message) -> Result<()> {
    match lapse(&message, cx.now) {
        None => Ok(()),
        Some(Lapse::Unapproved) => consent::rule_on(
            cx,
            message,
            Status::Expired,
            "expired without the person's approval, and was not delivered",
        ),
        // A copy's default is sent by the store that holds the original.
        Some(Lapse::Unanswered(_)) if message.origin.is_some() => cx.tx.close_message(message.id),
        Some(Lapse::Unanswered(default)) => {
            let purpose = Purpose::Reply { to: message.id, by_default: true };
            post_to(
                cx,
                message.from,
                &Letter { purpose, ..Letter::new(Party::Orca, default.as_deref().unwrap_or("(no answer)")) },
            )?;
            cx.tx.close_message(message.id)
        }
    }
}
