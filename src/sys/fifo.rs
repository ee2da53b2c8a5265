//! FIFOs, the one kind of signal that leaves Codex's sandbox.

use anyhow::{Context, Result};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

/// Makes a new FIFO, which leaves any reader of an old one behind.
pub fn create(path: &Path) -> Result<()> {
    std::fs::remove_file(path).ok();
    nix::unistd::mkfifo(path, nix::sys::stat::Mode::from_bits_truncate(0o600))
        .with_context(|| format!("cannot create {}", path.display()))
}

fn open(path: &Path, read: bool) -> Option<File> {
    let file = File::options().read(read).write(true).custom_flags(O_NONBLOCK | O_NOFOLLOW).open(path).ok()?;
    file.metadata().ok()?.file_type().is_fifo().then_some(file)
}

pub fn has_reader(path: &Path) -> bool {
    open(path, false).is_some()
}

/// Wakes the reader without blocking. False if there is none.
pub fn poke(path: &Path) -> bool {
    tell(path, "")
}

/// A poke that carries a short line.
pub fn tell(path: &Path, line: &str) -> bool {
    // A full FIFO refuses it, and its reader has plenty to wake for.
    open(path, false).map(|mut fifo| fifo.write(format!("{line}\n").as_bytes())).is_some()
}

/// Gives `content` to a reader that is about to open the FIFO. It never touches the disk.
pub fn hand(path: &Path, content: &[u8]) -> Result<()> {
    let mut fifo =
        super::clock::poll(Duration::from_secs(20), || Ok(open(path, false)))?.context("nothing came to read it")?;
    nix::fcntl::fcntl(&fifo, nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::empty()))?;
    Ok(fifo.write_all(content)?)
}

/// The reading end. It also holds a writing end, so that it never sees end-of-file.
pub struct Listener(File);

impl Listener {
    pub fn new(path: &Path) -> Result<Self> {
        if let Some(file) = open(path, true) {
            return Ok(Self(file));
        }
        create(path)?;
        open(path, true).map(Self).with_context(|| format!("cannot open {}", path.display()))
    }

    /// Sleeps until a poke or the timeout, and swallows the pokes so far. True if there were any.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], timeout).ok();
        // One read, so that a writer who never stops cannot keep the reader here.
        self.0.read(&mut [0; 1 << 14]).is_ok()
    }
}
