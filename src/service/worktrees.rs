//! What an agent may do to which worktree, and what its task has changed in one.

use super::crew::trees;
use super::home::Home;
use super::{Team, View, tasks};
use crate::core::permission::{Owner, TreeAction, check_tree};
use crate::git::{self, Checkout};
use crate::model::{Actor, Agent, AgentName, Error, TaskState};
use crate::sys::{files, folders};
use crate::worktree::{Op, Outcome, Tree, check_slug, survey};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Which agent made a worktree. It is kept after the tree's removal, for `restore`.
#[derive(Serialize, Deserialize)]
struct Made {
    by: AgentName,
    id: String,
}

fn record(home: &Home, slug: &str) -> PathBuf {
    home.dir.join("worktrees").join(format!("{slug}.json"))
}

pub(super) fn note_maker(home: &Home, actor: &Actor, slug: &str, id: &str) -> Result<()> {
    actor.agent().map_or(Ok(()), |by| files::save(&record(home, slug), &Made { by: by.clone(), id: id.into() }))
}

/// The agents of a team that work in a tree, or else the one that made it.
fn holders(view: &View, slug: &str, tree: Option<&Tree>) -> Result<Vec<AgentName>> {
    // The slug may have been another tree's before.
    let is_this = |id: &str| id.is_empty() || tree.is_none_or(|tree| tree.id == id);
    let works_there = |agent: &Agent| agent.worktree.as_deref() == Some(slug) && is_this(&agent.worktree_id);
    let workers: Vec<AgentName> = view.db.agents()?.into_iter().filter(works_there).map(|agent| agent.name).collect();
    let maker =
        || files::load(&record(view.home, slug)).ok().filter(|made: &Made| is_this(&made.id)).map(|made| made.by);
    Ok(if workers.is_empty() { Vec::from_iter(maker()) } else { workers })
}

fn owner(view: &View, asker: &Agent, slug: &str, tree: Option<&Tree>) -> Result<Owner> {
    let holders = holders(view, slug, tree)?;
    if asker.worktree.as_deref() == Some(slug) && holders.contains(&asker.name) {
        return Ok(Owner::Itself);
    }
    if holders.is_empty() {
        let others = Home::all()
            .into_iter()
            .filter(|home| home.name != view.home.name && folders::is_same(&home.info.root, &view.home.info.root));
        let holds = |team: Team| self::holders(&team.view(), slug, tree).map_or(true, |holders| !holders.is_empty());
        return Ok(if others.filter_map(|home| Team::open(home).ok()).any(holds) {
            Owner::OtherTeam
        } else {
            Owner::Person
        });
    }
    for holder in holders {
        if !tasks::commands(view, &Actor::Agent(asker.name.clone()), &(&holder).into())? {
            return Ok(Owner::ItsTeam);
        }
    }
    let own_branch = git::branch_in(&asker.checkout);
    Ok(Owner::ItsWorkers {
        merges_into_own: tree.is_some_and(|tree| Some(tree.base_branch()) == own_branch.as_deref()),
    })
}

/// Refuses what `actor` may not do to a worktree, or to the saves of one that is gone.
pub(super) fn check(view: &View, actor: &Actor, action: TreeAction, slug: &str, tree: Option<&Tree>) -> Result<()> {
    let Some(name) = actor.agent() else { return Ok(()) };
    let asker = view.db.agent(name)?;
    Ok(check_tree(asker.role, action, owner(view, &asker, slug, tree)?, slug)?)
}

/// git's part of an operation on the team's repository.
pub fn run_in_team(team: &Team, actor: &Actor, op: &Op) -> Result<Outcome> {
    op.slug().into_iter().try_for_each(check_slug)?;
    let (view, repo) = (team.view(), trees::repo(&team.home)?);
    let run = |op: &Op| trees::run(&team.home.info.checkout, actor, op);
    let (slug, action) = match op {
        Op::Exchange { .. } | Op::Release { .. } => {
            bail!(Error::forbidden("that is for the lead's machine to ask", "run `orca done REPORT`"))
        }
        Op::Purge { .. } => bail!(Error::only_the_person("delete what is saved")),
        Op::List { .. } => return run(op),
        Op::Create { slug, from, .. } => {
            let made = run(&Op::Create { slug: slug.clone(), from: from.clone(), successor_of: None })?;
            if let Outcome::Site { site, .. } = &made {
                note_maker(&team.home, actor, slug, &site.id)?;
            }
            return Ok(made);
        }
        Op::Clean => {
            let remove = |tree: Tree| match run_in_team(team, actor, &Op::Remove { slug: tree.slug, force: false }) {
                Ok(Outcome::Said(words)) => words,
                Ok(_) => String::new(),
                Err(error) => format!("{error:#}"),
            };
            // Newest first, since a tree may have come from an older one.
            return Ok(Outcome::Said(repo.trees().into_iter().rev().map(remove).collect::<Vec<_>>().join("\n")));
        }
        Op::Restore { slug, .. } => return check(&view, actor, TreeAction::Remove, slug, None).and_then(|()| run(op)),
        Op::Merge { slug, into: None, .. } => (slug, TreeAction::Land),
        Op::Merge { slug, .. } => (slug, TreeAction::Redirect),
        Op::Sync { slug } | Op::Setup { slug } | Op::SetupEnded { slug, .. } => (slug, TreeAction::WorkIn),
        Op::Remove { slug, .. } | Op::CheckRemovable { slug, .. } => (slug, TreeAction::Remove),
    };
    if let Some(tree) = repo.find(slug) {
        check(&view, actor, action, slug, Some(&tree))?;
    }
    run(op)
}

/// What the task in an agent's hand has changed. Empty outside a repository.
pub(super) fn evidence(view: &View, actor: &Actor) -> String {
    let gather = |name: &AgentName| {
        let Some(TaskState::Running { since, .. }) = tasks::in_hand(view, name)?.map(|task| task.state) else {
            return Ok(String::new());
        };
        let agent = view.db.agent(name)?;
        match agent.worktree {
            Some(slug) => trees::repo(view.home)?.evidence(&slug),
            None if Checkout::of(&agent.checkout).is_git => survey::shared_evidence(&agent.checkout, since.0),
            None => Ok(String::new()),
        }
    };
    actor.agent().map_or(Ok(String::new()), gather).unwrap_or_else(|error| format!("none could be gathered ({error})"))
}
