//! The courier: the one process that acts on a team's panes, and serves its agents' requests. It keeps nothing
//! that is not in the store or in tmux, so it can be killed at any moment.

pub mod display;
mod jobs;
pub mod link;
mod log;
mod requests;
mod watcher;
mod work;

use crate::config::Config;
use crate::core::session::{Input, SWEEP, Session};
use crate::git::drivers;
use crate::model::{Actor, AgentName, Span, Timestamp};
use crate::pane::{self, Pane};
use crate::service::crew::panes::{self, TeamPane};
use crate::service::crew::{closing, keeper, launch, layout, reopening, trees};
use crate::service::folder::{BODY, Folder};
use crate::service::health::{self, Fault};
use crate::service::home::Home;
use crate::service::intake::Intake;
use crate::service::mail::exchange::Forwarder;
use crate::service::mail::questions;
use crate::service::results::logs;
use crate::service::tasks::supervise;
use crate::service::{Change, Team, leadless, remote, sessions};
use crate::store::agents::Member;
use crate::sys::{fifo, files};
use crate::tmux::Tmux;
use anyhow::Result;
use jobs::Jobs;
use log::log;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};
use watcher::{Verdict, Watcher};

const AFTER_ERROR: Duration = Duration::from_millis(200);
/// How long errors in a row may go on before the person is told.
const ERRORS_LAST: Duration = Duration::from_secs(3);
/// A wait is counted in whole milliseconds, and must not end early.
const ROUND_UP: Duration = Duration::from_micros(999);
const PANE_OPENS_WITHIN: Span = Span::seconds(60);
const FIRST_PRUNE: Duration = Duration::from_secs(60);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
const HISTORY_LASTS: Span = Span::days(30);

struct Courier {
    team: Team,
    tmux: Tmux,
    config: Config,
    /// When the config or a manifest had last been changed, as of reading it.
    config_changed_at: Option<SystemTime>,
    watchers: BTreeMap<AgentName, Watcher>,
    display: display::Display,
    fitter: layout::Fitter,
    forwarder: Forwarder,
    jobs: Jobs,
    hosts: BTreeSet<String>,
    started_at: Timestamp,
    swept_at: Timestamp,
    next_sweep: Instant,
    next_prune: Instant,
}

/// Runs until the team stops or has no live pane, or with no lead, nothing more to do.
pub fn run(home: Home) -> Result<()> {
    // The keeper that started this is of release 0.1, and has to end before the team can be upgraded.
    if home.is_of_format_1() {
        return keeper::start(&home, launch::inherited_env()).map(drop);
    }
    drivers::distrust();
    log::start(home.log());
    let _single = files::lock(&home.dir.join("courier.lock"))?;
    files::write(&home.dir.join("courier.pid"), std::process::id().to_string())?;
    let mut listener = fifo::Listener::new(&home.fifo())?;
    let report = |error: &anyhow::Error| drop(health::report(&home, Some(&Fault::CourierFails(format!("{error:#}")))));
    let mut courier = Team::open(home.clone()).and_then(Courier::new).inspect_err(report)?;
    let mut failing_since: Option<Instant> = None;
    loop {
        match courier.tick() {
            Ok(Some(next)) => {
                if failing_since.take().is_some() {
                    courier.read_config();
                }
                listener.wait(next.saturating_duration_since(Instant::now()) + ROUND_UP);
            }
            Ok(None) => break,
            Err(error) => {
                log(&error);
                if failing_since.get_or_insert_with(Instant::now).elapsed() >= ERRORS_LAST {
                    report(&error);
                }
                std::thread::sleep(AFTER_ERROR);
            }
        }
    }
    if courier.team.store.members().is_ok_and(|members| courier.uses_worktrees(&members)) {
        trees::repo(&courier.team.home).and_then(|repo| repo.drop_spares()).inspect_err(log).ok();
    }
    Ok(())
}

fn config_changed_at() -> Option<SystemTime> {
    let kinds = crate::kinds::catalog::folder();
    let files = crate::sys::folders::children(&kinds).chain([crate::config::path(), kinds.clone()]);
    files.filter_map(|file| file.metadata().and_then(|meta| meta.modified()).ok()).max()
}

