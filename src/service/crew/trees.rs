//! Worktrees as a team uses them.

use super::panes;
use crate::git::Checkout;
use crate::model::{Actor, Agent, AgentName, Progress};
use crate::service::home::Home;
use crate::service::results::merge;
use crate::service::{Team, moved, worktrees};
use crate::store::agents::Member;
use crate::worktree::landing::Merge;
use crate::worktree::scripts::Site;
use crate::worktree::{self, Op, Outcome, Repo, Users, Wanted};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How often a team looks whether its spare worktree has been taken, and how long it waits after failing to make one.
const SPARE_CHECK: Duration = Duration::from_secs(1);
const SPARE_RETRY: Duration = Duration::from_secs(60);

/// The live agents of any team in the worktrees of the repository that holds `folder`.
fn users(folder: &Path) -> Result<Users> {
    moved::follow(folder)?;
    let (root, mut users) = (Checkout::of(folder).root, Users::new());
    for home in Home::of_repository(&root) {
        let panes = if home.info.stopped { BTreeMap::new() } else { panes::list(&home)? };
        let has_pane = |name: &AgentName| panes.get(name).is_some_and(|pane| pane.alive);
        let team = match Team::open(home) {
            Ok(team) => team,
            Err(error) if panes.keys().any(has_pane) => {
                return Err(error.context("cannot tell who works in the worktrees"));
            }
            Err(_) => continue,
        };
        let live = team.store.live_tasks()?;
        for Member { agent, session } in team.store.members()? {
            let Some(slug) = agent.worktree else { continue };
            // One that is remote or still starting has no pane here, nor has one that will resume its task.
            if has_pane(&agent.name)
                || session.is_alive() && team.home.is_running()
                || live.iter().any(|task| task.is_for(&agent.name) && task.progress() == Progress::Running)
            {
                users.entry(slug).or_default().push(agent.name.to_string());
            }
        }
    }
    Ok(users)
}

/// The repository that holds `folder`, with as much knowledge of who works where as `op` needs.
pub fn open_for(folder: &Path, by: &Actor, op: &Op) -> Result<Repo> {
    let mut users = match op {
        Op::Merge { .. } => moved::follow(folder).map(|()| Users::new())?,
        Op::Create { .. } | Op::Restore { .. } | Op::Sync { .. } | Op::Reset { .. } => Users::new(),
        _ => users(folder)?,
    };
    if matches!(op, Op::Setup { .. }) {
        users.values_mut().for_each(|names| names.retain(|name| by.agent().is_none_or(|own| **own != **name)));
    }
    Repo::open(folder, users)
}

/// `team` is that of an agent that asks, and may.
pub fn carry_out(repo: &Repo, by: &Actor, team: Option<&Home>, op: &Op) -> Result<Outcome> {
    let Op::Merge { slugs, squash, into, message } = op else { return repo.run(op) };
    merge::run(repo, by, team, slugs, Merge { squash: *squash, message: message.as_deref() }, into.as_deref())
        .map(Outcome::Merged)
}

/// An operation of the person's.
pub fn perform(folder: &Path, op: &Op) -> Result<Outcome> {
    carry_out(&open_for(folder, &Actor::Person, op)?, &Actor::Person, None, op)
}

/// For work that neither removes a tree nor lists who uses it.
pub fn repo(home: &Home) -> Result<Repo> {
    Repo::open(&home.info.checkout, Users::new())
}

/// The folder of all worktrees, for an agent in the main checkout. It may be sent into any of them.
pub fn shared_folder(home: &Home, agent: &Agent) -> Option<PathBuf> {
    let is_in_main = agent.checkout == home.info.root && Checkout::of(&agent.checkout).is_git;
    is_in_main.then(|| repo(home).ok()).flatten().map(|repo| repo.storage().trees())
}

/// A slug that starts with `stem`. A tree of that very name may hold an earlier team's work.
pub fn free_slug(repo: &Repo, stem: &str) -> String {
    let mut slugs = (1..).map(|n| if n == 1 { stem.into() } else { format!("{stem}-{n}") });
    slugs.find(|slug| repo.is_free(slug)).unwrap_or_default()
}

/// Makes a worktree for a worker of `actor`'s, unless one of that name is there to be used. True if it is new.
pub fn provide(team: &Team, actor: &Actor, slug: &str, host: Option<&str>) -> Result<bool> {
    let repo = repo(&team.home)?;
    if let Some(tree) = repo.find(slug) {
        ensure!(tree.host.as_deref() == host, "the worktree {slug} belongs to another machine; choose another slug");
        return Ok(false);
    }
    let parent = actor.agent().map(|name| team.store.agent(name)).transpose()?.and_then(|parent| parent.worktree);
    let from = parent.map(|parent| repo.tree(&parent)?.checked_out()).transpose()?;
    let from = from.or(team.store.backlog()?.map(|backlog| backlog.orders.branch));
    let wanted = Wanted { slug, from: from.as_deref(), host, successor_of: None };
    let sent = repo.send_out(&worktrees::create(team, actor, &repo, &wanted)?);
    if sent.is_err() {
        repo.remove_unsent(slug)?;
    }
    sent.map(|()| true)
}

/// An agent's worktree, made again if it was cleaned away while the agent was closed.
pub fn ensure(team: &Team, agent: &Agent) -> Result<Option<Site>> {
    let Some(slug) = &agent.worktree else { return Ok(None) };
    let repo = repo(&team.home)?;
    if repo.find(slug).is_none() {
        let from = team.store.backlog()?.map(|backlog| backlog.orders.branch);
        let wanted =
            Wanted { slug, from: from.as_deref(), host: agent.host.as_deref(), successor_of: Some(&agent.worktree_id) };
        repo.send_out(&repo.create(&wanted)?)?;
    }
    Ok(Some(repo.site(&repo.tree(slug)?)))
}

/// Keeps one worktree ready for the next create. It returns only on an error.
pub fn keep_spare(team: &Team) -> Result<()> {
    let keep = || -> Result<()> {
        let repo = repo(&team.home)?;
        loop {
            std::thread::sleep(SPARE_CHECK);
            if !worktree::has_spare(repo.storage()) {
                repo.make_spare()?;
            }
        }
    };
    keep().inspect_err(|_| std::thread::sleep(SPARE_RETRY))
}
