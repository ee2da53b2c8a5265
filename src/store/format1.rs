//! Migrating a team of format 1.
//!
//! That format kept the store in `mail/`, where every sandbox could write it. So identities were files in
//! `agents/`, and each approval was a file in `grants/` with the digest of the exact text. Those files
//! decide here, and the rows' own word does not.

use super::consents::Consent;
use super::sql::json;
use super::{FORMAT, Store, Tx};
use crate::core::session::Session;
use crate::model::*;
use crate::store::agents::Told;
use crate::sys::{files, folders, text};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const STORE: &str = "mail/store.db";
const ROOM: &str = "@room:";
const NOTE: &str = "note:";

#[derive(Deserialize)]
struct Spec {
    name: AgentName,
    role: Role,
    lead: Option<AgentName>,
    agent: String,
    model: Option<String>,
    checkout: PathBuf,
    started_in: Option<PathBuf>,
    worktree: Option<String>,
    #[serde(default)]
    worktree_id: String,
    host: Option<String>,
    number: u32,
    #[serde(default)]
    instructions: String,
    joined: Option<Joined>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldTask {
    title: String,
    giver: String,
    agent: Option<AgentName>,
    pooled: bool,
    after: Vec<TaskId>,
    gate: bool,
    handoff: bool,
    state: Option<Progress>,
    syncing: bool,
    synced: bool,
    attempt: u32,
    mail: Option<MessageId>,
    started_at: Timestamp,
    evidence: String,
}

struct Migration<'a> {
    dir: &'a Path,
    old: &'a Tx<'a>,
    new: &'a Tx<'a>,
    now: Timestamp,
}

/// Makes the store at `target` from the team in `dir`. Until that is in place, nothing else is changed.
/// No courier of the old release may be running.
pub fn migrate(dir: &Path, target: &Path, now: Timestamp) -> Result<()> {
    // Until the old store has been given up it is the true one, even if a copy is in place.
    if !target.exists() || Store::open_format(&dir.join(STORE), 1).is_ok() {
        move_rows(dir, target, now)?;
    }
    folders::children(&dir.join("agents")).try_for_each(|agent| folders::delete(&agent.join("spec.json")))?;
    Ok(folders::delete(&dir.join("grants"))?)
}

fn move_rows(dir: &Path, target: &Path, now: Timestamp) -> Result<()> {
    let draft = target.with_extension("new");
    // The old store stays locked throughout, so no command that has it open can add what would be left behind.
    Store::open_format(&dir.join(STORE), 1)?.write_durably(|old| {
        ["new", "new-wal", "new-shm"].iter().try_for_each(|ending| folders::delete(&target.with_extension(ending)))?;
        Store::create(&draft)?.write_durably(|new| Migration { dir, old, new, now }.run())?;
        std::fs::rename(&draft, target)?;
        std::fs::File::open(dir)?.sync_all()?;
        // What is left tells an older orca to upgrade.
        for table in ["agents", "messages", "tasks", "requests", "claims", "events"] {
            old.execute(&format!("DROP TABLE {table}"), [])?;
        }
        old.execute(&format!("PRAGMA user_version = {FORMAT}"), []).map(drop)
    })
}

/// Anyone could write a name, so one that is none stands for nobody in particular.
fn party(name: &str) -> Party {
    name.parse().or_else(|_| "unknown".parse()).unwrap_or(Party::Orca)
}

