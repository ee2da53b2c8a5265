//! The standing link to a host: one ssh child, which carries mail and state between the two stores.

mod connection;

use super::log::log;
use crate::model::Party;
use crate::service::home::Home;
use crate::service::remote::{self, inbound};
use crate::service::{Team, mail};
use crate::sys::text;
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

/// The least and the most between attempts. Each pause is twice the last, until the other end has spoken.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));
/// Hosts lock out an address that keeps failing to log in.
const PAUSES_AFTER_REFUSAL: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(15 * 60));
const REFUSALS: [&str; 3] = ["Permission denied", "Too many authentication failures", "Host key verification failed"];

pub fn fifo(home: &Home, peer: &str) -> PathBuf {
    home.dir.join(format!("link-{}.fifo", &text::sha256(peer)[..8]))
}

/// The host's end.
pub fn serve(team: &Team) -> Result<()> {
    connection::run(team, remote::HOME, std::io::stdin(), std::io::stdout(), &mut false)
}

/// Keeps the link to one host up, for as long as the courier runs.
pub(super) fn keep(team: &Team, host: &str) -> Result<()> {
    let (mut pause, mut was_refused) = (Duration::ZERO, false);
    loop {
        let mut was_up = false;
        let Err(error) = connect(team, host, &mut was_up) else { continue };
        let words = format!("{error:#}");
        let is_refused = !was_up && REFUSALS.iter().any(|refusal| words.contains(refusal));
        log(&error.context(format!("link to {host}")));
        let noted = team.write(|cx| {
            if is_refused && !was_refused {
                let body = format!("{host} refuses the login, so its workers are out of reach: {}. Orca tries again in a minute, and then ever more rarely.", text::line(&words, 300));
                mail::notify(cx, &Party::Person, &body)?;
            }
            inbound::mark_down(cx, host)
        });
        noted.inspect_err(log).ok();
        let (least, most) = if is_refused { PAUSES_AFTER_REFUSAL } else { PAUSES };
        pause = if was_up { PAUSES.0 } else { (pause * 2).clamp(least, most) };
        was_refused = is_refused;
        std::thread::sleep(pause);
    }
}

fn connect(team: &Team, host: &str, was_up: &mut bool) -> Result<()> {
    let mut command = remote::link(&team.home, host)?;
    let mut ssh = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run ssh")?;
    let (output, input) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;
    let ended = connection::run(team, host, input, output, was_up);
    ssh.kill().ok();
    let words = String::from_utf8_lossy(&ssh.wait_with_output()?.stderr).trim().to_owned();
    if words.is_empty() { ended } else { ended.context(words) }
}
