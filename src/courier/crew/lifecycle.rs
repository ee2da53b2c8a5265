//! A whole team: making it, bringing it back, joining it and stopping it.

use super::{launch, panes, spawn, trees};
use crate::config::Config;
use crate::courier::keeper;
use crate::courier::link::{self, Call};
use crate::git::{self, Checkout, Enclosing};
use crate::kinds::{self, Kind};
use crate::pane::foreground::{self, Foreground};
use crate::pane::{self, target};
use crate::store::agents::{Delivery, Role};
use crate::store::events::Topic;
use crate::sys::{self, clock};
use crate::team::home::{Home, Info, Spec};
use crate::team::mail::Letter;
use crate::team::{HUMAN, Team, caller};
use crate::tmux::{self, Cmd, Scope, Tmux};
use crate::worktree::{Op, Outcome, Repo, Users};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeSet;

pub struct Roster {
    pub lead: String,
    pub worker: String,
    pub workers: usize,
    pub workflow: Option<String>,
    pub worktrees: bool,
}

/// The person's choice, else the first of `kinds` that is installed.
pub fn default_agent(chosen: Option<&toml::Spanned<String>>, kinds: &[&Kind]) -> String {
    let installed = kinds.iter().find(|kind| which::which(kind.name).is_ok());
    chosen.map_or_else(|| installed.unwrap_or(&kinds[0]).name.into(), |name| name.get_ref().clone())
}

/// Inside tmux a team lives in the caller's session, and otherwise on a server of its own.
pub fn place(info: &mut Info) {
    let surrounding = tmux::surrounding_socket().and_then(|socket| {
        let (own, session) = (sys::env("TMUX_PANE"), format!("${}", sys::env("TMUX")?.rsplit(',').next()?));
        let panes = pane::table(&Tmux::at(&socket), ["session_id"]).ok()?;
        let by_pane = panes.iter().find(|(id, _)| Some(id) == own.as_ref());
        let (_, [session]) = by_pane.or(panes.iter().find(|(_, [id])| *id == session))?;
        Some((socket, session.clone()))
    });
    info.own_server = surrounding.is_none();
    (info.socket, info.session) = surrounding.unwrap_or_default();
}

fn found(config: &Config, worker: String, commands: Vec<String>) -> Result<Info> {
    let (Checkout { root, top, .. }, subfolder) = (Checkout::here()?, Checkout::subfolder(&git::here()?));
    let mut info = Info { root, checkout: top, subfolder, urgent: config.urgent, worker, commands, ..Info::default() };
    place(&mut info);
    Ok(info)
}

fn create_home(info: Info) -> Result<Home> {
    Home::create(&info.checkout.file_name().unwrap_or_default().to_string_lossy(), info.clone())
}

/// Makes a team with its agents enrolled and not yet started.
pub fn create(config: &Config, roster: &Roster, progress: impl Fn(&str)) -> Result<Team> {
    let commands = [&roster.lead, &roster.worker].into_iter().filter(|agent| !config.knows(agent)).cloned().collect();
    let info = Info {
        workflow: roster.workflow.clone(),
        worktrees: roster.worktrees,
        ..found(config, roster.worker.clone(), commands)?
    };
    let (lead, worker) = (config.program(&roster.lead)?, config.program(&roster.worker)?);
    lead.check(&info.checkout)?;
    if roster.workers > 0 {
        worker.check(&info.checkout)?;
    }
    let repo = roster.worktrees.then(|| Repo::open(&info.checkout, Users::new())).transpose()?;
    let team = Team::open(create_home(info)?)?;
    let mut made = Vec::new();
    let mut enrol = || -> Result<()> {
        let checkout = team.home.info.checkout.clone();
        launch::enrol(
            &team,
            &Spec {
                name: "lead".into(),
                role: Role::Lead,
                agent: roster.lead.clone(),
                checkout: checkout.clone(),
                ..Spec::default()
            },
            &lead,
            false,
        )?;
        for number in 1..=roster.workers {
            let (name, agent) = (format!("worker-{number}"), roster.worker.clone());
            let mut spec =
                Spec { name, lead: Some("lead".into()), agent, checkout: checkout.clone(), number, ..Spec::default() };
            if let Some(repo) = &repo {
                // A tree of that name may hold an earlier team's work.
                let mut slugs = (1..).map(|n| if n == 1 { spec.name.clone() } else { format!("{}-{n}", spec.name) });
                let slug = slugs.find(|slug| repo.is_free(slug)).unwrap_or_default();
                progress(&format!("making the worktree {slug}"));
                trees::perform(&checkout, &Op::Create { slug: slug.clone(), from: None, successor_of: None })?;
                (spec.checkout, spec.worktree) = (repo.tree(&slug)?.path, Some(slug.clone()));
                made.push(slug);
            }
            launch::enrol(&team, &spec, &worker, false)?;
        }
        Ok(())
    };
    if let Err(error) = enrol() {
        std::fs::remove_dir_all(&team.home.dir)?;
        for slug in made {
            trees::perform(&team.home.info.checkout, &Op::Remove { slug, force: false }).ok();
        }
        return Err(error);
    }
    Ok(team)
}

