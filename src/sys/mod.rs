//! The operating system: processes, private files, FIFOs, time and text. Knows nothing of agents.

pub mod clock;
pub mod fifo;
pub mod files;
pub mod folders;
pub mod process;
pub mod signals;
pub mod text;

/// An environment variable, with empty counting as unset.
pub fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
