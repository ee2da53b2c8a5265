//! Applying an input to an agent's session, and carrying out the effects.

use super::delivery::{take, transcripts};
use super::{Change, dialogs, mail, tail, tasks};
use crate::core::session::{Effect, Input, Reply};
use crate::model::{AgentName, MessageId, Party, Progress, Purpose, Status};
use crate::store::events::Topic;
use crate::store::messages::Body;
use anyhow::Result;

/// Returns the effects that only the caller can carry out.
pub fn apply(cx: &Change, name: &AgentName, input: Input) -> Result<Vec<Reply>> {
    let before = cx.db.session(name)?;
    let mut session = before.clone();
    let effects = session.apply(input, cx.now);
    // Stored first, since an effect may lead to another input.
    if session != before {
        cx.tx.put_session(name, &session)?;
    }
    let mut replies = Vec::new();
    for effect in effects {
        match effect {
            Effect::Reply(reply) => replies.push(reply),
            Effect::Delivered(ids) => cx.tx.set_status(&ids, Status::Delivered)?,
            Effect::Typed(id) => cx.tx.set_status(&[id], Status::Typed)?,
            Effect::Requeue(ids) => requeue(cx, name, &ids)?,
            Effect::HandOver(id) => take::hand_over(cx, name, cx.db.find_message(id, Body::Start)?.as_slice())?,
            Effect::TakeBack(id) if cx.db.status_of(id)? == Some(Status::Offered) => requeue(cx, name, &[id])?,
            Effect::TakeBack(_) => {}
            Effect::Inquire(inquiry) => {
                if let Some(examined) = transcripts::examine(&cx.db.agent(name)?.kind, inquiry) {
                    tell(cx, name, examined)?;
                }
            }
            Effect::PersonSaid(words) => tail::record(cx, name, Topic::Prompt, "person", &words)?,
            Effect::Answered { tool_calls, words } => {
                tail::record(cx, name, Topic::Answer, &format!("answer after {tool_calls} tool calls"), &words)?
            }
            Effect::LogState(state) => {
                dialogs::note_state(cx, name, state)?;
                cx.tx.record(Topic::Agent, name, &format!("is {state}"), cx.now)?
            }
            Effect::HitLimit { until, at_menu } => tasks::supervise::tell_of_limit(cx, name, until, at_menu)?,
            Effect::ResumeAfterLimit => {
                mail::notify(cx, &Party::from(name), "The usage limit has reset. Carry on where you stopped.")?
            }
            Effect::RetryAfterError => mail::notify(
                cx,
                &Party::from(name),
                "Your last turn ended on an API error. Carry on where you stopped.",
            )?,
        }
    }
    Ok(replies)
}

/// For an input that asks nothing of its caller.
pub fn tell(cx: &Change, name: &AgentName, input: Input) -> Result<()> {
    apply(cx, name, input).map(drop)
}

fn requeue(cx: &Change, name: &AgentName, ids: &[MessageId]) -> Result<()> {
    // Whatever rode along with the mail is lost too.
    cx.tx.change_told(name, |told| {
        (told.note, told.claims) = Default::default();
        Ok(())
    })?;
    for message in ids.iter().filter_map(|&id| cx.db.find_message(id, Body::Start).transpose()) {
        let message = message?;
        let is_cancelled = |task| cx.db.task(task).is_ok_and(|task| task.progress() == Progress::Cancelled);
        let is_stale =
            matches!(message.purpose, Purpose::Task { task, .. } if message.origin.is_none() && is_cancelled(task));
        cx.tx.set_status(&[message.id], if is_stale { Status::Withdrawn } else { Status::Queued })?;
    }
    Ok(())
}
