//! Reading an outbox, and serving what is in it. Its writer may be hostile: no link is followed, only regular
//! files are read, and each pass is bounded in size and number. Whatever is wrong with one entry is that entry's answer.

use super::dispatch::handle_and;
use super::folder::{ANSWER, Folder, REQUEST};
use super::request::{Answer, Job, Request, explain};
use super::{Team, mail};
use crate::model::{Error, MAX_AS_JSON, Span};
use crate::store::requests::Served;
use crate::sys::{files, text};
use anyhow::Result;
use nix::dir::Dir;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

/// How many of an outbox's entries one pass looks at, and how many requests it serves.
pub(super) const MAX_ENTRIES: usize = 20_000;
const MAX_PER_PASS: usize = 500;
/// How many jobs of one asker run at once.
const MAX_JOBS: usize = 16;
const MAX_KEY: usize = 64;
/// A longer answer is not stored against a crash.
const MAX_STORED_ANSWER: usize = 1 << 16;
/// How long an answer waits for its asker.
const ANSWERS_LAST: Span = Span::minutes(1);

/// An outbox, opened once so that it cannot be swapped meanwhile, and locked against other readers.
pub struct Intake<'a> {
    team: &'a Team,
    folder: &'a Folder,
    outbox: File,
    _reading: File,
}

/// A job that has been taken. Its file stays until [`Taken::finish`].
pub struct Taken {
    pub key: String,
    folder: Folder,
    outbox: File,
    job: Job,
}

fn open_outbox(folder: &Folder) -> Option<File> {
    File::options().read(true).custom_flags((OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW).bits()).open(folder.outbox()).ok()
}

fn refusal(why: impl std::fmt::Display) -> Error {
    Error::refused(format!("that is not a request: {why}"), "use orca's own commands")
}

/// Writes the answer, and only then removes the request. False if that could not be removed.
fn conclude(folder: &Folder, outbox: &File, key: &str, answer: Option<&str>) -> Result<bool> {
    let written =
        answer.map(|answer| files::write(&folder.answers().join(format!("{ANSWER}{key}")), answer)).transpose();
    let name = format!("{key}{REQUEST}");
    let remove = |how| unlinkat(outbox, name.as_str(), how).is_ok();
    let is_removed = remove(UnlinkatFlags::NoRemoveDir) || remove(UnlinkatFlags::RemoveDir);
    written.map(|_| is_removed)
}

impl<'a> Intake<'a> {
    /// `None` if there is no outbox, or another process is reading it.
    pub fn open(team: &'a Team, folder: &'a Folder) -> Result<Option<Self>> {
        let Some(outbox) = open_outbox(folder) else { return Ok(None) };
        let reading = files::lock_file(&folder.dir().join("reading.lock"))?;
        Ok(reading.try_lock().is_ok().then_some(Self { team, folder, outbox, _reading: reading }))
    }

