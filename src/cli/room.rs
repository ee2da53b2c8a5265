//! Commands on the room that agents share.

use super::caller::Caller;
use super::output;
use crate::model::Delivery;
use crate::service::agents::AgentDetails;
use crate::service::mail::room::{self, Claims};
use crate::service::request::{Edit, Query};
use crate::sys::{files, text};
use anyhow::Result;
use std::path::PathBuf;

fn absolute(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let here = std::env::current_dir()?;
    Ok(paths.iter().map(|path| files::resolve(&here, path)).collect())
}

pub fn unclaim(caller: &Caller, paths: &[PathBuf]) -> Result<()> {
    caller.ask(Edit::Unclaim { paths: absolute(paths)? })
}

pub fn claim(caller: &Caller, paths: &[PathBuf], json: bool) -> Result<()> {
    let Claims { checkout, claims } = if paths.is_empty() {
        caller.ask(Query::Claims)?
    } else {
        caller.ask(Edit::Claim { paths: absolute(paths)? })?
    };
    let described: Vec<String> = claims.iter().map(|claim| room::describe(claim, &checkout)).collect();
    match (paths, described.is_empty()) {
        _ if json => output::json(&claims),
        ([], _) => output::say(described.join("\n")),
        (_, true) => output::say("claimed"),
        (_, false) => {
            output::say(format!("claimed, but it overlaps {}; agree it with the owner", text::some(&described, 20)))
        }
    }
}

pub fn note(caller: &Caller, name: &str, text: &str) -> Result<()> {
    let agent: AgentDetails = caller.ask(Edit::Note { name: name.into(), body: text.into() })?;
    let when = if agent.delivery == Delivery::Hooks {
        "from its next turn on"
    } else {
        "when it runs `orca inbox`, since it has no hooks"
    };
    output::say(format!("{} sees this {when}", agent.name))
}
