//! `orca demo`: a backlog for scripted agents, on real panes, git and a real check, in a folder that is thrown away.

use super::output;
use crate::kinds::{DEMO, scripted};
use crate::service::crew::launch;
use crate::sys::{process, signals};
use anyhow::{Result, ensure};
use std::process::Command;
use std::time::Duration;

pub fn run() -> Result<()> {
    // Ctrl-C reaches the backlog too, which stops its team before the folder goes.
    let _interrupted = signals::postpone();
    let scratch = tempfile::tempdir()?;
    let (folder, orca) = (scratch.path().join("demo"), process::orca()?);
    std::fs::create_dir(&folder)?;
    scripted::PROJECT.iter().try_for_each(|(file, content)| std::fs::write(folder.join(file), content))?;
    let command = |program: &std::ffi::OsStr, args: &[&str]| {
        let mut command = Command::new(program);
        let own_env =
            launch::inherited_env().into_iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"GIT_"));
        command.args(args).current_dir(&folder).env_clear().envs(own_env);
        command.envs(
            ["XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"]
                .map(|name| (name, scratch.path().join(name.to_lowercase()))),
        );
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command
    };
    let git = |args: &[&str]| {
        process::checked("git", process::run(&mut command("git".as_ref(), args), b"", Duration::from_secs(60))?)
    };
    git(&["init", "--quiet"])?;
    for (key, value) in
        [("user.name", "Orca demo"), ("user.email", "demo@example.invalid"), ("orca.check", "sh check.sh")]
    {
        git(&["config", key, value])?;
    }
    git(&["add", "."])?;
    git(&["commit", "--quiet", "--message", "Start the project"])?;

    output::say(
        "The agents here are scripted: no model, no API key. One of them will claim that its tests pass, and be wrong.",
    )?;
    output::say(format!(
        "\n$ cat TODO.md\n{}\n$ orca backlog TODO.md --agent {}",
        std::fs::read_to_string(folder.join("TODO.md"))?,
        DEMO
    ))?;
    let status = command(orca.as_ref(), &["backlog", "TODO.md", "--agent", DEMO, "--timeout", "2m"]).status()?;
    if !status.success() {
        process::run(&mut command(orca.as_ref(), &["stop", "--yes"]), b"", Duration::from_secs(60))?;
    }
    ensure!(status.success(), "the demo did not finish; run `orca doctor`");
    output::say("\nThe demo has finished. For real agents, run `orca backlog FILE` or `orca` in a repository.")
}
