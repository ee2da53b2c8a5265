//! `tmux-bridge doctor`: which server the bridge would use, and why it may not answer.

use crate::cli::doctor::{Grade, Report};
use crate::tmux::{self, Tmux};
use crate::{pane, sys};
use anyhow::{Result, anyhow, ensure};
use std::os::unix::net::UnixStream;

const DEFAULT: &str = "the default";

pub fn run(tmux: &Tmux, json: bool) -> Result<()> {
    let mut report = Report::default();
    let client = tmux::check_version();
    let version = client.as_ref().map_or(String::new(), Clone::clone);
    report.check("tmux", client);
    let (source, socket) = socket();
    match pane::table(tmux, ["version", "pid"]) {
        Ok(panes) => {
            let [server, pid] = panes.first().map(|(_, row)| row.clone()).unwrap_or_default();
            report.add(Grade::Ok, "server", format!("{socket} (from {source}), {} panes", panes.len()));
            if server != version {
                let fix = "put the server's tmux first on PATH, or restart the server";
                report.add(
                    Grade::Problem,
                    "versions",
                    format!("version mismatch: the server is tmux {server} and the client is {version}; {fix}"),
                );
            }
            report.check("this pane", own_pane(source, &pid, |own| panes.iter().any(|(id, _)| id == own)));
        }
        Err(error) => report.check("server", Err(why_silent(source, &socket, &error))),
    }
    report.print(json)
}

/// What names the server, and its socket.
fn socket() -> (&'static str, String) {
    let named = [("TMUX_BRIDGE_SOCKET", sys::env("TMUX_BRIDGE_SOCKET")), ("$TMUX", tmux::surrounding_socket())];
    named.into_iter().find_map(|(source, socket)| Some((source, socket?))).unwrap_or_else(|| {
        let folder = sys::env("TMUX_TMPDIR").unwrap_or("/tmp".into());
        (DEFAULT, format!("{folder}/tmux-{}/default", nix::unistd::getuid()))
    })
}

fn own_pane(source: &str, server_pid: &str, exists: impl Fn(&str) -> bool) -> Result<String> {
    let Some(own) = sys::env("TMUX_PANE").filter(|_| source == "$TMUX") else {
        return Ok("none, so messages say from:outside".into());
    };
    let restarted =
        sys::env("TMUX").is_some_and(|value| value.rsplit(',').nth(1).is_some_and(|then| then != server_pid));
    ensure!(
        !restarted && exists(&own),
        "$TMUX is stale: {own} was a pane of an earlier server or session; open a new pane, or unset TMUX and TMUX_PANE"
    );
    Ok(own)
}

fn why_silent(source: &str, socket: &str, error: &anyhow::Error) -> anyhow::Error {
    match UnixStream::connect(socket).map_err(|error| error.kind()) {
        Ok(_) => anyhow!(
            "a server listens at {socket} but this tmux cannot talk to it ({error}), which means a client/server \
             version mismatch; put the server's tmux first on PATH"
        ),
        Err(std::io::ErrorKind::PermissionDenied) => {
            anyhow!("{socket} is out of reach, as in a sandbox; run this outside it, or in an orca team")
        }
        Err(_) if source == DEFAULT => anyhow!("none runs at {socket}; start tmux, or set TMUX_BRIDGE_SOCKET"),
        Err(_) => {
            anyhow!(
                "{source} is stale: no server runs at {socket}; unset it, or set TMUX_BRIDGE_SOCKET to a live socket"
            )
        }
    }
}
