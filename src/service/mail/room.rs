//! What agents in one checkout share: claims, a channel and notes. Each reaches an agent only when
//! it has changed, and only so much of it.

use super::frame::{self, Frames};
use super::{addresses, consent};
use crate::git::Checkout;
use crate::kinds::hook::Event;
use crate::model::{Actor, Agent, Destination, Error, Message, Party, Status};
use crate::service::{Change, View};
use crate::store::agents::Told;
use crate::store::events::Topic;
use crate::store::messages::Body;
use crate::store::room::Claim;
use crate::sys::{files, text};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const MAX_NOTE: usize = 2000;
const MAX_CLAIMS_LISTED: u32 = 10_000;
const MAX_OVERLAPS: u32 = 100;
/// How many of the files in one edit are checked against claims.
const MAX_EDITS: usize = 200;
const CLAIMS_SHOWN: u32 = 20;
const POSTS_SHOWN: u32 = 8;
const POST_BYTES: usize = 300;

#[derive(Serialize, Deserialize)]
pub struct Claims {
    /// The asker's.
    pub checkout: PathBuf,
    pub claims: Vec<Claim>,
}

pub fn describe(claim: &Claim, checkout: &Path) -> String {
    let path =
        Path::new(&claim.path).strip_prefix(checkout).map_or(claim.path.clone(), |path| path.display().to_string());
    format!("{} ({})", text::line(if path.is_empty() { "." } else { &path }, 80), claim.owner)
}

pub fn all_claims(view: &View, actor: &Actor) -> Result<Claims> {
    let checkout = addresses::checkout_of(view, actor)?;
    Ok(Claims { claims: view.db.claims_under(&checkout, None, MAX_CLAIMS_LISTED)?, checkout })
}

/// Claims paths in the caller's checkout, and returns the claims of others that they overlap.
pub fn claim(cx: &Change, actor: &Actor, paths: &[PathBuf]) -> Result<Claims> {
    let (checkout, owner, mut claims) = (addresses::checkout_of(cx, actor)?, Party::from(actor), Vec::new());
    for path in paths {
        ensure_in_room(cx, &checkout, path)?;
        cx.tx.add_claim(path, &owner)?;
        let over = cx.db.claims_over(path.parent().unwrap_or(&checkout), &owner)?;
        claims.extend(over.into_iter().filter(|claim| Path::new(&claim.path).starts_with(&checkout)));
        claims.extend(cx.db.claims_under(path, Some(&owner), MAX_OVERLAPS)?);
    }
    Ok(Claims { checkout, claims })
}

pub fn unclaim(cx: &Change, actor: &Actor, paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        let dropped = cx.tx.remove_claims(path, &actor.into())?;
        ensure!(
            dropped > 0,
            Error::not_found(format!("you have no claim on {}", path.display()), "run `orca claim` to see all claims")
        );
    }
    Ok(())
}

fn ensure_in_room(view: &View, checkout: &Path, path: &Path) -> Result<()> {
    let is_ours = path.starts_with(checkout) || Checkout::of(path).root.starts_with(&view.home.info.root);
    ensure!(
        is_ours,
        Error::refused(
            format!("{} is outside your checkout", path.display()),
            format!("name a path under {}", checkout.display())
        )
    );
    Ok(())
}

/// A post that needs no more approval is in its room at once. Any other message is returned as it is.
pub(super) fn publish(cx: &Change, mut message: Message) -> Result<Message> {
    if let (Destination::Room(room), Status::Queued) = (&message.to, message.status) {
        message.status = Status::Delivered;
        cx.tx.add_post(room, message.id)?;
        cx.tx.set_status(&[message.id], message.status)?;
    }
    Ok(message)
}

/// Replaces an agent's note, and returns that agent. An empty text takes the note away.
pub fn note(cx: &Change, actor: &Actor, name: &str, body: &str) -> Result<Agent> {
    let agent = addresses::resolve(cx, actor, name)?;
    let instead = format!("run `orca send {} TEXT`", agent.name);
    ensure!(agent.is_here(), Error::refused("notes do not cross to another machine", instead));
    ensure!(
        body.len() <= MAX_NOTE,
        Error::refused(format!("a note holds at most {MAX_NOTE} bytes"), format!("shorten it, or {instead}"))
    );
    if let Some(own) = actor.agent() {
        ensure!(
            consent::are_kin(cx, own, &agent.name)?,
            Error::forbidden(format!("{} is not of your lead's team", agent.name), instead)
        );
    }
    cx.tx.put_note(&agent.name, &actor.into(), body)?;
    cx.tx.record(Topic::Agent, actor, &format!("note for {}: {body}", agent.name), cx.now)?;
    Ok(agent)
}

