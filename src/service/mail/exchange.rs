//! Mail between two stores: another team's, or a host's. The original stays queued until its copy
//! reaches a final state, and a copy is stored once however often it arrives.

use super::consent;
use crate::model::{Destination, Message, MessageId, Origin, Party, Purpose, Span, Status, TeamName, Timestamp};
use crate::service::{Change, Team, View, remote};
use crate::store::messages::{Body, Pick};
use anyhow::Result;
use std::collections::BTreeMap;

/// How long another team may be out of reach before mail to it is given up.
const OUTAGE_LASTS: Span = Span::minutes(60);
const BATCH: u32 = 200;

/// A message as it leaves for `destination`, whose ids are not ours. `None` while the loop breaker
/// holds it, unless the person is at the other end.
pub fn export(view: &View, id: MessageId, destination: &str) -> Result<Option<Message>> {
    let mut message = view.db.message(id)?;
    if message.is_stopped_loop() && !remote::is_host(view.home) {
        return Ok(None);
    }
    if let Purpose::Reply { to, .. } = &mut message.purpose {
        let origin = view.db.find_message(*to, Body::Start)?.and_then(|asked| asked.origin);
        *to = origin.filter(|origin| origin.source == destination).map(|origin| origin.id).unwrap_or_default();
    }
    Ok(Some(message))
}

/// Stores the copy of a message from `source`, unless it is here already. `adapt` makes of it what it is at this end.
pub fn import(
    cx: &Change,
    source: &str,
    message: Message,
    adapt: impl FnOnce(Message) -> Result<Message>,
) -> Result<Message> {
    let origin = Origin { source: source.into(), id: message.id };
    if let Some(copy) = cx.db.copy_of(&origin)? {
        return Ok(copy);
    }
    if let Purpose::Reply { to, .. } = message.purpose {
        let asked = cx
            .db
            .find_message(to, Body::Start)?
            .filter(|asked| asked.is_for(&message.from) && asked.status != Status::Held);
        asked.iter().try_for_each(|asked| cx.tx.close_message(asked.id))?;
    }
    let open = message.is_question() || message.is_stopped_loop();
    adapt(Message { origin: Some(origin), status: Status::Queued, open, at: cx.now, ..message })
}

/// Carries approved mail to the other teams of this machine, and their receipts back.
#[derive(Default)]
pub struct Forwarder {
    out_of_reach_since: BTreeMap<TeamName, Timestamp>,
}

impl Forwarder {
    pub fn run(&mut self, team: &Team) -> Result<()> {
        for recipient in team.store.foreign_recipients()? {
            let Party::Foreign(other, inner) = &recipient else { continue };
            let (ids, now) = (team.store.ids(recipient.clone(), Status::Queued, Pick::Oldest(BATCH))?, team.view().now);
            let opened =
                team.home.neighbour(other).and_then(Team::open).map(|other| Team { clock: team.clock, ..other });
            if opened.and_then(|other| ids.iter().try_for_each(|&id| forward(team, &other, id, inner))).is_ok() {
                self.out_of_reach_since.remove(other);
            } else if now.is_past(*self.out_of_reach_since.entry(other.clone()).or_insert(now), OUTAGE_LASTS) {
                let outcome = format!("expired, since team {other} could not be reached for an hour");
                team.write(|cx| {
                    ids.iter().try_for_each(|&id| consent::rule_on(cx, cx.db.message(id)?, Status::Expired, &outcome))
                })?;
                self.out_of_reach_since.remove(other);
            }
        }
        Ok(())
    }
}

fn forward(team: &Team, other: &Team, id: MessageId, to: &Party) -> Result<()> {
    let name = &team.home.name;
    if let Some(copy) = other.store.copy_of(&Origin { source: name.to_string(), id })? {
        return if copy.status.is_final() { team.write(|cx| cx.tx.set_status(&[id], copy.status)) } else { Ok(()) };
    }
    let Some(message) = export(&team.view(), id, &other.home.name)? else { return Ok(()) };
    let message = Message {
        from: Party::Foreign(name.clone(), message.from.into()),
        to: Destination::Party(to.clone()),
        ..message
    };
    other.write_durably(|cx| import(cx, name, message, |copy| cx.tx.add_message(copy)))?;
    other.poke();
    Ok(())
}
