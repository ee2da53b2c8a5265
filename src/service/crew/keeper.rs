//! The small parent that restarts the courier, and holds the team's environment while it does.

use super::{binaries, launch};
use crate::service::Team;
use crate::service::health::{self, Fault};
use crate::service::home::Home;
use crate::sys::{clock, fifo, files};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// While this file in the team's folder is locked, no courier runs. A stop that is cut short loses its lock.
pub(in crate::service) const STOP: &str = "stop";
const STARTS_WITHIN: Duration = Duration::from_secs(10);
const STOPS_WITHIN: Duration = Duration::from_secs(30);
/// A courier that ends with an error sooner than this is started again after a pause, which doubles.
const HEALTHY_RUN: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub fn is_stopping(home: &Home) -> bool {
    File::open(home.dir.join(STOP)).is_ok_and(|file| file.try_lock_shared().is_err())
}

/// Starts a keeper unless one runs, and waits until its FIFO is open.
pub fn ensure(home: &Home) -> Result<()> {
    ensure_with(home, launch::inherited_env())
}

pub(in crate::service) fn ensure_with(home: &Home, env: Vec<(OsString, OsString)>) -> Result<()> {
    if !home.is_running() {
        let mut keeper = start(home, env)?;
        clock::poll(STARTS_WITHIN, || Ok((home.is_running() || keeper.try_wait()?.is_some()).then_some(())))?;
    }
    Ok(())
}

pub fn start(home: &Home, env: Vec<(OsString, OsString)>) -> Result<Child> {
    let log = File::options().create(true).append(true).open(home.log())?;
    let mut command = Command::new(binaries::orca(home)?);
    command.arg("keeper").arg(&home.dir).current_dir("/").env_clear().envs(env);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().context("cannot start the courier")
}

/// Ends the courier and its keeper, and waits for them.
pub fn stop(home: &Home) -> Result<()> {
    let _stopping = files::lock(&home.dir.join(STOP))?;
    let fifo = if home.is_of_format_1() { home.fifo_of_format_1() } else { home.fifo() };
    let gone = clock::poll(STOPS_WITHIN, || Ok((!fifo::poke(&fifo)).then_some(())));
    gone?.with_context(|| format!("the courier did not stop; see {}", home.log().display()))
}

pub fn run(home: &Home) -> Result<()> {
    nix::unistd::setsid().ok();
    if home.is_of_format_1() {
        Team::open(home.clone())?;
    }
    let lock = files::lock_file(&home.dir.join("keeper.lock"))?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    // With the FIFO held open here, a poke outlives a courier and the team never looks stopped.
    let _listener = fifo::Listener::new(&home.fifo())?;
    let mut pause = Duration::ZERO;
    while home.dir.exists() && !is_stopping(home) {
        let start = Instant::now();
        let is_failure = match Command::new(binaries::orca(home)?).arg0("orca").arg("courier").arg(&home.dir).status() {
            Ok(status) if status.success() => break,
            Ok(status) => status.code().is_some() && start.elapsed() < HEALTHY_RUN,
            Err(error) => {
                health::report(home, Some(&Fault::CourierFails(error.to_string()))).ok();
                true
            }
        };
        pause = if is_failure { (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE) } else { Duration::ZERO };
        std::thread::sleep(pause);
    }
    Ok(())
}
