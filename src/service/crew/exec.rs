//! `orca exec`, which an agent's pane runs. It is handed the argv and the environment through a FIFO, so
//! that neither is in any argv or on disk, and then becomes the agent.

use crate::sys::text;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Handover {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    pub folder: PathBuf,
    /// Keeps the digest in the pane's argv from saying anything about the secrets in here.
    pub salt: String,
}

/// Any process can write to a FIFO, so what comes must match the digest.
pub fn run(pipe: &Path, digest: &str) -> Result<()> {
    nix::unistd::alarm::set(30);
    let bytes = std::fs::read(pipe).context("only orca can start this agent; run `orca`")?;
    nix::unistd::alarm::cancel();
    std::fs::remove_file(pipe)?;
    ensure!(text::sha256(&bytes) == digest, "the launch was tampered with; run `orca`");
    let Handover { program, args, env, folder, .. } = serde_json::from_slice(&bytes)?;
    let of_pane = ["TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"]
        .map(|name| (name, std::env::var_os(name)));
    let mut command = std::process::Command::new(&program);
    command.args(args).env_clear().envs(env).envs(of_pane.into_iter().filter_map(|(name, value)| Some((name, value?))));
    Err(command.env("PWD", &folder).current_dir(folder).exec())
        .with_context(|| format!("cannot run {}", program.display()))
}
