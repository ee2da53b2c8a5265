//! Opening a worker on demand.

use super::{closing, confine, launch, trees};
use crate::config::Config;
use crate::core::permission::{self, Startable};
use crate::model::{Actor, Agent, AgentName, Assignee, Error, NewWorker, Role, Task, TaskId};
use crate::service::home::Home;
use crate::service::request::Spawn;
use crate::service::results::prepare;
use crate::service::tasks::{self, ending};
use crate::service::{Change, Team, View, backlog, health, remote, worktrees};
use crate::store::consents::Consent;
use crate::sys::disk::WasFull;
use crate::sys::{files, text};
use crate::worktree;
use anyhow::{Context, Result, ensure};

const MAX_MODEL: usize = 200;

/// A name that no agent of the team has.
pub fn free_name(view: &View, name: &str) -> Result<AgentName> {
    let name: AgentName = name.parse()?;
    // Its folder is its identity, and some file systems ignore case.
    let is_taken = view.db.agents()?.iter().any(|agent| agent.name.to_lowercase() == name.to_lowercase());
    ensure!(!is_taken, Error::refused(format!("the name {name} is taken"), "choose another, or see `orca who`"));
    Ok(name)
}

pub fn next_number(view: &View) -> Result<u32> {
    Ok(view.db.agents()?.iter().map(|agent| agent.number + 1).max().unwrap_or(1))
}

fn check_program(view: &View, config: &Config, actor: &Actor, wanted: &NewWorker, program: &str) -> Result<()> {
    // Only the person gives a command line. An agent can name one that they have given.
    let is_known = config.knows(program)
        || *actor == Actor::Person
        || view.home.info.commands.iter().any(|command| command == program);
    ensure!(
        is_known,
        Error::not_found(format!("`{}` is neither a kind nor a profile", text::line(program, 60)), "run `orca agents`")
    );
    let resolved = config.program(program)?;
    if let Some(model) = &wanted.model {
        let is_model = model.len() <= MAX_MODEL
            && model.starts_with(char::is_alphanumeric)
            && model.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@[]".contains(c));
        ensure!(is_model, Error::refused("that is not a model's name", "give one such as the agent's --model takes"));
        ensure!(
            resolved.kind.is_some_and(|kind| kind.takes_model()),
            Error::refused(format!("orca cannot give {program} a model"), "put it in the `args` of a profile")
        );
    }
    match &wanted.host {
        Some(host) => config.host(host).map(drop),
        None if view.home.info.unattended => resolved
            .check(&view.home.info.checkout)
            .and_then(|()| confine::check(program, &resolved, &view.home.info.checkout)),
        None => resolved.check(&view.home.info.checkout),
    }
}

/// Fails unless `actor` could have a worker that runs this.
pub fn check_agent(view: &View, config: &Config, actor: &Actor, program: &str) -> Result<()> {
    check_program(view, config, actor, &NewWorker::default(), program)
}

fn check_limits(view: &View, config: &Config, actor: &Actor) -> Result<()> {
    let depth = actor.agent().map(|name| view.db.line_of(name)).transpose()?.map_or(0, |line| line.len());
    let too_deep = format!("workers may be only {} deep (max_depth)", config.max_depth);
    ensure!(depth <= config.max_depth.into(), Error::refused(too_deep, "do it yourself, or run `orca ask lead TEXT`"));
    let open = view.db.members()?.iter().filter(|member| member.session.is_alive()).count();
    let too_many = format!("the team has {open} agents, its limit (max_agents)");
    ensure!(open < config.max_agents.into(), Error::refused(too_many, "run `orca task add TEXT` or `orca close NAME`"));
    Ok(())
}

/// Checks a request against the person's config and limits, and describes the worker.
fn plan(view: &View, config: &Config, actor: &Actor, wanted: &NewWorker) -> Result<Agent> {
    let (info, agents) = (&view.home.info, view.db.agents()?);
    let program = wanted.program.as_ref().unwrap_or(&info.worker);
    check_program(view, config, actor, wanted, program)?;
    if let Some(slug) = &wanted.worktree {
        worktree::check_slug(slug)?;
        let existing = trees::repo(view.home).ok().and_then(|repo| repo.find(slug));
        existing.iter().try_for_each(|tree| worktrees::admit_worker(view, actor, tree))?;
    }

    // A backlog names its own workers after their tasks.
    let (number, stem) = (next_number(view)?, if info.has_backlog() { "helper" } else { "worker" });
    let unused =
        || (number..).map(|n| format!("{stem}-{n}")).find(|name| agents.iter().all(|agent| *agent.name != **name));
    let name = free_name(view, &wanted.name.clone().or_else(unused).unwrap_or_default())?;
    let parent = agents.iter().find(|agent| actor.agent() == Some(&agent.name));
    let lead = parent.or(agents.iter().find(|agent| agent.role == Role::Lead)).map(|lead| lead.name.clone());
    let (checkout, worktree) = match (&wanted.worktree, parent.filter(|_| wanted.host.is_none())) {
        (Some(slug), _) => (worktree::link(&info.root, slug), Some(slug.clone())),
        (None, Some(parent)) => (parent.checkout.clone(), parent.worktree.clone()),
        (None, None) => (info.checkout.clone(), None),
    };
    let (model, host) = (wanted.model.clone(), wanted.host.clone());
    let is_for_one_task = wanted.is_for_one_task;
    Ok(Agent {
        lead,
        number,
        model,
        worktree,
        host,
        is_for_one_task,
        ..Agent::new(name, Role::Worker, program, &checkout)
    })
}

