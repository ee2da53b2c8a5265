//! The courier: the one process that acts on a team's panes. It keeps nothing that is not in the
//! store or in tmux, so it can be killed at any moment.

pub mod crew;
pub mod display;
mod jobs;
pub mod keeper;
pub mod link;
pub mod requests;
mod seat;

use crate::config::Config;
use crate::git::drivers;
use crate::kinds::rules::State;
use crate::pane::{self, Pane};
use crate::store::agents::{Agent, Stage};
use crate::store::messages::{Body, Status};
use crate::sys::clock::{self, DAY, Ms, SECOND};
use crate::sys::{fifo, files, text};
use crate::team::home::Home;
use crate::team::{ORCA, Team};
use crate::tmux::Tmux;
use anyhow::Result;
use crew::{panes, spawn, trees};
use jobs::Jobs;
use seat::Seat;
use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How often every pane is checked for life and output.
const SWEEP: Duration = Duration::from_secs(1);
const HISTORY_LASTS: Ms = 30 * DAY;

struct Courier {
    team: Team,
    tmux: Tmux,
    config: Config,
    seats: BTreeMap<String, Seat>,
    display: display::Display,
    jobs: Jobs,
    hosts: HashSet<String>,
    swept_at: Ms,
    next_sweep: Instant,
    next_prune: Instant,
}

fn log(error: &anyhow::Error) {
    use std::io::Write;
    static LAST: Mutex<String> = Mutex::new(String::new());
    let line = text::line(&format!("{error:#}"), 2000);
    if LAST.lock().is_ok_and(|mut last| std::mem::replace(&mut *last, line.clone()) != line) {
        writeln!(std::io::stderr(), "{} {line}", clock::local(clock::now(), "%F %T")).ok();
    }
}

/// Runs until the team stops or has no live pane.
pub fn run(home: Home) -> Result<()> {
    drivers::distrust();
    let _single = files::lock(&home.dir.join("courier.lock"))?;
    files::write(&home.dir.join("courier.pid"), std::process::id().to_string())?;
    let mut listener = fifo::Listener::new(&home.fifo())?;
    let mut courier = Courier::new(Team::open(home)?)?;
    loop {
        match courier.tick() {
            Ok(Some(next)) => {
                listener.wait(next.saturating_duration_since(Instant::now()) + Duration::from_micros(999))
            }
            Ok(None) => {
                if courier.team.store.agents().is_ok_and(|agents| courier.uses_worktrees(&agents)) {
                    trees::repo(&courier.team.home).and_then(|repo| repo.drop_spares()).inspect_err(log).ok();
                }
                return Ok(());
            }
            Err(error) => {
                log(&error);
                std::thread::sleep(Duration::from_millis(200));
            }
        }
    }
}

impl Courier {
    fn new(team: Team) -> Result<Self> {
        requests::abandon(&team)?;
        for agent in team.store.agents()?.iter().filter(|agent| agent.ring.stage == Stage::Pasted) {
            // The last courier may have died between noting a paste and making it.
            team.store.change_agent(&agent.name, |agent| {
                agent.output_at = agent.ring.at + 1;
                Ok(())
            })?;
        }
        Ok(Self {
            tmux: Tmux::at(&team.home.info.socket),
            config: Config::load()?,
            seats: BTreeMap::new(),
            display: display::Display::new(&team.home),
            jobs: Jobs::new(&team.home),
            hosts: HashSet::new(),
            swept_at: 0,
            next_sweep: Instant::now(),
            next_prune: Instant::now() + 60 * SWEEP,
            team,
        })
    }

