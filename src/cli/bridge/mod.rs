//! `tmux-bridge`. Towards an agent of an orca team, its messages are mail.

mod doctor;
mod team;

use super::args::duration;
use super::caller;
use super::output;
use super::text::Text;
use crate::bridge::{self, Bridge, ledger};
use crate::pane::{self, input, target, wait};
use crate::tmux::{self, Tmux};
use crate::{kinds, sys};
use anyhow::{Context, Result, bail};
use clap::{Parser, Subcommand};
use regex::Regex;
use serde_json::json;
use std::ffi::OsString;
use std::time::Duration;

const EXAMPLES: &str = "A TARGET is a label, %N, session:window.pane or a window index.

Examples:
  tmux-bridge name %3 reviewer
  tmux-bridge send reviewer 'Please look at src/parser.rs'
  tmux-bridge wait reviewer && tmux-bridge read reviewer 20
  tmux-bridge read repl && tmux-bridge type repl '1 + 1' && tmux-bridge read repl && tmux-bridge keys repl Enter";

/// Lets agents in tmux panes read and message each other safely
#[derive(Parser)]
#[command(name = "tmux-bridge", version, after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// List every pane
    List,
    /// Give a pane a label
    Name { target: String, label: String },
    /// Print the id of the pane with a label
    Resolve { label: String },
    /// Print this pane's id
    Id,
    /// Print a pane's last lines. It allows one `type`, `keys` or `message`
    Read {
        target: String,
        #[arg(value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
        lines: u32,
    },
    /// Type text exactly as it is, without Enter
    Type {
        target: String,
        #[command(flatten)]
        text: Text,
    },
    /// Press keys, such as Enter, Escape, Up or C-c
    Keys {
        target: String,
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
    },
    /// Put a message, with a header that says who sent it, in the input box, unsent
    #[command(visible_alias = "msg")]
    Message {
        target: String,
        #[command(flatten)]
        text: Text,
    },
    /// Read, message, read and Enter, as one checked step
    Send {
        target: String,
        #[command(flatten)]
        text: Text,
    },
    /// Wait until a pane is idle, or shows some text
    Wait {
        target: String,
        #[arg(long = "for", value_name = "REGEX", value_parser = |text: &str| regex::RegexBuilder::new(text).multi_line(true).build())]
        text: Option<Regex>,
        /// In seconds
        #[arg(long, value_name = "S", default_value = "300", value_parser = duration)]
        timeout: Duration,
    },
    /// Check the connection to tmux
    Doctor,
    /// Print the version
    Version,
}

/// Everything after the target is text or keys, whatever it looks like, unless it is `--file F`.
fn arguments() -> Vec<OsString> {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let takes_text = args
        .get(1)
        .is_some_and(|command| ["type", "keys", "message", "msg", "send"].iter().any(|name| command == name));
    let is_file = args.len() == 5 && args[3] == "--file";
    if takes_text
        && args.len() > 3
        && !is_file
        && (args[3] != "--" || args.len() == 4)
        && !args[2].as_encoded_bytes().starts_with(b"-")
    {
        args.insert(3, "--".into());
    }
    args
}

