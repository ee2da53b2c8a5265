//! A whole team: making it, bringing it back, joining it and stopping it.

use super::{binaries, confine, keeper, launch, panes, spawn, trees};
use crate::config::Config;
use crate::core::session::Input;
use crate::git::{self, Checkout, Enclosing};
use crate::kinds::{self, Kind};
use crate::model::{Actor, Address, Agent, AgentName, Joined, Role};
use crate::pane::foreground::{self, Foreground};
use crate::pane::{self, Pane, target};
use crate::service::home::{Home, Info};
use crate::service::mail::{self, Letter};
use crate::service::tasks::supervise;
use crate::service::{Team, leadless, needs, remote, sessions};
use crate::store::agents::Member;
use crate::store::events::Topic;
use crate::sys::{self, process::Running};
use crate::tmux::{self, Cmd, Scope, Tmux};
use crate::worktree::{Op, Outcome, Repo, Users, Wanted};
use anyhow::{Context, Result, bail, ensure};

pub struct Lineup {
    pub lead: String,
    pub worker: String,
    pub workers: u32,
    pub workflow: Option<String>,
    pub worktrees: bool,
    pub unattended: bool,
}

/// The person's choice, else the first of `kinds` that is installed.
pub fn default_agent(chosen: Option<&toml::Spanned<String>>, kinds: fn() -> Vec<&'static Kind>) -> String {
    let installed =
        || kinds().into_iter().min_by_key(|kind| which::which(&kind.name).is_err()).map(|kind| kind.name.clone());
    chosen.map(|name| name.get_ref().clone()).or_else(installed).unwrap_or_default()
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
    (info.own_server, info.server) = (surrounding.is_none(), None);
    (info.socket, info.session) = surrounding.unwrap_or_default();
}

pub(in crate::service) fn found(config: &Config, worker: String, commands: Vec<String>) -> Result<Info> {
    let (Checkout { root, top, .. }, subfolder) = (Checkout::here()?, Checkout::subfolder(&git::here()?));
    let mut info = Info { root, checkout: top, subfolder, urgent: config.urgent, worker, commands, ..Info::default() };
    place(&mut info);
    Ok(info)
}

fn create_home(info: Info) -> Result<Home> {
    Home::create(&info.checkout.file_name().unwrap_or_default().to_string_lossy(), info.clone())
}