    /// Returns when to run again, or `None` when the team is over.
    fn tick(&mut self) -> Result<Option<Instant>> {
        self.poke_links();
        let mut agents = self.team.store.agents()?;
        let unseated = |agent: &Agent| {
            agent.is_alive()
                && agent.host.is_none()
                && agent.pane.as_ref() != self.seats.get(&agent.name).map(|seat| &seat.pane)
        };
        let stopping = self.team.home.dir.join(keeper::STOP).exists();
        let sweeping = Instant::now() >= self.next_sweep;
        if stopping {
            return Ok(None);
        } else if sweeping
            || agents.iter().any(|agent| agent.pane.is_some() && unseated(agent) && agent.launched_at >= self.swept_at)
        {
            self.next_sweep = Instant::now() + SWEEP;
            if !self.sweep(&agents)? {
                return Ok(None);
            }
            agents = self.team.store.agents()?;
        }
        self.attend(&agents)?;
        for (id, request) in self.team.store.take_requests()? {
            self.jobs.start(format!("request {id}"), move |team| requests::serve(team, id, &request));
        }
        self.start_jobs(&agents)?;
        if sweeping {
            self.keep_house(&agents)?;
        }
        Ok(self.seats.values().filter_map(|seat| seat.due).chain([self.next_sweep]).min())
    }

    /// Matches agents to the panes that tmux marks as theirs. False if none is left alive.
    fn sweep(&mut self, agents: &[Agent]) -> Result<bool> {
        let began = clock::now();
        self.team.home = Home::at(&self.team.home.dir)?;
        self.tmux = Tmux::at(&self.team.home.info.socket);
        let panes = panes::list(&self.team.home)?;
        let is_host = self.team.home.info.serves.is_some();
        self.swept_at = began;
        self.seats.retain(|name, seat| panes.get(name).is_some_and(|pane| pane.alive && pane.pid == seat.pid));
        if panes.values().filter(|pane| pane.alive).count() > self.seats.len()
            && let Ok(config) = Config::load().inspect_err(log)
        {
            // A new agent may be of a profile that is new too.
            self.config = config;
        }
        for agent in agents.iter().filter(|agent| agent.host.is_none() && !agent.closed) {
            match panes.get(&agent.name) {
                Some(pane) if pane.alive => {
                    if !self.seats.contains_key(&agent.name) {
                        let seat = Seat::new(&self.team.home, &self.config, &agent.name, pane);
                        self.seats.extend(seat.inspect_err(log).ok().map(|seat| (agent.name.clone(), seat)));
                    }
                    self.seats.entry(agent.name.clone()).and_modify(|seat| seat.note_activity(agent, pane.active_at));
                }
                _ if !agent.is_alive()
                    || agent.pane.is_none() && clock::within(60 * SECOND, agent.launched_at, began) => {}
                // With the whole server gone, nobody has failed: `orca` brings the team back.
                None if panes.is_empty() && !is_host => {
                    self.if_unchanged(agent, |agent| self.team.ended(agent, began))?
                }
                pane => {
                    let how =
                        pane.map_or("was closed from outside orca".into(), |pane| panes::ending(&self.tmux, &pane.id));
                    let words = pane.map(|pane| panes::last_words(&self.tmux, &pane.id)).unwrap_or_default();
                    self.if_unchanged(agent, |agent| self.team.died(agent, &how, &words, began))?;
                }
            }
        }
        let starting = agents.iter().any(|agent| agent.is_alive() && agent.host.is_none() && agent.pane.is_none());
        Ok(is_host || starting || !self.seats.is_empty())
    }

    /// Changes an agent, unless it has been closed or started again since it was read.
    fn if_unchanged(&self, seen: &Agent, change: impl FnOnce(&mut Agent) -> Result<()>) -> Result<()> {
        let same =
            |agent: &Agent| (agent.launched_at, &agent.pane, agent.is_alive()) == (seen.launched_at, &seen.pane, true);
        self.team.store.change_agent(&seen.name, |agent| if same(agent) { change(agent) } else { Ok(()) })
    }

