//! What bridge calls remember for each other: who has read a pane, and whose text is in its box.

use crate::pane::Pane;
use crate::sys::clock::{self, MINUTE, Ms, SECOND};
use crate::sys::{files, text};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub const READ_LASTS: Ms = 5 * MINUTE;
pub const HOLD_LASTS: Ms = 15 * SECOND;
pub const FILES_LAST: std::time::Duration = std::time::Duration::from_secs(24 * 60 * 60);

/// Who calls. One caller may run several chains of commands at once, each under a shell of its own.
pub struct Caller(pub String);

#[derive(Serialize, Deserialize)]
struct Reading {
    caller: String,
    shell: u32,
    at: Ms,
    /// Stands for the words on the screen, so that a new dialog can be told from the one read.
    words: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hold {
    pub caller: String,
    at: Ms,
    pub line: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Entries {
    reads: Vec<Reading>,
    pub hold: Option<Hold>,
    /// For each caller, how many of its messages still await their `keys Enter`.
    unsent: BTreeMap<String, (u32, Ms)>,
}

/// One pane's entries, locked against every other bridge call until dropped.
pub struct Ledger {
    file: File,
    length: usize,
    pub entries: Entries,
}

/// The private folder beside a server's socket.
pub fn folder(pane: &Pane) -> Result<PathBuf> {
    let folder = PathBuf::from(format!("{}.bridge", pane.socket));
    files::private_dir(&folder)?;
    Ok(folder)
}

/// A shell runs the last command of a chain in its own process, and the others in children.
fn is_this_chain(shell: u32) -> bool {
    shell == std::os::unix::process::parent_id() || shell == std::process::id()
}

impl Ledger {
    pub fn of_pane(pane: &Pane) -> Result<Self> {
        Self::open(&folder(pane)?, &format!("{}-{}-{}", pane.server_pid, pane.pid, pane.id))
    }

    pub fn open(folder: &Path, key: &str) -> Result<Self> {
        let mut file = files::lock(&folder.join(format!("bridge-{key}")))?;
        let mut json = Vec::new();
        if file.read_to_end(&mut json)? == 0 {
            files::expire(folder, "bridge-", FILES_LAST);
        }
        // A writer killed half-way costs everyone a new read, and nothing more.
        let mut entries: Entries = serde_json::from_slice(&json).unwrap_or_default();
        let now = clock::now();
        entries.reads.retain(|read| clock::within(READ_LASTS, read.at, now));
        entries.unsent.retain(|_, (count, at)| *count > 0 && clock::within(READ_LASTS, *at, now));
        Ok(Self { file, length: json.len(), entries })
    }

    pub fn save(&mut self) -> Result<()> {
        let mut json = serde_json::to_vec(&self.entries)?;
        // Spaces over the old end cost less than cutting the file.
        self.length = self.length.max(json.len());
        json.resize(self.length, b' ');
        Ok(self.file.write_all_at(&json, 0)?)
    }

    pub fn note_read(&mut self, caller: &Caller, words: String) -> Result<()> {
        let reads = &mut self.entries.reads;
        // Reads do not add up: one by a shell that has since ended gives way too.
        let lives = |shell: u32| nix::sys::signal::kill(nix::unistd::Pid::from_raw(shell as i32), None).is_ok();
        reads.retain(|read| read.caller != caller.0 || !is_this_chain(read.shell) && lives(read.shell));
        reads.push(Reading {
            caller: caller.0.clone(),
            shell: std::os::unix::process::parent_id(),
            at: clock::now(),
            words,
        });
        self.save()
    }

    /// Uses up the caller's read, and gives the words that it saw.
    pub fn use_read(&mut self, caller: &Caller, target: &str) -> Result<String> {
        let reads = &mut self.entries.reads;
        let own = reads.iter().enumerate().filter(|(_, read)| read.caller == caller.0);
        let (index, _) = own.max_by_key(|(_, read)| is_this_chain(read.shell)).with_context(|| {
            format!("you must read the pane first; run `tmux-bridge read {}`", text::shell_word(target))
        })?;
        let words = reads.remove(index).words;
        self.save()?;
        Ok(words)
    }

    pub fn hold(&mut self, caller: &Caller, line: &str) -> Result<()> {
        self.entries.hold = Some(Hold { caller: caller.0.clone(), at: clock::now(), line: line.into() });
        self.save()
    }

    pub fn note_unsent(&mut self, caller: &Caller) -> Result<()> {
        let (count, at) = self.entries.unsent.entry(caller.0.clone()).or_default();
        (*count, *at) = (*count + 1, clock::now());
        self.save()
    }

    /// Whether a `message` of the caller's still awaits its Enter.
    pub fn awaits_enter(&self, caller: &Caller) -> bool {
        self.entries.unsent.contains_key(&caller.0)
    }

    /// Forgets a caller's message, which it has gone on to change or cancel by hand.
    pub fn disown(&mut self, caller: &Caller) -> Result<()> {
        self.entries.hold.take_if(|hold| hold.caller == caller.0);
        self.entries.unsent.remove(&caller.0);
        self.save()
    }

    pub fn use_unsent(&mut self, caller: &Caller) -> Result<()> {
        self.entries.unsent.entry(caller.0.clone()).and_modify(|(count, _)| *count -= 1);
        self.save()
    }
}

impl Hold {
    pub fn is_live(&self) -> bool {
        clock::within(HOLD_LASTS, self.at, clock::now())
    }
}
