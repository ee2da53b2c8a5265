//! Workers on demand: opening, closing and reopening them.

use super::{launch, panes, trees};
use crate::config::Config;
use crate::courier::link::{self, Call};
use crate::store::Id;
use crate::store::agents::Role;
use crate::store::messages::{Body, Message, Status};
use crate::store::tasks::Task;
use crate::sys::{clock, files, text};
use crate::team::home::{Spec, is_name};
use crate::team::request::Spawn;
use crate::team::{HUMAN, ORCA, Team};
use crate::worktree::{self, Op};
use anyhow::{Context, Result, bail, ensure};

pub fn check_name(team: &Team, name: &str) -> Result<()> {
    let shown = text::line(name, 60);
    ensure!(
        is_name(name) && ![HUMAN, ORCA].contains(&name),
        "`{shown}` cannot be a name; use up to 40 letters, digits and hyphens"
    );
    ensure!(team.home.spec(name).is_err(), "the name {name} is taken; choose another, or see `orca who`");
    Ok(())
}

pub fn next_number(team: &Team) -> usize {
    team.home.specs().last().map_or(1, |last| last.number + 1)
}

/// Checks a request against the person's config and limits.
fn plan(team: &Team, config: &Config, from: &str, request: &Spawn) -> Result<Spec> {
    let (home, specs) = (&team.home, team.home.specs());
    ensure!(home.info.serves.is_none(), "workers are spawned on the lead's machine; run `orca ask lead TEXT`");
    let agent = request.agent.clone().unwrap_or_else(|| home.info.worker.clone());
    ensure!(
        config.knows(&agent) || home.info.commands.contains(&agent),
        "`{}` is neither a kind nor a profile; run `orca agents`",
        text::line(&agent, 60)
    );
    let is_model = |model: &String| {
        model.len() <= 200
            && model.starts_with(char::is_alphanumeric)
            && model.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@[]".contains(c))
    };
    ensure!(
        request.model.iter().all(is_model),
        "that is not a model's name; give one such as the agent's --model takes"
    );
    request.host.iter().try_for_each(|host| config.host(host).map(drop))?;
    request.worktree.iter().try_for_each(|slug| worktree::check_slug(slug))?;
    request.after.iter().try_for_each(|&id| team.store.task(id).map(drop))?;

    let parent = if from == HUMAN { None } else { Some(home.spec(from)?) };
    let depth = home.line_of(from).count();
    ensure!(
        depth <= config.max_depth.into(),
        "workers may be only {} deep (max_depth); do it yourself, or run `orca ask lead TEXT`",
        config.max_depth
    );
    if specs.len() >= config.max_agents.into() {
        let remote = team.store.agents()?.iter().filter(|agent| agent.host.is_some() && agent.is_alive()).count();
        let open = panes::list(home)?.values().filter(|pane| pane.alive).count() + remote;
        ensure!(
            open < config.max_agents.into(),
            "the team has {open} agents, its limit (max_agents); run `orca task add TEXT` or `orca close NAME`"
        );
    }

    let number = next_number(team);
    let free = (number..).map(|n| format!("worker-{n}")).find(|name| specs.iter().all(|spec| spec.name != *name));
    let name = request.name.clone().or(free).unwrap_or_default();
    check_name(team, &name)?;
    let lead = parent.as_ref().or(specs.iter().find(|spec| spec.role == Role::Lead)).map(|spec| spec.name.clone());
    let (checkout, worktree) = match (&request.worktree, parent.filter(|_| request.host.is_none())) {
        (Some(slug), _) => (worktree::link(&home.info.root, slug), Some(slug.clone())),
        (None, Some(parent)) => (parent.checkout, parent.worktree),
        (None, None) => (home.info.checkout.clone(), None),
    };
    Ok(Spec {
        name,
        role: Role::Worker,
        lead,
        agent,
        model: request.model.clone(),
        checkout,
        worktree,
        host: request.host.clone(),
        number,
        ..Spec::default()
    })
}

