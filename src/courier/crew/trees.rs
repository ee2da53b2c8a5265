//! Worktrees as a team uses them.

use super::panes;
use crate::git::Checkout;
use crate::store::{Id, Store};
use crate::sys::{clock, folders};
use crate::team::home::{Home, Spec};
use crate::team::mail::Letter;
use crate::team::{HUMAN, ORCA, Team, moved};
use crate::worktree::scripts::{self, Site};
use crate::worktree::{self, Op, Outcome, Repo, Users, Wanted, survey};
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
        let store = Store::open(&home.store()).ok();
        for spec in home.specs() {
            let Some(slug) = spec.worktree else { continue };
            // One that is remote or still starting has no pane here, nor has one that will resume its task.
            let at_work = |store: &Store| {
                let alive = store.find_agent(&spec.name)?.is_some_and(|agent| agent.is_alive() && home.is_running());
                anyhow::Ok(alive || store.running_task(&spec.name)?.is_some())
            };
            let unseen = store.as_ref().map_or(Ok(false), at_work)?;
            if unseen || panes.get(&spec.name).is_some_and(|pane| pane.alive) {
                users.entry(slug).or_default().push(spec.name);
            }
        }
    }
    Ok(users)
}

/// git's part of an operation on the repository that holds `folder`, for the person or the agent called `by`.
pub fn run(folder: &Path, by: &str, op: &Op) -> Result<Outcome> {
    let mut users = match op {
        Op::Create { .. } | Op::Restore { .. } | Op::Merge { .. } | Op::Sync { .. } => Users::new(),
        _ => users(folder)?,
    };
    if matches!(op, Op::Setup { .. } | Op::SetupEnded { .. }) {
        users.values_mut().for_each(|names| names.retain(|name| name != by));
    }
    Repo::open(folder, users)?.run(op)
}

/// An operation in the person's own process, with their set-up and teardown commands.
pub fn perform(folder: &Path, op: &Op) -> Result<Outcome> {
    scripts::perform(folder, op, &|op| run(folder, HUMAN, op))
}

/// For work that neither removes a tree nor lists who uses it.
pub fn repo(home: &Home) -> Result<Repo> {
    Repo::open(&home.info.checkout, Users::new())
}

/// The folder of all worktrees, for an agent in the main checkout. It may be sent into any of them.
pub fn shared_folder(home: &Home, spec: &Spec) -> Option<PathBuf> {
    let is_in_main = spec.checkout == home.info.root && Checkout::of(&spec.checkout).is_git;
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
pub fn revive(home: &Home, spec: &Spec) -> Result<()> {
    match &spec.worktree {
        Some(slug) if repo(home)?.find(slug).is_none() => {
            let create = Op::Create { slug: slug.clone(), from: None, successor_of: Some(spec.worktree_id.clone()) };
            perform(&home.info.checkout, &create).map(drop)
        }
        _ => Ok(()),
    }
}

/// An agent's worktree, made again if it was cleaned away while the agent was closed.
pub fn ensure(team: &Team, spec: &Spec) -> Result<Option<Site>> {
    let Some(slug) = &spec.worktree else { return Ok(None) };
    let repo = repo(&team.home)?;
    if repo.find(slug).is_none() {
        let wanted = Wanted { slug, from: None, host: spec.host.as_deref(), successor_of: Some(&spec.worktree_id) };
        repo.send_out(&repo.create_without_setup(&wanted)?)?;
        leave_setup_to(team, spec)?;
    }
    Ok(Some(repo.site(&repo.tree(slug)?)))
}

/// For a worktree that no caller was there to set up, its worker is asked to, under its own sandbox.
pub fn leave_setup_to(team: &Team, spec: &Spec) -> Result<()> {
    let (Some(slug), Some(line)) = (&spec.worktree, scripts::line(&team.home.info.checkout, scripts::SETUP)?) else {
        return Ok(());
    };
    let body = format!(
        "Your worktree has not been set up. Before you build or test, run `orca-worktree setup {slug}`, which will run this there: {line}"
    );
    let letter = Letter { from: ORCA, body: &body, fyi: true, ..Letter::default() };
    team.store.write(|| team.post(&spec.name, &letter, clock::now()).map(drop))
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
pub fn prepare(team: &Team, id: Id) -> Result<()> {
    let task = team.store.task(id)?;
    if !task.syncing {
        return Ok(());
    }
    let spec = |name: Option<String>| team.home.spec(&name.unwrap_or_default());
    let attempt = || {
        let own = spec(task.agent.clone())?;
        ensure(team, &own)?;
        let earlier: Vec<String> =
            task.after.iter().filter_map(|&id| spec(team.store.task(id).ok()?.agent).ok()?.worktree).collect();
        own.worktree.map_or(Ok(()), |slug| repo(&team.home)?.prepare(&slug, &earlier))
    };
    team.synced(id, &task.agent, attempt(), clock::now())
}

/// What an agent's task has changed. Empty outside a repository.
pub fn evidence(team: &Team, name: &str) -> Result<String> {
    let (spec, task) = (team.home.spec(name)?, team.store.running_task(name)?.unwrap_or_default());
    match spec.worktree {
        Some(slug) => repo(&team.home)?.evidence(&slug),
        None if Checkout::of(&spec.checkout).is_git => survey::shared_evidence(&spec.checkout, task.started_at),
        None => Ok(String::new()),
    }
}
