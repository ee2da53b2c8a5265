//! Runs a child to its end, with input and a deadline.

use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

/// The child never inherits stdin, which inside a hook is the agent's payload.
pub fn run(command: &mut Command, input: &[u8], deadline: Duration) -> Result<Output> {
    collect(command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() }), input, deadline)
}

/// Like [`run`], for a child that must not be cut short. Ctrl-C does not reach it, and if this process
/// is killed, the child holds `lock`, an empty file, until it has finished.
pub fn run_holding(command: &mut Command, lock: &File, deadline: Duration) -> Result<Output> {
    collect(command.stdin(lock.try_clone()?).process_group(0), b"", deadline)
}

/// Like [`run`], and at the deadline all that the child has started ends too. It cannot read the terminal.
pub fn run_as_group(command: &mut Command, input: &[u8], deadline: Duration) -> Result<Output> {
    run(command.process_group(0), input, deadline)
}

/// Ends a child, and the process group that it leads if it has one.
pub fn kill_group(child: &mut Child) {
    let leader = nix::unistd::Pid::from_raw(child.id().cast_signed());
    nix::sys::signal::killpg(leader, nix::sys::signal::Signal::SIGKILL).ok();
    child.kill().and_then(|()| child.wait()).ok();
}

/// Starts a child that goes on by itself.
pub fn detach(command: &mut Command) -> std::io::Result<()> {
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

fn collect(command: &mut Command, input: &[u8], deadline: Duration) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {program}; check that it is installed and on PATH"))?;
    if let Some(mut stdin) = child.stdin.take() {
        let input = input.to_vec();
        std::thread::spawn(move || stdin.write_all(&input));
    }
    // One poll serves both pipes: a thread for the deadline would add a tenth to every tmux call.
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let (mut pipes, mut read, end) = (pipes.map(|fd| fd.map(File::from)), [vec![], vec![]], Instant::now() + deadline);
    while let Some(index) = readable(&pipes, end) {
        let mut chunk = [0; 16 << 10];
        match pipes[index].as_mut().map_or(Ok(0), |pipe| pipe.read(&mut chunk)) {
            Ok(0) => pipes[index] = None,
            Ok(length) => read[index].extend_from_slice(&chunk[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    if pipes.iter().any(Option::is_some) {
        kill_group(&mut child);
        bail!("{program} did not answer within {} s", deadline.as_secs());
    }
    let [stdout, stderr] = read;
    Ok(Output { status: child.wait()?, stdout, stderr })
}

/// Waits for an open pipe to have data or to close. `None` when none is open, or at `end`.
fn readable(pipes: &[Option<File>; 2], end: Instant) -> Option<usize> {
    let open = pipes
        .iter()
        .enumerate()
        .filter_map(|(index, pipe)| Some((index, PollFd::new(pipe.as_ref()?.as_fd(), PollFlags::POLLIN))));
    let (indices, mut fds): (Vec<_>, Vec<_>) = open.unzip();
    while !fds.is_empty() {
        let left = PollTimeout::try_from(end.checked_duration_since(Instant::now())?).unwrap_or(PollTimeout::MAX);
        if poll(&mut fds, left).is_ok_and(|ready| ready > 0) {
            return fds.iter().position(|fd| fd.any() != Some(false)).map(|at| indices[at]);
        }
    }
    None
}

/// The stdout of a child that succeeded. Otherwise its own words are the error.
pub fn checked(name: &str, output: Output) -> Result<String> {
    if !output.status.success() {
        let words = String::from_utf8_lossy(&output.stderr);
        bail!("{name}: {}", if words.trim().is_empty() { output.status.to_string() } else { words.trim().into() });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A process, told from a later one with its id by when it started.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Running {
    pub pid: u32,
    started: String,
}

impl Running {
    pub fn find(pid: u32) -> Option<Self> {
        let mut ps = Command::new("ps");
        ps.args(["-o", "lstart=", "-p", &pid.to_string()]).env("LC_ALL", "C").env("TZ", "UTC");
        let started = checked("ps", run(&mut ps, b"", Duration::from_secs(10)).ok()?).ok()?;
        Some(Self { pid, started })
    }

    /// False if it has ended.
    pub fn signal(&self, signal: nix::sys::signal::Signal) -> bool {
        let pid = nix::unistd::Pid::from_raw(self.pid.cast_signed());
        exists(self.pid) && Self::find(self.pid).as_ref() == Some(self) && nix::sys::signal::kill(pid, signal).is_ok()
    }
}

pub fn exists(pid: u32) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.cast_signed()), None).is_ok()
}

/// The `orca` binary, which is installed beside whichever of the three is running.
pub fn orca() -> Result<PathBuf> {
    let own = std::env::current_exe().context("cannot find the orca binary")?;
    // On macOS that may be a link, with no siblings beside it.
    Ok(own.canonicalize().unwrap_or(own).with_file_name("orca"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_streams_are_read_and_the_deadline_holds() {
        let sh = |line, input: &[u8], ms| run(Command::new("sh").args(["-c", line]), input, Duration::from_millis(ms));
        let output = sh("head -c 300000 /dev/zero >&2; cat", &[7; 300_000], 60_000).unwrap();
        assert_eq!((output.stdout, output.stderr.len()), (vec![7; 300_000], 300_000));
        assert!(sh("exec sleep 60", b"", 50).unwrap_err().to_string().contains("did not answer"));
    }
}