pub fn may_start(view: &View, config: &Config, actor: &Actor, wanted: &NewWorker) -> Result<bool> {
    let Some(name) = actor.agent() else { return Ok(true) };
    let (own, program) = (view.db.agent(name)?, wanted.program.as_deref().unwrap_or_default());
    let allowed = config.allow.iter().map(|name| name.get_ref().clone());
    let for_leads: Vec<String> = allowed.chain([view.home.info.worker.clone()]).collect();
    let team =
        Startable { for_leads: &for_leads, is_approved: view.db.has_consent(&Consent::Start(wanted.consent()))? };
    Ok(permission::may_start(own.role, &own.program, program, wanted.host.is_some(), &team))
}

/// The worker that a request asks for, with what it leaves out filled in.
fn complete(team: &Team, actor: &Actor, request: &Spawn) -> Result<NewWorker> {
    // Unless told otherwise, a worker starts its like, which needs no approval.
    let own = actor.agent().map(|name| team.store.agent(name)).transpose()?.filter(|own| own.role != Role::Lead);
    let program =
        request.worker.program.clone().or(own.map(|own| own.program)).unwrap_or_else(|| team.home.info.worker.clone());
    let needed = request.terms.need_a_worktree().then(|| format!("task-{}", text::token(6)));
    Ok(NewWorker {
        program: Some(program),
        worktree: request.worker.worktree.clone().or(needed),
        is_for_one_task: false,
        ..request.worker.clone()
    })
}

/// Checks a request, and gives its worker and its task.
fn consider(team: &Team, config: &Config, actor: &Actor, request: &Spawn) -> Result<(NewWorker, Task)> {
    let (view, wanted) = (team.view(), complete(team, actor, request)?);
    let check = || {
        request.after.iter().try_for_each(|&id| view.db.task(id).map(drop))?;
        request.terms.review.iter().try_for_each(|program| check_agent(&view, config, actor, program))?;
        plan(&view, config, actor, &wanted).and_then(|_| check_limits(&view, config, actor))
    };
    check().context("spawn failed at its checks")?;
    let Spawn { after, handoff, terms, .. } = request.clone();
    Ok((wanted, Task { after, handoff, terms, ..Task::new(actor.into(), Assignee::Anyone) }))
}

/// A task of the person's, whose worker the courier will start.
pub fn order(team: &Team, request: &Spawn) -> Result<TaskId> {
    let (wanted, task) = consider(team, &Config::load()?, &Actor::Person, request)?;
    let assignee = Assignee::ToBeStarted { worker: wanted.into(), approved: true };
    team.write_durably(|cx| tasks::add(cx, Task { assignee, ..task }, &request.text)).map(|task| task.id)
}

/// A new worker with its task, or a task that waits for the person to approve that worker.
pub fn spawn(team: &Team, actor: &Actor, request: &Spawn) -> Result<TaskId> {
    let (config, text) = (Config::load()?, &request.text);
    let (wanted, task) = consider(team, &config, actor, request)?;
    if !may_start(&team.view(), &config, actor, &wanted)? {
        let assignee = Assignee::ToBeStarted { worker: wanted.into(), approved: false };
        return team.write_durably(|cx| tasks::add(cx, Task { assignee, ..task }, text)).map(|task| task.id);
    }
    let mut added = None;
    let started = start(team, &config, actor, &wanted, task, |cx, task| {
        added = Some(tasks::add(cx, task, text)?.id);
        Ok(())
    });
    if let Err(error) = started {
        team.write(|cx| added.iter().try_for_each(|&id| cx.tx.remove_task(&cx.db.task(id)?)))?;
        return Err(error);
    }
    added.context("spawn added no task")
}

