//! The fence: where orca runs whatever may execute files that an agent wrote. It is the system's own sandbox,
//! bubblewrap on Linux and `sandbox-exec` on macOS. Where neither works, nothing runs.

mod bubblewrap;
mod environment;
mod hidden;
mod outcome;
mod placeholders;
mod seatbelt;

pub use outcome::{End, Ran};

use crate::model::Error;
use crate::sys::{clock, files, process, text};
use anyhow::Result;
use outcome::Tail;
use placeholders::Placeholders;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// The first byte of output, written from inside. Without it, a failure is the fence's and not the command's.
const STARTED: u8 = 1;
const ANNOUNCE: &str = r#"printf '\001' && exec /bin/sh -c "$1""#;
/// A socket that is to be hidden may vanish while the fence is being built, which bubblewrap takes for an error.
const MOST_STARTS: usize = 3;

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

/// A program in a fence, ready to start. What it needs on disk lasts as long as this does.
pub struct Fenced {
    pub command: Command,
    _temporary: Option<TempDir>,
    _placeholders: Option<Placeholders>,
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

fn unavailable(why: &str) -> Error {
    let fix = match cfg!(target_os = "macos") {
        true => "run orca outside any other sandbox",
        false => "install bubblewrap, and allow it user namespaces",
    };
    Error::failed(
        format!("there is no fence to run it in ({})", text::line(why, 300)),
        format!("{fix}, then see `orca doctor`"),
    )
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

    /// The program is looked up on the PATH inside.
    pub fn command(&self, argv: &[&str]) -> Result<Fenced> {
        let is_macos = cfg!(target_os = "macos");
        // Not on the PATH of a tree, where an agent could have put one.
        let tool = if is_macos { seatbelt::PROGRAM } else { bubblewrap::PROGRAM };
        let program = which::which_global(tool).map_err(|_| unavailable(&format!("{tool} is not installed")))?;
        environment::prepare_cache(&self.cache)?;
        let (mut command, temporary) = (Command::new(program), is_macos.then(tempfile::tempdir).transpose()?);
        let placeholders = (!is_macos).then(|| Placeholders::put(&self.reserved));
        let inner_temporary = match &temporary {
            Some(own) => {
                let own = files::resolve(Path::new("/"), own.path());
                command.args(seatbelt::arguments(self, &own));
                own
            }
            None => {
                command.args(bubblewrap::arguments(self));
                bubblewrap::TEMPORARY.into()
            }
        };
        command.args(argv).current_dir(&self.folder).env_clear().envs(environment::inside(self, &inner_temporary));
        Ok(Fenced { command, _temporary: temporary, _placeholders: placeholders })
    }

    /// Runs a shell line to its end or its deadline. An error means that it never started.
    pub fn run(&self, line: &str, watch: Watch) -> Result<Ran> {
        let mut complaint = String::new();
        for _ in 0..MOST_STARTS {
            match self.try_run(line, watch)? {
                Ok(ran) => return Ok(ran),
                Err(words) => complaint = words,
            }
        }
        Err(unavailable(&complaint).into())
    }

    /// The inner error is what the fence said when it failed to start.
    fn try_run(&self, line: &str, Watch { echo, is_wanted }: Watch) -> Result<Result<Ran, String>> {
        let Fenced { mut command, _temporary, _placeholders } =
            self.command(&["/bin/sh", "-c", ANNOUNCE, "sh", line])?;
        let (mut output, input) = std::io::pipe()?;
        command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input).process_group(0);
        let (mut child, began) = (command.spawn()?, Instant::now());
        drop(command);
        let reader = std::thread::spawn(move || {
            let (mut first, mut tail) = ([0], Tail::new(echo));
            let has_started = output.read_exact(&mut first).is_ok() && first == [STARTED];
            let start: &[u8] = if has_started { &[] } else { &first };
            std::io::copy(&mut start.chain(output), &mut tail).ok();
            (has_started, tail.text())
        });
        let ended = clock::poll(self.deadline, || {
            Ok(child.try_wait()?.map(End::Exited).or_else(|| (!is_wanted()).then_some(End::Stopped)))
        });
        process::kill_group(&mut child);
        let end = ended?.unwrap_or(End::TimedOut(self.deadline));
        let (has_started, log) = reader.join().unwrap_or_default();
        Ok(match end {
            End::Exited(_) if !has_started => Err(log),
            end => Ok(Ran { end, log, took: began.elapsed(), had_network: self.has_network }),
        })
    }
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
