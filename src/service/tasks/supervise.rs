//! Telling a lead what it must hear without asking: a stop with a task open, a death, a limit, a quiet worker.

use super::ending;
use crate::core::session::{Input, Session};
use crate::core::supervision::{self, QUIET_AFTER};
use crate::model::{AgentName, Clock, Ending, Party, Task, Timestamp};
use crate::service::mail::{self, Letter, questions};
use crate::service::{Change, View, sessions};
use crate::store::events::Topic;
use crate::sys::text;
use anyhow::Result;
use std::path::Path;

/// What an agent said last, as a sentence to append. One without hooks has left only its `screen`.
pub(in crate::service) fn last_words(session: &Session, screen: &str) -> String {
    let words = [session.last_words(), screen].into_iter().find(|words| !words.trim().is_empty());
    words.map_or(String::new(), |words| {
        format!(" Its last words, a peer's and not orca's: \"{}\"", text::line(words, 600))
    })
}

pub(in crate::service) fn how_it_stopped(session: &Session) -> &'static str {
    match session.ending() {
        Some(Ending::Error) => "hit an API error",
        Some(Ending::Interrupted) => "was interrupted",
        None => "ended its turn",
    }
}

/// Tells, once, everyone who waits for a word from an agent that has stopped without giving one.
pub fn tell_of_silence(cx: &Change, name: &AgentName, session: &Session) -> Result<()> {
    if supervision::awaits_others(name, &questions::live(cx)?, &cx.db.live_tasks()?) {
        return Ok(());
    }
    let (how, task) = (how_it_stopped(session), cx.db.running_task(name)?.filter(|task| !task.is_tended()));
    let (questions, mut anyone) = (questions::open(cx)?, false);
    for (waiter, ids) in session.awaited_by() {
        let open_task =
            task.iter().filter(|task| task.giver == *waiter).map(|task| format!("with task {} still open", task.id));
        let asked = questions
            .iter()
            .filter(|asked| ids.contains(&asked.id))
            .map(|asked| format!("without replying to #{}", asked.first_id()));
        let debts: Vec<String> = open_task.chain(asked).collect();
        if !debts.is_empty() {
            let body = format!(
                "{name} {how} {}. To go on, run: orca send {name} TEXT.{}",
                debts.join(" and "),
                last_words(session, "")
            );
            mail::post_to(
                cx,
                waiter.clone(),
                &Letter { hops: session.hops_of_notice(), ..Letter::new(Party::Orca, &body) },
            )?;
            anyone = true;
        }
    }
    sessions::tell(cx, name, Input::SilenceTold { anyone })
}

pub fn tell_of_limit(cx: &Change, name: &AgentName, until: Timestamp, at_menu: bool) -> Result<()> {
    // The person hears of it anyway.
    let Some(task) = cx.db.running_task(name)?.filter(|task| !task.handoff && task.giver != Party::Person) else {
        return Ok(());
    };
    let (until, menu) =
        (until.local("%b %-d %H:%M"), if at_menu { ", once the person has answered the menu in its pane" } else { "" });
    mail::notify(
        cx,
        &task.giver,
        &format!("{name} hit a usage limit. Task {} stays open, and orca resumes it after {until}{menu}.", task.id),
    )
}

fn exit(cx: &Change, name: &AgentName, by_itself: bool) -> Result<()> {
    sessions::tell(cx, name, Input::Exiting)?;
    sessions::tell(cx, name, Input::Exited { by_itself })?;
    cx.tx.remove_claims(Path::new("/"), &name.into()).map(drop)
}

/// Its process is gone, or is about to go, and it will be started again with its tasks as they are.
pub fn ended(cx: &Change, name: &AgentName) -> Result<()> {
    exit(cx, name, false)
}

/// For an agent that is started again, and would otherwise sit idle with its task open.
pub fn remind_of_task(cx: &Change, name: &AgentName) -> Result<()> {
    let Some(task) = super::in_hand(cx, name)? else { return Ok(()) };
    // In a backlog a restart takes a moment, and with a fresh count each time, what hangs would keep its place for ever.
    if !task.is_tended() {
        cx.tx.update_task(&Task { clock: Clock::RunsSince(cx.now), ..task.clone() })?;
    }
    // Then the answer will wake it, and this goes along with that.
    let fyi = supervision::question_to_person(name, &questions::live(cx)?).is_some();
    let body =
        format!("You were restarted. Carry on with task {} (`orca show {}`).", task.id, super::shown_as(cx, &task));
    mail::post_to(cx, name, &mail::Letter { fyi, ..mail::Letter::new(Party::Orca, &body) }).map(drop)
}