pub fn main() -> Result<()> {
    let Args { command, json } = Args::parse_from(arguments());
    let tmux = Tmux::for_bridge();
    // A pane id means nothing on another server.
    let elsewhere = sys::env("TMUX_BRIDGE_SOCKET")
        .zip(tmux::surrounding_socket())
        .is_some_and(|(a, b)| std::fs::canonicalize(a).ok() != std::fs::canonicalize(b).ok());
    let own = sys::env("TMUX_PANE").filter(|_| !elsewhere);
    let (target, lines) = match &command {
        Command::List => return list(&tmux, json).map_err(with_advice),
        Command::Id => {
            return output::say(sys::env("TMUX_PANE").context("this is not a tmux pane; run `tmux-bridge doctor`")?);
        }
        Command::Doctor => return doctor::run(&tmux, json),
        Command::Version => return output::say(concat!("tmux-bridge ", env!("CARGO_PKG_VERSION"))),
        Command::Keys { target, keys } => input::check_keys(keys).map(|()| (target, 0))?,
        Command::Read { target, lines } => (target, *lines as usize),
        Command::Name { target, .. } | Command::Resolve { label: target } | Command::Wait { target, .. } => (target, 0),
        Command::Type { target, .. } | Command::Message { target, .. } | Command::Send { target, .. } => (target, 0),
    };
    if team::within(target, &command, json)? {
        return Ok(());
    }
    // The caller's own pane signs a message, and says which session a window index is in.
    let signs = matches!(command, Command::Message { .. } | Command::Send { .. });
    let own = own.filter(|_| signs || target.starts_with(|c: char| c.is_ascii_digit()));
    let found = target::find(&tmux, target, own.as_deref(), lines).map_err(with_advice)?;
    let mut bridge = Bridge { tmux: &tmux, caller: identity(), target, pane: found.pane };

    if let Some((dir, name)) = bridge.pane.member.clone()
        && let Some(outcome) = team::towards(&bridge, &dir, &name, &command)?
    {
        return Ok(outcome);
    }
    let from = || match (&own, &found.own) {
        (Some(own), None) => bail!(
            "TMUX_PANE names {own}, which this server does not have, so no reply could reach you; run `tmux-bridge doctor`"
        ),
        (_, from) => Ok(from.as_ref()),
    };
    match &command {
        Command::Name { label, .. } => pane::label::set(&tmux, &bridge.pane, label),
        Command::Resolve { label } if bridge.pane.label == *label => output::say(&bridge.pane.id),
        Command::Resolve { label } => bail!("no pane has the label `{label}`; run `tmux-bridge list`"),
        Command::Read { .. } => bridge.note_read().and_then(|()| print_lines(&bridge.pane.id, &found.lines, json)),
        Command::Type { text, .. } => bridge.type_raw(&text.read_any()?),
        Command::Keys { keys, .. } => bridge.keys(keys),
        Command::Message { text, .. } => {
            let (from, body) = (from()?, text.read()?);
            bridge.use_read()?;
            bridge.message(from, &body, false)
        }
        Command::Send { text, .. } => bridge.message(from()?, &text.read()?, true),
        Command::Wait { text, timeout, .. } => {
            let mut rules = None;
            wait::until(target, &format!("tmux-bridge read {target}"), text.as_ref(), *timeout, || {
                bridge::glance(&pane::look(&tmux, &bridge.pane.id)?, &mut rules)
            })
        }
        Command::List | Command::Id | Command::Doctor | Command::Version => Ok(()),
    }
}

fn with_advice(error: anyhow::Error) -> anyhow::Error {
    if error.to_string().starts_with("tmux: ") { anyhow::anyhow!("{error}; run `tmux-bridge doctor`") } else { error }
}

/// A team's agent, else a pane, else a hand-started agent, else a terminal session.
fn identity() -> ledger::Caller {
    let in_pane = || sys::env("TMUX_PANE").map(|_| caller::fingerprint().place);
    let agent = || kinds::calling().map(|(_, marker)| marker).filter(|marker| marker != "1");
    let session = || format!("session {:?}", nix::unistd::getsid(None));
    ledger::Caller(
        caller::launched()
            .map(|(team, name)| format!("{team}/{name}"))
            .or_else(in_pane)
            .or_else(agent)
            .unwrap_or_else(session),
    )
}

fn print_lines(pane: &str, lines: &str, json: bool) -> Result<()> {
    if json {
        output::json(&json!({"pane": pane, "lines": lines.lines().collect::<Vec<_>>()}))
    } else {
        output::say(lines)
    }
}

fn list(tmux: &Tmux, json: bool) -> Result<()> {
    let fields = [
        "session_name",
        "window_index",
        "pane_width",
        "pane_height",
        "pane_current_command",
        "@name",
        "pane_current_path",
    ];
    let row = |(id, [session, window, width, height, process, label, cwd]): (String, [String; 7])| {
        let (window, size) = (format!("{session}:{window}"), format!("{width}x{height}"));
        json!({"target": id, "window": window, "size": size, "process": process, "label": label, "cwd": cwd})
    };
    let rows: Vec<_> = pane::table(tmux, fields)?.into_iter().map(row).collect();
    output::list(json, &rows, ["TARGET", "SESSION:WIN", "SIZE", "PROCESS", "LABEL", "CWD"], |row| {
        ["target", "window", "size", "process", "label", "cwd"]
            .map(|field| row[field].as_str().unwrap_or_default().into())
    })
}
