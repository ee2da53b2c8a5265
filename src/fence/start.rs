//! Starting a program in a fence, and telling the fence's own failure from the program's.

use super::placeholders::Placeholders;
use super::{Fence, bubblewrap, environment, seatbelt};
use crate::model::Error;
use crate::sys::{files, text};
use anyhow::Result;
use command_fds::{CommandFdExt, FdMapping};
use std::io::{BufRead, BufReader, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

const IS_MACOS: bool = cfg!(target_os = "macos");
/// The sandbox's stderr is a pipe of ours. From inside, this writes [`STARTED`] there, and then gives the program its
/// own stderr, which has waited at [`PROGRAMS_STDERR`].
const ANNOUNCE: &str = r#"printf '\001' >&2 && exec "$@" 2>&3 3>&-"#;
const STARTED: u8 = 1;
const PROGRAMS_STDERR: i32 = 3;
/// A socket that is to be hidden may vanish while the fence is being built, which bubblewrap takes for an error.
const MOST_STARTS: usize = 8;

pub enum Streams {
    Inherited,
    /// It has no input, and leads a process group.
    Piped {
        output: PipeWriter,
        errors: PipeWriter,
    },
}

/// A program in a fence. What it needs on disk lasts as long as this does.
pub struct Fenced {
    pub child: Child,
    _temporary: Option<TempDir>,
    _placeholders: Option<Placeholders>,
}

pub fn unavailable(why: &str) -> Error {
    let fix = match IS_MACOS {
        true => "run orca outside any other sandbox",
        false => "install bubblewrap, and allow it user namespaces",
    };
    Error::failed(
        format!("there is no fence to run it in ({})", text::line(why, 300)),
        format!("{fix}, then see `orca doctor`"),
    )
}

/// An error means that nothing of the program has run.
pub fn start(fence: &Fence, argv: &[&str], streams: Streams) -> Result<Fenced> {
    environment::prepare_cache(&fence.cache)?;
    let temporary = IS_MACOS.then(tempfile::tempdir).transpose()?;
    let placeholders = (!IS_MACOS).then(|| Placeholders::put(&fence.reserved));
    let mut complaint = Vec::new();
    for _ in 0..MOST_STARTS {
        let (said, says) = std::io::pipe()?;
        let mut command = sandbox(fence, temporary.as_ref())?;
        streams.connect(command.args(["/bin/sh", "-c", ANNOUNCE, "sh"]).args(argv).stderr(says))?;
        let mut child = command.spawn()?;
        // It holds the pipe's other end.
        drop(command);
        complaint.clear();
        BufReader::new(said).read_until(STARTED, &mut complaint)?;
        if complaint.ends_with(&[STARTED]) {
            return Ok(Fenced { child, _temporary: temporary, _placeholders: placeholders });
        }
        child.wait()?;
    }
    Err(unavailable(&String::from_utf8_lossy(&complaint)).into())
}

impl Streams {
    fn connect(&self, command: &mut Command) -> Result<()> {
        let errors = match self {
            Self::Inherited => std::io::stderr().as_fd().try_clone_to_owned()?,
            Self::Piped { output, errors } => {
                command.stdin(Stdio::null()).stdout(output.try_clone()?).process_group(0);
                errors.try_clone()?.into()
            }
        };
        command.fd_mappings(vec![FdMapping { parent_fd: errors, child_fd: PROGRAMS_STDERR }])?;
        Ok(())
    }
}

/// The system's sandbox, with all its arguments but the program. Only macOS needs a `temporary` folder made for it.
fn sandbox(fence: &Fence, temporary: Option<&TempDir>) -> Result<Command> {
    let (tool, arguments, temporary) = match temporary {
        Some(own) => {
            let own = files::resolve(Path::new("/"), own.path());
            (seatbelt::PROGRAM, seatbelt::arguments(fence, &own), own)
        }
        None => (bubblewrap::PROGRAM, bubblewrap::arguments(fence), bubblewrap::TEMPORARY.into()),
    };
    // Not on the PATH of a tree, where an agent could have put one.
    let program = which::which_global(tool).map_err(|_| unavailable(&format!("{tool} is not installed")))?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&fence.folder).env_clear().envs(environment::inside(fence, &temporary));
    Ok(command)
}
