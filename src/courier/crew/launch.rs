//! Starting one agent: its record, its environment, its arguments and its pane.

use super::exec::Handover;
use super::{layout, trees};
use crate::config::{Config, Program, Ring};
use crate::kinds::rules::State;
use crate::kinds::{self, Launch, Plan};
use crate::store::agents::{Agent, Delivery, Role};
use crate::store::events::Topic;
use crate::sys::{self, clock, fifo, files, process, text};
use crate::team::home::{Home, Spec};
use crate::team::mail::Letter;
use crate::team::mail::frame::RING;
use crate::team::{HUMAN, ORCA, Team, primer, unprompted};
use crate::worktree::scripts::{self, Site};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// This process's environment, less what belongs to its own pane, team or agent.
pub fn inherited_env() -> Vec<(OsString, OsString)> {
    let of_agent = |name: &str| kinds::ALL.iter().any(|kind| kind.marker == name || kind.session_vars.contains(&name));
    let own = |name: &str| {
        ["ORCA", "TMUX", "TMUX_PANE", "COLUMNS", "LINES"].contains(&name) || name.starts_with("ORCA_") || of_agent(name)
    };
    std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(own)).collect()
}

/// Records an agent that is about to be started or has joined.
pub fn enrol(team: &Team, spec: &Spec, program: &Program, transient: bool) -> Result<()> {
    team.home.save_spec(&Spec { instructions: program.profile.instructions.clone(), ..spec.clone() })?;
    let Spec { name, role, lead, checkout, worktree, host, .. } = spec.clone();
    let command = || Path::new(&program.profile.command[0]).file_name().unwrap_or_default().display().to_string();
    let kind = program.kind.map_or_else(command, |kind| kind.name.into());
    let (joined, now) = (spec.joined.is_some(), clock::now());
    team.store.put_agent(&Agent {
        name,
        role,
        kind,
        lead,
        checkout,
        worktree,
        host,
        joined,
        transient,
        launched_at: now,
        since: now,
        ..Agent::default()
    })
}

/// Where an agent works, and with what environment of the person's.
struct Workplace {
    /// Its worktree, if it has one.
    site: Option<Site>,
    checkout: PathBuf,
    /// Where it starts.
    folder: PathBuf,
    /// The other folders that it may write.
    grants: Vec<PathBuf>,
    inherited: Vec<(OsString, OsString)>,
}

impl Workplace {
    fn of(team: &Team, spec: &Spec) -> Result<Self> {
        let (info, site) = (&team.home.info, trees::ensure(team, spec)?);
        let checkout = site.as_ref().map_or(&spec.checkout, |site| &site.folder).clone();
        let shown = checkout.display();
        ensure!(checkout.exists(), "{shown} is gone; if the repository was moved, run `orca` in its new place");
        // An agent may have put a link there, which would start the next one elsewhere.
        let inner = files::resolve(&checkout, &info.subfolder);
        let folder = if inner.is_dir() && inner.starts_with(&checkout) { inner } else { checkout.clone() };
        let grants =
            (folder != checkout).then(|| checkout.clone()).into_iter().chain(trees::shared_folder(&team.home, spec));
        let inherited = match &site {
            Some(site) => site.relocated(&info.checkout, inherited_env()),
            None => inherited_env(),
        };
        Ok(Self { grants: grants.collect(), site, checkout, folder, inherited })
    }

    fn noted_in(&self, spec: &Spec) -> Spec {
        Spec {
            checkout: self.checkout.clone(),
            worktree_id: self.site.as_ref().map(|site| site.id.clone()).unwrap_or_default(),
            started_in: Some(self.folder.clone()).filter(|folder| *folder != self.checkout),
            ..spec.clone()
        }
    }
}

