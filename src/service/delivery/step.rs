//! One step of the courier for one agent, after a look at its screen.

use crate::core::session::{Input, Line, Look, Planned, Reply, Session};
use crate::model::{AgentName, Delivery, Message, Status};
use crate::service::tasks::supervise;
use crate::service::{Change, View, sessions};
use crate::store::messages::{Body, Pick};
use anyhow::Result;

/// The message to type next into an agent that has no hooks.
pub fn next_to_type(view: &View, name: &AgentName, session: &Session) -> Result<Option<Message>> {
    if session.delivery() == Delivery::Hooks {
        return Ok(None);
    }
    let id = match session.typing() {
        None if view.db.has_waking(name)? => {
            view.db.urgent_ids(name, 1)?.pop().or(view.db.ids(name, Status::Queued, Pick::Oldest(1))?.pop())
        }
        typing => typing,
    };
    Ok(id.map(|id| view.db.find_message(id, Body::Whole)).transpose()?.flatten())
}

/// Takes in a look, and notes the act that follows from it. `typing` is what [`next_to_type`] gave, and `prompt`
/// what stands before the cursor of a program without screen rules.
pub fn step(
    cx: &Change,
    name: &AgentName,
    look: Look,
    typing: Option<&Message>,
    prompt: Option<String>,
) -> Result<Option<Planned>> {
    let was_typing = cx.db.session(name)?.typing();
    let typed = was_typing.map(|id| cx.db.status_of(id)).transpose()?.flatten();
    sessions::tell(cx, name, Input::Looked { look: look.clone(), typed })?;

    let (session, has_waking) = (cx.db.session(name)?, cx.db.has_waking(name)?);
    if session.has_fallen_silent(has_waking, cx.now) {
        supervise::tell_of_silence(cx, name, &session)?;
    }
    let has_just_gone = was_typing.is_some() && session.typing().is_none();
    let line = match typing {
        _ if session.delivery() == Delivery::Hooks => Line::Ring,
        Some(message) if !has_just_gone => Line::Message(message.id),
        _ => Line::None,
    };
    let replies = sessions::apply(cx, name, Input::Plan { look, has_waking, line, prompt })?;
    Ok(replies.into_iter().find_map(|reply| if let Reply::Act(planned) = reply { Some(planned) } else { None }))
}