/// Makes a team with its agents enrolled and not yet started.
pub fn create(config: &Config, lineup: &Lineup, progress: impl Fn(&str)) -> Result<Team> {
    let commands = [&lineup.lead, &lineup.worker].into_iter().filter(|agent| !config.knows(agent)).cloned().collect();
    let info = Info {
        workflow: lineup.workflow.clone(),
        worktrees: lineup.worktrees,
        unattended: lineup.unattended,
        ..found(config, lineup.worker.clone(), commands)?
    };
    let (lead, worker) = (config.program(&lineup.lead)?, config.program(&lineup.worker)?);
    lead.check(&info.checkout)?;
    if lineup.workers > 0 {
        worker.check(&info.checkout)?;
        lineup.unattended.then(|| confine::check(&lineup.worker, &worker, &info.checkout)).transpose()?;
    }
    let repo = lineup.worktrees.then(|| Repo::open(&info.checkout, Users::new())).transpose()?;
    let team = Team::open(create_home(info)?)?;
    let mut made = Vec::new();
    let mut enrol = || -> Result<()> {
        let checkout = team.home.info.checkout.clone();
        let first = Agent::new("lead".parse()?, Role::Lead, &lineup.lead, &checkout);
        team.write(|cx| launch::enrol(cx, &first, &lead, false))?;
        for number in 1..=lineup.workers {
            let name = format!("worker-{number}").parse()?;
            let mut agent = Agent {
                lead: Some(first.name.clone()),
                number,
                ..Agent::new(name, Role::Worker, &lineup.worker, &checkout)
            };
            if let Some(repo) = &repo {
                let slug = trees::free_slug(repo, &agent.name);
                progress(&format!("making the worktree {slug}"));
                let tree = repo.create(&Wanted { slug: &slug, ..Wanted::default() })?;
                (agent.checkout, agent.worktree) = (tree.path, Some(slug.clone()));
                made.push(slug);
            }
            team.write(|cx| launch::enrol(cx, &agent, &worker, false))?;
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
    for Member { agent, session } in team.store.members()?.iter().filter(|member| member.agent.is_here()) {
        let name = &agent.name;
        if session.is_closed() || live.get(name).is_some_and(|pane| pane.alive) {
            continue;
        }
        if agent.joined.is_some() {
            team.write(|cx| {
                sessions::tell(cx, name, Input::Closed)
                    .and_then(|()| supervise::died(cx, name, "has left the team", ""))
            })?;
            continue;
        }
        progress(&format!("starting {name} ({})", agent.program));
        team.write(|cx| supervise::ended(cx, name).and_then(|()| supervise::remind_of_task(cx, name)))?;
        launch::open(team, config, name, prompt.take_if(|_| agent.role == Role::Lead))
            .with_context(|| format!("cannot start {name}"))?;
    }
    if let Some(body) = prompt {
        team.write_durably(|cx| {
            mail::send(cx, &Actor::Person, &Address::Named("lead".into()), &Letter::new(&Actor::Person, body))
        })?;
    }
    Ok(())
}

/// Ends the courier and the agents that orca started. Tasks, mail and conversations stay.
/// Returns what there is to say about hosts and worktrees.
pub fn stop(mut home: Home) -> Result<Vec<String>> {
    keeper::stop(&home)?;
    // Opened first, since an upgrade is what tells a joined agent's pane from the others.
    let team = Team::open(home.clone());
    home = Home::at(&home.dir)?;
    home.info.stopped = true;
    home.save()?;
    // The caller's own pane may be one of the team's, so it goes last.
    let (own, mut said) = (sys::env("TMUX_PANE"), Vec::new());
    let (last, first): (Vec<_>, Vec<_>) =
        panes::list(&home)?.into_iter().partition(|(_, pane)| Some(&pane.id) == own.as_ref());
    first.iter().try_for_each(|(name, pane)| panes::release(&home, name, pane))?;
    match team {
        Ok(team) => {
            team.write(|cx| cx.db.agents()?.iter().try_for_each(|agent| supervise::ended(cx, &agent.name)))?;
            said.extend(remote::stop_hosts(&team)?);
            said.extend(needs::left_over(&team.view())?.map(|left| format!("left over: {left}")));
        }
        Err(error) => said.push(format!("{error:#}")),
    }
    leadless::let_server_end(&home);
    // On a host, what is merged is for the lead's machine to say. A team with no lead clears away its own.
    if !remote::is_host(&home) && !home.info.is_leadless() && Checkout::of(&home.info.checkout).is_git {
        match trees::perform(&home.info.checkout, &Op::Clean) {
            Ok(Outcome::Said(words)) => said.push(words),
            Ok(_) => {}
            Err(error) => said.push(format!("worktrees were left alone: {error:#}")),
        }
    }
    last.iter().try_for_each(|(name, pane)| panes::release(&home, name, pane))?;
    Ok(said)
}

/// The pane of the hand-started agent that is calling, and its kind.
fn calling_pane() -> Result<(Pane, &'static Kind)> {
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
    Ok((pane, kind))
}

/// Makes the hand-started agent that is calling a member of `home`, or of a new team.
pub fn join(home: Option<Home>, name: Option<&str>, as_lead: bool, joined: Joined) -> Result<(Team, Agent)> {
    let ((pane, kind), config) = (calling_pane()?, Config::load()?);
    let is_first = home.is_none();
    let mut home = match home {
        Some(home) => home,
        None => create_home(found(&config, default_agent(config.worker.as_ref(), kinds::workers), vec![])?)?,
    };
    if !home.is_running() {
        place(&mut home.info);
        (home.info.stopped, home.info.server) = (false, Running::find(pane.server_pid));
        binaries::refresh(&home)?;
        home.save()?;
    }
    ensure!(
        home.info.socket == pane.socket,
        "team {} is on another tmux server; run `orca` and start this agent in a window there",
        home.name
    );
    let team = Team::open(home)?;
    let role = if as_lead || name == Some("lead") || is_first && name.is_none() { Role::Lead } else { Role::Peer };
    let number = if is_first { 0 } else { spawn::next_number(&team.view())? };
    let name = name.map_or_else(|| if is_first { role.to_string() } else { format!("{role}-{number}") }, String::from);
    // A name is free again once the agent that joined under it has gone.
    let left =
        team.store.find_agent(&name)?.filter(|old| old.joined.is_some() && panes::find(&team.home, &old.name).is_err());
    let name: AgentName = left.map_or_else(|| spawn::free_name(&team.view(), &name), |old| Ok(old.name))?;
    let here = git::here()?;
    let (checkout, worktree) = match Enclosing::of(&here).filter(|_| Checkout::of(&here).root == team.home.info.root) {
        Some(tree) => (tree.folder, Some(tree.slug)),
        None => (Checkout::of(&here).top, None),
    };
    let agent =
        Agent { worktree, number, joined: Some(joined), ..Agent::new(name.clone(), role, &kind.name, &checkout) };
    team.write(|cx| launch::enrol(cx, &agent, &config.program(&kind.name)?, false))?;
    Tmux::at(&pane.socket).run(&[
        pane::mark(&pane.id, &pane.pid.to_string(), &team.home.dir, &name),
        Cmd::set(Scope::Pane, &pane.id, "@name", &team.home.label(&name)),
    ])?;
    team.write(|cx| {
        sessions::tell(cx, &name, Input::Joined { pane: pane.id })?;
        cx.tx.record(Topic::Agent, &name, "joined", cx.now)
    })?;
    keeper::ensure(&team.home)?;
    team.poke();
    Ok((team, agent))
}
