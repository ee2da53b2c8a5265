//! git's part of `orca done`, which is done before the store is locked.

use super::{own_tree_of, verify};
use crate::git::Checkout;
use crate::git::settings::Settings;
use crate::model::{Actor, Agent, Error, Frozen, Progress, Task, TaskState, Work};
use crate::service::crew::trees;
use crate::service::{View, remote, tasks};
use crate::worktree::{Repo, survey};
use anyhow::{Context, Result, bail};

/// What a worker hands in with its report.
#[derive(Default)]
pub struct Submission {
    pub evidence: String,
    pub frozen: Option<Frozen>,
    /// The task's work with that. It has its commit already if making that took no hook.
    pub work: Option<Work>,
    pub has_check: bool,
}

/// Fails if the worker's tree cannot be made a commit as it is, so that the worker can put that right.
pub fn freeze(view: &View, actor: &Actor, report: &str, subject: Option<&str>, failed: bool) -> Result<Submission> {
    let task = actor.agent().map(|name| tasks::in_hand(view, name)).transpose()?.flatten();
    let Some((task, TaskState::Running { worker, since, .. })) = task.as_ref().map(|task| (task, &task.state)) else {
        return Ok(Submission::default());
    };
    let agent = view.db.agent(worker)?;
    if task.reviews.is_some() || !Checkout::of(&agent.checkout).is_git {
        return Ok(Submission::default());
    }
    let unless_missing =
        |evidence: Result<String>| evidence.unwrap_or_else(|error| format!("none could be gathered ({error})"));
    let is_host = remote::is_host(view.home);
    // Settings that cannot be read are for the check to report.
    let has_check =
        !is_host && Settings::read(&view.home.info.checkout).map_or(true, |settings| settings.check.is_some());
    let Some(slug) = &agent.worktree else {
        let evidence = unless_missing(survey::shared_evidence(&agent.checkout, since.0));
        return Ok(Submission { evidence, has_check, ..Submission::default() });
    };
    let repo = trees::repo(view.home)?;
    let submission = Submission { evidence: unless_missing(repo.evidence(slug)), has_check, ..Submission::default() };
    if own_tree_of(view, &agent)?.is_none() {
        return Ok(submission);
    }
    let shares_the_tree = |other: &Task| {
        other.id != task.id
            && other.is_running()
            && other
                .worker()
                .is_some_and(|name| view.db.agent(name).is_ok_and(|other| other.worktree == agent.worktree))
    };
    if let Some(Task { id, .. }) = view.db.live_tasks()?.into_iter().find(shares_the_tree).filter(|_| !failed) {
        bail!(Error::refused(
            format!("task {id} is still at work in your worktree"),
            format!("wait for its report, or run `orca task cancel {id}`")
        ));
    }
    let commit = match repo.freeze(slug, &task.title) {
        Err(_) if failed => return Ok(submission),
        commit => commit.with_context(|| format!("task {} is still open", task.id))?,
    };
    let frozen = Frozen { commit, subject: subject.map(String::from) };
    if is_host {
        return Ok(Submission { frozen: Some(frozen), ..submission });
    }
    let mut work = with_frozen(view, &repo, task, &agent, frozen)?;
    if !failed && repo.commit_hooks()?.is_none() {
        // Whatever goes wrong here goes wrong again in the courier's job, which deals with it.
        let made = verify::commit(view, &repo, task, &work, report, &|| true).ok().flatten().and_then(Result::ok);
        work = made.unwrap_or(work);
    }
    Ok(Submission { work: Some(work), ..submission })
}

/// What a worker on a host hands in. Its commit is fetched later, and the work that failed stays there.
pub fn from_host(
    view: &View,
    task: &Task,
    evidence: String,
    frozen: Option<Frozen>,
    failed: bool,
) -> Result<Submission> {
    let agent = view.db.agent(task.worker().context("it has no worker")?)?;
    let work = match frozen.filter(|_| !failed && agent.worktree.is_some()) {
        Some(frozen) => trees::repo(view.home).and_then(|repo| with_frozen(view, &repo, task, &agent, frozen)).ok(),
        None => None,
    };
    let work = work.or(task.work.clone().map(|work| Work { frozen: None, commit: None, ..work }));
    Ok(Submission { evidence, has_check: work.is_some(), work, frozen: None })
}

fn with_frozen(view: &View, repo: &Repo, task: &Task, agent: &Agent, frozen: Frozen) -> Result<Work> {
    let work = task.work.clone().map_or_else(|| continuing(view, repo, agent), Ok)?;
    Ok(Work { frozen: Some(frozen.commit), subject: frozen.subject.or(work.subject.clone()), commit: None, ..work })
}

/// The work of a task whose tree was not readied for it: a follow-up on a host, or one that release 0.1 started.
/// It goes on from the last task there.
fn continuing(view: &View, repo: &Repo, agent: &Agent) -> Result<Work> {
    let tree = repo.tree(agent.worktree.as_deref().unwrap_or_default())?;
    let last = view.db.tasks_in_tree(&tree.slug)?.into_iter().max_by_key(|task| task.started_at);
    let last = last.and_then(|task| Some((task.work.clone().filter(|work| work.tree_id == tree.id)?, task)));
    let fresh = super::prepare::new_work(
        &tree,
        &repo.compose(&tree.slug, None, &[])?.ok().context("its base is in conflict")?,
        vec![],
    );
    Ok(match last {
        Some((Work { frozen: Some(start), .. }, task)) if task.progress() == Progress::Done => {
            Work { start, needs: vec![task.id], ..fresh }
        }
        Some((Work { start, needs, .. }, _)) => Work { start, needs, ..fresh },
        None => fresh,
    })
}
