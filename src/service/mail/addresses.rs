//! Who an address or a name means.

use crate::model::{Actor, Address, Agent, Destination, Error, Party, Role};
use crate::service::View;
use crate::service::folder::Folder;
use crate::store::agents::Member;
use crate::sys::text;
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;

const NAMES_SHOWN: usize = 12;

pub fn destinations(view: &View, from: &Actor, address: &Address) -> Result<Vec<Destination>> {
    let one = match address {
        Address::All => return group(view, from, address, |_| true),
        Address::Workers => return group(view, from, address, |agent| agent.role == Role::Worker),
        Address::Room => return Ok(vec![Destination::Room(checkout_of(view, from)?)]),
        Address::Person => Party::Person,
        Address::Named(name) if name == "lead" && answers_to_the_person(view, from)? => Party::Person,
        Address::InTeam(team, name) if **team != *view.home.name => in_other_team(view, from, team, name)?,
        Address::InTeam(_, name) | Address::Named(name) => Party::Agent(resolve(view, from, name)?.name),
    };
    ensure!(one != from.into(), Error::refused(format!("{address} is you"), "run `orca who` to see the others"));
    Ok(vec![Destination::Party(one)])
}

fn answers_to_the_person(view: &View, from: &Actor) -> Result<bool> {
    let own = from.agent().filter(|_| view.home.info.is_leadless()).map(|name| view.db.agent(name)).transpose()?;
    Ok(own.is_some_and(|own| own.lead.is_none()))
}

fn group(view: &View, from: &Actor, address: &Address, belongs: impl Fn(&Agent) -> bool) -> Result<Vec<Destination>> {
    let is_in = |member: &Member| {
        from.agent() != Some(&member.agent.name) && !member.session.is_closed() && belongs(&member.agent)
    };
    let members: Vec<_> = view
        .db
        .members()?
        .into_iter()
        .filter(is_in)
        .map(|member| Destination::Party(Party::Agent(member.agent.name)))
        .collect();
    ensure!(!members.is_empty(), Error::not_found(format!("{address} has nobody else in it"), "run `orca who`"));
    Ok(members)
}

fn in_other_team(view: &View, from: &Actor, team: &str, name: &str) -> Result<Party> {
    let other = view.home.neighbour(team)?;
    if other.name == view.home.name {
        return Ok(Party::Agent(resolve(view, from, name)?.name));
    }
    match name.parse().ok().filter(|name| Folder::of(&other, name).dir().exists()) {
        Some(name) => Ok(Party::Foreign(other.name, Party::Agent(name).into())),
        None => bail!(Error::not_found(
            format!("{team} has no agent called {}", text::line(name, 60)),
            format!("run `orca who --team {team}`")
        )),
    }
}

/// The agent that `from` means by a name, a label or `lead`.
pub fn resolve(view: &View, from: &Actor, name: &str) -> Result<Agent> {
    if name == "lead" {
        return lead_of(view, from);
    }
    for name in [Some(name), name.strip_prefix(&view.home.label(""))].into_iter().flatten() {
        if let Some(agent) = view.db.find_agent(name)? {
            return Ok(agent);
        }
    }
    let names: Vec<String> = view.db.agents()?.iter().map(|agent| agent.name.to_string()).collect();
    let others = if names.is_empty() { "none".into() } else { text::some(&names, NAMES_SHOWN) };
    let message = format!("no agent is called {}; there are {others}", text::line(name, 60));
    bail!(Error::not_found(message, "run `orca who`"))
}

pub fn by_name_or_pane(view: &View, from: &Actor, name: &str) -> Result<Agent> {
    resolve(view, from, name).or_else(|error| {
        let has_pane = |member: &Member| {
            member.agent.is_here() && member.session.is_alive() && member.session.pane() == Some(name)
        };
        view.db.members()?.into_iter().find(has_pane).map(|member| member.agent).ok_or(error)
    })
}

fn lead_of(view: &View, from: &Actor) -> Result<Agent> {
    match from.agent().map(|name| view.db.find_agent(name)).transpose()?.flatten() {
        Some(Agent { lead: Some(lead), .. }) => return view.db.agent(&lead),
        Some(own) if own.role == Role::Lead => return Ok(own),
        _ => {}
    }
    let open = view.db.members()?.into_iter().filter(|member| !member.session.is_closed()).map(|member| member.agent);
    let (mut leads, others): (Vec<Agent>, Vec<Agent>) = open.partition(|agent| agent.role == Role::Lead);
    let labels = |agents: &[Agent]| {
        text::some(&agents.iter().map(|agent| view.home.label(&agent.name)).collect::<Vec<_>>(), NAMES_SHOWN)
    };
    match leads.len() {
        1 => Ok(leads.remove(0)),
        0 => bail!(Error::refused("there is no lead", format!("name one of {} instead", labels(&others)))),
        _ => bail!(Error::refused("there are several leads", format!("name one of {}", labels(&leads)))),
    }
}

pub fn checkout_of(view: &View, actor: &Actor) -> Result<PathBuf> {
    Ok(actor
        .agent()
        .map(|name| view.db.agent(name))
        .transpose()?
        .map_or_else(|| view.home.info.checkout.clone(), |agent| agent.checkout))
}