/// A new worker with its task. If any stage fails, the earlier ones are undone.
pub fn spawn(team: &Team, from: &str, request: &Spawn) -> Result<Id> {
    let config = Config::load()?;
    let _one_at_a_time = files::lock(&team.home.dir.join("spawn.lock"))?;
    let spec = plan(team, &config, from, request).context("spawn failed at its checks")?;
    let program = config.program(&spec.agent)?;
    if spec.host.is_none() {
        program.check(&team.home.info.checkout).context("spawn failed at its checks")?;
    }
    let parent_tree = team.home.spec(from).ok().and_then(|parent| parent.worktree);
    let made = match &request.worktree {
        Some(slug) => trees::provide(&team.home, slug, parent_tree.as_deref(), spec.host.as_deref())
            .context("spawn failed at making the worktree")?,
        None => false,
    };
    let mut task = None;
    let mut start = || -> Result<Id> {
        let transient = !request.keep_open && !request.handoff;
        let Spawn { after, handoff, .. } = request.clone();
        // A worktree that it shares with its lead is not for orca to commit in.
        let synced = after.is_empty() && made || request.worktree.is_none();
        let wanted =
            Task { giver: from.into(), agent: Some(spec.name.clone()), after, handoff, synced, ..Task::default() };
        if let Some(host) = &spec.host {
            link::call::<()>(team, host, &Call::Open { spec: Box::new(spec.clone()), transient })
                .with_context(|| format!("spawn failed on {host}"))?;
        }
        let added = team.store.write_durably(|| {
            launch::enrol(team, &spec, &program, transient)?;
            team.add_task(wanted, &request.text, clock::now())
        });
        let id = task.insert(added.context("spawn failed at adding the task")?).id;
        if spec.host.is_none() {
            launch::open(team, &config, &spec.name, None).context("spawn failed at opening the pane")?;
        }
        Ok(id)
    };
    let started = start();
    if started.is_err() {
        team.store.write(|| task.iter().try_for_each(|task| team.store.remove_task(task)))?;
        forget(team, &spec.name)?;
        if let Some(slug) = request.worktree.as_ref().filter(|_| made) {
            trees::run(&team.home.info.checkout, from, &Op::Remove { slug: slug.clone(), force: false }).ok();
        }
    }
    started
}

/// Takes away every trace of an agent that never got started.
pub fn forget(team: &Team, name: &str) -> Result<()> {
    team.store.remove_agent(name)?;
    if let Ok(member) = panes::find(&team.home, name) {
        panes::release(&team.home, name, &member)?;
    }
    std::fs::remove_dir_all(team.home.agent_dir(name)?).ok();
    Ok(())
}

/// Ends an agent and cancels its tasks. Its conversation and its worktree stay.
pub fn close(team: &Team, by: &str, name: &str) -> Result<()> {
    let (spec, now) = (team.home.spec(name)?, clock::now());
    ensure!(by == ORCA || team.commands(by, name)?, "{name} is not your worker; run `orca send {name} TEXT`");
    if spec.role == Role::Lead && spec.joined.is_none() {
        bail!("{name} leads the team; to end it all, the person runs `orca stop`");
    }
    if let Some(host) = &spec.host {
        link::call::<()>(team, host, &Call::Close { name: name.into() })?;
    }
    let closed = team.store.write(|| {
        // Mail may have come since the courier found it spent.
        if by == ORCA && team.store.has_waking(name)? {
            return Ok(false);
        }
        for task in team.store.live_tasks()?.iter().filter(|task| task.is_for(name)) {
            team.call_off(by, task.clone(), now)?;
        }
        team.store.change_agent(name, |agent| {
            agent.closed = true;
            team.died(agent, "was closed", "", now)
        })?;
        // Mail from before must not open it again.
        for id in team.store.ids(name, Status::Queued, i64::MAX)? {
            team.store
                .find_message(id, Body::Start)?
                .map(|mail| team.store.update_message(&Message { wake: false, ..mail }))
                .transpose()?;
        }
        Ok(true)
    })?;
    match panes::list(&team.home)?.get(name).filter(|_| closed) {
        Some(member) => panes::release(&team.home, name, member),
        None => Ok(()),
    }
}

/// Starts a closed or dead worker again. If that fails, whoever gave it work hears why.
pub fn reopen(team: &Team, name: &str) -> Result<()> {
    if team.store.agent(name)?.is_alive() {
        return Ok(());
    }
    let Err(error) = Config::load().and_then(|config| launch::open(team, &config, name, None)) else {
        return Ok(());
    };
    team.store.change_agent(name, |agent| {
        agent.closed = false;
        team.died(agent, &format!("could not be started again: {error:#}"), "", clock::now())
    })
}
