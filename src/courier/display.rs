//! What the person sees without opening anything: pane borders, a count in the status line, and
//! an alert when something new needs them.

use super::log::log;
use crate::config::Config;
use crate::model::{AgentName, Party, Timestamp, Tone};
use crate::service::crew::panes;
use crate::service::home::Home;
use crate::service::{Team, View, needs, remote};
use crate::store::agents::Member;
use crate::store::events::Topic;
use crate::sys::{files, process, secrets, text};
use crate::tmux::{self, Cmd, Scope, Tmux};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::thread::JoinHandle;
use std::time::Duration;
use tmux_interface::DisplayMessage;

const FINISHED: &str = "finished";

#[derive(Clone, PartialEq)]
struct Border {
    format: String,
    /// How many things wait for the person.
    needs: usize,
}

pub struct Display {
    /// What was last set for each agent, as of which launch.
    shown: BTreeMap<AgentName, (Timestamp, Border)>,
    /// What the person has been alerted to and is still so. On disk, so that a restart is silent.
    alerted: BTreeSet<String>,
    /// Runs of the person's `notify` command.
    notices: Vec<JoinHandle<()>>,
}

impl Display {
    pub fn new(home: &Home) -> Self {
        Self {
            shown: BTreeMap::new(),
            alerted: files::load(&home.dir.join("alerted.json")).unwrap_or_default(),
            notices: vec![],
        }
    }

    pub fn finish_notices(&mut self) {
        self.notices.drain(..).for_each(|notice| drop(notice.join()));
    }

    pub fn update(&mut self, team: &Team, tmux: &Tmux, config: &Config, members: &[Member]) -> Result<()> {
        let needs = needs::all(&team.view(), members)?;
        self.draw_borders(team, tmux, members, needs.len())?;
        self.raise_alerts(team, tmux, config, members, &needs)
    }

    fn draw_borders(&mut self, team: &Team, tmux: &Tmux, members: &[Member], needs: usize) -> Result<()> {
        self.shown.retain(|name, _| members.iter().any(|member| member.agent.name == *name));
        let (tasks, mut fresh) = (team.store.live_tasks()?, Vec::new());
        for Member { agent, session } in
            members.iter().filter(|member| member.agent.is_here() && !member.session.is_closed())
        {
            let (name, state) = (&agent.name, session.state());
            let task = tasks.iter().find(|task| task.is_for(name));
            let task = task.map(|task| format!(" {}: {}", task.id, text::line(&task.title, 60))).unwrap_or_default();
            let colour = Tone::from(state).colour().unwrap_or("default");
            let border = Border {
                format: format!("#[bold]{name}#[nobold] #[fg={colour}]{state}#[default]{}", tmux::literal(&task)),
                needs,
            };
            let shown = (session.launched_at(), border.clone());
            if self.shown.insert(name.clone(), shown.clone()) != Some(shown) {
                fresh.push((name, border));
            }
        }
        if fresh.is_empty() {
            return Ok(());
        }
        let panes = panes::list(&team.home)?;
        let set = |(name, border): &(&AgentName, Border)| {
            let pane = panes.get(*name)?;
            let count =
                pane.own_window.then(|| Cmd::set(Scope::Window, &pane.id, "@orca_needs", &border.needs.to_string()));
            Some([Cmd::set(Scope::Pane, &pane.id, "@orca_status", &border.format)].into_iter().chain(count))
        };
        let cmds: Vec<Cmd> = fresh.iter().filter_map(set).flatten().collect();
        if !cmds.is_empty() && tmux.run(&cmds).is_err() {
            self.shown.clear();
        }
        Ok(())
    }

    fn raise_alerts(
        &mut self,
        team: &Team,
        tmux: &Tmux,
        config: &Config,
        members: &[Member],
        needs: &[needs::Need],
    ) -> Result<()> {
        let option = if team.home.info.is_leadless() { format!("--team {} ", team.home.name) } else { String::new() };
        let mut alerts: BTreeMap<String, String> = needs
            .iter()
            .map(|need| (need.key.clone(), format!("{} ({})", secrets::redact(&need.text), need.next_step(&option))))
            .collect();
        let finish = |view: &View, members: &[Member]| {
            anyhow::Ok(needs::finished(view, members)?.map(|task| format!("{FINISHED} {task}")))
        };
        let mut finished = finish(&team.view(), members)?;
        if finished.as_ref().is_some_and(|key| !self.alerted.contains(key)) {
            // Since `members` was read, one of them may have taken the last report and set to work.
            finished = team.write(|cx| finish(cx, &cx.db.members()?))?;
        }
        if let Some(key) = &finished {
            let words = if self.alerted.contains(key) { String::new() } else { needs::last_word(&team.view())? };
            alerts.insert(key.clone(), words);
        }
        let news: Vec<&String> =
            alerts.iter().filter(|(key, _)| !self.alerted.contains(*key)).map(|(_, text)| text).collect();
        let earlier_finish = self.alerted.iter().filter(|key| finished.is_none() && key.starts_with(FINISHED));
        let current: BTreeSet<String> = alerts.keys().chain(earlier_finish).cloned().collect();
        if current != self.alerted {
            // On a full disk neither this nor the record below can be written, and the person must hear of that most of all.
            files::write(&team.home.dir.join("alerted.json"), serde_json::to_vec(&current)?).inspect_err(log).ok();
            self.alerted = current;
        }
        if news.is_empty() || remote::is_host(&team.home) {
            return Ok(());
        }
        team.write(|cx| news.iter().try_for_each(|text| cx.tx.record(Topic::Alert, Party::Orca, text, cx.now)))
            .inspect_err(log)
            .ok();
        let notice = format!("orca {}: {}", team.home.name, text::some(&news, 3));
        self.notices.retain(|notice| !notice.is_finished());
        self.notices.extend(notify(&team.home, config, &notice));
        alert(&team.home, tmux, &notice)
    }
}

fn notify(home: &Home, config: &Config, notice: &str) -> Option<JoinHandle<()>> {
    let (program, args) = config.notify.split_first()?;
    let mut command = std::process::Command::new(program);
    command.args(args).env("ORCA_NOTICE", notice).env("ORCA_TEAM", &*home.name);
    let mut run = move || process::checked("notify", process::run(&mut command, b"", Duration::from_secs(30))?);
    Some(std::thread::spawn(move || drop(run().inspect_err(log))))
}

fn alert(home: &Home, tmux: &Tmux, notice: &str) -> Result<()> {
    // A bell in a pane reaches the terminal by the person's own tmux settings.
    if let Some(member) = panes::list(home)?.values().find(|member| member.alive) {
        let mut options = std::fs::File::options();
        options.write(true).custom_flags(nix::libc::O_NOCTTY | nix::libc::O_NONBLOCK);
        options.open(&member.tty).and_then(|mut tty| tty.write(b"\x07")).ok();
        // The text goes by an option, whose value tmux expands neither as a format nor as a date.

        let set = Cmd::set(Scope::Pane, &member.id, "@orca_alert", &tmux::literal(notice));
        // tmux stops drawing panes while a message shows, and fails if nobody is attached.
        let show = Cmd::new(DisplayMessage::new().delay(2500).target_pane(&member.id).build());
        tmux.run(&[set, show.with(["#{@orca_alert}"])]).ok();
    }
    Ok(())
}