fn team_env(home: &Home, spec: &Spec, program: &Program, place: &Workplace) -> Result<BTreeMap<String, String>> {
    let workers: Vec<String> = home
        .specs()
        .iter()
        .filter(|other| other.lead.as_ref() == Some(&spec.name))
        .map(|other| home.label(&other.name))
        .collect();
    let is_lead = spec.role == Role::Lead;
    let bin = process::orca()?.with_file_name("");
    let inherited = place.inherited.iter().find(|(name, _)| name == "PATH").and_then(|(_, path)| path.to_str());
    let mut path = program.profile.env.get("PATH").map(String::as_str).or(inherited).unwrap_or_default().to_owned();
    let finds = |name| {
        which::which_in(name, Some(&path), "/").ok().and_then(|found| found.canonicalize().ok())
            == bin.join(name).canonicalize().ok()
    };
    if !["orca", "tmux-bridge", "orca-worktree"].into_iter().all(finds) {
        path = format!("{}:{path}", bin.components().as_path().display());
    }
    let vars = [
        ("ORCA", Some("1".into())),
        ("ORCA_SESSION", Some(home.name.clone())),
        ("ORCA_AGENT", Some(spec.name.clone())),
        ("ORCA_ROLE", Some(spec.role.to_string())),
        ("ORCA_PEER", if is_lead { workers.first().cloned() } else { spec.lead.as_ref().map(|lead| home.label(lead)) }),
        ("ORCA_WORKERS", is_lead.then(|| workers.join(","))),
        ("ORCA_WORKER_ID", (!is_lead).then(|| spec.number.to_string())),
        ("ORCA_ROOT", Some(home.info.root.display().to_string())),
        ("ORCA_WORKTREE", Some(u8::from(home.info.worktrees || spec.worktree.is_some()).to_string())),
        ("ORCA_WORKFLOW", home.info.workflow.clone()),
        ("XDG_STATE_HOME", sys::env("XDG_STATE_HOME")),
        ("PATH", Some(path)),
    ];
    let vars = vars.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Ok(vars.chain(place.site.iter().flat_map(Site::variables)).map(|(name, value)| (name.into(), value)).collect())
}

