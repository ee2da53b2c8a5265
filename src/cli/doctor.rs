//! `orca doctor`: what works, and the fix for what does not.

use super::{installed, output};
use crate::config::{self, Config};
use crate::git::Git;
use crate::model::Tone;
use crate::service::crew::{binaries, confine, panes};
use crate::service::home::Home;
use crate::service::{Team, health, needs, remote};
use crate::sys::{folders, process, text};
use crate::{kinds, tmux};
use anyhow::{Result, ensure};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Grade {
    Ok,
    Note,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    state: Grade,
    subject: String,
    detail: String,
}

#[derive(Default)]
pub struct Report(Vec<Finding>);

impl Report {
    pub fn add(&mut self, state: Grade, subject: &str, detail: impl ToString) {
        self.0.push(Finding { state, subject: subject.into(), detail: detail.to_string() });
    }

    pub fn check(&mut self, subject: &str, outcome: Result<String>) {
        match outcome {
            Ok(detail) => self.add(Grade::Ok, subject, detail),
            Err(error) => self.add(Grade::Problem, subject, format!("{error:#}")),
        }
    }

    fn agent(&mut self, config: &Config, agent: &installed::Installed) -> Result<()> {
        let (name, version) = (&agent.name, agent.version.as_deref().unwrap_or("installed"));
        let program = config.program(name)?;
        let here = crate::git::Checkout::here()?.top;
        let (own_env, kind) = (&program.profile.env, program.kind);
        if let Some(problem) = &agent.problem {
            self.add(if kinds::named(name).is_some() { Grade::Note } else { Grade::Problem }, name, problem);
            return Ok(());
        }
        let can_get_hooks = !agent.hooks && kind.is_some_and(|kind| !kind.installs(own_env).is_empty());
        match agent.tested.filter(|tested| *tested != version) {
            _ if can_get_hooks => self.add(
                Grade::Note,
                name,
                format!("{version}, without hooks, so its mail is typed; run `orca skills install`"),
            ),
            Some(tested) => {
                let age = if text::numbers(version) > text::numbers(tested) { ", a newer release" } else { "" };
                self.add(
                    Grade::Note,
                    name,
                    format!("{version}{age}; tested with {tested}. If mail waits, run `orca explain NAME`"),
                )
            }
            None => self.add(Grade::Ok, name, version),
        }
        kind.iter()
            .flat_map(|kind| kind.restrictions(own_env, &here))
            .for_each(|found| self.add(Grade::Note, &format!("{name} settings"), found));
        if let Some(when) = kind.and_then(|kind| kind.asks(own_env, &program.profile.args)) {
            let confined = confine::check(name, &program, &here);
            let remedy = confined
                .map_or_else(|error| format!("{error:#}"), |()| "with --unattended it is confined instead".into());
            self.add(Grade::Note, &format!("{name} alone"), format!("stops to ask {when}; {remedy}"));
        }
        Ok(())
    }

    pub fn print(&self, json: bool) -> Result<()> {
        let tone = |found: &Finding| match found.state {
            Grade::Ok => Tone::Good,
            Grade::Note => Tone::Waiting,
            Grade::Problem => Tone::Bad,
        };
        output::list_with_tones(json, &self.0, ["STATE", "CHECK", "DETAIL"], tone, |found| {
            [found.state.to_string(), found.subject.clone(), found.detail.clone()]
        })?;
        ensure!(
            self.0.iter().all(|found| found.state != Grade::Problem),
            "there are problems; each line above gives its fix"
        );
        Ok(())
    }
}

pub fn run(json: bool) -> Result<()> {
    let mut report = Report::default();
    report.check("tmux", tmux::check_version());
    match Git::at(std::path::Path::new("/")).run(&["--version"]) {
        Ok(version) if text::is_older(&version, [2, 39]) => {
            report.add(Grade::Problem, "git", format!("{version} cannot merge worktrees; install 2.39 or later"))
        }
        version => report.check("git", version),
    }
    report.check("fence", crate::fence::try_out());
    let missing =
        binaries::NAMES.into_iter().find(|name| process::orca().is_ok_and(|orca| !orca.with_file_name(name).exists()));
    report.check(
        "binaries",
        missing.map_or(process::orca().map(|orca| orca.display().to_string()), |name| {
            Err(anyhow::anyhow!("{name} is not beside orca; install orca again"))
        }),
    );
    shadowed()?.into_iter().for_each(|detail| report.add(Grade::Note, "PATH", detail));
    let config =
        Config::load().inspect_err(|error| report.add(Grade::Problem, "config", format!("{error:#}"))).inspect(|_| {
            report.add(
                Grade::Ok,
                "config",
                if config::path().exists() {
                    config::path().display().to_string()
                } else {
                    "none, so the defaults apply".into()
                },
            )
        });
    let config = config.unwrap_or_default();
    if let Some(program) = config.notify.first() {
        let found = which::which(program)
            .map_err(|_| anyhow::anyhow!("{program} is not on PATH; correct `notify` in config.toml"));
        report.check("notify", found.map(|path| path.display().to_string()));
    }
    let agents = installed::survey(&config)?;
    if agents.iter().all(|agent| !agent.installed) {
        report.add(Grade::Problem, "agents", "none is installed; any one of those below is enough");
    }
    for agent in &agents {
        report.agent(&config, agent)?;
    }
    for name in config.host_names() {
        report.check(&format!("host {name}"), remote::check(&config, name));
    }
    for home in Home::all() {
        report.check(&format!("team {}", home.name), team(&home));
    }
    report.print(json)
}

/// If the name `orca` does not lead to this program.
fn shadowed() -> Result<Option<String>> {
    let own = process::orca()?;
    let folder = own.parent().unwrap_or(&own).display();
    Ok(match which::which_global("orca") {
        Ok(first) if folders::is_same(&first, &own) => None,
        Ok(first) => Some(format!(
            "`orca` runs {}, another release or program, such as the screen reader; put {folder} before that on PATH",
            first.display()
        )),
        Err(_) => Some(format!("`orca` is not on it; add {folder}")),
    })
}

fn team(home: &Home) -> Result<String> {
    let salvage =
        format!("keep a copy of {} (sqlite3's .recover may read it), then run `orca --new`", home.store().display());
    let team = Team::open(home.clone()).map_err(|error| anyhow::anyhow!("{error:#}; {salvage}"))?;
    let damage = team.store.damage().unwrap_or_else(|error| Some(error.to_string()));
    ensure!(damage.is_none(), "the store is damaged ({}); {salvage}", damage.unwrap_or_default());
    if !panes::list(home)?.values().any(|pane| pane.alive) {
        return Ok("stopped, and its store is sound".into());
    }
    if let Some(fault) = health::fault(home) {
        anyhow::bail!("{fault}; its log is {}", home.log().display());
    }
    let members = team.store.members()?;
    if let Some(deaf) = members.iter().find(|member| member.agent.is_here() && member.session.seems_to_lack_hooks()) {
        anyhow::bail!(
            "no hook of {} has run, so it must fetch its mail itself; switch hooks on in that agent's settings",
            deaf.agent.name
        );
    }
    let needs = needs::all(&team.view(), &members)?.len();
    Ok(format!("running, courier {}, store sound, {needs} waiting for you", home.courier_pid().unwrap_or(0)))
}
