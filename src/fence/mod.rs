//! The fence: where orca runs whatever may execute files that an agent wrote. It is the system's own sandbox,
//! bubblewrap on Linux and `sandbox-exec` on macOS. Where neither works, nothing runs.

mod bubblewrap;
mod environment;
mod hidden;
mod outcome;
mod placeholders;
mod seatbelt;
mod start;

pub use outcome::{End, Ran};

use crate::sys::{clock, files, process};
use anyhow::Result;
use outcome::Tail;
use serde::{Deserialize, Serialize};
use start::{Streams, start, unavailable};
use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

#[derive(Clone, Serialize, Deserialize)]
pub struct Fence {
    /// Where a command starts.
    pub folder: PathBuf,
    pub writable: Vec<PathBuf>,
    /// What must be found even if it is in the temporary folder, which is replaced.
    pub visible: Vec<PathBuf>,
    /// What stays readable and unchanged, even inside a writable folder.
    pub protected: Vec<PathBuf>,
    /// The same, and if they do not exist, they cannot be made.
    pub reserved: Vec<PathBuf>,
    /// The exceptions to those.
    pub writable_within: Vec<PathBuf>,
    /// Writable, and kept from one command to the next.
    pub cache: PathBuf,
    pub has_network: bool,
    pub deadline: Duration,
    #[serde(skip, default = "own_environment")]
    pub environment: Vec<(OsString, OsString)>,
    pub of_agent: Option<AgentsOwn>,
}

/// What a fence around an agent's own commands has besides.
#[derive(Clone, Serialize, Deserialize)]
pub struct AgentsOwn {
    /// Its parts of the team's folder.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// These take the place of what the fence would drop or set.
    pub variables: Vec<(String, String)>,
}

fn own_environment() -> Vec<(OsString, OsString)> {
    std::env::vars_os().collect()
}

/// What goes on beside a command that runs in the fence.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    /// Its output also goes to stderr.
    pub echo: bool,
    /// Asked now and then. On a no, the command is stopped.
    pub is_wanted: &'a dyn Fn() -> bool,
}

impl Watch<'_> {
    pub const NONE: Self = Self { echo: false, is_wanted: &|| true };
}

impl Fence {
    /// One in which only the cache can be written.
    pub fn around(folder: &Path, cache: &Path, deadline: Duration) -> Self {
        Self {
            folder: folder.into(),
            writable: vec![],
            visible: vec![],
            protected: vec![],
            reserved: vec![],
            writable_within: vec![],
            cache: cache.into(),
            has_network: false,
            deadline,
            environment: own_environment(),
            of_agent: None,
        }
    }

    /// Runs a program with this process's input and output. It is looked up on the PATH inside.
    pub fn status(&self, argv: &[&str]) -> Result<ExitStatus> {
        Ok(start(self, argv, Streams::Inherited)?.child.wait()?)
    }

    /// Runs a shell line to its end or its deadline. An error means that it never started.
    pub fn run(&self, line: &str, watch: Watch) -> Result<Ran> {
        self.run_into(None, line, watch)
    }

    /// The whole output of a shell line that must succeed.
    pub fn output(&self, line: &str) -> Result<Vec<u8>> {
        let (reader, writer) = std::io::pipe()?;
        let output = drain(reader, Vec::new());
        let ran = self.run_into(Some(writer), line, Watch::NONE)?;
        anyhow::ensure!(ran.has_passed(), "{}", ran.log.trim());
        Ok(output.join().unwrap_or_default())
    }

    /// Errors go to the log, and so does the output unless it has a pipe of its own.
    fn run_into(&self, output: Option<PipeWriter>, line: &str, Watch { echo, is_wanted }: Watch) -> Result<Ran> {
        let ((reader, errors), began) = (std::io::pipe()?, Instant::now());
        let output = output.map_or_else(|| errors.try_clone(), Ok)?;
        let mut fenced = start(self, &["/bin/sh", "-c", line], Streams::Piped { output, errors })?;
        let tail = drain(reader, Tail::new(echo));
        let ended = clock::poll(self.deadline, || {
            Ok(fenced.child.try_wait()?.map(End::Exited).or_else(|| (!is_wanted()).then_some(End::Stopped)))
        });
        process::kill_group(&mut fenced.child);
        let end = ended?.unwrap_or(End::TimedOut(self.deadline));
        let log = tail.join().map(|tail| tail.text()).unwrap_or_default();
        Ok(Ran { end, log, took: began.elapsed(), had_network: self.has_network })
    }
}

fn drain<Sink: Write + Send + 'static>(mut pipe: PipeReader, mut sink: Sink) -> JoinHandle<Sink> {
    std::thread::spawn(move || {
        std::io::copy(&mut pipe, &mut sink).ok();
        sink
    })
}

/// For `orca doctor`: whether a fence can be had here, and holds.
pub fn try_out() -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let folder = files::resolve(Path::new("/"), scratch.path());
    let fence = Fence::around(&folder, &folder.join("cache"), Duration::from_secs(30));
    let ran = fence.run("! touch outside && touch cache/inside", Watch::NONE)?;
    anyhow::ensure!(ran.has_passed() && !folder.join("outside").exists(), unavailable(&ran.log));
    Ok(if cfg!(target_os = "macos") { seatbelt::PROGRAM } else { "bubblewrap" }.into())
}
