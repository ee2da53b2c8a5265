//! Worktrees as a team uses them.

use super::panes;
use crate::git::Checkout;
use crate::model::{Actor, Agent, AgentName, Party, TaskId, TaskState};
use crate::service::home::Home;
use crate::service::mail::{self, Letter};
use crate::service::{Team, moved, tasks};
use crate::store::agents::Member;
use crate::sys::folders;
use crate::worktree::scripts::{self, Site};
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
    for home in Home::all().into_iter().filter(|home| folders::is_same(&home.info.root, &root)) {
        let panes = if home.info.stopped { BTreeMap::new() } else { panes::list(&home)? };
        let has_pane = |name: &AgentName| panes.get(name).is_some_and(|pane| pane.alive);
        let team = match Team::open(home) {
            Ok(team) => team,
            Err(error) if panes.keys().any(has_pane) => {
                return Err(error.context("cannot tell who works in the worktrees"));
            }
            Err(_) => continue,
        };
        for Member { agent, session } in team.store.members()? {
            let Some(slug) = agent.worktree else { continue };
            // One that is remote or still starting has no pane here, nor has one that will resume its task.
            if has_pane(&agent.name)
                || session.is_alive() && team.home.is_running()
                || team.store.running_task(&agent.name)?.is_some()
            {
                users.entry(slug).or_default().push(agent.name.to_string());
            }
        }
    }
    Ok(users)
}

/// git's part of an operation on the repository that holds `folder`.
pub fn run(folder: &Path, by: &Actor, op: &Op) -> Result<Outcome> {
    let mut users = match op {
        Op::Create { .. } | Op::Restore { .. } | Op::Merge { .. } | Op::Sync { .. } => Users::new(),
        _ => users(folder)?,
    };
    if matches!(op, Op::Setup { .. } | Op::SetupEnded { .. }) {
        users.values_mut().for_each(|names| names.retain(|name| by.agent().is_none_or(|own| **own != **name)));
    }
    Repo::open(folder, users)?.run(op)
}

/// An operation in the person's own process, with their set-up and teardown commands.
pub fn perform(folder: &Path, op: &Op) -> Result<Outcome> {
    scripts::perform(folder, op, &|op| run(folder, &Actor::Person, op))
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

/// Makes a worktree, unless one of that name is there to be used. True if it is new.
pub fn provide(home: &Home, slug: &str, parent: Option<&str>, host: Option<&str>) -> Result<bool> {
    let repo = repo(home)?;
    if let Some(tree) = repo.find(slug) {
        ensure!(tree.host.as_deref() == host, "the worktree {slug} belongs to another machine; choose another slug");
        return Ok(false);
    }
    let from = parent.map(|parent| repo.tree(parent)?.checked_out()).transpose()?;
    let sent =
        repo.send_out(&repo.create_without_setup(&Wanted { slug, from: from.as_deref(), host, successor_of: None })?);
    if sent.is_err() {
        repo.remove_unsent(slug)?;
    }
    sent.map(|()| true)
}

/// For the person's `orca`: makes an agent's worktree again, and sets it up, if it was cleaned away.
pub fn revive(home: &Home, agent: &Agent) -> Result<()> {
    match &agent.worktree {
        Some(slug) if repo(home)?.find(slug).is_none() => {
            let create = Op::Create { slug: slug.clone(), from: None, successor_of: Some(agent.worktree_id.clone()) };
            perform(&home.info.checkout, &create).map(drop)
        }
        _ => Ok(()),
    }
}

/// An agent's worktree, made again if it was cleaned away while the agent was closed.
pub fn ensure(team: &Team, agent: &Agent) -> Result<Option<Site>> {
    let Some(slug) = &agent.worktree else { return Ok(None) };
    let repo = repo(&team.home)?;
    if repo.find(slug).is_none() {
        let wanted = Wanted { slug, from: None, host: agent.host.as_deref(), successor_of: Some(&agent.worktree_id) };
        repo.send_out(&repo.create_without_setup(&wanted)?)?;
        leave_setup_to(team, agent)?;
    }
    Ok(Some(repo.site(&repo.tree(slug)?)))
}

/// For a worktree that no caller was there to set up, its worker is asked to, under its own sandbox.
pub fn leave_setup_to(team: &Team, agent: &Agent) -> Result<()> {
    let (Some(slug), Some(line)) = (&agent.worktree, scripts::line(&team.home.info.checkout, scripts::SETUP)?) else {
        return Ok(());
    };
    let body = format!(
        "Your worktree has not been set up. Before you build or test, run `orca-worktree setup {slug}`, which will run this there: {line}"
    );
    team.write(|cx| mail::post_to(cx, &agent.name, &Letter { fyi: true, ..Letter::new(Party::Orca, &body) }).map(drop))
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

/// Brings a task's worktree up to date with its base and with the tasks it comes after, then starts it.
pub fn prepare(team: &Team, id: TaskId) -> Result<()> {
    let task = team.store.task(id)?;
    let TaskState::Preparing { worker } = &task.state else { return Ok(()) };
    let attempt = || {
        let own = team.store.agent(worker)?;
        ensure(team, &own)?;
        let tree_of = |&id| team.store.agent(team.store.task(id).ok()?.worker()?).ok()?.worktree;
        let earlier: Vec<String> = task.after.iter().filter_map(tree_of).collect();
        own.worktree.map_or(Ok(()), |slug| repo(&team.home)?.prepare(&slug, &earlier))
    };
    let outcome = attempt();
    team.write(|cx| tasks::prepared(cx, id, worker, outcome))
}
