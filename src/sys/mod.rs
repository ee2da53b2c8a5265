//! The operating system: processes, private files, FIFOs, time and text. Knows nothing of agents.

pub mod clock;
pub mod fifo;
pub mod files;
pub mod folders;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod linking;
pub mod process;
pub mod signals;
pub mod text;

/// An environment variable, with empty counting as unset.
pub fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A mistake in how a command was called. Exits 2 where other errors exit 1.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