impl Courier {
    fn new(team: Team) -> Result<Self> {
        let agents = team.store.agents()?;
        team.write(|cx| agents.iter().try_for_each(|agent| sessions::tell(cx, &agent.name, Input::CourierRestarted)))?;
        let mut courier = Self {
            tmux: Tmux::at(&team.home.info.socket),
            config: Config::default(),
            config_changed_at: None,
            watchers: BTreeMap::new(),
            display: display::Display::new(&team.home),
            fitter: layout::Fitter::default(),
            forwarder: Forwarder::default(),
            jobs: Jobs::new(&team.home),
            hosts: BTreeSet::new(),
            started_at: Timestamp::now(),
            swept_at: Timestamp::NEVER,
            next_sweep: Instant::now(),
            next_prune: Instant::now() + FIRST_PRUNE,
            team,
        };
        courier.read_config();
        Ok(courier)
    }

    fn read_config(&mut self) {
        self.config_changed_at = config_changed_at();
        let (config, fault) = health::config(&self.team.home);
        self.config = config;
        health::report(&self.team.home, fault.as_ref()).inspect_err(log).ok();
    }

    /// Returns when to run again, or `None` when the team is over.
    fn tick(&mut self) -> Result<Option<Instant>> {
        if keeper::is_stopping(&self.team.home) || !self.team.home.dir.exists() {
            return Ok(None);
        }
        self.hosts.iter().for_each(|host| _ = fifo::poke(&link::fifo(&self.team.home, host)));
        let mut members = self.team.store.members()?;
        let has_new_pane = |Member { agent, session }: &Member| {
            let is_watched = session.pane() == self.watchers.get(&agent.name).map(|watcher| watcher.pane.as_str());
            session.is_alive()
                && agent.is_here()
                && session.pane().is_some()
                && !is_watched
                && session.launched_at() >= self.swept_at
        };
        let is_sweep_due = Instant::now() >= self.next_sweep;
        if is_sweep_due || members.iter().any(has_new_pane) {
            self.next_sweep = Instant::now() + SWEEP.duration();
            if !self.sweep(&members)? {
                return Ok(None);
            }
            members = self.team.store.members()?;
        }
        self.attend(&members)?;
        self.start_jobs(&members)?;
        if is_sweep_due {
            self.keep_house(&members)?;
        }
        if self.team.home.info.is_leadless() && self.wind_up_if_over()? {
            return Ok(None);
        }
        Ok(self.watchers.values().filter_map(|watcher| watcher.due).chain([self.next_sweep]).min())
    }

    fn wind_up_if_over(&mut self) -> Result<bool> {
        if !leadless::is_over(&self.team)? {
            return Ok(false);
        }
        self.team.home = Home::at(&self.team.home.dir)?;
        self.display.update(&self.team, &self.tmux, &self.config, &self.team.store.members()?)?;
        leadless::wind_up(&self.team).inspect_err(log).ok();
        self.display.finish_notices();
        // The person may have given it more to do meanwhile.
        leadless::is_over(&self.team)
    }

    /// Matches agents to the panes that tmux marks as theirs. False if none is left alive.
    fn sweep(&mut self, members: &[Member]) -> Result<bool> {
        let began = Timestamp::now();
        self.team.home = Home::at(&self.team.home.dir)?;
        self.tmux = Tmux::at(&self.team.home.info.socket);
        if config_changed_at() != self.config_changed_at {
            self.read_config();
        }
        let (panes, is_host) = (panes::list(&self.team.home)?, remote::is_host(&self.team.home));
        self.swept_at = began;
        self.fitter.fit(&self.team.home, &panes, members.first().map(|first| &first.agent.name)).inspect_err(log).ok();
        self.watchers.retain(|name, watcher| panes.get(name).is_some_and(|pane| pane.alive && pane.pid == watcher.pid));
        let mut is_opening = false;
        for member in members.iter().filter(|member| member.agent.is_here() && !member.session.is_closed()) {
            let (name, session) = (&member.agent.name, &member.session);
            is_opening |= session.is_alive() && session.pane().is_none();
            match panes.get(name) {
                Some(pane) if pane.alive => self.watch(member, pane),
                _ if !session.is_alive() || self.may_be_opening(session, began) => {}
                // With the whole server gone, nobody has failed: `orca` brings the team back. A backlog has
                // started another server by now, and brings its workers back itself.
                None if panes.is_empty() && !is_host || self.team.home.info.has_backlog() => {
                    self.if_unchanged(member, |cx| supervise::ended(cx, name))?
                }
                None => {
                    self.if_unchanged(member, |cx| supervise::died(cx, name, "was closed from outside orca", ""))?
                }
                Some(pane) => is_opening |= self.see_to_death(member, pane)?,
            }
        }
        Ok(is_host || self.team.home.info.is_leadless() || is_opening || !self.watchers.is_empty())
    }

    /// In a team with no lead only the courier opens panes, so one that an earlier courier began will never come.
    fn may_be_opening(&self, session: &Session, now: Timestamp) -> bool {
        let is_abandoned = self.team.home.info.is_leadless() && session.launched_at() < self.started_at;
        session.pane().is_none() && !is_abandoned && !now.is_past(session.launched_at(), PANE_OPENS_WITHIN)
    }

