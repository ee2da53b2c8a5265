//! Workers on other machines. A host runs a team of its own, whose lead and peers are stand-ins for those here.
//! This is the lead's side of what is done once, each over an ssh connection of its own; [`host`] is the other.
//! Mail and state go by the courier's standing link, and come in through [`inbound`].

pub mod host;
pub mod inbound;

use super::Team;
use super::home::Home;
use super::mail::addresses;
use super::request::{Answer, Edit, Job, Request};
use crate::config::Config;
use crate::model::{Actor, Agent, AgentName, Error};
use crate::sys::{files, text};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;
use std::process::Command;

/// What a host calls the lead's machine.
pub const HOME: &str = "home";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub enum Call {
    Open { agent: Box<Agent>, closes_after_report: bool, unattended: bool },
    Job(Box<Job>),
    Stop,
}

pub fn is_host(home: &Home) -> bool {
    home.info.serves.is_some()
}

/// Tasks are numbered, and workers started, on the lead's machine.
pub(super) fn check_side(home: &Home, request: &Request) -> Result<()> {
    let what = match request {
        Request::Job(Job::Spawn(_)) => "workers are spawned",
        Request::Edit(Edit::AddTask(_)) => "tasks are added",
        Request::Edit(Edit::Land { .. } | Edit::Reject { .. }) | Request::Job(Job::Diff { .. }) => {
            "results are read and landed"
        }
        _ => return Ok(()),
    };
    ensure!(!is_host(home), Error::refused(format!("{what} on the lead's machine"), "run `orca ask lead TEXT`"));
    Ok(())
}

/// The host's answer, if this job is about the pane of an agent there.
pub(super) fn forward(team: &Team, actor: &Actor, job: &Job) -> Result<Option<Value>> {
    let mut job = job.clone();
    let (Job::Look { name, .. } | Job::Tail { name, .. } | Job::Keep { name }) = &mut job else { return Ok(None) };
    let agent = addresses::resolve(&team.view(), actor, name)?;
    *name = agent.name.to_string();
    agent.host.map(|host| call(team, &host, &Call::Job(job.into()))).transpose()
}

/// Starts an agent on its host, if it has one.
pub(super) fn open(team: &Team, agent: &Agent, closes_after_report: bool) -> Result<()> {
    let open = |host: &String| {
        call(
            team,
            host,
            &Call::Open { agent: agent.clone().into(), closes_after_report, unattended: team.home.info.unattended },
        )
        .with_context(|| format!("spawn failed on {host}"))
    };
    agent.host.as_ref().map(open).transpose().map(drop)
}

/// Closes an agent on its host, if it has one.
pub(super) fn close(team: &Team, agent: &Agent) -> Result<()> {
    let close = Call::Job(Job::Close { name: agent.name.to_string() }.into());
    agent.host.as_ref().map(|host| call(team, host, &close)).transpose().map(drop)
}

/// The hosts that a team has workers on.
pub fn hosts<'a>(home: &Home, agents: impl Iterator<Item = &'a Agent>) -> BTreeSet<String> {
    agents.filter(|_| !is_host(home)).filter_map(|agent| agent.host.clone()).collect()
}

/// Returns what there is to say of those that could not be stopped.
pub(super) fn stop_hosts(team: &Team) -> Result<Vec<String>> {
    let failure =
        |host: String| Some(format!("the workers on {host} run on: {:#}", call(team, &host, &Call::Stop).err()?));
    Ok(hosts(&team.home, team.store.agents()?.iter()).into_iter().filter_map(failure).collect())
}

/// The arguments by which a host finds its end of this team, and then `more`.
fn address(home: &Home, more: &[&str]) -> Result<Vec<String>> {
    let file = home.dir.join("link-key.json");
    let _first = files::lock(&home.dir.join("link-key.lock"))?;
    if !file.exists() {
        files::save(&file, &text::token(12))?;
    }
    let (key, urgent): (String, _) = (files::load(&file)?, home.info.urgent.to_string());
    Ok(["link", VERSION, &home.name, &key, &urgent].iter().chain(more).map(ToString::to_string).collect())
}

fn words(address: &[String]) -> Vec<&str> {
    address.iter().map(String::as_str).collect()
}

fn call(team: &Team, host: &str, call: &Call) -> Result<Value> {
    let said =
        Config::load()?.host(host)?.run(&words(&address(&team.home, &["--call"])?), &serde_json::to_vec(call)?)?;
    // A login script may have printed something first.
    let answer: Answer = serde_json::from_str(said.lines().last().unwrap_or_default())
        .with_context(|| format!("{host} gave no answer; run `orca doctor` there"))?;
    let short = |words: String| text::line(&words, 1000);
    Ok(answer.map_err(|error| Error { message: short(error.message), hint: error.hint.map(short), ..error })?)
}

/// The ssh command that carries a host's standing link.
pub fn link(home: &Home, host: &str) -> Result<Command> {
    Ok(super::health::config(home).0.host(host)?.orca(&words(&address(home, &[])?), false))
}

pub fn attach(home: &Home, host: &str, name: &AgentName) -> Result<Command> {
    Ok(Config::load()?.host(host)?.orca(&words(&address(home, &["--attach", name])?), true))
}

/// Whether a host can be reached, and has this version of orca in its checkout.
pub fn check(config: &Config, host: &str) -> Result<String> {
    let said = config.host(host)?.run(&["--version"], b"").context("check its ssh, root and orca in config.toml")?;
    let version = said.split_whitespace().last().unwrap_or_default();
    ensure!(
        version == VERSION,
        "it has orca {version} and this machine has {VERSION}; install the same version on both"
    );
    Ok(format!("orca {version}"))
}