/// Starts every agent that should be running and is not, each in its old conversation if it has one.
pub fn resume(team: &Team, config: &Config, mut prompt: Option<&str>, progress: impl Fn(&str)) -> Result<()> {
    let live = panes::list(&team.home)?;
    for spec in team.home.specs().iter().filter(|spec| spec.host.is_none()) {
        let (name, now) = (&spec.name, clock::now());
        if team.store.agent(name)?.closed || live.get(name).is_some_and(|pane| pane.alive) {
            continue;
        }
        if spec.joined.is_some() {
            team.store.change_agent(name, |agent| {
                agent.closed = true;
                team.died(agent, "has left the team", "", now)
            })?;
            continue;
        }
        // On a host no person is there whose rights the set-up could run with.
        if team.home.info.serves.is_none()
            && let Err(error) = trees::revive(&team.home, spec)
        {
            progress(&format!("{error:#}"));
        }
        progress(&format!("starting {name} ({})", spec.agent));
        let prompt = prompt.take_if(|_| spec.role == Role::Lead);
        team.store.write(|| {
            team.store.change_agent(name, |agent| team.ended(agent, now))?;
            match team.task_in_hand(name)? {
                Some(task) => team.notify(
                    name,
                    &format!(
                        "You were restarted. Carry on with task {} (`orca show {}`).",
                        task.id,
                        team.shown_as(&task)
                    ),
                    now,
                ),
                None => Ok(()),
            }
        })?;
        launch::open(team, config, name, prompt).with_context(|| format!("cannot start {name}"))?;
    }
    if let Some(body) = prompt {
        team.send("lead", &Letter { from: HUMAN, body, ..Default::default() }, clock::now())?;
    }
    Ok(())
}

/// Ends the courier and the agents that orca started. Tasks, mail and conversations stay.
/// Returns what there is to say about hosts and worktrees.
pub fn stop(mut home: Home) -> Result<Vec<String>> {
    keeper::stop(&home)?;
    home.info.stopped = true;
    home.save()?;
    // The caller's own pane may be one of the team's, so it goes last.
    let (own, mut said) = (sys::env("TMUX_PANE"), Vec::new());
    let (last, first): (Vec<_>, Vec<_>) =
        panes::list(&home)?.into_iter().partition(|(_, pane)| Some(&pane.id) == own.as_ref());
    first.iter().try_for_each(|(name, pane)| panes::release(&home, name, pane))?;
    match Team::open(home.clone()) {
        Ok(team) => {
            for agent in team.store.agents()? {
                team.store.change_agent(&agent.name, |agent| team.ended(agent, clock::now()))?;
            }
            let hosts: BTreeSet<String> =
                home.specs().into_iter().filter_map(|spec| spec.host).filter(|_| home.info.serves.is_none()).collect();
            let failed = |host: &String| {
                Some(format!("the workers on {host} run on: {:#}", link::call::<()>(&team, host, &Call::Stop).err()?))
            };
            said.extend(hosts.iter().filter_map(failed));
        }
        Err(error) => said.push(format!("{error:#}")),
    }
    // On a host, what is merged is for the lead's machine to say.
    if home.info.serves.is_none() && Checkout::of(&home.info.checkout).is_git {
        match trees::perform(&home.info.checkout, &Op::Clean) {
            Ok(Outcome::Said(words)) => said.push(words),
            Ok(_) => {}
            Err(error) => said.push(format!("worktrees were left alone: {error:#}")),
        }
    }
    last.iter().try_for_each(|(name, pane)| panes::release(&home, name, pane))?;
    Ok(said)
}