impl Migration<'_> {
    fn run(&self) -> Result<()> {
        self.new.set_consent(&Consent::Standing, self.is_granted("standing", ""))?;
        self.agents()?;
        self.messages()?;
        self.tasks()?;
        self.old
            .all("SELECT path, owner FROM claims", [], |row| <(String, String)>::try_from(row))?
            .iter()
            .try_for_each(|(path, owner)| self.new.add_claim(Path::new(path), &party(owner)))?;
        let kind = "CASE WHEN kind != 'turn' THEN kind WHEN text LIKE 'answer%' THEN 'answer' ELSE 'prompt' END";
        let events = self.old.all(&format!("SELECT id, at, agent, {kind}, text FROM events"), [], |row| {
            <(i64, i64, String, String, String)>::try_from(row)
        })?;
        events
            .into_iter()
            .try_for_each(|event| self.new.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", event).map(drop))
    }

    fn is_granted(&self, key: impl ToString, exact: &str) -> bool {
        files::load::<String>(&self.dir.join("grants").join(key.to_string()))
            .is_ok_and(|digest| digest == text::sha256(exact))
    }

    fn agents(&self) -> Result<()> {
        let rows: Vec<(String, Value)> =
            self.old.all("SELECT name, data FROM agents ORDER BY rowid", [], |row| Ok((row.get(0)?, json(row, 1)?)))?;
        for (name, row) in rows.iter().filter(|(name, _)| is_name(name)) {
            let file = self.dir.join("agents").join(name).join("spec.json");
            // A row with no file was never an agent.
            if !file.exists() {
                continue;
            }
            let Spec {
                name,
                role,
                lead,
                agent: program,
                model,
                checkout,
                started_in,
                worktree,
                worktree_id,
                host,
                number,
                instructions,
                joined,
            } = files::load(&file)?;
            let kind = row["kind"].as_str().unwrap_or(&program).into();
            let agent = Agent {
                is_for_one_task: false,
                name,
                role,
                lead,
                number,
                program,
                kind,
                model,
                instructions,
                checkout,
                started_in,
                worktree,
                worktree_id,
                host,
                joined,
            };
            self.new.put_agent(&agent)?;
            self.new.put_session(
                &agent.name,
                &Session::from_format_1(row).with_context(|| format!("cannot read the state of {}", agent.name))?,
            )?;
            let told = &row["told"];
            self.new.note_quiet_told(&agent.name, Timestamp(told["quiet"].as_i64().unwrap_or_default()))?;
            // Posts keep their message's id as their number, and a note as its revision.
            let told =
                Told { post: told["room"].as_i64().unwrap_or_default(), ..Told::deserialize(told).unwrap_or_default() };
            self.new.change_told(&agent.name, |now| Ok(std::mem::replace(now, told)))?;
        }
        Ok(())
    }

    /// One at a time, since there may be a million.
    fn messages(&self) -> Result<()> {
        let mut statement = self.old.0.0.prepare("SELECT * FROM messages ORDER BY id")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (to, envelope): (String, Value) = (row.get(1)?, json(row, 8)?);
            let from = envelope["from"].as_str().unwrap_or_default();
            let origin: Option<String> = row.get(7)?;
            let origin = origin.as_ref().and_then(|origin| origin.rsplit_once(':'));
            let message = Message {
                id: row.get(0)?,
                from: party(from),
                to: to
                    .strip_prefix(ROOM)
                    .map_or_else(|| Destination::Party(party(&to)), |room| Destination::Room(room.into())),
                purpose: Purpose::deserialize(&envelope["purpose"]).unwrap_or_default(),
                status: row.get(2).unwrap_or(Status::Held),
                wake: row.get(3)?,
                urgent: row.get(4)?,
                open: row.get(5)?,
                hops: envelope["hops"].as_u64().and_then(|hops| hops.try_into().ok()).unwrap_or_default(),
                looped: envelope["looped"] == true,
                at: row.get(6)?,
                origin: origin
                    .and_then(|(source, id)| Some(Origin { source: source.into(), id: MessageId(id.parse().ok()?) })),
                html: None,
                body: String::from_utf8_lossy(row.get_ref(9)?.as_bytes()?).into_owned(),
            };
            match to.strip_prefix(NOTE) {
                Some(agent) => self.note(agent, &message)?,
                None => self.message(message, &to)?,
            }
        }
        Ok(())
    }

    fn note(&self, agent: &str, note: &Message) -> Result<()> {
        self.new
            .execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)", (agent, note.id, &note.from, &note.body))
            .map(drop)
    }

    fn message(&self, mut message: Message, to: &str) -> Result<()> {
        if matches!(message.status, Status::Queued | Status::Offered) && !self.was_cleared(&message, to)? {
            (message.status, message.open) = (Status::Held, true);
        }
        self.new.insert_message(Some(message.id), &message)?;
        // An approved post was stored again, and its first copy marked as waking.
        if let (Destination::Room(room), Status::Delivered, false) = (&message.to, message.status, message.wake) {
            self.new.execute("INSERT INTO posts VALUES (?1, ?2, ?1)", (message.id, room.to_string_lossy()))?;
        }
        Ok(())
    }

    /// The check that format 1's courier made before mail went to a joined agent or another team.
    fn was_cleared(&self, message: &Message, to: &str) -> Result<bool> {
        let line =
            |party: Option<&Party>| party.and_then(Party::agent).map_or(Ok(vec![]), |name| self.new.line_of(name));
        let (sender, reader) = (line(Some(&message.from))?, line(message.to.party())?);
        let is_guarded = matches!(message.to.party(), Some(Party::Foreign(..)))
            || reader.first().is_some_and(|agent| agent.joined.is_some());
        if !is_guarded {
            return Ok(true);
        }
        let are_kin = sender != reader && sender.last().is_some_and(|head| Some(head) == reader.last());
        let has_workers = self.new.agents()?.iter().any(|agent| agent.lead.as_deref() == Some(to));
        let roles = [&sender, &reader].map(|line| line.first().map(|agent| agent.role));
        let is_on_standing = roles.contains(&Some(Role::Lead))
            && roles.contains(&Some(Role::Peer))
            && self.new.has_consent(&Consent::Standing)?;
        let exact = serde_json::json!([message.from, to, message.purpose, message.body]).to_string();
        Ok(self.is_granted(message.id, &exact)
            || are_kin
            || message.from == Party::Orca && has_workers
            || is_on_standing)
    }

    fn tasks(&self) -> Result<()> {
        for id in self.old.all("SELECT id FROM tasks", [], |row| row.get::<_, TaskId>(0))? {
            let read = |row: &rusqlite::Row| {
                Ok((json::<OldTask>(row, 0)?, row.get::<_, String>(1)?, row.get::<_, Option<String>>(2)?))
            };
            let Some((old, text, report)) =
                self.old.one("SELECT data, text, report FROM tasks WHERE id = ?", [id], read)?
            else {
                continue;
            };
            let is_gated = old.gate || self.dir.join(format!("grants/gate-{id}")).exists();
            let gate = match is_gated {
                false => Gate::None,
                true if self.is_granted(id, &text) => Gate::Open,
                true => Gate::Closed,
            };
            let assignee = old.agent.clone().filter(|_| !old.pooled).map_or(Assignee::Anyone, Assignee::Worker);
            let (state, giver) = (self.state_of(&old), party(&old.giver));
            let OldTask { title, after, handoff, synced: skips_sync, attempt, evidence, .. } = old;
            self.new.put_task(
                &Task {
                    id,
                    title,
                    after,
                    gate,
                    handoff,
                    skips_sync,
                    attempt,
                    state,
                    evidence,
                    ..Task::new(giver, assignee)
                },
                &text,
            )?;
            self.new.set_report(id, report.as_deref())?;
        }
        Ok(())
    }

    /// Format 1 did not store when a task ended, so it is kept as if it had ended now. Why one waits is worked out afresh.
    fn state_of(&self, old: &OldTask) -> TaskState {
        let ended = |outcome| TaskState::Ended { outcome, worker: old.agent.clone(), at: self.now };
        match (old.state, old.agent.clone(), old.mail) {
            (Some(Progress::Done), ..) => ended(Outcome::Done),
            (Some(Progress::Failed), ..) => ended(Outcome::Failed),
            (Some(Progress::Cancelled), ..) => ended(Outcome::Cancelled),
            (Some(Progress::Running), Some(worker), Some(mail)) => {
                TaskState::Running { worker, mail, since: old.started_at }
            }
            (_, Some(worker), _) if old.syncing => TaskState::Preparing { worker },
            _ => TaskState::Waiting(Blocker::Unscheduled),
        }
    }
}
