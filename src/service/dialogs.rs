//! Requests for permission. The agent's hook reports one and waits, and the person's `approve` is its answer.
//! No key is pressed, so an answer cannot reach another request.

use super::crew::panes;
use super::{Change, Team, View};
use crate::core::dialog::{self, LOOKS_LAG, SEEN_WITHIN};
use crate::kinds::hook::{Answering, Event};
use crate::model::{AgentName, Dialog, DialogState, Error, Id, Party, Span, State};
use crate::store::agents::Member;
use crate::store::events::Topic;
use crate::sys::{files, process, text};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::time::Duration;

/// What is longer cannot be shown whole, and is answered in the pane.
const LONGEST_REQUEST: usize = 100_000;
const LOOK_FOR_ANSWER: Duration = Duration::from_millis(100);
const LOOK_FOR_THE_PERSON: Duration = Duration::from_millis(500);
/// After their last key.
const AT_THE_PANE_FOR: Span = Span::minutes(2);

fn dashboards() -> Result<File> {
    files::private_dir(&files::state_dir())?;
    files::lock_file(&files::state_dir().join(".dashboards.lock"))
}

/// For as long as this is held, the person can answer from afar.
pub fn listen_from_afar() -> Result<File> {
    let lock = dashboards()?;
    Ok(lock.lock_shared().map(|()| lock)?)
}

/// A dashboard is open, and the person is not at this agent's pane.
fn is_away(team: &Team, name: &AgentName) -> bool {
    let has_left = |at| team.view().now.is_past(at, AT_THE_PANE_FOR);
    dashboards().is_ok_and(|lock| lock.try_lock().is_err())
        && panes::find(&team.home, name).is_ok_and(|pane| pane.watched_at.is_none_or(has_left))
}

/// For a hook. Gives the person's answer, unless that is left to the pane.
pub fn await_answer(team: &Team, name: &AgentName, event: &Event) -> Result<Option<bool>> {
    let (request, hook) = (event.request(), std::process::id());
    let state = match event.answering() {
        None => return Ok(None),
        Some(_) if request.len() > LONGEST_REQUEST => DialogState::InPane,
        Some(Answering::InPane) => DialogState::InPane,
        Some(Answering::BesideDialog) => DialogState::Open { hook },
        Some(Answering::BeforeDialog) => dialog::undrawn(hook, is_away(team, name)),
    };
    let id = team.write(|cx| cx.tx.add_dialog(name, state, &text::clip(&request, LONGEST_REQUEST), cx.now))?;
    loop {
        let found = team.store.find_dialog(id)?.context("the request has been forgotten")?;
        let next =
            dialog::next_state(&found, team.store.session(name)?.state(), || is_away(team, name), team.view().now);
        match found.state {
            _ if next != found.state => team.write(|cx| change_unless_changed(cx, &found, next))?,
            DialogState::Answered { is_allowed } => return Ok(Some(is_allowed)),
            DialogState::InPane | DialogState::Over => return Ok(None),
            DialogState::Open { .. } => std::thread::sleep(LOOK_FOR_ANSWER),
            DialogState::Held { .. } => std::thread::sleep(LOOK_FOR_THE_PERSON),
        }
    }
}

fn change_unless_changed(cx: &Change, seen: &Dialog, next: DialogState) -> Result<()> {
    let is_unchanged = cx.db.find_dialog(seen.id)?.as_ref() == Some(seen);
    if is_unchanged { cx.tx.set_dialog(seen.id, next, cx.now) } else { Ok(()) }
}

/// The person's word on one request.
pub(super) fn answer(cx: &Change, asked: &Dialog, is_allowed: bool) -> Result<()> {
    let (Dialog { id, agent, .. }, session) = (asked, cx.db.session(&asked.agent)?);
    ensure!(
        dialog::is_waiting(asked, (session.state(), session.since()), process::exists),
        Error::refused(format!("{agent} no longer waits for an answer to request {id}"), "run `orca needs`")
    );
    ensure!(
        asked.hook().is_some(),
        Error::refused(format!("{agent} takes its answer only in its pane"), format!("run `orca attach {agent}`"))
    );
    cx.tx.set_dialog(*id, DialogState::Answered { is_allowed }, cx.now)?;
    let word = if is_allowed { "allowed" } else { "refused" };
    cx.tx.record(Topic::Agent, Party::Person, &format!("{word} request {id} of {agent}"), cx.now)
}

pub(super) fn note_state(cx: &Change, name: &AgentName, state: State) -> Result<()> {
    if state == State::Blocked { Ok(()) } else { cx.tx.end_dialogs(name, cx.now - LOOKS_LAG) }
}

/// A tool has run, so whatever it had asked is answered.
pub(super) fn note_tool(cx: &Change, name: &AgentName, event: &Event) -> Result<()> {
    cx.tx.end_dialog_for(name, &event.request(), cx.now)
}

/// What an agent asks the person.
pub struct Asked {
    /// Of the request that its hook reported, or the last one that it did while it has been blocked.
    pub reported: Option<Id>,
    pub can_be_approved: bool,
    pub words: String,
}

impl From<&Dialog> for Asked {
    fn from(dialog: &Dialog) -> Self {
        Self { reported: Some(dialog.id), can_be_approved: dialog.hook().is_some(), words: dialog.request.clone() }
    }
}

/// By its hooks, or else by its screen. `held` are the team's held requests.
pub fn asked_by(view: &View, Member { agent, session }: &Member, held: &[Dialog]) -> Result<Vec<Asked>> {
    let (seen, is_blocked) = ((session.state(), session.since()), session.state() == State::Blocked);
    let mut reported =
        if is_blocked { view.db.dialogs_since(&agent.name, session.since() - SEEN_WITHIN)? } else { vec![] };
    reported.retain(|dialog| !held.contains(dialog));
    reported.extend(
        held.iter()
            .filter(|dialog| dialog.agent == agent.name && session.is_alive() && dialog.at >= session.launched_at())
            .cloned(),
    );
    let mut asked: Vec<Asked> =
        reported.iter().filter(|one| dialog::is_waiting(one, seen, process::exists)).map(Asked::from).collect();
    if is_blocked && asked.is_empty() && !reported.iter().any(|one| dialog::is_closing(one, view.now)) {
        let last = reported.last().map(|last| last.id);
        asked.push(Asked { reported: last, can_be_approved: false, words: session.dialog().into() });
    }
    Ok(asked)
}