/// Adds the note, claims and posts that the agent has not seen, as far as they fit.
pub fn tell_surroundings(cx: &Change, agent: &Agent, frames: &mut Frames) -> Result<()> {
    cx.tx.change_told(&agent.name, |told| {
        add_note(cx, agent, told, frames)?;
        add_claims(cx, agent, told, frames)?;
        add_posts(cx, agent, told, frames)
    })
}

fn add_note(view: &View, agent: &Agent, told: &mut Told, frames: &mut Frames) -> Result<()> {
    let Some(note) = view.db.note(&agent.name)?.filter(|note| note.revision != told.note) else { return Ok(()) };
    let heading = format!("note from {}, in place of any earlier one; keep it in mind", note.from);
    let is_moot = note.body.is_empty() && told.note == 0;
    if is_moot || frames.add(&heading, &text::clip(if note.body.is_empty() { "(none)" } else { &note.body }, MAX_NOTE))
    {
        told.note = note.revision;
    }
    Ok(())
}

fn add_claims(view: &View, agent: &Agent, told: &mut Told, frames: &mut Frames) -> Result<()> {
    let claims = view.db.claims_under(&agent.checkout, Some(&Party::from(&agent.name)), CLAIMS_SHOWN + 1)?;
    let mut lines: Vec<String> =
        claims.iter().take(CLAIMS_SHOWN as usize).map(|claim| describe(claim, &agent.checkout)).collect();
    lines.extend((claims.len() > lines.len()).then(|| "and more; `orca claim` lists them".into()));
    let list = lines.join(", ");
    let (checksum, list) =
        if list.is_empty() { (String::new(), "(none)") } else { (text::checksum(&list), list.as_str()) };
    if checksum != told.claims && frames.add("paths that others have claimed", list) {
        told.claims = checksum;
    }
    Ok(())
}

fn add_posts(view: &View, agent: &Agent, told: &mut Told, frames: &mut Frames) -> Result<()> {
    let mut posts = view.db.posts(&agent.checkout, told.post, POSTS_SHOWN + 1)?;
    if posts.len() > POSTS_SHOWN as usize {
        posts.pop();
        frames.add("@room", "Earlier posts are left out; `orca log` has them.");
    }
    for (number, id) in posts.into_iter().rev() {
        if let Some(post) = view.db.find_message(id, Body::Start)?.filter(|post| !post.from.is(&agent.name)) {
            let cut = if post.body.len() > POST_BYTES { format!("; cut, see: orca show {id}") } else { String::new() };
            if !frames.add(&format!("@room {}{cut}", frame::heading(&post)), &text::clip(&post.body, POST_BYTES)) {
                break;
            }
        }
        told.post = number;
    }
    Ok(())
}

/// Tells an agent, once for each claim, that it is editing a path that another has claimed.
pub fn warn_of_claims(cx: &Change, agent: &Agent, event: &Event) -> Result<Option<String>> {
    let mut overlaps = Vec::new();
    for path in event.edits().into_iter().take(MAX_EDITS) {
        let claims = cx.db.claims_over(
            &files::resolve(&agent.checkout.join(&event.cwd), Path::new(path)),
            &Party::from(&agent.name),
        )?;
        let in_room = claims.iter().filter(|claim| Path::new(&claim.path).starts_with(&agent.checkout));
        overlaps.extend(in_room.map(|claim| describe(claim, &agent.checkout)));
    }
    if overlaps.is_empty() {
        return Ok(None);
    }
    cx.tx.change_told(&agent.name, |told| {
        let known = told.overlaps.len();
        for claim in overlaps {
            if !told.overlaps.contains(&claim) {
                told.overlaps.push(claim);
            }
        }
        let fresh = &told.overlaps[known..];
        let warning = (!fresh.is_empty()).then(|| {
            format!(
                "[orca] claimed: you are editing {}. Agree it with the owner: orca send NAME TEXT",
                text::some(fresh, 10)
            )
        });
        told.overlaps.drain(..told.overlaps.len().saturating_sub(CLAIMS_SHOWN as usize));
        Ok(warning)
    })
}