    /// True if it has been started again, since it was only its old conversation that it could not open.
    fn see_to_death(&self, member: &Member, pane: &TeamPane) -> Result<bool> {
        let (name, status) = (&member.agent.name, panes::exit_status(&self.tmux, &pane.id));
        let is_unchanged = || {
            anyhow::Ok(
                self.team.store.session(name)?.launched_at() == member.session.launched_at()
                    && member.session.pane().is_some(),
            )
        };
        if status.is_some_and(|status| status != 0)
            && member.session.is_resuming()
            && is_unchanged()?
            && reopening::start_afresh(&self.team, name).inspect_err(log).is_ok()
        {
            return Ok(true);
        }
        let how = status.map_or("was killed".into(), |status| format!("exited with status {status}"));
        let words = panes::last_words(&self.tmux, &pane.id);
        self.if_unchanged(member, |cx| supervise::died(cx, name, &how, &words)).map(|()| false)
    }

    fn watch(&mut self, Member { agent, session }: &Member, pane: &TeamPane) {
        if !self.watchers.contains_key(&agent.name) {
            let watcher = Watcher::new(&self.team.home, &self.config, agent, pane).inspect_err(log);
            self.watchers.extend(watcher.map(|watcher| (agent.name.clone(), watcher)));
        }
        self.watchers.entry(agent.name.clone()).and_modify(|watcher| watcher.note_activity(session, pane.active_at));
    }

    /// Changes an agent, unless it has been closed or started again since it was read.
    fn if_unchanged(&self, seen: &Member, change: impl FnOnce(&Change) -> Result<()>) -> Result<()> {
        self.team.write(|cx| match cx.db.find_session(&seen.agent.name)? {
            Some(now)
                if now.is_alive()
                    && (now.launched_at(), now.pane()) == (seen.session.launched_at(), seen.session.pane()) =>
            {
                change(cx)
            }
            _ => Ok(()),
        })
    }

    /// Looks, in one call, at every pane that needs it, and acts on each.
    fn attend(&mut self, members: &[Member]) -> Result<()> {
        let mut due = Vec::new();
        for Member { agent, session } in members {
            let Some(watcher) = self.watchers.get_mut(&agent.name) else { continue };
            if session.is_closed() || session.pane().is_none() {
                watcher.due = None;
            } else if watcher.needs_look(session, session.wants_turn(self.team.store.has_waking(&agent.name)?)) {
                due.push((&agent.name, watcher.pane.clone()));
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
        for ((name, _), pane) in due.into_iter().zip(looks) {
            if let Err(error) = self.attend_to(name, pane) {
                log(&error.context(name.clone()));
            }
        }
        Ok(())
    }

    fn attend_to(&mut self, name: &AgentName, pane: Pane) -> Result<()> {
        let Some(watcher) = self.watchers.get_mut(name) else { return Ok(()) };
        watcher.due = None;
        if pane.dead || pane.pid != watcher.pid {
            self.next_sweep = Instant::now();
            return Ok(());
        }
        match watcher.attend(&self.team, &self.tmux, pane)? {
            Verdict::CarryOn => Ok(()),
            Verdict::MayClose => closing::close_if_finished(&self.team, name),
            Verdict::Restart => reopening::restart(&self.team, name),
        }
    }

    fn keep_house(&mut self, members: &[Member]) -> Result<()> {
        // An agent that has exited may have left requests, or a background job that makes them.
        let exited = members.iter().filter(|member| !member.session.is_alive());
        for folder in exited.map(|member| Folder::of(&self.team.home, &member.agent.name)).filter(Folder::has_requests)
        {
            self.start_reader(folder.actor);
        }
        self.count_tokens(members);
        questions::keep_time(&self.team)?;
        self.display.update(&self.team, &self.tmux, &self.config, members)?;
        if Instant::now() >= self.next_prune {
            self.next_prune = Instant::now() + PRUNE_EVERY;
            self.team.write(|cx| cx.tx.prune(cx.now - HISTORY_LASTS))?;
            files::expire(&logs::folder(&self.team.home), "", HISTORY_LASTS.duration());
            for folder in Folder::all(&self.team.home).chain([Folder::of_actor(&self.team.home, Actor::Person)]) {
                files::expire(&folder.answers(), BODY, HISTORY_LASTS.duration());
                Intake::open(&self.team, &folder)?.iter().try_for_each(Intake::tidy)?;
            }
        }
        Ok(())
    }
}