/// Starts an enrolled agent, or starts it again in its old conversation.
pub fn open(team: &Team, config: &Config, name: &str, first_prompt: Option<&str>) -> Result<()> {
    let mut home = Home::at(&team.home.dir)?;
    let (spec, dir) = (home.spec(name)?, home.agent_dir(name)?);
    ensure!(spec.joined.is_none() && spec.host.is_none(), "{name} was not started here, so orca cannot start it again");
    let (program, orca) = (config.program(&spec.agent)?, process::orca()?.display().to_string());
    program.check(&home.info.checkout)?;
    let place = Workplace::of(team, &spec)?;
    let delivery = match program.kind {
        Some(kind) if kind.has_hooks(&orca, &program.profile.env) => Delivery::Hooks,
        _ if config.rules(&program).is_some() => Delivery::Typed,
        _ => Delivery::Blind,
    };

    // Some agents file a conversation under its folder, and exit if they are to resume it in another.
    let can_resume = spec.started_in() == place.folder || program.kind.is_some_and(|kind| kind.resumes_anywhere);
    let (before, spec) = (spec.clone(), Spec { delivery, ..place.noted_in(&spec) });
    if spec != before {
        home.save_spec(&spec)?;
    }
    let now = clock::now();
    let (resume, prompt, transient) = team.store.change_agent(name, |agent| {
        team.ended(agent, now)?;
        // The id comes from the store and goes into an argv.
        let resume = agent.session.take().filter(|id| {
            id.len() < 100 && !id.starts_with('-') && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        });
        let resume = resume
            .filter(|_| can_resume)
            .filter(|_| delivery == Delivery::Hooks || agent.handed_at > 0 || spec.role == Role::Lead);
        let prompt = opening(team, &spec, &program, delivery, resume.is_some(), first_prompt)?;
        (agent.session, agent.delivery, agent.closed, agent.pane, agent.launched_at) =
            (resume.clone(), delivery, false, None, now);
        agent.checkout = spec.checkout.clone();
        agent.turn.open = prompt.is_some() && delivery == Delivery::Hooks;
        agent.awaits_history = resume.is_some() || prompt.is_some();
        agent.set_state(State::Starting, now);
        Ok((resume, prompt, agent.transient))
    })?;

    let (env, bell, mail) = (team_env(&home, &spec, &program, &place)?, home.bell(name)?, home.mail());
    fifo::create(&bell)?;
    let profile = &program.profile;
    let is_set = |key| scripts::line(&home.info.checkout, key).map(|line| line.is_some());
    let scripts = unprompted::Scripts { setup: is_set(scripts::SETUP)?, teardown: is_set(scripts::TEARDOWN)? };
    let allowed = unprompted::commands(&home, env.contains_key("ORCA_PEER"), scripts);
    let plan = match program.kind {
        Some(kind) => (kind.launch)(&Launch {
            name,
            orca: &orca,
            checkout: &home.info.checkout,
            subfolder: &home.info.subfolder,
            folder: &place.folder,
            grants: &place.grants,
            dir: &dir,
            mail: &mail.to_string_lossy(),
            // A channel costs start-up time, and is of use only past a person's draft.
            bell: bell.to_str().filter(|_| profile.ring == Ring::Auto && !transient),
            ring: RING,
            allowed: &allowed,
            harmless: &allowed.iter().filter(|rule| !unprompted::starts_changes(rule)).cloned().collect::<Vec<_>>(),
            env: &env,
            own_env: &profile.env,
            args: &profile.args,
            model: spec.model.as_deref().or(profile.model.as_deref()),
            resume: resume.as_deref(),
            prompt: prompt.as_deref(),
        })?,
        None => Plan { args: profile.args.clone(), ..Plan::default() },
    };
    let added =
        profile.env.clone().into_iter().chain(env).chain(plan.env).map(|(name, value)| (name.into(), value.into()));
    let env = place.inherited.into_iter().chain(added).collect();
    let program = program.executable(&home.info.checkout)?;
    let handover =
        serde_json::to_vec(&Handover { program, args: plan.args, env, folder: place.folder, salt: text::token(32) })?;

    let pipe = dir.join("launch.fifo");
    fifo::create(&pipe)?;
    let pane = {
        let _placing = files::lock(&home.dir.join("layout.lock"))?;
        layout::open(&mut home, &spec, &[&orca, "exec", &pipe.to_string_lossy(), &text::sha256(&handover)])?
    };
    team.store.change_agent(name, |agent| {
        (agent.pane, agent.launched_at) = (Some(pane), clock::now());
        agent.session = agent.session.take().or(plan.session.filter(|_| delivery != Delivery::Hooks));
        team.store.record(Topic::Agent, name, if resume.is_some() { "resumed" } else { "started" }, now)
    })?;
    fifo::hand(&pipe, &handover).context("its pane did not start; run `orca doctor`")
}

/// The prompt to start with. What cannot go in an argv goes by mail.
fn opening(
    team: &Team,
    spec: &Spec,
    program: &Program,
    delivery: Delivery,
    resumes: bool,
    first: Option<&str>,
) -> Result<Option<String>> {
    let takes_prompt = program.kind.is_some() && !resumes;
    let mail = |from, body, fyi| {
        team.post(&spec.name, &Letter { from, body, fyi, ..Letter::default() }, clock::now()).map(|_| None)
    };
    match first {
        // Without hooks there is no other way to tell a lead that it is one.
        _ if takes_prompt && delivery != Delivery::Hooks && spec.role == Role::Lead => Ok(Some(format!(
            "{}\n\n{}",
            primer::role(&team.home.info, spec),
            first.unwrap_or("Now wait for the person.")
        ))),
        Some(prompt) if takes_prompt && prompt.len() < 100_000 => Ok(Some(prompt.into())),
        Some(prompt) => mail(HUMAN, prompt, false),
        None if delivery != Delivery::Hooks && !resumes && !spec.instructions.is_empty() => {
            mail(ORCA, &spec.instructions, true)
        }
        None => {
            Ok((takes_prompt && delivery == Delivery::Hooks && team.store.has_waking(&spec.name)?).then(|| RING.into()))
        }
    }
}