/// Makes the hand-started agent that is calling a member of `home`, or of a new team.
pub fn join(home: Option<Home>, name: Option<&str>, as_lead: bool) -> Result<(Team, Spec)> {
    let (socket, own) = tmux::surrounding_socket()
        .zip(sys::env("TMUX_PANE"))
        .context("only an agent inside tmux can join; start it in a tmux pane")?;
    let tmux = Tmux::at(&socket);
    let pane = target::find(&tmux, &own, None, 0)
        .context("cannot reach tmux; ask to run `orca join` outside the sandbox")?
        .pane;
    let (Some((kind, _)), Foreground::Agent(running)) = (kinds::calling(), foreground::of(pane.pid)?) else {
        bail!("`orca join` is for an agent to run in its own pane; ask the agent to run it")
    };
    ensure!(
        kind.name == running.name && foreground::is_under(pane.pid)?,
        "this command does not run in pane {own}, as under a shared daemon; restart the agent without one"
    );
    ensure!(pane.member.is_none(), "this pane is in a team already; run `orca who`");

    let config = Config::load()?;
    let is_first = home.is_none();
    let mut home = match home {
        Some(home) => home,
        None => create_home(found(&config, default_agent(config.worker.as_ref(), &kinds::WORKERS), vec![])?)?,
    };
    if !home.is_running() {
        place(&mut home.info);
        home.info.stopped = false;
        home.save()?;
    }
    ensure!(
        home.info.socket == pane.socket,
        "team {} is on another tmux server; run `orca` and start this agent in a window there",
        home.name
    );
    let team = Team::open(home)?;
    let role = if as_lead || name == Some("lead") || is_first && name.is_none() { Role::Lead } else { Role::Peer };
    let number = if is_first { 0 } else { spawn::next_number(&team) };
    let name = name.map_or_else(|| if is_first { role.to_string() } else { format!("{role}-{number}") }, String::from);
    // A name is free again once the agent that joined under it has gone.
    let gone = team.home.spec(&name).is_ok_and(|old| old.joined.is_some()) && panes::find(&team.home, &name).is_err();
    if !gone {
        spawn::check_name(&team, &name)?;
    }
    let here = git::here()?;
    let (checkout, worktree) = match Enclosing::of(&here).filter(|_| Checkout::of(&here).root == team.home.info.root) {
        Some(tree) => (tree.folder, Some(tree.slug)),
        None => (Checkout::of(&here).top, None),
    };
    let spec = Spec {
        name: name.clone(),
        role,
        agent: kind.name.into(),
        checkout,
        worktree,
        number,
        joined: Some(caller::fingerprint()),
        delivery: Delivery::Typed,
        ..Spec::default()
    };
    launch::enrol(&team, &spec, &config.program(kind.name)?, false)?;
    tmux.run(&[
        pane::mark(&own, &pane.pid.to_string(), &team.home.dir, &name),
        Cmd::set(Scope::Pane, &own, "@name", &team.home.label(&name)),
    ])?;
    team.store.change_agent(&name, |agent| {
        (agent.delivery, agent.pane, agent.launched_at) = (Delivery::Typed, Some(own), clock::now());
        team.store.record(Topic::Agent, &name, "joined", clock::now())
    })?;
    keeper::ensure(&team.home)?;
    team.poke();
    Ok((team, spec))
}
