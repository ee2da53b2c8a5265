//! Who may start which agents, and do what to which worktrees. The person may do everything, and is not asked about here.

use crate::model::{Error, Role};

/// What a team has been set up with, and what the person has allowed it since.
pub struct Startable<'a> {
    /// The team's lead and worker programs, and those in the config's `allow`.
    pub for_leads: &'a [String],
    /// The person has approved this very start for the team before.
    pub is_approved: bool,
}

/// Whether an agent that runs `own` may start `wanted` without asking. Any other program may be less confined than it is.
pub fn may_start(role: Role, own: &str, wanted: &str, on_host: bool, team: &Startable) -> bool {
    team.is_approved
        || match role {
            Role::Lead => own == wanted || team.for_leads.iter().any(|program| program == wanted),
            Role::Worker | Role::Peer => own == wanted && !on_host,
        }
}

/// Whose a worktree is, as the agent that asks sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// It works there itself.
    Itself,
    /// Its own workers work there, or it or they made the tree and nobody else works there.
    /// `merges_into_own`: the tree's base is the branch of the asker's own checkout.
    ItsWorkers {
        merges_into_own: bool,
    },
    /// Others of its team.
    ItsTeam,
    Person,
    OtherTeam,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TreeAction {
    /// Syncing it, setting it up, or starting a worker in it.
    WorkIn,
    Land,
    /// Landing on another branch than its base.
    Redirect,
    /// Removing or restoring it.
    Remove,
}

pub fn check_tree(role: Role, action: TreeAction, owner: Owner, slug: &str) -> Result<(), Error> {
    let is_allowed = match (owner, action) {
        (Owner::Person, TreeAction::WorkIn) => role == Role::Lead,
        (Owner::Person | Owner::OtherTeam, _) => false,
        _ if role == Role::Lead => true,
        (Owner::Itself | Owner::ItsWorkers { .. }, TreeAction::WorkIn) => true,
        (Owner::ItsWorkers { merges_into_own }, TreeAction::Land) => merges_into_own,
        (Owner::ItsWorkers { .. }, TreeAction::Remove) => true,
        _ => false,
    };
    let verb = match action {
        TreeAction::WorkIn => "work in",
        TreeAction::Land | TreeAction::Redirect => "merge",
        TreeAction::Remove => "remove or restore",
    };
    match owner {
        _ if is_allowed => Ok(()),
        Owner::Person | Owner::OtherTeam => Err(Error::forbidden(
            format!("{slug} is not your team's, so only the person can {verb} it"),
            "use `orca send human` to ask",
        )),
        _ => Err(Error::forbidden(
            format!("only the team's lead or the person can {verb} {slug}"),
            "report with `orca done`, or run `orca ask lead TEXT`",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_starts_only_its_own_program_and_a_lead_also_the_teams() {
        let for_leads = ["claude".to_owned(), "fast".to_owned()];
        for (role, wanted, on_host, is_approved, allowed) in [
            (Role::Worker, "codex", false, false, true),
            (Role::Worker, "codex", true, false, false),
            (Role::Worker, "claude", false, false, false),
            (Role::Peer, "fast", false, false, false),
            (Role::Worker, "opencode", false, true, true),
            (Role::Lead, "codex", true, false, true),
            (Role::Lead, "fast", true, false, true),
            (Role::Lead, "opencode", false, false, false),
        ] {
            assert_eq!(
                may_start(role, "codex", wanted, on_host, &Startable { for_leads: &for_leads, is_approved }),
                allowed,
                "{role} {wanted}"
            );
        }
    }

    #[test]
    fn a_worker_lands_and_removes_only_what_its_own_workers_made() {
        use TreeAction::*;
        for (role, owner, wanted) in [
            (Role::Worker, Owner::Itself, vec![WorkIn]),
            (Role::Worker, Owner::ItsWorkers { merges_into_own: true }, vec![WorkIn, Land, Remove]),
            (Role::Worker, Owner::ItsWorkers { merges_into_own: false }, vec![WorkIn, Remove]),
            (Role::Peer, Owner::ItsTeam, vec![]),
            (Role::Lead, Owner::ItsTeam, vec![WorkIn, Land, Redirect, Remove]),
            (Role::Lead, Owner::Person, vec![WorkIn]),
            (Role::Lead, Owner::OtherTeam, vec![]),
        ] {
            let mut allowed = vec![WorkIn, Land, Redirect, Remove];
            allowed.retain(|&action| check_tree(role, action, owner, "job").is_ok());
            assert_eq!(allowed, wanted, "{role} {owner:?}");
        }
    }
}
