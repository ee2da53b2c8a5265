//! What agents in one checkout share: claims, a channel and notes. Each reaches an agent only when
//! it has changed, and only so much of it.

use super::frame::{self, Frames};
use crate::git::Checkout;
use crate::kinds::hook::Event;
use crate::store::agents::Agent;
use crate::store::claims::Claim;
use crate::store::messages::{Body, Envelope, Message, Purpose, Status};
use crate::sys::clock::Ms;
use crate::sys::{files, text};
use crate::team::{HUMAN, Team};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

const MAX_NOTE: usize = 2000;
const CLAIMS_SHOWN: usize = 20;
const POSTS_SHOWN: i64 = 8;

pub fn address(checkout: &Path) -> String {
    format!("@room:{}", checkout.display())
}

pub fn is_room(address: &str) -> bool {
    address.starts_with("@room:")
}

/// An address as people write it.
pub fn shown(address: &str) -> &str {
    if is_room(address) { "@room" } else { address }
}

fn note_address(name: &str) -> String {
    format!("note:{name}")
}

pub fn describe(claim: &Claim, checkout: &Path) -> String {
    let path =
        Path::new(&claim.path).strip_prefix(checkout).map_or(claim.path.clone(), |path| path.display().to_string());
    format!("{} ({})", text::line(if path.is_empty() { "." } else { &path }, 80), frame::name(&claim.owner))
}

impl Team {
    /// Claims a path in the caller's checkout, and returns the claims of others that it overlaps.
    pub fn claim(&self, owner: &str, path: &Path) -> Result<Vec<Claim>> {
        let path = self.in_room(owner, path)?;
        self.store.add_claim(&path, owner)?;
        let room = self.checkout_of(owner)?;
        let over = self
            .store
            .claims_over(path.parent().unwrap_or(&room), owner)?
            .into_iter()
            .filter(|claim| Path::new(&claim.path).starts_with(&room));
        Ok(over.chain(self.store.claims_under(&path, owner, 100)?).collect())
    }

    pub fn unclaim(&self, owner: &str, path: &Path) -> Result<()> {
        let dropped = self.store.remove_claims(&self.in_room(owner, path)?, owner)?;
        ensure!(dropped > 0, "you have no claim on {}; run `orca claim` to see all claims", path.display());
        Ok(())
    }

    fn in_room(&self, name: &str, path: &Path) -> Result<PathBuf> {
        let (checkout, path) = (self.checkout_of(name)?, files::resolve(&std::env::current_dir()?, path));
        let ours = path.starts_with(&checkout) || Checkout::of(&path).root.starts_with(&self.home.info.root);
        ensure!(ours, "{} is outside your checkout; name a path under {}", path.display(), checkout.display());
        Ok(path)
    }

    /// An agent whose hooks would hand it a post, though mail from the poster would need consent.
    pub(super) fn stranger_in_room(&self, poster: &str) -> Result<Option<String>> {
        let (room, mut readers) = (self.checkout_of(poster)?, self.store.agents()?);
        readers.retain(|agent| agent.checkout == room && !agent.joined);
        // One worker stands for all of its lead's.
        readers.dedup_by(|a, b| a.lead.is_some() && a.lead == b.lead);
        Ok(readers.into_iter().map(|agent| agent.name).find(|name| !self.home.are_kin(poster, name)))
    }

    /// Replaces an agent's note. An empty text takes it away.
    pub fn note(&self, from: &str, to: &str, body: &str, now: Ms) -> Result<()> {
        ensure!(
            body.len() <= MAX_NOTE,
            "a note holds at most {MAX_NOTE} bytes; shorten it, or run `orca send {to} TEXT`"
        );
        ensure!(
            from == HUMAN || self.home.are_kin(from, to),
            "{to} is not of your lead's team; run `orca send {to} TEXT`"
        );
        let envelope = Envelope { from: from.into(), purpose: Purpose::Note, ..Envelope::default() };
        let note = Message {
            to: note_address(to),
            status: Status::Delivered,
            at: now,
            envelope,
            body: body.into(),
            ..Message::default()
        };
        self.store.write_durably(|| self.store.add_message(note).map(drop))
    }

    /// Adds the note, claims and room traffic that the agent has not seen, as far as they fit.
    pub(in crate::team) fn add_surroundings(&self, agent: &mut Agent, frames: &mut Frames) -> Result<()> {
        if let Some(id) = self.store.posts(&note_address(&agent.name), agent.told.note, 1)?.pop() {
            let note = self.store.message(id)?;
            let heading =
                format!("note from {}, in place of any earlier one; keep it in mind", frame::name(&note.envelope.from));
            let moot = note.body.is_empty() && agent.told.note == 0;
            if moot
                || frames.add(&heading, &text::clip(if note.body.is_empty() { "(none)" } else { &note.body }, MAX_NOTE))
            {
                agent.told.note = id;
            }
        }

        let claims = self.store.claims_under(&agent.checkout, &agent.name, CLAIMS_SHOWN as i64 + 1)?;
        let mut lines: Vec<String> =
            claims.iter().take(CLAIMS_SHOWN).map(|claim| describe(claim, &agent.checkout)).collect();
        lines.extend((claims.len() > CLAIMS_SHOWN).then(|| "and more; `orca claim` lists them".into()));
        let list = lines.join(", ");
        let (digest, list) =
            if list.is_empty() { (String::new(), "(none)") } else { (text::checksum(&list), list.as_str()) };
        if digest != agent.told.claims && frames.add("paths that others have claimed", list) {
            agent.told.claims = digest;
        }

        let mut posts = self.store.posts(&address(&agent.checkout), agent.told.room, POSTS_SHOWN + 1)?;
        if posts.len() > POSTS_SHOWN as usize {
            posts.pop();
            frames.add("@room", "Earlier posts are left out; `orca log` has them.");
        }
        for post in posts.into_iter().rev().filter_map(|id| self.store.find_message(id, Body::Start).transpose()) {
            let post = post?;
            let cut = if post.body.len() > 300 { format!("; cut, see: orca show {}", post.id) } else { String::new() };
            let heading = format!("@room {}{cut}", frame::heading(&post));
            if post.envelope.from != agent.name && !frames.add(&heading, &text::clip(&post.body, 300)) {
                break;
            }
            agent.told.room = post.id;
        }
        Ok(())
    }

    /// Tells an agent, once for each claim, that it is editing a path that another has claimed.
    pub(in crate::team) fn claim_warnings(&self, agent: &mut Agent, event: &Event) -> Result<Vec<String>> {
        let mut fresh = Vec::new();
        for path in event.edits().into_iter().take(200) {
            let path = files::resolve(&agent.checkout.join(&event.cwd), Path::new(path));
            let claims = self.store.claims_over(&path, &agent.name)?;
            for claim in claims.iter().filter(|claim| Path::new(&claim.path).starts_with(&agent.checkout)) {
                let claim = describe(claim, &agent.checkout);
                if !agent.told.overlaps.contains(&claim) {
                    agent.told.overlaps.push(claim.clone());
                    fresh.push(claim);
                }
            }
        }
        let excess = agent.told.overlaps.len().saturating_sub(CLAIMS_SHOWN);
        agent.told.overlaps.drain(..excess);
        let warning = format!(
            "[orca] claimed: you are editing {}. Agree it with the owner: orca send NAME TEXT",
            text::some(&fresh, 10)
        );
        Ok(Vec::from_iter((!fresh.is_empty()).then_some(warning)))
    }
}
