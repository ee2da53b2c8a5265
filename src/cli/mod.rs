//! The three command lines. Commands parse arguments and print; the work is done below.

mod actions;
mod agents;
pub mod args;
mod backlog;
pub mod bridge;
mod caller;
mod demo;
mod doctor;
mod help;
mod hook;
mod init;
mod installed;
mod mail;
pub mod orca;
mod output;
mod report;
mod results;
mod room;
mod run;
mod setup;
mod tasks;
mod teams;
mod text;
mod top;
mod web;
pub mod worktree;

use crate::model::ErrorKind;
use crate::service::request::explain;
use crate::sys;
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;

/// Renders an error, once, as one line.
pub fn finish(program: &str, result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    if error.is::<caller::Postponed>() {
        let wants_json = std::env::args_os().any(|arg| arg == "--json");
        let said = if wants_json {
            output::json(&serde_json::json!({"id": null, "state": "queued", "reason": "courier"}))
        } else {
            output::say(error.to_string())
        };
        return finish(program, said);
    }
    let error = explain(&error);
    writeln!(std::io::stderr(), "{program}: {}", sys::text::line(&error.to_string(), 6000)).ok();
    ExitCode::from(if error.kind == ErrorKind::Usage { 2 } else { 1 })
}