    /// Looks, in one call, at every pane that needs it, and acts on each.
    fn attend(&mut self, agents: &[Agent]) -> Result<()> {
        let mut due = Vec::new();
        for agent in agents {
            if let Some(seat) = self.seats.get_mut(&agent.name) {
                if agent.closed {
                    seat.due = None;
                } else if seat.needs_look(agent, self.team.has_mail_for(agent)?) {
                    due.push((agent, seat.pane.clone()));
                }
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        let ids: Vec<&str> = due.iter().map(|(_, id)| id.as_str()).collect();
        let Ok(looks) = pane::look_all(&self.tmux, &ids) else {
            // A pane has gone, and a sweep will tell which.
            std::thread::sleep(Duration::from_millis(20));
            self.next_sweep = Instant::now();
            return Ok(());
        };
        for ((agent, _), pane) in due.into_iter().zip(looks) {
            if let Err(error) = self.attend_to(agent, pane) {
                log(&error.context(agent.name.clone()));
            }
        }
        Ok(())
    }

    fn attend_to(&mut self, agent: &Agent, pane: Pane) -> Result<()> {
        let Some(seat) = self.seats.get_mut(&agent.name) else { return Ok(()) };
        seat.due = None;
        if pane.dead || pane.pid != seat.pid {
            self.next_sweep = Instant::now();
        } else if seat.attend(&self.team, &self.tmux, agent, pane)? {
            spawn::close(&self.team, ORCA, &agent.name)?;
        }
        Ok(())
    }

    fn start_jobs(&mut self, agents: &[Agent]) -> Result<()> {
        self.team.advance(clock::now())?;
        let tasks = self.team.store.live_tasks()?;
        for task in tasks.iter().filter(|task| task.syncing) {
            let id = task.id;
            self.jobs.start(format!("task {id}"), move |team| trees::prepare(team, id));
        }
        for agent in agents.iter().filter(|agent| agent.state == State::Exited && !agent.joined && agent.host.is_none())
        {
            // Mail reopens a closed worker. One that died comes back only for a new task.
            let mail = tasks.iter().filter(|task| task.is_for(&agent.name)).find_map(|task| task.mail);
            let has_task = self
                .team
                .store
                .find_message(mail.unwrap_or(0), Body::Start)?
                .is_some_and(|mail| mail.status == Status::Queued);
            if has_task || agent.closed && self.team.store.has_waking(&agent.name)? {
                let name = agent.name.clone();
                self.jobs.start(format!("reopen {name}"), move |team| spawn::reopen(team, &name));
            }
        }
        // The spec, not the store, says which host an agent is on.
        let unlinked = agents.iter().filter(|agent| agent.host.as_ref().is_some_and(|host| !self.hosts.contains(host)));
        for host in unlinked.filter_map(|agent| self.team.home.spec(&agent.name).ok()?.host).collect::<Vec<_>>() {
            if self.hosts.insert(host.clone()) && self.team.home.info.serves.is_none() {
                self.jobs.start(format!("link to {host}"), move |team| link::keep(team, &host));
            }
        }
        if self.uses_worktrees(agents) {
            self.jobs.start("spare worktree".into(), trees::keep_spare);
        }
        self.team.forward_to_teams(clock::now())
    }

    fn uses_worktrees(&self, agents: &[Agent]) -> bool {
        self.team.home.info.worktrees || agents.iter().any(|agent| agent.worktree.is_some())
    }

    fn poke_links(&self) {
        for host in &self.hosts {
            fifo::poke(&link::fifo(&self.team.home, host));
        }
    }

    fn keep_house(&mut self, agents: &[Agent]) -> Result<()> {
        let now = clock::now();
        self.team.keep_time(now)?;
        self.display.update(&self.team, &self.tmux, &self.config, agents, &self.seats)?;
        if Instant::now() >= self.next_prune {
            self.next_prune = Instant::now() + 3600 * SWEEP;
            self.team.store.prune(now - HISTORY_LASTS)?;
            for folder in [&self.team.home.mail(), &self.team.home.dir] {
                files::expire(folder, "body-", HISTORY_LASTS);
            }
        }
        Ok(())
    }
}
