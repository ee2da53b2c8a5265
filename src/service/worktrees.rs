//! What an agent may do to which worktree.

use super::crew::trees;
use super::home::Home;
use super::{Team, View, tasks};
use crate::core::permission::{Owner, TreeAction, check_tree};
use crate::git;
use crate::model::{Actor, Agent, AgentName, Error, Party, Role, Work};
use crate::sys::files;
use crate::worktree::{Op, Outcome, Repo, Tree, Wanted, check_slug};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Which agent made a worktree, or that it is the person's though workers are sent there.
/// It is kept after the tree's removal, for `restore`.
#[derive(Serialize, Deserialize)]
struct Made {
    by: Party,
    id: String,
}

fn record(home: &Home, slug: &str) -> PathBuf {
    home.dir.join("worktrees").join(format!("{slug}.json"))
}

fn note_maker(home: &Home, by: Party, slug: &str, id: &str) -> Result<()> {
    files::save(&record(home, slug), &Made { by, id: id.into() })
}

/// Whether an id may be that of `tree`. The slug may have been another tree's before.
fn is_of(id: &str, tree: Option<&Tree>) -> bool {
    id.is_empty() || tree.is_none_or(|tree| tree.id == id)
}

fn maker(home: &Home, slug: &str, tree: Option<&Tree>) -> Option<Party> {
    files::load(&record(home, slug)).ok().filter(|made: &Made| is_of(&made.id, tree)).map(|made| made.by)
}

/// The agents of a team that work in a tree, or else the one that made it. None for a tree of the person's.
fn holders(view: &View, slug: &str, tree: Option<&Tree>) -> Result<Vec<AgentName>> {
    let works_there = |agent: &Agent| agent.worktree.as_deref() == Some(slug) && is_of(&agent.worktree_id, tree);
    let workers: Vec<AgentName> = view.db.agents()?.into_iter().filter(works_there).map(|agent| agent.name).collect();
    Ok(match maker(view.home, slug, tree) {
        Some(Party::Person) => vec![],
        Some(Party::Agent(maker)) if workers.is_empty() => vec![maker],
        _ => workers,
    })
}

/// Refuses to let `actor` start a worker in a tree that is not for it. One of the person's stays theirs.
pub(super) fn admit_worker(view: &View, actor: &Actor, tree: &Tree) -> Result<()> {
    check(view, actor, TreeAction::WorkIn, &tree.slug, Some(tree))?;
    let is_borrowed = *actor != Actor::Person && holders(view, &tree.slug, Some(tree))?.is_empty();
    if is_borrowed { note_maker(view.home, Party::Person, &tree.slug, &tree.id) } else { Ok(()) }
}

/// The branch that an agent works on. A worktree's own `.git` file is not asked, since its agent may have written that.
fn branch_of(view: &View, agent: &Agent) -> Option<String> {
    let Some(slug) = &agent.worktree else { return git::branch_in(&agent.checkout) };
    trees::repo(view.home).ok()?.find(slug)?.checked_out().ok()?.strip_prefix("refs/heads/").map(String::from)
}

fn owner(view: &View, asker: &Agent, slug: &str, tree: Option<&Tree>) -> Result<Owner> {
    let holders = holders(view, slug, tree)?;
    if asker.worktree.as_deref() == Some(slug) && (holders.contains(&asker.name) || asker.role != Role::Lead) {
        return Ok(Owner::Itself);
    }
    if holders.is_empty() {
        let others = Home::of_repository(&view.home.info.root).into_iter().filter(|home| home.name != view.home.name);
        let holds = |team: Team| self::holders(&team.view(), slug, tree).map_or(true, |holders| !holders.is_empty());
        return Ok(if others.filter_map(|home| Team::open(home).ok()).any(holds) {
            Owner::OtherTeam
        } else {
            Owner::Person
        });
    }
    for holder in holders {
        if !tasks::may_direct(view, &Actor::Agent(asker.name.clone()), &(&holder).into())? {
            return Ok(Owner::ItsTeam);
        }
    }
    let own_branch = branch_of(view, asker);
    Ok(Owner::ItsWorkers {
        merges_into_own: tree.is_some_and(|tree| Some(tree.base_branch()) == own_branch.as_deref()),
    })
}

/// Refuses what `actor` may not do to a worktree, or to the saves of one that is gone.
fn check(view: &View, actor: &Actor, action: TreeAction, slug: &str, tree: Option<&Tree>) -> Result<()> {
    let Some(name) = actor.agent() else { return Ok(()) };
    let asker = view.db.agent(name)?;
    Ok(check_tree(asker.role, action, owner(view, &asker, slug, tree)?, slug)?)
}

/// Refuses to let `actor` land a result that is not for it to land. The tree may be gone.
pub(super) fn check_landing(view: &View, actor: &Actor, work: &Work) -> Result<()> {
    let Some(name) = actor.agent() else { return Ok(()) };
    let stand_in = Tree::stand_in(work);
    let asker = view.db.agent(name)?;
    Ok(check_tree(asker.role, TreeAction::Land, owner(view, &asker, &work.slug, Some(&stand_in))?, &work.slug)?)
}

/// Makes a worktree that is `actor`'s to remove.
pub(super) fn create(team: &Team, actor: &Actor, repo: &Repo, wanted: &Wanted) -> Result<Tree> {
    let tree = repo.create(wanted)?;
    note_maker(&team.home, actor.into(), &tree.slug, &tree.id).map(|()| tree)
}

/// An agent's operation on the team's repository.
pub fn run_in_team(team: &Team, actor: &Actor, op: &Op) -> Result<Outcome> {
    op.slugs().iter().try_for_each(|slug| check_slug(slug))?;
    let (view, repo) = (team.view(), trees::open_for(&team.home.info.checkout, actor, op)?);
    let action = match op {
        Op::Exchange { .. } | Op::Release { .. } | Op::Reset { .. } => {
            bail!(Error::forbidden("that is for the lead's machine to ask", "run `orca done REPORT`"))
        }
        Op::Purge { .. } => bail!(Error::only_the_person("delete what is saved")),
        Op::List { .. } => return repo.run(op),
        Op::Create { slug, from } => {
            // In the main checkout it could then land any commit, as the work of a worker of its own.
            let asker = actor.agent().map(|name| view.db.agent(name)).transpose()?;
            if from.is_some() && asker.is_some_and(|asker| asker.role != Role::Lead && asker.worktree.is_none()) {
                bail!(Error::forbidden(
                    "only the team's lead or the person can choose where a worktree starts",
                    "leave out --from"
                ));
            }
            let tree = create(team, actor, &repo, &Wanted { slug, from: from.as_deref(), ..Wanted::default() })?;
            return Ok(Outcome::Site { site: repo.site(&tree), remarks: vec![] });
        }
        Op::Clean => {
            return Ok(Outcome::Said(
                repo.clean(|tree| check(&view, actor, TreeAction::Remove, &tree.slug, Some(tree))),
            ));
        }
        Op::Restore { slug, .. } => {
            return check(&view, actor, TreeAction::Remove, slug, None).and_then(|()| repo.run(op));
        }
        Op::Merge { into: None, .. } => TreeAction::Land,
        Op::Merge { .. } => TreeAction::Redirect,
        Op::Sync { .. } | Op::Setup { .. } => TreeAction::WorkIn,
        Op::Remove { .. } => TreeAction::Remove,
    };
    for slug in op.slugs() {
        match repo.find(slug) {
            None if action != TreeAction::Redirect => {}
            tree => check(&view, actor, action, slug, tree.as_ref())?,
        }
    }
    trees::carry_out(&repo, actor, Some(&team.home), op)
}
