//! `orca hook KIND`. It always exits 0: an agent takes other codes as an order to block or to retry.

use super::{caller, output};
use crate::kinds::hook::{Event, Moment, Verdict};
use crate::kinds::{self, Kind};
use crate::service::crew::{confine, keeper};
use crate::service::delivery::hooks;
use crate::service::home::Home;
use crate::service::{Team, dialogs, unprompted};
use crate::sys;
use anyhow::Result;
use std::io::{Read, Write};

pub fn run(kind: &str, event: Option<&str>) -> Result<()> {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    if let Err(error) = read(kind, event) {
        writeln!(std::io::stderr(), "orca hook: {error:#}").ok();
    }
    Ok(())
}

fn read(kind: &str, event: Option<&str>) -> Result<()> {
    let mut payload = Vec::new();
    std::io::stdin().read_to_end(&mut payload)?;
    // Hooks that are installed for all sessions also run in those that are in no team.
    let Some((team, name)) = caller::launched() else { return Ok(()) };
    let Some(kind) = kinds::named(kind) else { return Ok(()) };
    let event = match Event::parse(kind, event, &payload) {
        Ok(Some(event)) => event,
        Err(error) if sys::env(confine::IS_UNATTENDED).is_some() => {
            return output::write(kind.refusal(&format!("orca cannot read this: {error}")).as_bytes());
        }
        unread => return unread.map(drop),
    };
    let judged =
        Home::named(&team).and_then(Team::open).and_then(|team| Ok((judge(&team, &name, kind, &event)?, team)));
    match judged {
        Ok((refusal @ Some(Verdict::Refuse(_)), _)) => output::write(event.answer(refusal.as_ref(), "", "").as_bytes()),
        Ok((verdict, _)) if kind.is_nested() => output::write(event.answer(verdict.as_ref(), "", "").as_bytes()),
        Ok((_, team)) if event.moment == Moment::Permission => await_the_person(&team, &name, kind, &event),
        Ok((verdict, team)) => serve(&team, &name, kind, &event, verdict),
        // A call that could not be judged must not run unconfined.
        Err(error) if is_watched(&event) => {
            output::write(event.answer(Some(&Verdict::Refuse(format!("{error:#}"))), "", "").as_bytes())
        }
        Err(error) => Err(error),
    }
}

fn await_the_person(team: &Team, name: &str, kind: &Kind, event: &Event) -> Result<()> {
    let agent = team.store.agent(name)?;
    // What is refused to an unattended agent is not the person's to allow.
    if agent.kind != kind.name || sys::env(confine::IS_UNATTENDED).is_some() {
        return Ok(());
    }
    let answer = dialogs::await_answer(team, &agent.name, event)?;
    answer.map_or(Ok(()), |is_allowed| output::write(event.decision(is_allowed).as_bytes()))
}

fn is_watched(event: &Event) -> bool {
    event.moment == Moment::BeforeTool && sys::env(confine::IS_UNATTENDED).is_some()
}

fn judge(team: &Team, name: &str, kind: &Kind, event: &Event) -> Result<Option<Verdict>> {
    if is_watched(event) {
        let agent = team.store.agent(name)?;
        return kind.rule_on(event, &agent.checkout, &confine::fenced(&team.home, &agent)?);
    }
    let Some(line) = event.command().filter(|_| event.moment == Moment::BeforeTool && event.is_shell()) else {
        return Ok(None);
    };
    let (allows, guards) = (event.hooks.allows_chains, event.hooks.guards_allow_rules && !event.never_asks());
    let guards = guards && sys::env(kinds::HAS_ALLOW_RULES).is_some();
    let is_too_wide = guards
        && (unprompted::does_more(line) || unprompted::has_unlisted(&unprompted::commands(&team.view(), true), line));
    Ok(match is_too_wide || (allows || guards) && event.is_planning() && unprompted::starts_changes(line) {
        true => Some(Verdict::Ask),
        false => (allows && unprompted::is_chain(&team.view(), line)).then_some(Verdict::Allow),
    })
}

fn serve(team: &Team, name: &str, kind: &Kind, event: &Event, verdict: Option<Verdict>) -> Result<()> {
    let mut has_answered = false;
    let served = hooks::serve(team, &name.parse()?, kind, event, |answer| {
        let refusal = answer.blocked.then(|| Verdict::Refuse(answer.shown.clone()));
        has_answered = true;
        output::write(event.answer(refusal.as_ref().or(verdict.as_ref()), &answer.context, &answer.shown).as_bytes())
    });
    if !has_answered {
        output::write(event.answer(verdict.as_ref(), "", "").as_bytes())?;
    }
    served?;
    // Hooks run outside any sandbox and have the team's environment, so they can revive its courier.
    if matches!(event.moment, Moment::Stop | Moment::Failure | Moment::Interrupt)
        && !team.poke()
        && !team.home.info.stopped
    {
        keeper::ensure(&team.home)?;
    }
    Ok(())
}
