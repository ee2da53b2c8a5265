//! Taking mail for an agent. A take only offers it; it is delivered once the agent shows that it kept it.

use super::transcripts;
use crate::core::session::{Handover, Input, Occasion, Taken};
use crate::kinds;
use crate::model::{AgentName, Id, Message, Purpose, Status};
use crate::service::folder::Folder;
use crate::service::mail::frame::{self, Frames};
use crate::service::{Change, View, sessions};
use crate::store::messages::Pick;
use crate::sys::text;
use anyhow::Result;

const MAX_TAKE: u32 = 400;
/// How much of a body that goes by file is shown.
const PREVIEW: usize = 500;
const SUMMARY_LINES: usize = 8;

/// Adds the agent's oldest pending mail to `frames`, whole, as far as it fits.
pub fn take(cx: &Change, name: &AgentName, occasion: Occasion, frames: &mut Frames) -> Result<Vec<Message>> {
    let ids = match occasion {
        Occasion::Tool => cx.db.urgent_ids(name, MAX_TAKE)?,
        Occasion::Prompt | Occasion::Inbox => cx.db.ids(name, Status::Queued, Pick::Oldest(MAX_TAKE))?,
    };
    let mut taken = Vec::new();
    for id in ids {
        let message = cx.db.message(id)?;
        if !frames.add_message(&message, &inline(cx, name, id.into(), &message.body)?) {
            break;
        }
        taken.push(message);
    }
    if !taken.is_empty() {
        hand_over(cx, name, &taken)?;
        let (ids, offset) =
            (taken.iter().map(|message| message.id).collect(), transcripts::length(cx.db.session(name)?.transcript()));
        sessions::tell(cx, name, Input::Took(Taken { tag: frames.tag.clone(), ids, occasion, offset }))?;
    }
    Ok(taken)
}

/// Marks mail as offered, and notes what it obliges the agent to.
pub fn hand_over(cx: &Change, name: &AgentName, messages: &[Message]) -> Result<()> {
    let mut handover = Handover::default();
    for message in messages {
        cx.tx.set_status(&[message.id], Status::Offered)?;
        match (message.open, message.is_question()) {
            (true, true) => handover.questions.push((message.from.clone(), message.id)),
            (true, false) => cx.tx.close_message(message.id)?,
            (false, _) => {}
        }
        if let Purpose::Task { task, .. } = message.purpose {
            cx.tx.note_handover(name, task, cx.now)?;
        }
        handover.has_waking |= message.wake;
        if message.wake && !message.looped {
            handover.hops = handover.hops.max(message.hops);
        }
    }
    handover.giver = cx.db.running_task(name)?.filter(|task| !task.handoff).map(|task| task.giver);
    sessions::tell(cx, name, Input::HandedOver(handover))
}

/// The text itself, or its start and the path of a file in the reader's folder that holds it whole.
pub fn inline(view: &View, reader: &AgentName, id: Id, body: &str) -> Result<String> {
    if kinds::survives_hooks(&view.db.agent(reader)?.kind, body) {
        return Ok(body.into());
    }
    let path = Folder::of(view.home, reader).leave_body(id, body)?;
    Ok(format!(
        "{}\n(That is only the start. All {} bytes: run `orca show {id}`, or Read {})",
        text::printable(&text::clip(body, PREVIEW)),
        body.len(),
        path.display()
    ))
}

/// What the person sees of a take in the agent's pane.
pub fn summary(messages: &[Message]) -> String {
    let lines = messages
        .iter()
        .take(SUMMARY_LINES)
        .map(|message| format!("{}: {}", frame::heading(message), text::line(&message.body, 300)));
    let more = (messages.len() > SUMMARY_LINES).then(|| format!("and {} more", messages.len() - SUMMARY_LINES));
    lines.chain(more).collect::<Vec<_>>().join("\n")
}
