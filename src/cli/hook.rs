//! `orca hook KIND`. It always exits 0: an agent takes other codes as an order to block or to retry.

use super::{caller, output};
use crate::kinds;
use crate::kinds::hook::{Event, Moment};
use crate::kinds::unattended::Ruling;
use crate::service::crew::{confine, keeper};
use crate::service::delivery::hooks;
use crate::service::home::Home;
use crate::service::{Team, unprompted};
use anyhow::Result;
use std::io::{Read, Write};

pub fn run(kind: &str) -> Result<()> {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    if let Err(error) = serve(kind) {
        writeln!(std::io::stderr(), "orca hook: {error:#}").ok();
    }
    Ok(())
}

fn serve(kind: &str) -> Result<()> {
    let mut payload = Vec::new();
    std::io::stdin().read_to_end(&mut payload)?;
    // Hooks that are installed for all sessions also run in those that are in no team.
    let Some(((team, name), kind)) = caller::launched().zip(kinds::named(kind).filter(|kind| !kind.is_nested())) else {
        return Ok(());
    };
    let Some(event) = Event::parse(kind, &payload)? else { return Ok(()) };
    let team = Team::open(Home::named(&team)?)?;
    let asks = kind.hook_allows && event.moment == Moment::BeforeTool && event.is_shell();
    let decision = match event.command().filter(|_| asks) {
        Some(line) if event.is_planning() && unprompted::starts_changes(line) => Some(false),
        Some(line) => unprompted::is_chain(&team.view(), line).then_some(true),
        None => None,
    };
    let is_watched = team.home.info.unattended && event.moment == Moment::BeforeTool;
    let agent =
        is_watched.then(|| team.store.agent(&name)).transpose()?.filter(|agent| confine::applies_to(&team.home, agent));
    let instead = match agent.and_then(|agent| kind.confinement.rule_on(&event, &agent.checkout)) {
        Some(Ruling::Refuse(why)) => return output::write(Event::block(&why).as_bytes()),
        Some(Ruling::RunInstead(line)) => Some(line),
        None => None,
    };
    hooks::serve(&team, &name.parse()?, kind, &event, |answer| match (&instead, decision, answer.context.as_str()) {
        _ if answer.blocked => output::write(Event::block(&answer.shown).as_bytes()),
        (Some(line), _, context) => output::write(event.rewrite(line, context).as_bytes()),
        (None, Some(allow), context) => output::write(event.decide(allow, context).as_bytes()),
        (None, None, "") => Ok(()),
        (None, None, context) => output::write(event.answer(context, &answer.shown).as_bytes()),
    })?;
    // Hooks run outside any sandbox and have the team's environment, so they can revive its courier.
    if matches!(event.moment, Moment::Stop | Moment::Failure | Moment::Interrupt)
        && !team.poke()
        && !team.home.info.stopped
    {
        keeper::ensure(&team.home)?;
    }
    Ok(())
}
