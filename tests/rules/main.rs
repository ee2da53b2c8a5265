//! The rules of tasks and mail, through the service's own requests, with no tmux and no real seconds.

mod crew;
mod mail;
#[allow(dead_code, reason = "the simulation uses the rest")]
#[path = "../simulation/program.rs"]
mod program;
mod tasks;
