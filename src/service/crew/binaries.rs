//! A team's own copy of orca. Its hooks, its courier and its agents' commands run from there, so they agree
//! with each other, and work on when the installed one is replaced or deleted.

use crate::service::home::Home;
use crate::sys::{files, process, text};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub const NAMES: [&str; 3] = ["orca", "tmux-bridge", "orca-worktree"];

pub fn folder(home: &Home) -> PathBuf {
    home.dir.join("bin")
}

/// The team's `orca`, which is copied first if it has none.
pub fn orca(home: &Home) -> Result<PathBuf> {
    let own = folder(home).join("orca");
    if !own.exists() {
        refresh(home)?;
    }
    Ok(own)
}

/// Gives the team the binaries that are running now. True if it had others.
pub fn refresh(home: &Home) -> Result<bool> {
    let stamp = |path: &Path| path.metadata().and_then(|meta| Ok((meta.len(), meta.modified()?))).ok();
    let (installed, mut changed) = (process::orca()?, false);
    files::private_dir(&folder(home))?;
    // `orca` comes last, since it stands for all three.
    for name in NAMES.iter().rev() {
        let (from, to) = (installed.with_file_name(name), folder(home).join(name));
        if from.exists() && stamp(&from) != stamp(&to) {
            changed |= to.exists();
            place(&from, &to).with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))?;
        }
    }
    Ok(changed)
}

fn place(from: &Path, to: &Path) -> Result<()> {
    let draft = to.with_extension(text::token(6));
    if std::fs::hard_link(from, &draft).is_err() {
        // By another process: a child that this one forks meanwhile would hold the copy open, and it could not be run.
        let mut copy = std::process::Command::new("cp");
        process::checked(
            "cp",
            process::run(copy.arg("-p").arg(from).arg(&draft), b"", std::time::Duration::from_secs(120))?,
        )?;
    }
    Ok(std::fs::rename(draft, to)?)
}

/// `path` with the team's folder ahead of every other that has an orca in it, and of no more than it must be.
pub fn ahead_in(home: &Home, path: &str) -> String {
    let own = folder(home).display().to_string();
    let mut entries: Vec<&str> = path.split(':').filter(|entry| *entry != own).collect();
    let first = entries.iter().position(|entry| NAMES.iter().any(|name| Path::new(entry).join(name).exists()));
    entries.insert(first.unwrap_or(0), &own);
    entries.join(":")
}
