//! `orca demo`: scripted agents on the real panes, store and courier, in a folder that is thrown away.

use super::output;
use crate::service::crew::launch;
use crate::sys::{clock, process};
use anyhow::{Context, Result};
use std::process::Command;
use std::time::Duration;

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (folder, orca) = (scratch.path().join("demo"), process::orca()?);
    std::fs::create_dir(&folder)?;
    let command = |args: &[&str]| {
        let mut command = Command::new(&orca);
        command.args(args).current_dir(&folder).env_clear().envs(launch::inherited_env());
        command.env("XDG_STATE_HOME", scratch.path()).env("XDG_CONFIG_HOME", scratch.path());
        // Inside tmux the demo opens a window there, but only for a person who can see it.
        command.envs(
            ["TMUX", "TMUX_PANE"]
                .into_iter()
                .filter(|_| output::has_terminal())
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        command
    };
    let run = |args: &[&str]| process::checked("demo", process::run(&mut command(args), b"", Duration::from_secs(60))?);

    output::say("Starting a lead and two workers. They are scripted: no model, no API key.")?;
    let (agent, job) = (crate::kinds::DEMO.name, "Build the parser, with docs and tests");
    run(&["--lead", agent, "--worker", agent, "-n", "2", "--detach", "--", job])?;
    let viewer = output::has_terminal().then(|| command(&["attach", "lead"]).spawn()).transpose();
    let finished =
        clock::poll(Duration::from_secs(60), || Ok(run(&["log"])?.contains("the team has finished").then_some(())));
    if output::has_terminal() {
        std::thread::sleep(Duration::from_secs(5));
    }
    let (log, tasks) = (run(&["log"]), run(&["task", "list"]));
    run(&["stop", "--yes"])?;
    viewer?.map(|mut viewer| viewer.wait()).transpose()?;
    output::say(format!("\n{}\n{}", log?, tasks?))?;
    finished?.context("the demo team did not finish; run `orca doctor`")?;
    output::say("The demo has finished. For real agents, run `orca` in a repository.")
}