    /// The keys of the requests that wait, oldest first.
    fn keys(&self) -> Result<BTreeSet<String>> {
        let mut listing =
            Dir::openat(&self.outbox, ".", OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        let is_key = |key: &&str| {
            (1..=MAX_KEY).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        let key = |entry: nix::dir::Entry| {
            entry.file_name().to_str().ok()?.strip_suffix(REQUEST).filter(is_key).map(String::from)
        };
        Ok(listing.iter().take(MAX_ENTRIES).flatten().filter_map(key).collect())
    }

    /// A request, and whether its asker still waits.
    fn read(&self, key: &str) -> Result<(Request, bool), Error> {
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let opened = openat(&self.outbox, format!("{key}{REQUEST}").as_str(), flags, Mode::empty());
        let file = File::from(opened.map_err(|_| refusal("it is a link, or cannot be opened"))?);
        let meta = file.metadata().map_err(refusal)?;
        // A second name could be that of a file which only the reader may read.
        if !meta.is_file() || meta.nlink() > 1 {
            return Err(refusal("it is not a regular file of its own"));
        } else if meta.len() > MAX_AS_JSON {
            return Err(refusal(format!("it is over {}", text::bytes(MAX_AS_JSON))));
        }
        let mut content = Vec::new();
        (&file).take(meta.len()).read_to_end(&mut content).map_err(refusal)?;
        let request = serde_json::from_slice(&content).map_err(|error| refusal(text::line(&error.to_string(), 200)))?;
        Ok((request, file.try_lock_shared().is_err()))
    }

    /// Serves what waits, in order, and says how much that was. Jobs may take long, so they go to `start`;
    /// `in_hand` are those that it has been given and has not finished.
    pub fn serve(&self, in_hand: &BTreeSet<String>, mut start: Option<&mut dyn FnMut(Taken)>) -> Result<usize> {
        let (mut served, mut jobs) = (0, in_hand.len());
        for key in self.keys()?.difference(in_hand).take(MAX_PER_PASS) {
            let answer = match (self.read(key), &mut start) {
                (Err(refusal), _) => Some(serde_json::to_string(&Answer::Err(refusal))?),
                (Ok((request, false)), _) if !request.can_wait() => None,
                (Ok((Request::Job(_), _)), None) => continue,
                (Ok((Request::Job(_), _)), _) if jobs >= MAX_JOBS => continue,
                (Ok((Request::Job(job), _)), Some(start)) => match self.take(key, job)? {
                    Ok(taken) => {
                        start(taken);
                        jobs += 1;
                        continue;
                    }
                    Err(answer) => Some(answer),
                },
                (Ok((request, is_awaited)), _) => Some(self.carry_out(key, &request, is_awaited)?),
            };
            served += usize::from(conclude(self.folder, &self.outbox, key, answer.as_deref())?);
        }
        Ok(served)
    }

    fn carry_out(&self, key: &str, request: &Request, is_awaited: bool) -> Result<String> {
        let (team, actor) = (self.team, &self.folder.actor);
        if let (Request::Edit(_), Some(Served::Done(answer))) = (request, team.store.served(actor, key)?) {
            return Ok(answer);
        }
        let note = |cx: &super::Change, value: &serde_json::Value| {
            let mut answer = serde_json::to_string(&Ok::<_, Error>(value))?;
            if answer.len() > MAX_STORED_ANSWER {
                answer = serde_json::to_string(&Answer::Err(Error::failed(
                    "it was done, but its answer is lost",
                    "see `orca log`",
                )))?;
            }
            cx.tx.note_served(actor, key, Served::Done(answer), cx.now)
        };
        let answer = match handle_and(team, actor, request, note) {
            // Its asker was told that it would be done, so trouble with the store only puts it off.
            Err(error) if !is_awaited && error.is::<rusqlite::Error>() => return Err(error),
            answer => answer.map_err(|error| explain(&error)),
        };
        if let (Err(error), false) = (&answer, is_awaited) {
            let body = format!("A command of yours waited for the courier, and then failed: {error}");
            team.write_durably(|cx| mail::notify(cx, &actor.into(), &body))?;
        }
        if matches!(request, Request::Edit(_)) {
            team.poke();
        }
        Ok(serde_json::to_string(&answer)?)
    }

    /// The job, or the answer for one that an earlier courier began.
    fn take(&self, key: &str, job: Job) -> Result<Result<Taken, String>> {
        let actor = &self.folder.actor;
        if !matches!(job, Job::Look { .. } | Job::Tail { .. } | Job::Diff { .. }) {
            if self.team.store.served(actor, key)?.is_some() {
                let error = Error::failed(
                    "the courier was restarted half-way",
                    "see what was done with `orca log`, and try again",
                );
                return Ok(Err(serde_json::to_string(&Answer::Err(error))?));
            }
            self.team.write(|cx| cx.tx.note_served(actor, key, Served::Begun, cx.now))?;
        }
        Ok(Ok(Taken { key: key.into(), folder: self.folder.clone(), outbox: self.outbox.try_clone()?, job }))
    }

    /// Forgets old answers.
    pub fn tidy(&self) -> Result<()> {
        files::expire(&self.folder.answers(), ANSWER, ANSWERS_LAST.duration());
        if self.keys()?.is_empty() {
            self.team.write(|cx| cx.tx.forget_served(&self.folder.actor, cx.now - ANSWERS_LAST))?;
        }
        Ok(())
    }
}

impl Taken {
    /// Carries the job out, on a store connection of its own, and answers it.
    pub fn finish(self) -> Result<()> {
        let attempt = || {
            let team = Team::open(super::home::Home::at(self.folder.team_dir())?)?;
            super::handle(&team, &self.folder.actor, &Request::Job(self.job)).inspect(|_| _ = team.poke())
        };
        let answer: Answer = attempt().map_err(|error| explain(&error));
        conclude(&self.folder, &self.outbox, &self.key, Some(&serde_json::to_string(&answer)?)).map(drop)
    }
}