/// Starts the worker of a task that may have one. If that fails, so does the task.
pub fn start_approved(team: &Team, id: TaskId) -> Result<()> {
    let task = team.store.task(id)?;
    let Assignee::ToBeStarted { worker: wanted, approved: true } = &task.assignee else { return Ok(()) };
    let attempt = || {
        let actor = task.giver.agent().cloned().map_or(Actor::Person, Actor::Agent);
        start(team, &health::config(&team.home).0, &actor, wanted, task.clone(), |cx, task| {
            ensure!(cx.db.task(id)?.is_live(), "it was cancelled");
            cx.tx.update_task(&task).and_then(|()| tasks::advance(cx))
        })
    };
    let Err(error) = attempt() else { return Ok(()) };
    team.write(|cx| match cx.db.task(id)? {
        now if now.is_live() && now.is_tended() && error.is::<WasFull>() => {
            backlog::put_back(cx, now, &WasFull.to_string())
        }
        now if now.is_live() => {
            ending::fail(cx, Task { assignee: task.assignee.clone(), ..now }, &format!("It could not start: {error:#}"))
        }
        _ => Ok(()),
    })
}

/// Makes the worktree, the record and the pane. If a stage fails, the earlier ones are undone.
/// `assign` stores the task, in the transaction that records the worker.
fn start(
    team: &Team,
    config: &Config,
    actor: &Actor,
    wanted: &NewWorker,
    task: Task,
    assign: impl FnOnce(&Change, Task) -> Result<()>,
) -> Result<()> {
    // A set-up can take long, so this runs beside other spawns.
    let provide = |slug: &String| trees::provide(team, actor, slug, wanted.host.as_deref());
    // Nobody waits at a terminal for such a worker, so it is undone once that can be.
    let wait_to_undo = |error: anyhow::Error| {
        if wanted.is_for_one_task && team.home.wait_for_room() { error.context(WasFull) } else { error }
    };
    let made_tree = wanted.worktree.as_ref().map_or(Ok(false), |slug| match wanted.is_for_one_task {
        true => team.home.with_room(|| provide(slug)),
        false => provide(slug),
    });
    let made_tree = made_tree.context("spawn failed at making the worktree")?;
    let new_tree = wanted.worktree.as_ref().filter(|_| made_tree);
    // Its tree may be from a try that was cut short.
    let own_tree = wanted.worktree.as_ref().filter(|_| made_tree || wanted.is_for_one_task);
    let open = || {
        let is_ready = task.after.is_empty() && task.reviews.is_none() && task.work.is_none();
        let work = new_tree.filter(|_| is_ready).map(|slug| prepare::in_new_tree(team, slug)).transpose()?;
        let _one_at_a_time = files::lock(&team.home.dir.join("spawn.lock"))?;
        // A team that is full may be waiting for this very worker.
        let limits = if wanted.is_for_one_task { Ok(()) } else { check_limits(&team.view(), config, actor) };
        let agent =
            limits.and_then(|()| plan(&team.view(), config, actor, wanted)).context("spawn failed at its checks")?;
        let (assignee, skips_sync) = (Assignee::Worker(agent.name.clone()), work.is_some());
        let task = Task { assignee, skips_sync, work: work.or(task.work), ..task };
        let closes_after_report = !wanted.keep_open && !task.handoff;
        let opened = open_worker(team, config, &agent, closes_after_report, |cx| assign(cx, task));
        // One for a single task is dismissed once that is taken from it, which no crash can leave half done.
        opened.or_else(|error| {
            if wanted.is_for_one_task { Err(error) } else { closing::forget(team, &agent.name).and(Err(error)) }
        })
    };
    open().map_err(wait_to_undo).inspect_err(|_| {
        own_tree.iter().for_each(|slug| drop(trees::repo(&team.home).and_then(|repo| repo.remove(slug, false))))
    })
}

fn open_worker(
    team: &Team,
    config: &Config,
    agent: &Agent,
    closes_after_report: bool,
    assign: impl FnOnce(&Change) -> Result<()>,
) -> Result<()> {
    remote::open(team, agent, closes_after_report)?;
    let enrol = |cx: &Change| {
        launch::enrol(cx, agent, &config.program(&agent.program)?, closes_after_report).and_then(|()| assign(cx))
    };
    team.write_durably(enrol).context("spawn failed at adding the task")?;
    // The courier's reader is then there before the worker's first command.
    team.poke();
    if agent.is_here() {
        launch::open(team, config, &agent.name, None).context("spawn failed at opening the pane")?;
    }
    let mut home = Home::at(&team.home.dir)?;
    if !config.knows(&agent.program) && !home.info.commands.contains(&agent.program) {
        home.info.commands.push(agent.program.clone());
        home.save()?;
    }
    Ok(())
}
