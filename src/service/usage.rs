//! Counting tokens. Hooks say where the transcripts are, and the courier reads what is new in them.

use super::{Change, Team, health};
use crate::core::session::Session;
use crate::kinds::hook::{Event, Moment};
use crate::kinds::usage::Record;
use crate::kinds::{self, Kind};
use crate::model::{Agent, Spend, Tokens};
use crate::store::agents::Member;
use crate::store::usage::{Charge, Source};
use crate::sys::files;
use anyhow::Result;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

pub(super) fn note_hook(cx: &Change, agent: &Agent, event: &Event) -> Result<()> {
    if let Some(used) = &event.used {
        let spend = Spend { tokens: used.tokens, dollars: used.dollars.filter(|dollars| *dollars > 0.0) };
        let conversation = event.session.as_deref().unwrap_or_default();
        cx.tx.charge(Charge {
            request: &used.id,
            conversation,
            agent: Some(&agent.name),
            kind: &agent.kind,
            at: cx.now,
            spend,
        })?;
    }
    let may_be_new = event.moment == Moment::Prompt || event.moment == Moment::Request && event.subagent.is_some();
    let path = event.transcript.clone().filter(|_| may_be_new);
    path.into_iter().try_for_each(|path| cx.tx.add_source(&Source { path, agent: agent.name.clone(), since: cx.now }))
}

/// The records in the whole lines of a file from `offset` on, and where those end.
fn read(kind: &Kind, file: &Path, mut offset: u64) -> Result<(Vec<Record>, u64)> {
    let (mut reader, mut line, mut records) = (BufReader::new(files::open_regular(file)?), Vec::new(), Vec::new());
    reader.seek(SeekFrom::Start(offset))?;
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        offset += line.len() as u64;
        records.extend(kind.record(&String::from_utf8_lossy(&line)));
        line.clear();
    }
    Ok((records, offset))
}

fn charge(cx: &Change, kind: &Kind, source: &Source, record: Record) -> Result<()> {
    let conversation = &source.path.to_string_lossy();
    let (request, at, spend) = match record {
        Record::Request { id, at, tokens } => (id, at, Spend { tokens, dollars: None }),
        Record::Total(total) => {
            let known = cx.db.spent_in(conversation)?;
            let (input, output) = (total.tokens.input - known.tokens.input, total.tokens.output - known.tokens.output);
            let dollars = total.dollars.map(|dollars| (dollars - known.dollars.unwrap_or(0.0)).max(0.0));
            let rest = Spend { tokens: Tokens { input: input.max(0), output: output.max(0) }, dollars };
            (format!("{conversation} {}", total.tokens.total()), cx.db.last_request_in(conversation)?, rest)
        }
    };
    let agent = Some(&source.agent).filter(|_| at >= source.since);
    cx.tx.charge(Charge { request: &request, conversation, agent, kind: &kind.name, at, spend })
}

/// Those that no hook names.
fn find_sources(team: &Team, kind: &Kind, agent: &Agent, session: &Session) -> Result<()> {
    let (own_env, known) =
        (health::config(&team.home).0.program(&agent.program)?.profile.env, team.store.sources(&agent.name)?);
    let conversation = kind
        .find_conversation(&own_env, &team.home.agent_dir(&agent.name))
        .or(session.conversation().map(String::from));
    let found = conversation.iter().flat_map(|id| kind.find_transcripts(&own_env, id));
    for path in found.filter(|path| known.iter().all(|source| source.path != *path)) {
        team.write(|cx| cx.tx.add_source(&Source { path, agent: agent.name.clone(), since: session.launched_at() }))?;
    }
    Ok(())
}

/// Reads what is new in an agent's transcripts.
pub fn collect(team: &Team, Member { agent, session }: &Member) -> Result<()> {
    let Some(kind) = kinds::named(&agent.kind).filter(|_| agent.is_here()) else { return Ok(()) };
    if kind.has_own_usage_files() {
        find_sources(team, kind, agent, session)?;
    }
    for source in team.store.sources(&agent.name)? {
        for file in kind.transcripts(&source.path) {
            let (Ok(length), known) = (file.metadata().map(|meta| meta.len()), team.store.read_up_to(&file)?) else {
                continue;
            };
            if length == known {
                continue;
            }
            // One that is shorter has been written anew.
            let (records, offset) = read(kind, &file, if length < known { 0 } else { known })?;
            team.write(|cx| {
                records.into_iter().try_for_each(|record| charge(cx, kind, &source, record))?;
                cx.tx.note_read(&file, offset, cx.now)
            })?;
        }
    }
    Ok(())
}

pub fn collect_all(team: &Team) -> Result<()> {
    team.store.members()?.iter().try_for_each(|member| collect(team, member))
}