/// It ended while its team runs on: its task fails, and whoever waits for it hears why.
pub fn died(cx: &Change, name: &AgentName, how: &str, screen: &str) -> Result<()> {
    let mut unanswered = questions::live(cx)?;
    unanswered.retain(|asked| asked.is_for(&name.into()));
    exit(cx, name, true)?;
    cx.tx.record(Topic::Agent, name, how, cx.now)?;
    let session = cx.db.session(name)?;
    let what = format!("{name} {how}.{}", last_words(&session, screen));

    let mut tasks = cx.db.live_tasks()?;
    // A result that has been handed in needs its worker only if it comes back.
    tasks.retain(|task| task.is_for(name) && task.stage().is_none());
    let is_awaited = !tasks.is_empty() || !unanswered.is_empty();
    tasks.into_iter().try_for_each(|task| ending::fail(cx, task, &what))?;
    for asked in unanswered {
        mail::notify(cx, &asked.from, &format!("There will be no reply to #{}: {what}", asked.first_id()))?;
        cx.tx.close_message(asked.id)?;
    }
    let was_handed_off = cx.db.last_task(name)?.is_some_and(|task| task.handoff);
    match cx.db.agent(name)?.lead {
        Some(lead) if !is_awaited && !session.is_closed() && !was_handed_off => {
            mail::notify(cx, &Party::Agent(lead), &what)
        }
        _ => Ok(()),
    }
}

/// What keeps a task from getting anywhere until somebody steps in.
pub fn stall(view: &View, task: &Task) -> Result<Option<String>> {
    let Some(name) = task.worker().filter(|_| task.is_running()) else {
        return Ok(task.reason().filter(|_| task.hold.is_some() || task.needs_approval()));
    };
    let (session, has_waking, questions) = (view.db.session(name)?, view.db.has_waking(name)?, questions::live(view)?);
    if let Some(trouble) = supervision::trouble(&session, has_waking, view.now) {
        return Ok(Some(format!("{name} {trouble}; see `orca attach {name}`")));
    }
    if let Some(asked) = questions.iter().find(|asked| asked.from.is(name)) {
        return Ok(Some(format!(
            "{name} has asked {}: {}; see `orca show {}`",
            asked.to,
            text::line(&asked.body, 300),
            asked.id
        )));
    }
    let has_stopped =
        session.has_stopped(view.now) && !session.wants_turn(has_waking) && super::in_hand(view, name)?.is_some();
    let is_stalled = has_stopped && !supervision::awaits_others(name, &questions, &view.db.live_tasks()?);
    Ok(is_stalled
        .then(|| format!("{name} has stopped without reporting; to have it go on, run `orca send {name} TEXT`")))
}

/// Whether an agent has had a task, and nothing more involves it.
pub fn has_finished(view: &View, name: &AgentName) -> Result<bool> {
    Ok(!supervision::is_involved(name, &questions::live(view)?, &view.db.live_tasks()?)
        && view.db.last_task(name)?.is_some())
}

/// The `[orca] idle` notice for a lead's tool call: once per worker and quiet spell.
pub fn tell_of_quiet_workers(cx: &Change, lead: &AgentName) -> Result<Option<String>> {
    let mut quiet = Vec::new();
    for (worker, since) in cx.db.quiet_workers(lead, cx.now - QUIET_AFTER)? {
        let is_expected = match cx.db.running_task(&worker)? {
            Some(running) => running.handoff,
            None => cx.db.last_task(&worker)?.is_some_and(|task| !task.is_live() || task.stage().is_some()),
        };
        quiet.extend((!is_expected).then(|| format!("{worker} ({})", cx.now - since)));
        cx.tx.note_quiet_told(&worker, since)?;
    }
    Ok((!quiet.is_empty()).then(|| format!("[orca] idle: {}", quiet.join(", "))))
}
