//! Which mail between agents needs the person's approval, and when agents are only mailing each other.

use crate::model::{AgentName, Message, Purpose, Role, Span, Status, Timestamp};

pub const APPROVAL_LASTS: Span = Span::minutes(60);
/// How many messages a peer may send on a standing grant, each time that the person has typed to it.
pub const STANDING_MAILS: u32 = 3;
const MAX_HOPS: u32 = 12;

/// An agent's place in its team.
#[derive(Clone, Debug)]
pub struct Kin {
    pub role: Role,
    /// The top of its line of leads, which may be itself.
    pub head: AgentName,
}

impl Kin {
    /// Mail flows freely among a lead and the workers that orca launched for it.
    pub fn is_kin_of(&self, other: &Self) -> bool {
        self.head == other.head
    }
}

/// What is known of a standing grant, for mail that is not among kin.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    pub is_on: bool,
    /// How many messages the sender has sent on it.
    pub used: u32,
    /// An earlier message between the two still waits, and nothing overtakes that.
    pub has_held_mail: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Free,
    OnStanding,
    NeedsApproval,
}

/// `reader` is `None` for an agent of another team.
pub fn check(sender: &Kin, reader: Option<&Kin>, standing: Standing) -> Verdict {
    let Some(reader) = reader else { return Verdict::NeedsApproval };
    let is_covered = match (sender.role, reader.role) {
        (Role::Lead, Role::Peer) => true,
        (Role::Peer, Role::Lead) => standing.used < STANDING_MAILS,
        _ => false,
    };
    match () {
        () if sender.is_kin_of(reader) => Verdict::Free,
        () if standing.is_on && is_covered && !standing.has_held_mail => Verdict::OnStanding,
        () => Verdict::NeedsApproval,
    }
}

pub fn is_loop(hops: u32) -> bool {
    hops > MAX_HOPS
}

/// What time has done to an open message.
#[derive(Clone, Debug, PartialEq)]
pub enum Lapse {
    Unapproved,
    /// With the answer that applies in that case.
    Unanswered(Option<String>),
}

pub fn lapse(message: &Message, now: Timestamp) -> Option<Lapse> {
    match &message.purpose {
        _ if !message.open => None,
        _ if message.status == Status::Held => (now >= message.at + APPROVAL_LASTS).then_some(Lapse::Unapproved),
        Purpose::Question { deadline: Some(deadline), default, .. } if now >= *deadline => {
            Some(Lapse::Unanswered(default.clone()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kin_mail_freely_and_standing_covers_a_lead_and_a_peer() {
        let kin = |role, head: &str| Kin { role, head: head.parse().unwrap() };
        let (lead, worker, peer, rival) =
            (kin(Role::Lead, "lead"), kin(Role::Worker, "lead"), kin(Role::Peer, "ann"), kin(Role::Lead, "other"));
        let (off, on) = (Standing::default(), Standing { is_on: true, ..Standing::default() });
        let used_up = Standing { used: STANDING_MAILS, ..on };
        for (row, (sender, reader, standing, wanted)) in [
            (&worker, Some(&lead), off, Verdict::Free),
            (&worker, Some(&worker), off, Verdict::Free),
            (&lead, Some(&peer), off, Verdict::NeedsApproval),
            (&lead, Some(&peer), used_up, Verdict::OnStanding),
            (&peer, Some(&lead), on, Verdict::OnStanding),
            (&peer, Some(&lead), used_up, Verdict::NeedsApproval),
            (&peer, Some(&lead), Standing { has_held_mail: true, ..on }, Verdict::NeedsApproval),
            (&peer, Some(&worker), on, Verdict::NeedsApproval),
            (&lead, Some(&rival), on, Verdict::NeedsApproval),
            (&lead, None, on, Verdict::NeedsApproval),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(check(sender, reader, standing), wanted, "row {row}");
        }
    }
}
